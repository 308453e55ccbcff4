"""Experience from several maps. Each has arrays of its own, so a small team is not padded to a large one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mappo_tf.buffers.replay import EpisodeReplayBuffer
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.state import State, nest, restore_each, state_of_each, unnest
from mappo_tf.envs.base import Episode

BY_MAP = ("win_rate", "return", "episode_length")
"""The statistics that are also logged for each map, as `win_rate/3m`."""


def named_for(name: str, episode: Episode) -> Episode:
    """The episode's `BY_MAP` statistics, with the name of its map appended to each key."""
    return {f"{statistic}/{name}": episode[statistic] for statistic in BY_MAP}


@dataclass(frozen=True)
class MapRollouts:
    """A rollout of each map, all of the same length. The loop reads it as it reads a single one."""

    by_map: Mapping[str, Rollout]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls({name: Rollout.join([part.by_map[name] for part in parts]) for name in parts[0].by_map})

    def as_state(self) -> State:
        state: State = {"maps": list(self.by_map)}
        for k, rollout in enumerate(self.by_map.values()):
            state |= nest(f"map {k}", rollout.as_state())
        return state

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls({name: Rollout.from_state(unnest(f"map {k}", state)) for k, name in enumerate(state["maps"])})

    @property
    def aborted(self) -> np.ndarray:
        return np.hstack([rollout.aborted for rollout in self.by_map.values()])

    @property
    def steps(self) -> int:
        return sum(rollout.steps for rollout in self.by_map.values())

    @cached_property
    def episodes(self) -> list[Episode]:
        """In the order in which they ended."""
        episodes = [x | named_for(name, x) for name, rollout in self.by_map.items() for x in rollout.episodes]
        return [episodes[k] for k in self._ends.argsort(kind="stable")]

    @property
    def episode_ends(self) -> np.ndarray:
        return np.sort(self._ends)

    @property
    def _ends(self) -> np.ndarray:
        """Each map's `episode_ends`, counted in the steps of all maps."""
        return np.concatenate([rollout.episode_ends for rollout in self.by_map.values()]) * len(self.by_map)


AnyRollout = Rollout | MapRollouts


def rollout_from_state(state: State) -> AnyRollout:
    return MapRollouts.from_state(state) if "maps" in state else Rollout.from_state(state)


class MapReplay:
    """A replay for each map. A batch comes from one of them, and they take turns however many episodes each has had."""

    def __init__(self, replays: Sequence[EpisodeReplayBuffer]) -> None:
        self._replays = replays

    def add(self, rollouts: MapRollouts) -> None:
        for replay, rollout in zip(self._replays, rollouts.by_map.values(), strict=True):
            replay.add(rollout)

    def batches(self) -> Iterator[tuple[int, Arrays]]:
        """Yields each batch with the index of its map. There are none until all maps have warmed up."""
        due = [replay.batches_due for replay in self._replays]
        if min(due) > 0:
            for count in range(sum(replay.batches_drawn for replay in self._replays), sum(due)):
                k = count % len(self._replays)
                yield k, self._replays[k].draw()

    def get_state(self) -> State:
        return state_of_each("map", self._replays)

    def set_state(self, state: State) -> None:
        restore_each("map", self._replays, state)
