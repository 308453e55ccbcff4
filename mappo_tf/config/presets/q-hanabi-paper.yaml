# QMIX on Hanabi-Small in marlbenchmark/off-policy. A target copy every 500 episodes is one every 125 updates.
all:
  steps: 100M
  envs: 8
  rollout: 16
  network: {cell: gru, width: 512, layers: 3}
  replay: {half_precision: true, batch: 64, warmup: 64, updates_per_episode: 0.25}
  epsilon: {steps: 80k}
  td: {lr: 2.5e-5, target_interval: 125}
  eval: {interval: 200k, episodes: 128, envs: 64}
  checkpoint: {interval: 200k}
