# The actor-critics on SMAC's maps. It builds on ac.yaml, and has been tried with MASAC on 3m only.
all:
  envs: 32
  replay: {updates_per_episode: 0.25}
  actor: {lr: 2e-3}
  td: {lr: 2e-3, lr_decay_steps: 1M}
  eval: {episodes: 128, envs: 128}
masac:
  actor: {penalty: 0}
  sac: {alpha: 0.02, discrete_entropy: 0.2}
3m:
  steps: 200k
  td: {lr_decay_steps: 200k}
