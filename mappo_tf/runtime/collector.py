"""Gathering experience from a batch of environments in this process."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mappo_tf.algorithms.base import Actor, Clock
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.state import State, Stateful, nest, unnest
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation, VecEnv
from mappo_tf.envs.faults import CannotResume


class Source(Stateful, Protocol):
    """Where the loop gets its rollouts. Episodes run on from one to the next. `set_state` may raise `CannotResume`."""

    dropped: int
    """Episodes that were lost to crashes."""

    @property
    def restarts(self) -> int:
        """How often a process has crashed and been replaced."""

    def collect(self, length: int, clock: Clock) -> Rollout: ...

    def restart(self, seed: int) -> None:
        """Abandon the episodes in progress."""

    def figures(self) -> dict[str, float]:
        """What to log of the latest rollout."""


class Collector:
    def __init__(
        self,
        env: VecEnv,
        observation: Observation,
        actor: Actor,
        seed: int,
        indices: range | None = None,
        among: int | None = None,
    ) -> None:
        """`observation` is what `env.reset` returned. A worker says which environments it has, and among how many."""
        self._env, self._actor = env, actor
        self._indices, self._among = indices or range(env.size), among or env.size
        self.dropped = 0
        self._begin(observation, seed)

    def _begin(self, observation: Observation, seed: int) -> None:
        self._observation = observation
        self._first = np.ones(self._env.size, bool)
        self._memory = self._actor.initial_memory(self._env.size)
        self._streams = Streams.of(seed, "exploration", self._indices)

    @property
    def restarts(self) -> int:
        return getattr(self._env, "restarts", 0)

    def figures(self) -> dict[str, float]:
        return {}

    def restart(self, seed: int) -> None:
        self._begin(self._env.reset(seed), seed)

    def collect(self, length: int, clock: Clock) -> Rollout:
        observations, firsts, memories = [self._observation], [self._first], [self._memory]
        decisions, steps = [], []
        for _ in range(length):
            decisions.append(self._actor.explore(observations[-1], firsts[-1], memories[-1], self._streams, clock))
            steps.append(self._env.step(decisions[-1].action))
            clock = clock._replace(steps=clock.steps + self._among)  # a worker cannot count the others' episodes
            self.dropped += int(steps[-1].aborted.sum())
            observations.append(steps[-1].observation)
            firsts.append(steps[-1].done)
            memories.append(decisions[-1].memory)
        self._observation, self._first, self._memory = observations[-1], firsts[-1], memories[-1]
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
            **nest("memory", self._memory),
            "first": self._first,
            "streams": self._streams.states,
        }

    def set_state(self, state: State) -> None:
        if "workers" in state:
            raise CannotResume("the number of workers has changed")
        if not state:
            raise CannotResume("the checkpoint was saved as the run failed")
        self._env.set_state(unnest("env", state))
        self._observation = Observation(**unnest("observation", state))
        self._memory = unnest("memory", state)
        self._first = state["first"]
        self._streams.states = state["streams"]


def _stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
