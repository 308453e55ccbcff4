# Three more methods at the budget of methods.yaml, on two of its maps.
out: summaries/more-methods
maps: [5m_vs_6m, protoss_5_vs_5]
algos: [happo, mat, qplex]
names: {happo: HAPPO, mat: MAT, qplex: QPLEX}
seeds: [20]
settings:
  steps: 491520
  eval: {interval: 61440, episodes: 500, envs: 250}
