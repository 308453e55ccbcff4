"""Learning on Ray's nodes."""

import warnings
from typing import Any

import ray

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.core.state import State
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.faults import Crash
from mappo_tf.runtime.cluster.actor_pool import ActorPool


class RayLearner:
    """A learner whose updates are shared among replicas on the cluster.

    The trainer's own algorithm takes over the result of each update, so it can be saved and can start new replicas.
    A TensorFlow collective cannot lose a member. If one replica fails, all are replaced and make that update again.
    """

    def __init__(self, pool: ActorPool, algorithm: Algorithm, spec: EnvSpec, device: str) -> None:
        self._pool = pool
        self._weights = algorithm.weights
        self._learner = algorithm.learner
        self._spec = spec
        self._device = device
        self._is_connected = False

    @property
    def updates(self) -> int:
        return self._learner.updates

    def update(self, batch: Any, clock: Clock) -> dict[str, float]:
        stored_batch = ray.put(batch)
        while True:
            try:
                if not self._is_connected:
                    self._connect()
                metrics, weights, learner_state = self._call_all("update", stored_batch, clock)[0]
            except Crash:
                self._is_connected = False
            else:
                self._pool.mark_healthy(self._pool.indices)
                self._weights.set_state(weights)
                self._learner.set_state(learner_state)
                return metrics

    def get_state(self) -> State:
        return self._learner.get_state()

    def set_state(self, state: State) -> None:
        """Call this only before the first update, as the replicas copy the state when they connect."""
        self._learner.set_state(state)

    def _connect(self) -> None:
        addresses = self._call_all("address")
        if self._device == "auto":  # all must compute on the same kind of device
            fault = next(filter(None, self._call_all("gpu_fault")), None)
            if fault:
                warnings.warn(f"{fault}, so the learners use their CPUs.", stacklevel=1)
                self._device = "cpu"
        weights = self._weights.get_state()
        self._call_all("join", addresses, self._device, self._spec, weights, self._learner.get_state())
        self._is_connected = True

    def _call_all(self, method: str, *arguments: Any) -> list[Any]:
        """After a crash it replaces all replicas, and raises `Crash`."""
        pool = self._pool
        calls = {rank: pool.call(rank, method, *arguments) for rank in pool.indices}
        results, crashes = pool.gather(calls, stop_at_crash=True)
        if crashes:
            pool.replace(crashes, also=pool.indices)
            raise Crash
        return [results[rank] for rank in pool.indices]
