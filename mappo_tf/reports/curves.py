"""A run's scores against its steps, read from a CSV file that training may still be writing."""

import csv
import io
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mappo_tf.core.errors import UserError

METRICS = {"win_rate": "win rate", "return": "return"}
"""Columns and their captions. The first that a task has is its measure."""

_REQUIRED = ("step", "return")
_RANGES = {"step": (0, 2**53), "episodes": (0, 2**53), "win_rate": (0, 1), "return": (-1e300, 1e300)}


@dataclass(frozen=True, eq=False)
class Curve:
    """Columns of one length: a rising `step`, `return`, and `episodes` and `win_rate` where they are known."""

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

    def take(self, rows: np.ndarray) -> Self:
        return type(self)({name: column[rows] for name, column in self.columns.items()})

    def nearest(self, times: np.ndarray, clock: str = "step") -> Self:
        """A row for each of `times`: the one in which the column `clock` is closest to it."""
        return self.take(np.rint(np.interp(times, self[clock], np.arange(len(self)))).astype(int))


def shared_metrics(curves: Collection[Curve]) -> list[str]:
    return [name for name in METRICS if all(name in curve.columns for curve in curves)]


def read_curve(path: Path, gaps: Collection[str] = ()) -> tuple[Curve, bool]:
    """Also returns whether a half-written last row was left out. Empty cells in the columns `gaps` are NaN."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        reader = csv.reader(io.StringIO(text))
        lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Restore it, or leave this run out.") from None
    except (UnicodeDecodeError, csv.Error):
        raise _damaged(path, "it is not CSV text in UTF-8") from None

    header = ["_".join(name.lower().split()) for name in lines.pop(0)[1]] if lines else []
    if missing := [name for name in _REQUIRED if name not in header]:
        raise _damaged(path, f"its first line is not a comma-separated header with the column {missing[0]}")
    places = {name: header.index(name) for name in _RANGES if name in header}

    # Without a line end the last cell may be cut short, so the row counts only if all that is needed comes before it.
    unended = lines[-1][1] if lines and not text.endswith("\n") else None
    if torn := unended is not None and len(unended) - 1 <= max(places.values()):
        lines.pop()

    columns: dict[str, list[float]] = {name: [] for name in places}
    line_of_step: dict[float, int] = {}
    for line, cells in lines:
        if len(cells) > len(header) or (len(cells) < len(header) and cells is not unended):
            raise _damaged(path, f"line {line} has {len(cells)} cells, and the header {len(header)}")
        for name, place in places.items():
            cell = cells[place].strip()
            if math.isnan(value := _number(cell, *_RANGES[name])) and (cell or name not in gaps):
                raise _damaged(path, f"line {line} has {cell[:40]!r} as its {name}")
            columns[name].append(value)
        step = columns["step"][-1]
        if line_of_step.setdefault(step, line) != line:
            raise _damaged(path, f"line {line} has step {step:.0f}, as line {line_of_step[step]} does")
    curve = Curve({name: np.array(column) for name, column in columns.items()})
    return curve.take(np.argsort(curve["step"])), torn  # a spreadsheet may have sorted it by another column


def _number(cell: str, least: float, most: float) -> float:
    """NaN for anything but a number in this range."""
    try:
        return value if least <= (value := float(cell)) <= most else math.nan
    except ValueError:
        return math.nan


def _damaged(path: Path, reason: str) -> UserError:
    return UserError(f"{path} is damaged: {reason}. Restore it as training wrote it, or leave this run out.")
