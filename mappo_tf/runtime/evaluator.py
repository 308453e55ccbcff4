"""Greedy play, on environments and memory of its own."""

import numpy as np

from mappo_tf.algorithms.base import Actor, Clock, Decision
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Episode, Observation, VecEnv


def play(env: VecEnv, actor: Actor, episodes: int, seed: int, by_agent: bool = False) -> list[Episode]:
    """Play exactly `episodes` episodes. With `by_agent` each has every agent's return, even where they are equal.

    Episode k is assigned in advance to environment k mod B. Taking the first that finish would favour short ones.
    """
    results: dict[int, Episode] = {}
    playing, returns = list(range(env.size)), np.zeros((env.size, env.spec.n_agents))
    names = [f"return/{name}" for name in env.spec.names]
    observation, first, memory = env.reset(seed), np.ones(env.size, bool), actor.initial_memory(env.size)
    while len(results) < episodes:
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
