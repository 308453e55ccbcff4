"""Evaluating on workers of its own, while training goes on."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ray

from mappo_tf.config.sections import EvalConfig
from mappo_tf.core.state import State, Stateful
from mappo_tf.envs.base import Episode
from mappo_tf.envs.faults import Crash
from mappo_tf.runtime.cluster.actor_pool import ActorPool
from mappo_tf.runtime.cluster.messages import EnvCall, StateRef, join_persistent

POLL_SECONDS = 0.2
"""While waiting for a result, how often to look whether the run has been stopped."""


class RayEvaluator:
    """Runs one evaluation at a time, with the same episodes in the same environments as a run without workers has."""

    def __init__(self, pool: ActorPool, shares: Sequence[range], weights: Stateful, settings: EvalConfig) -> None:
        self._pool = pool
        self._weights = weights
        env_of_episode = [k % settings.size for k in range(settings.episodes)]
        self._episodes = [sum(env in share for env in env_of_episode) for share in shares]
        """How many episodes each worker plays."""
        self._queue: deque[tuple[int, StateRef]] = deque()
        """The seed and the weights of each evaluation. The first is being played."""
        self._calls: dict[int, ray.ObjectRef] = {}
        self._deadline = 0.0
        self._persistent: State = {}
        self._is_followed_by_call = False
        """If so, `_persistent` is newer than what the evaluation that is being played will report."""
        self.env_restarts = 0

    def begin(self, seed: int, weights: State | None = None) -> None:
        self._queue.append((seed, StateRef.put(weights or self._weights.get_state())))
        if len(self._queue) == 1:
            self._send(self._pool.indices)

    def results(self, wait: bool, should_stop: Callable[[], bool]) -> Iterator[list[Episode]]:
        pool = self._pool
        while self._queue and not should_stop():
            calls = list(self._calls.values())
            _, busy = ray.wait(calls, num_returns=len(calls), timeout=POLL_SECONDS if wait else 0)
            if busy and time.monotonic() < self._deadline:
                if wait:
                    continue
                return
            results, crashes = pool.gather(self._calls, seconds=0)
            pool.mark_healthy(results)
            if crashes:
                self._replace(crashes)
                continue
            if not self._is_followed_by_call:
                self._persistent = join_persistent(results.values())
            self._is_followed_by_call = False
            self._queue.popleft()
            if self._queue:
                self._send(pool.indices)
            self.env_restarts += sum(result.env_restarts for result in results.values())
            yield [episode for worker in pool.indices for episode in results[worker].episodes]

    def replay(self) -> bytes | None:
        if self._queue:  # the run was stopped, and the worker is still busy
            return None
        return self._pool.ask("replay", indices=[0])[0]

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """The call is made once the evaluation that is being played has ended."""
        pool = self._pool
        arrived: dict[int, Any] = {}
        while missing := [worker for worker in pool.indices if worker not in arrived]:
            calls = {worker: pool.call(worker, "call_envs", EnvCall(name, args, kwargs)) for worker in missing}
            results, crashes = pool.gather(calls)
            arrived |= results
            if crashes:
                self._replace(crashes)
        answers = [arrived[worker] for worker in pool.indices]
        self._persistent = join_persistent(answers)
        self._is_followed_by_call = bool(self._queue)
        pool.note_call(name, answers)
        self.env_restarts += sum(answer.env_restarts for answer in answers)
        return [result for answer in answers for result in answer.results]

    def get_persistent_state(self) -> State:
        return self._persistent

    def set_persistent_state(self, state: State) -> None:
        self._pool.ask("set_persistent_state", state)
        self._persistent = state

    def _replace(self, crashes: Mapping[int, Crash]) -> None:
        self._pool.replace(crashes)
        for worker in crashes:
            self._pool.call(worker, "set_persistent_state", self._persistent)
        if self._queue:
            self._send(list(crashes))

    def _send(self, workers: Sequence[int]) -> None:
        seed, weights = self._queue[0]
        for worker in workers:
            self._calls[worker] = self._pool.call(worker, "evaluate", self._episodes[worker], seed, weights)
        self._deadline = time.monotonic() + self._pool.timeout()
