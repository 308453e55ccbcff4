"""Reading what a report needs from one run's folder."""

import functools
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.config.loading import preset_for
from mappo_tf.config.resuming import fixed_settings
from mappo_tf.config.schedules import RUN_LENGTH
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.reports.curves import METRICS, Curve, CurveFile, read_curve
from mappo_tf.reports.styles import to_colour
from mappo_tf.reports.tasks import Task, algorithm_of
from mappo_tf.reports.words import printable
from mappo_tf.runs.config_files import CONFIG, SUMMARY, read_stored
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.labels import LABEL, Label, read_label

EVALUATIONS = "eval.csv"
TRAINED_ON = "trained_on"
"""The entry that a report adds to the settings of a run on several maps. It lists the maps of its training."""
_LOGGING = ("episode_log", "wandb")


@dataclass(frozen=True, eq=False)
class Run:
    """What a report knows of one run."""

    name: str
    folder: Path
    label: Label
    task: Task
    settings: dict[str, Any]
    """The settings that the seeds of one experiment have in common."""
    seed: int
    curve: Curve
    finished: bool

    @property
    def algorithm(self) -> str:
        return algorithm_of(self.settings)

    @property
    def method(self) -> str:
        """The name that its sweep gave it, or else its algorithm's."""
        return self.label.name or printable(self.algorithm)

    @functools.cached_property
    def experiment(self) -> tuple[Task, str, str]:
        """A key that is equal for the seeds of one experiment."""
        return self.task, self.method, json.dumps(self.settings, sort_keys=True)

    @property
    def counts_episodes(self) -> bool:
        """Whether its length was given in episodes."""
        return self.settings["steps"] is None and "episodes" in self.curve.columns


class RunSummary(NamedTuple):
    """The parts of a run's `summary.json` that a report needs."""

    versions: tuple[str, ...]
    finished: bool
    last_evaluated: int
    rate_changes: str
    """Empty unless rates were changed on resuming."""


class SecretLabels:
    """Tells runs with different secret arguments apart without showing any. The first value met gets no label."""

    def __init__(self) -> None:
        self._seen: dict[str, list[Any]] = defaultdict(list)

    def __call__(self, name: str, secret: Any) -> str | None:
        seen = self._seen[name]
        if secret not in seen:
            seen.append(secret)
        number = seen.index(secret) + 1
        return f"hidden value {number}" if number > 1 else None


class ConfigReader:
    """Reads the settings of many runs, with their secrets hidden.

    Parsing YAML would take half of a large report's time, so files that differ only in their seed are parsed once.
    """

    def __init__(self) -> None:
        self._secrets = SecretLabels()
        self._parsed: dict[bytes, Config] = {}

    def read(self, path: Path) -> Config:
        text = path.read_bytes() if os.access(path, os.R_OK) and path.is_file() else b""
        seed = re.search(rb"^seed: (\d{1,18})\n", text, re.MULTILINE)
        if seed is None:
            return read_stored(path).redacted(self._secrets)
        rest = text[: seed.start()] + text[seed.end() :]
        if rest not in self._parsed:
            self._parsed[rest] = read_stored(path).redacted(self._secrets)
        return replace(self._parsed[rest], seed=int(seed[1]))


def read_run(folder: Path, name: str, notes: list[str], config: Config | None = None) -> Run:
    config = config or ConfigReader().read(folder / CONFIG)
    if config.name is not None and config.name not in name:
        name = f"{config.name} ({name})"
    name = printable(name)
    curve, is_torn = read_evaluations(folder, config)
    summary = read_summary(folder)
    settings = settings_of(config)
    if is_torn:
        notes.append(f"{name}: the last row of {EVALUATIONS} is half-written, and is left out.")
    elif curve.end < summary.last_evaluated:
        notes.append(f"{name}: {EVALUATIONS} lacks the evaluation at step {summary.last_evaluated:,} of {SUMMARY}.")
    finished = summary.finished and curve.end == summary.last_evaluated
    if summary.rate_changes:
        settings["changed"] = summary.rate_changes
    task = Task.of(settings, summary.versions)
    return Run(name, folder, _read_label(folder), task, settings, config.seed, curve, finished)


