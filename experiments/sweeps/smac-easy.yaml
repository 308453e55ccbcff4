# MAPPO's default preset on SMAC's 13 easier maps.
out: summaries/smac-easy
maps:
  [3m, 8m, 25m, MMM, 2s3z, 3s5z, 1c3s5z, 2m_vs_1z, 2s_vs_1sc, 3s_vs_3z, 3s_vs_4z, so_many_baneling, bane_vs_bane]
seeds: [20, 21, 22]
