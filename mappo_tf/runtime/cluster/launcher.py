"""A run's Ray actors: reserving room for them, starting them, and building the loop's parts on them."""

import contextlib
import itertools
import sys
from collections.abc import Iterable
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable, is_import_path
from mappo_tf.core.machine import TRAINER_GB, shares_of, total_memory
from mappo_tf.core.quiet_import import load_tensorflow
from mappo_tf.envs.backend import Identity
from mappo_tf.envs.registry import check_importable, check_machine
from mappo_tf.runs.opponents import TrainedOpponent
from mappo_tf.runs.pretrained import is_pretrained
from mappo_tf.runtime.cluster.actor_pool import ActorPool, ActorSlot
from mappo_tf.runtime.cluster.collector import RayCollector
from mappo_tf.runtime.cluster.connection import connected
from mappo_tf.runtime.cluster.evaluator import RayEvaluator
from mappo_tf.runtime.cluster.learner import RayLearner
from mappo_tf.runtime.cluster.workers import EvaluationWorker, LearnerWorker, RolloutWorker, WorkerConfig
from mappo_tf.runtime.env_extras import HoldsUserEnvs

WORKER_GB = 0.4
"""The least memory that a worker takes, with TensorFlow loaded."""

Bundle = dict[str, int]
"""The CPUs and GPUs that are reserved for one actor."""


class RayLauncher:
    """A `Launcher` that puts the environments, and perhaps the learners, on Ray's actors. `stack` ends them."""

    def __init__(self, config: Config, opponent: TrainedOpponent | None, stack: contextlib.ExitStack) -> None:
        self._config = config
        self._stack = stack
        self._training_shares = shares_of(config.envs // len(config.maps), config.workers)
        self._evaluation_shares = shares_of(config.eval.size, config.ray.evaluators)
        workers = len(self._training_shares) + len(self._evaluation_shares)
        is_private = config.ray.address is None
        learners = config.learners if config.ray.learners else 0

        check_importable(config.environment)
        if is_private:
            _check_machine(config, workers + learners)
        cpus = (workers + learners) * config.ray.cpus
        stack.enter_context(connected(config.ray, cpus, _user_modules(config), gpus=config.device != "cpu"))
        self._learners_device = _learners_device(config) if learners else "cpu"
        bundles = [{"CPU": config.ray.cpus}] * workers
        gpu = {} if self._learners_device == "cpu" else {"GPU": 1}
        bundles += [{"CPU": config.ray.cpus, **gpu}] * learners
        self._group = _reserve(bundles, config.ray.place_timeout, stack)
        self._free_bundles = itertools.count()

        self._worker_config = WorkerConfig(config, sys.path if is_private else [], opponent=opponent)
        self._pools: list[ActorPool] = []
        self._rollout_pool = self._start_pool(RolloutWorker, "worker", self._training_shares)
        self._evaluation_pool = self._start_pool(EvaluationWorker, "evaluator", self._evaluation_shares)
        self.spec = self._rollout_pool.ask("spec")[0]
        self._evaluation_pool.ask("spec")

    def start(self, seed: int) -> Identity:
        identity, *others = self._rollout_pool.ask("start", seed)
        for other in others:
            if other != identity:
                raise UserError(f"One worker has {identity} and another {other}. Install the same game on every node.")
        for pool in (self._rollout_pool, self._evaluation_pool):
            for worker in pool.indices:
                pool.call(worker, "warm_up")
        load_tensorflow()
        return identity

    def build(self, algorithm: Algorithm, xla: bool) -> tuple[Algorithm, RayCollector, RayEvaluator]:
        config = self._config
        if config.ray.learners:
            pool = self._start_pool(LearnerWorker, "learner", range(config.learners))
            algorithm = algorithm._replace(learner=RayLearner(pool, algorithm, self.spec, self._learners_device))
        envs = [len(share) * len(config.maps) for share in self._training_shares]
        self._collector = RayCollector(self._rollout_pool, envs, algorithm, config.lag, config.seed)
        self.training_envs: HoldsUserEnvs = self._collector
        self._evaluator = RayEvaluator(self._evaluation_pool, self._evaluation_shares, algorithm.weights, config.eval)
        return algorithm, self._collector, self._evaluator

    def count_restarts(self) -> int:
        actor_restarts = sum(pool.restarts for pool in self._pools)
        return actor_restarts + self._collector.env_restarts + self._evaluator.env_restarts

    def _start_pool(self, actor_class: type, name: str, arguments: Iterable[Any]) -> ActorPool:
        """One actor for each of the `arguments`."""
        slots = [
            ActorSlot(f"{name} {index}", self._group, next(self._free_bundles), (self._worker_config, argument))
            for index, argument in enumerate(arguments)
        ]
        pool = ActorPool(actor_class, slots, self._config.ray)
        self._stack.callback(pool.shutdown)
        self._pools.append(pool)
        return pool


def _check_machine(config: Config, workers: int) -> None:
    check_machine(config.environment, config.envs, config.eval.size * len(config.evaluated_maps))
    most = int((total_memory() / 1e9 - TRAINER_GB) / WORKER_GB)
    if workers > most:
        raise UserError(
            f"{workers} workers and evaluators do not fit into this machine's memory; {most} would. "
            "Lower workers, or join a cluster with ray.address."
        )


def _user_modules(config: Config) -> list[str]:
    """Import the user's own code, to learn what it consists of. What is missing here may be on the nodes."""
    modules = []
    for setting, path in {"env": config.env, "algo": config.algo, "opponent": config.opponent}.items():
        if is_import_path(path) and not is_pretrained(path):
            with contextlib.suppress(UserError):
                import_callable(path, setting)
            modules.append(path.partition(":")[0])
    return modules


def _learners_device(config: Config) -> str:
    """`auto` becomes `cpu` unless there is a free GPU for each learner."""
    has_free_gpus = ray.available_resources().get("GPU", 0) >= config.learners
    return "cpu" if config.device == "auto" and not has_free_gpus else config.device


def _reserve(bundles: list[Bundle], seconds: float, stack: contextlib.ExitStack) -> PlacementGroup:
    group = ray.util.placement_group(bundles, strategy="SPREAD")
    stack.callback(ray.util.remove_placement_group, group)
    if group.wait(seconds):
        return group
    free = ray.available_resources()
    needs = []
    for kind in ("CPU", "GPU"):
        needed = sum(bundle.get(kind, 0) for bundle in bundles)
        if needed:
            needs.append(f"{needed} {kind}s, of which {free.get(kind, 0):g} are free")
    raise UserError(
        f"The cluster cannot place this run: with its evaluators it needs {', and '.join(needs)}. "
        "Lower workers or ray.cpus, add nodes, or raise ray.place_timeout to wait for them."
    )
