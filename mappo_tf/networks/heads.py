"""Action heads: from a network's outputs to a distribution, and from its samples to the environment's actions.

A sample is `[..., parts]`: an index for each discrete part, or a number for each continuous dimension.
"""

import math
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box, Space

from mappo_tf.envs import spaces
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

    def action(self, sample: tf.Tensor) -> tf.Tensor:
        """What the environment is given."""

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        """What a network is shown of it, as wide as the outputs."""


def head_for(space: Space[Any], parameters: Parameters, name: str) -> Head:
    return ContinuousHead(space, parameters, name) if isinstance(space, Box) else DiscreteHead(spaces.choices(space))


class DiscreteHead:
    def __init__(self, sizes: list[int]) -> None:
        self._sizes = sizes

    def __call__(self, outputs: tf.Tensor, action_mask: tf.Tensor) -> Distribution:
        return Categoricals(outputs, action_mask, self._sizes)

    def action(self, sample: tf.Tensor) -> tf.Tensor:
        return sample

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.one_hot(sample[..., part], size) for part, size in enumerate(self._sizes)], axis=-1)


class ContinuousHead:
    """Samples are in units in which the box runs from −1 to 1, and are clipped to it only on their way out.

    PPO's ratio is then that of a plain Gaussian, and the clipping is part of the environment.
    """

    def __init__(self, space: Box, parameters: Parameters, name: str) -> None:
        self._log_deviation = parameters.constant(f"{name}/log_deviation", np.zeros(space.low.size))
        self._centre, self._reach = spaces.centre_and_reach(space)
        with np.errstate(over="ignore"):
            self._bounds = [bound.ravel().astype(np.float32) for bound in (space.low, space.high)]

    def __call__(self, outputs: tf.Tensor, action_mask: tf.Tensor) -> Distribution:
        return Gaussian(outputs, tf.broadcast_to(self._log_deviation, outputs.shape))

    def action(self, sample: tf.Tensor) -> tf.Tensor:
        sample = tf.where(tf.math.is_finite(sample), sample, 0.0)  # the learner reports divergence, not the environment
        return tf.minimum(tf.maximum(self._centre + self._reach * sample, self._bounds[0]), self._bounds[1])

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        return (self.action(sample) - self._centre) / self._reach


class Categoricals:
    """One independent choice for each part of the action."""

    def __init__(self, logits: tf.Tensor, action_mask: tf.Tensor, sizes: list[int]) -> None:
        self._sizes = sizes
        self._parts = list(map(Categorical, self._split(logits), self._split(action_mask)))

    def mode(self) -> tf.Tensor:
        return tf.stack([part.mode() for part in self._parts], axis=-1)

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        return tf.stack(list(map(Categorical.sample, self._parts, self._split(uniform))), axis=-1)

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.add_n(list(map(Categorical.log_prob, self._parts, tf.unstack(tf.cast(sample, tf.int32), axis=-1))))

    def entropy(self) -> tf.Tensor:
        return tf.add_n([part.entropy() for part in self._parts])

    def _split(self, x: tf.Tensor) -> list[tf.Tensor]:
        return tf.split(x, self._sizes, axis=-1) if self._sizes[1:] else [x]


class Gaussian:
    def __init__(self, mean: tf.Tensor, log_deviation: tf.Tensor) -> None:
        self._mean, self._log_deviation = mean, log_deviation

    def mode(self) -> tf.Tensor:
        return self._mean

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        return self._mean + tf.exp(self._log_deviation) * math.sqrt(2) * tf.math.erfinv(2 * uniform - 1)

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        z = (sample - self._mean) * tf.exp(-self._log_deviation)
        return -tf.reduce_sum(tf.square(z) / 2 + self._log_deviation + math.log(2 * math.pi) / 2, axis=-1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._log_deviation + math.log(2 * math.pi * math.e) / 2, axis=-1)
