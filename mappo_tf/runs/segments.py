"""The files that checkpoints share. Each is named for its content, so it is written once and never changed."""

import re
from collections.abc import Container
from pathlib import Path

import numpy as np
import safetensors.numpy

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import Segment, digest_of
from mappo_tf.runs.files import write_atomically


class Damaged(UserError):
    """A checkpoint, or a part of one, cannot be read."""


class Segments:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, segment: Segment) -> str:
        """Returns the digest by which to find it."""
        if not (path := self._path(segment.digest)).exists():
            self._folder.mkdir(exist_ok=True)
            write_atomically(path, safetensors.numpy.save(segment.read()))
        return segment.digest

    def find(self, digest: str) -> Segment:
        return Segment(digest, lambda: self._read(digest))

    def prune(self, needed: Container[str]) -> None:
        """Also removes what an interrupted save left behind."""
        for path in self._folder.glob("*"):
            if (match := re.fullmatch(r"\.?(\w{64})\.safetensors(\.partial)?", path.name)) and match[1] not in needed:
                path.unlink()

    def set_damaged_aside(self) -> None:
        """Otherwise a run that comes to the same content again would take the file for its own."""
        for path in self._folder.glob("[!.]*.safetensors"):
            try:
                self._read(path.stem)
            except Damaged:
                path.replace(path.with_suffix(".damaged"))

    def _read(self, digest: str) -> dict[str, np.ndarray]:
        path = self._path(digest)
        try:
            arrays = safetensors.numpy.load(path.read_bytes())
            if digest_of(arrays) == digest:
                return arrays
        except (OSError, safetensors.SafetensorError):
            pass
        raise Damaged(
            f"{path}, a part of the run's replay, is missing or damaged. "
            "Restore it, or start a new run from these weights with --init-from."
        )

    def _path(self, digest: str) -> Path:
        return self._folder / f"{digest}.safetensors"
