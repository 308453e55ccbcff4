"""A value that changes linearly during a run."""

from typing import NamedTuple


class Schedule(NamedTuple):
    """Linear from `start` to `final`, and level afterwards. Without a length it stays at `start`."""

    start: float
    final: float
    steps: int = 0
    episodes: int | None = None
    """The length in episodes, which replaces that in steps."""

    def at(self, steps: int, episodes: int) -> float:
        count, length = (episodes, self.episodes) if self.episodes else (steps, self.steps)
        done = min(count / length, 1) if length else 0
        return (1 - done) * self.start + done * self.final
