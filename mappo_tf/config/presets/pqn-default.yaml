# PQN. With neither replay nor a target network, noise in the Q-values changes the data that they are fitted to.
# So it has large minibatches, a long trace, and a learning rate that falls to 0.
all:
  steps: 1M
  rollout: 32
  pqn: {epochs: 2, minibatches: 4}
  td: {lr: 1e-3, lr_decay_steps: 1M, lr_final: 0, td_lambda: 0.9, max_grad_norm: 1}
  epsilon: {steps: 150k}
own, small:
  envs: 32
  network: {layers: 1}
  inputs: {agent_id: true}
  eval: {envs: 16}
own:
  inputs: {normalise: true}
# An agent of the lever game must not know its slot.
lever:
  inputs: {agent_id: false}
# The maximum over many targets overestimates. With a longer horizon that error feeds on itself, and Q can diverge.
battle:
  steps: 6M
  envs: 96
  td: {gamma: 0.92, lr: 1.5e-3, lr_decay_steps: 6M}
  epsilon: {final: 0.1, steps: 450k}
  eval: {interval: 300k, episodes: 128}
battle on 3m:
  steps: 400k
  envs: 32
  pqn: {minibatches: 8}
  td: {gamma: 0.97, lr: 2e-3, lr_decay_steps: 400k, td_lambda: 0.95}
  epsilon: {final: 0.05, steps: 40k}
  eval: {interval: 25k}
