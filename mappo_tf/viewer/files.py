"""What `evaluate --record` asks for, and writing it in the format that its file's name gives."""

import dataclasses
import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mappo_tf.core.errors import UserError
from mappo_tf.envs.backend import Backend
from mappo_tf.envs.base import Episode
from mappo_tf.envs.registry import BACKENDS
from mappo_tf.runs.files import write_atomically
from mappo_tf.viewer.animation import to_gif, to_mp4
from mappo_tf.viewer.recording import COLOURS, Recording
from mappo_tf.viewer.video import check_mp4_package

REPLAY = ".SC2Replay"


@dataclass(frozen=True)
class RecordRequest:
    """The first `count` of an evaluation's episodes or, with `losses`, of those that were not won."""

    file: str
    count: int = 1
    losses: bool = False

    @property
    def format(self) -> str:
        return Path(self.file).suffix.lower()

    def check(self, backend: Backend, episodes: int) -> None:
        """Refuse what cannot be recorded from this back end, before anything is played."""
        path = Path(self.file).expanduser()
        formats = backend.recording_formats
        if not formats:
            raise UserError("This environment draws no pictures. Leave --record out, and study it with load_policy.")
        if self.format not in [ending.lower() for ending in formats]:
            advice = f"Give a name that ends in {' or '.join(formats)}"
            if self.format == REPLAY.lower():
                able = [other.name for other in BACKENDS if REPLAY in other.recording_formats]
                advice += f"; an {REPLAY} needs --env {' or '.join(able)}"
            raise UserError(f"Cannot record to {self.file}. {advice}.")
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise UserError(f"Cannot record to {self.file}. Name a file in a folder that exists and can be written to.")
        if REPLAY in formats and (self.count > 1 or self.losses):
            raise UserError(
                "StarCraft II cannot play a chosen episode again, so only its first is recorded. "
                f"Leave out --record-episodes and --record-losses. With --envs 1, an {REPLAY} holds all of them."
            )
        if self.count > episodes:
            raise UserError(f"Cannot record {self.count} of {episodes} episodes. Add --episodes {self.count}.")
        if self.format == ".mp4":
            check_mp4_package()

    def choose(self, episodes: Sequence[Episode]) -> list[int]:
        """The indices of the episodes to record."""
        if not self.losses:
            return list(range(self.count))
        lost = [k for k, episode in enumerate(episodes) if not episode.get("win_rate")]
        if not any("win_rate" in episode for episode in episodes):
            self.warn_unwritten("the environment reports no wins or losses. Leave out --record-losses")
            return []
        if not lost:
            self.warn_unwritten("every episode was won. Play more with --episodes")
        return lost[: self.count]

    def warn_unwritten(self, reason: str) -> None:
        warnings.warn(f"{self.file} was not written, as {reason}.", stacklevel=1)

    def write(self, data: bytes, numbers: Sequence[int] = ()) -> None:
        """`numbers` are the episodes that the data shows. A file for one of several gets its number in its name."""
        path = Path(self.file).expanduser()
        if self.count > 1 and self.format != ".html":
            path = path.with_stem(f"{path.stem}-{numbers[0]}")
        write_atomically(path, data)
        if numbers:
            print(f"Recorded episode{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))} in {path}")

    def write_battles(self, recordings: Sequence[Recording]) -> None:
        """Write one page with all the battles, or an animation or a video for each."""
        if self.format == ".html":
            self.write(to_html(recordings), [recording.number for recording in recordings])
            return
        for recording in recordings:
            self.write(to_gif(recording) if self.format == ".gif" else to_mp4(recording), [recording.number])


def to_html(recordings: Sequence[Recording]) -> bytes:
    """One self-contained page. The recordings go in as JSON in which no `<` can open a tag."""
    battles = [dataclasses.asdict(recording) for recording in recordings]
    data = json.dumps({"battles": battles, "colours": COLOURS}, separators=(",", ":"))
    page = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    return page.replace("RECORDING_JSON", data.replace("<", "\\u003c")).encode()
