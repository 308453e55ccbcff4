"""The on-policy buffer of whole episodes."""

import itertools
from collections.abc import Iterator

from mappo_tf.buffers.episodes import EpisodeAssembler, concatenate_rows, episodes_as_state, episodes_from_state, pack
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.buffers.storage import StorageSpec
from mappo_tf.core.state import State


class OnPolicyEpisodeBuffer:
    """Hands each episode over once, as soon as `batch` of them have ended. `pack` describes a batch."""

    def __init__(self, storage: StorageSpec, envs: int, batch: int) -> None:
        self._storage = storage
        self._assembler = EpisodeAssembler(storage, envs)
        self._batch = batch
        self._waiting: list[Arrays] = []

    def add(self, rollout: Rollout) -> None:
        """An episode that a crash broke off has no return, and is dropped."""
        self._waiting += [rows for rows, whole in self._assembler.add(rollout) if whole]

    def batches(self) -> Iterator[Arrays]:
        while len(self._waiting) >= self._batch:
            episodes = self._waiting[: self._batch]
            del self._waiting[: self._batch]
            ends = itertools.accumulate((len(rows["obs"]) for rows in episodes), initial=0)
            positions, masks = pack([range(*span) for span in itertools.pairwise(ends)])
            columns = concatenate_rows(episodes)
            yield self._storage.decode({name: x[positions] for name, x in columns.items()}) | masks

    def get_state(self) -> State:
        return self._assembler.get_state() | episodes_as_state("waiting", [[rows] for rows in self._waiting])

    def set_state(self, state: State) -> None:
        self._assembler.set_state(state)
        self._waiting = [rows for (rows,) in episodes_from_state("waiting", state)]
