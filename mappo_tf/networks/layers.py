"""Dense layers and layer normalisation, over `[rows, features]`."""

import math

import numpy as np
import tensorflow as tf

from mappo_tf.networks.parameters import Parameters

ACTIVATIONS = {"relu": (tf.nn.relu, math.sqrt(2)), "tanh": (tf.tanh, 5 / 3)}
"""Each with the gain of the weights before it."""


class Dense:
    def __init__(self, parameters: Parameters, name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        self.kernel = parameters.orthogonal(f"{name}/kernel", inputs, outputs, gain)
        self.bias = parameters.constant(f"{name}/bias", np.zeros(outputs))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.kernel), self.bias)


class LayerNorm:
    EPSILON = 1e-5  # PyTorch's, with which the published settings were tuned

    def __init__(self, parameters: Parameters, name: str, width: int) -> None:
        self.scale = parameters.constant(f"{name}/scale", np.ones(width))
        self.bias = parameters.constant(f"{name}/bias", np.zeros(width))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, axis=1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=1, keepdims=True)
        return tf.nn.bias_add(centred * tf.math.rsqrt(variance + self.EPSILON) * self.scale, self.bias)
