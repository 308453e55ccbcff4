"""From a sweep's combinations to its jobs, given what is already in its folder. Nothing is written here."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mappo_tf.config.resuming import fixed_settings, resume_config
from mappo_tf.config.schedules import RUN_LENGTH, SCALED
from mappo_tf.core.errors import UserError
from mappo_tf.runs.config_files import as_layer, load_layers
from mappo_tf.runs.trust import code_of, require_trust
from mappo_tf.sweeps.budgets import BUDGET, budgets
from mappo_tf.sweeps.edits import read_begun, refuse_conflict, request_of
from mappo_tf.sweeps.file import Combination, Settings, Sweep
from mappo_tf.sweeps.folders import begun_seeds, separate_folders, stem_of, with_scenarios_apart
from mappo_tf.sweeps.jobs import BegunRun, Experiment, Job, flat


class PlanRow(NamedTuple):
    """An experiment with its jobs, one for each seed, and what the user should know about them."""

    experiment: Experiment
    jobs: list[Job]
    notes: list[str]


def plan(sweep: Sweep, trust: bool = False) -> list[PlanRow]:
    """`trust` accepts code that is named by the runs in the folder, and not by the file."""
    experiments: list[Experiment] = []
    for combination in with_scenarios_apart(sweep.combinations, sweep.out):
        experiment = _resolve(combination, sweep.out, trust)
        if not any(_is_repeat(experiment, earlier) for earlier in experiments):
            experiments.append(experiment)
    separate_folders(experiments, sweep.seeds)
    for experiment in experiments:
        experiment.begun = {seed: read_begun(experiment, seed) for seed in begun_seeds(experiment, sweep.seeds)}
        for run in experiment.begun.values():
            refuse_conflict(run)
            in_file = code_of(experiment.config)
            require_trust(run.folder, [code for code in code_of(run.config) if code not in in_file], trust)
    return [_row(experiment, budget, sweep.seeds, trust) for experiment, budget in budgets(experiments)]


@contextlib.contextmanager
def naming_experiment(method: str, task: str | None) -> Iterator[None]:
    """Say which of the sweep's runs a `UserError` in this block is about."""
    try:
        yield
    except UserError as error:
        raise error.at(f"{method} on {task}" if task else method) from None


def _resolve(combination: Combination, out: Path, trust: bool) -> Experiment:
    with naming_experiment(combination.method.name, combination.settings.get("map")):
        config = load_layers(_layer(combination.settings), {}, trust)
        config.refuse_ignored(combination.method.settings | combination.point)
    return Experiment(combination, config, out / stem_of(combination, config.map or config.env))


def _layer(settings: Settings) -> dict[str, Any]:
    """The file alone decides on the preset, so that a study is the same on whichever devices its runs are trained."""
    return as_layer({"preset": "default"} | settings)


def _is_repeat(one: Experiment, other: Experiment) -> bool:
    """A map may be listed twice, and a method that reads none of the grid's settings is the same at every point."""
    return one.stem == other.stem and one.method == other.method and one.config == other.config


def _row(experiment: Experiment, budget: Settings, seeds: list[int], trust: bool) -> PlanRow:
    """A run that has begun keeps its settings. New seeds get the same, so that the report pools them with it."""
    with naming_experiment(experiment.method, experiment.task):
        fresh = load_layers(_layer(experiment.given | budget), {}, trust)
    configs = {
        seed: resume_config(run.config, as_layer(_changes(run, flat(fresh))), {})
        for seed, run in experiment.begun.items()
    }
    template = next(iter(configs.values()), fresh)
    jobs = []
    for seed in seeds:
        # A run's stored device may be one that --device gave it in an earlier launch.
        config = dataclasses.replace(configs.get(seed, template), seed=seed, device=fresh.device)
        request = request_of(experiment.given, flat(config))
        jobs.append(Job(experiment.folder(seed), config, experiment.combination.method.label, request))
        _refuse_shortening(jobs[-1], experiment.begun.get(seed))

    return PlanRow(experiment, jobs, list(_notes(experiment, jobs, flat(fresh))))


def _notes(experiment: Experiment, jobs: list[Job], fresh: Settings) -> Iterator[str]:
    """Say how its runs differ from `fresh`, the settings that the experiment would get if none had begun."""
    planned = {job.config.seed: job.config for job in jobs}
    template = jobs[0].config
    kept = flat(template)
    # A user's encoder turns network.pool_units off, so a difference in it does not come from the presets.
    unrelated = ("seed", "network.pool_units") if template.parts else ("seed",)
    names = [name for name in fixed_settings(template) if name not in unrelated and kept.get(name) != fresh.get(name)]
    if template.length != dataclasses.replace(template, steps=fresh["steps"], episodes=fresh["episodes"]).length:
        names.insert(0, "length")
    if names:
        yield (
            "All its seeds keep the settings that it began with. "
            f"Methods and maps that have not begun get today's, which for it would differ in {', '.join(names)}."
        )
    if any(run.config.length != planned[seed].length for seed, run in experiment.begun.items()):
        yield "Its length changes, and its schedules with it. The report says at which step they did."
    elif any(run.config.eval != planned[seed].eval for seed, run in experiment.begun.items()):
        yield "Its evaluations change from here on. Those that have been made stay as they are."


def _changes(run: BegunRun, fresh: Settings) -> Settings:
    """The settings to change when the run is resumed.

    A new length comes with new schedules. With those of a short trial, a long run would learn at their final rates.
    """
    names = [name for name in run.changes if name not in (*BUDGET, *SCALED) or name.startswith("eval.")]
    length = {name: fresh[name] for name in RUN_LENGTH}
    if not run.keeps_length and dataclasses.replace(run.config, **length).length != run.config.length:
        names += [*BUDGET, *SCALED]
    return {name: fresh[name] for name in names}


def _refuse_shortening(job: Job, run: BegunRun | None) -> None:
    if run is None or run.config.length == job.config.length:
        return
    steps, episodes = job.counts()
    if steps and job.config.share_done(steps, episodes) >= 1:
        raise UserError(
            f"{job.folder} has already had {steps:,} steps and {episodes:,} episodes, and the sweep now asks for "
            f"{job.config.length}. Ask for more, or choose another out."
        )
