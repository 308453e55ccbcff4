# MADDPG, MATD3 and MASAC on any back end. Without the penalty, an actor saturates on its critic's first guesses.
all:
  steps: 1M
  envs: 16
  rollout: 16
  network: {cell: gru, layer_norm: false}
  inputs: {agent_id: true}
  replay: {capacity: 100k, warmup: 100}
  actor: {lr: 1e-3, penalty: 1e-3}
  td: {lr: 1e-3, td_lambda: 0.6, target_interval: 1, target_rate: 0.05}
  eval: {interval: 25k, envs: 16}
matd3:
  actor: {delay: 2}
  td: {target_interval: 2, target_rate: 0.1}
