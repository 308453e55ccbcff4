format: 4
map: even_2-3,even_4-6,even_7-12,even_13-24,uneven_3-4,uneven_5-8,uneven_9-15,protoss_5_vs_5,zerg_5_vs_5
env: battle
opponent: default
env_args: {}
env_state: null
env_check: true
env_same_episodes: false
algo: mappo
algo_args: {}
algo_like: null
comm: none
policies: auto
preset: general
steps: 20000000
episodes: null
episode_log: false
seed: 0
envs: 144
rollout: 32
overlap: false
team_reward: false
episode_limit: 10000
name: null
init_from: null
device: auto
threads: 1
xla: null
deterministic: false
workers: 0
learners: 1
wandb: false
wandb_project: mappo_tf
wandb_entity: null
wandb_name: null
network:
  cell: lstm
  width: 64
  layers: 1
  activation: relu
  layer_norm: true
  head_gain: 0.01
  unit_width: 32
  pool_units: true
  general: true
  pictures: true
inputs:
  agent_id: false
  previous_action: true
  frames: 1
  normalise: false
ppo:
  epochs: 2
  minibatches: 4
  chunk_length: 16
  gamma: 0.98
  gae_lambda: 0.85
  clip: 0.3
  entropy: 0.02
  entropy_decay_steps: 18000000
  entropy_decay_episodes: null
  entropy_final: 0.0
  optimiser: muon
  lr: 0.003
  critic_lr: null
  lr_decay_steps: 20000000
  lr_decay_episodes: null
  lr_final: 0.03
  weight_decay: 0.0
  max_grad_norm: 10.0
  value_norm: true
  value_clip: true
  huber_delta: 10.0
  mask_dead_values: false
mat:
  blocks: 1
  heads: 1
replay:
  capacity: 200000
  episodes: null
  half_precision: false
  batch: 32
  warmup: 32
  updates_per_episode: 1.0
epsilon:
  start: 1.0
  final: 0.05
  steps: 50000
  episodes: null
td:
  gamma: 0.99
  td_lambda: 0.0
  optimiser: adam
  lr: 0.0005
  lr_decay_steps: 0
  lr_decay_episodes: null
  lr_final: 0.1
  weight_decay: 0.0
  max_grad_norm: 10.0
  target_interval: 200
  target_rate: 1.0
q:
  double: true
  action_input: false
mixer:
  width: 32
  hyper_width: 64
weighted:
  alpha: 0.1
  width: 256
qplex:
  kernels: 4
  width: 64
pqn:
  epochs: 2
  minibatches: 4
actor:
  lr: null
  delay: 1
  penalty: 0.0
noise:
  explore: 0.1
  target: 0.2
  target_clip: 0.5
sac:
  alpha: 1.0
  alpha_lr: null
  discrete_entropy: 0.5
  continuous_entropy: -1.0
  exact: null
pg:
  episodes: 8
  entropy: 0.0
  critic_width: 128
commnet:
  rounds: 2
g2anet:
  hard: true
  temperature: 0.01
  width: 32
advice:
  start: 5000
  ask_budget: 50000
  give_budget: 50000
  ask_scale: 0.5
  give_scale: 1.5
  resolution: 0.01
  table: 500000
cons:
  rate: 0.6
  temperature: 0.3
  negative_weight: 0.5
  negative_episodes: 5000
self_play:
  pool: 8
  interval: 20000
eval:
  interval: 1000000
  interval_episodes: null
  episodes: 64
  envs: 128
  maps: null
  scenarios: {}
checkpoint:
  interval: 1000000
  seconds: 300.0
  keep: 3
smac:
  observation: smac
  state: smac
  death_masking: true
  add_center_xy: true
  add_distance_state: false
  add_xy_state: false
  add_visible_state: false
  add_enemy_action_state: false
  add_move_state: false
  add_local_obs: false
  add_agent_id: false
  obs_all_health: true
  obs_own_health: true
  obs_last_action: false
  obs_pathing_grid: false
  obs_timestep_number: false
  obs_own_pos: null
  obs_starcraft: true
  obs_instead_of_state: false
  state_last_action: false
  state_timestep_number: false
  use_unit_ranges: null
  min_attack_range: 2.0
  sight_range: null
  shoot_range: null
  fully_observable: false
  prob_obs_enemy: 1.0
  action_mask: true
  hidden_enemies_bug: false
  reward_sparse: false
  reward_only_positive: true
  reward_death_value: 10.0
  reward_win: 200.0
  reward_defeat: 0.0
  reward_negative_scale: 0.5
  reward_scale: true
  reward_scale_rate: 20.0
  continuing_episode: false
  step_mul: 8
  move_amount: 2.0
  difficulty: '7'
  game_version: null
  obs_terrain_height: false
  save_replay: false
  conic_fov: false
  num_fov_actions: 12
