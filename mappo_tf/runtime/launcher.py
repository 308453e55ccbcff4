"""Where a run's environments are: here, or on Ray's workers."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.settings import Config
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.registry import Identity, check_machine, make_env
from mappo_tf.runtime.collector import Collector, Source
from mappo_tf.runtime.evaluator import Evaluator, LocalEvaluator


class Site(Protocol):
    spec: EnvSpec

    def start(self, seed: int) -> Identity:
        """Begin the training episodes, which launches a real game."""

    def employ(self, algorithm: Algorithm) -> tuple[Algorithm, Source, Evaluator]:
        """What the loop needs. The algorithm comes back with another learner if that is to run elsewhere."""


@contextlib.contextmanager
def open_site(config: Config) -> Iterator[Site]:
    with contextlib.ExitStack() as stack:
        if config.workers:
            from mappo_tf.runtime.cluster import open_cluster

            yield open_cluster(config, stack)
        else:
            yield _Here(config, stack)


class _Here:
    def __init__(self, config: Config, stack: contextlib.ExitStack) -> None:
        self._config = config
        check_machine(config.environment, config.envs, config.eval.size)
        self._env, self._evaluation_env = (
            stack.enter_context(contextlib.closing(make_env(config.environment, size, derive_seed(config.seed, role))))
            for role, size in (("training", config.envs), ("evaluation", config.eval.size))
        )
        self.spec = self._env.spec

    def start(self, seed: int) -> Identity:
        self._observation = self._env.reset(seed)
        return self._config.backend.identity(self._config.environment, self._env)

    def employ(self, algorithm: Algorithm) -> tuple[Algorithm, Source, Evaluator]:
        collector = Collector(self._env, self._observation, algorithm.actor, self._config.seed)
        return algorithm, collector, LocalEvaluator(self._evaluation_env, algorithm, self._config.eval.episodes)
