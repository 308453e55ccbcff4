"""Saving a recording in the format that its file's name asks for."""

import dataclasses
import json
import os
from pathlib import Path

from mappo_tf.core.errors import UserError
from mappo_tf.runs.files import write_atomically
from mappo_tf.viewer.animation import to_gif
from mappo_tf.viewer.recording import COLOURS, Recording


def to_html(recording: Recording) -> bytes:
    """One self-contained page. The recording goes in as JSON in which no `<` can open a tag."""
    data = json.dumps({**dataclasses.asdict(recording), "colours": COLOURS}, separators=(",", ":"))
    page = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    return page.replace("RECORDING_JSON", data.replace("<", "\\u003c")).encode()


_FORMATS = {".gif": to_gif, ".html": to_html}


def check_destination(file: str) -> None:
    path = Path(file).expanduser()
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"Cannot record to {file}. Give a name that ends in {' or '.join(_FORMATS)}.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot record to {file}. Name a file in a folder that exists and can be written to.")


def save(recording: Recording, file: str) -> None:
    path = Path(file).expanduser()
    write_atomically(path, _FORMATS[path.suffix.lower()](recording))
