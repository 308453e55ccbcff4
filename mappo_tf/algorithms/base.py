"""The roles that the loop knows. An algorithm is a function from settings and an env's spec to one of each."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.errors import RunError
from mappo_tf.core.state import Stateful, Stateless
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation

Shapes = Mapping[str, tuple[int, ...]]


class Diverged(RunError):
    """Learning has produced NaN or infinity. The message is a clause: "critic_loss is nan"."""


def check_finite(figures: dict[str, float]) -> dict[str, float]:
    """For the metrics of a built-in update, all of which are finite while it works."""
    for name, value in figures.items():
        if not math.isfinite(value):
            raise Diverged(f"{name} is {value}")
    return figures


class Clock(NamedTuple):
    """The experience so far, over all environments, which schedules follow. Episodes count between rollouts."""

    steps: int
    episodes: int


class Decision(NamedTuple):
    action: np.ndarray
    """[B, N, *spec.action_shape]."""
    memory: Arrays
    """[B, ...] arrays, to be handed back at the next step."""
    extras: Arrays
    """[B, ...] arrays for the learner, which are stored without being looked at."""


class Actor(Protocol):
    """Acts for whole teams in one pass. It keeps nothing between calls: `first` ([B] bool) says when to forget."""

    def initial_memory(self, size: int) -> Arrays: ...

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        """Act as in training."""

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        """Act greedily, on what the agents themselves can see: neither state is read."""


class GreedyGraph(NamedTuple):
    """An actor that has one, as `greedy_graph`, can be exported."""

    step: Callable[[Any, Any], tuple[Any, Any, Any]]
    """What `exploit` computes, from tensors: the agents' own inputs and their memory."""
    memory_shapes: Shapes


def merged(policies: Iterable[Shapes]) -> Shapes:
    return {name: shape for shapes in policies for name, shape in shapes.items()}


def blank_memory(shapes: Shapes, size: int) -> Arrays:
    return {name: np.zeros((size, *shape), np.float32) for name, shape in shapes.items()}


class Buffer(Stateful, Protocol):
    def add(self, rollout: Rollout) -> None: ...

    def batches(self) -> Iterator[Any]:
        """What the learner should now learn from: perhaps nothing, perhaps many batches."""


class Learner(Stateful, Protocol):
    """Its state is all that it needs beside the weights: optimisers, normalisers and counters."""

    @property
    def updates(self) -> int:
        """Gradient steps so far."""

    def update(self, batch: Any, clock: Clock) -> dict[str, float]:
        """Learn from one batch. `clock` counts the latest rollout. Returns figures to log."""


class Algorithm(NamedTuple):
    weights: Stateful
    actor: Actor
    buffer: Buffer
    learner: Learner
    figures: Callable[[Clock], dict[str, float]] = lambda clock: {}
    """What to log after each rollout, whether or not it led to an update."""
    briefing: Stateful = Stateless()
    """What the actor reads in training beside the weights. It is saved, and sent to workers with them."""

    def lacks(self) -> str | None:
        """The first thing that a role should have and does not, such as `learner.updates`."""
        for role, protocol in {"weights": Stateful, "actor": Actor, "buffer": Buffer, "learner": Learner}.items():
            for name in dir(protocol):
                if not name.startswith("_") and not hasattr(getattr(self, role), name):
                    return f"{role}.{name}"
        return None
