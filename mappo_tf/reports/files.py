"""The files that make up a report."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mappo_tf.reports import latex, marl_eval, references
from mappo_tf.reports.aggregates import MEASURES, AcrossMaps
from mappo_tf.reports.budgets import TaskResults, metrics_of_all
from mappo_tf.reports.comparison import Comparison, compare
from mappo_tf.reports.csv_files import to_csv_files
from mappo_tf.reports.figures import PaperFigures
from mappo_tf.reports.folder import write_folder
from mappo_tf.reports.fonts import fonts_for
from mappo_tf.reports.page import PageFigure, to_html
from mappo_tf.reports.plots import Series, draw
from mappo_tf.reports.styles import LineStyle
from mappo_tf.reports.tables import to_markdown
from mappo_tf.reports.tasks import Task
from mappo_tf.reports.words import counted, slug

PAGE = "report.html"
TABLE = "table.md"

_DPI = 160


def write_report(
    paths: Sequence[str | os.PathLike[str]],
    out: Path,
    format: str = "png",
    methods: str | os.PathLike[str] | None = None,
    strict: bool = True,
) -> str:
    """Write a report on what `compare` finds, and return the text to print. `pdf` adds the files for a paper."""
    comparison = compare(paths, methods, strict)
    files = render(comparison, for_paper=format == "pdf")
    write_folder(out, files)
    text = f"{to_markdown(comparison, for_terminal=True)}\nReport: {out / PAGE}"
    return f"{text}\nFor a paper: {out / latex.FILE}, and the PDF files beside it" if latex.FILE in files else text


def render(comparison: Comparison, for_paper: bool = False) -> dict[str, bytes]:
    """The content of each file, by its name."""
    comparison.notes.extend(marl_eval.notes(comparison))
    _, missing = fonts_for([*comparison.styles, *(results.task.name for results in comparison.tasks)])
    if missing:
        comparison.notes.append(f"The figures lack {missing}. Install a font that has them, and report again.")
    if for_paper:
        comparison.notes.extend(latex.notes(comparison))

    figures = _FigureFiles(comparison.styles, for_paper)
    curves = {results.task: figures.add_task(results) for results in comparison.tasks}
    aggregates = {}
    for environment, tasks in comparison.environments.items():
        if for_paper:
            figures.add_paper_curves(tasks)
        for number, across in enumerate(comparison.across(environment), start=1):
            aggregates[across] = figures.add_across_maps(across, number)
    return {
        PAGE: to_html(comparison, curves, aggregates),
        TABLE: to_markdown(comparison).encode(),
        **to_csv_files(comparison),
        marl_eval.FILE: marl_eval.to_json(comparison),
        **({latex.FILE: latex.to_latex(comparison)} if for_paper else {}),
        **figures.files,
    }


class _FigureFiles:
    """Draws a report's figures, and gathers them under distinct file names."""

    def __init__(self, styles: Mapping[str, LineStyle], for_paper: bool) -> None:
        self._styles = styles
        self._for_paper = for_paper
        self.files: dict[str, bytes] = {}

    def add_task(self, results: TaskResults) -> PageFigure:
        """Draw a task's learning curves, with all its runs and references, and return the picture for the page."""
        task = results.task
        png = draw(task.name, task, results.metrics, list(_series(results, self._styles)), _DPI)
        self._add(_stem_of(task), {"png": png})
        return PageFigure(f"Learning curves on {task.name}", png)

    def add_paper_curves(self, tasks: Sequence[TaskResults]) -> None:
        """Draw a figure for each map of an environment, and one with them all."""
        environment = tasks[0].task.environment
        paper = PaperFigures(environment, self._styles, ["pdf"])
        metrics = metrics_of_all(tasks)
        alone = {}
        for results in tasks:
            for metric in results.metrics:
                alone[metric] = paper.curves([results], metric)
                self._add(_with_metric(_stem_of(results.task), metric, results.metrics), alone[metric])
        for metric in metrics:
            panels = paper.curves(tasks, metric) if len(tasks) > 1 else alone[metric]
            self._add(_with_metric(f"{slug(environment.key)}-maps", metric, metrics), panels)

    def add_across_maps(self, across: AcrossMaps, number: int) -> list[PageFigure]:
        """Draw the comparisons across maps, and return the pictures for the page."""
        paper = PaperFigures(across.environment, self._styles, ["png", "pdf"] if self._for_paper else ["png"])
        kinds = [
            ("iqm", "Interquartile mean", paper.interquartile_means),
            ("improvement", "Probability of improvement", paper.improvements),
            ("profile", "Performance profile", paper.profiles),
            ("efficiency", "Sample efficiency", paper.efficiency),
        ]
        key = across.environment.key if number == 1 else f"{across.environment.key}-{number}"
        pictures = []
        for metric, (kind, title, draw_figure) in itertools.product(across.metrics, kinds):
            if across.pairs or kind != "improvement":
                figure = draw_figure(across, metric)
                self._add(_with_metric(f"{slug(key)}-{kind}", metric, across.metrics), figure)
                pictures.append(PageFigure(f"{title}: {MEASURES[metric]}", figure["png"]))
        return pictures

    def _add(self, stem: str, by_format: Mapping[str, bytes]) -> None:
        """The stem gets a number if another figure has it."""
        candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        stem = next(each for each in candidates if all(f"{each}.{format}" not in self.files for format in by_format))
        self.files |= {f"{stem}.{format}": data for format, data in by_format.items()}


def _stem_of(task: Task) -> str:
    return slug(task.environment.key, task.name.removeprefix(task.environment.env))


def _with_metric(stem: str, metric: str, metrics: Sequence[str]) -> str:
    """Add the metric to a figure's name, unless it is the first."""
    return stem if metric == metrics[0] else f"{stem}-{metric}"


def _series(results: TaskResults, styles: Mapping[str, LineStyle]) -> Iterator[Series]:
    """A line for each group and each reference, and a thin one for a run that its group's line cuts or omits."""
    for group in results.groups:
        style = styles[group.label]
        yield Series(group.aligned, "result", style, f"{group.label}, {counted(len(group.curves), 'seed')}")
        drawn = dict(zip(group.curves, group.aligned, strict=True))
        for run in group.runs:
            if run not in drawn or len(drawn[run]) < len(run.curve):
                yield Series([run.curve], "detail", style)
    for group, reference in references.nearest(results.groups).items():
        name = group.method.name if group.method.is_plain(group.algorithm) else group.algorithm
        label = f"{name} reference, {counted(len(reference.curves), 'seed')}"
        yield Series(reference.aligned, "reference", styles[group.label], label)
