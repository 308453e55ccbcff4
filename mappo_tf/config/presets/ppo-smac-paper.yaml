# Yu et al., "The Surprising Effectiveness of PPO in Cooperative Multi-Agent Games", as its training scripts run SMAC.
all:
  steps: 10M
  envs: 8
  rollout: 400
  network: {cell: gru, width: 64, layers: 2, activation: relu, layer_norm: true, head_gain: 0.01}
  ppo: {epochs: 15, minibatches: 1, chunk_length: 10, clip: 0.2, lr: 5e-4}
  smac: {observation: paper, state: pruned}
  eval: {interval: 80k, episodes: 32}
  checkpoint: {interval: 320k}
5m_vs_6m, 10m_vs_11m, 25m:
  ppo: {epochs: 10}
3s5z, 3s5z_vs_3s6z, 2c_vs_64zg, 27m_vs_30m, MMM2, corridor, 6h_vs_8z:
  ppo: {epochs: 5}
5m_vs_6m, 8m_vs_9m, 3s_vs_5z:
  ppo: {clip: 0.05}
3s_vs_4z, 3s_vs_5z, corridor, 6h_vs_8z:
  network: {cell: none}
3s_vs_4z, 3s_vs_5z:
  inputs: {frames: 4}
MMM2:
  ppo: {minibatches: 2}
  network: {head_gain: 1}
