# Yu et al. (2022) on Hanabi-Full. Its rollouts are 100 rounds, which with two players are 200 moves.
all:
  steps: 10000M
  envs: 1000
  rollout: 200
  network: {cell: none, width: 512, layers: 3}
  ppo: {epochs: 15, minibatches: 1, lr: 7e-4, critic_lr: 1e-3, entropy: 0.015}
  eval: {interval: 10M, episodes: 1000}
  checkpoint: {interval: 10M}
