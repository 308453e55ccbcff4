"""Which runs are seeds of one experiment, and which of their evaluations can stand side by side."""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mappo_tf.reports.curves import Curve
from mappo_tf.reports.results import Run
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

    @property
    def title(self) -> str:
        return f"{self.label} on {self.task.name}"

    @property
    def end(self) -> int:
        return round(np.mean([curve.end for curve in self.curves.values()]))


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
            curves = _aligned(members, f"{label} on {task.name}", notes)
            groups.append(Group(task, algorithm, label, members[0].settings, distinction, members, curves))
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
    names += differing([sibling.settings for sibling in siblings])
    names += [name for name in differing([other.settings for other in on_task]) if name.startswith(_TASK_SETTINGS)]
    return {name: run.settings[name] for name in names if name in run.settings}


def _aligned(runs: Sequence[Run], title: str, notes: list[str]) -> dict[Run, Curve]:
    """Compare over the same amount of training, at the pace of the run that was evaluated least often."""
    clock = "episodes" if all(run.counts_episodes for run in runs) else "step"
    curves = _cut(runs, clock, title, notes)
    if len({tuple(curve["step"]) if clock == "step" else len(curve) for curve in curves.values()}) == 1:
        return curves
    notes.append(
        f"The seeds of {title} were evaluated at different steps. "
        "Each gives the evaluations nearest to those of the seed that has fewest."
    )
    pace = min(curves.values(), key=len)[clock]
    return {run: curve.nearest(pace, clock) for run, curve in curves.items()}


def _cut(runs: Sequence[Run], clock: str, title: str, notes: list[str]) -> dict[Run, Curve]:
    """Up to the end of the shortest finished run. One that has only just started must not cut the others short."""
    shortest = min([run for run in runs if run.finished] or runs, key=lambda run: run.curve[clock][-1])
    limit, curves = shortest.curve[clock][-1], {}
    for run in runs:
        times = run.curve[clock]
        if run.finished and run.length == shortest.length:
            curves[run] = run.curve  # whole, though it may overshoot that length by a few more episodes
        elif times[-1] >= limit:
            curves[run] = run.curve.take(times <= max(limit, times[0]))
        if not run.finished:
            fate = "" if run in curves else " It is drawn, but left out of the figures."
            notes.append(f"{run.name} is unfinished, at step {run.curve.end:,}.{fate}")
    if longer := [run.name for run, curve in curves.items() if len(curve) < len(run.curve)]:
        notes.append(
            f"{title} is scored no further than step {shortest.curve.end:,}, where {shortest.name} ends. "
            f"These went on: {', '.join(longer)}."
        )
    return curves
