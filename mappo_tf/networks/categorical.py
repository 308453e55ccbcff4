"""The action head for discrete actions with a mask."""

import tensorflow as tf

from mappo_tf.networks.layers import filled

ILLEGAL = -1e10
"""Finite, so that an illegal action's probability of 0 times its logarithm is 0."""

TINY = 1e-30


class Categorical:
    def __init__(self, logits: tf.Tensor, action_mask: tf.Tensor, epsilon: tf.Tensor | None = None) -> None:
        """Both are `[..., A]`. With `epsilon`, π = (1 − ε) softmax + ε / (the number of legal actions)."""
        self._legal = action_mask
        self.log_probs = tf.nn.log_softmax(filled(action_mask, logits, ILLEGAL))
        if epsilon is not None:
            even = epsilon / tf.maximum(tf.reduce_sum(tf.cast(action_mask, tf.float32), axis=-1, keepdims=True), 1.0)
            mixed = tf.maximum((1 - epsilon) * tf.exp(self.log_probs) + even, TINY)
            self.log_probs = tf.where(action_mask, tf.math.log(mixed), ILLEGAL)

    def mode(self) -> tf.Tensor:
        return best(self.log_probs, self._legal)

    def sample(self, uniform: tf.Tensor) -> tf.Tensor:
        """Gumbel-max sampling from `[..., A]` noise in (0, 1), which the caller draws."""
        return best(self.log_probs + gumbel(uniform), self._legal)

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.log_probs * tf.one_hot(action, self.log_probs.shape[-1]), axis=-1)

    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(self.log_probs) * self.log_probs, axis=-1)


def best(scores: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    """Legal even if the network has diverged, so that the learner reports that and not the environment."""
    legal = tf.broadcast_to(legal, tf.shape(scores))
    scores = filled(legal, filled(scores > ILLEGAL, scores, ILLEGAL), 2 * ILLEGAL)
    return tf.argmax(scores, axis=-1, output_type=tf.int32)


def gumbel(uniform: tf.Tensor) -> tf.Tensor:
    return -tf.math.log(-tf.math.log(uniform))
