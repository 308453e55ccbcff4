# COMA, central-V and REINFORCE on any back end.
all:
  steps: 1M
  envs: 32
  rollout: 8
  network: {cell: gru, layers: 1, layer_norm: false}
  inputs: {agent_id: true}
  pg: {episodes: 16}
  epsilon: {start: 0.2, final: 0.01, steps: 200k}
  actor: {lr: 1e-3}
  td: {lr: 1e-3, lr_decay_steps: 1M}
  eval: {interval: 50k, envs: 32}
coma, central-v:
  td: {td_lambda: 0.8, target_interval: 1, target_rate: 0.2}
