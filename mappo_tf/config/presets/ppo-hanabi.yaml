# Tuned on Very-Small with two players. The larger games get a starting point only.
all:
  steps: 20M
  envs: 64
  rollout: 64
  network: {cell: none, width: 256, layer_norm: false}
  inputs: {normalise: true}
  ppo: {gamma: 1, gae_lambda: 0.7, lr: 1e-3, lr_decay_steps: 20M, entropy: 0.1, entropy_decay_steps: 20M}
  eval: {interval: 200k, episodes: 128, envs: 64}
  checkpoint: {interval: 200k}
# A misplay costs the whole score. With less entropy, the team learns to stop at 2 before it learns to read hints.
Very-Small:
  steps: 800k
  rollout: 32
  network: {width: 128}
  ppo: {lr_decay_steps: 800k, entropy: 0.45, entropy_decay_steps: 800k}
  eval: {interval: 50k}
