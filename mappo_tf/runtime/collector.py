"""Gathering experience from a batch of environments in this process."""

import contextlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mappo_tf.algorithms.base import Actor, Clock, with_fixed_weights
from mappo_tf.buffers.maps import AnyRollout
from mappo_tf.buffers.pixels import CompactObservations
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.state import State, Stateful, nest, unnest
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation, VecEnv
from mappo_tf.envs.faults import CannotResume

WORKERS_CHANGED = "the number of workers has changed"
"""Why a collector cannot carry on from the state of another kind of collector."""


class RolloutSource(Stateful, Protocol):
    """Where the loop gets its rollouts. Episodes run on from one to the next. `set_state` may raise `CannotResume`."""

    dropped: int
    """Episodes that were lost to crashes."""

    def collect(self, length: int, clock: Clock) -> AnyRollout: ...

    def collecting_ahead(self, length: int, clock: Clock) -> contextlib.AbstractContextManager[None]:
        """The loop updates inside this context. Meanwhile a collector may gather the next rollout, from `clock` on."""
        return contextlib.nullcontext()

    def restart(self, seed: int) -> None:
        """Abandon the episodes in progress."""

    def metrics(self) -> dict[str, float]:
        """The collector's own metrics for the latest rollout."""
        return {}


class Collector(RolloutSource):
    """Steps a batch of environments with an exploring actor, and records what happens as rollouts.

    `observation` is what `env.reset` returned. One of Ray's workers also gives the `indices` of its environments, and
    how many the whole run has. A rollout's pictures are compact: see `buffers.pixels`.
    """

    def __init__(
        self,
        env: VecEnv,
        observation: Observation,
        actor: Actor,
        seed: int,
        indices: range | None = None,
        total_envs: int | None = None,
    ) -> None:
        self._env = env
        self._actor = actor
        self._indices = indices or range(env.size)
        self._total_envs = total_envs or env.size
        self._compact = CompactObservations(env.spec).compact
        self.dropped = 0
        self._begin(observation, seed)

    def _begin(self, observation: Observation, seed: int) -> None:
        self._observation = observation
        self._first = np.ones(self._env.size, bool)
        self._memory = self._actor.initial_memory(self._env.size)
        self._streams = Streams.of(seed, "exploration", self._indices)

    def restart(self, seed: int) -> None:
        self._begin(self._env.reset(seed), seed)

    def collect(self, length: int, clock: Clock) -> Rollout:
        actor = with_fixed_weights(self._actor)
        observation = self._observation
        observations = [self._compact(observation)]
        firsts = [self._first]
        memories = [self._memory]
        decisions = []
        steps = []
        for _ in range(length):
            decision = actor.explore(observation, firsts[-1], memories[-1], self._streams, clock)
            step = self._env.step(decision.action)
            clock = clock._replace(steps=clock.steps + self._total_envs)  # a worker cannot count the others' episodes
            self.dropped += int(step.aborted.sum())
            decisions.append(decision)
            observation = step.observation
            observations.append(self._compact(observation))
            steps.append(step._replace(observation=observations[-1], final=self._compact(step.final)))
            firsts.append(step.done)
            memories.append(decision.memory)
        self._observation = observation
        self._first = firsts[-1]
        self._memory = memories[-1]
        agent_terminated, agent_truncated = np.stack([step.agent_ends for step in steps], axis=1)
        return Rollout(
            observation=Observation.join(observations, np.stack),
            first=np.stack(firsts),
            memory=_stack(memories),
            action=np.stack([decision.action for decision in decisions]),
            extras=_stack([decision.extras for decision in decisions]),
            reward=np.stack([step.reward for step in steps]),
            terminated=np.stack([step.terminated for step in steps]),
            truncated=np.stack([step.truncated for step in steps]),
            aborted=np.stack([step.aborted for step in steps]),
            agent_terminated=agent_terminated,
            agent_truncated=agent_truncated,
            final=Observation.join([step.final for step in steps], np.concatenate),
            episodes=[episode for step in steps for episode in step.episodes.values()],
        )

    def get_state(self) -> State:
        return {
            **nest("env", self._env.get_state()),
            **nest("observation", self._observation.as_dict()),
            **nest("memory", {name: np.asarray(array) for name, array in self._memory.items()}),
            "first": self._first,
            "streams": self._streams.states,
        }

    def set_state(self, state: State) -> None:
        if "streams" not in state:
            raise CannotResume(WORKERS_CHANGED)
        self._env.set_state(unnest("env", state))
        self._observation = Observation(**unnest("observation", state))
        self._memory = {name: state[f"memory/{name}"] for name in self._memory}
        self._first = state["first"]
        self._streams.states = state["streams"]


def _stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
