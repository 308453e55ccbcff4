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
    """The folder of segments: large parts of the state, such as stretches of the replay buffer, stored by digest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, segment: Segment) -> str:
        """Write it unless it is already there, and return the digest by which to find it."""
        path = self._path(segment.digest)
        if not path.exists():
            self._folder.mkdir(exist_ok=True)
            write_atomically(path, safetensors.numpy.save(segment.read()))
        return segment.digest

    def find(self, digest: str) -> Segment:
        return Segment(digest, lambda: self._read(digest))

    def prune(self, needed: Container[str]) -> None:
        """Delete the segments whose digests are not `needed`, and what an interrupted save left of them."""
        for path in self._folder.glob("*"):
            match = re.fullmatch(r"\.?(\w{64})\.safetensors(\.partial)?", path.name)
            if match and match[1] not in needed:
                path.unlink()

    def set_damaged_aside(self) -> None:
        """Rename damaged files. Otherwise `save` would skip a segment with the same digest, as already written."""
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
