# The MAPPO paper's settings for SMAC's hardest maps, on SMACv2's own state. Not tuned on SMACv2.
all:
  ppo: {epochs: 5}
  smac: {state: smac}
