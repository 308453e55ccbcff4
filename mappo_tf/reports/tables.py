"""A comparison's tables: rounded for people, and in full as CSV."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.reports.comparison import AcrossMaps, Comparison, Contest
from mappo_tf.reports.curves import METRICS
from mappo_tf.reports.groups import Group
from mappo_tf.reports.statistics import Spread, spread
from mappo_tf.reports.tasks import Environment
from mappo_tf.reports.words import spelled

LEGEND = (
    "A seed's score is the median of its evaluations in the last tenth of training; Evaluations says how many. "
    "Median, quartiles and mean are over those scores, and the mean's 95% interval is Student's. "
    "Last is the median over seeds of the last evaluation alone."
)
_NONE = "\N{EN DASH}"


class Table(NamedTuple):
    words: list[str]
    """The headings of the first columns, which hold text."""
    figures: list[str]
    rows: list[list[str]]


def tables_of(comparison: Comparison, environment: Environment) -> list[Table]:
    """The scores on each task and, with several maps, across them."""
    contests = comparison.environments[environment]
    rows = [_rounded_row(group, contest.metrics[0]) for contest in contests for group in contest.groups]
    figures = ["Seeds", "Steps", "Evaluations", "Median", "Quartiles", "Mean ± 95%", "Last"]
    tables = [Table(["Task", "Algorithm", "Measure"], figures, rows)]
    if across := [row for row in comparison.across_maps if row.environment == environment]:
        rows = [[x.label, _maps(x), str(_seeds(x)), _rounded(x.interquartile_mean, "win_rate")] for x in across]
        tables.append(Table(["Algorithm", "Maps"], ["Runs", "Interquartile mean win rate"], rows))
    return tables


def runs_table(contests: Sequence[Contest]) -> Table:
    rows = []
    for row in _run_records(contests):
        state = ("finished" if row["finished"] else "unfinished") + ", left out" * (row["score"] is None)
        figures = [str(row["seed"]), f"{row['steps']:,}", *(_rounded(row[x], row["metric"]) for x in ("score", "last"))]
        rows.append([row["run"], row["task"], row["algorithm"], state, *figures])
    return Table(["Run", "Task", "Algorithm", "State"], ["Seed", "Steps", "Score", "Last"], rows)


def to_markdown(comparison: Comparison) -> str:
    blocks = []
    for environment in comparison.environments:
        blocks += [f"## {_escaped(str(environment))}", *map(_markdown, tables_of(comparison, environment))]
    blocks.append(LEGEND)
    if comparison.notes:
        blocks += ["## Notes", "\n".join(f"- {_escaped(note)}" for note in comparison.notes)]
    return "\n\n".join(blocks) + "\n"


def csv_files(comparison: Comparison) -> dict[str, bytes]:
    contests = comparison.contests
    files = {
        "table.csv": [_record(group, metric) for each in contests for group in each.groups for metric in each.metrics],
        "runs.csv": list(_run_records(contests)),
        "across-maps.csv": [_across_record(row) for row in comparison.across_maps],
    }
    return {name: _csv(records) for name, records in files.items() if records}


def _figures(group: Group, metric: str) -> tuple[int, Spread, float]:
    """The fewest evaluations that make a score, the spread of the scores, and the median last evaluation."""
    curves = list(group.curves.values())
    last = float(np.median([curve[metric][-1] for curve in curves]))
    return min(map(len, group.finals.values())), spread(list(group.scores(metric).values())), last


def _rounded_row(group: Group, metric: str) -> list[str]:
    evaluations, scores, last = _figures(group, metric)
    median, lower, upper, mean, half_width = (_rounded(figure, metric) for figure in scores)
    ranges = [_NONE, _NONE] if scores.half_width is None else [f"{lower} to {upper}", f"{mean} ± {half_width}"]
    sizes = [f"{size:,}" for size in (len(group.curves), group.end, evaluations)]
    return [group.task.name, group.label, METRICS[metric], *sizes, median, *ranges, _rounded(last, metric)]


def _rounded(figure: float | None, metric: str) -> str:
    if figure is None:
        return _NONE
    return f"{figure:.1%}" if metric == "win_rate" else f"{figure:.3g}" if abs(figure) < 1 else f"{figure:,.2f}"


def _record(group: Group, metric: str) -> dict[str, Any]:
    evaluations, scores, last = _figures(group, metric)
    return {
        **_place(group),
        "metric": metric,
        "seeds": len(group.curves),
        "steps": group.end,
        "evaluations": evaluations,
        **scores._asdict(),
        "last": last,
        "settings": spelled(group.distinction),
        "runs": "; ".join(run.name for run in group.curves),
    }


def _run_records(contests: Sequence[Contest]) -> Iterator[dict[str, Any]]:
    for contest in contests:
        metric = contest.metrics[0]
        for group in contest.groups:
            for run in group.runs:
                state = {"seed": run.seed, "finished": run.finished, "steps": run.curve.end}
                figure = group.scores(metric).get(run)
                figures = {"metric": metric, "score": figure, "last": float(run.curve[metric][-1])}
                yield {"run": run.name, **_place(group), **state, **figures}


def _across_record(row: AcrossMaps) -> dict[str, Any]:
    return {
        "environment": str(row.environment),
        "algorithm": row.label,
        "maps": _maps(row),
        "runs": _seeds(row),
        "interquartile_mean": row.interquartile_mean,
        "varying": ", ".join(row.varying),
    }


def _place(group: Group) -> dict[str, str]:
    return {"environment": str(group.task.environment), "task": group.task.name, "algorithm": group.label}


def _maps(row: AcrossMaps) -> str:
    return ", ".join(group.task.name for group in row.groups)


def _seeds(row: AcrossMaps) -> int:
    return sum(len(group.curves) for group in row.groups)


def _markdown(table: Table) -> str:
    """Padded, so that it also reads well in a terminal."""
    lines = [[_escaped(cell) for cell in cells] for cells in (table.words + table.figures, *table.rows)]
    columns = []
    for place, cells in enumerate(zip(*lines, strict=True)):
        width, is_text = max(map(len, cells)), place < len(table.words)
        heading, *padded = (cell.ljust(width) if is_text else cell.rjust(width) for cell in cells)
        columns.append([heading, "-" * (width - 1) + ("-" if is_text else ":"), *padded])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))


def _escaped(text: str) -> str:
    """An underscore within a word, as in 5m_vs_6m, is already plain text."""
    return re.sub(r"[\\|*`<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])|^#", r"\\\g<0>", text)


def _csv(records: Sequence[dict[str, Any]]) -> bytes:
    """Text is quoted, so that a spreadsheet that expects semicolons does not find a new cell within it."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows([_inert(cell) for cell in record.values()] for record in records)
    return text.getvalue().encode()


def _inert(cell: Any) -> Any:
    """An apostrophe before text that a spreadsheet would take for a formula. Negative numbers stay numbers."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
