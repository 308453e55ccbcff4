"""Train every combination of maps, algorithms and seeds in a YAML file, here or on a Ray cluster.

Finished runs are skipped and unfinished ones resumed, so the same command carries on after any interruption.
"""

import argparse
import itertools
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mappo_tf.algorithms.registry import DEFAULT
from mappo_tf.command import run_command
from mappo_tf.config.cluster import RayConfig
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.yaml_files import read_yaml
from mappo_tf.reports.words import slug
from mappo_tf.runs.config_files import CONFIG, as_layer, load_layers, read_stored, to_stored
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.trust import code_of, remember


@dataclass(frozen=True)
class Sweep:
    """A sweep file, apart from its `settings`: the folder for the runs, and the values to combine."""

    out: str
    maps: tuple[str, ...] = ()
    algos: tuple[str, ...] = (DEFAULT.name,)
    """Each may name its communication, as in ALGO+commnet."""
    seeds: tuple[int, ...] = (0, 1, 2)


class Job(NamedTuple):
    """One run to train: its folder, and its settings as YAML."""

    run: Path
    settings: str


def plan(file: Path) -> list[Job]:
    """The runs that are not finished. All are checked before any starts."""
    values = read_yaml(file)
    common = as_layer(values.pop("settings", None) or {})
    for name in ("algo", "seed"):
        if name in common:
            raise UserError(f"{file}: {name} is not for settings in a sweep. List it under {name}s.")
    sweep = schema.build(Sweep, values)
    jobs = {}
    for map_name, name, seed in itertools.product(sweep.maps or [None], sweep.algos, sweep.seeds):
        algo, _, comm = name.partition("+")
        combination = {"algo": algo, "seed": seed}
        if comm:
            combination["comm"] = comm
        if map_name:
            combination["map"] = map_name
        config = load_layers({"threads": 1, **common}, as_layer(combination))
        method = [config.algo, config.comm] if comm else [config.algo]
        run = Path(sweep.out, slug(config.map or config.env, *method, str(seed))).expanduser().absolute()
        if not _is_finished(run, config.as_layer()):
            jobs[run] = Job(run, to_stored(config))
    return list(jobs.values())


def _is_finished(run: Path, settings: dict[str, Any]) -> bool:
    """Whether `run` has finished with these settings. With others, resuming extends it or says what cannot change."""
    try:
        stored = RunFolder(run).read_config().as_layer() | {"threads": settings["threads"]}
        return bool(RunFolder(run).read_summary()["finished"]) and stored == settings
    except (OSError, ValueError, KeyError):
        return False


def train(job: Job) -> int:
    """Start or resume the run in a process of its own, and return that process's exit status."""
    job.run.parent.mkdir(parents=True, exist_ok=True)
    settings = job.run.with_name(f"{job.run.name}.yaml")
    log = job.run.with_name(f"{job.run.name}.log")
    settings.write_text(job.settings, encoding="utf-8")
    remember(code_of(read_stored(settings)))  # it comes from the user's own sweep file
    command = [sys.executable, "-m", "mappo_tf.train", "--config", str(settings)]
    command += ["--resume" if (job.run / CONFIG).exists() else "--out", str(job.run)]
    with log.open("ab") as output:
        return subprocess.run(command, stdout=output, stderr=subprocess.STDOUT).returncode


def _train_locally(jobs: Sequence[Job], at_once: int) -> Iterator[int]:
    pool = ThreadPoolExecutor(at_once)
    try:
        yield from pool.map(train, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def _train_on_ray(jobs: Sequence[Job], address: str, cpus: int) -> Iterator[int]:
    """Ray starts a task again if its node is lost, and the run then resumes."""
    import ray

    from mappo_tf.runtime.cluster.connection import connected

    with connected(RayConfig(address), 0):
        if cpus > max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]):
            raise UserError(f"No node has {cpus} CPUs. Lower --cpus.")
        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # the nodes need the package alone
        task: Any = ray.remote(num_cpus=cpus)(train)
        yield from map(ray.get, [task.remote(job) for job in jobs])


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m experiments.sweep", description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="Runs at once on this machine.")
    parser.add_argument("--address", help="A cluster's HOST:PORT. Its nodes must share the folder `out`.")
    parser.add_argument("--cpus", type=int, default=1, help="What each run reserves in the cluster.")
    arguments = parser.parse_args(argv)

    def sweep() -> int:
        jobs = plan(arguments.file)
        print(f"{len(jobs)} to train.", flush=True)
        if arguments.address:
            statuses = _train_on_ray(jobs, arguments.address, arguments.cpus)
        else:
            statuses = _train_locally(jobs, max(arguments.jobs, 1))
        failed = False
        for job, status in zip(jobs, statuses, strict=True):
            outcome = f"failed; see {job.run}.log" if status else "finished"
            print(f"{job.run.name}: {outcome}", flush=True)
            failed |= bool(status)
        return int(failed)

    return run_command(sweep)


if __name__ == "__main__":
    sys.exit(main())
