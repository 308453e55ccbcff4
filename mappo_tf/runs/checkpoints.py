"""Checkpoints: a folder for each, with arrays in safetensors and plain values in JSON. Nothing is pickled."""

import contextlib
import hashlib
import json
import re
import shutil
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import Segment, State
from mappo_tf.runs.files import first_free, make_durable, write_atomically, write_json
from mappo_tf.runs.migrations import FORMAT, check_format, migrate
from mappo_tf.runs.segments import Damaged, Segments

ARRAYS = "arrays.safetensors"
VALUES = "state.json"
BEST = "best.json"
SEGMENTS = "segments"


class Checkpoints:
    """A run's checkpoints, each known by its step."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._segments = Segments(folder / SEGMENTS)

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:010d}"

    def steps(self) -> list[int]:
        matches = (re.fullmatch(r"step-(\d{10,})", path.name) for path in self.folder.glob("step-*"))
        return sorted(int(match[1]) for match in matches if match)

    def save(self, step: int, state: State) -> None:
        """The folder gets its name only once it is whole."""
        partial = self.folder / ".partial"
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(parents=True)
            self._write(partial, state)
        except OSError:  # if the disk is full, free the space again
            shutil.rmtree(partial, ignore_errors=True)
            raise
        make_durable(partial, self.folder / SEGMENTS)
        partial.rename(self.path(step))
        make_durable(self.folder)

    def _write(self, partial: Path, state: State) -> None:
        arrays = {name: np.asarray(value, order="C") for name, value in state.items() if isinstance(value, np.ndarray)}
        segments = {name: self._segments.save(value) for name, value in state.items() if isinstance(value, Segment)}
        values = {name: value for name, value in state.items() if name not in arrays and name not in segments}
        values[SEGMENTS] = segments
        data = safetensors.numpy.save(arrays)
        write_atomically(partial / ARRAYS, data)
        write_json(partial / VALUES, {"format": FORMAT, "sha256": _digest(data, values), "values": values})

    def mark_best(self, step: int) -> None:
        write_json(self.folder / BEST, {"format": FORMAT, "step": step})

    def set_aside_after(self, step: int) -> None:
        """Rename the later checkpoints of a run that has fallen back to `step`. Nothing is deleted."""
        later = [other for other in self.steps() if other > step]
        if later:
            self._segments.set_damaged_aside()
        for other in later:
            self.path(other).rename(first_free(self.folder, f"damaged-{other}-"))

    def prune(self, keep: int, wanted: Container[int]) -> None:
        """Delete all but the `keep` latest and those `wanted`, and the segments that no checkpoint needs any more."""
        for step in self.steps()[:-keep]:
            if step not in wanted:
                discarded = self.folder / ".discarded"
                shutil.rmtree(discarded, ignore_errors=True)
                self.path(step).rename(discarded)  # first, so that a kill leaves no half-deleted checkpoint
                shutil.rmtree(discarded)
        # While a checkpoint cannot be read, all segments stay: it may yet be restored.
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            needed: set[str] = set()
            for step in self.steps():
                stored = json.loads((self.path(step) / VALUES).read_bytes())
                needed.update(stored["values"].get(SEGMENTS, {}).values())
            self._segments.prune(needed)

    def find(self, which: str | int) -> int:
        """The step of the checkpoint `best`, `last`, or at the step given."""
        steps = self.steps()
        if not steps:
            raise UserError(f"There is no checkpoint in {self.folder}. Restore them, or train again in a new folder.")
        name = str(which).strip().lower()
        if name == "last":
            return steps[-1]
        step = None
        if name == "best":
            step = self._best()
        elif name.isdecimal():
            step = int(name)
        if step is None or step not in steps:
            names = "last" if name == "best" else "best, last"
            raise UserError(
                f"There is no checkpoint {which!r} in {self.folder}. "
                f"Choose {names}, or one of the steps {', '.join(map(str, steps))}."
            )
        return step

    def load(self, step: int) -> State:
        path = self.path(step)
        try:
            stored = json.loads((path / VALUES).read_bytes())
            check_format(stored["format"], path)  # first, as a later format may hold other files
            data = (path / ARRAYS).read_bytes()
            if _digest(data, stored["values"]) != stored["sha256"]:
                raise ValueError("its content does not match its checksum")
            digests = stored["values"].pop(SEGMENTS, {})
            segments = {name: self._segments.find(digest) for name, digest in digests.items()}
            state = {**stored["values"], **segments, **safetensors.numpy.load(data)}
        except UserError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            others = ", ".join(str(other) for other in self.steps() if other != step)
            remedy = f", or move it away and use another step ({others})" if others else ""
            raise Damaged(f"The checkpoint {path} is damaged ({error}). Restore it from a copy{remedy}.") from None
        return migrate("checkpoint", state, stored["format"], path)

    def _best(self) -> int:
        try:
            return int(json.loads((self.folder / BEST).read_bytes())["step"])
        except (OSError, ValueError, KeyError, TypeError):
            raise UserError(f"{self.folder / BEST} is missing or damaged. Choose the checkpoint last.") from None


def _digest(data: bytes, values: dict[str, Any]) -> str:
    digest = hashlib.sha256(data)
    digest.update(json.dumps(values, sort_keys=True).encode())
    return digest.hexdigest()
