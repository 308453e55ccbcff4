"""What runs inside Ray's actors: some of the environments with a copy of the policy, or one of several learners."""

import copy
import dataclasses
import socket
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import ray

from mappo_tf import __version__
from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError, last_line
from mappo_tf.core.gpu_trial import fault_of
from mappo_tf.core.quiet_import import load_tensorflow
from mappo_tf.core.state import State
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.backend import Identity
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.envs.faults import Crash, EnvError
from mappo_tf.envs.registry import check_machine
from mappo_tf.runs.opponents import TrainedOpponent
from mappo_tf.runtime.building import make_algorithm, make_explorer
from mappo_tf.runtime.cluster.messages import (
    EnvCall,
    EnvCallResult,
    EvaluationResult,
    RolloutRequest,
    RolloutResult,
    StateRef,
)
from mappo_tf.runtime.collector import RolloutSource
from mappo_tf.runtime.env_extras import persistent_state_of, replay_of, restarts_of, restore_persistent_state
from mappo_tf.runtime.maps import Envs, evaluate, identity_of, make_collector, open_envs
from mappo_tf.runtime.process_setup import choose_device, hide_gpus
from mappo_tf.runtime.user_envs import LocalEnvs

RELEASE = f"{__version__} with rules {RULES_VERSION}"


class WorkerConfig(NamedTuple):
    """What every one of a run's Ray actors is made with."""

    config: Config
    path: list[str]
    """Where the trainer looks for modules, if it is on the same machine."""
    release: str = RELEASE
    """The trainer's version, which each worker compares with its own."""
    opponent: TrainedOpponent | None = None


class RayWorker:
    """The base of all workers. Its copy of the settings is that of a single learner on `ray.cpus` cores and no GPU."""

    def __init__(self, worker_config: WorkerConfig) -> None:
        options = dataclasses.replace(worker_config.config.ray, learners=False)
        self._config = dataclasses.replace(
            worker_config.config, device="cpu", threads=options.cpus, learners=1, ray=options
        )
        self._trainer_release = worker_config.release
        sys.path += [folder for folder in worker_config.path if folder not in sys.path]

    def ping(self) -> None:
        if self._trainer_release != RELEASE:
            raise UserError(
                f"{socket.gethostname()} has mappo_tf {RELEASE}, and this machine {self._trainer_release}. "
                "Install one on all."
            )

    def close(self) -> None:
        pass


class ActingWorker(RayWorker):
    """Holds the environments with these `indices` on each map, and an actor on the CPU, but no learner or buffer."""

    role: str
    """`training` or `evaluation`. It chooses the maps, and is a part of the environments' seed."""

    def __init__(self, worker_config: WorkerConfig, indices: range) -> None:
        hide_gpus()
        super().__init__(worker_config)
        self._config = dataclasses.replace(self._config, xla=False)
        self._indices = indices
        self._opponent = worker_config.opponent
        self._loaded_weights: StateRef | None = None

    def spec(self) -> EnvSpec:
        self.ping()
        return self._env.spec

    def warm_up(self) -> None:
        """Load TensorFlow while the trainer does."""
        load_tensorflow()

    def call_envs(self, call: EnvCall) -> EnvCallResult:
        restarts_before = restarts_of(self._env)
        results = LocalEnvs(self._env).call(call.name, *call.args, **call.kwargs)
        return EnvCallResult(results, {}, restarts_of(self._env) - restarts_before, persistent_state_of(self._env))

    def set_persistent_state(self, state: State) -> None:
        restore_persistent_state(self._env, state)

    def close(self) -> None:
        if "_env" in vars(self):  # it has been made
            self._env.close()

    def _load_weights(self, weights: StateRef) -> None:
        if weights != self._loaded_weights:
            self._algorithm.weights.set_state(weights.get())
            self._loaded_weights = weights

    @cached_property
    def _env(self) -> Envs:
        config = self._config
        maps = config.training_envs if self.role == "training" else config.evaluation_envs
        check_machine(config.environment, len(self._indices) * len(maps))
        return open_envs(maps, self._indices, derive_seed(config.seed, self.role), self._opponent)

    @cached_property
    def _algorithm(self) -> Algorithm:
        choose_device(self._config)
        return make_explorer(self._config, self._env.spec)


