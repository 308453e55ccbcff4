"""The back ends: one record for each kind of environment that `env` can name. No other module lists them."""

import dataclasses
import json
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.imports import is_import_path
from mappo_tf.envs import hanabi, small
from mappo_tf.envs.adapters.copies import Findings, findings_of
from mappo_tf.envs.adapters.loading import EnvFactory
from mappo_tf.envs.adapters.registered import is_registered_name, nearest_name
from mappo_tf.envs.backend import Backend, Identity, InstallCheck, chosen_map
from mappo_tf.envs.base import EnvSpec, VecEnv
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.smac_backends import DEFAULT_MAP, SimulatorBackend, StarCraftBackend
from mappo_tf.envs.vector.slot import Watcher
from mappo_tf.envs.vector.subproc import Build, SubprocVecEnv
from mappo_tf.envs.vector.sync import SyncVecEnv


class HanabiBackend(Backend):
    """Hanabi, from `open-spiel`."""

    name = "hanabi"
    game = "hanabi"
    settings = ("map", "hanabi", "pool")
    input_settings = ("hanabi.",)

    def resolve(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {"env": self.name, "map": hanabi.find_variant(chosen_map(chosen, "Full"))}

    def install_checks(self, config: EnvConfig) -> dict[str, InstallCheck]:
        return {"Hanabi": hanabi.check_package}

    def make(self, config: EnvConfig, indices: range, seed: int) -> VecEnv:
        make_game = partial(hanabi.Hanabi, str(config.map), config.hanabi)
        return _here_or_in_workers(partial(SyncVecEnv, make_game, seed, None), config, indices)

    def identity(self, config: EnvConfig, env: VecEnv) -> Identity:
        return {"env": config.env, "map": config.map, "players": config.hanabi.players}

    def describe(self, identity: Identity, spec: EnvSpec) -> str:
        return f"Hanabi {identity['map']}, for {identity['players']} players"

    def task_arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"players": settings["hanabi.players"]}


