"""How far a run has got, and the summary that says so."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from mappo_tf.algorithms.base import Clock, Learner
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runtime.collector import RolloutSource

Evaluation = dict[str, float]
"""The means over an evaluation's episodes, and the `step` of the weights that it measured."""


class RunLength(Protocol):
    """The settings that say when a run is over: a limit in steps, in episodes, or both."""

    @property
    def total_steps(self) -> int | None: ...

    @property
    def episodes(self) -> int | None: ...

    def share_done(self, steps: int, episodes: int) -> float:
        """The run is over at 1."""


@dataclass
class Progress:
    """A run's counts and results so far. A checkpoint stores these fields under their names."""

    env_steps: int = 0
    episodes: int = 0
    restarts: int = 0
    dropped_episodes: int = 0
    seconds: float = 0.0
    last: Evaluation | None = None
    best: Evaluation | None = None
    waiting: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """The counters of each evaluation that has begun and has no result yet."""
    environments: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """What the run has trained on, each with the step at which that began: more than one if the rules changed."""
    rate_changes: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """Each rate or schedule that was changed on resuming."""

    @property
    def clock(self) -> Clock:
        return Clock(self.env_steps, self.episodes)

    @property
    def best_candidates(self) -> set[int]:
        """The steps whose checkpoint is the best, or may yet be."""
        return {int(each["step"]) for each in (self.best, *self.waiting) if each}

    @property
    def is_evaluated(self) -> bool:
        """Whether an evaluation of the current weights has begun."""
        return any(each["step"] == self.env_steps for each in (self.last, *self.waiting) if each)


class Counters:
    """Reads the counts with which each logged row begins. It adds this launch's to those of earlier launches."""

    def __init__(
        self, progress: Progress, learner: Learner, collector: RolloutSource, count_restarts: Callable[[], int]
    ) -> None:
        self._progress = progress
        self._learner = learner
        self._collector = collector
        self._count_restarts = count_restarts
        self._before_launch = dataclasses.replace(progress)
        self._started = time.perf_counter()

    def start_timing(self) -> None:
        """Leave out of `seconds` the time that has gone into restoring the run."""
        self._started = time.perf_counter()

    def read(self) -> dict[str, Any]:
        """Return the counts, and bring them up to date in the run's `Progress`."""
        progress = self._progress
        progress.seconds = round(self._before_launch.seconds + time.perf_counter() - self._started, 3)
        progress.restarts = self._before_launch.restarts + self._count_restarts()
        progress.dropped_episodes = self._before_launch.dropped_episodes + self._collector.dropped
        return {
            "step": progress.env_steps,
            "episodes": progress.episodes,
            "updates": self._learner.updates,
            "restarts": progress.restarts,
            "seconds": progress.seconds,
        }


@dataclass
class SummaryWriter:
    """Writes a run's `summary.json`."""

    folder: RunFolder
    progress: Progress
    counters: Counters
    algo: str
    seed: int

    def write(self, finished: bool = False, stopped_by: str | None = None) -> dict[str, Any]:
        """`stopped_by` names the callback that has ended the run early."""
        counters = self.counters.read()
        return self.folder.write_summary(
            {
                "algo": self.algo,
                "seed": self.seed,
                "env_steps": counters.pop("step"),
                **counters,
                "dropped_episodes": self.progress.dropped_episodes,
                "finished": finished,
                "stopped_by": stopped_by,
                "last_evaluation": self.progress.last,
                "best_evaluation": self.progress.best,
                "environments": self.progress.environments,
                "rate_changes": self.progress.rate_changes,
            }
        )


def passed_multiple(interval: int, before: int, now: int) -> bool:
    """Whether a count has reached or passed a multiple of `interval`. An interval of 0 has none."""
    return interval > 0 and before // interval < now // interval
