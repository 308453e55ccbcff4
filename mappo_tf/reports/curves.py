"""A run's scores against its steps, read from a CSV file that training may still be writing."""

import csv
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.runs.tables import CsvLine, read_csv

METRICS = {"win_rate": "win rate", "return": "return"}
"""Columns and their captions. A task is scored by the first that it has."""

_RANGES = {"step": (0, 2**53), "episodes": (0, 2**53), "win_rate": (0, 1), "return": (-1e300, 1e300)}
_COUNTS = ("step", "episodes")
_DELIMITERS = ",;\t"


@dataclass(frozen=True, eq=False)
class Curve:
    """A learning curve: the columns `step`, which rises, `return`, and `episodes` and `win_rate` if they are known."""

    columns: Mapping[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["step"])

    @property
    def end(self) -> int:
        return int(self["step"][-1])

    @property
    def metrics(self) -> list[str]:
        return [name for name in METRICS if name in self.columns]

    def last(self, name: str) -> float:
        return float(self[name][-1])

    def take(self, rows: np.ndarray) -> Self:
        return type(self)({name: column[rows] for name, column in self.columns.items()})

    def nearest(self, times: np.ndarray, axis: str = "step") -> Self:
        """A row for each of `times`: the one in which the column `axis` is closest to it."""
        positions = np.interp(times, self[axis], np.arange(len(self)))
        return self.take(np.rint(positions).astype(int))

    def until(self, time: float, axis: str = "step") -> Self:
        """The rows before `time`, and one at it, which is interpolated if there was no evaluation just then."""
        before = self[axis] < time
        last = {name: np.interp(time, self[axis], column) for name, column in self.columns.items()}
        return type(self)({name: np.append(column[before], last[name]) for name, column in self.columns.items()})


def shared_metrics(curves: Collection[Curve]) -> list[str]:
    return [name for name in METRICS if all(name in curve.columns for curve in curves)]


def read_curve(path: Path, gaps: Collection[str] = ()) -> tuple[Curve, bool]:
    """Read a file for a single curve: see `CurveFile.curve`."""
    return CurveFile(path).curve(gaps)


class CurveFile:
    """A run's `eval.csv` or `train.csv`. It is read once, and its curves are then taken from its columns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._header, self._lines, self._has_line_end, delimiter = _read_lines(path)
        # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
        self._has_decimal_commas = delimiter == ";" and any("," in cell for line in self._lines for cell in line.cells)

    def curve(self, gaps: Collection[str] = (), of_map: str | None = None) -> tuple[Curve, bool]:
        """The curve, and whether a half-written last row was left out. Empty cells in the columns `gaps` are NaN.

        `of_map` chooses the columns of one of several maps.
        """
        path, header, lines = self._path, self._header, self._lines
        headings = {name: _plain(f"{name}/{of_map}") if of_map and name in METRICS else name for name in _RANGES}
        positions = {name: header.index(heading) for name, heading in headings.items() if heading in header}
        if "return" not in positions:
            raise _damaged(path, f"its first line is not a header with the column {headings['return']}")

        # Without a line end the last cell may be cut short, so the row counts only if all needed cells come before it.
        unended = lines[-1] if lines and not self._has_line_end else None
        is_torn = unended is not None and len(unended.cells) - 1 <= max(positions.values())
        if is_torn:
            lines = lines[:-1]

        columns: dict[str, list[float]] = {name: [] for name in positions}
        line_of_step: dict[float, int] = {}
        for line in lines:
            if len(line.cells) > len(header) or (len(line.cells) < len(header) and line is not unended):
                raise _damaged(path, f"line {line.number} has {len(line.cells)} cells, and the header {len(header)}")
            for name, position in positions.items():
                cell = line.cells[position].strip()
                value = _number(cell, name, self._has_decimal_commas)
                is_gap = not cell and name in gaps
                if math.isnan(value) and not is_gap:
                    raise _damaged(path, f"line {line.number} has {cell[:40]!r} as its {name}")
                columns[name].append(value)
            step = columns["step"][-1]
            if step in line_of_step:
                raise _damaged(path, f"line {line.number} has step {step:.0f}, as line {line_of_step[step]} does")
            line_of_step[step] = line.number
        curve = Curve({name: np.array(column) for name, column in columns.items()})
        return curve.take(np.argsort(curve["step"])), is_torn  # a spreadsheet may have sorted it by another column

    def other_columns(self) -> dict[float, dict[str, float]]:
        """By step, the columns that a `Curve` lacks, such as `dead_allies`. A cell that holds no number is NaN."""
        rows = {}
        for line in self._lines:
            if len(line.cells) == len(self._header):
                cells = zip(self._header, line.cells, strict=True)
                numbers = {name: _number(cell, name, self._has_decimal_commas) for name, cell in cells}
                rows[numbers["step"]] = {name: number for name, number in numbers.items() if name not in _RANGES}
        return rows


def _read_lines(path: Path) -> tuple[list[str], list[CsvLine], bool, str]:
    """The columns' names, the lines below them, whether the last has a line end, and what separates the cells."""
    for delimiter in _DELIMITERS:
        try:
            lines, has_line_end = read_csv(path, delimiter)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}. Restore it, or leave this run out.") from None
        except (UnicodeDecodeError, csv.Error):
            raise _damaged(path, "it is not CSV text in UTF-8") from None
        header = [_plain(name) for name in lines[0].cells] if lines else []
        if "step" in header:
            return header, lines[1:], has_line_end, delimiter
    raise _damaged(path, "its first line is not a header with the column step")


def _plain(heading: str) -> str:
    return "_".join(heading.lower().split())


def _number(cell: str, column: str, has_decimal_commas: bool) -> float:
    """NaN for anything that this column cannot hold. A mark between thousands is refused, never guessed at."""
    if has_decimal_commas and "." in cell:
        return math.nan
    try:
        value = float(cell.replace(",", ".") if has_decimal_commas else cell)
    except ValueError:
        return math.nan
    least, most = _RANGES.get(column, (-math.inf, math.inf))
    is_valid = least <= value <= most and (column not in _COUNTS or value.is_integer())
    return value if is_valid else math.nan


def _damaged(path: Path, reason: str) -> UserError:
    return UserError(f"{path} is damaged: {reason}. Restore it as training wrote it, or leave this run out.")
