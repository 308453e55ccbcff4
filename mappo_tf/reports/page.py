"""One HTML page that needs no other file and runs no script. Its template is `page.html`."""

import base64
from collections.abc import Mapping

import jinja2

from mappo_tf.reports.comparison import Comparison
from mappo_tf.reports.tables import LEGEND, runs_table, score_tables
from mappo_tf.reports.tasks import Task


def to_html(comparison: Comparison, plots: Mapping[Task, bytes]) -> bytes:
    """`plots` has a PNG for each task."""
    sections = [
        {
            "heading": str(environment),
            "score_tables": score_tables(comparison, environment),
            "plots": {results.task.name: base64.b64encode(plots[results.task]).decode() for results in tasks},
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
