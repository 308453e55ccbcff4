# MAPPO and IPPO on the built-in simulator, tuned for wins per minute on a CPU. docs/results.md has the measurements
# behind each exception.
# The entropy bonus ends before the run does: a policy that is still random plays worse when it is made greedy.
# With less of it, a large team settles on a poor formation before it has tried others.
all:
  steps: 1M
  envs: 64
  ppo:
    optimiser: muon
    epochs: 2
    minibatches: 4
    clip: 0.3
    gae_lambda: 0.85
    lr: 4e-3
    lr_decay_steps: 1M
    entropy: 0.03
    entropy_decay_steps: 800k
  eval: {interval: 50k, episodes: 64}

# The same settings for a shorter or a longer run.
8m, 25m, MMM, bane_vs_bane:
  steps: 150k
  ppo: {lr_decay_steps: 150k, entropy_decay_steps: 120k}
  eval: {interval: 15k}
1c3s5z, 2m_vs_1z, 2s_vs_1sc, 3s_vs_3z, so_many_baneling, 2c_vs_64zg:
  steps: 300k
  ppo: {lr_decay_steps: 300k, entropy_decay_steps: 240k}
  eval: {interval: 25k}
3s_vs_5z, 3s5z_vs_3s6z, corridor:
  steps: 4M
  ppo: {lr_decay_steps: 4M, entropy_decay_steps: 3.2M}
  eval: {interval: 200k}

# The maps that people try first are tuned to be won sooner.
3m:
  steps: 200k
  ppo: {gae_lambda: 0.9, lr_decay_steps: 150k, entropy_decay_steps: 100k}
  eval: {interval: 25k, episodes: 128}
2s3z, 3s5z:
  steps: 200k
  envs: 32
  ppo: {gamma: 0.97, gae_lambda: 0.8, lr_decay_steps: 130k, entropy_decay_steps: 90k}
  eval: {interval: 25k}

# All races and sizes.
smacv2:
  steps: 4M
  ppo: {lr_decay_steps: 4M, entropy: 0.02, entropy_decay_steps: 3.6M}
  eval: {interval: 200k, episodes: 256}
