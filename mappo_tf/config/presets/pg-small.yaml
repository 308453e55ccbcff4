# An agent of the lever game must not know its slot: with its id it could pull that lever, unheard.
lever:
  envs: 128
  rollout: 1
  network: {cell: none}
  inputs: {agent_id: false}
  pg: {episodes: 128}
  eval: {episodes: 512, envs: 512}
