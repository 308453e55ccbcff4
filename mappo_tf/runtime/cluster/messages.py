"""What the trainer and Ray's workers send each other."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import ray

from mappo_tf.algorithms.base import Clock
from mappo_tf.buffers.maps import AnyRollout
from mappo_tf.core.state import State
from mappo_tf.envs.base import Episode


class StateRef(NamedTuple):
    """State in Ray's object store. Ray would fetch a bare reference for every call, but leaves one in a tuple alone."""

    reference: ray.ObjectRef

    @classmethod
    def put(cls, state: State) -> Self:
        return cls(ray.put(state))

    def get(self) -> State:
        return ray.get(self.reference)


class RolloutRequest(NamedTuple):
    """Asks every worker for one rollout."""

    length: int
    clock: Clock
    """At the rollout's first step."""
    weights_step: int
    """The step that training had reached with these weights."""
    weights: StateRef
    briefing: StateRef


class RolloutResult(NamedTuple):
    """One worker's answer to a `RolloutRequest`."""

    rollout: AnyRollout
    state: State
    """The state of the worker's collector after the rollout."""
    env_restarts: int
    """How often its environments' own processes were restarted meanwhile."""
    persistent: State
    """What its environments keep between episodes."""


class EvaluationResult(NamedTuple):
    """One worker's share of an evaluation."""

    episodes: list[Episode]
    env_restarts: int
    persistent: State


class EnvCall(NamedTuple):
    """Asks a worker to call a method of each of its environments."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class EnvCallResult(NamedTuple):
    """One worker's answer to an `EnvCall`, with what that has changed."""

    results: list[Any]
    state: State
    """The state of the worker's collector, if it has one."""
    env_restarts: int
    persistent: State


def join_persistent(answers: Iterable[RolloutResult | EvaluationResult | EnvCallResult]) -> State:
    """Merge the workers' persistent states. Entries are named by the environment's index in the run, so none clash."""
    return {name: value for answer in answers for name, value in answer.persistent.items()}
