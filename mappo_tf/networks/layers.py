"""Dense layers and normalisation, over `[rows, features]`."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import tensorflow as tf

from mappo_tf.networks import packing
from mappo_tf.networks.parameters import Parameters

Layer = Callable[[tf.Tensor], tf.Tensor]

ACTIVATIONS = {"relu": (tf.nn.relu, math.sqrt(2)), "tanh": (tf.tanh, 5 / 3), "sigmoid": (tf.sigmoid, 1.0)}
"""Each with the gain of the weights before it."""


def dims(x: tf.Tensor) -> list[int | tf.Tensor]:
    """The shape: plain numbers where tracing knows them, and tensors where they vary from call to call."""
    varying = tf.unstack(tf.shape(x)) if None in x.shape else []
    return [varying[axis] if size is None else size for axis, size in enumerate(x.shape)]


def filled(keep: tf.Tensor, x: tf.Tensor, value: float) -> tf.Tensor:
    """`tf.where`, without its broadcasting, which makes that and its gradient several times slower."""
    return tf.raw_ops.Select(condition=keep, x=x, y=tf.fill(tf.shape(x), value))


class Dense:
    def __init__(self, parameters: Parameters, name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        self.kernel = parameters.orthogonal(f"{name}/kernel", inputs, outputs, gain)
        self.bias = parameters.constant(f"{name}/bias", np.zeros(outputs))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.kernel), self.bias)


class Perceptron:
    """Dense layers of these sizes, with ReLU between them."""

    GAIN = 3**-0.5
    """The scale of PyTorch's default weights, with which the published settings were tuned."""

    def __init__(self, parameters: Parameters, name: str, sizes: Sequence[int]) -> None:
        shapes = enumerate(pairwise(sizes))
        self._layers = [Dense(parameters, f"{name}/dense{k}", *shape, self.GAIN) for k, shape in shapes]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for layer in self._layers[:-1]:
            x = tf.nn.relu(layer(x))
        return self._layers[-1](x)


class RunningNorm:
    """Standardises each input by the moments of all that it has been shown. They are stored with the weights."""

    EPSILON, CLIP = 1e-8, 5.0

    def __init__(self, parameters: Parameters, name: str, width: int) -> None:
        self.count = parameters.constant(f"{name}/count", np.zeros(1), trainable=False)
        self.mean = parameters.constant(f"{name}/mean", np.zeros(width), trainable=False)
        self.variance = parameters.constant(f"{name}/variance", np.ones(width), trainable=False)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value((x - self.mean) * tf.math.rsqrt(self.variance + self.EPSILON), -self.CLIP, self.CLIP)

    def update(self, x: tf.Tensor, counted: tf.Tensor) -> None:
        """Chan's parallel algorithm, on the rows of `x` (`[..., width]`) where `counted` (`[...]` bool) is true."""
        x = tf.cast(tf.reshape(x, [-1, x.shape[-1]]), tf.float64)  # so that a constant input has no variance at all
        weights = tf.cast(tf.reshape(counted, [-1, 1]), tf.float64)
        count = tf.reduce_sum(weights)
        mean = tf.math.divide_no_nan(tf.reduce_sum(weights * x, axis=0), count)
        variance = tf.math.divide_no_nan(tf.reduce_sum(weights * tf.square(x - mean), axis=0), count)
        count, mean, variance = (tf.cast(moment, tf.float32) for moment in (count, mean, variance))
        share, shift = tf.math.divide_no_nan(count, self.count + count), mean - self.mean
        self.variance.assign((1 - share) * self.variance + share * variance + share * (1 - share) * shift * shift)
        self.mean.assign_add(share * shift)
        self.count.assign(self.count + count)


class LayerNorm:
    EPSILON = 1e-5  # PyTorch's, with which the published settings were tuned

    def __init__(self, parameters: Parameters, name: str, width: int) -> None:
        self.scale = parameters.constant(f"{name}/scale", np.ones(width))
        self.bias = parameters.constant(f"{name}/bias", np.zeros(width))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, axis=1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
        return tf.nn.bias_add(centred * tf.math.rsqrt(variance + self.EPSILON) * self.scale, self.bias)

    def packed(self, x: tf.Tensor) -> tf.Tensor:
        return packing.layer_norm(x, self.scale, self.bias, self.EPSILON)
