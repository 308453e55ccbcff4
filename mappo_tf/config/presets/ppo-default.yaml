# MAPPO and IPPO on the built-in simulator, tuned for wins per minute on a CPU.
all:
  steps: 2M
  envs: 64
  network: {layer_norm: false}
  inputs: {agent_id: true}
  ppo: {lr: 2e-3, lr_decay_steps: 2M, gae_lambda: 0.8}
  eval: {interval: 100k, episodes: 128}
3m, 2s_vs_1sc:
  steps: 400k
  envs: 128
  ppo: {lr_decay_steps: 400k, gae_lambda: 0.95}
  eval: {interval: 25k}
8m, 2s3z:
  steps: 800k
  ppo: {lr_decay_steps: 800k}
MMM:
  steps: 1M
  ppo: {lr_decay_steps: 1M}
8m, MMM:
  ppo: {epochs: 3}
