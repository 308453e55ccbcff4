"""What the trainer needs from an environment. `B` environments of `N` agents step together.

Agents may differ. Observations are then padded with zeros to the widest, `O`, and masks to the widest, `A`.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from gymnasium.spaces import Discrete, Space, flatdim

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State
from mappo_tf.envs import spaces
from mappo_tf.envs.units import UnitFeatures, UnitLayout

MOST_RETURNS = 16
"""The largest team whose agents' returns are logged one by one. More would swamp the logs."""


@dataclass(frozen=True)
class EnvSpec:
    """An environment's spaces and sizes: all that is needed to build networks and buffers for it."""

    observation_spaces: tuple[Space[Any], ...]
    """One for each agent."""
    action_spaces: tuple[Space[Any], ...]
    """One for each agent."""
    state_size: int
    agent_state_size: int | None = None
    """The width of `Observation.agent_state`, if there is one."""
    statistics: tuple[str, ...] = ()
    """Those keys of a finished episode's statistics that are known in advance, beyond `return` and `episode_length`."""
    agent_names: tuple[str, ...] = ()
    """By default `agent_0`, `agent_1` and so on."""
    agent_types: tuple[str, ...] = ()
    """What kind of unit each agent is, if that is known and stays the same."""
    turn_based: bool = False
    """Whether the agents take turns. Each then needs a critic input of its own, `agent_state`."""
    no_op_if_dead: bool = False
    """Whether only dead agents may take action 0, as in SMAC. A loaded policy then reads death from the masks."""
    units: UnitLayout | None = None
    """For SMAC only: which columns of its inputs describe units. Other environments leave it out."""
    state_space: Space[Any] | None = None
    """The structure of `Observation.state`, whose rows are Gymnasium's `flatten` of it. None for a plain vector."""
    agent_state_space: Space[Any] | None = None
    """The same for each agent's row of `Observation.agent_state`."""
    unit_features: UnitFeatures | None = None
    """For SMAC only: what the columns of `units` hold, if none of them depends on the team's size."""

    def __post_init__(self) -> None:
        for name, space, size in (
            ("state", self.state_space, self.state_size),
            ("agent_state", self.agent_state_space, self.agent_state_size),
        ):
            if space is not None and flatdim(space) != size:
                raise UserError(
                    f"{name}_space has {flatdim(space)} numbers, and {name}_size is {size}. Make them equal."
                )

    @cached_property
    def n_agents(self) -> int:
        return len(self.action_spaces)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.agent_names) or tuple(f"agent_{i}" for i in range(self.n_agents))

    @cached_property
    def obs_size(self) -> int:
        return max(map(flatdim, self.observation_spaces))

    @cached_property
    def mask_size(self) -> int:
        return max(map(spaces.mask_size, self.action_spaces))

    @cached_property
    def action_shape(self) -> tuple[int, ...]:
        """The shape of one agent's action: `()` if all spaces are `Discrete`, and otherwise that of the longest row.

        Shorter rows are padded with zeros. Options count from 0, whatever the space's `start`. Continuous actions are
        within their box's bounds. In the row of a `Tuple` or `Dict`, the discrete parts come first.
        """
        if all(isinstance(space, Discrete) for space in self.action_spaces):
            return ()
        return (max(map(spaces.action_parts, self.action_spaces)),)

    @cached_property
    def action_dtype(self) -> type[np.number[Any]]:
        return np.int32 if all(spaces.continuous(space) is None for space in self.action_spaces) else np.float32

    def misfit(self, trained: Self) -> str | None:
        """Why a team that was trained on `trained` cannot play here, if it cannot."""
        if self.n_agents != trained.n_agents:
            return f"it has {self.n_agents} agents, not {trained.n_agents}"
        for name, space, trained_space in zip(
            self.names, self.observation_spaces, trained.observation_spaces, strict=True
        ):
            if not spaces.looks_like(space, trained_space):
                return f"the observation space of {name} is {space}, not {trained_space}"
        for name, space, trained_space in zip(self.names, self.action_spaces, trained.action_spaces, strict=True):
            if spaces.describe(space, bounds=True) != spaces.describe(trained_space, bounds=True):
                return f"the action space of {name} is {space}, not {trained_space}"
        if self.turn_based != trained.turn_based:
            return "only one of the two has turns"
        return None

    def as_plain(self) -> dict[str, Any]:
        """Values for JSON. With these a policy can be rebuilt without its environment."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        values["observation_spaces"] = [spaces.describe(space, bounds=False) for space in self.observation_spaces]
        values["action_spaces"] = [spaces.describe(space, bounds=True, dtypes=True) for space in self.action_spaces]
        for name in ("state_space", "agent_state_space"):
            values[name] = None if values[name] is None else spaces.describe(values[name], bounds=False)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        """The inverse of `as_plain`."""
        values: dict[str, Any] = {name: tuple(x) if isinstance(x, list) else x for name, x in plain.items()}
        for name in ("observation_spaces", "action_spaces"):
            values[name] = tuple(map(spaces.rebuild, values[name]))
        for name in ("state_space", "agent_state_space"):
            values[name] = spaces.rebuild(values[name]) if values.get(name) else None
        for name, kind in (("units", UnitLayout), ("unit_features", UnitFeatures)):
            values[name] = kind.from_plain(values[name]) if values.get(name) else None
        return cls(**values)


class Observation(NamedTuple):
    """What the agents and their critics are given before acting, for a batch of environments."""

    obs: np.ndarray
    """[B, N, O] float32: each agent's own view."""
    state: np.ndarray
    """[B, S] float32: the global state, for training only."""
    action_mask: np.ndarray
    """[B, N, A] bool: the legal options of each part of an action. There is always one, even for a dead agent."""
    alive: np.ndarray
    """[B, N] bool."""
    acting: np.ndarray
    """[B, N] bool: whose move counts. False while an agent waits for its turn, or has no part in the episode."""
    agent_state: np.ndarray | None = None
    """[B, N, S'] float32: the global state from each agent's viewpoint. A central critic prefers it to `state`."""

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        return type(self)._make(None if array is None else function(array) for array in self)

    def take(self, index: Any) -> Self:
        """Index every field along its first axis."""
        return self.map(lambda array: array[index])

    def as_dict(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in self._asdict().items() if array is not None}

    @classmethod
    def join(cls, parts: Sequence[Self], how: Callable[[Any], np.ndarray]) -> Self:
        """Combine observations field by field, with `np.stack` or `np.concatenate`."""
        return cls._make(None if arrays[0] is None else how(arrays) for arrays in zip(*parts, strict=True))


