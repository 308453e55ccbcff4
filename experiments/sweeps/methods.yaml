# Four methods with one network and one budget, on three maps of SMAC and three scenarios of SMACv2.
out: summaries/methods
maps: [2s3z, 5m_vs_6m, 3s_vs_4z, protoss_5_vs_5, terran_5_vs_5, zerg_5_vs_5]
algos: [mappo, ippo, qmix, pqn]
names: {mappo: MAPPO, ippo: IPPO, qmix: QMIX, pqn: PQN}
seeds: [20, 21, 22]
format: png
settings:
  # Only the last of these evaluations is in the last tenth of a run, so it alone is the run's score.
  steps: 491520
  eval: {interval: 61440, episodes: 500, envs: 250}
