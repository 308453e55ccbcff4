"""Evaluating on workers of its own, while training goes on."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import ray

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.settings import EvalConfig
from mappo_tf.core.state import State
from mappo_tf.envs.base import Episode
from mappo_tf.runtime.cluster.actor_pool import Crew
from mappo_tf.runtime.cluster.workers import Parcel


class RayEvaluator:
    """One evaluation at a time, with the same episodes in the same environments as a run without workers has."""

    def __init__(self, crew: Crew, shares: Sequence[range], algorithm: Algorithm, config: EvalConfig) -> None:
        self._crew, self._algorithm = crew, algorithm
        self._episodes = [sum(k % config.size in share for k in range(config.episodes)) for share in shares]
        self._queue: deque[tuple[int, Parcel]] = deque()
        self._calls: dict[int, ray.ObjectRef] = {}
        self._env_restarts = 0

    @property
    def restarts(self) -> int:
        return self._crew.restarts + self._env_restarts

    def begin(self, seed: int, weights: State | None = None) -> None:
        self._queue.append((seed, Parcel.of(weights or self._algorithm.weights.get_state())))
        if len(self._queue) == 1:
            self._send(self._crew.everyone)

    def results(self, wait: bool, should_stop: Callable[[], bool]) -> Iterator[list[Episode]]:
        crew = self._crew
        while self._queue and not should_stop():
            _, busy = ray.wait(list(self._calls.values()), num_returns=len(self._calls), timeout=0.2 * wait)
            if busy and time.monotonic() < self._deadline:
                if wait:
                    continue
                return
            answers, crashes = crew.gather(self._calls, seconds=0)
            crew.delivered(answers)
            if crashes:
                crew.replace(crashes)
                self._send(list(crashes))
                continue
            self._queue.popleft()
            if self._queue:
                self._send(crew.everyone)
            self._env_restarts += sum(restarts for _, restarts in answers.values())
            yield [episode for w in crew.everyone for episode in answers[w][0]]

    def replay(self) -> bytes | None:
        return None if self._queue else self._crew.ask("replay", who=[0])[0]

    def _send(self, who: Sequence[int]) -> None:
        self._calls |= {w: self._crew.call(w, "evaluate", self._episodes[w], *self._queue[0]) for w in who}
        self._deadline = time.monotonic() + self._crew.patience()
