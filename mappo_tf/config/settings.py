"""Every setting, with its default and its line of help. Flags, YAML keys and checks are generated from these.

A stored run names all its settings, but none that were added later, which get their defaults. If such a default would
change what an old run computes, give it the old value in `runs/migrations.py`.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, Literal, Self

from mappo_tf.algorithms import registry
from mappo_tf.algorithms.actor_critic.settings import NoiseConfig, SACConfig
from mappo_tf.algorithms.advice.settings import AdviceConfig, ConsConfig
from mappo_tf.algorithms.episodic.settings import ActorConfig, EpsilonConfig, TDConfig
from mappo_tf.algorithms.mat.settings import MATConfig
from mappo_tf.algorithms.pg.settings import PGConfig
from mappo_tf.algorithms.ppo.settings import PPOConfig
from mappo_tf.algorithms.pqn.settings import PQNConfig
from mappo_tf.algorithms.q.settings import MixerConfig, QConfig, WeightedConfig
from mappo_tf.algorithms.qplex.settings import QPLEXConfig
from mappo_tf.algorithms.registry import ALGORITHMS, AlgorithmName, AlgorithmSpec
from mappo_tf.buffers.settings import ReplayConfig
from mappo_tf.config.cluster import RayConfig
from mappo_tf.config.general import check_general
from mappo_tf.config.sections import CheckpointConfig, EvalConfig, SelfPlayConfig
from mappo_tf.core import schema
from mappo_tf.core.device_names import gpu_numbers, proper_device
from mappo_tf.core.errors import UserError
from mappo_tf.core.redaction import hide, redact, secrets_in
from mappo_tf.core.schema import list_setting, setting
from mappo_tf.envs import opponents
from mappo_tf.envs.backend import Backend
from mappo_tf.envs.hanabi import HanabiOptions
from mappo_tf.envs.policies import Grouping
from mappo_tf.envs.registry import BACKENDS, ENV_HELP, SIMULATOR, backend_of
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.smac.v2 import AnyScenario
from mappo_tf.envs.smac_backends import maps_in
from mappo_tf.envs.starcraft.options import GameOptions
from mappo_tf.envs.vector.subproc import PoolOptions
from mappo_tf.networks.settings import AgentConfig, Comm, CommNetConfig, G2ANetConfig, InputConfig, NetworkConfig

_BACKEND_SETTINGS = (
    "map",
    "scenario",
    "scenarios",
    "smac",
    "opponent",
    "hanabi",
    "pool.processes",
    "pool",
    "episode_limit",
    "env_args",
    "env_state",
    "env_check",
    "env_same_episodes",
    "team_reward",
)
"""The settings and sections that only some back ends read."""
_OFF_BY_DEFAULT = {"comm", "learners", "smac.state"}
"""Settings whose default turns a feature off. Giving that default is no mistake, even where the feature is absent."""


@dataclass(frozen=True)
class Config:
    """All the settings of one run. `load_config` makes it from flags, a file and a preset, and the run stores it.

    Each field is a flag and a key in a file; a section's fields are written `section.name`. Settings that contradict
    each other, or that the back end or the algorithm would ignore, are refused when it is made. Code below the trainer
    and the algorithms' builders takes the section that it needs, not the whole.
    """

    map: str | None = list_setting(
        "A SMAC map (3m by default), a line-up such as 12m_vs_14m, a range such as 3-10m, a .yaml scenario, or several "
        "with commas between them."
    )
    env: str = setting(SIMULATOR.name, ENV_HELP)
    opponent: str = setting(
        opponents.DEFAULT,
        "The simulator's enemy: default, focus, persistent, retreat, mixed, self, a run, or package.module:function.",
    )
    env_args: dict[str, Any] = field(
        default_factory=dict, metadata={"help": "Keywords for your own env's factory, or a small game's rules."}
    )
    env_state: bool | None = setting(None, "Your own env: read its state(). By default, if the algorithm needs it.")
    env_check: bool = setting(True, "Your own env: try two copies first, for a shared simulator or a fixed seed.")
    env_same_episodes: bool = setting(False, "Your own env: keep a fixed seed that makes all copies play alike.")
    algo: str = setting(registry.DEFAULT.name, f"{', '.join(ALGORITHMS)}, or package.module:builder.")
    algo_args: dict[str, Any] = field(default_factory=dict, metadata={"help": "The settings of your own algorithm."})
    algo_like: AlgorithmName | None = setting(
        None, "Your own algorithm: the built-in one that it varies, in place of its @like."
    )
    comm: Comm = setting("none", "How agents send each other messages.")
    policies: Grouping | dict[str, Any] = setting(
        "auto", "Who shares weights: all with equal spaces, all, nobody, each unit type, or '{a: [0, 2], b: [1]}'."
    )
    preset: Literal["default", "general", "gpu", "paper"] = setting(
        "default",
        "Start from our settings for the map, those for any team, those for a GPU (chosen on one), or the paper's.",
    )
    steps: int | None = setting(1_000_000, "Steps in all, over all environments, rounded up to a rollout.", least=1)
    episodes: int | None = setting(None, "Training episodes in all, in place of steps; with both, the first.", least=1)
    episode_log: bool = setting(False, "Write episodes.csv, with a row for each training episode.")
    seed: int = setting(0, "The seed of every random stream.", least=0)
    envs: int = setting(128, "Environments that collect side by side.", least=1, most=65_536)
    rollout: int = setting(32, "Steps that each environment takes between rounds of updates.", least=1, most=100_000)
    overlap: bool = setting(False, "Collect the next rollout during each update, with the weights from before it.")
    team_reward: bool = setting(False, "Your own env or a small game: pay every agent the mean of all their rewards.")
    episode_limit: int = setting(10_000, "Your own env: cut an episode short after this many steps.", least=1)
    name: str | None = setting(None, "The run's name; by default its map and algorithm.")
    out: str | None = setting(None, "The run's folder; by default summaries/<name>-<date>.")
    init_from: str | None = setting(None, "Start from the last weights of this run, or of pretrained:general.")
    device: str = setting("auto", "Where the networks run: cpu, gpu, gpu:1 and so on. auto takes a GPU if one works.")
    threads: int | None = setting(None, "Cores to use; by default all that are available.", least=1, most=1024)
    xla: bool | None = setting(None, "Compile with XLA; by default on a GPU only.")
    deterministic: bool = setting(False, "Use only deterministic GPU operations, which is slower.")
    workers: int = setting(0, "Ray workers that share the environments; 0 steps them here.", least=0, most=65_536)
    learners: int = setting(1, "Devices that share each update, if the algorithm can be split.", least=1, most=256)
    wandb: bool = setting(False, "Mirror metrics and settings to Weights & Biases.")
    wandb_project: str = setting("mappo_tf", "Its project.")
    wandb_entity: str | None = setting(None, "Its user or team; by default that of your login.")
    wandb_name: str | None = setting(None, "The run's name there; by default the same as here.")
    network: NetworkConfig = field(default_factory=NetworkConfig)
    inputs: InputConfig = field(default_factory=InputConfig)
    ppo: PPOConfig = field(default_factory=PPOConfig)
    mat: MATConfig = field(default_factory=MATConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    epsilon: EpsilonConfig = field(default_factory=EpsilonConfig)
    td: TDConfig = field(default_factory=TDConfig)
    q: QConfig = field(default_factory=QConfig)
    mixer: MixerConfig = field(default_factory=MixerConfig)
    weighted: WeightedConfig = field(default_factory=WeightedConfig)
    qplex: QPLEXConfig = field(default_factory=QPLEXConfig)
    pqn: PQNConfig = field(default_factory=PQNConfig)
    actor: ActorConfig = field(default_factory=ActorConfig)
    noise: NoiseConfig = field(default_factory=NoiseConfig)
    sac: SACConfig = field(default_factory=SACConfig)
    pg: PGConfig = field(default_factory=PGConfig)
    commnet: CommNetConfig = field(default_factory=CommNetConfig)
    g2anet: G2ANetConfig = field(default_factory=G2ANetConfig)
    advice: AdviceConfig = field(default_factory=AdviceConfig)
    cons: ConsConfig = field(default_factory=ConsConfig)
    self_play: SelfPlayConfig = field(default_factory=SelfPlayConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    smac: GameOptions = field(default_factory=GameOptions)
    hanabi: HanabiOptions = field(default_factory=HanabiOptions)
    pool: PoolOptions = field(default_factory=PoolOptions)
    ray: RayConfig = field(default_factory=RayConfig)
    scenario: AnyScenario | None = None
    """The scenario itself, when `map` names none of SMAC or SMACv2. It has no flag: `--map FILE.yaml` fills it."""
    scenarios: dict[str, AnyScenario] = field(default_factory=dict)
    """The same by name, when `map` lists several."""
    parts: dict[str, Any] = field(default_factory=dict)
    """What a builder of the user's own gave to `build`: its parts by name, and any settings that it changed.

    Under `opponent` it also tells a trained opponent from others. It has no flag: the trainer fills it.
    """

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", proper_device(self.device))
        object.__setattr__(self, "opponent", opponents.proper_opponent(self.opponent))
        self._check_backend()
        self._check_algorithm()
        self._check_workers()
        self._check_device()
        self._check_general()
        self._check_maps()
        if self.steps is None and self.episodes is None:
            raise UserError("The run has no end. Set steps or episodes.")
        if self.name is not None and not re.fullmatch(r"[^/\\\x00-\x1f]{1,100}", self.name):
            raise UserError(f"name must be 1 to 100 characters without slashes, not {self.name!r}. For a path use out.")
        if self.algorithm.reads("ppo") and len(self.maps) == 1:
            self.ppo.check_rollout(self.envs, self.rollout, self.network.cell != "none")
        self._check_unit_layers()

    @property
    def backend(self) -> Backend:
        return backend_of(self.env)

    @property
    def environment(self) -> EnvConfig:
        """The settings that the back end reads."""
        return EnvConfig(**{each.name: getattr(self, each.name) for each in fields(EnvConfig)})

    @property
    def maps(self) -> list[str]:
        """The maps that the run trains on. An env without maps has one, whose name is empty."""
        return maps_in(self.map, self.scenario)

    @property
    def evaluated_maps(self) -> list[str]:
        """`maps`, and then `eval.maps`."""
        return self.maps + (self.eval.maps.split(",") if self.eval.maps else [])

    @property
    def snapshots(self) -> int:
        """The size of self-play's pool. Each snapshot needs an environment on every map."""
        return min(self.self_play.pool, self.envs // len(self.maps))

    @property
    def training_envs(self) -> dict[str, EnvConfig]:
        """The `environment` of each of its `maps`."""
        return {name: self.for_map(name).environment for name in self.maps}

    @property
    def evaluation_envs(self) -> dict[str, EnvConfig]:
        """The `environment` of each of the `evaluated_maps`, with the opponent that it is evaluated against."""
        opponent = opponents.evaluated_against(self.opponent)
        return {name: replace(self.for_map(name).environment, opponent=opponent) for name in self.evaluated_maps}

    def for_map(self, name: str) -> Self:
        """The settings of one of the `evaluated_maps`, with its share of the environments and of the replay."""
        count = len(self.maps)
        if self.evaluated_maps == [name]:
            return self
        capacity = max(self.replay.capacity // count, 2) if self.algorithm.reads("replay") else self.replay.capacity
        is_held_out = name not in self.maps
        return replace(
            self,
            opponent=opponents.evaluated_against(self.opponent) if is_held_out else self.opponent,
            self_play=SelfPlayConfig() if is_held_out else self.self_play,
            map=name,
            scenario=self.scenario if name == self.map else (self.scenarios | self.eval.scenarios).get(name),
            scenarios={},
            envs=self.envs // count,
            replay=replace(self.replay, capacity=capacity),
            eval=replace(self.eval, maps=None, scenarios={}),
        )

    @property
    def algorithm_uses_state(self) -> bool:
        """A user's own algorithm may read the global state, whichever built-in one it is like."""
        return self.has_own_algorithm or self.algorithm.uses_state

    @property
    def algorithm(self) -> AlgorithmSpec:
        """The built-in algorithm that `algo` is, or is like."""
        return registry.spec_of(self.algo, self.algo_like)

    @property
    def has_own_algorithm(self) -> bool:
        return self.algo not in ALGORITHMS

    @property
    def agents(self) -> AgentConfig:
        """The settings that the agents' networks are built from."""
        return AgentConfig(**{each.name: getattr(self, each.name) for each in fields(AgentConfig)})

    @property
    def lag(self) -> int:
        """How many rollouts ahead of the learner the environments are."""
        return self.ray.lag or int(self.overlap)

    @property
    def rollout_steps(self) -> int:
        """The steps in one rollout, over all environments."""
        return self.envs * self.rollout

    @property
    def total_steps(self) -> int | None:
        """`steps`, rounded up to a whole number of rollouts."""
        if self.steps is None:
            return None
        rollouts = (self.steps + self.rollout_steps - 1) // self.rollout_steps
        return rollouts * self.rollout_steps

    @property
    def length(self) -> str:
        """The length of the run in words, such as `4,096 steps or 7 episodes`."""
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
        """How far the run is towards the nearer of its limits. It is over at 1."""
        share_of_steps = steps / self.total_steps if self.total_steps else 0.0
        share_of_episodes = episodes / self.episodes if self.episodes else 0.0
        return max(share_of_steps, share_of_episodes)

    def refuse_ignored(self, flags: Mapping[str, Any]) -> None:
        """Refuse the `flags` that the algorithm would ignore, even at their defaults.

        A file may list such settings at their defaults, as a run's own `config.yaml` does.
        """
        given = {name for name, value in schema.flatten(flags).items() if value is not None}
        self._check_algorithm(given - _OFF_BY_DEFAULT)

    def as_layer(self) -> dict[str, Any]:
        """All the settings, in the form that `schema.merge` takes."""
        return schema.check(Config, asdict(self))

    def _check_workers(self) -> None:
        if self.workers > self.envs:
            raise UserError(f"{self.workers} workers cannot share {self.envs} envs. Raise envs, which is their total.")
        changed = _changed(self, "ray")
        if changed and not self.workers:
            raise UserError(f"{changed} does not apply without workers. Leave it out, or add --workers N.")
        if self.ray.evaluators > self.eval.size:
            raise UserError(
                f"ray.evaluators is {self.ray.evaluators}, and they have {self.eval.size} envs to share. "
                "Raise eval.envs and eval.episodes to at least that number."
            )
        if self.ray.learners and self.learners == 1:
            raise UserError("ray.learners is for two or more learners. Leave it out, or add --learners K.")

    def _check_unit_layers(self) -> None:
        changed = _changed(self, "inputs.frames") or _changed(self, "inputs.normalise")
        if changed and self.network.unit_width:
            off = "--inputs.frames 1" if changed == "inputs.frames" else "--inputs.normalise false"
            raise UserError(
                f"The shared layers for units read the raw observation, so {changed} needs --network.unit-width 0. "
                f"To keep them, add {off}."
            )

    def _check_general(self) -> None:
        if not self.network.general:
            return
        if self.backend.game != SIMULATOR.game:
            raise UserError(f"network.general reads SMAC's units, which --env {self.env} lacks. Leave it out.")
        check_general(self.agents, self.smac, self.q)

    def _check_maps(self) -> None:
        """Refuse several maps where the algorithm or the sizes do not allow them."""
        if len(self.evaluated_maps) == 1:
            return
        if not self.network.general:
            raise UserError(
                "Several maps need a network that fits them all, and network.general is off. "
                "Use --preset general, in a new run and without a file that sets the network."
            )
        if self.has_own_algorithm:
            raise UserError(f"{self.algo} is built for one map. Give it one, or use a built-in algorithm.")
        if twice := set(self.maps) & set(self.evaluated_maps[len(self.maps) :]):
            raise UserError(f"{min(twice)} is trained on, and so is evaluated already. Take it out of eval.maps.")
        count = len(self.maps)
        if self.envs % count:
            fitting = math.ceil(self.envs / count / 4) * 4 * count  # each share then divides among the minibatches
            raise UserError(f"{count} maps cannot share {self.envs} envs equally. Set envs to {fitting}.")
        if self.ray.learners and count > 1:
            raise UserError("ray.learners is for one map. Leave it out; --learners K then uses this machine's devices.")
        for name in self.evaluated_maps:
            try:
                self.for_map(name)
            except UserError as error:
                raise error.at(f"On {name}, with {self.envs // count} of the envs") from None

    def _check_device(self) -> None:
        named = len(gpu_numbers(self.device))
        if named and self.ray.learners:
            raise UserError(
                f"device is {self.device}, but with ray.learners it is Ray that hands out the GPUs. Use --device gpu, "
                "and limit Ray's choice with CUDA_VISIBLE_DEVICES.",
                setting="device",
            )
        if named and named != self.learners:
            example = ",".join(map(str, range(self.learners)))
            raise UserError(
                f"device is {self.device} and learners is {self.learners}. "
                f"Name one GPU for each learner, as in gpu:{example}.",
                setting="device",
            )

    def _check_backend(self) -> None:
        """Refuse what the back end would ignore."""
        for name in _BACKEND_SETTINGS:
            changed = _changed(self, name)
            if changed and not self.backend.reads(name):
                envs = " or ".join(backend.label for backend in BACKENDS if backend.reads(name))
                raise UserError(f"{changed} does not apply to --env {self.env}. Leave it out, or use {envs}.")
        if self.opponent != opponents.SELF and (changed := _changed(self, "self_play")):
            raise UserError(f"{changed} does not apply to --opponent {self.opponent}. Use --opponent self.")
        if len(self.maps) == 1:
            self.backend.check_settings(self.environment)

    def _check_algorithm(self, given: Collection[str] = ()) -> None:
        """Refuse what the algorithm would ignore, if it is not at its default or is among those `given`."""
        for comm in ("commnet", "g2anet"):
            changed = _changed(self, comm, given)
            if changed and self.comm != comm:
                raise UserError(f"{changed} does not apply to --comm {self.comm}. Leave it out, or use --comm {comm}.")
        if self.q.action_input and self.comm != "none":
            raise UserError(
                f"q.action_input gives each candidate action a hidden state of its own, so --comm {self.comm} has none "
                "to send. Leave one of them out."
            )
        if self.has_own_algorithm:  # a user's own algorithm may read any setting
            return
        changed = _changed(self, "algo_args") or _changed(self, "algo_like")
        if changed:
            raise UserError(f"{changed} is for an algorithm of your own, not for {self.algo}. Leave it out.")
        for name, usual_reason in registry.OPTIONAL_SETTINGS.items():
            changed = _changed(self, name, given)
            if changed and not self.algorithm.reads(name):
                reason = self.algorithm.reasons.get(name, usual_reason)
                raise UserError(
                    f"{changed} does not apply to --algo {self.algo}, which {reason}. "
                    f"Leave it out, or use {' or '.join(registry.readers_of(name))}."
                )


def _changed(config: Config, name: str, given: Collection[str] = ()) -> str | None:
    """The name of a setting at or under `name` that differs from its default, or is among those `given`."""
    default = attrgetter(name)(_DEFAULTS)
    if not is_dataclass(default):
        return name if name in given or attrgetter(name)(config) != default else None
    for each in fields(default):
        if changed := _changed(config, f"{name}.{each.name}", given):
            return changed
    return None


_DEFAULTS = SimpleNamespace(
    **{each.name: each.default_factory() if callable(each.default_factory) else each.default for each in fields(Config)}
)
"""Each field's default. `Config()` cannot serve here, because making one runs the checks that need this."""
