"""Value normalisation (Yu et al., 2022): the critic predicts v, and the value is σ v + μ."""

import tensorflow as tf

from mappo_tf.algorithms.losses import masked_mean

DECAY = 0.99999
MIN_VARIANCE = 0.01


class ValueNormaliser:
    """Debiased running moments of the returns, in float64 since each update moves them by 1e-5."""

    def __init__(self, name: str, enabled: bool = True) -> None:
        self._enabled = enabled
        self._moments = tf.Variable(tf.zeros(3, tf.float64))  # of 1, R and R²
        self.variables = {f"{name}/moments": self._moments}

    def update(self, returns: tf.Tensor, mask: tf.Tensor) -> None:
        if self._enabled:
            means = tf.stack([masked_mean(x, mask) for x in (tf.ones_like(returns), returns, tf.square(returns))])
            self._moments.assign(DECAY * self._moments + (1 - DECAY) * tf.cast(means, tf.float64))

    def mean_and_deviation(self) -> tuple[tf.Tensor, tf.Tensor]:
        if not self._enabled:
            return tf.constant(0.0), tf.constant(1.0)
        _, mean, mean_square = tf.unstack(self._moments / tf.maximum(self._moments[0], 1 - DECAY))
        deviation = tf.sqrt(tf.maximum(mean_square - tf.square(mean), MIN_VARIANCE))
        return tf.cast(mean, tf.float32), tf.cast(deviation, tf.float32)

    def normalise(self, value: tf.Tensor) -> tf.Tensor:
        mean, deviation = self.mean_and_deviation()
        return (value - mean) / deviation

    def denormalise(self, value: tf.Tensor) -> tf.Tensor:
        mean, deviation = self.mean_and_deviation()
        return value * deviation + mean