class SmallGamesBackend(Backend):
    """The small games, each of which `env` names directly."""

    name = "small"
    settings = ("env_args", "team_reward")
    allocates_batch_at_once = True

    @property
    def label(self) -> str:
        return " or ".join(small.GAMES)

    def serves(self, env: str) -> bool:
        return small.proper_name(env) is not None

    def resolve(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """A run stores all the rules, the defaults too."""
        game = str(small.proper_name(chosen["env"]))
        rules = small.rules_of(game, chosen.get("env_args", {}))
        return {"env": game, "env_args": dataclasses.asdict(rules)}

    def make(self, config: EnvConfig, indices: range, seed: int) -> VecEnv:
        rules = small.rules_of(config.env, config.env_args)
        return small.GAMES[config.env](rules, indices, team_reward=config.team_reward)

    def task_arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Only the rules that differ from the defaults."""
        defaults = self.resolve({"env": settings["env"]})["env_args"]
        return {
            name: value
            for name, value in super().task_arguments(settings).items()
            if name not in defaults or json.dumps(value) != json.dumps(defaults[name])
        }


class UserBackend(Backend):
    """The user's own environment, named as `package.module:factory` or as Gymnasium has it registered."""

    name = "own"
    settings = ("env_args", "env_state", "env_check", "env_same_episodes", "team_reward", "episode_limit", "pool")
    recording_formats = (".mp4", ".gif")
    runs_user_code = True

    @property
    def label(self) -> str:
        return "your own env"

    def serves(self, env: str) -> bool:
        return is_import_path(env.strip()) or is_registered_name(env.strip())

    def resolve(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {"env": chosen["env"].strip()}

    def make(self, config: EnvConfig, indices: range, seed: int) -> VecEnv:
        factory, findings = self._tried_factory(config)
        if findings.is_batch and config.env_state is False:
            raise UserError("env_state does not apply to a batched environment, which gives its own. Leave it out.")
        for note in findings.notes:
            warnings.warn(note, stacklevel=1)
        return _here_or_in_workers(partial(factory.build, seed), config, indices)

    def make_rendering(self, config: EnvConfig, index: int, seed: int, watcher: Watcher) -> VecEnv:
        """The run's environment with this index, made in this process and set to render pictures.

        `watcher` sees every reset and step, unless the factory makes a whole batch.
        """
        return self._tried_factory(config)[0].build_rendering(seed, index, watcher)

    def count_processes(self, config: EnvConfig, size: int) -> int:
        _, findings = self._tried_factory(config)
        processes = super().count_processes(config, size)
        if not findings.share_a_simulator:
            return processes
        return max(processes, 1) if findings.is_batch else size

    def _tried_factory(self, config: EnvConfig) -> tuple[EnvFactory, Findings]:
        """The factory as the run is to call it, and what a trial of two copies has found."""
        factory = EnvFactory(
            config.env,
            config.env_args,
            team_reward=config.team_reward,
            limit=config.episode_limit,
            use_state=config.algorithm_uses_state if config.env_state is None else config.env_state,
            same_episodes=config.env_same_episodes,
        )
        if not config.env_check:
            return factory, Findings()
        findings = findings_of(factory, config.pool.start_timeout if config.pool.processes else None)
        return dataclasses.replace(factory, fixed_seed=findings.fixed_seed), findings


SIMULATOR = SimulatorBackend()
"""The default."""

BACKENDS: tuple[Backend, ...] = (
    SIMULATOR,
    StarCraftBackend(package="smac", title="SMAC", default_map=DEFAULT_MAP),
    StarCraftBackend(package="smacv2", title="SMACv2", default_map="protoss_5_vs_5"),
    HanabiBackend(),
    UserBackend(),
    SmallGamesBackend(),
)

ENV_HELP = (
    f"battle (the simulator), smac, smacv2, hanabi, {', '.join(small.GAMES)}, "
    "a Gymnasium name such as CartPole-v1 or rware:rware-tiny-2ag-v2, or package.module:factory."
)


def backend_of(env: str) -> Backend:
    """The back end that a value of the setting `env` names, or a `UserError` with the nearest name."""
    for backend in BACKENDS:
        if backend.serves(env):
            return backend
    built_in = [backend.name for backend in BACKENDS if backend.serves(backend.name)]
    registered = nearest_name(env)
    advice = f"Did you mean {registered}?" if registered else suggest(env, [*built_in, *small.GAMES])
    raise UserError(
        f"There is no env called {env!r}. {advice} For your own, write package.module:factory, "
        "or its name in Gymnasium with the version."
    )


def resolve_env(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """`Backend.resolve`, by the back end that the user has chosen."""
    env = chosen.get("env", SIMULATOR.name)
    return backend_of(env).resolve({**chosen, "env": env})


def make_env(config: EnvConfig, which: int | range, seed: int = 0) -> VecEnv:
    """Make some of a run's environments. `which` is their number, or their indices."""
    indices = range(which) if isinstance(which, int) else which
    return backend_of(config.env).make(config, indices, seed)


def count_processes(config: EnvConfig, *sizes: int) -> int:
    """The worker processes that batches of these sizes take together."""
    return sum(backend_of(config.env).count_processes(config, size) for size in sizes)


def check_machine(config: EnvConfig, *sizes: int) -> None:
    """Refuse batches of these sizes if their processes would not fit into memory, or their packages are missing."""
    backend = backend_of(config.env)
    if config.pool.processes:
        check_importable(config)
    processes = count_processes(config, *sizes)
    follows_setting = processes == sum(min(size, config.pool.processes) for size in sizes)
    config.pool.check_memory(processes, "Lower pool.processes" if follows_setting else "Lower envs, or eval.envs")
    if processes and config.env.startswith("__main__:"):
        raise UserError(
            "Copies of this environment disturb each other, so each needs a process of its own, and that cannot "
            "import __main__. Move the factory to a module of its own, and name that."
        )
    backend.check_install(config)


def check_importable(config: EnvConfig) -> None:
    """Refuse a factory that another process could not import."""
    if config.env.startswith("__main__:") or config.opponent.startswith("__main__:"):
        raise UserError("A worker cannot import __main__. Move the factory to a module of its own, and name that.")


def version_change(trained: Identity, now: Identity) -> str | None:
    """A warning if the environment's version has changed since the run was trained, or else None."""
    for key, subject in (("rules_version", "the simulator's rules"), ("game_version", "the game")):
        if key in trained and key in now and trained[key] != now[key]:
            return (
                f"This run was trained under version {trained[key]} of {subject}, and this is version {now[key]}, "
                "so new results are not comparable with its earlier ones."
            )
    return None


def _here_or_in_workers(build: Build, config: EnvConfig, indices: range) -> VecEnv:
    """Build the environments in worker processes if they are to have any, and otherwise in this process."""
    if processes := count_processes(config, len(indices)):
        return SubprocVecEnv(build, indices, processes, config.pool)
    return build(indices)
