"""All that a report says, in whatever format: groups of seeds, their means across maps, and what to bear in mind."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mappo_tf.reports import references
from mappo_tf.reports.curves import shared_metrics
from mappo_tf.reports.groups import Group, differing, group_runs
from mappo_tf.reports.references import Reference
from mappo_tf.reports.results import LENGTH, read_runs
from mappo_tf.reports.statistics import interquartile_mean
from mappo_tf.reports.tasks import Environment, Task
from mappo_tf.reports.words import spelled

_UNEQUAL_LENGTHS = 1.1


@dataclass(frozen=True)
class Contest:
    """The groups that played one task."""

    task: Task
    groups: list[Group]
    references: dict[str, Reference]
    """By algorithm."""

    @property
    def metrics(self) -> list[str]:
        return shared_metrics([run.curve for group in self.groups for run in group.runs])


@dataclass(frozen=True)
class AcrossMaps:
    """One algorithm's win rates in one environment. Returns have no scale that two tasks share."""

    environment: Environment
    label: str
    groups: list[Group]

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
    contests: list[Contest]
    across_maps: list[AcrossMaps]
    notes: list[str]

    @property
    def environments(self) -> dict[Environment, list[Contest]]:
        parts = itertools.groupby(self.contests, lambda contest: contest.task.environment)
        return {environment: list(contests) for environment, contests in parts}


def compare(paths: Sequence[str | os.PathLike[str]]) -> Comparison:
    notes: list[str] = []
    groups = group_runs(read_runs(paths, notes), notes)
    contests = [_contest(task, list(members)) for task, members in itertools.groupby(groups, lambda x: x.task)]
    across_maps = _across_maps(contests, notes)
    notes += [note for contest in contests for note in _contest_notes(contest)]
    notes += _environment_notes(contests, across_maps)
    return Comparison(contests, across_maps, notes)


def _contest(task: Task, groups: list[Group]) -> Contest:
    found = {group.algorithm: references.find(task, group.algorithm) for group in groups}
    return Contest(task, groups, {algorithm: reference for algorithm, reference in found.items() if reference})


def _across_maps(contests: Sequence[Contest], notes: list[str]) -> list[AcrossMaps]:
    """Groups belong together if the same settings set each apart on its map. Of several lengths the longest counts."""
    alike: dict[tuple[Environment, str], list[Group]] = defaultdict(list)
    for group in (group for contest in contests if "win_rate" in contest.metrics for group in contest.groups):
        distinction = {name: value for name, value in group.distinction.items() if name not in LENGTH}
        label = f"{group.algorithm} ({spelled(distinction)})" if distinction else group.algorithm
        alike[group.task.environment, label].append(group)
    rows = []
    for (environment, label), groups in sorted(alike.items()):
        longest = {group.task: group for group in sorted(groups, key=lambda group: (group.task, group.end))}
        if len(longest) > 1:
            rows.append(AcrossMaps(environment, label, list(longest.values())))
            shorter = [group for group in groups if group is not longest[group.task]]
            notes += [f"{group.title} is left out of the mean across maps, for a longer one." for group in shorter]
    return rows


def _contest_notes(contest: Contest) -> Iterator[str]:
    shortest, longest = (pick(contest.groups, key=lambda group: group.end) for pick in (min, max))
    if longest.end > _UNEQUAL_LENGTHS * shortest.end:
        yield (
            f"Rows for {contest.task.name} are scored after unequal training: "
            f"from {shortest.end:,} steps ({shortest.label}) to {longest.end:,} ({longest.label})."
        )
    for group in contest.groups:
        if (reference := contest.references.get(group.algorithm)) and (names := reference.departures(group.settings)):
            yield f"{group.title} differs from its reference curve in {', '.join(names)}."


def _environment_notes(contests: Sequence[Contest], across_maps: Sequence[AcrossMaps]) -> Iterator[str]:
    places = defaultdict(list)
    for contest in contests:
        places[contest.task.name].append(str(contest.task.environment))
    for name, environments in places.items():
        if len(environments) > 1:
            yield f"Results on {name} are kept apart by where they were played: {'; '.join(environments)}."

    for environment, rows in itertools.groupby(across_maps, lambda row: row.environment):
        if len({tuple(group.task for group in row.groups) for row in rows}) > 1:
            yield f"The means across maps in {environment.key} cover different maps, and do not rank the algorithms."
    for row in across_maps:
        if row.varying:
            yield f"Across maps, {row.label} varies in {', '.join(row.varying)}."
