# Rashid et al., QMIX and Weighted QMIX, as oxwhirl/wqmix runs SMAC. Its 5,000 episodes of replay are given in steps.
all:
  steps: 2M
  envs: 8
  rollout: 16
  network: {cell: gru, width: 64, layers: 1, layer_norm: false, head_gain: 1}
  inputs: {agent_id: true, previous_action: true}
  replay: {capacity: 250k}
  td: {optimiser: rmsprop}
  eval: {interval: 20k}
  checkpoint: {interval: 100k}
cw-qmix, ow-qmix:
  weighted: {alpha: 0.5}
  epsilon: {steps: 1M}
