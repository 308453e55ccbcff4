"""The learning curves of the presets, with which users can compare their own. The benchmarks write them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mappo_tf.config.schedules import RUN_LENGTH
from mappo_tf.core.errors import newer_format
from mappo_tf.reports.curves import Curve
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.results import Run, default_settings
from mappo_tf.reports.tasks import Task, algorithm_of
from mappo_tf.reports.words import slug
from mappo_tf.runs.files import write_atomically

FORMAT = 1
FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Reference:
    """How an algorithm's default preset learned one task, with several seeds."""

    task: Task
    settings: dict[str, Any]
    curves: dict[int, Curve]
    """By seed."""

    @property
    def algorithm(self) -> str:
        return algorithm_of(self.settings)

    @property
    def aligned(self) -> list[Curve]:
        """Each seed's evaluations nearest to those of the seed that has fewest."""
        sparsest = min(self.curves.values(), key=len)
        return [curve.nearest(sparsest["step"]) for curve in self.curves.values()]

    def departures(self, settings: Mapping[str, Any]) -> list[str]:
        """The names of the settings that differ from the reference's, but for the length, which a plot shows."""
        names = {*settings, *self.settings} - set(RUN_LENGTH)
        return sorted(name for name in names if settings.get(name) != self.settings.get(name))


def find(task: Task, algorithm: str) -> Reference | None:
    """None if there is none, or only one from another version of the rules, which would mislead."""
    path = _path(task, algorithm)
    if not path.is_file():
        return None
    reference = read(path)
    return reference if reference.task == task and reference.algorithm == algorithm else None


def nearest(groups: Sequence[SeedGroup]) -> dict[SeedGroup, Reference]:
    """The references for these groups of one task. Each is listed under the group whose settings are most like it."""
    found = {}
    for algorithm in dict.fromkeys(group.algorithm for group in groups):
        if reference := find(groups[0].task, algorithm):
            departures = {
                each: len(reference.departures(each.settings)) for each in groups if each.algorithm == algorithm
            }
            found[min(departures, key=departures.__getitem__)] = reference
    return found


def read(path: Path) -> Reference:
    stored = json.loads(path.read_bytes())
    if stored["format"] > FORMAT:
        raise newer_format(path, stored["format"], FORMAT)
    settings = default_settings() | stored["settings"]
    versions = () if stored["rules_version"] is None else (stored["rules_version"],)
    curves = [Curve({name: np.array(values) for name, values in curve.items()}) for curve in stored["curves"]]
    return Reference(Task.of(settings, versions), settings, dict(zip(stored["seeds"], curves, strict=True)))


def save(runs: Sequence[Run]) -> Path:
    """Make finished seeds of one experiment its reference. Settings that are at their defaults are not stored."""
    first = runs[0]
    defaults = default_settings()
    assert all(run.finished and (run.task, run.settings) == (first.task, first.settings) for run in runs)
    (version,) = first.task.environment.versions or (None,)
    fields = {
        "format": FORMAT,
        "rules_version": version,
        "settings": {name: value for name, value in first.settings.items() if (name, value) not in defaults.items()},
        "seeds": [run.seed for run in runs],
        "curves": [_plain(run.curve) for run in runs],
    }
    lines = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in fields.items())
    path = _path(first.task, first.algorithm)
    write_atomically(path, f"{{\n{lines}\n}}\n".encode())
    return path


def _plain(curve: Curve) -> dict[str, list[float]]:
    metrics = {name: curve[name].round(4).tolist() for name in curve.metrics}
    return {"step": curve["step"].astype(int).tolist(), **metrics}


def _path(task: Task, algorithm: str) -> Path:
    env = task.environment.env
    return FOLDER / f"{slug(env, task.name.removeprefix(env), algorithm)}.json"
