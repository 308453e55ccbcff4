"""What the benchmarks share: printing their rows, and keeping them as small CSV files."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mappo_tf.envs.battle import RULES_VERSION

RESULTS = Path(__file__).parent / "results"

Row = dict[str, Any]


def show(title: str, rows: Sequence[Row]) -> None:
    """Print rows as a Markdown table, ready for the docs."""
    print(f"\n{title}\n")
    for cells in (rows[0], ["---"] * len(rows[0]), *(map(_text, row.values()) for row in rows)):
        print(f"| {' | '.join(cells)} |", flush=True)


def save(name: str, rows: Sequence[Row]) -> None:
    with (RESULTS / f"{name}.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*rows[0], "rules_version"])
        writer.writerows([*map(_text, row.values()), RULES_VERSION] for row in rows)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)