hanabi:
  players: 2
  critic: own_hand
pool:
  processes: 0
  timeout: 60.0
  start_timeout: 300.0
  restarts: 3
  process_gb: 0.1
ray:
  address: null
  lag: 0
  evaluators: 1
  learners: false
  cpus: 1
  timeout: 600.0
  start_timeout: 300.0
  place_timeout: 10.0
  restarts: 3
scenario: null
scenarios:
  even_2-3:
    sizes: [2, 3]
    types:
    - baneling
    - colossus
    - hydralisk
    - marauder
    - marine
    - medivac
    - stalker
    - zealot
    - zergling
    most_types: 3
    never_together:
    - - marauder
      - medivac
    - - marauder
      - zealot
    - - hydralisk
      - stalker
    - - marine
      - zergling
    - - baneling
      - colossus
    extra_enemies: 0.0
    other_enemies: 0.0
    smac_maps: false
    format: 1
  even_4-6:
    sizes: [4, 6]
    types:
    - baneling
    - colossus
    - hydralisk
    - marauder
    - marine
    - medivac
    - stalker
    - zealot
    - zergling
    most_types: 3
    never_together:
    - - marauder
      - medivac
    - - marauder
      - zealot
    - - hydralisk
      - stalker
    - - marine
      - zergling
    - - baneling
      - colossus
    extra_enemies: 0.0
    other_enemies: 0.0
    smac_maps: false
    format: 1
  even_7-12:
    sizes: [7, 12]
    types:
    - baneling
    - colossus
    - hydralisk
    - marauder
    - marine
    - medivac
    - stalker
    - zealot
    - zergling
    most_types: 3
    never_together:
    - - marauder
      - medivac
    - - marauder
      - zealot
    - - hydralisk
      - stalker
    - - marine
      - zergling
    - - baneling
      - colossus
    extra_enemies: 0.0
    other_enemies: 0.0
    smac_maps: false
    format: 1
  even_13-24:
    sizes: [13, 24]
    types:
    - baneling
    - colossus
    - hydralisk
    - marauder
    - marine
    - medivac
    - stalker
    - zealot
    - zergling
    most_types: 3
    never_together:
    - - marauder
      - medivac
    - - marauder
      - zealot
    - - hydralisk
      - stalker
    - - marine
      - zergling
    - - baneling
      - colossus
    extra_enemies: 0.0
    other_enemies: 0.0
    smac_maps: false
    format: 1
  uneven_3-4:
    sizes: [3, 4]
    types:
    - baneling
    - colossus
    - hydralisk
    - marauder
    - marine
    - medivac
    - stalker
    - zealot
    - zergling
    most_types: 2
    never_together:
    - - marauder
      - medivac
    - - marauder
      - zealot
    - - hydralisk
      - stalker
    - - marine
      - zergling
    - - baneling
      - colossus
    extra_enemies: 0.2
    other_enemies: 0.4
    smac_maps: false
    format: 1
  uneven_5-8:
    sizes: [5, 8]
    types:
    - baneling
    - colossus
    - hydralisk
    - marauder
    - marine
    - medivac
    - stalker
    - zealot
    - zergling
    most_types: 2
    never_together:
    - - marauder
      - medivac
    - - marauder
      - zealot
    - - hydralisk
      - stalker
    - - marine
      - zergling
    - - baneling
      - colossus
    extra_enemies: 0.2
    other_enemies: 0.4
    smac_maps: false
    format: 1
  uneven_9-15:
    sizes: [9, 15]
    types:
    - baneling
    - colossus
    - hydralisk
    - marauder
    - marine
    - medivac
    - stalker
    - zealot
    - zergling
    most_types: 2
    never_together:
    - - marauder
      - medivac
    - - marauder
      - zealot
    - - hydralisk
      - stalker
    - - marine
      - zergling
    - - baneling
      - colossus
    extra_enemies: 0.2
    other_enemies: 0.4
    smac_maps: false
    format: 1
parts: {}
