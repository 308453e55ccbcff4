"""Recording a battle of either back end, in the format that its file's name asks for."""

import dataclasses
import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path

from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import Episode, VecEnv
from mappo_tf.envs.battle.vec_env import BattleVecEnv
from mappo_tf.envs.registry import Backend
from mappo_tf.envs.starcraft.vec_env import StarCraftVecEnv
from mappo_tf.runs.files import write_atomically
from mappo_tf.viewer.animation import to_gif
from mappo_tf.viewer.recording import COLOURS, Recorder, Recording, of_game


def to_html(recording: Recording) -> bytes:
    """One self-contained page. The recording goes in as JSON in which no `<` can open a tag."""
    data = json.dumps({**dataclasses.asdict(recording), "colours": COLOURS}, separators=(",", ":"))
    page = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    return page.replace("RECORDING_JSON", data.replace("<", "\\u003c")).encode()


_FORMATS = {".gif": to_gif, ".html": to_html}
_REPLAY = ".sc2replay"


def check_destination(file: str, backend: Backend) -> None:
    path, formats = Path(file).expanduser(), [ending.lower() for ending in backend.recording_formats]
    if not formats:
        raise UserError("Only battles can be recorded. Leave --record out, and play the episode with load_policy.")
    if path.suffix.lower() not in formats:
        endings = " or ".join(backend.recording_formats)
        hint = "" if _REPLAY in formats else "; an .SC2Replay needs --env smac"
        raise UserError(f"Cannot record to {file}. Give a name that ends in {endings}{hint}.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot record to {file}. Name a file in a folder that exists and can be written to.")


def start_recording(env: VecEnv, title: str, file: str) -> Callable[[Episode], None]:
    """Follow the first battle from its next reset. Returns what saves it, given that battle's result."""
    path = Path(file).expanduser()
    if isinstance(env, BattleVecEnv):
        recorder = Recorder(env.simulator)
        return lambda episode: save(recorder.recording(title, episode), file)
    assert isinstance(env, StarCraftVecEnv)
    if path.suffix.lower() == _REPLAY:
        return lambda _: write_atomically(path, env.replay() or b"")

    def save_film(episode: Episode) -> None:
        walkable, film = env.film()
        if film:
            save(of_game(title, episode, walkable, film), file)
        else:
            warnings.warn(f"{file} was not written, as the recording was lost with a crashed game.", stacklevel=1)

    env.start_filming()
    return save_film


def save(recording: Recording, file: str) -> None:
    path = Path(file).expanduser()
    write_atomically(path, _FORMATS[path.suffix.lower()](recording))
