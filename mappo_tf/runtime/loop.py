"""The one loop: collect, learn, then log, evaluate and save when due. It knows no algorithm and no environment."""

import dataclasses
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.config.loading import fixed_settings
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.state import State, Stateful, nest, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.base import VecEnv
from mappo_tf.envs.faults import CannotResume, EnvError
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.metrics import Metrics, average
from mappo_tf.runtime.collector import Collector
from mappo_tf.runtime.display import Display
from mappo_tf.runtime.evaluator import play

Evaluation = dict[str, float]
"""The means over an evaluation's episodes, and the `step` at which it was made."""


@dataclass
class Progress:
    env_steps: int = 0
    episodes: int = 0
    restarts: int = 0
    seconds: float = 0.0
    last: Evaluation | None = None
    best: Evaluation | None = None
    environments: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """What the run has trained on, each with the step at which that began: more than one if the rules changed."""

    @property
    def clock(self) -> Clock:
        return Clock(self.env_steps, self.episodes)


@dataclass
class Loop:
    config: Config
    algorithm: Algorithm
    collector: Collector
    evaluation_env: VecEnv
    folder: RunFolder
    metrics: Metrics
    progress: Progress = dataclasses.field(default_factory=Progress)

    def run(self, display: Display, should_stop: Callable[[], bool] = lambda: False) -> dict[str, Any]:
        """Train for the run's length, or until told to stop. Returns the summary."""
        self._started = time.perf_counter() - self.progress.seconds
        self._earlier_restarts = self.progress.restarts
        try:
            return self._run(display, should_stop)
        except (EnvError, UserError) as error:
            if self.progress.env_steps not in self.folder.checkpoints.steps():
                self._save(episodes=False)
            self._summarise()
            saved = f"The run is saved at step {self.progress.env_steps:,}. Continue with --resume {self.folder.path}"
            raise type(error)(f"{error}\n{saved}") from error.__cause__

    def restore(self, state: State, same_env: bool = True) -> str | None:
        """Carry on from a checkpoint, forgetting all that was logged since.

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
        self._mark_best()
        return reason

    def _run(self, display: Display, should_stop: Callable[[], bool]) -> dict[str, Any]:
        config, progress = self.config, self.progress
        if progress.last is None:
            self._evaluate(display)
            if not self.folder.checkpoints.steps():  # there is one if an earlier launch failed in this evaluation
                self._save()
        while not self._is_finished and not should_stop():
            before = progress.clock
            self._train(display)
            new_best = self._evaluation_is_due(before) and self._evaluate(display)
            if new_best or _passed(config.checkpoint.interval, before.steps, progress.env_steps):
                self._save()

        # The last checkpoint is saved before the closing evaluation, which a longer run would not have made here.
        # Resuming therefore forgets that evaluation, and the best checkpoint before it is still there.
        if progress.env_steps not in self.folder.checkpoints.steps():
            self._save()
        evaluated = progress.last is not None and progress.last["step"] == progress.env_steps
        if not evaluated and not should_stop() and self._evaluate(display):
            self.folder.checkpoints.mark_best(progress.env_steps)
        if not self.algorithm.learner.updates and not should_stop():
            warnings.warn(
                "The run ended before its first update. Make it longer, or lower replay.warmup or pg.episodes.",
                stacklevel=1,
            )
        return self._summarise()

    def _train(self, display: Display) -> None:
        progress, algorithm = self.progress, self.algorithm
        rollout = self.collector.collect(self.config.rollout, progress.clock)
        self.metrics.episodes(progress.episodes, progress.env_steps + rollout.episode_ends, rollout.episodes)
        progress.env_steps += rollout.steps
        progress.episodes += len(rollout.episodes)
        algorithm.buffer.add(rollout)
        figures = average([algorithm.learner.update(batch, progress.clock) for batch in algorithm.buffer.batches()])
        figures |= algorithm.figures(progress.clock)
        if broken := [name for name, figure in figures.items() if not math.isfinite(figure)]:
            raise RunError(
                f"Training diverged at step {progress.env_steps:,}: {broken[0]} is {figures[broken[0]]}. "
                f"The checkpoints in {self.folder.path} are from before that. Try a lower learning rate."
            )
        episodes = average(rollout.episodes)
        self.metrics.training(self._counters(), episodes, figures)
        display.trained(progress.clock, episodes)

    def _evaluate(self, display: Display) -> bool:
        """Returns whether the result is the best so far. The later of two equal ones counts as better."""
        progress = self.progress
        seed = derive_seed(self.config.seed, "evaluation", progress.env_steps)
        result = average(play(self.evaluation_env, self.algorithm.actor, self.config.eval.episodes, seed))
        self.metrics.evaluation(self._counters(), result)
        display.evaluated(progress.clock, result)
        progress.last = {"step": progress.env_steps, **result}
        if progress.best is None or _merit(progress.last) >= _merit(progress.best):
            progress.best = progress.last
        return progress.best is progress.last

    def _save(self, episodes: bool = True) -> None:
        """Without `episodes`, the environments are not asked for their state."""
        self._summarise()
        state: State = {"settings": fixed_settings(self.config), "progress": dataclasses.asdict(self.progress)}
        state["spec"] = self.collector.spec.as_plain()
        for name, part in (self._parts() | ({"collector": self.collector} if episodes else {})).items():
            state |= nest(name, part.get_state())
        self.folder.checkpoints.save(self.progress.env_steps, state)
        self._mark_best()
        self.folder.checkpoints.prune(self.config.checkpoint.keep)

    def _mark_best(self) -> None:
        """If the best has been deleted since the checkpoint that names it, the title is open again."""
        progress, checkpoints = self.progress, self.folder.checkpoints
        if progress.best and progress.best["step"] not in checkpoints.steps():
            progress.best = None
        checkpoints.mark_best(int(progress.best["step"]) if progress.best else progress.env_steps)

    def _summarise(self) -> dict[str, Any]:
        progress, counters = self.progress, self._counters()
        return self.folder.write_summary(
            {
                "algo": self.config.algo,
                "seed": self.config.seed,
                "env_steps": counters.pop("step"),
                **counters,
                "finished": self._is_finished,
                "last_evaluation": progress.last,
                "best_evaluation": progress.best,
                "environments": progress.environments,
            }
        )

    def _parts(self) -> dict[str, Stateful]:
        return {
            "weights": self.algorithm.weights,
            "learner": self.algorithm.learner,
            "briefing": self.algorithm.briefing,
            "buffer": self.algorithm.buffer,
            "metrics": self.metrics,  # last, as restoring it is the first thing to touch the folder
        }

    @property
    def _is_finished(self) -> bool:
        return self.config.share_done(*self.progress.clock) >= 1

    def _evaluation_is_due(self, before: Clock) -> bool:
        if interval := self.config.eval.interval_episodes:
            return _passed(interval, before.episodes, self.progress.episodes)
        return _passed(self.config.eval.interval, before.steps, self.progress.env_steps)

    def _counters(self) -> dict[str, float]:
        progress = self.progress
        progress.seconds = round(time.perf_counter() - self._started, 3)
        progress.restarts = (
            self._earlier_restarts + self.collector.restarts + getattr(self.evaluation_env, "restarts", 0)
        )
        updates = self.algorithm.learner.updates
        return {
            "step": progress.env_steps,
            "episodes": progress.episodes,
            "updates": updates,
            "restarts": progress.restarts,
            "seconds": progress.seconds,
        }


def training_seed(config: Config, env_steps: int) -> int:
    """For episodes that begin with a launch. A resumed run must not play its first ones again."""
    return derive_seed(config.seed, "training", env_steps)


def _passed(interval: int, before: int, now: int) -> bool:
    """Whether a count has reached or passed a multiple of `interval`."""
    return interval > 0 and before // interval < now // interval


def _merit(evaluation: Evaluation) -> tuple[float, float]:
    return evaluation.get("win_rate", 0.0), evaluation["return"]
