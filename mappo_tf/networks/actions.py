"""The two kinds of action, in the three forms that they take.

An action is what the environment is given. A sample is `[..., parts]`: an index for each discrete part, or a number
for each continuous dimension. Features are what a network is shown of a sample, and are as wide as the action mask.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box, Space

from mappo_tf.envs import spaces
from mappo_tf.networks.categorical import best


class Choices:
    """Discrete parts. Scores, masks and features have a column for each option of each part."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes, self.parts = sizes, len(sizes)
        self.part_of = np.repeat(np.arange(self.parts), sizes)
        """For each column."""
        self.first_options = np.concatenate([np.arange(size) == 0 for size in sizes])

    def action(self, sample: tf.Tensor) -> tf.Tensor:
        return sample

    def sample_of(self, action: tf.Tensor) -> tf.Tensor:
        return tf.cast(action, tf.int32)

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.one_hot(sample[..., part], size) for part, size in enumerate(self.sizes)], axis=-1)

    def random(self, uniform: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        return self.best(uniform, legal)

    def best(self, scores: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        """The sample with the highest legal score in each part."""
        return tf.stack(list(map(best, self.split(scores), self.split(legal))), axis=-1)

    def pick(self, scores: tf.Tensor, sample: tf.Tensor) -> tf.Tensor:
        """`[..., parts]`: the score of each option that `sample` names."""
        return self.totals(scores * self.features(sample))

    def totals(self, x: tf.Tensor) -> tf.Tensor:
        """`[..., parts]`: the sum over each part's options."""
        return tf.stack([tf.reduce_sum(part, axis=-1) for part in self.split(x)], axis=-1)

    def split(self, x: tf.Tensor) -> list[tf.Tensor]:
        return tf.split(x, self.sizes, axis=-1) if self.parts > 1 else [x]


class Interval:
    """Continuous dimensions. Samples and features are in units in which the box runs from −1 to 1."""

    def __init__(self, space: Box) -> None:
        self.parts = space.low.size
        self._centre, self._reach = spaces.centre_and_reach(space)
        with np.errstate(over="ignore"):
            self._bounds = [bound.ravel().astype(np.float32) for bound in (space.low, space.high)]

    def action(self, sample: tf.Tensor) -> tf.Tensor:
        sample = tf.where(tf.math.is_finite(sample), sample, 0.0)  # the learner reports divergence, not the environment
        return tf.minimum(tf.maximum(self._centre + self._reach * sample, self._bounds[0]), self._bounds[1])

    def sample_of(self, action: tf.Tensor) -> tf.Tensor:
        return (action - self._centre) / self._reach

    def features(self, sample: tf.Tensor) -> tf.Tensor:
        return self.sample_of(self.action(sample))

    def random(self, uniform: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        return 2 * uniform - 1


def actions_of(space: Space[Any]) -> Choices | Interval:
    return Interval(space) if isinstance(space, Box) else Choices(spaces.choices(space))
