"""One HTML page that needs no other file and runs no script. Its template is `page.html`."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2

from mappo_tf.reports.aggregates import AcrossMaps
from mappo_tf.reports.comparison import Comparison
from mappo_tf.reports.tables import LEGEND, across_maps_tables, opponent_tables, runs_table, score_tables
from mappo_tf.reports.tasks import Task


class PageFigure(NamedTuple):
    """A figure on the page."""

    caption: str
    png: bytes

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


def to_html(
    comparison: Comparison, curves: Mapping[Task, PageFigure], aggregates: Mapping[AcrossMaps, Sequence[PageFigure]]
) -> bytes:
    sections = [
        {
            "heading": str(environment),
            "score_tables": score_tables(tasks) + opponent_tables(comparison, environment),
            "across_maps": [
                (across_maps_tables(across), aggregates[across]) for across in comparison.across(environment)
            ],
            "curves": [curves[results.task] for results in tasks],
            "runs_table": runs_table(tasks),
        }
        for environment, tasks in comparison.environments.items()
    ]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mappo_tf", "reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    page = templates.get_template("page.html").render(legend=LEGEND, sections=sections, notes=comparison.notes)
    return page.encode()
