"""Adam, computed as in PyTorch, in which the published settings were tuned."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-5


class Adam:
    def __init__(self, name: str, weights: Mapping[str, tf.Variable], max_norm: float, weight_decay: float) -> None:
        self.weights = list(weights.values())
        self._max_norm = max_norm
        self._weight_decay = weight_decay
        self._steps = tf.Variable(0, dtype=tf.int64)
        self._means = {f"{weight}/mean": tf.Variable(tf.zeros_like(value)) for weight, value in weights.items()}
        self._squares = {f"{weight}/square": tf.Variable(tf.zeros_like(value)) for weight, value in weights.items()}
        self.variables = {f"{name}/steps": self._steps, **self._means, **self._squares}

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> tf.Tensor:
        """Clip the gradients' global norm, add weight decay, and take a step. Returns the norm before clipping."""
        norm = tf.linalg.global_norm(gradients)
        if self._max_norm:
            gradients = [gradient * (self._max_norm / tf.maximum(norm, self._max_norm)) for gradient in gradients]
        if self._weight_decay:
            gradients = [g + self._weight_decay * weight for g, weight in zip(gradients, self.weights, strict=True)]
        steps = tf.cast(self._steps.assign_add(1), tf.float32)
        beta1, beta2 = tf.constant(BETA1), tf.constant(BETA2)
        shared = {"lr": rate, "beta1": beta1, "beta2": beta2, "beta1_power": beta1**steps, "beta2_power": beta2**steps}
        # TensorFlow's kernel adds epsilon before it corrects the bias of the squares, and PyTorch after.
        epsilon = EPSILON * tf.sqrt(1 - shared["beta2_power"])
        slots = zip(self.weights, self._means.values(), self._squares.values(), gradients, strict=True)
        for weight, mean, square, gradient in slots:
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, epsilon=epsilon, **shared
            )
        return norm


def linear_decay(env_steps: int, length: int, final: float) -> float:
    """From 1 down to `final` over `length` steps, and level after that; always 1 if `length` is 0."""
    return 1 - (1 - final) * min(env_steps / length, 1) if length else 1.0
