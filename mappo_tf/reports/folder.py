"""A report's folder. A manifest lists the report's own files, and no other file is ever replaced or removed."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from mappo_tf.core.errors import UserError
from mappo_tf.runs.files import write_atomically, write_json

FORMAT = 1
MANIFEST = ".report.json"


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the earlier report, if there is one, with these files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = _earlier_files(folder)
        for name in files:
            if name not in earlier and os.path.lexists(folder / name):
                raise _occupied(folder / name)
        # Listed before they are written, so that an interrupted report can still be replaced.
        write_json(folder / MANIFEST, {"format": FORMAT, "files": sorted({*earlier, *files})})
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
    for name, data in files.items():
        write_atomically(folder / name, data)
    for name in earlier.difference(files):
        (folder / name).unlink()
    write_json(folder / MANIFEST, {"format": FORMAT, "files": sorted(files)})


def _earlier_files(folder: Path) -> set[str]:
    path = folder / MANIFEST
    if not os.path.lexists(path):
        return set()
    try:
        listed = set(json.loads(path.read_bytes())["files"])
    except (ValueError, KeyError, TypeError):
        raise _occupied(path) from None
    return {file.name for file in folder.iterdir() if file.is_file() and file.name in listed}


def _occupied(path: Path) -> UserError:
    return UserError(f"{path} is not part of an earlier report. Move it away, or choose another --out.")
