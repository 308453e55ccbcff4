"""One HTML page that needs no other file and runs no script."""

import base64
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path

from mappo_tf.reports.comparison import Comparison
from mappo_tf.reports.tables import LEGEND, Table, runs_table, tables_of
from mappo_tf.reports.tasks import Task


def to_html(comparison: Comparison, pictures: Mapping[Task, bytes]) -> bytes:
    page = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    return page.replace("CONTENT", "\n".join(_blocks(comparison, pictures))).encode()


def _blocks(comparison: Comparison, pictures: Mapping[Task, bytes]) -> Iterator[str]:
    yield f"<p>{escape(LEGEND)} In the curves, a line is the median over seeds and its band spans the quartiles.</p>"
    if comparison.notes:
        yield f'<p><a href="#notes">Notes on these figures ({len(comparison.notes)})</a></p>'
    for environment, contests in comparison.environments.items():
        yield f"<h2>{escape(str(environment))}</h2>"
        yield from map(_table, tables_of(comparison, environment))
        for contest in contests:
            png = base64.b64encode(pictures[contest.task]).decode()
            yield f'<img alt="Learning curves on {escape(contest.task.name)}" src="data:image/png;base64,{png}">'
        yield f"<details><summary>Runs</summary>{_table(runs_table(contests))}</details>"
    if comparison.notes:
        yield f'<h2 id="notes">Notes</h2><ul>{"".join(f"<li>{escape(note)}</li>" for note in comparison.notes)}</ul>'


def _table(table: Table) -> str:
    kinds = [""] * len(table.words) + [' class="figure"'] * len(table.figures)

    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}{kind}>{escape(x)}</{tag}>' for kind, x in zip(kinds, cells, strict=True))}</tr>"

    head, body = row("th", table.words + table.figures), "\n".join(row("td", cells) for cells in table.rows)
    return f'<div class="table"><table><thead>{head}</thead>\n<tbody>{body}</tbody></table></div>'
