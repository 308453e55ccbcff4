"""What goes into a run's checkpoints, when they are saved, and how a run is restored from one."""

import contextlib
import dataclasses
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mappo_tf.algorithms.base import Algorithm, Clock, Diverged
from mappo_tf.config.sections import CheckpointConfig
from mappo_tf.core.state import State, Stateful, nest, unnest
from mappo_tf.envs.faults import CannotResume
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.metrics import Metrics
from mappo_tf.runtime.collector import RolloutSource
from mappo_tf.runtime.env_extras import HoldsUserEnvs
from mappo_tf.runtime.progress import Progress, SummaryWriter, passed_multiple


@dataclass
class Checkpointer:
    """Saves and restores the state of everything that the loop drives."""

    settings: CheckpointConfig
    folder: RunFolder
    constants: State
    """What every checkpoint repeats: the run's settings and its environment's spec."""
    progress: Progress
    algorithm: Algorithm
    collector: RolloutSource
    training_envs: HoldsUserEnvs
    evaluation_envs: HoldsUserEnvs
    callbacks: Stateful
    metrics: Metrics
    summary: SummaryWriter
    _saved_at: float = field(init=False, default=0.0)
    _persistent: State = field(init=False, default_factory=dict)
    """What the training environments keep between episodes, as they last gave it."""

    def start_timing(self) -> None:
        """Count `checkpoint.seconds` from now."""
        self._saved_at = time.monotonic()

    def is_due(self, before: Clock) -> bool:
        """`before` is the clock before the latest rollout."""
        return (
            passed_multiple(self.settings.interval, before.steps, self.progress.env_steps)
            or 0 < self.settings.seconds <= time.monotonic() - self._saved_at
            or self.progress.env_steps in self.progress.best_candidates
        )

    def note_persistent_state(self) -> None:
        """Call this before each rollout. If the run fails in it, the environments may be in no condition to answer."""
        self._persistent = self.training_envs.get_persistent_state()

    def save(self, with_episodes: bool = True) -> Path | None:
        """Returns the new checkpoint, or None if this step already has one.

        Without `with_episodes`, the environments are not asked for the state of the episodes in progress.
        """
        checkpoints = self.folder.checkpoints
        step = self.progress.env_steps
        if step in checkpoints.steps():
            return None
        self.summary.write()
        state: State = {**self.constants, "progress": dataclasses.asdict(self.progress)}
        for name, part in self._algorithm_parts().items():
            state |= nest(name, part.get_state())
        if with_episodes:
            state |= nest("collector", self.collector.get_state())
            self.note_persistent_state()
        state |= nest("persistent/training", self._persistent)
        state |= nest("persistent/evaluation", self.evaluation_envs.get_persistent_state())
        state |= nest("callbacks", self.callbacks.get_state())
        check_weights(unnest("weights", state))
        state |= nest("metrics", self.metrics.get_state())
        checkpoints.save(step, state)
        self.start_timing()
        self.mark_best()
        checkpoints.prune(self.settings.keep, self.progress.best_candidates)
        return checkpoints.path(step)

    def save_after_failure(self, is_between_rollouts: bool) -> str:
        """Save as much state as can still be read, and return a sentence that says where the run stands.

        Within a rollout or an update the environments are out of step with the learner, so their episodes are left out.
        """
        attempts = [True, False] if is_between_rollouts else [False]
        for with_episodes in attempts:
            with contextlib.suppress(Exception):
                self.save(with_episodes)
                self.summary.write()
                break
        steps = self.folder.checkpoints.steps()
        advice = f"Continue with --resume {self.folder.path}"
        if self.progress.env_steps in steps:
            return f"The run is saved at step {self.progress.env_steps:,}. {advice}"
        if steps:
            return f"The checkpoint at step {steps[-1]:,} is whole. {advice}"
        return advice

    def restore_persistent_state(self, checkpoint: State) -> None:
        """Give the environments what they keep between episodes, whether or not those in progress can carry on."""
        self.training_envs.set_persistent_state(unnest("persistent/training", checkpoint))
        self.evaluation_envs.set_persistent_state(unnest("persistent/evaluation", checkpoint))

    def restore_episodes(self, checkpoint: State) -> None:
        """Carry on with the episodes that were in progress, or raise `CannotResume`."""
        state = unnest("collector", checkpoint)
        if not state:
            raise CannotResume("the checkpoint was saved as the run failed")
        self.collector.set_state(state)

    def restore_algorithm(self, checkpoint: State) -> None:
        for name, part in self._algorithm_parts().items():
            part.set_state(unnest(name, checkpoint))

    def rewind_logs(self, checkpoint: State) -> Path | None:
        """Set aside whatever was logged after the checkpoint. Returns the folder that it went to, if there was any."""
        evaluated = int(self.progress.last["step"]) if self.progress.last else -1
        return self.metrics.rewind(unnest("metrics", checkpoint), self.progress.env_steps, evaluated)

    def mark_best(self) -> None:
        """Record which checkpoint is the best. If that one has been deleted, the latest stands in for it."""
        progress = self.progress
        checkpoints = self.folder.checkpoints
        if progress.best and progress.best["step"] not in checkpoints.steps():
            progress.best = None
        checkpoints.mark_best(int(progress.best["step"]) if progress.best else progress.env_steps)

    def _algorithm_parts(self) -> dict[str, Stateful]:
        return {
            "weights": self.algorithm.weights,
            "learner": self.algorithm.learner,
            "briefing": self.algorithm.briefing,
            "buffer": self.algorithm.buffer,
        }


def check_weights(weights: State) -> None:
    """Raise `Diverged` if any weight is NaN."""
    for name, value in weights.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isnan(value).any():
            raise Diverged(f"{name} is nan")
