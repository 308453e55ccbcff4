"""All that a report says, in whatever format: groups of seeds, comparisons across maps, and notes for the reader."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mappo_tf.algorithms.registry import ALGORITHMS, spec_of
from mappo_tf.reports import references
from mappo_tf.reports.aggregates import AcrossMaps, across_maps
from mappo_tf.reports.budgets import TaskResults, at_common_budget
from mappo_tf.reports.fidelity import rules_caution
from mappo_tf.reports.finding import read_runs
from mappo_tf.reports.groups import SeedGroup, group_runs
from mappo_tf.reports.naming import read_methods
from mappo_tf.reports.opponents import Tested, read_tested
from mappo_tf.reports.statistics import ENOUGH_SEEDS, FEWEST_SEEDS
from mappo_tf.reports.styles import LineStyle, assign_styles
from mappo_tf.reports.tasks import Environment
from mappo_tf.reports.words import counted


@dataclass(frozen=True)
class Comparison:
    """The content of a report. Its tasks are sorted by environment, then by name."""

    tasks: list[TaskResults]
    across_maps: list[AcrossMaps]
    notes: list[str]
    left_out: list[str]
    """The notes on the runs that are in no group. They are in `notes` too."""
    tested: list[Tested]
    """The runs' results against other opponents."""

    @property
    def environments(self) -> dict[Environment, list[TaskResults]]:
        return _by_environment(self.tasks)

    @functools.cached_property
    def styles(self) -> dict[str, LineStyle]:
        """The style of each group's label, in the order of the legends."""
        groups = [group for results in self.tasks for group in results.groups]
        colours: dict[str, str | None] = {}
        algorithms = {}
        for group in sorted(groups, key=lambda group: (group.label != group.method.name, group.method.order)):
            is_the_method = group.label == group.method.name
            colours[group.label] = colours.get(group.label) or (group.method.colour if is_the_method else None)
            if is_the_method and group.algorithm in ALGORITHMS and group.method.is_plain(group.algorithm):
                algorithms[group.label] = group.algorithm
        return assign_styles(colours, algorithms)

    def across(self, environment: Environment) -> list[AcrossMaps]:
        return [across for across in self.across_maps if across.environment == environment]


def compare(
    paths: Sequence[str | os.PathLike[str]], methods: str | os.PathLike[str] | None = None, strict: bool = True
) -> Comparison:
    """Compare the runs in these folders, at any depth. `methods` is the user's file of names and colours.

    A run that cannot be read is left out with a note. If it is itself among `paths`, `strict` makes that an error.
    """
    notes: list[str] = []
    chosen = {} if methods is None else read_methods(Path(methods).expanduser())
    left_out: list[str] = []
    groups = group_runs(read_runs(paths, strict, notes, left_out), chosen, notes)
    by_task = itertools.groupby(groups, lambda group: group.task)
    tasks = [at_common_budget(list(on_task), notes) for _, on_task in by_task]
    aggregates = [across for each in _by_environment(tasks).values() for across in across_maps(each, notes)]
    for results in tasks:
        notes.extend(_task_notes(results))
    notes.extend(_environment_notes(tasks))
    tested = read_tested(tasks, notes)
    return Comparison(tasks, aggregates, list(dict.fromkeys(left_out + notes)), left_out, tested)


def cautions(tasks: Sequence[TaskResults]) -> list[str]:
    """What a reader must know before trusting the scores on these tasks of one environment."""
    environment = tasks[0].task.environment
    sentences = [
        _warning_of_few_seeds([group for results in tasks for group in results.compared]),
        rules_caution(environment.env, environment.versions),
        *(results.task.caution for results in tasks),
        _warning_of_central_execution([group for results in tasks for group in results.groups]),
    ]
    return [sentence for sentence in sentences if sentence]


def _warning_of_central_execution(groups: Sequence[SeedGroup]) -> str | None:
    labels = [
        group.label
        for group in groups
        if spec_of(group.settings["algo"], group.settings.get("algo_like")).acts_centrally
    ]
    if not labels:
        return None
    return (
        f"Centralised execution: with {', '.join(dict.fromkeys(labels))}, each agent acts on the whole team's "
        "observations and on the actions chosen before its own. That is an easier task than a decentralised method has."
    )


def _warning_of_few_seeds(groups: Sequence[SeedGroup]) -> str | None:
    fewest = min(len(group.curves) for group in groups)
    if fewest < FEWEST_SEEDS:
        return (
            f"Too few seeds: a method with {counted(fewest, 'seed')} has no interval, and its rank cannot be trusted. "
            f"An interval takes {FEWEST_SEEDS}, and a firm conclusion about {ENOUGH_SEEDS}."
        )
    if fewest < ENOUGH_SEEDS:
        return (
            f"Too few seeds for a firm conclusion: {fewest}, where about {ENOUGH_SEEDS} are advised. With so few, "
            "a 95% interval may miss the true value far more often than one time in twenty, above all on a single map."
        )
    return None


def _by_environment(tasks: Sequence[TaskResults]) -> dict[Environment, list[TaskResults]]:
    parts = itertools.groupby(tasks, lambda results: results.task.environment)
    return {environment: list(each) for environment, each in parts}


def _task_notes(results: TaskResults) -> Iterator[str]:
    runs = [run for group in results.groups for run in group.runs]
    without = [run.name for run in runs if "win_rate" not in run.curve.metrics]
    if 0 < len(without) < len(runs):
        yield f"{results.task.name} is scored by its return, since these have no win rate: {', '.join(without)}."
    for group, reference in references.nearest(results.groups).items():
        if names := reference.departures(group.settings):
            yield f"{group.title} differs from its reference curve in {', '.join(names)}."


def _environment_notes(tasks: Sequence[TaskResults]) -> Iterator[str]:
    environments_by_task = defaultdict(list)
    for results in tasks:
        environments_by_task[results.task.name].append(str(results.task.environment))
    for name, environments in environments_by_task.items():
        if len(environments) > 1:
            yield f"Results on {name} are kept apart by where they were played: {'; '.join(environments)}."
