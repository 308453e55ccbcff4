"""Keeping what a run would otherwise write over."""

import itertools
from pathlib import Path

from mappo_tf.runs.files import make_durable, write_atomically

FOLDER = "set-aside"


def set_aside(run: Path, files: dict[str, bytes]) -> Path:
    """Write these files into the run's next folder `set-aside/N`, and return that."""
    folder = next(path for number in itertools.count(1) if not (path := run / FOLDER / str(number)).exists())
    folder.mkdir(parents=True)
    for name, data in files.items():
        write_atomically(folder / name, data)
    make_durable(folder, folder.parent)
    return folder
