# For an environment of which nothing is known: inputs of any scale, and perhaps a need for memory.
all:
  inputs: {normalise: true}
# It is always truncated after 25 steps. With a longer horizon, values rest mostly on positions never trained on.
mpe2.simple_spread:
  steps: 180k
  network: {cell: none, width: 128}
  replay: {batch: 16}
  actor: {penalty: 0.01}
  td: {gamma: 0.9, lr: 2e-3, lr_decay_steps: 180k}
maddpg, matd3 on mpe2.simple_spread:
  noise: {explore: 0.4}
masac on mpe2.simple_spread:
  sac: {alpha: 0.02, continuous_entropy: 0}
# With its id, an agent could pull the lever of its own slot.
lever:
  inputs: {agent_id: false}
