# IQL, AdHocTD and CONS have the same settings, so that advice is all that sets them apart. It builds on q-own.yaml.
all:
  inputs: {normalise: false}
gold-miner:
  episodes: 20k
  steps: 500k
  envs: 32
  rollout: 25
  inputs: {previous_action: true}
  replay: {capacity: 260k, updates_per_episode: 0.125}
  td: {lr: 2e-3, target_interval: 10}
  eval: {interval_episodes: 1000, episodes: 128, envs: 128}
iql, adhoctd, cons on gold-miner:
  policies: agent
  inputs: {agent_id: false}
  q: {double: false}
lever:
  network: {cell: none}
  inputs: {agent_id: false}
  replay: {capacity: 20k, updates_per_episode: 0.05}
