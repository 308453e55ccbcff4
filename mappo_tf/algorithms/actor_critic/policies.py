"""What an actor's outputs mean. The caller draws all noise: uniform in (0, 1), and as wide as the action mask."""

from typing import Protocol

import tensorflow as tf

from mappo_tf.config.off_policy import NoiseConfig, SacConfig
from mappo_tf.networks.actions import Choices
from mappo_tf.networks.categorical import ILLEGAL, gumbel
from mappo_tf.networks.heads import Categoricals, Gaussian, normal

LOG_DEVIATIONS = -20.0, 2.0


class Policy(Protocol):
    outputs: tf.Tensor
    """The logits, or the means before tanh."""

    def mode(self) -> tf.Tensor: ...

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        """For exploring."""

    def smoothed(self, uniform: tf.Tensor) -> tf.Tensor:
        """A sample for the critic's target."""

    def relaxed(self, uniform: tf.Tensor) -> tf.Tensor:
        """The features of a sample, through which a critic's gradient reaches the actor."""


class Discrete(Categoricals):
    def __init__(self, logits: tf.Tensor, action_mask: tf.Tensor, choices: Choices) -> None:
        super().__init__(logits, action_mask, choices)
        self.outputs, self._legal = logits, action_mask

    def smoothed(self, uniform: tf.Tensor) -> tf.Tensor:
        return self.sample(uniform)

    def relaxed(self, uniform: tf.Tensor) -> tf.Tensor:
        """Straight-through Gumbel-softmax at temperature 1: one-hots, with the gradient of their softmax."""
        scores = tf.where(self._legal, self.outputs + gumbel(uniform), ILLEGAL)
        soft = tf.concat([tf.nn.softmax(part) for part in self._choices.split(scores)], axis=-1)
        return self._choices.features(self.sample(uniform)) + (soft - tf.stop_gradient(soft))

    def surprise(self, uniform: tf.Tensor) -> tf.Tensor:
        """−log π, here in expectation, and averaged over the parts."""
        return self.entropy() / self._choices.parts

    def target_entropy(self, config: SacConfig) -> tf.Tensor:
        """Only legal options count, or it could be out of reach."""
        options = self._choices.totals(tf.cast(self._legal, tf.float32))
        return config.discrete_entropy * tf.reduce_mean(tf.math.log(options), axis=-1)


class Deterministic:
    def __init__(self, outputs: tf.Tensor, noise: NoiseConfig) -> None:
        self.outputs, self._mode, self._noise = outputs, tf.tanh(outputs), noise

    def mode(self) -> tf.Tensor:
        return self._mode

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        return _within(self._mode + self._noise.explore * normal(uniform), 1.0)

    def smoothed(self, uniform: tf.Tensor) -> tf.Tensor:
        return _within(self._mode + _within(self._noise.target * normal(uniform), self._noise.target_clip), 1.0)

    def relaxed(self, uniform: tf.Tensor) -> tf.Tensor:
        return self._mode


class SquashedGaussian:
    """tanh x, where x is Gaussian. The outputs are its means, then its log-deviations."""

    def __init__(self, outputs: tf.Tensor) -> None:
        self.outputs, log_deviation = tf.split(outputs, 2, axis=-1)
        self._gaussian = Gaussian(self.outputs, tf.clip_by_value(log_deviation, *LOG_DEVIATIONS))

    def mode(self) -> tf.Tensor:
        return tf.tanh(self.outputs)

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        return tf.tanh(self._gaussian.sample(uniform))

    smoothed = relaxed = sample

    def surprise(self, uniform: tf.Tensor) -> tf.Tensor:
        """−log π of the sample that this noise gives."""
        unsquashed = self._gaussian.entropy() + tf.reduce_sum(tf.square(normal(uniform)) - 1, axis=-1) / 2
        return unsquashed + tf.reduce_sum(tf.math.log(1 - tf.square(self.sample(uniform)) + 1e-6), axis=-1)

    def target_entropy(self, config: SacConfig) -> tf.Tensor:
        return tf.constant(config.continuous_entropy * self.outputs.shape[-1])


def _within(x: tf.Tensor, limit: float) -> tf.Tensor:
    return tf.clip_by_value(x, -limit, limit)
