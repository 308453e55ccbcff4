"""Gathering experience on Ray's workers."""

import warnings
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import ray

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.buffers.rollout import Rollout
from mappo_tf.config.settings import Config
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.faults import CannotResume
from mappo_tf.runtime.cluster.actor_pool import Crew
from mappo_tf.runtime.cluster.workers import Parcel

Answer = tuple[Rollout, State, int]


class Order(NamedTuple):
    """For one rollout from every worker."""

    length: int
    clock: Clock
    given_at: int
    """The step of its weights."""
    weights: Parcel
    briefing: Parcel


class RayCollector:
    """The workers are always exactly `ray.lag` orders ahead. That bounds lag and memory, and a run repeats itself.

    Each rollout comes with its worker's state, so a checkpoint needs no worker's help, and holds the open orders.
    """

    def __init__(self, crew: Crew, shares: Sequence[range], algorithm: Algorithm, config: Config) -> None:
        self._crew, self._shares, self._algorithm, self._config = crew, shares, algorithm, config
        self._orders: deque[Order] = deque()
        self._calls: list[deque[ray.ObjectRef]] = [deque() for _ in shares]
        self._states: list[State] = [{} for _ in shares]
        self._published: tuple[int, Parcel] | None = None
        self._env_restarts = self._lag = self.dropped = 0

    @property
    def restarts(self) -> int:
        return self._crew.restarts + self._env_restarts

    def figures(self) -> dict[str, float]:
        return {"policy_lag": self._lag}

    def restart(self, seed: int) -> None:
        self._crew.ask("restart", seed)
        self._states = [{} for _ in self._shares]

    def collect(self, length: int, clock: Clock) -> Rollout:
        steps, briefing = length * self._config.envs, Parcel.of(self._algorithm.briefing.get_state())
        while len(self._orders) <= self._config.ray.lag:
            begins = clock._replace(steps=clock.steps + len(self._orders) * steps)
            self._give(Order(length, begins, clock.steps, self._weights(), briefing))
        rollouts, self._states, restarts = map(list, zip(*self._receive(clock), strict=True))
        self._env_restarts += sum(restarts)
        self._lag = (clock.steps - self._orders.popleft().given_at) // steps
        for calls in self._calls:
            calls.popleft()
        rollout = Rollout.join(rollouts)
        self.dropped += int(rollout.aborted.sum())
        return rollout

    def get_state(self) -> State:
        state: State = {"orders": [[order.length, *order.clock, order.given_at] for order in self._orders]}
        for k, order in enumerate(self._orders):
            state |= nest(f"order {k}/weights", order.weights.open())
            state |= nest(f"order {k}/briefing", order.briefing.open())
        for w, theirs in enumerate(self._states):
            state |= nest(f"worker {w}", theirs)
        return state | {"workers": len(self._shares)}

    def set_state(self, state: State) -> None:
        if state.get("workers") != len(self._shares):
            failed = "the checkpoint was saved as the run failed"
            raise CannotResume("the number of workers has changed" if state else failed)
        self._states = [unnest(f"worker {w}", state) for w in self._crew.everyone]
        for w, theirs in enumerate(self._states):
            if theirs:  # there is none before the first rollout
                self._crew.ask("set_state", theirs, who=[w])
        for k, (length, steps, episodes, given_at) in enumerate(state["orders"]):
            parcels = (Parcel.of(unnest(f"order {k}/{part}", state)) for part in ("weights", "briefing"))
            self._give(Order(length, Clock(steps, episodes), given_at, *parcels))

    def _weights(self) -> Parcel:
        version = self._algorithm.learner.updates
        if self._published is None or self._published[0] != version:
            self._published = version, Parcel.of(self._algorithm.weights.get_state())
        return self._published[1]

    def _give(self, order: Order) -> None:
        self._orders.append(order)
        for w, calls in enumerate(self._calls):
            calls.append(self._send(w, order))

    def _send(self, w: int, order: Order) -> ray.ObjectRef:
        return self._crew.call(w, "collect", order.length, order.clock, order.weights, order.briefing)

    def _receive(self, clock: Clock) -> list[Answer]:
        """Everyone's answer to the oldest order. A replacement fills it with new episodes."""
        crew, answers, lost = self._crew, dict[int, Answer](), set[int]()
        while missing := [w for w in crew.everyone if w not in answers]:
            new, crashes = crew.gather({w: self._calls[w][0] for w in missing})
            answers |= new
            crew.delivered(new)
            lost.update(crashes)
            while crashes:
                crew.replace(crashes)
                seed = derive_seed(self._config.seed, "replacement", clock.steps, crew.restarts)
                ready, crashes = crew.gather({w: crew.call(w, "take_over", seed) for w in crashes})
                for w in ready:
                    self._calls[w] = deque(self._send(w, order) for order in self._orders)
        if dropped := sum(len(self._shares[w]) for w in lost):
            self.dropped += dropped
            warnings.warn(f"{dropped} episodes that were under way are dropped. Training goes on.", stacklevel=1)
        return [answers[w] for w in crew.everyone]
