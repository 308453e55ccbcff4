# Ba et al. (2024) on Patient Gold Miner, as byw0919/CONS runs it. It builds on q-small.yaml.
gold-miner:
  episodes: 100k
  envs: 1
  network: {head_gain: 1}
  replay: {updates_per_episode: 1}
  td: {optimiser: rmsprop, lr: 5e-4, td_lambda: 0, target_interval: 200}
  eval: {interval_episodes: 100, episodes: 10}
