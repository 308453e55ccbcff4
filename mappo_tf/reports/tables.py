"""A comparison's tables, rounded for people to read, and their Markdown."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from tabulate import tabulate

from mappo_tf.envs.opponents import SCRIPTS
from mappo_tf.reports.aggregates import MEASURES, AcrossMaps
from mappo_tf.reports.budgets import TaskResults
from mappo_tf.reports.comparison import Comparison, cautions
from mappo_tf.reports.curves import METRICS
from mappo_tf.reports.differences import differences
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.opponents import Tested
from mappo_tf.reports.results import Run
from mappo_tf.reports.statistics import Estimate
from mappo_tf.reports.tasks import Environment
from mappo_tf.reports.words import format_settings, printable

LEGEND = (
    "A seed's score is the median of its evaluations in the last tenth of the steps; Evaluations says how many. "
    "Median, quartiles and mean are over those scores. Last is the median over seeds of the last evaluation alone. "
    "IQM is the interquartile mean of all scores, and P(X > Y) the chance that a run of X beats one of Y on a random "
    "map. For the IQM, returns are scaled from the lowest to the highest seen on each map."
)
_NO_VALUE = "\N{EN DASH}"
_TOO_FEW = "too few seeds"
_INTERVAL = "95% interval"


class ReportTable(NamedTuple):
    """A table whose cells are already formatted. Its columns of text come first, and then those of numbers."""

    title: str
    text_headings: list[str]
    number_headings: list[str]
    rows: list[list[str]]
    remarks: Sequence[str] = ()
    """Sentences to go below it."""

    @property
    def headings(self) -> list[str]:
        return self.text_headings + self.number_headings

    @property
    def alignments(self) -> list[str]:
        return ["left" for _ in self.text_headings] + ["right" for _ in self.number_headings]


def score_tables(tasks: Sequence[TaskResults]) -> list[ReportTable]:
    """The scores on each task of one environment, and how the methods behind them differ."""
    headings = ["Task", "Method", "Measure"]
    numbers = ["Seeds", "Steps", "Evaluations", "Median", "Quartiles", "Mean", _INTERVAL, "Last"]
    rows = [_group_row(group, results.metrics[0]) for results in tasks for group in results.compared]
    tables = [ReportTable("Scores at a common budget", headings, numbers, rows, cautions(tasks))]
    if rows := [_group_row(group, results.metrics[0]) for results in tasks for group in results.others]:
        tables.append(ReportTable("Scores after other lengths of training", headings, numbers, rows))
    if any(len(results.compared) > 1 for results in tasks):
        tables.append(_differences_table(tasks))
    return tables


def across_maps_tables(across: AcrossMaps) -> list[ReportTable]:
    """The interquartile means and, with several methods, the probabilities of improvement."""
    where = f"across {across.maps}" if len(across.tasks) > 1 else f"on {across.maps}"
    rows = []
    for name in across.methods:
        rows.append([name, str(across.n_runs(name))])
        for metric in across.metrics:
            rows[-1] += _estimate_cells(across.interquartile_mean(name, metric), metric)
    headings = [text for metric in across.metrics for text in (f"IQM of {MEASURES[metric]}", _INTERVAL)]
    remarks = []
    if len(across.shown) < len(across.methods):
        remarks.append(f"Only the {len(across.shown)} best of these are in the further comparisons and their figures.")
    tables = [ReportTable(f"Interquartile means {where}", ["Method"], ["Runs", *headings], rows, remarks)]

    rows = []
    for x, y in across.pairs:
        rows.append([x, y])
        for metric in across.metrics:
            rows[-1] += _estimate_cells(across.improvement(x, y, metric), "probability")
    headings = [text for metric in across.metrics for text in (f"P(X > Y) by {METRICS[metric]}", _INTERVAL)]
    if rows:
        tables.append(ReportTable(f"Probability of improvement {where}", ["X", "Y"], headings, rows))
    return tables


def opponent_tables(comparison: Comparison, environment: Environment) -> list[ReportTable]:
    """Each method against the scripts, and each run against the other runs, as far as they have been evaluated."""
    tested = [each for each in comparison.tested if each.run.task.environment == environment]
    tables = []
    if scripted := [each for each in tested if not each.result.is_trained]:
        tables.append(_robustness_table(scripted))
    by_map = defaultdict(list)
    for each in tested:
        if each.result.is_trained:
            by_map[each.run.task.map].append(each)
    return tables + [_cross_play_table(name, on_map) for name, on_map in by_map.items()]


def _robustness_table(tested: Sequence[Tested]) -> ReportTable:
    order = {name: k for k, name in enumerate(SCRIPTS)}
    opponents = sorted({each.tested_against for each in tested}, key=lambda name: (order.get(name, len(order)), name))
    rows = []
    for group in dict.fromkeys(each.group for each in tested):
        own = [each for each in tested if each.group is group]
        seeds = len({each.run for each in own})
        rates = [[each.result.win_rate for each in own if each.tested_against == name] for name in opponents]
        cells = [f"{fmean(x):.1%}" + ("" if len(x) == seeds else f" ({len(x)})") if x else _NO_VALUE for x in rates]
        worst = f"{min(map(fmean, rates)):.1%}" if all(rates) else _NO_VALUE
        rows.append([group.task.map, group.label, own[0].trained_against, str(seeds), *cells, worst])
    remark = (
        "Each is the mean win rate of the seeds' last checkpoints. Brackets count the seeds where some are missing."
    )
    headings = ["Map", "Method", "Trained against"], ["Seeds", *opponents, "Worst"]
    return ReportTable("Win rates by the opponent tested against", *headings, rows, [remark])


def _cross_play_table(name: str, tested: Sequence[Tested]) -> ReportTable:
    opponents = sorted({each.tested_against for each in tested})
    rows = []
    for run in sorted({each.run for each in tested}, key=lambda run: run.name):
        own = {each.tested_against: each for each in tested if each.run is run}
        cells = [f"{own[x].result.win_rate:.1%}" if x in own else _NO_VALUE for x in opponents]
        rows.append([run.name, next(iter(own.values())).trained_against, *cells])
    remark = "A row's run plays the allies, and a column's the enemy. Draws and time-outs are wins for neither."
    return ReportTable(f"Cross-play on {name}", ["Run", "Trained against"], opponents, rows, [remark])


def runs_table(tasks: Sequence[TaskResults]) -> ReportTable:
    rows: list[list[str]] = []
    for results in tasks:
        for group in results.groups:
            scores = group.scores(results.metrics[0])
            rows.extend(_run_row(run, group, scores.get(run), results.metrics[0]) for run in group.runs)
    return ReportTable("", ["Run", "Task", "Method", "State"], ["Seed", "Steps", "Score", "Last"], rows)


def to_markdown(comparison: Comparison, for_terminal: bool = False) -> str:
    """A terminal would show the backslashes that keep users' text from being read as Markdown, so it gets none."""
    escape: Callable[[str], str] = str if for_terminal else _escaped
    blocks = []
    for environment, tasks in comparison.environments.items():
        blocks.append(f"## {escape(str(environment))}")
        tables = score_tables(tasks) + opponent_tables(comparison, environment)
        tables += [table for across in comparison.across(environment) for table in across_maps_tables(across)]
        for table in tables:
            blocks.append(f"### {escape(table.title)}")
            if table.rows:
                blocks.append(_markdown_table(table, escape))
            blocks.extend(map(escape, table.remarks))
    blocks.append(LEGEND)
    if comparison.notes:
        blocks.append("## Notes")
        blocks.append("\n".join(f"- {escape(note)}" for note in comparison.notes))
    return "\n\n".join(blocks) + "\n"


