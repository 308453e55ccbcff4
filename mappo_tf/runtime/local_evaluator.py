"""Evaluating in the trainer's own process."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.core.state import State
from mappo_tf.envs.base import Episode
from mappo_tf.runtime.env_extras import replay_of
from mappo_tf.runtime.maps import Envs, evaluate
from mappo_tf.runtime.user_envs import LocalEnvs


class LocalEvaluator:
    """Plays in this process, with the training's own actor, when it is asked for `results`."""

    def __init__(self, env: Envs, algorithm: Algorithm, trained_maps: Sequence[str], episodes: int) -> None:
        self._trained_maps = trained_maps
        self._episodes = episodes
        self._env = env
        self._algorithm = algorithm
        self._queue: deque[tuple[int, State | None]] = deque()
        self._user_envs = LocalEnvs(env)
        self._persistent: State = {}

    def begin(self, seed: int, weights: State | None = None) -> None:
        self._queue.append((seed, weights))

    def results(self, wait: bool, should_stop: Callable[[], bool]) -> Iterator[list[Episode]]:
        while self._queue:
            seed, weights = self._queue[0]
            episodes = self._play(seed, weights, should_stop)
            if not episodes:  # it was stopped
                return
            self._queue.popleft()
            self._persistent = self._user_envs.get_persistent_state()
            yield episodes

    def replay(self) -> bytes | None:
        return replay_of(self._env)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        results = self._user_envs.call(name, *args, **kwargs)
        self._persistent = self._user_envs.get_persistent_state()
        return results

    def get_persistent_state(self) -> State:
        return self._persistent

    def set_persistent_state(self, state: State) -> None:
        self._user_envs.set_persistent_state(state)
        self._persistent = state

    def _play(self, seed: int, weights: State | None, should_stop: Callable[[], bool]) -> list[Episode]:
        if weights is None:
            return evaluate(self._env, self._algorithm, self._trained_maps, self._episodes, seed, should_stop)
        current = self._algorithm.weights.get_state()
        self._algorithm.weights.set_state(weights)
        try:
            return self._play(seed, None, should_stop)
        finally:
            self._algorithm.weights.set_state(current)
