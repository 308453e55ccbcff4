# MAPPO's default preset on those of SMAC's harder maps where a run takes a few minutes.
out: summaries/smac-hard
maps: [5m_vs_6m, 8m_vs_9m, 10m_vs_11m, MMM2, 6h_vs_8z, 2c_vs_64zg]
seeds: [20, 21, 22]
