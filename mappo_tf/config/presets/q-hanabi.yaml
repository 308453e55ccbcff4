# Tuned on Very-Small with two players. The larger games get a starting point only.
all:
  steps: 10M
  envs: 64
  rollout: 16
  network: {cell: none, width: 256, layer_norm: false}
  replay: {half_precision: true, batch: 64, warmup: 500, updates_per_episode: 0.25}
  epsilon: {steps: 200k}
  td: {gamma: 1}
  eval: {interval: 200k, episodes: 128, envs: 64}
  checkpoint: {interval: 200k}
Very-Small:
  steps: 400k
  network: {width: 128}
  eval: {interval: 50k}
