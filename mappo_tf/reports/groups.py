"""Which runs are seeds of one experiment, and which of their evaluations are compared.

A group's `axis` is the column that measures how far its runs have got: `step`, or `episodes` if their length was given
in episodes.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mappo_tf.config.schedules import SCALED
from mappo_tf.reports import statistics
from mappo_tf.reports.curves import Curve
from mappo_tf.reports.results import Run
from mappo_tf.reports.tasks import Task
from mappo_tf.reports.words import format_settings

_LONGEST_LABEL = 60
_USUAL_START = {"preset": "default", "init_from": None}
"""A label names these settings whenever they have other values."""
_TASK_SETTINGS = ("scenario", "smac.reward_", "smac.step_mul", "smac.move_amount", "team_reward", "episode_limit")
"""These change what a score means, so a label names them even if they differ only between algorithms."""


@dataclass(frozen=True, eq=False)
class SeedGroup:
    """The runs of one experiment, which differ only in their seeds. It is a row of a table and a line of a plot."""

    task: Task
    algorithm: str
    label: str
    """Unique within the task."""
    settings: dict[str, Any]
    label_settings: dict[str, Any]
    """The settings that tell it from other groups on its task."""
    runs: list[Run]
    curves: dict[Run, Curve]
    """The runs that are scored, with equally many evaluations: the k-th of each was made at about the same time."""
    finals: dict[Run, Curve]
    """The same runs, with all their evaluations in the last tenth of training."""

    @property
    def title(self) -> str:
        return f"{self.label} on {self.task.name}"

    @property
    def end(self) -> int:
        """The mean step of the last evaluation."""
        return round(np.mean([curve.end for curve in self.curves.values()]))

    @property
    def fewest_evaluations(self) -> int:
        """The fewest that went into a seed's score."""
        return min(len(final) for final in self.finals.values())

    def scores(self, metric: str) -> dict[Run, float]:
        return {run: statistics.score(final, metric) for run, final in self.finals.items()}

    def spread(self, metric: str) -> statistics.Spread:
        return statistics.spread(list(self.scores(metric).values()))

    def median_last(self, metric: str) -> float:
        """The median over seeds of the last evaluation alone."""
        return float(np.median([curve.last(metric) for curve in self.curves.values()]))


def group_runs(runs: Sequence[Run], notes: list[str]) -> list[SeedGroup]:
    """The groups, sorted by task and then by algorithm."""
    by_settings = defaultdict(list)
    for run in runs:
        by_settings[run.task, run.algorithm, json.dumps(run.settings, sort_keys=True)].append(run)
    experiments = [_one_for_each_seed(by_settings[key], notes) for key in sorted(by_settings)]

    groups = []
    by_algorithm = itertools.groupby(experiments, lambda seeds: (seeds[0].task, seeds[0].algorithm))
    for (task, algorithm), variants in by_algorithm:
        on_task = [seeds[0] for seeds in experiments if seeds[0].task == task]
        for number, seeds in enumerate(variants, start=1):
            label_settings = _label_settings(seeds[0], on_task)
            label = label_of(algorithm, label_settings)
            if label_settings and len(label) > _LONGEST_LABEL:
                label = f"{algorithm} #{number}"
                notes.append(f"{label} on {task.name} has {format_settings(label_settings)}.")
            title = f"{label} on {task.name}"
            axis = "episodes" if all(run.counts_episodes for run in seeds) else "step"
            curves, finals = _scored_curves(seeds, axis, title, notes)
            curves = _aligned(curves, axis, title, notes)
            groups.append(SeedGroup(task, algorithm, label, seeds[0].settings, label_settings, seeds, curves, finals))
    return groups


def label_of(algorithm: str, settings: Mapping[str, Any]) -> str:
    return f"{algorithm} ({format_settings(settings)})" if settings else algorithm


def differing(all_settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names whose values are not the same in all, or that some lack."""
    names = []
    for name in dict.fromkeys(itertools.chain.from_iterable(all_settings)):
        values = {json.dumps(settings[name]) if name in settings else None for settings in all_settings}
        if len(values) > 1:
            names.append(name)
    return names


def _one_for_each_seed(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """A copy of a run, or a repeat of its seed, is no new evidence. Only the one that got furthest is kept."""
    kept: dict[int, Run] = {}
    for run in sorted(runs, key=lambda run: (run.seed, -run.curve.end, not run.finished)):
        if run.seed in kept:
            other = kept[run.seed]
            notes.append(f"{run.name} is left out: it has the settings and the seed ({run.seed}) of {other.name}.")
        else:
            kept[run.seed] = run
    return list(kept.values())


def _label_settings(run: Run, on_task: Sequence[Run]) -> dict[str, Any]:
    """The settings that tell `run` from the other experiments `on_task`.

    Presets differ in many settings, so a run is compared in full only with those of its own algorithm and preset.
    """
    names = [name for name, usual in _USUAL_START.items() if run.settings[name] != usual]
    same_preset = [
        other.settings
        for other in on_task
        if other.algorithm == run.algorithm and other.settings["preset"] == run.settings["preset"]
    ]
    names += [name for name in differing(same_preset) if not _scales_with_length(name, same_preset)]
    names += [name for name in differing([other.settings for other in on_task]) if name.startswith(_TASK_SETTINGS)]
    return {name: run.settings[name] for name in names if name in run.settings}


def _scales_with_length(name: str, all_settings: Sequence[Mapping[str, Any]]) -> bool:
    """Whether this is a schedule that takes the same share of runs of different lengths, but for rounding."""
    if name not in SCALED:
        return False
    pairs = {(settings["steps"] or settings["episodes"], settings[name] or 0) for settings in all_settings}
    longest, longest_schedule = max(pairs)
    is_proportional = all(abs(schedule - longest_schedule * length / longest) <= 1 for length, schedule in pairs)
    has_one_for_each_length = len({length for length, _ in pairs}) == len(pairs)
    return is_proportional and has_one_for_each_length


def _scored_curves(
    runs: Sequence[Run], axis: str, title: str, notes: list[str]
) -> tuple[dict[Run, Curve], dict[Run, Curve]]:
    """The curves of the runs that are scored, and the last tenth of each.

    If any run has finished, those that lag behind are left out. Otherwise all end where the shortest has got to.
    """
    finished = [run for run in runs if run.finished]
    shortest = min(finished or runs, key=lambda run: run.curve.last(axis))
    end = shortest.curve.last(axis)
    # The tenth is that of the planned length, since algorithms overshoot it by rollouts of different sizes.
    planned = shortest.settings["steps" if axis == "step" else "episodes"] or end
    start = 9 * min(planned, end) / 10

    curves = {}
    finals = {}
    for run in runs:
        curve = run.curve if run.finished else run.curve.take(run.curve[axis] <= end)
        final = curve.take((curve[axis] >= start) & (curve["step"] > 0))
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


def _aligned(curves: dict[Run, Curve], axis: str, title: str, notes: list[str]) -> dict[Run, Curve]:
    """For drawing: each curve's evaluations nearest to those of the run that was evaluated least often."""
    if axis == "step":
        are_aligned = len({tuple(curve["step"]) for curve in curves.values()}) == 1
    else:
        are_aligned = len({len(curve) for curve in curves.values()}) == 1
    if are_aligned:
        return curves
    notes.append(
        f"The seeds of {title} were evaluated at different steps. "
        "Each is drawn with the evaluations nearest to those of the seed that has fewest."
    )
    sparsest = min(curves.values(), key=len)
    return {run: curve.nearest(sparsest[axis], axis) for run, curve in curves.items()}
