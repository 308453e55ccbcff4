"""Finding the runs in some folders, and deciding which of them count."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mappo_tf.core.errors import UserError
from mappo_tf.reports.results import EVALUATIONS, ConfigReader, Run, read_by_map
from mappo_tf.reports.tasks import Task
from mappo_tf.reports.words import printable
from mappo_tf.runs.config_files import CONFIG, SUMMARY
from mappo_tf.runs.folder import CHECKPOINTS
from mappo_tf.runs.labels import LABEL

_RESULTS = (SUMMARY, EVALUATIONS, CHECKPOINTS)


def read_runs(
    paths: Sequence[str | os.PathLike[str]], strict: bool, notes: list[str], left_out: list[str]
) -> list[Run]:
    """Each run that is not returned gets a line in `left_out`. If `strict`, a damaged one in `paths` is an error."""
    given = [Path(path).expanduser() for path in paths]
    named = {path.resolve() for path in given if strict}
    folders = _find_runs(given)

    runs = []
    failures = []
    configs = ConfigReader()
    for folder, name in zip(folders, _short_names(folders), strict=True):
        if (folder / LABEL).exists() and not any((folder / each).exists() for each in _RESULTS):
            failures.append(UserError(printable(f"{name} has not begun, and so has no score. Train it first.")))
            left_out.append(printable(f"{name} is left out: it has not begun."))
            continue
        try:
            runs += read_by_map(folder, name, notes, configs)
        except UserError as error:
            if folder.resolve() in named:
                raise
            failures.append(error)
            left_out.append(printable(f"{name} is left out. {error}"))
    if not runs:
        raise failures[0]
    left_out += [f"{run.name} is left out: it has no evaluation after step 0." for run in runs if not run.curve.end]
    trained = [run for run in runs if run.curve.end]
    if not trained:
        raise UserError(f"{runs[0].name} has no evaluation after step 0, and so no score. Train it further.")
    return _one_for_each_seed(_with_scenarios_apart(_with_known_parts(trained), notes), left_out)


def _one_for_each_seed(runs: Sequence[Run], left_out: list[str]) -> list[Run]:
    """A copy of a run, or a repeat of its seed, is no new evidence. Only the one that got furthest is kept."""
    kept: dict[tuple[Any, int], Run] = {}
    for run in sorted(runs, key=lambda run: (-run.curve.end, not run.finished)):
        other = kept.setdefault((run.experiment, run.seed), run)
        if other is not run:
            left_out.append(f"{run.name} is left out: it has the settings and the seed ({run.seed}) of {other.name}.")
    return list(kept.values())


def _with_known_parts(runs: Sequence[Run]) -> list[Run]:
    """Earlier releases did not record a builder's parts. Such a run gets the parts of an otherwise equal run."""

    def key(run: Run) -> str:
        return json.dumps({name: x for name, x in run.settings.items() if not name.startswith("parts.")})

    own = {run: key(run) for run in runs if run.settings["algo_like"]}
    recorded = [run for run in own if any(name.startswith("parts.") for name in run.settings)]
    known = {own[run]: run.settings for run in recorded}
    mended = {run: replace(run, settings=known[own[run]]) for run in own if run not in recorded and own[run] in known}
    return [mended.get(run, run) for run in runs]


def _with_scenarios_apart(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """A scenario is named after its file, so different ones may have the same name. Each is a task of its own."""
    scenarios = {
        run: json.dumps([x for name, x in run.settings.items() if name.startswith("scenario")]) for run in runs
    }
    numbers: dict[Task, dict[str, int]] = defaultdict(dict)
    for run in runs:
        numbers[run.task].setdefault(scenarios[run], len(numbers[run.task]) + 1)

    apart = []
    examples: dict[Task, Run] = {}
    for run in runs:
        if len(numbers[run.task]) > 1:
            run = replace(run, task=replace(run.task, name=f"{run.task.name} #{numbers[run.task][scenarios[run]]}"))
            examples.setdefault(run.task, run)
        apart.append(run)
    for task, run in examples.items():
        notes.append(f"Different scenarios have the name {run.settings['map']}. {task.name} is that of {run.name}.")
    return apart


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
    One that a sweep has yet to start has only its label.
    """
    found = [name for name in (CONFIG, LABEL, ".lock", *_RESULTS) if (folder / name).exists()]
    if len(found) > 1 or (found == [LABEL] and not any(folder.glob("[!.]*/"))):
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
