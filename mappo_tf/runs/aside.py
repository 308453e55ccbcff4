"""Keeping what a run would otherwise write over."""

from pathlib import Path

from mappo_tf.runs.files import first_free, make_durable, write_atomically

FOLDER = "set-aside"


def set_aside(run: Path, files: dict[str, bytes]) -> Path:
    """Write these files into the run's next folder `set-aside/N`, and return that."""
    folder = first_free(run / FOLDER)
    folder.mkdir(parents=True)
    for name, data in files.items():
        write_atomically(folder / name, data)
    make_durable(folder, folder.parent)
    return folder
