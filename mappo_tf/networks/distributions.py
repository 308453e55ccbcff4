"""Distributions over samples of actions (see `actions`).

They draw no noise themselves. The caller passes `uniform`: noise in (0, 1), with a column for each of the action
mask's. So each environment can explore with a random stream of its own.
"""

import math
from collections.abc import Sequence

import tensorflow as tf

from mappo_tf.networks.layers import filled

ILLEGAL = -1e10
"""The logit of an illegal action. It is finite, so that a probability of 0 times its logarithm is 0."""

MIN_PROBABILITY = 1e-30
"""It keeps the logarithm of a legal action's probability finite."""


class Categorical:
    """One independent, masked choice for each part of a discrete action."""

    def __init__(
        self, logits: tf.Tensor, action_mask: tf.Tensor, sizes: Sequence[int], epsilon: tf.Tensor | None = None
    ) -> None:
        """`logits` and `action_mask` have `sizes[k]` columns for part k.

        With `epsilon`, π = (1 − ε) softmax + ε / (the number of legal options).
        """
        self.outputs = logits
        self._action_mask = action_mask
        self._sizes = sizes
        self._legal = split_parts(action_mask, sizes)
        self._log_probs = [
            _masked_log_softmax(part, legal, epsilon)
            for part, legal in zip(split_parts(logits, sizes), self._legal, strict=True)
        ]

    def mode(self) -> tf.Tensor:
        return self._argmax(self._log_probs)

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        """Draw by the Gumbel-max trick."""
        noises = split_parts(uniform, self._sizes)
        return self._argmax([part + _gumbel(noise) for part, noise in zip(self._log_probs, noises, strict=True)])

    def rsample(self, uniform: tf.Tensor) -> tf.Tensor:
        """Straight-through Gumbel-softmax at temperature 1: a sample's one-hots, with the gradient of their softmax."""
        scores = tf.where(self._action_mask, self.outputs + _gumbel(uniform), ILLEGAL)
        soft = tf.concat([tf.nn.softmax(part) for part in split_parts(scores, self._sizes)], axis=-1)
        return one_hots(self.sample(uniform), self._sizes) + (soft - tf.stop_gradient(soft))

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        options = tf.unstack(tf.cast(sample, tf.int32), axis=-1)
        terms = [
            tf.reduce_sum(part * tf.one_hot(option, part.shape[-1]), axis=-1)
            for part, option in zip(self._log_probs, options, strict=True)
        ]
        return tf.add_n(terms)

    def entropy(self) -> tf.Tensor:
        return tf.add_n([-tf.reduce_sum(tf.exp(part) * part, axis=-1) for part in self._log_probs])

    def probabilities(self) -> tf.Tensor:
        """The probability of every option of every part."""
        return tf.exp(tf.concat(self._log_probs, axis=-1))

    def _argmax(self, scores: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.stack([masked_argmax(part, legal) for part, legal in zip(scores, self._legal, strict=True)], axis=-1)


class Gaussian:
    """A normal distribution for each dimension.

    Its samples are clipped to their box only on their way to the environment. PPO's ratio is then that of a plain
    Gaussian, and the clipping counts as part of the environment.
    """

    def __init__(self, mean: tf.Tensor, log_std: tf.Tensor) -> None:
        self.outputs = mean
        self._log_std = log_std

    def mode(self) -> tf.Tensor:
        return self.outputs

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        return self.outputs + tf.exp(self._log_std) * _normal(uniform)

    rsample = sample

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        z = (sample - self.outputs) * tf.exp(-self._log_std)
        return -tf.reduce_sum(tf.square(z) / 2 + self._log_std + math.log(2 * math.pi) / 2, axis=-1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._log_std + math.log(2 * math.pi * math.e) / 2, axis=-1)


class Mixed:
    """Discrete parts and continuous dimensions, all independent.

    The probability of an action is the product of its parts', so PPO clips one ratio for the whole action.
    """

    def __init__(self, outputs: tf.Tensor, action_mask: tf.Tensor, sizes: Sequence[int], log_std: tf.Tensor) -> None:
        """`outputs` are the logits and then the means. `log_std` has a number for each mean."""
        self.outputs = outputs
        self._parts = len(sizes)
        self._options = options = sum(sizes)
        means = outputs[..., options:]
        self.discrete = Categorical(outputs[..., :options], action_mask[..., :options], sizes)
        self.continuous = Gaussian(means, tf.broadcast_to(log_std, tf.shape(means)))

    def mode(self) -> tf.Tensor:
        return self._joined(self.discrete.mode(), self.continuous.mode())

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        indices = self.discrete.sample(uniform[..., : self._options])
        return self._joined(indices, self.continuous.sample(uniform[..., self._options :]))

    def rsample(self, uniform: tf.Tensor) -> tf.Tensor:
        options = self.discrete.rsample(uniform[..., : self._options])
        return self._joined(options, self.continuous.rsample(uniform[..., self._options :]))

    def log_prob(self, sample: tf.Tensor) -> tf.Tensor:
        return self.discrete.log_prob(sample[..., : self._parts]) + self.continuous.log_prob(sample[..., self._parts :])

    def entropy(self) -> tf.Tensor:
        return self.discrete.entropy() + self.continuous.entropy()

    @staticmethod
    def _joined(discrete: tf.Tensor, continuous: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.cast(discrete, tf.float32), continuous], axis=-1)


