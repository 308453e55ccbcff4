"""Every setting, with its default and its line of help. Flags, YAML keys and checks are generated from these.

A stored run names all its settings, but none that were added later, which get their defaults. If such a default would
change what an old run computes, give it the old value in `runs/migrations.py`.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, Literal, Self

from mappo_tf.config import algorithms, cooperation, off_policy
from mappo_tf.config.algorithms import METHODS, PPO, Method
from mappo_tf.config.cluster import RayConfig
from mappo_tf.config.schedules import Schedule
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.redaction import hide, redact, secrets_in
from mappo_tf.core.schema import setting
from mappo_tf.envs.battle.scenario import Scenario
from mappo_tf.envs.hanabi import HanabiOptions
from mappo_tf.envs.policies import Grouping
from mappo_tf.envs.registry import BACKENDS, ENV_HELP, SIMULATOR, Backend, backend_of
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.starcraft.options import GameOptions
from mappo_tf.envs.vector.subproc import PoolOptions

_BACKEND_SETTINGS = (
    "map",
    "scenario",
    "smac",
    "hanabi",
    "pool.processes",
    "pool",
    "episode_limit",
    "env_args",
    "team_reward",
)
"""Those that only some back ends read."""
_OFF_BY_DEFAULT = {"comm", "learners", "network.unit_width", "smac.state"}
"""At its default each of these asks to do without a feature, so a run that lacks the feature does as it says."""


@dataclass(frozen=True)
class NetworkConfig:
    cell: Literal["lstm", "gru", "none"] = setting("lstm", "The recurrent cell; none makes the networks feed-forward.")
    width: int = setting(64, "Units in each layer.", least=1, most=8192)
    layers: int = setting(2, "Dense layers before the cell.", least=1, most=16)
    activation: Literal["relu", "tanh", "sigmoid"] = setting("relu", "The dense layers' activation.")
    layer_norm: bool = setting(True, "Normalise the input and the output of every layer.")
    head_gain: float = setting(0.01, "The initial scale of the last layer of the agents' network.", above=0)
    unit_width: int = setting(
        0, "SMAC: a layer this wide that all allies share, and one for enemies.", least=0, most=1024
    )


@dataclass(frozen=True)
class InputConfig:
    agent_id: bool = setting(False, "Add a one-hot agent id to each observation.")
    previous_action: bool = setting(False, "Add the agent's previous action to each observation.")
    frames: int = setting(1, "How many of the latest inputs the actor and the critic see at once.", least=1, most=64)
    normalise: bool = setting(False, "Standardise each input by its running mean and variance.")


@dataclass(frozen=True)
class PpoConfig:
    epochs: int = setting(4, "Passes over each rollout.", least=1)
    minibatches: int = setting(4, "Gradient steps in each pass.", least=1)
    chunk_length: int = setting(16, "Steps through which gradients flow back in time.", least=1)
    gamma: float = setting(0.99, "The discount.", least=0, most=1)
    gae_lambda: float = setting(0.95, "GAE's lambda.", least=0, most=1)
    clip: float = setting(0.2, "PPO's epsilon, for the policy ratio and for value clipping.", above=0)
    entropy: float = setting(0.01, "The weight of the entropy bonus.", least=0)
    entropy_decay_steps: int = setting(0, "Steps over which that weight changes linearly; 0 keeps it level.", least=0)
    entropy_decay_episodes: int | None = setting(None, "Episodes over which it does, in place of steps.", least=1)
    entropy_final: float = setting(0.0, "That weight afterwards. Below 0 it drives the policy to be deterministic.")
    lr: float = setting(5e-4, "Adam's learning rate.", above=0)
    critic_lr: float | None = setting(None, "The critic's learning rate, if it differs.", above=0)
    lr_decay_steps: int = setting(0, "Steps over which the learning rates fall linearly; 0 keeps them level.", least=0)
    lr_decay_episodes: int | None = setting(None, "Episodes over which they do, in place of steps.", least=1)
    lr_final: float = setting(0.1, "The share of the learning rates left after their decay.", least=0, most=1)
    weight_decay: float = setting(0.0, "Adam's L2 penalty.", least=0)
    max_grad_norm: float = setting(10.0, "Clip each network's global gradient norm to this; 0 does not clip.", least=0)
    value_norm: bool = setting(True, "Train the critic on returns normalised by their running mean and variance.")
    value_clip: bool = setting(True, "Clip the change of each value, as the policy's is clipped.")
    huber_delta: float = setting(10.0, "Where the critic's loss turns linear; 0 keeps it quadratic.", least=0)
    mask_dead_values: bool = setting(False, "Leave dead agents out of the critic's loss, as well as the actor's.")

    @property
    def entropy_schedule(self) -> Schedule:
        return Schedule(self.entropy, self.entropy_final, self.entropy_decay_steps, self.entropy_decay_episodes)

    @property
    def lr_decay(self) -> Schedule:
        """The factor on both learning rates."""
        return Schedule(1.0, self.lr_final, self.lr_decay_steps, self.lr_decay_episodes)


@dataclass(frozen=True)
class EvalConfig:
    interval: int = setting(50_000, "Steps between evaluations; 0 evaluates only at the start and the end.", least=0)
    interval_episodes: int | None = setting(None, "Training episodes between evaluations, in place of steps.", least=1)
    episodes: int = setting(32, "Greedy episodes in each evaluation.", least=1)
    envs: int = setting(128, "The most environments that evaluate side by side.", least=1, most=65_536)

    @property
    def size(self) -> int:
        return min(self.envs, self.episodes)


@dataclass(frozen=True)
class CheckpointConfig:
    interval: int = setting(100_000, "Steps between checkpoints; 0 does not save by steps.", least=0)
    seconds: float = setting(300.0, "Also save when this long has passed since the last; 0 does not.", least=0)
    keep: int = setting(3, "How many of the latest checkpoints to keep, beside the best.", least=1)


@dataclass(frozen=True)
class Config:
    map: str | None = setting(None, "A SMAC map (3m by default), a line-up such as 12m_vs_14m, or a .yaml scenario.")
    env: str = setting(SIMULATOR.name, ENV_HELP)
    env_args: dict[str, Any] = field(
        default_factory=dict, metadata={"help": "Keywords for your own env's factory, or a small game's rules."}
    )
    algo: str = setting("mappo", f"{', '.join(METHODS)}, or package.module:builder.")
    algo_args: dict[str, Any] = field(default_factory=dict, metadata={"help": "The settings of your own algorithm."})
    algo_like: Method | None = setting(
        None, "Your own algorithm: the built-in one that it varies, in place of its @like."
    )
    comm: cooperation.Comm = setting("none", "How agents talk: for mappo, ippo, coma, central-v and reinforce.")
    policies: Grouping | dict[str, Any] = setting(
        "auto", "Who shares weights: all with equal spaces, all, nobody, each unit type, or '{a: [0, 2], b: [1]}'."
    )
    preset: Literal["default", "paper"] = setting("default", "Start from our settings for the map, or the paper's.")
    steps: int | None = setting(1_000_000, "Steps in all, over all environments, rounded up to a rollout.", least=1)
    episodes: int | None = setting(None, "Training episodes in all, in place of steps; with both, the first.", least=1)
    episode_log: bool = setting(False, "Write episodes.csv, with a row for each training episode.")
    seed: int = setting(0, "The seed of every random stream.", least=0)
    envs: int = setting(128, "Environments that collect side by side.", least=1, most=65_536)
    rollout: int = setting(32, "Steps that each environment takes between rounds of updates.", least=1, most=100_000)
    team_reward: bool = setting(False, "Your own env or a small game: pay every agent the mean of all their rewards.")
    episode_limit: int = setting(10_000, "Your own env: cut an episode short after this many steps.", least=1)
    name: str | None = setting(None, "The run's name; by default its map and algorithm.")
    out: str | None = setting(None, "The run's folder; by default summaries/<name>-<date>.")
    init_from: str | None = setting(None, "Start from the last weights of this run.")
    device: Literal["auto", "cpu", "gpu"] = setting("auto", "Where the networks run; auto takes a GPU if there is one.")
    threads: int | None = setting(None, "Cores to use; by default all that are available.", least=1, most=1024)
    xla: bool | None = setting(None, "Compile with XLA; by default on a GPU only.")
    deterministic: bool = setting(False, "Use only deterministic GPU operations, which is slower.")
    workers: int = setting(0, "Ray workers that share the environments; 0 steps them here.", least=0, most=65_536)
    learners: int = setting(1, "Devices that share each update, for PPO and the value learners.", least=1, most=256)
    wandb: bool = setting(False, "Mirror metrics and settings to Weights & Biases.")
    wandb_project: str = setting("mappo_tf", "Its project.")
    wandb_entity: str | None = setting(None, "Its user or team; by default that of your login.")
    wandb_name: str | None = setting(None, "The run's name there; by default the same as here.")
    network: NetworkConfig = field(default_factory=NetworkConfig)
    inputs: InputConfig = field(default_factory=InputConfig)
    ppo: PpoConfig = field(default_factory=PpoConfig)
    replay: off_policy.ReplayConfig = field(default_factory=off_policy.ReplayConfig)
    epsilon: off_policy.EpsilonConfig = field(default_factory=off_policy.EpsilonConfig)
    td: off_policy.TdConfig = field(default_factory=off_policy.TdConfig)
    q: off_policy.QConfig = field(default_factory=off_policy.QConfig)
    mixer: off_policy.MixerConfig = field(default_factory=off_policy.MixerConfig)
    weighted: off_policy.WeightedConfig = field(default_factory=off_policy.WeightedConfig)
    actor: off_policy.ActorConfig = field(default_factory=off_policy.ActorConfig)
    noise: off_policy.NoiseConfig = field(default_factory=off_policy.NoiseConfig)
    sac: off_policy.SacConfig = field(default_factory=off_policy.SacConfig)
    pg: cooperation.PgConfig = field(default_factory=cooperation.PgConfig)
    commnet: cooperation.CommNetConfig = field(default_factory=cooperation.CommNetConfig)
    g2anet: cooperation.G2aNetConfig = field(default_factory=cooperation.G2aNetConfig)
    advice: cooperation.AdviceConfig = field(default_factory=cooperation.AdviceConfig)
    cons: cooperation.ConsConfig = field(default_factory=cooperation.ConsConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    smac: GameOptions = field(default_factory=GameOptions)
    hanabi: HanabiOptions = field(default_factory=HanabiOptions)
    pool: PoolOptions = field(default_factory=PoolOptions)
    ray: RayConfig = field(default_factory=RayConfig)
    scenario: Scenario | None = None
    """The scenario itself, when `map` is not one of SMAC's. It has no flag: `--map FILE.yaml` fills it."""

    def __post_init__(self) -> None:
        self._check_backend()
        self._check_algorithm()
        self._check_workers()
        if self.steps is None and self.episodes is None:
            raise UserError("The run has no end. Set steps or episodes.")
        if self.name is not None and not re.fullmatch(r"[^/\\\x00-\x1f]{1,100}", self.name):
            raise UserError(f"name must be 1 to 100 characters without slashes, not {self.name!r}. For a path use out.")
        if self.method in PPO:
            self._check_chunks()
        if self.network.unit_width and (
            changed := _changed(self, "inputs.frames") or _changed(self, "inputs.normalise")
        ):
            raise UserError(f"The shared layers read units as they are, so {changed} needs --network.unit-width 0.")

    @property
    def backend(self) -> Backend:
        return backend_of(self.env)

    @property
    def environment(self) -> EnvConfig:
        return EnvConfig(**{each.name: getattr(self, each.name) for each in fields(EnvConfig)})

    @property
    def method(self) -> Method:
        """The built-in algorithm that `algo` is, or is like."""
        return next((method for method in METHODS if method == self.algo), self.algo_like or "mappo")

    @property
    def chunk_length(self) -> int:
        """Feed-forward networks train on single steps."""
        return 1 if self.network.cell == "none" else self.ppo.chunk_length

    @property
    def rollout_steps(self) -> int:
        return self.envs * self.rollout

    @property
    def total_steps(self) -> int | None:
        return self.steps and -(-self.steps // self.rollout_steps) * self.rollout_steps

    @property
    def length(self) -> str:
        limits = {"steps": self.total_steps, "episodes": self.episodes}
        return " or ".join(f"{limit:,} {unit}" for unit, limit in limits.items() if limit)

    @property
    def secrets(self) -> list[Any]:
        """The tokens, keys and passwords among the arguments of the user's own code."""
        return secrets_in([self.env_args, self.algo_args])

    def redacted(self, replacement: Callable[[str, Any], Any] = hide) -> Self:
        """These settings as they may be shown or shared: see `redact`."""
        env_args, algo_args = redact([self.env_args, self.algo_args], replacement)
        return replace(self, env_args=env_args, algo_args=algo_args)

    def share_done(self, steps: int, episodes: int) -> float:
        """The run is over at 1."""
        return max(count / limit for count, limit in ((steps, self.total_steps), (episodes, self.episodes)) if limit)

    def refuse_ignored(self, flags: Mapping[str, Any]) -> None:
        """Refuse the `flags` that the algorithm would ignore, even at their defaults.

        A file may list such settings at their defaults, as a run's own `config.yaml` does.
        """
        given = {name for name, value in schema.flatten(flags).items() if value is not None}
        self._check_algorithm(given - _OFF_BY_DEFAULT)

    def as_layer(self) -> dict[str, Any]:
        """All the settings, in the form that `schema.merge` takes."""
        return schema.check(Config, asdict(self))

    def _check_chunks(self) -> None:
        if self.rollout % self.chunk_length:
            raise UserError(
                f"rollout ({self.rollout}) must be a multiple of ppo.chunk_length ({self.chunk_length}). "
                f"Set ppo.chunk_length to one of {_divisors(self.rollout, self.chunk_length)}, or change rollout."
            )
        chunks = self.rollout_steps // self.chunk_length
        if chunks % self.ppo.minibatches:
            raise UserError(
                f"envs ({self.envs}) x rollout ({self.rollout}) makes {chunks} chunks of length {self.chunk_length}, "
                f"which do not divide into ppo.minibatches ({self.ppo.minibatches}). "
                f"Set ppo.minibatches to one of {_divisors(chunks, self.ppo.minibatches)}, or change envs."
            )

    def _check_workers(self) -> None:
        if self.workers > self.envs:
            raise UserError(f"{self.workers} workers cannot share {self.envs} envs. Raise envs, which is their total.")
        if not self.workers and (changed := _changed(self, "ray")):
            raise UserError(f"{changed} does not apply without workers. Leave it out, or add --workers N.")
        if self.ray.evaluators > self.eval.size:
            raise UserError(
                f"ray.evaluators is {self.ray.evaluators}, and they have {self.eval.size} envs to share. "
                "Raise eval.envs and eval.episodes to as many."
            )
        if self.ray.learners and self.learners == 1:
            raise UserError("ray.learners is for two or more learners. Leave it out, or add --learners K.")

    def _check_backend(self) -> None:
        """Refuse what the back end would ignore."""
        for name in _BACKEND_SETTINGS:
            if not self.backend.reads(name) and (changed := _changed(self, name)):
                envs = " or ".join(backend.label for backend in BACKENDS if backend.reads(name))
                raise UserError(f"{changed} does not apply to --env {self.env}. Leave it out, or use {envs}.")
        self.backend.check_settings(self.environment)

    def _check_algorithm(self, given: Collection[str] = ()) -> None:
        """Refuse what the algorithm would ignore, if it is not at its default or is among those `given`."""
        for comm in ("commnet", "g2anet"):
            if self.comm != comm and (changed := _changed(self, comm, given)):
                raise UserError(f"{changed} does not apply to --comm {self.comm}. Leave it out, or use --comm {comm}.")
        if self.algo not in METHODS:  # there is no telling what a user's own reads
            return
        if changed := _changed(self, "algo_args") or _changed(self, "algo_like"):
            raise UserError(f"{changed} is for an algorithm of your own, not for {self.algo}. Leave it out.")
        for name, (methods, reason) in algorithms.ONLY_FOR.items():
            if self.algo not in methods and (changed := _changed(self, name, given)):
                raise UserError(
                    f"{changed} does not apply to --algo {self.algo}, which {reason}. "
                    f"Leave it out, or use {' or '.join(methods)}."
                )


def _changed(config: Config, name: str, given: Collection[str] = ()) -> str | None:
    """The name of a setting at or under `name` that differs from its default, or is among those `given`."""
    value, default = (attrgetter(name)(source) for source in (config, _DEFAULTS))
    if is_dataclass(default):
        inner = (_changed(config, f"{name}.{each.name}", given) for each in fields(default))
        return next(filter(None, inner), None)
    return name if value != default or name in given else None


_DEFAULTS = SimpleNamespace(
    **{each.name: each.default_factory() if callable(each.default_factory) else each.default for each in fields(Config)}
)


def _divisors(number: int, near: int) -> str:
    divisors = [d for d in range(1, min(number, 10_000) + 1) if number % d == 0]
    return ", ".join(map(str, sorted(sorted(divisors, key=lambda d: abs(d - near))[:4])))
