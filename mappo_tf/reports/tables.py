"""A comparison's tables, rounded for people to read, and their Markdown."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tabulate import tabulate

from mappo_tf.reports.comparison import AcrossMaps, Comparison, TaskResults
from mappo_tf.reports.curves import METRICS
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.results import Run
from mappo_tf.reports.tasks import Environment

LEGEND = (
    "A seed's score is the median of its evaluations in the last tenth of training; Evaluations says how many. "
    "Median, quartiles and mean are over those scores, and the mean's 95% interval is Student's. "
    "Last is the median over seeds of the last evaluation alone."
)
_NO_VALUE = "\N{EN DASH}"


class ReportTable(NamedTuple):
    """A table whose cells are already formatted. Its columns of text come first, and then those of numbers."""

    text_headings: list[str]
    number_headings: list[str]
    rows: list[list[str]]

    @property
    def headings(self) -> list[str]:
        return self.text_headings + self.number_headings

    @property
    def alignments(self) -> list[str]:
        return ["left" for _ in self.text_headings] + ["right" for _ in self.number_headings]


def score_tables(comparison: Comparison, environment: Environment) -> list[ReportTable]:
    """The scores on each task and, with several maps, across them."""
    tasks = comparison.environments[environment]
    rows = [_group_row(group, results.metrics[0]) for results in tasks for group in results.groups]
    number_headings = ["Seeds", "Steps", "Evaluations", "Median", "Quartiles", "Mean ± 95%", "Last"]
    tables = [ReportTable(["Task", "Algorithm", "Measure"], number_headings, rows)]

    rows = [_across_maps_row(across) for across in comparison.across_maps if across.environment == environment]
    if rows:
        tables.append(ReportTable(["Algorithm", "Maps"], ["Runs", "Interquartile mean win rate"], rows))
    return tables


def runs_table(tasks: Sequence[TaskResults]) -> ReportTable:
    rows: list[list[str]] = []
    for results in tasks:
        for group in results.groups:
            rows.extend(_run_row(run, group, results.metrics[0]) for run in group.runs)
    return ReportTable(["Run", "Task", "Algorithm", "State"], ["Seed", "Steps", "Score", "Last"], rows)


def to_markdown(comparison: Comparison) -> str:
    blocks = []
    for environment in comparison.environments:
        blocks.append(f"## {_escaped(str(environment))}")
        blocks.extend(_markdown_table(table) for table in score_tables(comparison, environment))
    blocks.append(LEGEND)
    if comparison.notes:
        blocks.append("## Notes")
        blocks.append("\n".join(f"- {_escaped(note)}" for note in comparison.notes))
    return "\n\n".join(blocks) + "\n"


def _group_row(group: SeedGroup, metric: str) -> list[str]:
    spread = group.spread(metric)
    quartiles = interval = _NO_VALUE
    if spread.half_width is not None:
        quartiles = f"{_rounded(spread.lower_quartile, metric)} to {_rounded(spread.upper_quartile, metric)}"
        interval = f"{_rounded(spread.mean, metric)} ± {_rounded(spread.half_width, metric)}"
    return [
        group.task.name,
        group.label,
        METRICS[metric],
        f"{len(group.curves):,}",
        f"{group.end:,}",
        f"{group.fewest_evaluations:,}",
        _rounded(spread.median, metric),
        quartiles,
        interval,
        _rounded(group.median_last(metric), metric),
    ]


def _across_maps_row(across: AcrossMaps) -> list[str]:
    return [across.label, ", ".join(across.maps), str(across.n_runs), _rounded(across.interquartile_mean, "win_rate")]


def _run_row(run: Run, group: SeedGroup, metric: str) -> list[str]:
    score = group.scores(metric).get(run)
    state = "finished" if run.finished else "unfinished"
    if score is None:
        state += ", left out"
    return [
        run.name,
        group.task.name,
        group.label,
        state,
        str(run.seed),
        f"{run.curve.end:,}",
        _rounded(score, metric),
        _rounded(run.curve.last(metric), metric),
    ]


def _rounded(value: float | None, metric: str) -> str:
    if value is None:
        return _NO_VALUE
    if metric == "win_rate":
        return f"{value:.1%}"
    return f"{value:.3g}" if abs(value) < 1 else f"{value:,.2f}"


def _markdown_table(table: ReportTable) -> str:
    """tabulate must not parse numbers, or it would rewrite a map named 1e3, and drop the zeros of 10.00."""
    rows = [[_escaped(cell) for cell in row] for row in table.rows]
    return tabulate(rows, table.headings, tablefmt="pipe", colalign=table.alignments, disable_numparse=True)


def _escaped(text: str) -> str:
    """Escape Markdown's special characters. An underscore within a word, as in 5m_vs_6m, is already plain text."""
    return re.sub(r"[\\|*`<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])|^#", r"\\\g<0>", text)
