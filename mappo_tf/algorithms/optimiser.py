"""Adam and RMSprop, computed as in PyTorch, in which the published settings were tuned."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from mappo_tf.algorithms import replicas

BETA1, BETA2, RHO, EPSILON = 0.9, 0.999, 0.99, 1e-5


class Optimiser:
    def __init__(self, name: str, weights: Mapping[str, tf.Variable], max_norm: float, weight_decay: float) -> None:
        self.weights = list(weights.values())
        self._names, self._max_norm, self._weight_decay = list(weights), max_norm, weight_decay
        self.variables: dict[str, tf.Variable] = {}
        self._prepare(name)

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> tf.Tensor:
        """Clip the gradients' global norm, add weight decay, and take a step. Returns the norm before clipping."""
        gradients = [
            tf.zeros_like(weight) if gradient is None else tf.convert_to_tensor(gradient)
            for gradient, weight in zip(gradients, self.weights, strict=True)
        ]
        gradients = replicas.summed(gradients)
        norm = tf.linalg.global_norm(gradients)
        if self._max_norm:
            gradients = [gradient * (self._max_norm / tf.maximum(norm, self._max_norm)) for gradient in gradients]
        if self._weight_decay:
            gradients = [g + self._weight_decay * weight for g, weight in zip(gradients, self.weights, strict=True)]
        self._step(gradients, rate)
        return norm

    def _slots(self, kind: str) -> list[tf.Variable]:
        slots = [tf.Variable(tf.zeros_like(weight)) for weight in self.weights]
        self.variables |= {f"{name}/{kind}": slot for name, slot in zip(self._names, slots, strict=True)}
        return slots

    def _prepare(self, name: str) -> None:
        raise NotImplementedError

    def _step(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        raise NotImplementedError


class Adam(Optimiser):
    def _prepare(self, name: str) -> None:
        self.variables[f"{name}/steps"] = self._steps = tf.Variable(0, dtype=tf.int64)
        self._means, self._squares = self._slots("mean"), self._slots("square")

    def _step(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        steps = tf.cast(self._steps.assign_add(1), tf.float32)
        beta1, beta2 = tf.constant(BETA1), tf.constant(BETA2)
        shared = {"lr": rate, "beta1": beta1, "beta2": beta2, "beta1_power": beta1**steps, "beta2_power": beta2**steps}
        # TensorFlow's kernel adds epsilon before it corrects the bias of the squares, and PyTorch after.
        epsilon = EPSILON * tf.sqrt(1 - shared["beta2_power"])
        for weight, mean, square, gradient in zip(self.weights, self._means, self._squares, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, epsilon=epsilon, **shared
            )


class RmsProp(Optimiser):
    def _prepare(self, name: str) -> None:
        self._squares = self._slots("square")

    def _step(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        for weight, square, gradient in zip(self.weights, self._squares, gradients, strict=True):
            root = tf.sqrt(square.assign(RHO * square + (1 - RHO) * tf.square(gradient)))
            weight.assign_sub(rate * gradient / (root + EPSILON))


def descend(optimisers: Sequence[Optimiser], tape: tf.GradientTape, loss: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
    """A step of each on one loss. Returns the mean of their gradients' norms."""
    pairs = zip(optimisers, tape.gradient(loss, [optimiser.weights for optimiser in optimisers]), strict=True)
    return tf.reduce_mean([optimiser.apply(gradients, rate) for optimiser, gradients in pairs])