class RolloutWorker(ActingWorker):
    """Collects rollouts from its share of the training environments."""

    role = "training"

    def start(self, seed: int) -> Identity:
        self._first_observation = self._env.reset(seed)
        return identity_of(self._config.training_envs, self._env)

    def restart(self, seed: int) -> None:
        self._collector = self._make_collector(self._env.reset(seed), seed)

    def take_over(self, seed: int, persistent: State) -> None:
        """Start as a replacement. The environment has worked before, so its failure now is worth another try."""
        try:
            self.set_persistent_state(persistent)
            self.restart(seed)
        except (EnvError, UserError) as error:
            raise Crash(f"its environment did not start ({last_line(error)})") from None

    def set_state(self, state: State) -> None:
        self._collector.set_state(copy.deepcopy(state))  # what comes from the object store is read-only

    def collect(self, request: RolloutRequest) -> RolloutResult:
        self._load_weights(request.weights)
        self._algorithm.briefing.set_state(request.briefing.get())
        restarts_before = restarts_of(self._env)
        rollout = self._collector.collect(request.length, request.clock)
        restarts = restarts_of(self._env) - restarts_before
        return RolloutResult(rollout, self._collector.get_state(), restarts, persistent_state_of(self._env))

    def call_envs(self, call: EnvCall) -> EnvCallResult:
        return super().call_envs(call)._replace(state=self._collector.get_state())

    @cached_property
    def _collector(self) -> RolloutSource:
        return self._make_collector(self._first_observation, self._config.seed)

    def _make_collector(self, observation: Any, seed: int) -> RolloutSource:
        return make_collector(self._env, observation, self._algorithm, seed, self._config.envs, self._indices)


class EvaluationWorker(ActingWorker):
    """Plays greedily in its share of the evaluation environments."""

    role = "evaluation"

    def evaluate(self, episodes: int, seed: int, weights: StateRef) -> EvaluationResult:
        self._load_weights(weights)
        restarts_before = restarts_of(self._env)
        played = evaluate(self._env, self._algorithm, self._config.maps, episodes, seed)
        return EvaluationResult(played, restarts_of(self._env) - restarts_before, persistent_state_of(self._env))

    def replay(self) -> bytes | None:
        return replay_of(self._env)


class LearnerWorker(RayWorker):
    """One of several learners, which all take the same batch and each compute a share of its gradient."""

    def __init__(self, worker_config: WorkerConfig, rank: int) -> None:
        if not ray.get_gpu_ids():  # Ray shows an actor only the GPUs that it reserved, but all if it reserved none
            hide_gpus()
        super().__init__(worker_config)
        self._rank = rank

    def address(self) -> str:
        """Where it will listen for the others."""
        self.ping()
        host = ray.util.get_node_ip_address()
        with socket.create_server((host, 0)) as server:
            return f"{host}:{server.getsockname()[1]}"

    def gpu_fault(self) -> str | None:
        """Why it cannot use the GPU that it was given, if it cannot."""
        fault = fault_of([0], xla=self._config.xla is not False)
        return fault and f"On {socket.gethostname()}, learner {self._rank}'s {fault}"

    def join(self, addresses: Sequence[str], device: str, spec: EnvSpec, weights: State, learner_state: State) -> None:
        """Connect to the other learners, and begin from the trainer's state."""
        tf = load_tensorflow()
        self._device = choose_device(dataclasses.replace(self._config, device=device))
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec({"worker": addresses}),
            task_type="worker",
            task_id=self._rank,
            num_accelerators={"GPU": int(self._device.is_gpu)},
            rpc_layer="grpc",
        )
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
        with self._device.explaining_faults(), self._strategy.scope():
            self._algorithm = make_algorithm(self._config, spec)
            self._algorithm.weights.set_state(weights)
            self._algorithm.learner.set_state(learner_state)

    def update(self, batch: Any, clock: Clock) -> tuple[dict[str, float], State, State] | None:
        """The first learner answers for all, with the metrics, the new weights and the learner's state."""
        errors = load_tensorflow().errors
        try:
            with self._device.explaining_faults(), self._strategy.scope():
                metrics = self._algorithm.learner.update(batch, clock)
                if self._rank > 0:
                    return None
                return metrics, self._algorithm.weights.get_state(), self._algorithm.learner.get_state()
        except (errors.UnavailableError, errors.AbortedError, errors.CancelledError, errors.DeadlineExceededError):
            raise Crash("it lost touch with another learner") from None
