"""Action heads: from a network's outputs to a distribution over samples (see `actions`)."""

import math
from typing import Protocol

import numpy as np
import tensorflow as tf

from mappo_tf.networks.actions import Choices, Interval
from mappo_tf.networks.categorical import Categorical
from mappo_tf.networks.parameters import Parameters


class Distribution(Protocol):
    def mode(self) -> tf.Tensor: ...

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        """From noise in (0, 1), shaped like the network's outputs."""

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor: ...

    def entropy(self) -> tf.Tensor: ...


class Head(Protocol):
    def __call__(self, outputs: tf.Tensor, action_mask: tf.Tensor) -> Distribution: ...


def head_for(actions: Choices | Interval, parameters: Parameters, name: str) -> Head:
    """Continuous samples are clipped to their box only on their way out.

    PPO's ratio is then that of a plain Gaussian, and the clipping is part of the environment.
    """
    if isinstance(actions, Choices):
        return lambda outputs, action_mask: Categoricals(outputs, action_mask, actions)
    log_deviation = parameters.constant(f"{name}/log_deviation", np.zeros(actions.parts))
    return lambda outputs, action_mask: Gaussian(outputs, tf.broadcast_to(log_deviation, tf.shape(outputs)))


class Categoricals:
    """One independent choice for each part of the action."""

    def __init__(
        self, logits: tf.Tensor, action_mask: tf.Tensor, choices: Choices, epsilon: tf.Tensor | None = None
    ) -> None:
        self._choices = choices
        parts = zip(choices.split(logits), choices.split(action_mask), strict=True)
        self._parts = [Categorical(*part, epsilon) for part in parts]

    def mode(self) -> tf.Tensor:
        return tf.stack([part.mode() for part in self._parts], axis=-1)

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        return tf.stack(list(map(Categorical.sample, self._parts, self._choices.split(uniform))), axis=-1)

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.add_n(list(map(Categorical.log_prob, self._parts, tf.unstack(tf.cast(sample, tf.int32), axis=-1))))

    def entropy(self) -> tf.Tensor:
        return tf.add_n([part.entropy() for part in self._parts])

    def probabilities(self) -> tf.Tensor:
        """Of every option of every part."""
        return tf.exp(tf.concat([part.log_probs for part in self._parts], axis=-1))


class Gaussian:
    def __init__(self, mean: tf.Tensor, log_deviation: tf.Tensor) -> None:
        self._mean, self._log_deviation = mean, log_deviation

    def mode(self) -> tf.Tensor:
        return self._mean

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        return self._mean + tf.exp(self._log_deviation) * normal(uniform)

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        z = (sample - self._mean) * tf.exp(-self._log_deviation)
        return -tf.reduce_sum(tf.square(z) / 2 + self._log_deviation + math.log(2 * math.pi) / 2, axis=-1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._log_deviation + math.log(2 * math.pi * math.e) / 2, axis=-1)


def normal(uniform: tf.Tensor) -> tf.Tensor:
    return math.sqrt(2) * tf.math.erfinv(2 * uniform - 1)
