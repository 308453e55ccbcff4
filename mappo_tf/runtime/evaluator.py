"""Greedy play, on environments and memory of its own."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from mappo_tf.algorithms.base import Actor, Algorithm, Clock, Decision
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.state import State
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Episode, Observation, VecEnv
from mappo_tf.envs.starcraft.vec_env import StarCraftVecEnv


class Evaluator(Protocol):
    @property
    def restarts(self) -> int: ...

    def begin(self, seed: int, weights: State | None = None) -> None:
        """Measure these weights, or else those of this moment. `results` is called before they change."""

    def results(self, wait: bool, should_stop: Callable[[], bool]) -> Iterator[list[Episode]]:
        """The evaluations that are ready, in the order in which they began. With `wait`, all of them."""

    def replay(self) -> bytes | None:
        """The real game's recording of them."""


class LocalEvaluator:
    def __init__(self, env: VecEnv, algorithm: Algorithm, episodes: int) -> None:
        self._env, self._algorithm, self._episodes = env, algorithm, episodes
        self._queue: deque[tuple[int, State | None]] = deque()

    @property
    def restarts(self) -> int:
        return getattr(self._env, "restarts", 0)

    def begin(self, seed: int, weights: State | None = None) -> None:
        self._queue.append((seed, weights))

    def results(self, wait: bool, should_stop: Callable[[], bool]) -> Iterator[list[Episode]]:
        while self._queue and (episodes := self._play(*self._queue[0], should_stop)):
            self._queue.popleft()
            yield episodes

    def replay(self) -> bytes | None:
        return replay_of(self._env)

    def _play(self, seed: int, weights: State | None, should_stop: Callable[[], bool]) -> list[Episode]:
        if weights is None:
            return play(self._env, self._algorithm.actor, self._episodes, seed, should_stop=should_stop)
        current = self._algorithm.weights.get_state()
        self._algorithm.weights.set_state(weights)
        try:
            return self._play(seed, None, should_stop)
        finally:
            self._algorithm.weights.set_state(current)


def replay_of(env: VecEnv) -> bytes | None:
    return env.replay() if isinstance(env, StarCraftVecEnv) else None


def play(
    env: VecEnv,
    actor: Actor,
    episodes: int,
    seed: int,
    by_agent: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Episode]:
    """Exactly `episodes` episodes, or none if it is stopped. With `by_agent` each has every agent's return.

    Episode k is assigned in advance to environment k mod B. Taking the first that finish would favour short ones.
    """
    results: dict[int, Episode] = {}
    playing, returns = list(range(env.size)), np.zeros((env.size, env.spec.n_agents))
    names = [f"return/{name}" for name in env.spec.names]
    observation, first, memory = env.reset(seed), np.ones(env.size, bool), actor.initial_memory(env.size)
    while len(results) < episodes:
        if should_stop():
            return []
        action, memory, _ = actor.exploit(observation, first, memory)
        step = env.step(action)
        returns += step.reward
        for b, episode in step.episodes.items():
            if playing[b] < episodes:
                results[playing[b]] = episode | (dict(zip(names, returns[b].tolist(), strict=True)) if by_agent else {})
            playing[b] += env.size
        observation, first, returns[step.done] = step.observation, step.done, 0
    return [results[k] for k in range(episodes)]


class Bystander:
    """Takes the first legal action. It serves an environment that plays by itself, as with SMAC's baseline."""

    def initial_memory(self, size: int) -> Arrays:
        return {}

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        return self.exploit(observation, first, memory)

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        return Decision(observation.action_mask.argmax(axis=-1), memory, {})
