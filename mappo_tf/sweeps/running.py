"""Training a sweep's jobs side by side, on this machine or on a Ray cluster."""

import functools
import importlib.util
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from mappo_tf.config.cluster import RayConfig
from mappo_tf.core.errors import UserError
from mappo_tf.core.machine import TRAINER_GB, available_cores, total_memory
from mappo_tf.envs.registry import count_processes
from mappo_tf.runs.trust import code_of
from mappo_tf.sweeps.devices import DeviceSharing
from mappo_tf.sweeps.jobs import Job
from mappo_tf.sweeps.process import train

Ending = tuple[Job, int | None]
"""A job, and its process's exit status if it has one."""


def cores_for(jobs: list[Job]) -> int:
    """The most cores that any one of the jobs keeps busy."""

    def cores(job: Job) -> int:
        config = job.config
        local_workers = 0 if config.ray.address else config.workers * config.ray.cpus
        helpers = local_workers if config.workers else count_processes(config.environment, config.envs)
        return (config.threads or available_cores()) + helpers

    return max(map(cores, jobs))


def jobs_at_once(jobs: list[Job], cpus: int) -> int:
    """How many of the jobs fit into this machine's memory and cores, if each takes `cpus` cores."""

    def gigabytes(job: Job) -> float:
        config = job.config
        return TRAINER_GB + config.pool.process_gb * count_processes(config.environment, config.envs, config.eval.size)

    by_memory = int(total_memory() / 1e9 / max(map(gigabytes, jobs)))
    return max(min(available_cores() // cpus, by_memory, len(jobs)), 1)


def train_here(
    jobs: list[Job], at_once: int, device: str | None, should_stop: Callable[[], bool]
) -> Generator[Ending, None, None]:
    """Train the jobs, and yield each as it ends. If the generator is closed or fails, the runs under way save first."""
    is_over = False
    sharing = DeviceSharing(device)

    def train_on_device(job: Job) -> int | None:
        with sharing.placed(job) as placed:
            return train(placed, str(Path.cwd()), lambda: is_over or should_stop())

    with ThreadPoolExecutor(at_once) as pool:
        try:
            futures = {pool.submit(train_on_device, job): job for job in jobs}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            is_over = True


def train_on_cluster(
    jobs: list[Job],
    address: str,
    at_once: int,
    device: str | None,
    cpus: int,
    gpus: float,
    should_stop: Callable[[], bool],
) -> Generator[Ending, None, None]:
    """Like `train_here`. The nodes are sent the user's own modules, and must share the sweep's folder."""
    if importlib.util.find_spec("ray") is None:
        raise UserError(
            "--address needs Ray, which is not installed. In a clone, run pip install -e '.[ray]', or leave it out."
        )
    from mappo_tf.runtime.cluster.connection import connected
    from mappo_tf.runtime.cluster.tasks import run_tasks

    names = {code.name for job in jobs for code in code_of(job.config, "env", "algo", "opponent")}
    modules = {name.partition(":")[0] for name in names if ":" in name}
    with connected(RayConfig(address), 0, sorted(modules)):
        task = functools.partial(_train_on_node, device=device, cwd=str(Path.cwd()))
        yield from run_tasks(task, jobs, at_once, cpus, gpus, should_stop)


def _train_on_node(job: Job, device: str | None, cwd: str) -> int | None:
    if not job.folder.is_dir():
        raise UserError(f"A node of the cluster cannot see {job.folder.parent}. Choose an out that all nodes share.")
    with DeviceSharing(device).placed(job) as placed:
        return train(placed, cwd)
