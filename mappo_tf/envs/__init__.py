"""Environments. They speak NumPy and never import TensorFlow."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mappo_tf.envs.battle.smac_env import BattleEnv

__all__ = ["BattleEnv"]


def __getattr__(name: str) -> Any:
    if name == "BattleEnv":
        from mappo_tf.envs.battle.smac_env import BattleEnv

        return BattleEnv
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
