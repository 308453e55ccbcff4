"""A value that changes linearly during a run."""

from typing import NamedTuple


class Schedule(NamedTuple):
    """A value that moves linearly from `start` to `final` and stays there. Without a length it stays at `start`."""

    start: float
    final: float
    steps: int = 0
    episodes: int | None = None
    """The length in episodes, which replaces that in steps."""

    def at(self, steps: int, episodes: int) -> float:
        """The value after this many steps and episodes of training."""
        if self.episodes:
            done = min(episodes / self.episodes, 1)
        elif self.steps:
            done = min(steps / self.steps, 1)
        else:
            done = 0
        return (1 - done) * self.start + done * self.final
