# MAPPO's default preset on line-ups that nothing was tuned on: outnumbered, mixed, and one that needs kiting.
out: summaries/line-ups
maps: [6m_vs_7m, 2r4m_vs_2s3z, 4s_vs_6z]
seeds: [20, 21, 22]
