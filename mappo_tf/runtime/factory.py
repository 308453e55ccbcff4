"""From settings to an environment and an algorithm: the only place that knows which ones there are."""

from typing import Any

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.settings import Config
from mappo_tf.core.machine import available_cores
from mappo_tf.core.state import State
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.envs.battle.encoding import Encoder
from mappo_tf.envs.battle.maps import find_map
from mappo_tf.envs.battle.scenario import Scenario
from mappo_tf.envs.battle.vec_env import BattleVecEnv, Heuristic
from mappo_tf.runtime.devices import load_tensorflow


def scenario_of(config: Config) -> Scenario:
    return config.scenario or find_map(config.map)[1]


def env_spec(config: Config) -> EnvSpec:
    return Encoder(scenario_of(config), config.smac).spec


def make_env(config: Config, size: int, heuristic: Heuristic | None = None) -> BattleVecEnv:
    return BattleVecEnv(scenario_of(config), config.smac, size, config.threads or available_cores(), heuristic)


def env_identity(config: Config) -> dict[str, Any]:
    """What a result was measured on. Results are comparable only if this is equal."""
    return {"env": config.env, "map": config.map, "rules_version": RULES_VERSION}


def env_change(checkpoint: State, config: Config) -> str | None:
    """A sentence that says so, if the environment is no longer the one that the checkpoint was trained on."""
    trained = checkpoint["progress"]["environments"][-1]["rules_version"]
    if trained == RULES_VERSION:
        return None
    return (
        f"This run was trained under version {trained} of the simulator's rules, and they are now at version "
        f"{RULES_VERSION}, so new results are not comparable with its earlier ones."
    )


def describe_env(config: Config) -> str:
    return f"{config.map} in the built-in battle simulator (rules version {RULES_VERSION}), not StarCraft II"


def make_algorithm(config: Config, spec: EnvSpec, xla: bool = False) -> Algorithm:
    load_tensorflow()
    from mappo_tf.algorithms import ppo

    return ppo.build(config, spec, xla)
