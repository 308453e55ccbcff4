"""The scores as a LaTeX table. It is a bare `tabular`, which the paper puts into a float with its own caption."""

import re
import unicodedata
from collections.abc import Sequence

from mappo_tf.reports.aggregates import AcrossMaps
from mappo_tf.reports.budgets import TaskResults
from mappo_tf.reports.comparison import Comparison, cautions
from mappo_tf.reports.curves import METRICS
from mappo_tf.reports.differences import differences
from mappo_tf.reports.tasks import Environment
from mappo_tf.reports.words import counted

FILE = "table.tex"

_HEADER = r"% Needs \usepackage{booktabs,graphicx}. \input it in a table or a table*. It shrinks if it is too wide."
_GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"} | {"λ": "lambda"}
_GREEK |= {letter: _GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
"""The commands for Greek letters, as in TD(λ). pdfLaTeX stops at the letters, and XeLaTeX's usual font lacks most."""
_PUNCTUATION = "\N{EN DASH}\N{EM DASH}\u2018\u2019\u201c\u201d…"
"""What pdfLaTeX knows beyond the Latin letters with their accents."""
_SPECIAL = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # at the start of a row, they would belong to the \\ above
    **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
}
_NO_VALUE = "--"


def to_latex(comparison: Comparison) -> bytes:
    tables = [_table(comparison, environment) for environment in comparison.environments]
    return "\n".join([_HEADER, "\\par\\bigskip\n".join(tables)]).encode()


def notes(comparison: Comparison) -> list[str]:
    """Advice on the characters at which pdfLaTeX would stop."""
    names = [*comparison.styles, *(results.task.name for results in comparison.tasks)]
    others = dict.fromkeys(x for x in escaped("".join(names)) if x > "\u017f" and x not in _PUNCTUATION)
    if not others:
        return []
    return [
        f"{FILE} holds {''.join(others)}, so compile it with XeLaTeX or LuaLaTeX and a font that has them. "
        "If that font has no bold, load it with fontspec's AutoFakeBold."
    ]


def escaped(text: str) -> str:
    """Text that LaTeX prints as it is. Two hyphens stay two, and do not become a dash."""
    return re.sub(r"-(?=-)", "-{}", "".join(_SPECIAL.get(character, character) for character in text))


def _table(comparison: Comparison, environment: Environment) -> str:
    """One environment's table. Its rows are the methods or the maps, whichever there are more of."""
    tasks = comparison.environments[environment]
    groups = [group for results in tasks for group in results.compared]
    methods = [name for name in comparison.styles if name in {group.label for group in groups}]
    metrics = dict.fromkeys(results.metrics[0] for results in tasks)
    by_map = [_map_cells(results, methods, names_its_metric=len(metrics) > 1) for results in tasks]
    aggregates = comparison.across(environment)[:1]
    by_map += [_iqm_cells(across, methods, len(tasks)) for across in aggregates]

    names = [escaped(name) for name in methods]
    if len(by_map) > len(methods):
        heading, *rows = [["Map", *names], *by_map]
        lines = [_row(row) for row in rows]
        if aggregates:
            lines.insert(-1, r"\midrule")
    else:
        heading, *rows = map(list, zip(["Method", *names], *by_map, strict=True))
        lines = [_row(row) for row in rows]

    comments = [*map(_map_comment, tasks), *(f"IQM over {across.maps}." for across in aggregates)]
    comments += cautions(tasks)
    n_runs = sum(len(group.runs) for results in tasks for group in results.groups)
    if comparison.left_out or n_runs > sum(len(group.curves) for group in groups):
        comments.append("Some runs are left out: the notes of table.md say which, and why.")
    footnote = f"{environment}. {_legend(tasks, list(metrics), has_iqm=bool(aggregates))}"
    return "\n".join(
        [
            *(f"% {comment}" for comment in comments),
            r"\begingroup\small\setlength{\tabcolsep}{4pt}%",
            rf"\sbox0{{\begin{{tabular}}{{@{{}}l{'r' * (len(heading) - 1)}@{{}}}}",
            r"\toprule",
            _row(heading),
            r"\midrule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}%",
            r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi",
            rf"\par\smallskip{{\scriptsize {escaped(footnote)}\par}}",
            r"\endgroup",
            "",
        ]
    )


def _legend(tasks: Sequence[TaskResults], metrics: Sequence[str], has_iqm: bool) -> str:
    """What the cells hold, so that the table can be read whatever its caption."""
    measure = " or ".join("win rate in %" if metric == "win_rate" else METRICS[metric] for metric in metrics)
    counts = [len(group.curves) for results in tasks for group in results.compared]
    seeds = counted(max(counts), "seed")
    if min(counts) < max(counts):
        seeds = f"{min(counts)} to {seeds}"
    budget, *others = {f"{results.budget:,} {results.unit}" for results in tasks}
    when = "at each map's common budget" if others else f"after {budget}"
    iqm = " IQM: interquartile mean [95% interval]." if has_iqm else ""
    return f"Median {measure} (interquartile range) of {seeds}, {when}.{iqm} Bold: highest, significant or not."


def _map_comment(results: TaskResults) -> str:
    comment = f"{results.task.name}: {results.budget:,} {results.unit}."
    if differences(results):
        comment += " The methods differ in network, inputs, rules or steps: table.md shows how."
    return comment


def _map_cells(results: TaskResults, methods: Sequence[str], names_its_metric: bool) -> list[str]:
    metric = results.metrics[0]
    cells = {}
    for group in results.compared:
        spread = group.spread(metric)
        width = _number(spread.upper_quartile - spread.lower_quartile, metric)
        cells[group.label] = (_number(spread.median, metric), f"({width})" if len(group.curves) > 1 else "")
    title = f"{results.task.name} ({METRICS[metric]})" if names_its_metric else results.task.name
    return [escaped(title), *_with_the_best_in_bold(cells, methods)]


def _iqm_cells(across: AcrossMaps, methods: Sequence[str], n_tasks: int) -> list[str]:
    metric = across.metrics[0]
    cells = {}
    for name in across.methods:
        estimate = across.interquartile_mean(name, metric)
        value, lower, upper = (_number(float(x), metric) for x in estimate)
        cells[name] = (value, f"[{lower}, {upper}]" if estimate.has_interval else "(too few seeds)")
    title = "IQM" if metric == "win_rate" else "Normalised IQM"
    if len(across.tasks) < n_tasks:
        title += f" of {len(across.tasks)} maps"
    return [title, *_with_the_best_in_bold(cells, methods)]


def _with_the_best_in_bold(cells: dict[str, tuple[str, str]], methods: Sequence[str]) -> list[str]:
    """`cells` has a value and its spread for some methods. All that equal the best as they are printed are bold."""
    best = max(float(value) for value, _ in cells.values())
    texts = {}
    for name, (value, spread) in cells.items():
        text = value.replace("-", r"\textminus{}")
        if float(value) == best and len(cells) > 1:
            text = rf"\textbf{{{text}}}"
        texts[name] = rf"{text} {{\scriptsize {spread}}}" if spread else text
    return [texts.get(name, _NO_VALUE) for name in methods]


def _number(value: float, metric: str) -> str:
    if metric == "win_rate":
        return f"{100 * value:.1f}"
    return f"{value:z.3f}" if abs(value) <= 1 else f"{value:.2f}"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
