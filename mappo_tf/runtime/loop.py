"""The one loop: collect, learn, then log, evaluate and save when due. It knows no algorithm and no environment."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from mappo_tf.algorithms.base import Algorithm, Clock, Diverged
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.runs.metrics import Metrics, Scalars, average
from mappo_tf.runtime.callbacks import Callback, CheckpointEvent, EndEvent, EvaluationEvent, StartEvent, UpdateEvent
from mappo_tf.runtime.checkpointer import Checkpointer, check_weights
from mappo_tf.runtime.collector import RolloutSource
from mappo_tf.runtime.evaluation_queue import EvaluationQueue
from mappo_tf.runtime.progress import Counters, Progress, RunLength, SummaryWriter
from mappo_tf.runtime.user_callbacks import RunHandle


@dataclass
class Loop:
    """The training loop. Whatever only watches a run, such as the progress bar, is among its `observers`.

    The user's callbacks are reached through `control`. They are shown a row before it is written, and may add to it.
    """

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
    observers: Callback
    control: RunHandle
    should_stop: Callable[[], bool]
    """Whether to break off at once, even an evaluation."""
    _is_between_rollouts: bool = field(init=False, default=True)

    def run(self) -> dict[str, Any]:
        """Train for the run's length, or until told to stop. Returns the summary.

        Whatever ends it early, it saves first, unless learning has diverged.
        """
        try:
            summary = self._run_or_save()
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        return summary

    def _run_or_save(self) -> dict[str, Any]:
        try:
            return self._run()
        except Diverged as error:
            raise RunError(
                f"Training diverged at step {self.progress.env_steps:,}: {error}. "
                f"The checkpoints in {self.checkpointer.folder.path} are from before that. Try a lower learning rate."
            ) from None
        except BaseException as error:
            outcome = self.checkpointer.save_after_failure(self._is_between_rollouts)
            if isinstance(error, UserError | RunError | OSError) and not self.control.has_raised(error):
                kind = UserError if isinstance(error, UserError) else RunError
                raise kind(f"{error}\n{outcome}") from error.__cause__
            error.add_note(outcome)
            raise

    def _run(self) -> dict[str, Any]:
        progress = self.progress
        self.counters.start_timing()
        self.checkpointer.start_timing()
        start = StartEvent(*progress.clock, self._latest_evaluation, self.control)
        self.observers.on_start(start)
        self.control.start(start)
        self.summary.write()
        if progress.last is None and not progress.waiting:
            self.evaluations.begin(self.counters.read())
        self._take_results()
        self._save()

        while not self._is_over and not self.should_stop():
            before = progress.clock
            episodes, learning = self._train()
            try:
                self._log_update(episodes, learning)
            finally:  # if a callback raises, the resumed run makes this evaluation
                if self.evaluations.is_due(before):
                    self.evaluations.begin(self.counters.read())
            self._take_results()
            if self.checkpointer.is_due(before):
                self._save()

        # The last checkpoint is saved before the closing evaluation, which a longer run would not have made here.
        # Resuming therefore sets aside that evaluation, and the best checkpoint before it is still there.
        self._save()
        if self._is_over and not progress.is_evaluated:
            self.evaluations.begin(self.counters.read())
        self._take_results(wait=True)
        if self._is_long_enough:
            return self.summary.write(finished=not progress.waiting)
        return self.summary.write(stopped_by=self.control.stopped_by)

    def _train(self) -> tuple[Scalars, Scalars]:
        """Collect one rollout, and learn from whatever the buffer then yields.

        Returns the means over the episodes that ended in it, and those over the updates.
        """
        progress = self.progress
        algorithm = self.algorithm
        self.checkpointer.note_persistent_state()
        self._is_between_rollouts = False

        rollout = self.collector.collect(self.rollout_length, progress.clock)
        episodes = rollout.episodes
        clock = Clock(progress.env_steps + rollout.steps, progress.episodes + len(episodes))
        self.metrics.episodes(progress.episodes, progress.env_steps + rollout.episode_ends, episodes)
        ahead = Clock(clock.steps, progress.episodes)  # the same clock as Ray's workers get with a lag of 1
        progress.env_steps, progress.episodes = clock
        with self.collector.collecting_ahead(self.rollout_length, ahead):
            algorithm.buffer.add(rollout)
            updates = [algorithm.learner.update(batch, clock) for batch in algorithm.buffer.batches()]

        if not all(math.isfinite(value) for metrics in updates for value in metrics.values()):
            check_weights(algorithm.weights.get_state())  # a user's own metric may be NaN while learning is sound
        learning = average(updates) | average([algorithm.figures(clock)]) | self.collector.metrics()
        self._is_between_rollouts = True
        return average(episodes), learning

    def _log_update(self, episodes: Scalars, learning: Scalars) -> None:
        counters = self.counters.read()
        event = UpdateEvent(*self.progress.clock, {**episodes, **learning, **counters}, self.control)
        own: dict[str, float] = {}
        try:
            self.control.send("on_update", event, own)
        finally:
            row = self.metrics.training(counters, episodes, learning, own)
            self.observers.on_update(replace(event, metrics=row))

    def _take_results(self, wait: bool = False) -> None:
        for counters, result in self.evaluations.results(wait, self.should_stop):
            event = EvaluationEvent(counters["step"], counters["episodes"], {**result, **counters}, self.control)
            own: dict[str, float] = {}
            try:
                self.control.send("on_evaluation", event, own)
            finally:
                row = self.metrics.evaluation(counters, result, own)
                self.observers.on_evaluation(replace(event, metrics=row))

    def _save(self) -> None:
        path = self.checkpointer.save()
        if path is not None:
            event = CheckpointEvent(*self.progress.clock, self._latest_evaluation, self.control, path)
            self.observers.on_checkpoint(event)
            self.control.send("on_checkpoint", event)

    def _end(self, error: BaseException | None) -> None:
        event = EndEvent(*self.progress.clock, self._latest_evaluation, self.control, error)
        try:
            self.observers.on_end(event)
        finally:
            self.control.send("on_end", event)

    @property
    def _is_over(self) -> bool:
        return self._is_long_enough or self.control.stopped_by is not None

    @property
    def _is_long_enough(self) -> bool:
        return self.length.share_done(*self.progress.clock) >= 1

    @property
    def _latest_evaluation(self) -> dict[str, float]:
        return dict(self.progress.last or {})