def read_by_map(folder: Path, name: str, notes: list[str], configs: ConfigReader) -> list[Run]:
    """A `Run` for each map that the run was evaluated on. Each has `TRAINED_ON`, unless it trained on only that map."""
    config = configs.read(folder / CONFIG)
    run = read_run(folder, name, notes, config)
    if len(config.evaluated_maps) == 1:
        return [run]
    evaluations = CurveFile(folder / EVALUATIONS)
    digest = _digest_of_scenarios(run.settings)
    runs = []
    for map_name in config.evaluated_maps:
        if config.maps == [map_name]:
            runs.append(run)
            continue
        curve, _ = evaluations.curve(gaps=METRICS, of_map=map_name)
        curve = curve.take(~np.isnan(curve["return"]))  # eval.maps may have changed on resuming
        settings = {name: x for name, x in run.settings.items() if not name.startswith("scenario")}
        of_map = settings_of(config.for_map(map_name))
        settings |= {name: x for name, x in of_map.items() if name.startswith(("map", "scenario"))}
        settings |= {TRAINED_ON: config.map, f"{TRAINED_ON}.digest": digest}
        task = Task.of(settings, run.task.environment.versions)
        if len(curve):
            runs.append(replace(run, name=f"{run.name} on {task.map}", task=task, settings=settings, curve=curve))
    notes.append(
        f"A method with {TRAINED_ON} plays all its maps with one network. Its steps count all the maps that it "
        "trained on, and its scores across maps come from the same runs, so their intervals are too narrow."
    )
    return runs


def _digest_of_scenarios(settings: Mapping[str, Any]) -> str:
    """Files with one name may hold different scenarios, and runs that trained on them are different methods."""
    scenarios = {name: x for name, x in settings.items() if name.startswith("scenario")}
    return hashlib.sha256(json.dumps(scenarios, sort_keys=True).encode()).hexdigest()[:6]


def settings_of(config: Config) -> dict[str, Any]:
    """What defines an experiment: the settings that are fixed on resuming, and its length, start, lag and parts."""
    settings = fixed_settings(config) | schema.flatten(json.loads(json.dumps(config.parts)), "parts.")
    settings |= {
        "opponent": config.parts.get("opponent", config.opponent),
        "steps": config.steps,
        "episodes": config.episodes,
        "preset": config.preset,
        "init_from": config.init_from,
        "ray.lag": config.ray.lag,
    }
    return {
        name: value
        for name, value in settings.items()
        if name not in ("seed", "parts.opponent") and not name.startswith(_LOGGING)
    }


def default_settings() -> dict[str, Any]:
    return settings_of(Config())


def preset_settings(run: Run) -> dict[str, Any]:
    """The settings that today's preset would give a run of this algorithm, task and length."""
    chosen = {name: run.settings[name] for name in ("env", "map", "algo", "algo_like", "comm", "preset", *RUN_LENGTH)}
    chosen["scenario.race"] = run.settings.get("scenario.race")  # only SMACv2's scenarios have a race
    return _preset_settings(tuple(chosen.items()))


@functools.cache
def _preset_settings(chosen: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    try:
        return default_settings() | schema.flatten(preset_for(dict(chosen)))
    except UserError:  # the run is of a preset that no longer exists
        return default_settings()


def read_evaluations(folder: Path, config: Config) -> tuple[Curve, bool]:
    """Like `read_curve`. A user's env may report only its wins, so there an empty win rate is read as 0."""
    gaps = ["win_rate"] if config.backend.runs_user_code else []
    curve, is_torn = read_curve(folder / EVALUATIONS, gaps)
    if not len(curve):
        raise UserError(f"{folder / EVALUATIONS} holds no evaluation yet. Wait for one, or leave this run out.")
    columns = {name: np.nan_to_num(column) for name, column in curve.columns.items() if not np.isnan(column).all()}
    return Curve(columns), is_torn


def read_summary(folder: Path) -> RunSummary:
    path = folder / SUMMARY
    try:
        stored = RunFolder(folder).read_summary()
        versions: list[str] = []
        for environment in stored["environments"]:
            versions.extend(printable(str(value)) for key, value in environment.items() if key.endswith("_version"))
        last = stored["last_evaluation"] or {"step": 0}
        finished = stored["finished"] and last["step"] == stored["env_steps"]
        changes = ["{setting} from {was} at step {from_step}".format(**change) for change in stored["rate_changes"]]
        return RunSummary(tuple(versions), finished, int(last["step"]), "; ".join(changes))
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UserError(
            f"{path} is missing or damaged, so it is not known what the run was played on. "
            "Restore it, or leave this run out."
        ) from None


def _read_label(folder: Path) -> Label:
    try:
        label = read_label(folder)
        colour = label.colour and to_colour(label.colour)
        return replace(label, name=label.name and printable(label.name), colour=colour)
    except UserError as error:
        raise error.at(str(folder / LABEL)) from None
