"""The settings of a run's schedules, and fitting a preset's schedules to a run of another length."""

from collections.abc import Mapping
from typing import Any

RUN_LENGTH = ("steps", "episodes")
"""The settings that say how long a run is."""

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
"""The setting for a schedule's first value, and the one for its last."""

RATES = (
    "ppo.lr",
    "ppo.critic_lr",
    "ppo.lr_final",
    "td.lr",
    "td.lr_final",
    "actor.lr",
    "sac.alpha_lr",
    "pg.entropy",
    *FINAL_VALUES,
    *FINAL_VALUES.values(),
    *SCALED,
)
"""The learning rates, entropy weights and exploration rates, with their schedules. They may change on resuming."""


def fit_to_length(preset: Mapping[str, Any], steps: int | None, episodes: int | None) -> dict[str, int]:
    """New lengths for a preset's schedules, so that each takes the same share of a run of `steps`, or else `episodes`.

    `preset` is flattened, and has the defaults of whatever it does not set.
    """
    if steps:
        ratio = steps / preset["steps"]
    elif episodes and preset["episodes"]:
        ratio = episodes / preset["episodes"]
    elif episodes:
        # The number of steps that these episodes will take is unknown, so the schedules count episodes too.
        shares = {in_episodes: preset[in_steps] / preset["steps"] for in_steps, in_episodes in LENGTHS.items()}
        return {name: max(round(share * episodes), 1) for name, share in shares.items() if share}
    else:
        return {}
    return {name: max(round(ratio * preset[name]), 1) for name in SCALED if preset[name]}
