"""Writing files so that a crash leaves either the old content or the new."""

import contextlib
import itertools
import json
import os
from pathlib import Path
from typing import Any


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def make_durable(*paths: Path) -> None:
    """Flush files, or the entries of folders, to disk so that they survive a power cut. Not every file system can."""
    for path in paths:
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def first_free(folder: Path, prefix: str = "") -> Path:
    """The first of PREFIX1, PREFIX2 and so on that does not exist in the folder."""
    candidates = (folder / f"{prefix}{number}" for number in itertools.count(1))
    return next(path for path in candidates if not path.exists())


def write_json(path: Path, values: dict[str, Any]) -> None:
    write_atomically(path, (json.dumps(values, indent=2) + "\n").encode())
