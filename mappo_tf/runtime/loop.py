"""The one loop: collect, learn, then log, evaluate and save when due. It knows no algorithm and no environment."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mappo_tf.algorithms.base import Algorithm, Clock, Diverged
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.runs.metrics import Metrics, average
from mappo_tf.runtime.callbacks import Callback, CheckpointEvent, EndEvent, StartEvent, UpdateEvent
from mappo_tf.runtime.checkpointer import Checkpointer, check_weights
from mappo_tf.runtime.collector import RolloutSource
from mappo_tf.runtime.evaluation_queue import EvaluationQueue
from mappo_tf.runtime.progress import Counters, Progress, RunLength, SummaryWriter


@dataclass
class Loop:
    """The training loop. Whatever only watches a run, such as the progress bar, is among its `callbacks`."""

    length: RunLength
    rollout_length: int
    algorithm: Algorithm
    collector: RolloutSource
    evaluations: EvaluationQueue
    checkpointer: Checkpointer
    progress: Progress
    counters: Counters
    metrics: Metrics
    summary: SummaryWriter
    callbacks: Callback
    should_stop: Callable[[], bool]
    _is_between_rollouts: bool = field(init=False, default=True)

    def run(self) -> dict[str, Any]:
        """Train for the run's length, or until told to stop. Returns the summary.

        Whatever ends it early, it saves first, unless learning has diverged.
        """
        try:
            summary = self._run_or_save()
        except BaseException as error:
            self.callbacks.on_end(EndEvent(*self.progress.clock, self._latest_evaluation, error))
            raise
        self.callbacks.on_end(EndEvent(*self.progress.clock, self._latest_evaluation, error=None))
        return summary

    def _run_or_save(self) -> dict[str, Any]:
        try:
            return self._run()
        except Diverged as error:
            raise RunError(
                f"Training diverged at step {self.progress.env_steps:,}: {error}. "
                f"The checkpoints in {self.checkpointer.folder.path} are from before that. Try a lower learning rate."
            ) from None
        except (UserError, RunError, OSError) as error:
            outcome = self.checkpointer.save_after_failure(self._is_between_rollouts)
            kind = UserError if isinstance(error, UserError) else RunError
            raise kind(f"{error}\n{outcome}") from error.__cause__
        except BaseException as error:
            error.add_note(self.checkpointer.save_after_failure(self._is_between_rollouts))
            raise

    def _run(self) -> dict[str, Any]:
        progress = self.progress
        self.counters.start_timing()
        self.checkpointer.start_timing()
        self.callbacks.on_start(StartEvent(*progress.clock, self._latest_evaluation))
        self.summary.write()
        if progress.last is None and not progress.waiting:
            self.evaluations.begin(self.counters.read())
        self._take_results()
        self._save()

        while not self._is_long_enough and not self.should_stop():
            before = progress.clock
            self._train()
            if self.evaluations.is_due(before):
                self.evaluations.begin(self.counters.read())
            self._take_results()
            if self.checkpointer.is_due(before):
                self._save()

        # The last checkpoint is saved before the closing evaluation, which a longer run would not have made here.
        # Resuming therefore sets aside that evaluation, and the best checkpoint before it is still there.
        self._save()
        if self._is_long_enough and not progress.is_evaluated:
            self.evaluations.begin(self.counters.read())
        self._take_results(wait=True)
        return self.summary.write(finished=self._is_long_enough and not progress.waiting)

    def _train(self) -> None:
        """Collect one rollout, and learn from whatever the buffer then yields."""
        progress = self.progress
        algorithm = self.algorithm
        self._is_between_rollouts = False

        rollout = self.collector.collect(self.rollout_length, progress.clock)
        clock = Clock(progress.env_steps + rollout.steps, progress.episodes + len(rollout.episodes))
        self.metrics.episodes(progress.episodes, progress.env_steps + rollout.episode_ends, rollout.episodes)
        progress.env_steps, progress.episodes = clock
        algorithm.buffer.add(rollout)
        updates = [algorithm.learner.update(batch, clock) for batch in algorithm.buffer.batches()]

        if not all(math.isfinite(value) for metrics in updates for value in metrics.values()):
            check_weights(algorithm.weights.get_state())  # a user's own metric may be NaN while learning is sound
        learning = average(updates) | average([algorithm.figures(clock)]) | self.collector.metrics()
        row = self.metrics.training(self.counters.read(), average(rollout.episodes), learning)
        self._is_between_rollouts = True
        self.callbacks.on_update(UpdateEvent(*clock, row))

    def _take_results(self, wait: bool = False) -> None:
        for event in self.evaluations.results(wait, self.should_stop):
            self.callbacks.on_evaluation(event)

    def _save(self) -> None:
        path = self.checkpointer.save()
        if path is not None:
            self.callbacks.on_checkpoint(CheckpointEvent(*self.progress.clock, self._latest_evaluation, path))

    @property
    def _is_long_enough(self) -> bool:
        return self.length.share_done(*self.progress.clock) >= 1

    @property
    def _latest_evaluation(self) -> dict[str, float]:
        return dict(self.progress.last or {})
