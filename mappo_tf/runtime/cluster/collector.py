"""Gathering experience on Ray's workers."""

import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.buffers.maps import AnyRollout
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.faults import CannotResume, Crash
from mappo_tf.runtime.cluster.actor_pool import ActorPool
from mappo_tf.runtime.cluster.messages import EnvCall, RolloutRequest, StateRef, join_persistent
from mappo_tf.runtime.collector import WORKERS_CHANGED, RolloutSource


class RayCollector(RolloutSource):
    """Joins the rollouts of Ray's workers, whose numbers of environments are the `shares`.

    The workers are always exactly `lag` requests ahead. That bounds lag and memory, and keeps a run reproducible.
    Each rollout comes with its worker's state, so a checkpoint needs no worker's help. It holds the open requests too,
    under the name `orders`. A `call` reaches the environments after those requests, so the states that it leaves
    are kept with the last of them.
    """

    def __init__(self, pool: ActorPool, shares: Sequence[int], algorithm: Algorithm, lag: int, seed: int) -> None:
        self._pool = pool
        self._shares = shares
        self._algorithm = algorithm
        self._lag = lag
        self._seed = seed
        self._requests: deque[RolloutRequest] = deque()
        self._calls: list[deque[ray.ObjectRef]] = [deque() for _ in shares]
        """For each worker, a call for each of the open requests."""
        self._worker_states: list[State] = [{} for _ in shares]
        self._after_calls: deque[dict[int, State]] = deque()
        """For each open request, the workers' states after any calls that follow it."""
        self._persistent: State = {}
        """The latest that is known of what the environments keep between episodes."""
        self._steps = 0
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
        self._requests.clear()
        self._after_calls.clear()
        self._calls = [deque() for _ in self._shares]

    def collect(self, length: int, clock: Clock) -> AnyRollout:
        self._steps = clock.steps
        steps = length * sum(self._shares)
        briefing = StateRef.put(self._algorithm.briefing.get_state())
        while len(self._requests) <= self._lag:
            begins = clock._replace(steps=clock.steps + len(self._requests) * steps)
            self._submit(RolloutRequest(length, begins, clock.steps, self._current_weights(), briefing))

        results = self._gather(lambda worker: self._calls[worker][0], is_rollout=True)
        if not any(self._after_calls):
            self._persistent = join_persistent(results)
        after_calls = self._after_calls.popleft()
        request = self._requests.popleft()
        for calls in self._calls:
            calls.popleft()
        self._worker_states = [after_calls.get(worker, result.state) for worker, result in enumerate(results)]
        self._latest_lag = (clock.steps - request.weights_step) // steps
        self.env_restarts += sum(result.env_restarts for result in results)
        rollout = results[0].rollout.join([result.rollout for result in results])
        self.dropped += int(rollout.aborted.sum())
        return rollout

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        answers = self._gather(lambda worker: self._pool.call(worker, "call_envs", EnvCall(name, args, kwargs)))
        states = [answer.state for answer in answers]
        if self._requests:
            self._after_calls[-1] = dict(enumerate(states))
        else:
            self._worker_states = states
        self._persistent = join_persistent(answers)
        self._pool.note_call(name, answers)
        self.env_restarts += sum(answer.env_restarts for answer in answers)
        return [result for answer in answers for result in answer.results]

    def get_persistent_state(self) -> State:
        return self._persistent

    def set_persistent_state(self, state: State) -> None:
        self._pool.ask("set_persistent_state", state)
        self._persistent = state

    def get_state(self) -> State:
        state: State = {
            "orders": [[request.length, *request.clock, request.weights_step] for request in self._requests],
            "workers": len(self._shares),
        }
        for k, request in enumerate(self._requests):
            state |= nest(f"order {k}/weights", request.weights.get())
            state |= nest(f"order {k}/briefing", request.briefing.get())
            for worker, worker_state in self._after_calls[k].items():
                state |= nest(f"order {k}/worker {worker}", worker_state)
        for worker, worker_state in enumerate(self._worker_states):
            state |= nest(f"worker {worker}", worker_state)
        return state

    def set_state(self, state: State) -> None:
        if state.get("workers") != len(self._shares):
            raise CannotResume(WORKERS_CHANGED)
        restored = self._restore_workers(state)  # none has a state before the first rollout
        self._worker_states = [restored.get(worker, {}) for worker in self._pool.indices]
        for k, (length, steps, episodes, weights_step) in enumerate(state["orders"]):
            weights = StateRef.put(unnest(f"order {k}/weights", state))
            briefing = StateRef.put(unnest(f"order {k}/briefing", state))
            self._submit(RolloutRequest(length, Clock(steps, episodes), weights_step, weights, briefing))
            self._after_calls[k] = self._restore_workers(unnest(f"order {k}", state))

    def _restore_workers(self, state: State) -> dict[int, State]:
        """Give each worker its part of `state`, if it has one, and return those parts."""
        parts = {worker: part for worker in self._pool.indices if (part := unnest(f"worker {worker}", state))}
        for worker, part in parts.items():
            self._pool.ask("set_state", part, indices=[worker])
        return parts

    def _current_weights(self) -> StateRef:
        """The same reference until the next update, so that workers fetch only weights that are new."""
        updates = self._algorithm.learner.updates
        if self._published is None or self._published[0] != updates:
            self._published = (updates, StateRef.put(self._algorithm.weights.get_state()))
        return self._published[1]

    def _submit(self, request: RolloutRequest) -> None:
        self._requests.append(request)
        self._after_calls.append({})
        for worker, calls in enumerate(self._calls):
            calls.append(self._pool.call(worker, "collect", request))

    def _gather(self, call_of: Callable[[int], ray.ObjectRef], is_rollout: bool = False) -> list[Any]:
        """Every worker's result. One that crashes is replaced, begins new episodes, and is asked again."""
        pool = self._pool
        results: dict[int, Any] = {}
        lost: set[int] = set()
        while missing := [worker for worker in pool.indices if worker not in results]:
            rollouts = 1 if is_rollout else 1 + len(self._requests)  # another call waits for the open requests
            arrived, crashes = pool.gather({worker: call_of(worker) for worker in missing}, rollouts * pool.timeout())
            results |= arrived
            if is_rollout:
                pool.mark_healthy(arrived)
            lost.update(crashes)
            self._replace(crashes)
        if lost:
            dropped = sum(self._shares[worker] for worker in lost)
            self.dropped += dropped
            warnings.warn(f"{dropped} episodes that were under way are dropped. Training goes on.", stacklevel=1)
        return [results[worker] for worker in pool.indices]

    def _replace(self, crashes: Mapping[int, Crash]) -> None:
        pool = self._pool
        while crashes:
            pool.replace(crashes)
            seed = derive_seed(self._seed, "replacement", self._steps, pool.restarts)
            calls = {worker: pool.call(worker, "take_over", seed, self._persistent) for worker in crashes}
            ready, crashes = pool.gather(calls)
            for worker in ready:
                self._calls[worker] = deque(pool.call(worker, "collect", request) for request in self._requests)
                for states in self._after_calls:
                    states.pop(worker, None)
