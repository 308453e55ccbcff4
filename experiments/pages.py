"""Writing saved results into the tables of a page of the manual."""

import re
from collections.abc import Callable, Iterator, Mapping

from mappo_tf.envs.battle import RULES_VERSION

Table = Iterator[dict[str, str]]
"""Each row's cells by their headings."""

_TEXT_COLUMNS = ("Map", "Method", "Fidelity", "Verdict", "Part", "Policy", "Opening", "Script", "Error", "Each seed")


def with_tables(page: str, tables: Mapping[str, Callable[[], Table]]) -> str:
    """The page with today's table in place of the paragraph that follows each `<!-- table: NAME -->`."""
    return re.sub(
        r"(<!-- table: ([\w-]+) -->\n\n)(.+\n)*", lambda found: found[1] + _markdown(tables[found[2]]()), page
    )


def _markdown(table: Table) -> str:
    rows = list(table)
    if not rows:
        return f"This has not been measured under rules version {RULES_VERSION}.\n"
    alignments = ["---" if heading in _TEXT_COLUMNS else "--:" for heading in rows[0]]
    lines = [list(rows[0]), alignments, *(list(row.values()) for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
