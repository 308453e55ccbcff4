"""A run's folder. It holds no path to itself, and so may be moved."""

import contextlib
import functools
import itertools
import json
import os
import platform
import re
import warnings
from collections.abc import Iterator
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Self

import filelock

from mappo_tf import __version__
from mappo_tf.config.resuming import fixed_settings
from mappo_tf.config.schedules import RATES
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.redaction import redact
from mappo_tf.core.state import Segment, State, unnest
from mappo_tf.envs.base import EnvSpec
from mappo_tf.runs.checkpoints import Checkpoints
from mappo_tf.runs.config_files import CONFIG, OPPONENT, SUMMARY, read_stored, to_stored
from mappo_tf.runs.events import PREFIX
from mappo_tf.runs.files import write_atomically, write_json
from mappo_tf.runs.launches import this_launch
from mappo_tf.runs.migrations import FORMAT, migrate
from mappo_tf.runs.pretrained import folder_of, is_pretrained
from mappo_tf.runs.segments import Damaged
from mappo_tf.runs.tables import Table

CHECKPOINTS = "checkpoints"
_TABLES = ("train.csv", "eval.csv", "episodes.csv")
_CONTENTS = (CONFIG, SUMMARY, CHECKPOINTS, f"{OPPONENT}/{CONFIG}", *_TABLES, f"{PREFIX}*.mappo_tf")


class SavedRun(NamedTuple):
    """A run's settings, and one of its checkpoints."""

    config: Config
    step: int
    checkpoint: State

    @property
    def spec(self) -> EnvSpec:
        """The spec of the environment that it was trained on."""
        return EnvSpec.from_plain(self.checkpoint["spec"])

    def for_acting(self) -> Self:
        """A copy whose checkpoint has only what a policy needs."""
        kept = ("settings", "spec", "progress", "weights/")
        return self._replace(checkpoint={name: x for name, x in self.checkpoint.items() if name.startswith(kept)})

    def write(self, path: Path) -> None:
        """Make a folder that `RunFolder.read` reads, or finish one that a kill has interrupted."""
        checkpoints = Checkpoints(path / CHECKPOINTS)
        if self.step not in checkpoints.steps():
            checkpoints.save(self.step, self.checkpoint)
        checkpoints.mark_best(self.step)
        write_atomically(path / CONFIG, to_stored(self.config).encode())


