# The run behind pretrained:general. SMACv2's scenarios add starts from every direction.
map: [even.yaml, uneven.yaml, protoss_5_vs_5, zerg_5_vs_5]
steps: 20M
envs: 144
threads: 1
ppo: {gamma: 0.98, lr: 3e-3, lr_final: 0.03, entropy: 0.02}
eval: {interval: 1M, episodes: 64}
checkpoint: {interval: 1M}
