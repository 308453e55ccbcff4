"""The checks that `train` makes once it has seen the environment. A sweep makes them before it starts any run."""

import contextlib
import os

from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.registry import check_importable, check_machine, make_env
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.opponents import read_opponent
from mappo_tf.runtime import tracking
from mappo_tf.runtime.building import check_algorithm
from mappo_tf.runtime.footprint import check_memory
from mappo_tf.sweeps.jobs import Job
from mappo_tf.sweeps.planning import PlanRow, naming_experiment


def check_rows(rows: list[PlanRow], on_this_machine: bool) -> None:
    """Memory and installed games are checked only if the runs are to be trained `on_this_machine`."""
    specs: dict[str, EnvSpec] = {}
    for experiment, jobs, _ in rows:
        waiting = [job for job in jobs if not job.is_finished()]
        with naming_experiment(experiment.method, experiment.task):
            for job in waiting:
                _check_folder(job)
                if not job.has_begun():
                    _check_sources(job)
            if waiting:
                _check_job(waiting[0], specs, on_this_machine)


def _check_folder(job: Job) -> None:
    nearest = next(path for path in (job.folder, *job.folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write to {job.folder}: {nearest} is not a writable folder. Choose another out.")


def _check_sources(job: Job) -> None:
    """Refuse a new run whose initial weights or trained opponent cannot be found."""
    if job.config.init_from:
        RunFolder.existing(job.config.init_from)
    read_opponent(job.config.opponent, job.config.parts)


def _check_job(job: Job, specs: dict[str, EnvSpec], on_this_machine: bool) -> None:
    """`specs` caches each environment's spec, so that an environment is made only once."""
    config = job.config
    environment = config.for_map(config.maps[0]).environment
    check_importable(environment)
    if on_this_machine:
        check_machine(config.environment, config.envs, config.eval.size * len(config.evaluated_maps))
        if config.wandb:
            tracking.check_package()
    if config.backend.has_process_per_env:  # getting its spec would launch the game
        return
    key = repr(environment)
    if key not in specs:
        with contextlib.closing(make_env(environment, 1)) as env:
            specs[key] = env.spec
    check_algorithm(config, specs[key])
    if on_this_machine:
        check_memory(config, specs[key])
