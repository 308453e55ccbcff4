"""Asking an actor for more than its greedy action."""

from typing import Protocol, runtime_checkable

import numpy as np

from mappo_tf.algorithms.base import Actor, Decision
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation

IF_ILLEGAL = {"probabilities": 0.0, "q_values": -np.inf}
"""The kinds of preference, and what an illegal action is given. The highest is then always a legal action's."""


@runtime_checkable
class Samples(Protocol):
    """An actor that can draw from its policy outside training."""

    def sample(self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams) -> Decision: ...


@runtime_checkable
class HasPreferences(Protocol):
    """An actor that can show the probabilities or Q-values behind its actions."""

    def preferences(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Arrays:
        """`probabilities`, `q_values` or both, each `[B, N, A]` like the action mask."""


def preferences_of(actor: Actor, observation: Observation, first: np.ndarray, memory: Arrays) -> Arrays:
    """The actor's probabilities or Q-values, if it shows any. The row of an agent that is not acting is NaN."""
    if not isinstance(actor, HasPreferences):
        return {}
    mask = observation.action_mask
    preferences = {}
    for kind, values in actor.preferences(observation, first, memory).items():
        if kind not in IF_ILLEGAL or np.shape(values) != mask.shape:
            raise UserError(
                f"The actor's preferences include {kind!r}, of shape {np.shape(values)}. "
                f"Return {' or '.join(IF_ILLEGAL)}, with the action mask's shape: {mask.shape}."
            )
        values = np.where(mask, np.asarray(values, np.float32), IF_ILLEGAL[kind])
        preferences[kind] = np.where(observation.acting[..., None], values, np.nan)
    return preferences
