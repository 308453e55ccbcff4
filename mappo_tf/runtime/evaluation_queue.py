"""A run's evaluations: when one is due, which are under way, and which result is the best."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mappo_tf.algorithms.base import Clock
from mappo_tf.config.sections import EvalConfig
from mappo_tf.core.state import State, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.runs.checkpoints import Checkpoints
from mappo_tf.runs.metrics import average
from mappo_tf.runs.segments import Damaged
from mappo_tf.runtime.evaluator import Evaluator
from mappo_tf.runtime.progress import Evaluation, Progress, passed_multiple

MOST_WAITING = 8
"""The most evaluations that may be under way. Each keeps a checkpoint, in case it turns out to be the best."""


@dataclass
class EvaluationQueue:
    """Begins evaluations, and takes their results in the order in which they began."""

    settings: EvalConfig
    seed: int
    evaluator: Evaluator
    progress: Progress
    checkpoints: Checkpoints

    def is_due(self, before: Clock) -> bool:
        """`before` is the clock before the latest rollout."""
        if self.settings.interval_episodes:
            due = passed_multiple(self.settings.interval_episodes, before.episodes, self.progress.episodes)
        else:
            due = passed_multiple(self.settings.interval, before.steps, self.progress.env_steps)
        if due and len(self.progress.waiting) >= MOST_WAITING:
            warnings.warn("Evaluation lags, so some are left out. Raise ray.evaluators or eval.interval.", stacklevel=1)
            return False
        return due

    def begin(self, counters: dict[str, Any], weights: State | None = None) -> None:
        """Evaluate these weights, or else the current ones. The result will be logged at `counters`."""
        self.progress.waiting.append(counters)
        self.evaluator.begin(derive_seed(self.seed, "evaluation", counters["step"]), weights)

    def resume(self) -> None:
        """Restart the evaluations that were under way when the run was saved, each with its checkpoint's weights."""
        interrupted = self.progress.waiting
        self.progress.waiting = []
        for counters in interrupted:
            with contextlib.suppress(Damaged):  # or gone, if the run has fallen back to an older checkpoint
                self.begin(counters, unnest("weights", self.checkpoints.load(counters["step"])))

    def results(self, wait: bool, should_stop: Callable[[], bool]) -> Iterator[tuple[dict[str, Any], dict[str, float]]]:
        """Yield the counters and the mean metrics of each finished evaluation. With `wait`, wait for all of them.

        If two tie for the best, the later one wins.
        """
        progress = self.progress
        for episodes in self.evaluator.results(wait, should_stop):
            counters = progress.waiting.pop(0)
            step = counters["step"]
            result = average(episodes)
            progress.last = {"step": step, **result}
            if progress.best is None or score(progress.last) >= score(progress.best):
                progress.best = progress.last
                if step in self.checkpoints.steps():
                    self.checkpoints.mark_best(step)
            yield counters, result


def score(evaluation: Evaluation) -> tuple[float, float]:
    """The win rate decides which checkpoint is the best, and the return breaks a tie."""
    return evaluation.get("win_rate", 0.0), evaluation["return"]
