"""Values that change linearly during a run, and fitting a preset's to a run of another length."""

from collections.abc import Mapping
from typing import Any, NamedTuple

LENGTHS = {
    "ppo.lr_decay_steps": "ppo.lr_decay_episodes",
    "ppo.entropy_decay_steps": "ppo.entropy_decay_episodes",
    "td.lr_decay_steps": "td.lr_decay_episodes",
    "epsilon.steps": "epsilon.episodes",
}
"""The setting for each schedule's length in steps, and the one in episodes that replaces it if it is set."""

SCALED = (*LENGTHS, *LENGTHS.values(), "advice.start", "cons.negative_episodes")
"""The settings that a preset keeps in proportion to the run's length."""

FINAL_VALUES = {"ppo.entropy": "ppo.entropy_final", "epsilon.start": "epsilon.final"}

RATES = (
    *("ppo.lr", "ppo.critic_lr", "ppo.lr_final", "td.lr", "td.lr_final", "actor.lr", "sac.alpha_lr", "pg.entropy"),
    *FINAL_VALUES,
    *FINAL_VALUES.values(),
    *SCALED,
)
"""The learning rates, entropy weights and exploration rates, with their schedules. They may change on resuming."""


class Schedule(NamedTuple):
    """Linear from `start` to `final`, and level afterwards. Without a length it stays at `start`."""

    start: float
    final: float
    steps: int = 0
    episodes: int | None = None
    """The length in episodes, which replaces that in steps."""

    def at(self, steps: int, episodes: int) -> float:
        count, length = (episodes, self.episodes) if self.episodes else (steps, self.steps)
        done = min(count / length, 1) if length else 0
        return (1 - done) * self.start + done * self.final


def fit_to_length(preset: Mapping[str, Any], steps: int | None, episodes: int | None) -> dict[str, int]:
    """New lengths for a preset's schedules, so that each takes the same share of a run of `steps`, or else `episodes`.

    `preset` is flattened, and has the defaults of whatever it does not set.
    """
    if steps:
        ratio = steps / preset["steps"]
    elif episodes and preset["episodes"]:
        ratio = episodes / preset["episodes"]
    elif episodes:
        # Nobody knows how many steps these episodes will take, so the schedules count episodes too.
        shares = {in_episodes: preset[in_steps] / preset["steps"] for in_steps, in_episodes in LENGTHS.items()}
        return {name: max(round(share * episodes), 1) for name, share in shares.items() if share}
    else:
        return {}
    return {name: max(round(ratio * preset[name]), 1) for name in SCALED if preset[name]}
