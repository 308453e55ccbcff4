"""The roles that the loop knows. An algorithm is a function from settings and an env's spec to one of each."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar, cast, runtime_checkable

import numpy as np

from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.errors import RunError
from mappo_tf.core.state import Stateful, Stateless
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation

T = TypeVar("T")

Shapes = Mapping[str, tuple[int, ...]]


class Diverged(RunError):
    """Learning has produced NaN or infinity. The message is a clause: "critic_loss is nan"."""


def check_finite(metrics: dict[str, float]) -> dict[str, float]:
    """Returns the metrics of a built-in update, or raises `Diverged` if any is NaN or infinite."""
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise Diverged(f"{name} is {value}")
    return metrics


class Clock(NamedTuple):
    """The experience so far, over all environments, which schedules follow. Episodes count between rollouts."""

    steps: int
    episodes: int


class Decision(NamedTuple):
    """What an actor returns for one step."""

    action: np.ndarray
    """[B, N, *spec.action_shape]."""
    memory: Arrays
    """[B, ...] arrays, to be handed back at the next step."""
    extras: Arrays
    """[B, ...] arrays for the learner, which are stored without being looked at."""


class Actor(Protocol):
    """Chooses the actions of B whole teams in one pass.

    It keeps nothing between calls. The caller holds its memory (the RNN state), and `first` ([B] bool) says where a new
    episode begins.
    """

    def initial_memory(self, size: int) -> Arrays: ...

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        """Act as in training."""

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        """Act greedily, on what the agents themselves can see: neither `state` nor `agent_state` is read."""


def with_fixed_weights(actor: T) -> T:
    """A faster form of the actor, if it has one, for a stretch of steps in which the weights do not change.

    The method is looked up on the actor's own class. One that is inherited, or forwarded by a wrapper, would return an
    actor that bypasses the subclass or the wrapper.
    """
    method = vars(type(actor)).get("with_fixed_weights")
    return method(actor) if method else actor


@runtime_checkable
class Exportable(Protocol):
    """An actor whose greedy step is a TensorFlow function."""

    greedy_memory_shapes: Shapes

    def greedy_step(self, inputs: Any, memory: Any) -> tuple[Any, Any, Any]:
        """What `exploit` computes, from and to tensors."""


class Buffer(Stateful, Protocol):
    """Takes in rollouts, and decides what the learner learns from and how often."""

    def add(self, rollout: Any) -> None:
        """A `Rollout`. Only the built-in buffers for several maps are given anything else."""

    def batches(self) -> Iterator[Any]:
        """What the learner should now learn from: perhaps nothing, perhaps many batches."""


class Learner(Stateful, Protocol):
    """Updates the weights. Its own state is its optimisers, target networks and counters."""

    @property
    def updates(self) -> int:
        """Gradient steps so far."""

    def update(self, batch: Any, clock: Clock) -> dict[str, float]:
        """Learn from one batch. `clock` counts the latest rollout. Returns metrics to log."""


class Algorithm(NamedTuple):
    """The parts that the loop drives. A builder makes them."""

    weights: Stateful
    actor: Actor
    buffer: Buffer
    learner: Learner
    figures: Callable[[Clock], dict[str, float]] = lambda clock: {}
    """Metrics to log after each rollout, whether or not it led to an update."""
    briefing: Stateful = Stateless()
    """What the actor reads in training beside the weights. It is saved, and sent to workers with them."""
    parts: Mapping[str, str] = MappingProxyType({})
    """The name of each part that `build` was given."""
    config: Any = None
    """The settings that `build` was given, which a user's builder may have changed."""
    actors_by_map: Mapping[str, Actor] = MappingProxyType({})
    """Where a run trains or evaluates on several maps, an actor for each. They all act by `weights`."""

    def lacks(self, acting_only: bool = False) -> str | None:
        """The first thing that a role should have and does not, such as `learner.updates`."""
        roles: dict[str, type] = {"weights": Stateful, "actor": Actor}
        if not acting_only:
            roles |= {"buffer": Buffer, "learner": Learner}
        for role, protocol in roles.items():
            for name in dir(protocol):
                if not name.startswith("_") and not hasattr(getattr(self, role), name):
                    return f"{role}.{name}"
        return None


class Deferred:
    """Stands in for a learner or a buffer, and makes it when it is first used.

    One builder then serves training and acting alike, a user's too. A program that only acts builds no optimiser,
    target network or replay.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        self.get = functools.cache(make)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.get(), name)


def defer(make: Callable[[], T]) -> T:
    return cast(T, Deferred(make))


def undeferred(part: T) -> T:
    return part.get() if isinstance(part, Deferred) else part
