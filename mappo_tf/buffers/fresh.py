"""The on-policy buffer of whole episodes."""

import itertools
from collections.abc import Iterator

from mappo_tf.buffers.assembly import Assembly, joined, pack, restored, stored
from mappo_tf.buffers.layout import Layout
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.state import State


class FreshEpisodes:
    """Hands each episode over once, as soon as `batch` have ended. A batch is laid out as `Replay`'s are."""

    def __init__(self, layout: Layout, envs: int, batch: int) -> None:
        self._layout, self._assembly, self._batch = layout, Assembly(layout, envs), batch
        self._waiting: list[Arrays] = []

    def add(self, rollout: Rollout) -> None:
        """An episode that a crash broke off has no return, and is dropped."""
        self._waiting += [rows for rows, whole in self._assembly.add(rollout) if whole]

    def batches(self) -> Iterator[Arrays]:
        while len(self._waiting) >= self._batch:
            episodes, self._waiting = self._waiting[: self._batch], self._waiting[self._batch :]
            ends = itertools.accumulate((len(rows["obs"]) for rows in episodes), initial=0)
            positions, marks = pack([range(*span) for span in itertools.pairwise(ends)])
            yield self._layout.widened({name: x[positions] for name, x in joined(episodes).items()}) | marks

    def get_state(self) -> State:
        return self._assembly.get_state() | stored("waiting", [[rows] for rows in self._waiting])

    def set_state(self, state: State) -> None:
        self._assembly.set_state(state)
        self._waiting = [rows for (rows,) in restored("waiting", state)]
