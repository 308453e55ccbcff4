# The MAPPO paper's settings for SMAC's hardest maps, on SMACv2's own observation and state. Not tuned on SMACv2.
all:
  inputs: {agent_id: true, previous_action: true}
  ppo: {epochs: 5}
  smac: {observation: smac, state: smac}
