# For an environment of which nothing is known: inputs of any scale, and perhaps a need for memory.
all:
  steps: 1M
  envs: 32
  rollout: 32
  network: {layer_norm: false}
  inputs: {agent_id: true, normalise: true}
  ppo: {epochs: 4, minibatches: 2, chunk_length: 8, lr: 1.5e-3, lr_decay_steps: 1M, entropy_decay_steps: 1M}
  eval: {interval: 50k, envs: 16}
# These are always truncated after 25 steps. With a longer horizon, values rest mostly on positions never trained on.
mpe2.simple_spread, mpe2.simple_speaker_listener:
  steps: 700k
  network: {cell: none, width: 128}
  ppo: {epochs: 6, minibatches: 4, gamma: 0.9, gae_lambda: 0.8, lr: 1e-3, lr_decay_steps: 700k, entropy_decay_steps: 600k}
mpe2.simple_speaker_listener:
  steps: 200k
  ppo: {lr_decay_steps: 200k, entropy_decay_steps: 200k}
