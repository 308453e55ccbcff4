"""The one loop: collect, learn, then log, evaluate and save when due. It knows no algorithm and no environment."""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mappo_tf.algorithms.base import Algorithm, Clock, Diverged
from mappo_tf.config.resuming import fixed_settings
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.redaction import redact
from mappo_tf.core.state import State, Stateful, nest, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.faults import CannotResume
from mappo_tf.reports import draw_run
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.metrics import Metrics, average
from mappo_tf.runs.segments import Damaged
from mappo_tf.runtime.collector import Source
from mappo_tf.runtime.display import Display
from mappo_tf.runtime.evaluator import Evaluator
from mappo_tf.runtime.progress import Evaluation, Progress

MOST_WAITING = 8
"""Evaluations under way. Each keeps a checkpoint, in case it turns out to be the best."""


@dataclass
class Loop:
    config: Config
    spec: EnvSpec
    algorithm: Algorithm
    collector: Source
    evaluator: Evaluator
    folder: RunFolder
    metrics: Metrics
    display: Display
    should_stop: Callable[[], bool]
    progress: Progress = dataclasses.field(default_factory=Progress)

    def run(self) -> dict[str, Any]:
        """Train for the run's length, or until told to stop. Returns the summary.

        Whatever ends it early, it saves first, unless learning has diverged.
        """
        self._started, self._earlier = time.perf_counter() - self.progress.seconds, dataclasses.replace(self.progress)
        self._saved_at, self._is_between_rollouts = time.monotonic(), True
        try:
            return self._run()
        except Diverged as error:
            raise RunError(
                f"Training diverged at step {self.progress.env_steps:,}: {error}. "
                f"The checkpoints in {self.folder.path} are from before that. Try a lower learning rate."
            ) from None
        except (UserError, RunError, OSError) as error:
            kind = UserError if isinstance(error, UserError) else RunError
            raise kind(f"{error}\n{self._save_after_failure()}") from error.__cause__
        except BaseException as error:
            error.add_note(self._save_after_failure())
            raise

    def restore(self, state: State, same_env: bool = True) -> str | None:
        """Carry on from a checkpoint, setting aside all that was logged since.

        If the episodes in progress have to start anew, the reason is returned. In an environment that has changed they
        do, and so does the contest for the best checkpoint.
        """
        self.progress, reason = Progress(**state["progress"]), None
        try:
            if not same_env:
                self.progress.best = None
                raise CannotResume("the environment has changed")
            self.collector.set_state(unnest("collector", state))
        except CannotResume as error:
            self.collector.restart(training_seed(self.config, self.progress.env_steps))
            reason = str(error)
        for name, part in self._parts().items():
            part.set_state(unnest(name, state))
        evaluated = int(self.progress.last["step"]) if self.progress.last else -1
        if aside := self.metrics.rewind(unnest("metrics", state), self.progress.env_steps, evaluated):
            self.display.say(f"Set aside:   what was logged after this checkpoint, in {aside}")
        checkpoints, waiting, self.progress.waiting = self.folder.checkpoints, self.progress.waiting, []
        for counters in waiting:
            with contextlib.suppress(Damaged):  # or gone, if the run has fallen back to an older one
                self._evaluate(counters, unnest("weights", checkpoints.load(counters["step"])))
        self._mark_best()
        return reason

    def _run(self) -> dict[str, Any]:
        progress = self.progress
        self._summarise()
        if progress.last is None and not progress.waiting:
            self._evaluate(self._counters())
        self._take_results()
        self._save()
        while not self._is_long_enough and not self.should_stop():
            before = progress.clock
            self._train()
            if self._evaluation_is_due(before):
                self._evaluate(self._counters())
            self._take_results()
            if self._checkpoint_is_due(before):
                self._save()

        # The last checkpoint is saved before the closing evaluation, which a longer run would not have made here.
        # Resuming therefore sets aside that evaluation, and the best checkpoint before it is still there.
        self._save()
        if not progress.is_evaluated and self._is_long_enough:
            self._evaluate(self._counters())
        self._take_results(wait=True)
        if not self.algorithm.learner.updates and not self.should_stop():
            warnings.warn(
                "The run ended before its first update. Make it longer, or lower replay.warmup or pg.episodes.",
                stacklevel=1,
            )
        return self._summarise(finished=self._is_long_enough and not progress.waiting)

    def _train(self) -> None:
        progress, algorithm = self.progress, self.algorithm
        self._is_between_rollouts = False
        rollout = self.collector.collect(self.config.rollout, progress.clock)
        clock = Clock(progress.env_steps + rollout.steps, progress.episodes + len(rollout.episodes))
        self.metrics.episodes(progress.episodes, progress.env_steps + rollout.episode_ends, rollout.episodes)
        progress.env_steps, progress.episodes = clock
        algorithm.buffer.add(rollout)
        updates = [algorithm.learner.update(batch, clock) for batch in algorithm.buffer.batches()]
        if not all(math.isfinite(value) for figures in updates for value in figures.values()):
            _check_weights(algorithm.weights.get_state())  # a user's own metric may be NaN while learning is sound
        figures = average(updates) | average([algorithm.figures(clock)]) | self.collector.figures()
        episodes = average(rollout.episodes)
        self.metrics.training(self._counters(), episodes, figures)
        self._is_between_rollouts = True
        self.display.trained(clock, episodes)

    def _evaluate(self, counters: dict[str, Any], weights: State | None = None) -> None:
        self.progress.waiting.append(counters)
        self.evaluator.begin(derive_seed(self.config.seed, "evaluation", counters["step"]), weights)

    def _take_results(self, wait: bool = False) -> None:
        """The later of two equal results counts as the better."""
        progress, checkpoints = self.progress, self.folder.checkpoints
        for episodes in self.evaluator.results(wait, self.should_stop):
            counters, result = progress.waiting[0], average(episodes)
            self.metrics.evaluation(counters, result)
            del progress.waiting[0]
            progress.last = {"step": counters["step"], **result}
            if progress.best is None or _merit(progress.last) >= _merit(progress.best):
                progress.best = progress.last
                if counters["step"] in checkpoints.steps():
                    checkpoints.mark_best(counters["step"])
            self.display.evaluated(progress.clock, result)
            if counters["step"]:  # a single point makes no curve
                draw_run(self.folder.path)

    def _save(self, episodes: bool = True) -> None:
        """Unless this step has been saved. Without `episodes`, the environments are not asked for their state."""
        progress, checkpoints = self.progress, self.folder.checkpoints
        if progress.env_steps in checkpoints.steps():
            return
        self._summarise()
        state: State = {"settings": redact(fixed_settings(self.config)), "progress": dataclasses.asdict(progress)}
        state["spec"] = self.spec.as_plain()
        for name, part in (self._parts() | ({"collector": self.collector} if episodes else {})).items():
            state |= nest(name, part.get_state())
        _check_weights(unnest("weights", state))
        checkpoints.save(progress.env_steps, state | nest("metrics", self.metrics.get_state()))
        self._saved_at = time.monotonic()
        self._mark_best()
        checkpoints.prune(self.config.checkpoint.keep, progress.contenders)

    def _save_after_failure(self) -> str:
        """Save as much as can still be had, and return a sentence that says where the run stands.

        Within a rollout or an update the environments are out of step with the learner, so their episodes are left out.
        """
        for episodes in (True, False) if self._is_between_rollouts else (False,):
            with contextlib.suppress(Exception):
                self._save(episodes)
                self._summarise()
                break
        steps, resume = self.folder.checkpoints.steps(), f"Continue with --resume {self.folder.path}"
        if self.progress.env_steps in steps:
            return f"The run is saved at step {self.progress.env_steps:,}. {resume}"
        return f"The checkpoint at step {steps[-1]:,} is whole. {resume}" if steps else resume

    def _mark_best(self) -> None:
        """If the best has been deleted since the checkpoint that names it, the title is open again."""
        progress, checkpoints = self.progress, self.folder.checkpoints
        if progress.best and progress.best["step"] not in checkpoints.steps():
            progress.best = None
        checkpoints.mark_best(int(progress.best["step"]) if progress.best else progress.env_steps)

    def _summarise(self, finished: bool = False) -> dict[str, Any]:
        progress, counters = self.progress, self._counters()
        return self.folder.write_summary(
            {
                "algo": self.config.algo,
                "seed": self.config.seed,
                "env_steps": counters.pop("step"),
                **counters,
                "dropped_episodes": progress.dropped_episodes,
                "finished": finished,
                "last_evaluation": progress.last,
                "best_evaluation": progress.best,
                "environments": progress.environments,
                "rate_changes": progress.rate_changes,
            }
        )

    def _parts(self) -> dict[str, Stateful]:
        return {
            "weights": self.algorithm.weights,
            "learner": self.algorithm.learner,
            "briefing": self.algorithm.briefing,
            "buffer": self.algorithm.buffer,
        }

    @property
    def _is_long_enough(self) -> bool:
        return self.config.share_done(*self.progress.clock) >= 1

    def _checkpoint_is_due(self, before: Clock) -> bool:
        settings, progress = self.config.checkpoint, self.progress
        return (
            _passed(settings.interval, before.steps, progress.env_steps)
            or 0 < settings.seconds <= time.monotonic() - self._saved_at
            or progress.env_steps in progress.contenders
        )

    def _evaluation_is_due(self, before: Clock) -> bool:
        settings, progress = self.config.eval, self.progress
        if settings.interval_episodes:
            due = _passed(settings.interval_episodes, before.episodes, progress.episodes)
        else:
            due = _passed(settings.interval, before.steps, progress.env_steps)
        if due and len(progress.waiting) >= MOST_WAITING:
            warnings.warn("Evaluation lags, so some are left out. Raise ray.evaluators or eval.interval.", stacklevel=1)
            return False
        return due

    def _counters(self) -> dict[str, Any]:
        progress, learner = self.progress, self.algorithm.learner
        restarts = self.collector.restarts + self.evaluator.restarts + getattr(learner, "restarts", 0)
        progress.seconds = round(time.perf_counter() - self._started, 3)
        progress.restarts = self._earlier.restarts + restarts
        progress.dropped_episodes = self._earlier.dropped_episodes + self.collector.dropped
        return {
            "step": progress.env_steps,
            "episodes": progress.episodes,
            "updates": learner.updates,
            "restarts": progress.restarts,
            "seconds": progress.seconds,
        }


def training_seed(config: Config, env_steps: int) -> int:
    """For episodes that begin with a launch. A resumed run must not play its first ones again."""
    return derive_seed(config.seed, "training", env_steps)


def _check_weights(weights: State) -> None:
    for name, value in weights.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isnan(value).any():
            raise Diverged(f"{name} is nan")


def _passed(interval: int, before: int, now: int) -> bool:
    """Whether a count has reached or passed a multiple of `interval`."""
    return interval > 0 and before // interval < now // interval


def _merit(evaluation: Evaluation) -> tuple[float, float]:
    return evaluation.get("win_rate", 0.0), evaluation["return"]
