"""A run's actors: reserving room for them, and setting them to work."""

import contextlib
import sys
from typing import Any

import ray

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable, is_import_path
from mappo_tf.core.machine import TRAINER_GB, shares_of, total_memory
from mappo_tf.envs.registry import Identity, check_importable, check_machine
from mappo_tf.runtime.cluster.actor_pool import Crew, Post
from mappo_tf.runtime.cluster.collector import RayCollector
from mappo_tf.runtime.cluster.connection import connected
from mappo_tf.runtime.cluster.evaluator import RayEvaluator
from mappo_tf.runtime.cluster.learner import RayLearner
from mappo_tf.runtime.cluster.workers import Papers, Replica, Worker
from mappo_tf.runtime.collector import Source
from mappo_tf.runtime.evaluator import Evaluator
from mappo_tf.runtime.process_setup import load_tensorflow

WORKER_GB = 0.4
"""The least that one takes, with TensorFlow loaded."""


class Cluster:
    def __init__(self, config: Config, stack: contextlib.ExitStack) -> None:
        self._config, self._stack, options = config, stack, config.ray
        self._shares = {
            "training": shares_of(config.envs, config.workers),
            "evaluation": shares_of(config.eval.size, options.evaluators),
        }
        workers = sum(map(len, self._shares.values()))
        check_importable(config.environment)
        if options.address is None:
            _check_machine(config, workers)
        stack.enter_context(connected(options, workers * options.cpus, _modules(config)))

        bundles = [{"CPU": options.cpus}] * workers + [_learner_needs(config)] * config.learners * options.learners
        self._group, self._free = _reserve(bundles, config, stack), iter(range(len(bundles)))
        self._papers = Papers(config, sys.path if options.address is None else [])
        self._collectors, self._evaluators = (
            self._crew(Worker, name, [(role, share) for share in self._shares[role]])
            for name, role in (("worker", "training"), ("evaluator", "evaluation"))
        )
        self.spec = self._collectors.ask("spec")[0]
        self._evaluators.ask("spec")

    def start(self, seed: int) -> Identity:
        identity, *others = self._collectors.ask("start", seed)
        if other := next((each for each in others if each != identity), None):
            raise UserError(f"One worker has {identity} and another {other}. Install the same game on every node.")
        for crew in (self._collectors, self._evaluators):
            for w in crew.everyone:
                crew.call(w, "warm_up")
        load_tensorflow()
        return identity

    def employ(self, algorithm: Algorithm) -> tuple[Algorithm, Source, Evaluator]:
        config = self._config
        if config.ray.learners:
            replicas = self._crew(Replica, "learner", [(rank,) for rank in range(config.learners)])
            algorithm = algorithm._replace(learner=RayLearner(replicas, algorithm, self.spec))
        return (
            algorithm,
            RayCollector(self._collectors, self._shares["training"], algorithm, config),
            RayEvaluator(self._evaluators, self._shares["evaluation"], algorithm, config.eval),
        )

    def _crew(self, kind: type, name: str, arguments: list[tuple[Any, ...]]) -> Crew:
        posts = [
            Post(f"{name} {w}", self._group, next(self._free), (self._papers, *theirs))
            for w, theirs in enumerate(arguments)
        ]
        crew = Crew(kind, posts, self._config.ray)
        self._stack.callback(crew.dismiss)
        return crew


def _check_machine(config: Config, workers: int) -> None:
    check_machine(config.environment, config.envs, config.eval.size)
    if workers > (most := int((total_memory() / 1e9 - TRAINER_GB) / WORKER_GB)):
        raise UserError(
            f"{workers} workers and evaluators do not fit into this machine's memory; {most} would. "
            "Lower workers, or join a cluster with ray.address."
        )


def _modules(config: Config) -> list[str]:
    """Import the user's own code, to learn what it consists of. What is missing here may be on the nodes."""
    paths = {setting: path for setting in ("env", "algo") if is_import_path(path := getattr(config, setting))}
    for setting, path in paths.items():
        with contextlib.suppress(UserError):
            import_callable(path, setting)
    return [path.partition(":")[0] for path in paths.values()]


def _learner_needs(config: Config) -> dict[str, int]:
    spare = config.device == "auto" and ray.available_resources().get("GPU", 0) >= config.learners
    return {"CPU": config.ray.cpus} | ({"GPU": 1} if spare or config.device == "gpu" else {})


def _reserve(bundles: list[dict[str, int]], config: Config, stack: contextlib.ExitStack) -> Any:
    group = ray.util.placement_group(bundles, strategy="SPREAD")
    stack.callback(ray.util.remove_placement_group, group)
    if not group.wait(config.ray.place_timeout):
        free = ray.available_resources()
        needs = [
            f"{needed} {kind}s, of which {free.get(kind, 0):g} are free"
            for kind in ("CPU", "GPU")
            if (needed := sum(bundle.get(kind, 0) for bundle in bundles))
        ]
        raise UserError(
            f"The cluster cannot place this run: with its evaluators it needs {', and '.join(needs)}. "
            "Lower workers or ray.cpus, add nodes, or raise ray.place_timeout to wait for them."
        )
    return group
