# MAPPO and IPPO on the built-in simulator, tuned for wins per minute on a CPU.
all:
  steps: 2M
  inputs: {agent_id: true}
  ppo: {lr: 2e-3}
  eval: {interval: 100k, episodes: 128}
3m:
  steps: 400k
  ppo: {lr_decay_steps: 400k}
  eval: {interval: 25k}
