"""Which runs are seeds of one experiment, and which of their evaluations are scored."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mappo_tf.reports import statistics
from mappo_tf.reports.curves import Curve
from mappo_tf.reports.naming import NamedMethod, name_methods
from mappo_tf.reports.results import Run
from mappo_tf.reports.tasks import Task
from mappo_tf.runs.labels import Label


@dataclass(frozen=True, eq=False)
class SeedGroup:
    """The runs of one experiment, which differ only in their seeds. It is a row of a table and a line of a plot."""

    method: NamedMethod
    label: str
    """The method's name. The group's length is added if the method is compared at another length."""
    runs: list[Run]
    curves: dict[Run, Curve]
    """The curves of the runs that are scored, up to the point at which they are scored."""
    finals: dict[Run, Curve]
    """The last tenth of each of those curves."""

    @property
    def task(self) -> Task:
        return self.runs[0].task

    @property
    def algorithm(self) -> str:
        return self.runs[0].algorithm

    @property
    def settings(self) -> dict[str, Any]:
        return self.runs[0].settings

    @property
    def title(self) -> str:
        return f"{self.label} on {self.task.name}"

    @property
    def axis(self) -> str:
        return axis_of(self.runs)

    @property
    def end(self) -> int:
        """The mean step of the last evaluation."""
        return round(np.mean([curve.end for curve in self.curves.values()]))

    @property
    def fewest_evaluations(self) -> int:
        """The fewest evaluations that went into a seed's score."""
        return min(len(final) for final in self.finals.values())

    @functools.cached_property
    def aligned(self) -> list[Curve]:
        """For drawing: each seed's evaluations nearest to those of the seed that has fewest."""
        if _are_aligned(self):
            return list(self.curves.values())
        sparsest = min(self.curves.values(), key=len)
        return [curve.nearest(sparsest[self.axis], self.axis) for curve in self.curves.values()]

    def reach(self, axis: str) -> int:
        """How far all its scored seeds have got."""
        return int(min(curve.last(axis) for curve in self.curves.values()))

    def until(self, budget: int, axis: str) -> Self:
        """The group as it stood after `budget` steps or episodes."""
        curves = {run: curve.until(budget, axis) for run, curve in self.curves.items()}
        finals = {run: _last_tenth(curve, budget, axis) for run, curve in curves.items()}
        return replace(self, curves=curves, finals=finals)

    def scores(self, metric: str) -> dict[Run, float]:
        """Each seed's score. It is rounded so that ties stay ties: the median of 0.1 and 0.2 would beat 0.15."""
        return {run: round(float(np.median(final[metric])), 12) for run, final in self.finals.items()}

    def spread(self, metric: str) -> statistics.Spread:
        bounds = (0, 1) if metric == "win_rate" else (-math.inf, math.inf)
        return statistics.spread(list(self.scores(metric).values()), bounds)

    def median_last(self, metric: str) -> float:
        """The median over seeds of the last evaluation alone."""
        return float(np.median([curve.last(metric) for curve in self.curves.values()]))


def group_runs(runs: Sequence[Run], chosen: Mapping[str, Label], notes: list[str]) -> list[SeedGroup]:
    """The groups, sorted by task and then in the methods' order."""
    by_experiment = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.experiment, run.seed)):
        by_experiment[run.experiment].append(run)
    experiments = list(by_experiment.values())
    methods = name_methods([seeds[0] for seeds in experiments], chosen, notes)

    groups = []
    for seeds in experiments:
        method = methods[seeds[0]]
        curves, finals = _scored_curves(seeds, f"{method.name} on {seeds[0].task.name}", notes)
        group = SeedGroup(method, method.name, seeds, curves, finals)
        if not _are_aligned(group):
            notes.append(
                f"The seeds of {group.title} were evaluated at different steps. "
                "Each is drawn with the evaluations nearest to those of the seed that has fewest."
            )
        groups.append(group)
    return sorted(groups, key=lambda group: (group.task, group.method.order, -group.end))


def axis_of(runs: Sequence[Run]) -> str:
    """The column that measures how far they have got: `episodes` if all their lengths were given so, or else `step`."""
    return "episodes" if all(run.counts_episodes for run in runs) else "step"


def _scored_curves(runs: Sequence[Run], title: str, notes: list[str]) -> tuple[dict[Run, Curve], dict[Run, Curve]]:
    """The curves of the runs that are scored, and the last tenth of each.

    If any run has finished, those that lag behind are left out. Otherwise all end where the shortest has got to.
    """
    axis = axis_of(runs)
    finished = [run for run in runs if run.finished]
    shortest = min(finished or runs, key=lambda run: run.curve.last(axis))
    end = shortest.curve.last(axis)
    # The tenth is that of the planned length, since algorithms overshoot it by rollouts of different sizes.
    planned = shortest.settings["steps" if axis == "step" else "episodes"] or end

    curves = {}
    finals = {}
    for run in runs:
        curve = run.curve if run.finished else run.curve.take(run.curve[axis] <= end)
        final = _last_tenth(curve, min(planned, end), axis)
        if len(final) and run.curve.last(axis) >= end:
            curves[run] = curve
            finals[run] = final
        if not run.finished:
            note = f"{run.name} is unfinished, at step {run.curve.end:,}."
            notes.append(note if run in curves else f"{note} It is drawn, but left out of the scores.")

    longer = [run.name for run, curve in curves.items() if len(curve) < len(run.curve)]
    if longer:
        notes.append(
            f"{title} is scored no further than step {shortest.curve.end:,}, where {shortest.name} ends. "
            f"These went on: {', '.join(longer)}."
        )
    return curves, finals


def _last_tenth(curve: Curve, length: float, axis: str) -> Curve:
    return curve.take((curve[axis] >= 9 * length / 10) & (curve["step"] > 0))


def _are_aligned(group: SeedGroup) -> bool:
    if group.axis == "step":
        return len({tuple(curve["step"]) for curve in group.curves.values()}) == 1
    return len({len(curve) for curve in group.curves.values()}) == 1
