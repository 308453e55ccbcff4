# MAPPO and IPPO on the built-in simulator, tuned for wins per minute on a CPU.
# The entropy bonus ends before the run does: a policy that is still random plays worse when it is made greedy.
all:
  steps: 1M
  envs: 64
  network: {cell: gru, layers: 1, unit_width: 32}
  inputs: {agent_id: true}
  smac: {state_last_action: false}
  ppo: {epochs: 2, minibatches: 8, gae_lambda: 0.9, lr: 1e-3, lr_decay_steps: 1M, entropy: 0.03, entropy_decay_steps: 900k}
  eval: {interval: 50k, episodes: 64}

# So few units that flat networks, which take a step faster, win sooner.
3m:
  steps: 300k
  envs: 128
  network: {unit_width: 0}
  smac: {state_last_action: true}
  ppo: {epochs: 4, minibatches: 4, lr: 3e-3, lr_decay_steps: 300k, entropy: 0.01, entropy_decay_steps: 250k, entropy_final: -0.005}
  eval: {interval: 25k, episodes: 128}

# Even fights.
8m, 25m, 2s3z, 3s5z, 1c3s5z, MMM, so_many_baneling, bane_vs_bane:
  steps: 250k
  envs: 32
  ppo: {minibatches: 4, lr_decay_steps: 300k, entropy: 0.02, entropy_decay_steps: 200k}
  eval: {interval: 25k}
25m, bane_vs_bane:
  steps: 100k
  envs: 16
  ppo: {lr_decay_steps: 120k, entropy_decay_steps: 80k}
  eval: {interval: 10k, episodes: 32}

# Kiting. A unit does not see its own cooldown, but can tell it from what it has just done.
2m_vs_1z, 2s_vs_1sc, 3s_vs_3z, 3s_vs_4z, 3s_vs_5z:
  inputs: {previous_action: true}
  ppo: {gae_lambda: 0.95, lr: 2e-3, entropy: 0.02}
2m_vs_1z, 2s_vs_1sc, 3s_vs_3z:
  steps: 400k
  ppo: {lr_decay_steps: 400k, entropy_decay_steps: 350k}
  eval: {interval: 25k}
