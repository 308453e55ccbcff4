# The network and the inputs that fit any team, in the simulator and in the game.
# A unit does not see its own cooldown, but can tell it from what it has just done.
all:
  network:
    {cell: lstm, width: 64, layers: 1, activation: relu, layer_norm: true, head_gain: 0.01, unit_width: 32, general: true}
  inputs: {agent_id: false, previous_action: true, frames: 1}
  smac: {observation: smac, state: smac, state_last_action: false}
