"""A comparison's tables as CSV files, with nothing rounded."""

import csv
import io
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from mappo_tf.reports.aggregates import SHARES, THRESHOLDS, AcrossMaps
from mappo_tf.reports.comparison import Comparison
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.opponents import Tested
from mappo_tf.reports.statistics import Estimate
from mappo_tf.reports.words import format_settings

Record = dict[str, Any]


def to_csv_files(comparison: Comparison) -> dict[str, bytes]:
    """The content of each file, by its name. A table without rows has no file."""
    tables: dict[str, list[Record]] = defaultdict(list)
    for results in comparison.tasks:
        for group in results.compared:
            tables["common-budget.csv"] += [_group_record(group, metric) for metric in results.metrics]
        for group in results.groups:
            tables["table.csv"] += [_group_record(group, metric) for metric in results.metrics]
            tables["runs.csv"] += _run_records(group, results.metrics[0])
    for across in comparison.across_maps:
        for metric, method in itertools.product(across.metrics, across.methods):
            for name, record in _across_maps_records(across, method, metric):
                tables[name].append(record)
    for each in comparison.tested:
        tables["opponents.csv"].append(_opponent_record(each))
    return {name: _to_csv(records) for name, records in tables.items()}


def _group_record(group: SeedGroup, metric: str) -> Record:
    return {
        **_group_names(group),
        "metric": metric,
        "seeds": len(group.curves),
        "steps": group.end,
        "evaluations": group.fewest_evaluations,
        **group.spread(metric)._asdict(),
        "last": group.median_last(metric),
        "settings": format_settings(group.method.settings),
        "runs": "; ".join(run.name for run in group.curves),
    }


def _run_records(group: SeedGroup, metric: str) -> list[Record]:
    scores = group.scores(metric)
    return [
        {
            "run": run.name,
            **_group_names(group),
            "seed": run.seed,
            "finished": run.finished,
            "steps": run.curve.end,
            "metric": metric,
            "score": scores.get(run),
            "last": run.curve.last(metric),
        }
        for run in group.runs
    ]


def _opponent_record(tested: Tested) -> Record:
    return {
        "run": tested.run.name,
        **_group_names(tested.group),
        "seed": tested.run.seed,
        "trained_against": tested.trained_against,
        "tested_against": tested.tested_against,
        "win_rate": tested.result.win_rate,
        "episodes": tested.result.episodes,
    }


def _across_maps_records(across: AcrossMaps, method: str, metric: str) -> Iterator[tuple[str, Record]]:
    """A method's records, each with the name of its file. The IQMs of returns are normalised, and so kept apart."""
    names = {"environment": str(across.environment), "algorithm": method, "maps": across.maps}
    mean = _estimate("interquartile_mean", across.interquartile_mean(method, metric))
    record = {**names, "runs": across.n_runs(method), **mean, "varying": ", ".join(across.varying(method))}
    yield "across-maps.csv" if metric == "win_rate" else "across-maps-return.csv", record

    if method not in across.shown:
        return
    names["metric"] = metric
    for other in across.shown:
        if other != method:
            improvement = _estimate("probability", across.improvement(method, other, metric))
            yield "improvement.csv", {**names, "over": other, **improvement}
    for threshold, *point in zip(THRESHOLDS, *across.profile(method, metric), strict=True):
        yield "profiles.csv", {**names, "threshold": float(threshold), **_estimate("share_above", Estimate(*point))}
    for share, *point in zip(SHARES, *across.efficiency(method, metric), strict=True):
        mean = _estimate("interquartile_mean", Estimate(*point))
        yield "efficiency.csv", {**names, "share_of_budget": float(share), **mean}


def _estimate(name: str, estimate: Estimate) -> Record:
    value, lower, upper = map(float, estimate)
    if not estimate.has_interval:
        return {name: value, "lower": None, "upper": None}
    return {name: value, "lower": lower, "upper": upper}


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
