"""Greedy play, on environments and memory of its own."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from mappo_tf.algorithms.base import Clock, Decision, with_fixed_weights
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.state import State
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Episode, Observation, VecEnv
from mappo_tf.runtime.env_extras import HoldsUserEnvs


class GreedyActor(Protocol):
    """The part of an `Actor` that evaluation uses."""

    def initial_memory(self, size: int) -> Arrays: ...

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision: ...


class Evaluator(HoldsUserEnvs, Protocol):
    """Measures a run's weights in greedy episodes, at once or while training goes on.

    Its environments' persistent state is as the latest call or whole evaluation left it.
    """

    def begin(self, seed: int, weights: State | None = None) -> None:
        """Evaluate these weights, or else the current ones. The caller calls `results` before those change."""

    def results(self, wait: bool, should_stop: Callable[[], bool]) -> Iterator[list[Episode]]:
        """The evaluations that are ready, in the order in which they began. With `wait`, all of them."""

    def replay(self) -> bytes | None:
        """StarCraft II's replay of the evaluations, or None for any other environment."""


def play(
    env: VecEnv,
    actor: GreedyActor,
    episodes: int,
    seed: int,
    by_agent: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Episode]:
    """Play exactly `episodes` episodes, or return none if stopped. With `by_agent` each has every agent's return.

    Episode k is assigned in advance to environment k mod B. Taking the first that finish would favour short ones.
    """
    results: dict[int, Episode] = {}
    playing = list(range(env.size))  # the number of the episode in each environment
    returns = np.zeros((env.size, env.spec.n_agents))
    names = [f"return/{name}" for name in env.spec.names]
    observation = env.reset(seed)
    first = np.ones(env.size, bool)
    memory = actor.initial_memory(env.size)
    actor = with_fixed_weights(actor)
    while len(results) < episodes:
        if should_stop():
            return []
        action, memory, _ = actor.exploit(observation, first, memory)
        step = env.step(action)
        returns += step.reward
        for b, episode in step.episodes.items():
            if playing[b] < episodes:
                agent_returns = dict(zip(names, returns[b].tolist(), strict=True)) if by_agent else {}
                results[playing[b]] = episode | agent_returns
            playing[b] += env.size
        returns[step.done] = 0
        observation = step.observation
        first = step.done
    return [results[k] for k in range(episodes)]


class FirstLegalActor:
    """Takes the first legal action. It serves an environment that plays by itself, as with SMAC's baseline."""

    def initial_memory(self, size: int) -> Arrays:
        return {}

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        return self.exploit(observation, first, memory)

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        return Decision(observation.action_mask.argmax(axis=-1), memory, {})
