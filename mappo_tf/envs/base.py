"""What the trainer needs from an environment. `B` environments of `N` agents with `A` actions step together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from gymnasium.spaces import Space

from mappo_tf.core.state import Stateful


@dataclass(frozen=True)
class EnvSpec:
    observation_spaces: tuple[Space[Any], ...]
    """One for each agent."""
    action_spaces: tuple[Space[Any], ...]
    """One for each agent."""
    state_size: int
    agent_state_size: int | None = None
    """The width of `Observation.agent_state`, if there is one."""
    statistics: tuple[str, ...] = ()
    """The keys of a finished episode's statistics, beyond `return` and `episode_length`."""

    @property
    def n_agents(self) -> int:
        return len(self.action_spaces)


class Observation(NamedTuple):
    """What there is to see before acting."""

    obs: np.ndarray
    """[B, N, O] float32: each agent's own view."""
    state: np.ndarray
    """[B, S] float32: the global state, for training only."""
    action_mask: np.ndarray
    """[B, N, A] bool: legal actions. Every agent has at least one, even a dead one."""
    alive: np.ndarray
    """[B, N] bool."""
    acting: np.ndarray
    """[B, N] bool: whose turn it is. All true unless the agents take turns."""
    agent_state: np.ndarray | None = None
    """[B, N, S'] float32: the global state from each agent's viewpoint. A central critic prefers it to `state`."""

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        return type(self)._make(None if array is None else function(array) for array in self)

    def take(self, index: Any) -> Self:
        return self.map(lambda array: array[index])

    def as_dict(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in self._asdict().items() if array is not None}

    @classmethod
    def join(cls, parts: Sequence[Self], how: Callable[[Any], np.ndarray]) -> Self:
        """Combine observations field by field, with `np.stack` or `np.concatenate`."""
        return cls._make(None if arrays[0] is None else how(arrays) for arrays in zip(*parts, strict=True))


Episode = dict[str, float]
"""A finished episode: `return` (the mean over agents), `episode_length`, and the spec's `statistics`.

Each is named for its mean over episodes, so a win is `win_rate: 1.0`.
"""


class Step(NamedTuple):
    """What follows a joint action. An episode that ends here is in exactly one of the three ways below."""

    observation: Observation
    """Where an episode has ended, this is already the start of the next."""
    reward: np.ndarray
    """[B, N] float32."""
    terminated: np.ndarray
    """[B] bool: a true end; nothing more is to be earned."""
    truncated: np.ndarray
    """[B] bool: cut short; values bootstrap from `final`."""
    aborted: np.ndarray
    """[B] bool: lost to a crash. The step is not learned from and the episode is not counted."""
    final: Observation
    """The last observation of each environment that is `done`, in order."""
    episodes: dict[int, Episode]
    """The statistics of each episode that terminated or was truncated, by environment."""

    @property
    def done(self) -> np.ndarray:
        return self.terminated | self.truncated | self.aborted


class VecEnv(Stateful, Protocol):
    """A batch of environments that start their next episodes by themselves. Returned arrays are the caller's."""

    spec: EnvSpec
    size: int

    def reset(self, seed: int) -> Observation:
        """Start afresh. From here on environment i depends only on `seed`, i and its own actions."""

    def step(self, actions: np.ndarray) -> Step:
        """Take `[B, N]` actions."""

    def close(self) -> None: ...
