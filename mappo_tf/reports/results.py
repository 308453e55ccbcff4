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
        return self.settings["steps"] is None and "episodes" in self.curve.columns


class Summary(NamedTuple):
    versions: tuple[str, ...]
    finished: bool
    last_evaluated: int
    rate_changes: str
    """Empty unless rates were changed on resuming."""


class SecretLabels:
    """Tells runs with different secret arguments apart without showing any. The first value met is left out."""

    def __init__(self) -> None:
        self._seen: dict[str, list[Any]] = defaultdict(list)

    def __call__(self, name: str, secret: Any) -> str | None:
        if secret not in (seen := self._seen[name]):
            seen.append(secret)
        return f"hidden value {seen.index(secret) + 1}" if seen.index(secret) else None


def read_runs(paths: Sequence[str | os.PathLike[str]], notes: list[str]) -> list[Run]:
    """A run that cannot be read is an error if it was asked for by name, and a note if it was found in a folder."""
    given = [Path(path).expanduser() for path in paths]
    named = {path.resolve() for path in given}
    folders: dict[Path, Path] = {}
    for path in given:
        if not path.is_dir():
            raise UserError(f"There is no folder at {path}. Give run folders, or a folder that holds them.")
        if not (found := list(_run_folders(path, set()))):
            raise UserError(f"There is no run in {path}. Give the folder that training printed, or one above it.")
        for folder in found:
            folders.setdefault(folder.resolve(), folder)

    runs, failures, secrets = [], [], SecretLabels()
    for (real, folder), name in zip(folders.items(), _short_names(list(folders.values())), strict=True):
        try:
            runs.append(read_run(folder, name, notes, secrets))
        except UserError as error:
            if real in named:
                raise
            failures.append(error)
            notes.append(printable(f"{name} is left out. {error}"))
    if not runs:
        raise failures[0]
    notes += [f"{run.name} is left out: it has no evaluation after step 0." for run in runs if not run.curve.end]
    if not (trained := [run for run in runs if run.curve.end]):
        raise UserError(f"{runs[0].name} has no evaluation after step 0, and so no score. Train it further.")
    return trained


def read_run(folder: Path, name: str, notes: list[str], secrets: SecretLabels | None = None) -> Run:
    config = read_stored(folder / CONFIG).redacted(secrets or SecretLabels())
    name = printable(name if config.name is None or config.name in name else f"{config.name} ({name})")
    curve, torn = read_evaluations(folder, config)
    summary, settings = read_summary(folder), settings_of(config)
    if torn:
        notes.append(f"{name}: the last row of {EVALUATIONS} is half-written, and is left out.")
    elif curve.end < summary.last_evaluated:
        notes.append(f"{name}: {EVALUATIONS} lacks the evaluation at step {summary.last_evaluated:,} of {SUMMARY}.")
    finished = summary.finished and curve.end == summary.last_evaluated
    if summary.rate_changes:
        settings["changed"] = summary.rate_changes
    return Run(name, Task.of(settings, summary.versions), settings, config.seed, curve, finished)


def settings_of(config: Config) -> dict[str, Any]:
    """Another length, a head start or a lag makes another experiment, though none of them is fixed on resuming."""
    settings = fixed_settings(config) | {
        "steps": config.steps,
        "episodes": config.episodes,
        "preset": config.preset,
        "init_from": config.init_from,
        "ray.lag": config.ray.lag,
    }
    return {name: value for name, value in settings.items() if name != "seed" and not name.startswith(_LOGGING)}


def read_evaluations(folder: Path, config: Config) -> tuple[Curve, bool]:
    """As `read_curve`. A user's env may report its wins alone, which leaves the cell empty if there were none."""
    curve, torn = read_curve(folder / EVALUATIONS, gaps=["win_rate"] if config.backend.runs_user_code else [])
    if not len(curve):
        raise UserError(f"{folder / EVALUATIONS} holds no evaluation yet. Wait for one, or leave this run out.")
    return Curve({name: np.nan_to_num(x) for name, x in curve.columns.items() if not np.isnan(x).all()}), torn


def read_summary(folder: Path) -> Summary:
    path = folder / SUMMARY
    try:
        stored = RunFolder(folder).read_summary()
        versions = [x for each in stored["environments"] for key, x in each.items() if key.endswith("_version")]
        last = stored["last_evaluation"] or {"step": 0}
        finished = stored["finished"] and last["step"] == stored["env_steps"]
        changes = "; ".join("{setting} from {was} at step {from_step}".format(**x) for x in stored["rate_changes"])
        return Summary(tuple(printable(str(version)) for version in versions), finished, int(last["step"]), changes)
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UserError(
            f"{path} is missing or damaged, so it is not known what the run was played on. "
            "Restore it, or leave this run out."
        ) from None


def _run_folders(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """At any depth, following each link once. A run may have lost a file, and a parent may have a config.yaml."""
    if sum((folder / name).exists() for name in (CONFIG, SUMMARY, EVALUATIONS, CHECKPOINTS)) > 1:
        yield folder
    elif (real := folder.resolve()) not in seen:
        seen.add(real)
        for inner in sorted(folder.glob("[!.]*/")):
            yield from _run_folders(inner, seen)


def _short_names(folders: list[Path]) -> list[str]:
    """The fewest last parts of their paths that tell them apart."""
    paths = [Path(os.path.normpath(folder.absolute())).parts for folder in folders]
    depths = range(1, longest := max(map(len, paths)))
    depth = next((depth for depth in depths if len({parts[-depth:] for parts in paths}) == len(paths)), longest)
    return [Path(*parts[-depth:]).as_posix() for parts in paths]