Episode = dict[str, float]
"""A finished episode: `return` (the mean over agents), `episode_length`, and any other statistics.

Each is named for its mean over episodes, so a win is `win_rate: 1.0`.
"""


class Step(NamedTuple):
    """What follows a joint action. An episode that ends here is in exactly one of the three ways below."""

    observation: Observation
    """Where an episode has ended, this is already the start of the next."""
    reward: np.ndarray
    """[B, N] float32."""
    terminated: np.ndarray
    """[B] bool: a terminal state, so values do not bootstrap."""
    truncated: np.ndarray
    """[B] bool: cut short; values bootstrap from `final`."""
    aborted: np.ndarray
    """[B] bool: lost to a crash. The step is not learned from and the episode is not counted."""
    final: Observation
    """The last observation of each environment that is `done`, in order."""
    episodes: dict[int, Episode]
    """The statistics of each episode that terminated or was truncated, by environment."""
    agent_terminated: np.ndarray | None = None
    """[B, N] bool: an agent's own return ends here, even if the episode goes on. From then on it is not `acting`.

    An agent that dies but goes on sharing its team's rewards is not terminated: it is only no longer `alive`.
    """
    agent_truncated: np.ndarray | None = None
    """[B, N] bool: the same, but cut short; its row of the next observation is its last, to bootstrap from."""

    @property
    def agent_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """`agent_terminated` and `agent_truncated`, each all false if it was left out."""
        return self._or_all_false(self.agent_terminated), self._or_all_false(self.agent_truncated)

    def _or_all_false(self, flags: np.ndarray | None) -> np.ndarray:
        return np.zeros(self.reward.shape, bool) if flags is None else flags

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One step of all the parts' environments, in order."""
        if len(parts) == 1:
            return parts[0]
        episodes: dict[int, Episode] = {}
        start = 0
        for part in parts:
            episodes |= {start + b: episode for b, episode in part.episodes.items()}
            start += len(part.reward)
        return cls(
            observation=Observation.join([part.observation for part in parts], np.concatenate),
            reward=np.concatenate([part.reward for part in parts]),
            terminated=np.concatenate([part.terminated for part in parts]),
            truncated=np.concatenate([part.truncated for part in parts]),
            aborted=np.concatenate([part.aborted for part in parts]),
            final=Observation.join([part.final for part in parts], np.concatenate),
            episodes=episodes,
            agent_terminated=np.concatenate([part._or_all_false(part.agent_terminated) for part in parts]),
            agent_truncated=np.concatenate([part._or_all_false(part.agent_truncated) for part in parts]),
        )

    @property
    def done(self) -> np.ndarray:
        return self.terminated | self.truncated | self.aborted


class VecEnv(Protocol):
    """A batch of environments that start their next episodes by themselves. It never reuses a returned array."""

    spec: EnvSpec
    size: int

    def reset(self, seed: int) -> Observation:
        """Start afresh. From here on environment i depends only on `seed`, i and its own actions."""

    def step(self, actions: np.ndarray) -> Step:
        """Take `[B, N, *spec.action_shape]` actions. Those of agents that are dead or not acting are ignored."""

    def get_state(self) -> State:
        """Everything needed to carry on exactly from here, as copies."""

    def set_state(self, state: State) -> None:
        """Carry on from what `get_state` returned, or raise `CannotResume`; `reset` then follows."""

    def close(self) -> None: ...


def summarise(returns: np.ndarray, length: int, names: Sequence[str] | None) -> Episode:
    """An episode's statistics, from each agent's return. With `names`, a small team's returns are listed too."""
    episode = {"return": float(returns.mean()), "episode_length": float(length)}
    if names and len(names) <= MOST_RETURNS:
        episode |= {f"return/{name}": x for name, x in zip(names, returns.tolist(), strict=True)}
    return episode
