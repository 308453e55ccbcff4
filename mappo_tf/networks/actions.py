"""The kinds of action, in the three forms that they take.

An action is what the environment is given. A sample is `[..., parts]`: an index for each discrete part, then a number
for each continuous dimension. Features are what a network is shown of a sample, and are as wide as the action mask.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box, Space

from mappo_tf.envs import spaces
from mappo_tf.networks.distributions import masked_argmax, one_hots, split_parts


class DiscreteActions:
    """An action of one or more discrete parts. Scores, masks and features have a column for each option."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = sizes
        self.parts = len(sizes)
        self.part_of = np.repeat(np.arange(self.parts), sizes)
        """The part that each column belongs to."""
        self.first_options = np.concatenate([np.arange(size) == 0 for size in sizes])
        """True in the column of each part's first option."""

    def action(self, sample: tf.Tensor) -> tf.Tensor:
        return sample

    def sample_of(self, action: tf.Tensor) -> tf.Tensor:
        return tf.cast(action, tf.int32)

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        return one_hots(sample, self.sizes)

    def random(self, uniform: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        return self.best(uniform, legal)

    def best(self, scores: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        """The sample with the highest legal score in each part."""
        parts = zip(split_parts(scores, self.sizes), split_parts(legal, self.sizes), strict=True)
        return tf.stack([masked_argmax(part, mask) for part, mask in parts], axis=-1)

    def pick(self, scores: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        """`[..., parts]`: the score of each option that `sample` names."""
        return self.totals(scores * self.features(sample))

    def totals(self, x: tf.Tensor) -> tf.Tensor:
        """`[..., parts]`: the sum over each part's options."""
        return tf.stack([tf.reduce_sum(part, axis=-1) for part in split_parts(x, self.sizes)], axis=-1)


class ContinuousActions:
    """An action in a box. Samples and features are in units in which the box runs from −1 to 1."""

    def __init__(self, space: Box) -> None:
        self.parts = space.low.size
        self._centre, self._half_range = spaces.centre_and_reach(space)
        with np.errstate(over="ignore"):
            self._low = space.low.ravel().astype(np.float32)
            self._high = space.high.ravel().astype(np.float32)

    def action(self, sample: tf.Tensor) -> tf.Tensor:
        sample = tf.where(tf.math.is_finite(sample), sample, 0.0)  # the learner reports divergence, not the environment
        return tf.minimum(tf.maximum(self._centre + self._half_range * sample, self._low), self._high)

    def sample_of(self, action: tf.Tensor) -> tf.Tensor:
        return (action - self._centre) / self._half_range

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        return self.sample_of(self.action(sample))

    def random(self, uniform: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        return 2 * uniform - 1


class MixedActions:
    """An action with discrete parts and continuous dimensions. Its samples are floats, the indices too."""

    def __init__(self, discrete: DiscreteActions, continuous: ContinuousActions) -> None:
        self.discrete = discrete
        self.continuous = continuous
        self.parts = discrete.parts + continuous.parts

    def action(self, sample: tf.Tensor) -> tf.Tensor:
        indices, values = self._split(sample)
        return tf.concat([indices, self.continuous.action(values)], axis=-1)

    def sample_of(self, action: tf.Tensor) -> tf.Tensor:
        indices, values = self._split(action)
        return tf.concat([indices, self.continuous.sample_of(values)], axis=-1)

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        indices, values = self._split(sample)
        options = self.discrete.features(tf.cast(indices, tf.int32))
        return tf.concat([options, self.continuous.features(values)], axis=-1)

    def random(self, uniform: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        options = sum(self.discrete.sizes)
        indices = self.discrete.random(uniform[..., :options], legal[..., :options])
        values = self.continuous.random(uniform[..., options:], legal[..., options:])
        return tf.concat([tf.cast(indices, tf.float32), values], axis=-1)

    def _split(self, x: tf.Tensor) -> list[tf.Tensor]:
        return tf.split(x, [self.discrete.parts, self.continuous.parts], axis=-1)


def actions_of(space: Space[Any]) -> DiscreteActions | ContinuousActions | MixedActions:
    sizes, box = spaces.choices(space), spaces.continuous(space)
    if box is None:
        return DiscreteActions(sizes)
    return MixedActions(DiscreteActions(sizes), ContinuousActions(box)) if sizes else ContinuousActions(box)
