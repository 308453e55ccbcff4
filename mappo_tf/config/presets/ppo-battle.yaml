# MAPPO and IPPO on the built-in simulator, tuned for wins per minute on a CPU.
# The entropy bonus ends before the run does: a policy that is still random plays worse when it is made greedy.
all:
  steps: 2M
  envs: 64
  network: {layer_norm: false}
  inputs: {agent_id: true}
  ppo: {epochs: 2, minibatches: 8, gae_lambda: 0.9, lr: 3e-3, lr_decay_steps: 2M, entropy_decay_steps: 1.6M}
  eval: {interval: 100k, episodes: 128}
3m, 2s_vs_1sc:
  steps: 400k
  envs: 128
  ppo: {epochs: 4, minibatches: 4, gae_lambda: 0.95, lr: 2e-3, lr_decay_steps: 400k, entropy_decay_steps: 350k}
  eval: {interval: 25k}
3m:
  steps: 300k
  network: {cell: gru, layers: 1, layer_norm: true}
  ppo: {gae_lambda: 0.9, lr: 3e-3, lr_decay_steps: 300k, entropy_decay_steps: 250k, entropy_final: -0.005}
2s3z:
  steps: 700k
  inputs: {previous_action: true}
  ppo: {epochs: 4, minibatches: 4, gae_lambda: 0.8, lr: 2e-3, lr_decay_steps: 700k, entropy_decay_steps: 700k}
8m, MMM:
  steps: 1M
  ppo: {lr: 4e-3, lr_decay_steps: 1M, entropy_decay_steps: 800k}
8m:
  ppo: {entropy: 0.03}
MMM:
  steps: 800k
  ppo: {lr_decay_steps: 800k, entropy_decay_steps: 500k, entropy_final: -0.03}
