# python -m experiments.sweep experiments/sweep.yaml --jobs 2
out: summaries/sweep
maps: [3m, 2s3z]
algos: [mappo, qmix, coma+commnet]
seeds: [0, 1, 2]
settings:
  steps: 500k
