# MAPPO's default preset on SMACv2's twelve larger scenarios, for an eighth of its length.
out: summaries/smacv2
maps:
  [protoss_10_vs_10, protoss_10_vs_11, protoss_20_vs_20, protoss_20_vs_23,
   terran_10_vs_10, terran_10_vs_11, terran_20_vs_20, terran_20_vs_23,
   zerg_10_vs_10, zerg_10_vs_11, zerg_20_vs_20, zerg_20_vs_23]
seeds: [20]
settings:
  steps: 500k
  eval: {interval: 100k, episodes: 64}
