"""The off-policy actor-critics: MADDPG, MATD3 and MASAC."""
