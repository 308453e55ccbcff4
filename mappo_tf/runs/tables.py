"""A CSV file that grows by a row at a time, and can be wound back to a checkpoint."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mappo_tf.core.errors import UserError
from mappo_tf.runs.files import write_atomically


class Table:
    def __init__(self, path: Path, columns: Iterable[str]) -> None:
        self._path = path
        self._columns = list(columns)
        self.rows = 0

    def append(self, *rows: Mapping[str, float]) -> None:
        """Columns that a row lacks stay empty, and new ones are added to the header."""
        new = list(dict.fromkeys(name for row in rows for name in row if name not in self._columns))
        if new or not self.rows:
            self._columns += new
            self._write([*self.read(self.rows), *rows])
        else:
            with self._path.open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self._columns, lineterminator="\n").writerows(rows)
        self.rows += len(rows)

    def read(self, count: int) -> list[dict[str, str]]:
        """The first `count` rows, which must be there."""
        if not count:
            return []
        try:
            with self._path.open(newline="", encoding="utf-8-sig") as file:
                rows = list(csv.DictReader(file))[:count]
        except (OSError, ValueError, csv.Error):
            rows = []
        if len(rows) < count or any("step" not in row or None in row or None in row.values() for row in rows):
            raise UserError(
                f"{self._path} is missing or damaged: the checkpoint expects {count} whole rows in it. "
                "Restore it, or start a new run from these weights with --init-from."
            )
        return rows

    def rewind(self, rows: list[dict[str, str]]) -> None:
        """Keep only `rows`, as `read` returned them."""
        self._columns = list(rows[0]) if rows else self._columns
        self._write(rows)
        self.rows = len(rows)

    def _write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(self._path, text.getvalue().encode())
