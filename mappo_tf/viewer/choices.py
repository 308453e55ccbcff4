"""Each agent's legal actions at each step of a battle, their probabilities or Q-values, and the action taken."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

_MOVES = ("no-op", "stop", "move north", "move south", "move east", "move west")


class StepChoices(NamedTuple):
    """The choices at one step. Each list has an item for each agent."""

    legal: list[list[int]]
    values: list[list[float | None]] | None
    """The probability or the Q-value of each legal action, if the actor shows them."""
    taken: list[int] | None
    """None if the scripted baseline plays, which the simulator does by itself."""


@dataclass
class Choices:
    """The choices at every step of a battle."""

    step_seconds: float
    sight: dict[str, float]
    """How far an agent sees, by the letter of its type. Empty if distance alone does not decide what it sees."""
    turns: int = 0
    """The number of actions that turn SMACv2's cone of sight. They come between the moves and the targets."""
    kind: str | None = None
    """What the `values` are: `probabilities` or `q_values`."""
    steps: list[StepChoices] = field(default_factory=list)
    untargeted: list[str] = field(init=False)
    """The names of the actions before the first that has a target."""

    def __post_init__(self) -> None:
        self.untargeted = [*_MOVES, *(f"look in direction {k}" for k in range(self.turns))]

    def add(self, action_mask: np.ndarray, preferences: dict[str, np.ndarray], action: np.ndarray | None) -> None:
        """Add one step of one team. The mask and the preferences are `[N, A]`, and the action is `[N]`."""
        legal = [np.flatnonzero(row).tolist() for row in action_mask]
        values = None
        if preferences:
            self.kind, rows = next(iter(preferences.items()))
            values = [[_rounded(x) for x in row[options]] for row, options in zip(rows, legal, strict=True)]
        self.steps.append(StepChoices(legal, values, None if action is None else action.tolist()))


def _rounded(value: float) -> float | None:
    """JSON has no NaN."""
    return round(float(value), 4) if np.isfinite(value) else None
