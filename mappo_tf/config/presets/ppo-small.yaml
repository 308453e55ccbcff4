# An agent of the lever game must not know its slot: with its id it could pull that lever, unheard.
all:
  inputs: {normalise: false}
lever:
  envs: 256
  rollout: 4
  network: {cell: none, layers: 1}
  inputs: {agent_id: false}
  ppo: {epochs: 2, lr: 3e-3}
  eval: {episodes: 512, envs: 512}
