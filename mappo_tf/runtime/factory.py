"""From settings to an environment and an algorithm: the only place that knows which ones there are."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config import algorithms
from mappo_tf.config.backends import STARCRAFT
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable
from mappo_tf.core.machine import available_cores
from mappo_tf.core.state import State
from mappo_tf.envs import hanabi, small
from mappo_tf.envs.base import EnvSpec, VecEnv
from mappo_tf.envs.batch import Batch
from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.envs.battle.maps import find_map
from mappo_tf.envs.battle.vec_env import BattleVecEnv, Heuristic
from mappo_tf.envs.own.loading import Recipe
from mappo_tf.envs.pool import Build, Pool
from mappo_tf.envs.starcraft import install
from mappo_tf.envs.starcraft.game import Game
from mappo_tf.runtime.devices import load_tensorflow

Identity = dict[str, Any]
"""What a result was measured on. Results are comparable only if this is equal."""


def check_machine(config: Config, *sizes: int) -> None:
    """Refuse batches of these sizes if their packages are missing, or their processes would not fit into memory."""
    if config.backend in STARCRAFT:
        config.pool.check_memory(processes_of(config, *sizes), "Lower envs, or eval.envs")
        install.check_all(config.env, str(config.map))
    elif config.pool.processes:
        config.pool.check_memory(processes_of(config, *sizes), "Lower pool.processes")
    if (config.pool.processes or config.workers) and config.env.startswith("__main__:"):
        raise UserError("A worker cannot import __main__. Move the factory to a module of its own, and name that.")
    if config.backend == "hanabi":
        hanabi.check_package()


def processes_of(config: Config, *sizes: int) -> int:
    return sum(size if config.backend in STARCRAFT else min(size, config.pool.processes) for size in sizes)


def make_env(config: Config, which: int | range, seed: int = 0, heuristic: Heuristic | None = None) -> VecEnv:
    """That many of a run's environments, or those with these indices. `seed` is for any that takes one when made."""
    name, indices = str(config.map), range(which) if isinstance(which, int) else which
    build: Build
    match config.backend:
        case "battle":
            scenario = config.scenario or find_map(name)[1]
            threads = config.threads or available_cores()
            return BattleVecEnv(scenario, config.smac, len(indices), threads, heuristic, indices.start)
        case "smac" | "smacv2":
            build = partial(Batch, partial(Game, config.env, name, config.smac), seed, None)
            return Pool(build, indices, len(indices), config.pool, quiet=True)
        case "hanabi":
            build = partial(Batch, partial(hanabi.Hanabi, name, config.hanabi), seed, None)
        case "small":
            rules = small.rules_of(config.env, config.env_args)
            build = partial(small.GAMES[config.env], rules, team_reward=config.team_reward)
        case "own":
            build = partial(Recipe(config.env, config.env_args, config.team_reward, config.episode_limit).build, seed)
    return Pool(build, indices, config.pool.processes, config.pool) if config.pool.processes else build(indices)


def env_identity(config: Config, env: VecEnv) -> Identity:
    """The game knows its version only once it has been reset."""
    match config.backend:
        case "battle":
            return {"env": config.env, "map": config.map, "rules_version": RULES_VERSION}
        case "hanabi":
            return {"env": config.env, "map": config.map, "players": config.hanabi.players}
        case "own" | "small":
            return {"env": config.env, "env_args": config.redacted().env_args}
    assert isinstance(env, Pool)
    return {
        "env": config.env,
        "map": config.map,
        "game_version": env.ask("version"),
        "difficulty": config.smac.difficulty,
    }


def env_change(checkpoint: State, now: Mapping[str, Any]) -> str | None:
    """A sentence that says so, if the environment has moved on to another version since the checkpoint."""
    trained = checkpoint["progress"]["environments"][-1]
    for key, subject in (("rules_version", "the simulator's rules"), ("game_version", "the game")):
        if key in trained and key in now and trained[key] != now[key]:
            return (
                f"This run was trained under version {trained[key]} of {subject}, and this is version {now[key]}, "
                "so new results are not comparable with its earlier ones."
            )
    return None


def describe_env(identity: Mapping[str, Any], spec: EnvSpec) -> str:
    if "rules_version" in identity:
        return "{map} in the built-in battle simulator (rules version {rules_version}), not StarCraft II".format(
            **identity
        )
    if "game_version" in identity:
        return "{map} in StarCraft II (version {game_version}, difficulty {difficulty}), through {env}".format(
            **identity
        )
    if "players" in identity:
        return "Hanabi {map}, for {players} players".format(**identity)
    agents = "1 agent" if spec.n_agents == 1 else f"{spec.n_agents} agents" + " that take turns" * spec.turn_based
    return f"{identity['env']}, with {agents}"


def make_algorithm(config: Config, spec: EnvSpec, xla: bool = False) -> Algorithm:
    load_tensorflow()
    from mappo_tf.algorithms.built_in import build

    config = dataclasses.replace(config, xla=xla)
    if config.algo in algorithms.METHODS:
        return build(config, spec)
    builder = import_callable(config.algo, "algo")
    settings = algorithms.own_settings(config.algo, builder, config.algo_args)
    algorithm = builder(config, spec) if settings is None else builder(config, spec, settings)
    if not isinstance(algorithm, Algorithm):
        raise UserError(
            f"{config.algo} returned {type(algorithm).__name__}. Return an Algorithm, as mappo_tf.extend.build does."
        )
    if missing := algorithm.lacks():
        raise UserError(f"The algorithm that {config.algo} returned has no {missing}, which the loop needs. Add it.")
    return algorithm
