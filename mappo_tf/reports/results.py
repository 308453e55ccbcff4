"""Finding run folders, and reading what a report needs from each."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.config.resuming import fixed_settings
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.reports.curves import Curve, read_curve
from mappo_tf.reports.tasks import Task, algorithm_of
from mappo_tf.reports.words import printable
from mappo_tf.runs.config_files import CONFIG, SUMMARY, read_stored
from mappo_tf.runs.folder import CHECKPOINTS, RunFolder

EVALUATIONS = "eval.csv"
LENGTH = ("steps", "episodes")
"""The settings that say how long a run was planned to be."""
_LOGGING = ("episode_log", "wandb")


@dataclass(frozen=True, eq=False)
class Run:
    """What a report knows of one run."""

    name: str
    task: Task
    settings: dict[str, Any]
    """Those that seeds of one experiment have in common."""
    seed: int
    curve: Curve
    finished: bool

    @property
    def algorithm(self) -> str:
        return algorithm_of(self.settings)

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


def read_runs(paths: Sequence[str | os.PathLike[str]], notes: list[str]) -> list[Run]:
    """A run that cannot be read is an error if it was asked for by name, and a note if it was found in a folder."""
    given = [Path(path).expanduser() for path in paths]
    named = {path.resolve() for path in given}
    folders = _find_runs(given)

    runs = []
    failures = []
    secrets = SecretLabels()
    for folder, name in zip(folders, _short_names(folders), strict=True):
        try:
            runs.append(read_run(folder, name, notes, secrets))
        except UserError as error:
            if folder.resolve() in named:
                raise
            failures.append(error)
            notes.append(printable(f"{name} is left out. {error}"))
    if not runs:
        raise failures[0]
    notes += [f"{run.name} is left out: it has no evaluation after step 0." for run in runs if not run.curve.end]
    trained = [run for run in runs if run.curve.end]
    if not trained:
        raise UserError(f"{runs[0].name} has no evaluation after step 0, and so no score. Train it further.")
    return trained


def read_run(folder: Path, name: str, notes: list[str], secrets: SecretLabels | None = None) -> Run:
    config = read_stored(folder / CONFIG).redacted(secrets or SecretLabels())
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
    return Run(name, Task.of(settings, summary.versions), settings, config.seed, curve, finished)


def settings_of(config: Config) -> dict[str, Any]:
    """The settings that define an experiment: those that are fixed on resuming, and its length, start and lag."""
    settings = fixed_settings(config) | {
        "steps": config.steps,
        "episodes": config.episodes,
        "preset": config.preset,
        "init_from": config.init_from,
        "ray.lag": config.ray.lag,
    }
    return {name: value for name, value in settings.items() if name != "seed" and not name.startswith(_LOGGING)}


def default_settings() -> dict[str, Any]:
    return settings_of(Config())


def read_evaluations(folder: Path, config: Config) -> tuple[Curve, bool]:
    """As `read_curve`. A user's env may report its wins alone, which leaves the cell empty if there were none."""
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


def _find_runs(paths: Sequence[Path]) -> list[Path]:
    """Each run's folder once, by the first path that leads to it."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise UserError(f"There is no folder at {path}. Give run folders, or a folder that holds them.")
        found = list(_run_folders(path, set()))
        if not found:
            raise UserError(f"There is no run in {path}. Give the folder that training printed, or one above it.")
        for folder in found:
            folders.setdefault(folder.resolve(), folder)
    return list(folders.values())


def _run_folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The runs at any depth, following each link once.

    A folder is a run if it has two of a run's files. A run may have lost one, and a parent may have a config.yaml.
    """
    if sum((folder / name).exists() for name in (CONFIG, SUMMARY, EVALUATIONS, CHECKPOINTS)) > 1:
        yield folder
    elif folder.resolve() not in seen:
        seen.add(folder.resolve())
        for inner in sorted(folder.glob("[!.]*/")):
            yield from _run_folders(inner, seen)


def _short_names(folders: list[Path]) -> list[str]:
    """The fewest last parts of their paths that tell them apart."""
    paths = [Path(os.path.normpath(folder.absolute())).parts for folder in folders]
    for depth in range(1, max(map(len, paths)) + 1):
        names = [Path(*parts[-depth:]).as_posix() for parts in paths]
        if len(set(names)) == len(names):
            break
    return names
