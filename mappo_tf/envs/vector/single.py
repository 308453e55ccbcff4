"""One environment, as a `SyncVecEnv` steps it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.envs.base import EnvSpec, Observation


class Transition(NamedTuple):
    """What follows a joint action in one environment. `observation` is the last of an episode that ends here."""

    observation: Observation
    reward: np.ndarray
    """[N]."""
    terminated: bool
    truncated: bool
    agent_terminated: np.ndarray | None = None
    agent_truncated: np.ndarray | None = None
    """Both are `[N]` bool, with the same meaning as in `Step`."""


class SingleEnv:
    """One environment. Its arrays are those of a `VecEnv` without the batch's axis."""

    spec: EnvSpec
    unrepeatable: str | None = None
    """If set, why a seed and the actions since are not enough to bring an episode back."""
    individual_rewards = False
    """Whether each agent's own return is worth logging."""
    may_draw_globally = True
    """Whether it might use `random` or `np.random`. Swapping in private ones takes longer than a quick step does."""
    user_env: Any = None
    """The user's own object, wrappers and all, if this adapts one."""

    def reset(self, seed: int) -> Observation:
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> Transition:
        raise NotImplementedError

    def statistics(self) -> Mapping[str, float]:
        """Metrics of the episode that has just ended."""
        return {}

    def close(self) -> None:
        pass
