all:
  inputs: {normalise: true}
mpe2.simple_spread:
  steps: 400k
  network: {cell: none, width: 128}
  td: {gamma: 0.9}
masac on mpe2.simple_spread:
  sac: {alpha: 0.02}
