"""The files that make up a report."""

import itertools
from collections.abc import Iterator

from mappo_tf.reports import marl_eval
from mappo_tf.reports.comparison import Comparison, Contest
from mappo_tf.reports.figures import Series, draw
from mappo_tf.reports.page import to_html
from mappo_tf.reports.tables import csv_files, to_markdown
from mappo_tf.reports.words import counted, slug

PAGE, TABLE = "report.html", "table.md"


def render(comparison: Comparison) -> dict[str, bytes]:
    labels = sorted({group.label for contest in comparison.contests for group in contest.groups})
    pictures = {x.task: draw(x.task.name, x.task, x.metrics, list(_series(x, labels))) for x in comparison.contests}
    files = {
        PAGE: to_html(comparison, pictures),
        TABLE: to_markdown(comparison).encode(),
        **csv_files(comparison),
        marl_eval.FILE: marl_eval.to_json(comparison),
    }
    for task, png in pictures.items():
        stem = slug(task.environment.key, task.name.removeprefix(task.environment.env))
        names = itertools.chain([f"{stem}.png"], (f"{stem}-{number}.png" for number in itertools.count(2)))
        files[next(name for name in names if name not in files)] = png
    return files


def _series(contest: Contest, labels: list[str]) -> Iterator[Series]:
    """A label has the same colour on every task. What a group's line leaves out of a run is drawn thinly."""
    references = dict(contest.references)
    for group in contest.groups:
        colour = labels.index(group.label)
        yield Series(
            list(group.curves.values()), "result", colour, f"{group.label}, {counted(len(group.curves), 'seed')}"
        )
        for run in group.runs:
            if run not in group.curves or len(group.curves[run]) < len(run.curve):
                yield Series([run.curve], "detail", colour)
        if reference := references.pop(group.algorithm, None):
            label = f"{group.algorithm} reference, {counted(len(reference.curves), 'seed')}"
            yield Series(reference.aligned, "reference", colour, label)
