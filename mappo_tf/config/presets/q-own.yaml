# For an environment of which nothing is known: inputs of any scale, and perhaps a need for memory.
all:
  steps: 500k
  envs: 16
  rollout: 16
  network: {cell: gru, layers: 1, layer_norm: false}
  inputs: {agent_id: true, normalise: true}
  replay: {capacity: 100k}
  td: {lr: 1e-3, td_lambda: 0.6, target_interval: 50}
  eval: {interval: 25k, envs: 16}
