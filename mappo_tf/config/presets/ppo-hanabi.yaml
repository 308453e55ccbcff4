# Tuned on Very-Small with two players. The larger games get a starting point only.
all:
  steps: 20M
  envs: 64
  rollout: 64
  network: {cell: none, width: 256, layer_norm: false}
  ppo: {lr: 1e-3, entropy: 0.015}
  eval: {interval: 200k, episodes: 128, envs: 64}
  checkpoint: {interval: 200k}
Very-Small:
  steps: 400k
  rollout: 32
  network: {width: 128}
  ppo: {lr: 2e-3, lr_decay_steps: 400k, entropy: 0.03, entropy_decay_steps: 400k}
  eval: {interval: 50k}
