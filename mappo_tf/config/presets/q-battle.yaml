# The value learners on the built-in simulator, tuned for wins per minute on a CPU. It builds on q-smac-paper.yaml.
all:
  steps: 1M
  envs: 32
  replay: {capacity: 150k, updates_per_episode: 0.5}
  epsilon: {steps: 50k}
  td: {optimiser: adam, lr: 1e-3, td_lambda: 0.6, target_interval: 50}
  eval: {interval: 50k, episodes: 128}
cw-qmix, ow-qmix:
  weighted: {width: 64}
3m:
  steps: 300k
  eval: {interval: 25k}
