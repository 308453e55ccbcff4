# The agents' network and inputs in the simulator. Every family's default preset ends with this file, so that a
# comparison of algorithms is not also one of networks.
# A unit does not see its own cooldown, but can tell it from its previous action.
all:
  network: {cell: lstm, width: 64, layers: 1, activation: relu, layer_norm: true, head_gain: 0.01, unit_width: 32}
  inputs: {agent_id: true, previous_action: true}
  smac: {state_last_action: false}

# These are won without kiting, and their presets were tuned without that input.
3m, 2s3z, 3s5z:
  inputs: {previous_action: false}

# So few units that flat networks, which take a step faster, win sooner.
3m:
  network: {unit_width: 0}
  smac: {state_last_action: true}
