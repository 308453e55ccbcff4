all:
  inputs: {normalise: true}
mpe2.simple_spread:
  steps: 150k
  network: {cell: none, width: 128}
  replay: {updates_per_episode: 0.5}
  actor: {penalty: 1e-3}
  td: {gamma: 0.9, lr: 2e-3, lr_decay_steps: 150k}
masac on mpe2.simple_spread:
  sac: {alpha: 0.02}
