"""All that a report says, in whatever format: groups of seeds, their means across maps, and notes for the reader."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mappo_tf.reports import references
from mappo_tf.reports.curves import shared_metrics
from mappo_tf.reports.groups import SeedGroup, differing, group_runs, label_of
from mappo_tf.reports.references import Reference
from mappo_tf.reports.results import LENGTH, read_runs
from mappo_tf.reports.statistics import interquartile_mean
from mappo_tf.reports.tasks import Environment, Task

_UNEQUAL_LENGTHS = 1.1
"""A task gets a note if one of its groups trained more than this many times as long as another."""


@dataclass(frozen=True)
class TaskResults:
    """The groups of seeds that were trained on one task, and the reference curves for them."""

    task: Task
    groups: list[SeedGroup]
    references: dict[str, Reference]
    """By algorithm."""

    @property
    def metrics(self) -> list[str]:
        """Those that all its runs have. The tables show the first."""
        return shared_metrics([run.curve for group in self.groups for run in group.runs])


@dataclass(frozen=True)
class AcrossMaps:
    """One algorithm's win rates on the maps of one environment. Returns are left out, as their scales differ."""

    environment: Environment
    label: str
    groups: list[SeedGroup]
    """One for each map."""

    @property
    def maps(self) -> list[str]:
        return [group.task.name for group in self.groups]

    @property
    def n_runs(self) -> int:
        return sum(len(group.curves) for group in self.groups)

    @property
    def interquartile_mean(self) -> float:
        return interquartile_mean([list(group.scores("win_rate").values()) for group in self.groups])

    @property
    def varying(self) -> list[str]:
        """The settings that were tuned for each map."""
        names = differing([group.settings for group in self.groups])
        return [name for name in names if name != "map" and not name.startswith(("scenario", "env_args"))]


@dataclass(frozen=True)
class Comparison:
    """The content of a report. Its tasks are sorted by environment, then by name."""

    tasks: list[TaskResults]
    across_maps: list[AcrossMaps]
    notes: list[str]

    @property
    def environments(self) -> dict[Environment, list[TaskResults]]:
        parts = itertools.groupby(self.tasks, lambda results: results.task.environment)
        return {environment: list(tasks) for environment, tasks in parts}


def compare(paths: Sequence[str | os.PathLike[str]]) -> Comparison:
    """Compare the runs in these folders, at any depth."""
    notes: list[str] = []
    groups = group_runs(read_runs(paths, notes), notes)
    by_task = itertools.groupby(groups, lambda group: group.task)
    tasks = [_task_results(task, list(task_groups)) for task, task_groups in by_task]
    across_maps = _across_maps(tasks, notes)
    for results in tasks:
        notes.extend(_task_notes(results))
    notes.extend(_environment_notes(tasks, across_maps))
    return Comparison(tasks, across_maps, notes)


def _task_results(task: Task, groups: list[SeedGroup]) -> TaskResults:
    found = {group.algorithm: references.find(task, group.algorithm) for group in groups}
    return TaskResults(task, groups, {algorithm: reference for algorithm, reference in found.items() if reference})


def _across_maps(tasks: Sequence[TaskResults], notes: list[str]) -> list[AcrossMaps]:
    """Groups on different maps are pooled if their labels are equal but for their lengths. A map's longest counts."""
    pools: dict[tuple[Environment, str], list[SeedGroup]] = defaultdict(list)
    for results in tasks:
        if "win_rate" not in results.metrics:
            continue
        for group in results.groups:
            settings = {name: value for name, value in group.label_settings.items() if name not in LENGTH}
            pools[group.task.environment, label_of(group.algorithm, settings)].append(group)

    rows = []
    for (environment, label), groups in sorted(pools.items()):
        longest = {group.task: group for group in sorted(groups, key=lambda group: (group.task, group.end))}
        if len(longest) < 2:
            continue
        rows.append(AcrossMaps(environment, label, list(longest.values())))
        for group in groups:
            if group is not longest[group.task]:
                notes.append(f"{group.title} is left out of the mean across maps, for a longer one.")
    return rows


def _task_notes(results: TaskResults) -> Iterator[str]:
    shortest = min(results.groups, key=lambda group: group.end)
    longest = max(results.groups, key=lambda group: group.end)
    if longest.end > _UNEQUAL_LENGTHS * shortest.end:
        yield (
            f"Rows for {results.task.name} are scored after unequal training: "
            f"from {shortest.end:,} steps ({shortest.label}) to {longest.end:,} ({longest.label})."
        )
    for group in results.groups:
        reference = results.references.get(group.algorithm)
        names = reference.departures(group.settings) if reference else []
        if names:
            yield f"{group.title} differs from its reference curve in {', '.join(names)}."


def _environment_notes(tasks: Sequence[TaskResults], across_maps: Sequence[AcrossMaps]) -> Iterator[str]:
    environments_by_task = defaultdict(list)
    for results in tasks:
        environments_by_task[results.task.name].append(str(results.task.environment))
    for name, environments in environments_by_task.items():
        if len(environments) > 1:
            yield f"Results on {name} are kept apart by where they were played: {'; '.join(environments)}."

    for environment, rows in itertools.groupby(across_maps, lambda row: row.environment):
        if len({tuple(row.maps) for row in rows}) > 1:
            yield f"The means across maps in {environment.key} cover different maps, and do not rank the algorithms."
    for row in across_maps:
        if row.varying:
            yield f"Across maps, {row.label} varies in {', '.join(row.varying)}."
