"""How the runs of a report fare against other opponents, from the results that `evaluate --opponent` has kept."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mappo_tf.core.errors import UserError
from mappo_tf.reports.budgets import TaskResults
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.results import Run
from mappo_tf.reports.words import printable
from mappo_tf.runs.opponents import OpponentResult, read_results


class Tested(NamedTuple):
    """One run's result against one opponent."""

    group: SeedGroup
    run: Run
    result: OpponentResult

    @property
    def trained_against(self) -> str:
        return printable(self.run.settings["opponent"])

    @property
    def tested_against(self) -> str:
        return printable(self.result.opponent)


def read_tested(tasks: Sequence[TaskResults], notes: list[str]) -> list[Tested]:
    """Only results of a run's last evaluated step count, and only under the rules that it was trained under."""
    return [
        Tested(group, run, result)
        for results in tasks
        for group in results.groups
        for run in group.runs
        for result in _results_of(run, notes)
    ]


def _results_of(run: Run, notes: list[str]) -> Iterable[OpponentResult]:
    try:
        found = [result for result in read_results(run.folder) if result.map == run.settings["map"]]
    except UserError as error:
        notes.append(printable(str(error)))
        return []
    versions = run.task.environment.versions[-1:]
    current = [x for x in found if x.step == run.curve.end and (str(x.rules_version),) == versions]
    if outdated := {x.opponent for x in found} - {x.opponent for x in current}:
        opponents = printable(", ".join(sorted(outdated)))
        notes.append(f"{run.name}: its results against {opponents} are of another step or other rules, and left out.")
    return current
