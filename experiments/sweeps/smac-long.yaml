# MAPPO's default preset on those of SMAC's harder maps where a run takes longer.
out: summaries/smac-long
maps: [corridor, 3s5z_vs_3s6z, 27m_vs_30m, 3s_vs_5z]
seeds: [20]
