"""The files that make up a report."""

import itertools
from collections.abc import Container, Iterator

from mappo_tf.reports import marl_eval
from mappo_tf.reports.comparison import Comparison, TaskResults
from mappo_tf.reports.csv_files import to_csv_files
from mappo_tf.reports.page import to_html
from mappo_tf.reports.plots import Series, draw
from mappo_tf.reports.tables import to_markdown
from mappo_tf.reports.tasks import Task
from mappo_tf.reports.words import counted, slug

PAGE = "report.html"
TABLE = "table.md"


def render(comparison: Comparison) -> dict[str, bytes]:
    """The content of each file, by its name."""
    labels = sorted({group.label for results in comparison.tasks for group in results.groups})
    plots = {}
    for results in comparison.tasks:
        plots[results.task] = draw(results.task.name, results.task, results.metrics, list(_series(results, labels)))
    files = {
        PAGE: to_html(comparison, plots),
        TABLE: to_markdown(comparison).encode(),
        **to_csv_files(comparison),
        marl_eval.FILE: marl_eval.to_json(comparison),
    }
    for task, png in plots.items():
        files[_plot_name(task, taken=files)] = png
    return files


def _plot_name(task: Task, taken: Container[str]) -> str:
    """ENV-MAP.png, with a number if another task has that name."""
    stem = slug(task.environment.key, task.name.removeprefix(task.environment.env))
    name = f"{stem}.png"
    numbers = itertools.count(2)
    while name in taken:
        name = f"{stem}-{next(numbers)}.png"
    return name


def _series(results: TaskResults, labels: list[str]) -> Iterator[Series]:
    """A label has the same colour on every task. A run that its group's line does not show in full is drawn thinly."""
    references = dict(results.references)
    for group in results.groups:
        colour = labels.index(group.label)
        label = f"{group.label}, {counted(len(group.curves), 'seed')}"
        yield Series(list(group.curves.values()), "result", colour, label)
        for run in group.runs:
            if run not in group.curves or len(group.curves[run]) < len(run.curve):
                yield Series([run.curve], "detail", colour)
        reference = references.pop(group.algorithm, None)  # drawn once, with its algorithm's first group
        if reference:
            label = f"{group.algorithm} reference, {counted(len(reference.curves), 'seed')}"
            yield Series(reference.aligned, "reference", colour, label)
