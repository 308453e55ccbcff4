# MAPPO and IPPO with the general network, on any map or maps.
all:
  steps: 3M
  envs: 96
  ppo:
    optimiser: muon
    epochs: 2
    minibatches: 4
    clip: 0.3
    gae_lambda: 0.85
    lr: 4e-3
    lr_decay_steps: 3M
    entropy: 0.03
    entropy_decay_steps: 2.7M
  eval: {interval: 150k, episodes: 64}
