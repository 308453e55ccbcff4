# Each environment is a whole StarCraft II, which takes a core. Fewer than 8 are started if memory is short.
all:
  envs: 8
  eval: {envs: 1}
  pool: {process_gb: 1}
