"""The learning curves of our presets, against which users can hold their own. `experiments.learning` writes them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mappo_tf.config.settings import Config
from mappo_tf.core.errors import newer_format
from mappo_tf.reports.curves import Curve
from mappo_tf.reports.results import LENGTH, Run, settings_of
from mappo_tf.reports.tasks import Task, algorithm_of
from mappo_tf.reports.words import slug
from mappo_tf.runs.files import write_atomically

FORMAT = 1
FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Reference:
    task: Task
    settings: dict[str, Any]
    curves: dict[int, Curve]
    """By seed."""

    @property
    def algorithm(self) -> str:
        return algorithm_of(self.settings)

    @property
    def aligned(self) -> list[Curve]:
        pace = min(self.curves.values(), key=len)["step"]
        return [curve.nearest(pace) for curve in self.curves.values()]

    def departures(self, settings: Mapping[str, Any]) -> list[str]:
        """The names of the settings that are not the reference's. Its length shows in its curve."""
        names = {*settings, *self.settings} - set(LENGTH)
        return sorted(name for name in names if settings.get(name) != self.settings.get(name))


def find(task: Task, algorithm: str) -> Reference | None:
    """One from another version of the rules would mislead, and is not offered."""
    reference = read(path) if (path := _path(task, algorithm)).is_file() else None
    return reference if reference and (reference.task, reference.algorithm) == (task, algorithm) else None


def read(path: Path) -> Reference:
    stored = json.loads(path.read_bytes())
    if stored["format"] > FORMAT:
        raise newer_format(path, stored["format"], FORMAT)
    settings = settings_of(Config()) | stored["settings"]
    versions = () if stored["rules_version"] is None else (stored["rules_version"],)
    curves = [Curve({name: np.array(values) for name, values in curve.items()}) for curve in stored["curves"]]
    return Reference(Task.of(settings, versions), settings, dict(zip(stored["seeds"], curves, strict=True)))


def save(runs: Sequence[Run]) -> Path:
    """Make finished seeds of one experiment its reference. Settings that are at their defaults are not stored."""
    first, defaults = runs[0], settings_of(Config())
    assert all(run.finished and (run.task, run.settings) == (first.task, first.settings) for run in runs)
    (version,) = first.task.environment.versions or (None,)
    fields = {
        "format": FORMAT,
        "rules_version": version,
        "settings": {name: x for name, x in first.settings.items() if (name, x) not in defaults.items()},
        "seeds": [run.seed for run in runs],
        "curves": [_plain(run.curve) for run in runs],
    }
    lines = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in fields.items())
    write_atomically(path := _path(first.task, first.algorithm), f"{{\n{lines}\n}}\n".encode())
    return path


def _plain(curve: Curve) -> dict[str, list[float]]:
    return {"step": curve["step"].astype(int).tolist()} | {x: curve[x].round(4).tolist() for x in curve.metrics}


def _path(task: Task, algorithm: str) -> Path:
    env = task.environment.env
    return FOLDER / f"{slug(env, task.name.removeprefix(env), algorithm)}.json"