class RunFolder:
    """The folder of one run, with its settings, its checkpoints and its summary."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._launches: list[Any] = []

    @functools.cached_property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path / CHECKPOINTS)

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> Self:
        folder = folder_of(path)
        if not folder.is_dir():
            raise UserError(f"There is no run folder at {path}. Give the folder that training printed.")
        if not (folder / CONFIG).is_file():
            inside = sorted(folder.glob(f"*/{CONFIG}"))
            remedy = f"Did you mean {inside[-1].parent}?" if inside else "Give the folder that training printed."
            raise UserError(f"{path} is not a run folder: it has no {CONFIG}. {remedy}")
        return cls(folder)

    @classmethod
    def resumable(cls, path: str | os.PathLike[str]) -> Self:
        if is_pretrained(path):
            raise _only_weights(path)
        return cls.existing(path)

    @classmethod
    def planned(cls, config: Config) -> Self:
        """Where a new run will go. Nothing is written yet."""
        if config.out is None:
            task = (
                _as_folder_name(str(config.map)) if len(config.maps) > 1 else config.map or _as_folder_name(config.env)
            )
            name = config.name or f"{task}-{_as_folder_name(config.algo)}"
            candidates = _with_numbers(Path("summaries", f"{name}-{datetime.now():%Y%m%d-%H%M%S}"))
            folder = cls(next(path for path in candidates if not path.exists()))
        else:
            folder = cls(Path(config.out).expanduser())
        folder._check_vacant()
        return folder

    @contextlib.contextmanager
    def created(self, config: Config) -> Iterator[None]:
        """Create the folder with its settings, and hold its lock. A default name that is now taken gets a number."""
        try:
            if config.out is None:
                self.path = next(path for path in _with_numbers(self.path) if _claim(path))
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot create {self.path}: {error.strerror}. Choose another --out.") from None
        with self.lock():
            self._check_vacant()
            self._write_config(config)
            yield

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other trainers out. The system releases the lock if this process dies. Readers need none."""
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another process is training in {self.path}. Stop it first, or use another folder."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}. Copy it to where you can.") from None
        try:
            yield
        finally:
            lock.release()

    def read_to_resume(self) -> SavedRun | None:
        """The latest checkpoint that is whole. None if the run was killed before its first."""
        steps = self.checkpoints.steps()
        if not steps:
            if self._has_results():
                raise UserError(
                    f"There is no checkpoint in {self.checkpoints.folder}, and starting again would write over the "
                    f"run's results. Restore one, or train in a new folder with --config {self.path / CONFIG}."
                )
            return None
        faults = []
        for step in reversed(steps):
            try:
                saved = self.read(step)
                if not unnest("metrics", saved.checkpoint):
                    raise _only_weights(self.path)
                _check_segments(saved.checkpoint)
            except Damaged as fault:
                faults.append(fault)
                continue
            for each in faults:
                cause = str(each).rpartition(" Restore it")[0]
                warnings.warn(f"{cause} Falling back to step {step:,}; what is damaged is set aside.", stacklevel=1)
            return saved
        raise faults[0]

    def read_config(self) -> Config:
        return read_stored(self.path / CONFIG)

    def read(self, checkpoint: str | int) -> SavedRun:
        """The settings, and the checkpoint `best`, `last` or at a given step, which must belong to them."""
        config = self.read_config()
        step = self.checkpoints.find(checkpoint)
        state = self.checkpoints.load(step)
        settings = redact(fixed_settings(config))
        for name, trained in state["settings"].items():
            if settings.get(name) != trained and name not in RATES:
                raise UserError(
                    f"{self.path / CONFIG} has been edited: the run was trained with {name}: {json.dumps(trained)}. "
                    "Change it back. To go on with other settings, start a new run with --init-from."
                )
        return SavedRun(config, step, state)

    def note_launch(self, config: Config, step: int) -> None:
        """Store the settings, and record this launch. The summary keeps it, since it may end without a checkpoint."""
        self._write_config(config)
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            self._launches = list(self.read_summary()["launches"])
        self._launches.append(this_launch(step, config.secrets))

    def _write_config(self, config: Config) -> None:
        write_atomically(self.path / CONFIG, to_stored(config).encode())

    def read_summary(self) -> dict[str, Any]:
        path = self.path / SUMMARY
        stored = json.loads(path.read_bytes())
        return migrate("summary", stored, stored["format"], path)

    def write_summary(self, results: dict[str, Any]) -> dict[str, Any]:
        summary = {
            "format": FORMAT,
            **results,
            "versions": _versions(),
            "resumes": max(len(self._launches) - 1, 0),
            "launches": self._launches,
        }
        write_json(self.path / SUMMARY, summary)
        return summary

    def _has_results(self) -> bool:
        """Whether anything shows that the run got beyond step 0."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if self.read_summary()["env_steps"]:
                return True
        for name in _TABLES:
            _, later_rows = Table(self.path / name, []).read().split(0)
            if later_rows:
                return True
        return False

    def _check_vacant(self) -> None:
        absolute = self.path.absolute()
        nearest = next(path for path in (absolute, *absolute.parents) if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"Cannot create {self.path}: {nearest} is not a writable folder. Choose another --out.")
        found = [path.name for pattern in _CONTENTS for path in self.path.glob(pattern)]
        if found:
            other = f"continue it with --resume {self.path}" if CONFIG in found else "move its files away"
            raise UserError(f"{self.path} already holds a run ({found[0]} is there). Choose another --out, or {other}.")


@functools.cache
def _versions() -> dict[str, str]:
    import tensorflow as tf  # its distribution goes by several names

    libraries = {name: metadata.version(name) for name in ("numpy", "numba")}
    return {"mappo_tf": __version__, "python": platform.python_version(), "tensorflow": tf.__version__, **libraries}


def _only_weights(run: object) -> UserError:
    return UserError(f"{run} has only its weights, and cannot be resumed. Start from them with --init-from.")


def _check_segments(checkpoint: State) -> None:
    """Raise `Damaged` if one of the checkpoint's segments cannot be read."""
    for value in checkpoint.values():
        if isinstance(value, Segment):
            value.read()


def _as_folder_name(import_path: str) -> str:
    return re.sub(r"[^\w.-]", "-", import_path)[-80:]


def _with_numbers(path: Path) -> Iterator[Path]:
    """The path itself, then PATH-2, PATH-3 and so on."""
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name}-{number}")


def _claim(path: Path) -> bool:
    """Make the folder. False if it was already there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True
