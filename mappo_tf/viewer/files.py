"""Recording a battle of the simulator or of the game, in the format that its file's name asks for."""

import dataclasses
import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path

from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import Episode, VecEnv
from mappo_tf.envs.battle.vec_env import BattleVecEnv
from mappo_tf.envs.registry import BACKENDS, Backend
from mappo_tf.envs.starcraft.vec_env import StarCraftVecEnv
from mappo_tf.runs.files import write_atomically
from mappo_tf.viewer.animation import to_gif
from mappo_tf.viewer.recording import COLOURS, Recorder, Recording, recording_of_trace

SaveRecording = Callable[[Episode], None]
"""Writes the file, given the result of the recorded battle."""


def to_html(recording: Recording) -> bytes:
    """One self-contained page. The recording goes in as JSON in which no `<` can open a tag."""
    data = json.dumps({**dataclasses.asdict(recording), "colours": COLOURS}, separators=(",", ":"))
    page = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    return page.replace("RECORDING_JSON", data.replace("<", "\\u003c")).encode()


_FORMATS = {".gif": to_gif, ".html": to_html}
_REPLAY = ".SC2Replay"


def check_destination(file: str, backend: Backend) -> None:
    """Refuse a file that this back end cannot record to, before anything is played."""
    path = Path(file).expanduser()
    formats = backend.recording_formats
    if not formats:
        raise UserError("Only battles can be recorded. Leave --record out, and play the episode with load_policy.")
    if path.suffix.lower() not in [ending.lower() for ending in formats]:
        advice = f"Give a name that ends in {' or '.join(formats)}"
        if _REPLAY not in formats:
            able = [other.name for other in BACKENDS if _REPLAY in other.recording_formats]
            advice += f"; an {_REPLAY} needs --env {' or '.join(able)}"
        raise UserError(f"Cannot record to {file}. {advice}.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot record to {file}. Name a file in a folder that exists and can be written to.")


def start_recording(env: VecEnv, title: str, file: str) -> SaveRecording:
    """Follow the first battle from its next reset. Call the result once that battle is over."""
    if isinstance(env, BattleVecEnv):
        recorder = Recorder(env.simulator)
        return lambda episode: save(recorder.recording(title, episode), file)
    assert isinstance(env, StarCraftVecEnv)
    if Path(file).suffix.lower() == _REPLAY.lower():
        return lambda _: _save_replay(env, file)
    env.start_trace()
    return lambda episode: _save_trace(env, title, episode, file)


def _save_replay(env: StarCraftVecEnv, file: str) -> None:
    replay = env.replay()
    if replay:
        write_atomically(Path(file).expanduser(), replay)
    else:
        warnings.warn(f"{file} was not written, as the game returned no replay.", stacklevel=1)


def _save_trace(env: StarCraftVecEnv, title: str, episode: Episode, file: str) -> None:
    trace = env.trace()
    if trace is not None:
        save(recording_of_trace(title, episode, trace), file)
    else:
        warnings.warn(f"{file} was not written, as the recording was lost with a crashed game.", stacklevel=1)


def save(recording: Recording, file: str) -> None:
    """Write it as an animation or a page, by the file's ending."""
    path = Path(file).expanduser()
    write_atomically(path, _FORMATS[path.suffix.lower()](recording))
