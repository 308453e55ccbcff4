"""Which runs are seeds of one experiment, and which of their evaluations can stand side by side."""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mappo_tf.config.schedules import SCALED
from mappo_tf.reports.curves import Curve
from mappo_tf.reports.results import Run
from mappo_tf.reports.statistics import score
from mappo_tf.reports.tasks import Task
from mappo_tf.reports.words import spelled

_LONGEST_LABEL = 60
_ORIGIN = {"preset": "default", "init_from": None}
"""Where a run started from, which is named unless it is this."""
_TASK_SETTINGS = ("scenario", "smac.reward_", "smac.step_mul", "smac.move_amount", "team_reward", "episode_limit")
"""These change what a score means, so they are named even between algorithms."""


@dataclass(frozen=True, eq=False)
class Group:
    task: Task
    algorithm: str
    label: str
    """Unique within the task."""
    settings: dict[str, Any]
    distinction: dict[str, Any]
    """The settings that set it apart from others on its task."""
    runs: list[Run]
    curves: dict[Run, Curve]
    """The runs that count, with equally many evaluations: the k-th of each was made at about the same time."""
    finals: dict[Run, Curve]
    """The same runs, with all their evaluations in the last tenth of training."""

    @property
    def title(self) -> str:
        return f"{self.label} on {self.task.name}"

    @property
    def end(self) -> int:
        return round(np.mean([curve.end for curve in self.curves.values()]))

    def scores(self, metric: str) -> dict[Run, float]:
        return {run: score(final, metric) for run, final in self.finals.items()}


def group_runs(runs: Sequence[Run], notes: list[str]) -> list[Group]:
    experiments = defaultdict(list)
    for run in runs:
        experiments[run.task, run.algorithm, json.dumps(run.settings, sort_keys=True)].append(run)
    seeds = [_one_for_each_seed(experiments[key], notes) for key in sorted(experiments)]

    groups = []
    for (task, algorithm), variants in itertools.groupby(seeds, lambda runs: (runs[0].task, runs[0].algorithm)):
        others = [runs[0] for runs in seeds if runs[0].task == task]
        for number, members in enumerate(variants, start=1):
            distinction = _distinction(members[0], others)
            label = f"{algorithm} ({spelled(distinction)})" if distinction else algorithm
            if distinction and len(label) > _LONGEST_LABEL:
                label = f"{algorithm} #{number}"
                notes.append(f"{label} on {task.name} has {spelled(distinction)}.")
            title, clock = f"{label} on {task.name}", "episodes" if all(x.counts_episodes for x in members) else "step"
            curves, finals = _cut(members, clock, title, notes)
            curves = _aligned(curves, clock, title, notes)
            groups.append(Group(task, algorithm, label, members[0].settings, distinction, members, curves, finals))
    return groups


def differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names whose values are not the same in all."""
    names = dict.fromkeys(name for each in settings for name in each)
    return [x for x in names if len({json.dumps(each[x]) if x in each else None for each in settings}) > 1]


def _one_for_each_seed(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """A copy of a run, or a repeat of its seed, is no new evidence. The one that got furthest stands for them."""
    kept: dict[int, Run] = {}
    for run in sorted(runs, key=lambda run: (run.seed, -run.curve.end, not run.finished)):
        if (twin := kept.setdefault(run.seed, run)) is not run:
            notes.append(f"{run.name} is left out: it has the settings and the seed ({run.seed}) of {twin.name}.")
    return list(kept.values())


def _distinction(run: Run, on_task: Sequence[Run]) -> dict[str, Any]:
    """The name of a preset stands for the many settings in which it differs from another."""
    preset = run.settings["preset"]
    siblings = [x for x in on_task if (x.algorithm, x.settings["preset"]) == (run.algorithm, preset)]
    names = [name for name, usual in _ORIGIN.items() if run.settings[name] != usual]
    settings = [sibling.settings for sibling in siblings]
    names += [name for name in differing(settings) if not _follows_the_length(name, settings)]
    names += [name for name in differing([other.settings for other in on_task]) if name.startswith(_TASK_SETTINGS)]
    return {name: run.settings[name] for name in names if name in run.settings}


def _follows_the_length(name: str, settings: Sequence[Mapping[str, Any]]) -> bool:
    """Whether this is a schedule that takes the same share of runs of different lengths, but for rounding."""
    if name not in SCALED:
        return False
    pairs = {(each["steps"] or each["episodes"], each[name] or 0) for each in settings}
    longest, schedule = max(pairs)
    is_proportional = all(abs(other - schedule * length / longest) <= 1 for length, other in pairs)
    return is_proportional and len(dict(pairs)) == len(pairs)


def _cut(runs: Sequence[Run], clock: str, title: str, notes: list[str]) -> tuple[dict[Run, Curve], dict[Run, Curve]]:
    """The curves of the runs that count, and the last tenth of each.

    If any run has finished, those that lag behind are left out. Otherwise all end where the shortest has got to.
    """
    shortest = min([run for run in runs if run.finished] or runs, key=lambda run: run.curve[clock][-1])
    end = shortest.curve[clock][-1]
    # From the planned length, since algorithms overshoot it by rollouts of different sizes.
    planned = shortest.settings["steps" if clock == "step" else "episodes"] or end
    start = 9 * min(planned, end) / 10
    curves, finals = {}, {}
    for run in runs:
        curve = run.curve if run.finished else run.curve.take(run.curve[clock] <= end)
        final = curve.take((curve[clock] >= start) & (curve["step"] > 0))
        if len(final) and run.curve[clock][-1] >= end:
            curves[run], finals[run] = curve, final
        if not run.finished:
            fate = "" if run in curves else " It is drawn, but left out of the figures."
            notes.append(f"{run.name} is unfinished, at step {run.curve.end:,}.{fate}")
    if longer := [run.name for run, curve in curves.items() if len(curve) < len(run.curve)]:
        notes.append(
            f"{title} is scored no further than step {shortest.curve.end:,}, where {shortest.name} ends. "
            f"These went on: {', '.join(longer)}."
        )
    return curves, finals


def _aligned(curves: dict[Run, Curve], clock: str, title: str, notes: list[str]) -> dict[Run, Curve]:
    """For drawing: at the pace of the run that was evaluated least often."""
    if len({tuple(curve["step"]) if clock == "step" else len(curve) for curve in curves.values()}) == 1:
        return curves
    notes.append(
        f"The seeds of {title} were evaluated at different steps. "
        "Each is drawn with the evaluations nearest to those of the seed that has fewest."
    )
    pace = min(curves.values(), key=len)[clock]
    return {run: curve.nearest(pace, clock) for run, curve in curves.items()}
