# The paper's settings with our cell. An LSTM needs no stacked frames. It builds on ppo-smac-paper.yaml.
all:
  network: {cell: lstm}
  inputs: {frames: 1}
