"""What runs inside Ray's actors: some of the environments with a copy of the policy, or one of several learners."""

import copy
import dataclasses
import os
import socket
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import ray

from mappo_tf import __version__
from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.buffers.rollout import Rollout
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError, last_line
from mappo_tf.core.state import State
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.base import EnvSpec, Episode, Observation, VecEnv
from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.envs.faults import Crash, EnvError
from mappo_tf.envs.registry import Identity, check_machine, make_env
from mappo_tf.runtime.building import make_actor, make_algorithm
from mappo_tf.runtime.collector import Collector
from mappo_tf.runtime.evaluator import play, replay_of
from mappo_tf.runtime.process_setup import choose_device, load_tensorflow

RELEASE = f"{__version__} with rules {RULES_VERSION}"


class Papers(NamedTuple):
    """What every actor is told."""

    config: Config
    path: list[str]
    """Where the trainer looks for modules, if it is on the same machine."""
    release: str = RELEASE


class Parcel(NamedTuple):
    """State in the object store. Inside a tuple it is not fetched until someone asks, and then only if it is new."""

    reference: ray.ObjectRef

    @classmethod
    def of(cls, state: State) -> "Parcel":
        return cls(ray.put(state))

    def open(self) -> State:
        return ray.get(self.reference)


class _Actor:
    def __init__(self, papers: Papers) -> None:
        options = dataclasses.replace(papers.config.ray, learners=False)
        self._config = dataclasses.replace(papers.config, threads=options.cpus, learners=1, ray=options)
        self._release = papers.release
        sys.path += [folder for folder in papers.path if folder not in sys.path]

    def ping(self) -> None:
        if self._release != RELEASE:
            raise UserError(
                f"{socket.gethostname()} has mappo_tf {RELEASE}, and this machine {self._release}. Install one on all."
            )

    def close(self) -> None:
        pass


class Worker(_Actor):
    def __init__(self, papers: Papers, role: str, indices: range) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        super().__init__(papers)
        self._config = dataclasses.replace(self._config, device="cpu", xla=False)
        self._role, self._indices = role, indices
        self._weights: Parcel | None = None

    def spec(self) -> EnvSpec:
        self.ping()
        return self._env.spec

    def start(self, seed: int) -> Identity:
        self._observation = self._env.reset(seed)
        return self._config.backend.identity(self._config.environment, self._env)

    def warm_up(self) -> None:
        """Load TensorFlow while the trainer does."""
        load_tensorflow()

    def restart(self, seed: int) -> None:
        self._collector = self._collect_from(self._env.reset(seed), seed)

    def take_over(self, seed: int) -> None:
        """As a replacement. The environment has worked before, so its failure now is worth another try."""
        try:
            self.restart(seed)
        except (EnvError, UserError) as error:
            raise Crash(f"its environment did not start ({last_line(error)})") from None

    def set_state(self, state: State) -> None:
        self._collector.set_state(copy.deepcopy(state))  # what comes from the object store is read-only

    def collect(self, length: int, clock: Clock, weights: Parcel, briefing: Parcel) -> tuple[Rollout, State, int]:
        """Also returns the state after the rollout, and the restarts of the environments' own processes."""
        self._take(weights)
        self._algorithm.briefing.set_state(briefing.open())
        before = self._collector.restarts
        rollout = self._collector.collect(length, clock)
        return rollout, self._collector.get_state(), self._collector.restarts - before

    def evaluate(self, episodes: int, seed: int, weights: Parcel) -> tuple[list[Episode], int]:
        self._take(weights)
        before = getattr(self._env, "restarts", 0)
        return play(self._env, self._algorithm.actor, episodes, seed), getattr(self._env, "restarts", 0) - before

    def replay(self) -> bytes | None:
        return replay_of(self._env)

    def close(self) -> None:
        if "_env" in vars(self):
            self._env.close()

    def _take(self, weights: Parcel) -> None:
        if weights != self._weights:
            self._algorithm.weights.set_state(weights.open())
            self._weights = weights

    def _collect_from(self, observation: Observation, seed: int) -> Collector:
        return Collector(self._env, observation, self._algorithm.actor, seed, self._indices, self._config.envs)

    @cached_property
    def _env(self) -> VecEnv:
        check_machine(self._config.environment, len(self._indices))
        return make_env(self._config.environment, self._indices, derive_seed(self._config.seed, self._role))

    @cached_property
    def _algorithm(self) -> Algorithm:
        choose_device(self._config)
        return make_actor(self._config, self._env.spec)

    @cached_property
    def _collector(self) -> Collector:
        return self._collect_from(self._observation, self._config.seed)


class Replica(_Actor):
    """One of several learners, which all take the same batch and work out a share of its gradient each."""

    def __init__(self, papers: Papers, rank: int) -> None:
        super().__init__(papers)
        self._rank = rank

    def address(self) -> str:
        """Where it will listen for the others."""
        self.ping()
        host = ray.util.get_node_ip_address()
        with socket.create_server((host, 0)) as server:
            return f"{host}:{server.getsockname()[1]}"

    def join(self, addresses: Sequence[str], spec: EnvSpec, weights: State, learner: State) -> None:
        tf, device = load_tensorflow(), choose_device(self._config)
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec({"worker": addresses}),
            task_type="worker",
            task_id=self._rank,
            num_accelerators={"GPU": int("GPU" in device.name)},
            rpc_layer="grpc",
        )
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
        with self._strategy.scope():
            self._algorithm = make_algorithm(self._config, spec)
            self._algorithm.weights.set_state(weights)
            self._algorithm.learner.set_state(learner)

    def update(self, batch: Any, clock: Clock) -> tuple[dict[str, float], State, State] | None:
        """The first answers for all, with its figures, weights and state."""
        errors, algorithm = load_tensorflow().errors, self._algorithm
        try:
            with self._strategy.scope():
                figures = algorithm.learner.update(batch, clock)
                return None if self._rank else (figures, algorithm.weights.get_state(), algorithm.learner.get_state())
        except (errors.UnavailableError, errors.AbortedError, errors.CancelledError, errors.DeadlineExceededError):
            raise Crash("it lost touch with another learner") from None