def _group_row(group: SeedGroup, metric: str) -> list[str]:
    spread = group.spread(metric)
    return [
        group.task.name,
        group.label,
        METRICS[metric],
        f"{len(group.curves):,}",
        f"{group.end:,}",
        f"{group.fewest_evaluations:,}",
        _rounded(spread.median, metric),
        _range(spread.lower_quartile, spread.upper_quartile, metric) if len(group.curves) > 1 else _NO_VALUE,
        _rounded(spread.mean, metric),
        _TOO_FEW if spread.lower is None else _range(spread.lower, spread.upper, metric),
        _rounded(group.median_last(metric), metric),
    ]


def _differences_table(tasks: Sequence[TaskResults]) -> ReportTable:
    """Only the settings that differ are listed. The tasks on which none does are named below."""
    found = {results.task.name: differences(results) for results in tasks if len(results.compared) > 1}
    columns = {"Network": "network", "Inputs": "inputs"}
    if any(row.rules for on_task in found.values() for row in on_task):
        columns["Rewards and rules"] = "rules"
    rows = []
    for on_task in found.values():
        varied = {field for field in columns.values() if any(getattr(row, field) for row in on_task)}
        for row in on_task:
            texts = {field: format_settings(getattr(row, field)) or _NO_VALUE for field in varied}
            cells = [texts.get(field, "same") for field in columns.values()]
            rows.append([row.group.task.name, row.group.label, *cells, f"{row.group.end:,}"])
    alike = [name for name, on_task in found.items() if not on_task]
    remarks = [f"On {', '.join(alike)}, all methods have the same network, inputs and steps."] if alike else []
    remarks += _algorithms_behind_names(tasks)
    return ReportTable("How the methods differ", ["Task", "Method", *columns], ["Steps trained"], rows, remarks)


def _algorithms_behind_names(tasks: Sequence[TaskResults]) -> list[str]:
    """A sentence on the methods whose names do not tell their algorithm, if there are any."""
    hidden = {
        f"{group.label} is {printable(group.algorithm)}": None
        for results in tasks
        for group in results.compared
        if group.label.partition(" ")[0].lower() != group.algorithm.lower()
    }
    return [f"Algorithms: {'; '.join(hidden)}."] if hidden else []


def _estimate_cells(estimate: Estimate, metric: str) -> list[str]:
    """The cells for an estimate between 0 and 1 and for its interval."""
    value, lower, upper = (f"{x:.1%}" if metric == "win_rate" else f"{x:.2f}" for x in map(float, estimate))
    return [value, f"{lower} to {upper}" if estimate.has_interval else _TOO_FEW]


def _range(lower: float | None, upper: float | None, metric: str) -> str:
    return f"{_rounded(lower, metric)} to {_rounded(upper, metric)}"


def _run_row(run: Run, group: SeedGroup, score: float | None, metric: str) -> list[str]:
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


def _markdown_table(table: ReportTable, escape: Callable[[str], str]) -> str:
    """tabulate must not parse numbers, or it would rewrite a map named 1e3, and drop the zeros of 10.00."""
    rows = [[escape(cell) for cell in row] for row in table.rows]
    return tabulate(
        rows, list(map(escape, table.headings)), tablefmt="pipe", colalign=table.alignments, disable_numparse=True
    )


def _escaped(text: str) -> str:
    """Escape Markdown's special characters. An underscore within a word, as in 5m_vs_6m, is already plain text."""
    return re.sub(r"[\\|*`<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])|^#", r"\\\g<0>", text)
