"""A comparison's tables as CSV files, with nothing rounded."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from mappo_tf.reports.comparison import AcrossMaps, Comparison
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.results import Run
from mappo_tf.reports.words import format_settings

Record = dict[str, Any]


def to_csv_files(comparison: Comparison) -> dict[str, bytes]:
    """By file name. A table without rows has no file."""
    groups: list[Record] = []
    runs: list[Record] = []
    for results in comparison.tasks:
        for group in results.groups:
            groups.extend(_group_record(group, metric) for metric in results.metrics)
            runs.extend(_run_record(run, group, results.metrics[0]) for run in group.runs)
    across_maps = [_across_maps_record(across) for across in comparison.across_maps]
    tables = {"table.csv": groups, "runs.csv": runs, "across-maps.csv": across_maps}
    return {name: _to_csv(records) for name, records in tables.items() if records}


def _group_record(group: SeedGroup, metric: str) -> Record:
    return {
        **_group_names(group),
        "metric": metric,
        "seeds": len(group.curves),
        "steps": group.end,
        "evaluations": group.fewest_evaluations,
        **group.spread(metric)._asdict(),
        "last": group.median_last(metric),
        "settings": format_settings(group.label_settings),
        "runs": "; ".join(run.name for run in group.curves),
    }


def _run_record(run: Run, group: SeedGroup, metric: str) -> Record:
    return {
        "run": run.name,
        **_group_names(group),
        "seed": run.seed,
        "finished": run.finished,
        "steps": run.curve.end,
        "metric": metric,
        "score": group.scores(metric).get(run),
        "last": run.curve.last(metric),
    }


def _across_maps_record(across: AcrossMaps) -> Record:
    return {
        "environment": str(across.environment),
        "algorithm": across.label,
        "maps": ", ".join(across.maps),
        "runs": across.n_runs,
        "interquartile_mean": across.interquartile_mean,
        "varying": ", ".join(across.varying),
    }


def _group_names(group: SeedGroup) -> Record:
    return {"environment": str(group.task.environment), "task": group.task.name, "algorithm": group.label}


def _to_csv(records: Sequence[Record]) -> bytes:
    """Text is quoted, so that a spreadsheet that expects semicolons does not find a new cell within it."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(records[0].keys())
    for record in records:
        writer.writerow(_escape_formula(cell) for cell in record.values())
    return text.getvalue().encode()


def _escape_formula(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula. Negative numbers stay numbers."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
