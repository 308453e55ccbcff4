# For an environment of which nothing is known: inputs of any scale, and perhaps a need for memory.
all:
  steps: 1M
  envs: 32
  rollout: 32
  network: {layer_norm: false}
  inputs: {agent_id: true, normalise: true}
  ppo: {epochs: 4, minibatches: 2, chunk_length: 8, lr: 1.5e-3, lr_decay_steps: 1M, entropy_decay_steps: 1M}
  eval: {interval: 25k, envs: 16}
