"""The JSON that InstaDeep's marl-eval reads: environment → task → algorithm → run → evaluation → metric."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from mappo_tf.reports.comparison import Comparison, Contest
from mappo_tf.reports.curves import Curve, shared_metrics

FILE = "marl-eval.json"


def to_json(comparison: Comparison) -> bytes:
    data = {environment.key: _tasks(contests) for environment, contests in comparison.environments.items()}
    return (json.dumps(data) + "\n").encode()


def objections(comparison: Comparison) -> Iterator[str]:
    """marl-eval stacks an environment's results into one array, and so refuses a ragged set."""
    for environment, contests in comparison.environments.items():
        groups = [group for contest in contests for group in contest.groups]
        kinds: dict[str, set[Any]] = {
            "the algorithms on each task": {frozenset(x.label for x in contest.groups) for contest in contests},
            "the number of seeds": {len(group.curves) for group in groups},
            "the number of evaluations": {len(curve) for group in groups for curve in group.curves.values()},
        }
        if uneven := [name for name, found in kinds.items() if len(found) > 1]:
            yield f"marl-eval cannot aggregate {environment.key}, where these vary: {', '.join(uneven)}."


def _tasks(contests: Sequence[Contest]) -> dict[str, Any]:
    """marl-eval refuses a comma in an algorithm's name, and needs the same keys for runs, whatever their seeds."""
    metrics = shared_metrics([curve for each in contests for group in each.groups for curve in group.curves.values()])
    return {
        contest.task.name: {
            group.label.replace(",", ";"): {
                f"run_{number}": _run(curve, metrics) for number, curve in enumerate(group.curves.values(), start=1)
            }
            for group in contest.groups
        }
        for contest in contests
    }


def _run(curve: Curve, metrics: Sequence[str]) -> dict[str, Any]:
    """Each list holds one value, the mean over an evaluation's episodes."""
    rows = [{metric: [curve[metric][row]] for metric in metrics} for row in range(len(curve))]
    steps = {f"step_{k + 1}": {"step_count": int(curve["step"][k]), **row} for k, row in enumerate(rows)}
    return steps | {"absolute_metrics": rows[-1]}
