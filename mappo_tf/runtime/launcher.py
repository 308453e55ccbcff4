"""Where a run's environments are: in this process, or on Ray's workers."""

import contextlib
import importlib.util
from collections.abc import Iterator, Mapping
from typing import Protocol

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.backend import Identity
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.registry import check_machine
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.runs.opponents import TrainedOpponent
from mappo_tf.runtime.building import make_explorer
from mappo_tf.runtime.collector import RolloutSource
from mappo_tf.runtime.env_extras import HoldsUserEnvs, restarts_of
from mappo_tf.runtime.evaluator import Evaluator
from mappo_tf.runtime.local_evaluator import LocalEvaluator
from mappo_tf.runtime.maps import Envs, identity_of, make_collector, open_envs
from mappo_tf.runtime.overlap import OverlappingCollector
from mappo_tf.runtime.user_envs import LocalEnvs


class Launcher(Protocol):
    """Owns a run's environments and processes, and builds the collector and the evaluator that use them."""

    spec: EnvSpec
    training_envs: HoldsUserEnvs
    """Available only after `build`."""

    def start(self, seed: int) -> Identity:
        """Begin the training episodes, which launches a real game."""

    def build(self, algorithm: Algorithm, xla: bool) -> tuple[Algorithm, RolloutSource, Evaluator]:
        """Build the collector and the evaluator. With learners on Ray, the algorithm's learner is replaced too."""

    def count_restarts(self) -> int:
        """How often any of its processes has crashed and been replaced. Call this after `build`."""


@contextlib.contextmanager
def open_launcher(config: Config, opponent: TrainedOpponent | None = None) -> Iterator[Launcher]:
    with contextlib.ExitStack() as stack:
        if not config.workers:
            yield LocalLauncher(config, opponent, stack)
            return
        if importlib.util.find_spec("ray") is None:
            raise UserError(
                "workers needs Ray, which is not installed. "
                "In a clone, run pip install -e '.[ray]', or leave workers out."
            )
        from mappo_tf.runtime.cluster.launcher import RayLauncher

        yield RayLauncher(config, opponent, stack)


class LocalLauncher:
    """Keeps the training and the evaluation environments with the trainer. `stack` closes them."""

    def __init__(self, config: Config, opponent: TrainedOpponent | None, stack: contextlib.ExitStack) -> None:
        self._config = config
        self._opponent = opponent
        self._stack = stack
        check_machine(config.environment, config.envs, config.eval.size * len(config.evaluated_maps))
        self._training_env = self._open_env("training", config.training_envs, config.envs // len(config.maps))
        self._evaluation_env = self._open_env("evaluation", config.evaluation_envs, config.eval.size)
        self.spec = self._training_env.spec
        self.training_envs: HoldsUserEnvs = LocalEnvs(self._training_env)

    def start(self, seed: int) -> Identity:
        self._observation = self._training_env.reset(seed)
        return identity_of(self._config.training_envs, self._training_env)

    def build(self, algorithm: Algorithm, xla: bool) -> tuple[Algorithm, RolloutSource, Evaluator]:
        config = self._config
        evaluator = LocalEvaluator(self._evaluation_env, algorithm, config.maps, config.eval.episodes)
        acting = make_explorer(config, self.spec, xla) if config.overlap else algorithm
        collector = make_collector(self._training_env, self._observation, acting, config.seed, config.envs)
        if config.overlap:
            collector = OverlappingCollector(collector, acting, algorithm, has_thread=config.threads != 1)
        return algorithm, collector, evaluator

    def count_restarts(self) -> int:
        return restarts_of(self._training_env) + restarts_of(self._evaluation_env)

    def _open_env(self, role: str, maps: Mapping[str, EnvConfig], size: int) -> Envs:
        env = open_envs(maps, range(size), derive_seed(self._config.seed, role), self._opponent)
        self._stack.callback(env.close)
        return env
