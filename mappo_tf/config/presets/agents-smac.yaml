# The agents' network and inputs on StarCraft II, for every family's default preset: the MAPPO paper's, with an LSTM,
# which needs no stacked frames. That paper's observation already has the agent's id and the last actions.
all:
  network: {cell: lstm, width: 64, layers: 2, activation: relu, layer_norm: true, head_gain: 0.01}
  inputs: {agent_id: false, previous_action: false, frames: 1}
  smac: {observation: paper}
MMM2:
  network: {head_gain: 1}
