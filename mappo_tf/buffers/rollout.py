"""A stretch of experience, and the on-policy buffer that hands each over exactly once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

import numpy as np

from mappo_tf.core.state import State, nest, unnest
from mappo_tf.envs.base import Episode, Observation

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Rollout:
    """`T` steps of `B` environments. `reward[t]` follows `action[t]`, which was chosen on `observation[t]`."""

    observation: Observation
    """[T+1, B, ...]: the last row is where the next rollout starts."""
    first: np.ndarray
    """[T+1, B] bool: the step opens an episode."""
    memory: Arrays
    """[T+1, B, ...]: the actor's memory as the step before left it, not yet cleared by `first`."""
    action: np.ndarray
    """[T, B, N, ...]."""
    extras: Arrays
    """[T, B, ...]: whatever else the actor returned for its learner."""
    reward: np.ndarray
    """[T, B, N] float32."""
    terminated: np.ndarray
    """[T, B] bool: the episode has truly ended."""
    truncated: np.ndarray
    """[T, B] bool: it was cut short, so values bootstrap from `final`."""
    aborted: np.ndarray
    """[T, B] bool: it was lost to a crash, and the step is not to be learned from."""
    agent_terminated: np.ndarray
    agent_truncated: np.ndarray
    """[T, B, N] bool, like the one above: the ends of single agents."""
    final: Observation
    """[K, ...]: the last observation of each episode that ended, in the order of `np.nonzero(done)`."""
    episodes: list[Episode]
    """The statistics of each episode that terminated or was truncated."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rollout of all the parts' environments, side by side."""

        def in_order(ends: list[np.ndarray]) -> np.ndarray:
            return np.concatenate([np.nonzero(each)[0] for each in ends]).argsort(kind="stable")

        beside = partial(np.concatenate, axis=1)
        each: dict[str, Any] = {field.name: [getattr(part, field.name) for part in parts] for field in fields(cls)}
        episodes = [episode for of_part in each.pop("episodes") for episode in of_part]
        joined: dict[str, Any] = {
            "observation": Observation.join(each.pop("observation"), beside),
            "final": Observation.join(each.pop("final"), np.concatenate).take(in_order([x.done for x in parts])),
            "episodes": [episodes[k] for k in in_order([part.terminated | part.truncated for part in parts])],
        }
        for group in ("memory", "extras"):
            arrays = each.pop(group)
            joined[group] = {name: beside([of_part[name] for of_part in arrays]) for name in arrays[0]}
        joined.update((name, beside(arrays)) for name, arrays in each.items())
        return cls(**joined)

    def as_state(self) -> State:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in ("observation", "final"):
            state |= nest(name, state.pop(name).as_dict())
        for name in ("memory", "extras"):
            state |= nest(name, state.pop(name))
        return state

    @classmethod
    def from_state(cls, state: State) -> Self:
        parts = {name: value for name, value in state.items() if "/" not in name}
        parts |= {name: Observation(**unnest(name, state)) for name in ("observation", "final")}
        return cls(**parts, memory=unnest("memory", state), extras=unnest("extras", state))

    @property
    def done(self) -> np.ndarray:
        return self.terminated | self.truncated | self.aborted

    @property
    def ends_by_agent(self) -> tuple[np.ndarray, np.ndarray]:
        """[T, B, N] bool: where each agent is terminated, and where truncated, alone or with its episode."""
        return self.agent_terminated | self.terminated[..., None], self.agent_truncated | self.truncated[..., None]

    @property
    def open_moves(self) -> np.ndarray:
        """[T, B, N] bool: where agents take turns, the moves after which neither a next turn nor an end has come."""
        acting = self.observation.acting
        closes = acting[1:] | self.done[..., None] | self.agent_terminated | self.agent_truncated
        return acting[:-1] & ~np.logical_or.accumulate(closes[::-1])[::-1]

    @property
    def next_observation(self) -> Observation:
        """[T, B, ...]: what each step led to. Where an episode ended, that is its final observation."""
        following = self.observation.map(lambda array: array[1:].copy())
        for name, array in following.as_dict().items():
            array[self.done] = getattr(self.final, name)
        return following

    @property
    def steps(self) -> int:
        return self.done.size

    @property
    def episode_ends(self) -> np.ndarray:
        """For each of `episodes`, the steps of all environments from the rollout's start to its end."""
        return (np.nonzero(self.terminated | self.truncated)[0] + 1) * self.done.shape[1]


class RolloutBuffer:
    """Hands each rollout over once. It is empty again whenever the loop saves, and so has no state."""

    takes_compact_rows = True
    """Pictures stay uint8 if both the buffer and the learner have this. Otherwise rollouts are expanded to float32."""

    def __init__(self) -> None:
        self._waiting: list[Any] = []

    def add(self, rollout: Any) -> None:
        self._waiting.append(rollout)

    def batches(self) -> Iterator[Any]:
        while self._waiting:
            yield self._waiting.pop(0)

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        self._waiting.clear()


def to_chunks(array: np.ndarray, length: int) -> np.ndarray:
    """Cut `[T, B, ...]` into `[length, T / length * B, ...]`: time stays first, and a team stays together."""
    steps, batch, *rest = array.shape
    chunks = array.reshape(steps // length, length, batch, *rest).swapaxes(0, 1)
    return chunks.reshape(length, steps // length * batch, *rest)
