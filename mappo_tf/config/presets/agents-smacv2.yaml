# The same on SMACv2's own observation. It builds on agents-smac.yaml.
all:
  inputs: {agent_id: true, previous_action: true}
  smac: {observation: smac}
