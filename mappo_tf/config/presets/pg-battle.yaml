# On SMAC's maps. It builds on pg.yaml, and is tuned on 3m and 8m in the simulator.
all:
  eval: {episodes: 128, envs: 128}
3m:
  steps: 300k
  td: {lr_decay_steps: 300k}
8m:
  steps: 500k
  envs: 64
  epsilon: {steps: 300k}
  actor: {lr: 2e-3}
  td: {lr_decay_steps: 500k}
# Its gates compare every pair of agents, so a step costs five times as much.
g2anet on 8m:
  steps: 150k
  epsilon: {steps: 100k}
  td: {lr_decay_steps: 150k}
  eval: {interval: 25k}
