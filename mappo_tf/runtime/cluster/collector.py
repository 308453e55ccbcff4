"""Gathering experience on Ray's workers."""

import warnings
from collections import deque
from collections.abc import Sequence

import ray

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.buffers.rollout import Rollout
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.faults import CannotResume
from mappo_tf.runtime.cluster.actor_pool import ActorPool
from mappo_tf.runtime.cluster.messages import RolloutRequest, RolloutResult, StateRef
from mappo_tf.runtime.collector import WORKERS_CHANGED


class RayCollector:
    """Joins the rollouts of Ray's workers, each of which has one of the `shares` of the environments.

    The workers are always exactly `lag` requests ahead. That bounds lag and memory, and a run repeats itself.
    Each rollout comes with its worker's state, so a checkpoint needs no worker's help. It holds the open requests too,
    under the name `orders`.
    """

    def __init__(self, pool: ActorPool, shares: Sequence[range], algorithm: Algorithm, lag: int, seed: int) -> None:
        self._pool = pool
        self._shares = shares
        self._algorithm = algorithm
        self._lag = lag
        self._seed = seed
        self._requests: deque[RolloutRequest] = deque()
        self._calls: list[deque[ray.ObjectRef]] = [deque() for _ in shares]
        """For each worker, a call for each of the open requests."""
        self._worker_states: list[State] = [{} for _ in shares]
        self._published: tuple[int, StateRef] | None = None
        """The weights that were last put into the object store, and the number of updates behind them."""
        self._latest_lag = 0
        self.env_restarts = 0
        self.dropped = 0

    def metrics(self) -> dict[str, float]:
        return {"policy_lag": self._latest_lag}

    def restart(self, seed: int) -> None:
        self._pool.ask("restart", seed)
        self._worker_states = [{} for _ in self._shares]

    def collect(self, length: int, clock: Clock) -> Rollout:
        steps = length * sum(len(share) for share in self._shares)
        briefing = StateRef.put(self._algorithm.briefing.get_state())
        while len(self._requests) <= self._lag:
            begins = clock._replace(steps=clock.steps + len(self._requests) * steps)
            self._submit(RolloutRequest(length, begins, clock.steps, self._current_weights(), briefing))

        results = self._receive(clock)
        request = self._requests.popleft()
        for calls in self._calls:
            calls.popleft()
        self._worker_states = [result.state for result in results]
        self._latest_lag = (clock.steps - request.weights_step) // steps
        self.env_restarts += sum(result.env_restarts for result in results)
        rollout = Rollout.join([result.rollout for result in results])
        self.dropped += int(rollout.aborted.sum())
        return rollout

    def get_state(self) -> State:
        state: State = {
            "orders": [[request.length, *request.clock, request.weights_step] for request in self._requests],
            "workers": len(self._shares),
        }
        for k, request in enumerate(self._requests):
            state |= nest(f"order {k}/weights", request.weights.get())
            state |= nest(f"order {k}/briefing", request.briefing.get())
        for worker, worker_state in enumerate(self._worker_states):
            state |= nest(f"worker {worker}", worker_state)
        return state

    def set_state(self, state: State) -> None:
        if state.get("workers") != len(self._shares):
            raise CannotResume(WORKERS_CHANGED)
        self._worker_states = [unnest(f"worker {worker}", state) for worker in self._pool.indices]
        for worker, worker_state in enumerate(self._worker_states):
            if worker_state:  # there is none before the first rollout
                self._pool.ask("set_state", worker_state, indices=[worker])
        for k, (length, steps, episodes, weights_step) in enumerate(state["orders"]):
            weights = StateRef.put(unnest(f"order {k}/weights", state))
            briefing = StateRef.put(unnest(f"order {k}/briefing", state))
            self._submit(RolloutRequest(length, Clock(steps, episodes), weights_step, weights, briefing))

    def _current_weights(self) -> StateRef:
        """The same reference until the next update, so that workers fetch only weights that are new."""
        updates = self._algorithm.learner.updates
        if self._published is None or self._published[0] != updates:
            self._published = (updates, StateRef.put(self._algorithm.weights.get_state()))
        return self._published[1]

    def _submit(self, request: RolloutRequest) -> None:
        self._requests.append(request)
        for worker, calls in enumerate(self._calls):
            calls.append(self._pool.call(worker, "collect", request))

    def _receive(self, clock: Clock) -> list[RolloutResult]:
        """Every worker's result for the oldest request. One that crashes is replaced, and begins new episodes."""
        pool = self._pool
        results: dict[int, RolloutResult] = {}
        lost: set[int] = set()
        while missing := [worker for worker in pool.indices if worker not in results]:
            arrived, crashes = pool.gather({worker: self._calls[worker][0] for worker in missing})
            results |= arrived
            pool.mark_healthy(arrived)
            lost.update(crashes)
            while crashes:
                pool.replace(crashes)
                seed = derive_seed(self._seed, "replacement", clock.steps, pool.restarts)
                ready, crashes = pool.gather({worker: pool.call(worker, "take_over", seed) for worker in crashes})
                for worker in ready:
                    self._calls[worker] = deque(pool.call(worker, "collect", request) for request in self._requests)
        if lost:
            dropped = sum(len(self._shares[worker]) for worker in lost)
            self.dropped += dropped
            warnings.warn(f"{dropped} episodes that were under way are dropped. Training goes on.", stacklevel=1)
        return [results[worker] for worker in pool.indices]
