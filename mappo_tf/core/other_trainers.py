"""What on-policy, PyMARL, EPyMARL and HARL call our settings.

Their names are never accepted, since few mean exactly the same. They are refused with ours, and with how it differs.
docs/translation.md shows this table, and a test keeps the two equal.
"""

from typing import NamedTuple


class Translation(NamedTuple):
    """Our settings for one purpose, and the other trainers' names for it. Names are separated by spaces."""

    ours: str
    on_policy: str = ""
    pymarl: str = ""
    """Also EPyMARL's."""
    harl: str = ""
    note: str = ""


_TURNS_OFF = "In on-policy, giving the flag turns this off."

TRANSLATIONS = [
    Translation("map", "map_name hanabi_name units", "map_name", "map_name"),
    Translation("env", "env_name scenario_name", "env-config key", "", "StarCraft II is smac or smacv2."),
    Translation("algo", "algorithm_name", "learner mac mixer critic_type"),
    Translation("algo", "use_centralized_V", note="IPPO is MAPPO without a central critic."),
    Translation("config", harl="load_config"),
    Translation("name", "experiment_name", "label", "exp_name"),
    Translation("out", "", "local_results_path", "log_dir"),
    Translation("init_from", "model_dir", "checkpoint_path", "model_dir", "To carry on with a run, use --resume."),
    Translation("steps", "num_env_steps", "t_max", "num_env_steps"),
    Translation("envs", "n_rollout_threads", "batch_size_run runner", "n_rollout_threads"),
    Translation("rollout", "episode_length", "", "episode_length train_interval"),
    Translation("episode_limit", pymarl="time_limit"),
    Translation("team_reward", pymarl="common_reward", note="Ours pays the mean of the rewards, not their sum."),
    Translation("hanabi.players", "num_agents", note="Your own environment takes its arguments as env_args."),
    Translation("device", "cuda", "use_cuda", "cuda"),
    Translation("deterministic", "cuda_deterministic", "", "cuda_deterministic", _TURNS_OFF),
    Translation("threads", "n_training_threads", "", "torch_threads"),
    Translation("policies", "share_policy", "", "share_param", "Use shared for one network, or agent for one each."),
    Translation(
        "network.cell",
        "use_recurrent_policy use_naive_recurrent_policy",
        "use_rnn agent",
        "use_recurrent_policy use_naive_recurrent_policy",
        "Their recurrent cell is gru, and none turns it off.",
    ),
    Translation("network.width", "hidden_size", "rnn_hidden_dim hidden_dim"),
    Translation("network.width network.layers", harl="hidden_sizes", note="All our layers have one width."),
    Translation("network.layers", "layer_N", note="Ours counts the first layer too, so add 1."),
    Translation("network.activation", "use_ReLU", "", "activation_func", "In on-policy, giving the flag means tanh."),
    Translation(
        "network.layer_norm",
        "use_feature_normalization",
        harl="use_feature_normalization",
        note=f"Ours also covers the hidden layers. {_TURNS_OFF}",
    ),
    Translation("network.head_gain", "gain", "", "gain"),
    Translation("inputs.frames", "stacked_frames use_stacked_frames"),
    Translation("inputs.agent_id", pymarl="obs_agent_id"),
    Translation(
        "inputs.previous_action smac.obs_last_action",
        pymarl="obs_last_action",
        note="The first is the agent's own action. The second is SMAC's option, under env_args there.",
    ),
    Translation("ppo.lr td.lr actor.lr", "lr", "lr", "lr"),
    Translation("ppo.critic_lr td.lr", "critic_lr", "critic_lr", "critic_lr"),
    Translation(
        "ppo.lr_decay_steps td.lr_decay_steps",
        "use_linear_lr_decay",
        harl="use_linear_lr_decay",
        note="Give the run's length, and set lr_final to 0.",
    ),
    Translation("ppo.gamma td.gamma", "gamma", "gamma", "gamma"),
    Translation(
        "ppo.max_grad_norm td.max_grad_norm",
        "max_grad_norm use_max_grad_norm",
        "grad_norm_clip",
        "max_grad_norm use_max_grad_norm",
        "0 turns it off.",
    ),
    Translation("ppo.epochs", "ppo_epoch", "epochs", "ppo_epoch critic_epoch"),
    Translation("ppo.minibatches", "num_mini_batch", "", "actor_num_mini_batch critic_num_mini_batch"),
    Translation("ppo.chunk_length", "data_chunk_length", "", "data_chunk_length"),
    Translation("ppo.clip", "clip_param", "eps_clip", "clip_param"),
    Translation("ppo.entropy", "entropy_coef", "entropy_coef", "entropy_coef"),
    Translation("ppo.gae_lambda", "gae_lambda use_gae", "", "gae_lambda use_gae", "1 gives plain discounted returns."),
    Translation("ppo.value_norm", "use_valuenorm", "standardise_returns", "use_valuenorm", _TURNS_OFF),
    Translation("ppo.value_norm", "use_popart", note="It normalises as PopArt does, but rescales no layer."),
    Translation("ppo.value_clip", "use_clipped_value_loss", "", "use_clipped_value_loss", _TURNS_OFF),
    Translation("ppo.huber_delta", "huber_delta use_huber_loss", "", "huber_delta use_huber_loss", "0 turns it off."),
    Translation("ppo.mask_dead_values", "use_value_active_masks", note=_TURNS_OFF),
    Translation(
        "replay.episodes replay.capacity",
        pymarl="buffer_size",
        harl="buffer_size",
        note="The first counts episodes, as PyMARL does. The second counts steps, and must have room for them.",
    ),
    Translation(
        "replay.batch pg.episodes", "", "batch_size", "batch_size", "Ours count episodes, and HARL's counts steps."
    ),
    Translation("replay.warmup", harl="warmup_steps", note="Ours counts episodes."),
    Translation("replay.updates_per_episode", harl="update_per_train", note="HARL's is for each step."),
    Translation("epsilon.start", pymarl="epsilon_start"),
    Translation("epsilon.final", pymarl="epsilon_finish"),
    Translation("epsilon.steps", pymarl="epsilon_anneal_time"),
    Translation(
        "td.target_interval",
        pymarl="target_update_interval",
        note="Ours counts updates, and PyMARL's value learners count episodes.",
    ),
    Translation(
        "td.target_rate td.target_interval",
        pymarl="target_update_interval_or_tau",
        harl="polyak",
        note="A rate that applies at every update needs an interval of 1.",
    ),
    Translation("q.double", pymarl="double_q"),
    Translation("mixer.width", pymarl="mixing_embed_dim"),
    Translation("mixer.hyper_width", pymarl="hypernet_embed"),
    Translation("actor.delay", harl="policy_freq"),
    Translation("actor.penalty", pymarl="reg"),
    Translation("noise.explore", harl="expl_noise"),
    Translation("noise.target", harl="policy_noise"),
    Translation("noise.target_clip", harl="noise_clip"),
    Translation("sac.alpha", harl="alpha"),
    Translation("sac.alpha_lr", harl="alpha_lr auto_alpha", note="0 fixes the temperature."),
    Translation("smac.state", "use_state_agent", "", "state_type", "FP, on-policy's default, is pruned."),
    Translation("smac.obs_instead_of_state", "use_obs_instead_of_state", "obs_instead_of_state"),
    Translation("smac.death_masking", "use_mustalive", note=_TURNS_OFF),
    Translation("smac.add_center_xy", "add_center_xy", note=_TURNS_OFF),
    Translation("smac.continuing_episode", "use_proper_time_limits", "continuing_episode", "use_proper_time_limits"),
    Translation(
        "eval.interval",
        "eval_interval use_eval",
        "test_interval",
        "eval_interval use_eval",
        "Ours counts steps, as PyMARL's does. For PPO the other two count rollouts.",
    ),
    Translation("eval.episodes", "eval_episodes", "test_nepisode", "eval_episodes"),
    Translation("eval.envs", "n_eval_rollout_threads", "", "n_eval_rollout_threads"),
    Translation(
        "checkpoint.interval",
        "save_interval",
        "save_model_interval save_model",
        note="Ours counts steps, and on-policy's counts rollouts.",
    ),
    Translation("wandb", "use_wandb", "use_wandb", note=_TURNS_OFF),
    Translation("wandb_entity", "user_name", "wandb_team"),
    Translation("", pymarl="wandb_mode", note="Set the environment variable WANDB_MODE."),
    Translation(
        "",
        "log_interval",
        "log_interval runner_log_interval learner_log_interval use_tensorboard",
        "log_interval",
        "Every rollout is logged, also to TensorBoard.",
    ),
    Translation(
        "",
        "use_render save_gifs render_episodes",
        "evaluate render load_step",
        "use_render render_episodes",
        "The command evaluate measures and records a trained team.",
    ),
    Translation(
        "",
        "use_policy_active_masks",
        harl="use_policy_active_masks",
        note="Dead agents are always left out of the actor's loss.",
    ),
    Translation(
        "", "value_loss_coef", harl="value_loss_coef", note="The critic has an optimiser and a rate of its own."
    ),
    Translation(
        "", "", "q_nstep", "n_step", "Returns are weighted by td.td_lambda or ppo.gae_lambda, and not cut at n steps."
    ),
    Translation("", "recurrent_N", harl="recurrent_n", note="There is one recurrent layer."),
    Translation(
        "", "use_orthogonal", harl="initialization_method", note="Initialisation is fixed, but for network.head_gain."
    ),
    Translation("", "opti_eps", "optim_eps optim_alpha", "opti_eps", "The optimisers' constants are fixed."),
    Translation("", harl="train model logger", note="It is one of HARL's sections: give its keys under our names."),
]

ENVIRONMENTS = {
    "starcraft2": "smac",
    "sc2": "smac",
    "starcraft2v2": "smacv2",
    "sc2v2": "smacv2",
}
"""Their names for environments, in lower case, and ours."""


def translation_of(name: str) -> Translation | None:
    """`name` is a flag or a key, with or without the sections around it."""
    return _BY_NAME.get(_plain(name.rpartition(".")[2]))


def _plain(name: str) -> str:
    return name.strip().lstrip("-").replace("-", "_").lower()


_BY_NAME = {_plain(name): row for row in TRANSLATIONS for name in f"{row.on_policy} {row.pymarl} {row.harl}".split()}