class SquashedGaussian:
    """tanh x, where x is Gaussian (Haarnoja et al., 2018). It is made from x's means, then its log-deviations."""

    LOG_STD_RANGE = -20.0, 2.0

    def __init__(self, outputs: tf.Tensor) -> None:
        self.outputs, log_std = tf.split(outputs, 2, axis=-1)
        self._gaussian = Gaussian(self.outputs, tf.clip_by_value(log_std, *self.LOG_STD_RANGE))

    def mode(self) -> tf.Tensor:
        return tf.tanh(self.outputs)

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        return tf.tanh(self._gaussian.sample(uniform))

    rsample = sample

    def neg_log_prob(self, uniform: tf.Tensor) -> tf.Tensor:
        """−log π of the sample that this noise gives."""
        unsquashed = self._gaussian.entropy() + tf.reduce_sum(tf.square(_normal(uniform)) - 1, axis=-1) / 2
        return unsquashed + tf.reduce_sum(tf.math.log(1 - tf.square(self.sample(uniform)) + 1e-6), axis=-1)


class Deterministic:
    """The one action tanh(outputs), as in DDPG (Lillicrap et al., 2016)."""

    def __init__(self, outputs: tf.Tensor) -> None:
        self.outputs = outputs
        self._action = tf.tanh(outputs)

    def mode(self) -> tf.Tensor:
        return self._action

    def sample(self, uniform: tf.Tensor, std: float = 0.0, clip: float | None = None) -> tf.Tensor:
        """The action plus Gaussian noise of at most `clip`, kept within ±1."""
        noise = std * _normal(uniform)
        if clip is not None:
            noise = tf.clip_by_value(noise, -clip, clip)
        return tf.clip_by_value(self._action + noise, -1.0, 1.0)

    def rsample(self, uniform: tf.Tensor) -> tf.Tensor:
        return self._action


Distribution = Categorical | Gaussian | Mixed | SquashedGaussian | Deterministic
"""Each has these four:

mode(): the most likely sample.
sample(uniform): a draw.
rsample(uniform): the features of a draw, through which gradients reach the network.
outputs: the logits, or the means before any tanh.
"""


def masked_argmax(scores: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """The index of the highest legal score.

    It is legal even if the scores are NaN, so that divergence is reported by the learner and not by the environment.
    """
    legal = tf.broadcast_to(legal, tf.shape(scores))
    scores = filled(scores > ILLEGAL, scores, ILLEGAL)
    return tf.argmax(filled(legal, scores, 2 * ILLEGAL), axis=-1, output_type=tf.int32)


def split_parts(x: tf.Tensor, sizes: Sequence[int]) -> list[tf.Tensor]:
    return tf.split(x, sizes, axis=-1) if len(sizes) > 1 else [x]


def one_hots(sample: tf.Tensor, sizes: Sequence[int]) -> tf.Tensor:
    return tf.concat([tf.one_hot(sample[..., part], size) for part, size in enumerate(sizes)], axis=-1)


def _masked_log_softmax(logits: tf.Tensor, legal: tf.Tensor, epsilon: tf.Tensor | None) -> tf.Tensor:
    log_probs = tf.nn.log_softmax(filled(legal, logits, ILLEGAL))
    if epsilon is None:
        return log_probs
    n_legal = tf.maximum(tf.reduce_sum(tf.cast(legal, tf.float32), axis=-1, keepdims=True), 1.0)
    mixed = tf.maximum((1 - epsilon) * tf.exp(log_probs) + epsilon / n_legal, MIN_PROBABILITY)
    return tf.where(legal, tf.math.log(mixed), ILLEGAL)


def _gumbel(uniform: tf.Tensor) -> tf.Tensor:
    return -tf.math.log(-tf.math.log(uniform))


def _normal(uniform: tf.Tensor) -> tf.Tensor:
    return math.sqrt(2) * tf.math.erfinv(2 * uniform - 1)
