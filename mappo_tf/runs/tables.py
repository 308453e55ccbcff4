"""A CSV file that grows by a row at a time, and that a user may sort, save again or remove meanwhile."""

import contextlib
import csv
import io
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mappo_tf.core.errors import UserError
from mappo_tf.runs.aside import set_aside
from mappo_tf.runs.files import write_atomically

Row = dict[str, str]

_WHOLE_NUMBER = re.compile(r" *\d+(\.0*|(\.\d+)?[eE]\+?\d+)? *")
"""Such as 1000, 1000.0 or 1.0E+03. In 1.024 the point may separate thousands, so that is refused."""


class CsvLine(NamedTuple):
    """One row of a CSV file, and the line on which it ends."""

    number: int
    cells: list[str]


def read_csv(path: Path, delimiter: str = ",") -> tuple[list[CsvLine], bool]:
    """The rows that are not blank, and whether the file ends with a line end."""
    text = path.read_bytes().decode("utf-8-sig")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    lines = [CsvLine(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    return lines, text.endswith(("\n", "\r"))


class Contents(NamedTuple):
    """What a table's file holds, as text."""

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
    """One of a run's CSV files. It is rewritten whole only if it gains a column, or someone else has changed it."""

    def __init__(self, path: Path, columns: Iterable[str]) -> None:
        self.path = path
        self._columns = list(columns)
        self._last_stamp: tuple[int, ...] | None = None
        """The `_stamp` of the file after this object's last write."""
        self.rows = 0

    def append(self, *rows: Mapping[str, float]) -> None:
        """Columns that a row lacks stay empty, and new ones are added to the header."""
        has_columns = all(name in self._columns for row in rows for name in row)
        if has_columns and self._append_in_place(rows):
            return
        found = self._read_or_set_aside()
        self.warn_of_missing_rows(len(found.rows), self.rows)
        self.replace(found.columns, [*found.rows, *rows])

    def read(self) -> Contents:
        """A file that is missing or empty has no rows."""
        try:
            lines, has_line_end = read_csv(self.path)
        except FileNotFoundError:
            return Contents(self._columns, [], [])
        except (UnicodeDecodeError, csv.Error):
            raise self._unreadable("it is not CSV text in UTF-8") from None
        if not lines:
            return Contents(self._columns, [], [])

        header, *lines = lines
        columns = ["step" if name.strip().lower() == "step" else name for name in header.cells]
        if "step" not in columns:
            raise self._unreadable("its first line is not a comma-separated header with the column step")
        torn = []
        if lines and not has_line_end and len(lines[-1].cells) < len(columns):
            torn.append(dict(zip(columns, lines.pop().cells, strict=False)))
        rows = [self._checked_row(columns, line) for line in lines]
        return Contents(columns, sorted(rows, key=_logging_order), torn)

    def replace(self, columns: Iterable[str], rows: list[Any]) -> None:
        """Write the file anew. Columns that only the rows have are added after those given."""
        names_in_rows = [name for row in rows for name in row]
        self._columns = list(dict.fromkeys([*columns, *names_in_rows]))
        write_atomically(self.path, to_csv(self._columns, rows))
        self._last_stamp = _stamp(self.path.stat())
        self.rows = len(rows)

    def warn_of_missing_rows(self, found: int, expected: int) -> None:
        if found < expected:
            warnings.warn(
                f"{self.path} lacks {expected - found:,} of the {expected:,} rows that were written to it. "
                "Training goes on without them.",
                stacklevel=1,
            )

    def _append_in_place(self, rows: Sequence[Mapping[str, float]]) -> bool:
        """False, with nothing written, if the file is not as this object left it."""
        with contextlib.suppress(FileNotFoundError), self.path.open("r+", newline="", encoding="utf-8") as file:
            if _stamp(os.fstat(file.fileno())) == self._last_stamp:
                file.seek(0, os.SEEK_END)
                csv.DictWriter(file, self._columns, lineterminator="\n").writerows(rows)
                file.flush()
                self._last_stamp = _stamp(os.fstat(file.fileno()))
                self.rows += len(rows)
                return True
        return False

    def _checked_row(self, columns: list[str], line: CsvLine) -> Row:
        if len(line.cells) != len(columns):
            raise self._unreadable(f"line {line.number} has {len(line.cells)} cells, and the header {len(columns)}")
        row = dict(zip(columns, line.cells, strict=True))
        for name in ("step", "episode"):
            if name in row and not _WHOLE_NUMBER.fullmatch(row[name]):
                raise self._unreadable(f"line {line.number} has {row[name][:40]!r} as its {name}")
        return row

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
    is_plain = all(re.fullmatch(r"[\w/.-]*", name) for name in columns)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_MINIMAL if is_plain else csv.QUOTE_ALL).writerow(columns)
    csv.DictWriter(text, columns, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _logging_order(row: Row) -> tuple[float, float]:
    return float(row["step"]), float(row.get("episode", 0))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Changes whenever the file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns
