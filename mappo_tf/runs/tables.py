"""A CSV file that grows by a row at a time, and that a user may sort, save again or remove meanwhile."""

import contextlib
import csv
import io
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mappo_tf.core.errors import UserError
from mappo_tf.runs.aside import set_aside
from mappo_tf.runs.files import write_atomically

Row = dict[str, str]


class Contents(NamedTuple):
    columns: list[str]
    rows: list[Row]
    """In the order in which they were logged."""
    torn: list[Row]
    """A last row that a kill has cut short, if there is one."""

    def split(self, step: int) -> tuple[list[Row], list[Row]]:
        """The rows up to and including `step`, and all others."""
        kept = [row for row in self.rows if float(row["step"]) <= step]
        return kept, self.rows[len(kept) :] + self.torn


class Table:
    def __init__(self, path: Path, columns: Iterable[str]) -> None:
        self.path = path
        self._columns = list(columns)
        self._left_as: tuple[int, ...] | None = None
        """The `_stamp` of the file after our last write."""
        self.rows = 0

    def append(self, *rows: Mapping[str, float]) -> None:
        """Columns that a row lacks stay empty, and new ones are added to the header."""
        if all(name in self._columns for row in rows for name in row):
            with contextlib.suppress(FileNotFoundError), self.path.open("r+", newline="", encoding="utf-8") as file:
                if _stamp(os.fstat(file.fileno())) == self._left_as:
                    file.seek(0, os.SEEK_END)
                    csv.DictWriter(file, self._columns, lineterminator="\n").writerows(rows)
                    file.flush()
                    self._left_as = _stamp(os.fstat(file.fileno()))
                    self.rows += len(rows)
                    return
        found = self._read_or_set_aside()
        self.warn_of_missing_rows(len(found.rows), self.rows)
        self.replace(found.columns, [*found.rows, *rows])

    def read(self) -> Contents:
        """A file that is missing or empty has no rows."""
        try:
            text = self.path.read_bytes().decode("utf-8-sig")
            reader = csv.reader(io.StringIO(text, newline=""))
            lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
        except FileNotFoundError:
            lines = []
        except (UnicodeDecodeError, csv.Error):
            raise self._unreadable("it is not CSV text in UTF-8") from None
        if not lines:
            return Contents(self._columns, [], [])
        columns = ["step" if name.strip().lower() == "step" else name for name in lines.pop(0)[1]]
        if "step" not in columns:
            raise self._unreadable("its first line is not a comma-separated header with the column step")
        is_torn = lines and not text.endswith(("\n", "\r")) and len(lines[-1][1]) < len(columns)
        torn = [dict(zip(columns, lines.pop()[1], strict=False))] if is_torn else []
        rows = []
        for line, cells in lines:
            if len(cells) != len(columns):
                raise self._unreadable(f"line {line} has {len(cells)} cells, and the header {len(columns)}")
            rows.append(row := dict(zip(columns, cells, strict=True)))
            for name in {"step", "episode"} & row.keys():
                if not re.fullmatch(r" *\d+(\.0*|(\.\d+)?[eE]\+?\d+)? *", row[name]):
                    raise self._unreadable(f"line {line} has {row[name][:40]!r} as its {name}")
        return Contents(columns, sorted(rows, key=lambda row: (float(row["step"]), float(row.get("episode", 0)))), torn)

    def replace(self, columns: Iterable[str], rows: list[Any]) -> None:
        self._columns = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
        write_atomically(self.path, to_csv(self._columns, rows))
        self._left_as, self.rows = _stamp(self.path.stat()), len(rows)

    def warn_of_missing_rows(self, found: int, expected: int) -> None:
        if found < expected:
            warnings.warn(
                f"{self.path} lacks {expected - found:,} of the {expected:,} rows that were written to it. "
                "Training goes on without them.",
                stacklevel=1,
            )

    def _read_or_set_aside(self) -> Contents:
        try:
            return self.read()
        except UserError:
            folder = set_aside(self.path.parent, {self.path.name: self.path.read_bytes()})
            warnings.warn(f"{self.path} can no longer be read, and is moved to {folder}.", stacklevel=1)
            return Contents(self._columns, [], [])

    def _unreadable(self, reason: str) -> UserError:
        return UserError(f"{self.path} is damaged: {reason}. Restore it, or move it away to go on without its rows.")


def to_csv(columns: list[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Unusual names are quoted, as `csv` by itself would leave a carriage return or a semicolon bare."""
    text, is_plain = io.StringIO(), all(re.fullmatch(r"[\w/.-]*", name) for name in columns)
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_MINIMAL if is_plain else csv.QUOTE_ALL).writerow(columns)
    csv.DictWriter(text, columns, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns
