"""The settings that make an environment."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mappo_tf.envs.hanabi import HanabiOptions
from mappo_tf.envs.smac.v2 import AnyScenario
from mappo_tf.envs.starcraft.options import GameOptions
from mappo_tf.envs.vector.subproc import PoolOptions


@dataclass(frozen=True)
class EnvConfig:
    """The part of a run's settings that a back end reads. Each field is the setting of the same name."""

    env: str
    map: str | None
    scenario: AnyScenario | None
    opponent: str
    env_args: Mapping[str, Any]
    env_state: bool | None
    env_check: bool
    env_same_episodes: bool
    team_reward: bool
    episode_limit: int
    threads: int | None
    smac: GameOptions
    hanabi: HanabiOptions
    pool: PoolOptions
    algorithm_uses_state: bool
    """Whether the run's algorithm uses a global state. This field alone is not a setting."""
