"""Environments. They take and return NumPy arrays, and never import TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mappo_tf.envs.adapters.checking import check_env
    from mappo_tf.envs.base import EnvSpec, Observation, Step, VecEnv
    from mappo_tf.envs.battle.factory import make_battles
    from mappo_tf.envs.battle.smac_env import BattleEnv
    from mappo_tf.envs.battle.zoo_env import parallel_env

__all__ = ["BattleEnv", "EnvSpec", "Observation", "Step", "VecEnv", "check_env", "make_battles", "parallel_env"]

_LAZY = {
    "BattleEnv": "battle.smac_env",
    "EnvSpec": "base",
    "Observation": "base",
    "Step": "base",
    "VecEnv": "base",
    "check_env": "adapters.checking",
    "make_battles": "battle.factory",
    "parallel_env": "battle.zoo_env",
}
"""The module of each public name, which is imported when that name is first used."""


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"mappo_tf.envs.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
