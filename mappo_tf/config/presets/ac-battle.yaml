all:
  envs: 32
  network: {layers: 1}
  replay: {updates_per_episode: 0.5}
  td: {td_lambda: 0.6}
  eval: {episodes: 128, envs: 128}
masac:
  sac: {alpha: 0.02, discrete_entropy: 0.2}
3m:
  steps: 300k
