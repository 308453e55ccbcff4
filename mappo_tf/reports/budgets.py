"""The common budget at which the methods on one task are compared."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mappo_tf.config.schedules import RUN_LENGTH
from mappo_tf.reports.curves import shared_metrics
from mappo_tf.reports.groups import SeedGroup, axis_of
from mappo_tf.reports.naming import REWARD_SETTINGS, differing
from mappo_tf.reports.tasks import Task
from mappo_tf.reports.words import format_settings

_OVERSHOOT = 1.05
"""Lengths within this factor count as equal, since each algorithm rounds its length up to a rollout."""
_TRIAL = 0.1
"""A method with less than this share of the median length is taken for a trial, and does not set the budget."""


@dataclass(frozen=True)
class TaskResults:
    """The groups of seeds that were trained on one task."""

    task: Task
    groups: list[SeedGroup]
    """All its groups, each scored where its own training ends."""
    compared: list[SeedGroup]
    """A group for each method that was trained long enough, scored at the budget."""
    budget: int
    axis: str
    """What the budget counts: `step` or `episodes`."""

    @property
    def metrics(self) -> list[str]:
        """The metrics that all its runs have. The tables show the first."""
        return metrics_of_all([self])

    @property
    def unit(self) -> str:
        return "steps" if self.axis == "step" else "episodes"

    @property
    def others(self) -> list[SeedGroup]:
        """The groups that end before or after the budget, or whose method is compared at another of its lengths."""
        return [group for group in self.groups if group not in self.compared]


def at_common_budget(groups: Sequence[SeedGroup], notes: list[str]) -> TaskResults:
    """The budget is the length of the shortest method, and longer ones are scored as they stood then.

    A method that was trained to several lengths takes part with the shortest that reaches the budget, since its
    schedules fit that best.
    """
    axis = axis_of([run for group in groups for run in group.runs])
    by_method = defaultdict(list)
    for group in sorted(groups, key=lambda group: group.reach(axis)):
        by_method[group.label].append(group)
    longest = [lengths[-1] for lengths in by_method.values()]
    trials = {group.label: reason for group in longest if (reason := _why_too_short(group, longest, axis))}
    least = min(group.reach(axis) for group in longest if group.label not in trials)
    chosen = [
        next((group for group in lengths if _OVERSHOOT * group.reach(axis) >= least), lengths[-1])
        for lengths in by_method.values()
    ]
    budget = min(group.reach(axis) for group in chosen if group.label not in trials)

    labelled = [group if group in chosen else _with_length(group) for group in groups]
    compared = [
        group.until(budget, axis) if _goes_beyond(group, budget, axis) else group
        for group in groups
        if group in chosen and group.label not in trials
    ]
    results = TaskResults(groups[0].task, labelled, compared, budget, axis)
    notes.extend(_notes(results, trials))
    return results


def metrics_of_all(tasks: Sequence[TaskResults]) -> list[str]:
    """The metrics that all runs on these tasks have."""
    return shared_metrics([run.curve for results in tasks for group in results.groups for run in group.runs])


def differing_rewards(groups: Sequence[SeedGroup]) -> list[str]:
    """The settings that put the returns of these groups, all on one task, in different units."""
    return [name for name in differing([group.settings for group in groups]) if name.startswith(REWARD_SETTINGS)]


def _goes_beyond(group: SeedGroup, budget: int, axis: str) -> bool:
    return any(curve.last(axis) > _OVERSHOOT * budget for curve in group.curves.values())


def _why_too_short(group: SeedGroup, others: Sequence[SeedGroup], axis: str) -> str | None:
    length = group.reach(axis)
    if length < _TRIAL * statistics.median_high(other.reach(axis) for other in others):
        return "it is less than a tenth as long as the others"
    for other in others:
        first = max(curve[axis][curve["step"] > 0][0] for curve in other.curves.values())
        if other.reach(axis) > _OVERSHOOT * length and first > _OVERSHOOT * length:
            return f"it ends before {other.label} is first evaluated"
    return None


def _with_length(group: SeedGroup) -> SeedGroup:
    length = {name: group.settings[name] for name in RUN_LENGTH if group.settings[name]}
    return replace(group, label=f"{group.label} ({format_settings(length)})")


def _notes(results: TaskResults, trials: dict[str, str]) -> Iterator[str]:
    budget = f"{results.budget:,} {results.unit}"
    compared = {group.label for group in results.compared}
    cut = [group for group in results.others if group.label in compared]
    if cut:
        lengths = ", ".join(f"{group.label} ({group.reach(results.axis):,})" for group in cut)
        yield (
            f"Methods on {results.task.name} are compared at {budget}. These were trained for longer, so their "
            f"learning rates and exploration may not have decayed by then: {lengths}."
        )
    for group in cut:
        gap = max(np.abs(curve[results.axis] - results.budget).min() for curve in group.curves.values())
        if gap > results.budget / 10:
            yield f"{group.title} has no evaluation near {budget}, so its score there is only an interpolation."
    if rewards := differing_rewards(results.compared):
        yield (
            f"The returns on {results.task.name} cannot be compared, since its methods differ in {', '.join(rewards)}. "
            "Only their win rates are ranked."
        )
    for group in results.others:
        if group.label not in compared:
            reason = trials.get(group.method.name, f"{group.method.name} takes part with another length")
            yield f"{group.title} is left out of the comparison at {budget}: {reason}."
