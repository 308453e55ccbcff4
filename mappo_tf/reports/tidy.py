"""Runs' evaluations as one table, for the user's own plots."""

import os
import warnings
from pathlib import Path
from typing import Any

from mappo_tf.reports.comparison import compare
from mappo_tf.reports.curves import METRICS, CurveFile
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.results import EVALUATIONS, TRAINED_ON, Run


def load_results(*paths: str | os.PathLike[str], methods: str | os.PathLike[str] | None = None) -> list[dict[str, Any]]:
    """A row for each evaluation of each run in these folders, at any depth. `pandas.DataFrame` takes the list as it is.

    Methods have the names and colours that a report gives them, and `methods` is the same file as its `--methods`.
    A run that cannot be read, or that repeats another, is left out with a warning.
    """
    comparison = compare(paths or [Path("summaries")], methods)
    for note in comparison.left_out:
        warnings.warn(note, stacklevel=2)
    rows = []
    for results in comparison.tasks:
        for group in results.groups:
            for run in group.runs:
                rows.extend(_rows(run, group, comparison.styles[group.label].colour))
    columns = dict.fromkeys(name for row in rows for name in row)
    return [columns | row for row in rows]


def _rows(run: Run, group: SeedGroup, colour: str) -> list[dict[str, Any]]:
    about = {
        "environment": run.task.environment.key,
        "task": run.task.name,
        "method": group.label,
        "colour": colour,
        "algorithm": run.algorithm,
        "run": str(run.folder),
        "seed": run.seed,
        "finished": run.finished,
    }
    # With several maps, the other columns are means over them.
    others = {} if TRAINED_ON in run.settings else CurveFile(run.folder / EVALUATIONS).other_columns()
    rows = []
    for index, step in enumerate(run.curve["step"]):
        values = {name: (float if name in METRICS else int)(x[index]) for name, x in run.curve.columns.items()}
        extras = {name: x for name, x in others.get(step, {}).items() if name not in about}
        rows.append(about | values | extras)
    return rows
