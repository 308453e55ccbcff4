"""How far a run has got. A checkpoint stores these fields under their names."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from mappo_tf.algorithms.base import Clock

Evaluation = dict[str, float]
"""The means over an evaluation's episodes, and the `step` of the weights that it measured."""


@dataclass
class Progress:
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
    def contenders(self) -> set[int]:
        """The steps whose checkpoint is the best, or may yet be."""
        return {int(each["step"]) for each in (self.best, *self.waiting) if each}

    @property
    def is_evaluated(self) -> bool:
        return any(each["step"] == self.env_steps for each in (self.last, *self.waiting) if each)
