"""MAPPO and IPPO (Yu et al., 2022), which differ only in what the critic sees."""
