"""Compiled dense layers, activations and layer normalisation."""

import numpy as np

from mappo_tf.networks.cpu.products import add_kernel_gradient, product
from mappo_tf.networks.cpu.records import RELU, TANH
from mappo_tf.networks.cpu.vectors import ONE, TWO, ZERO, Array, add_rows, inlined, sigmoid


@inlined
def dense(x: Array, kernel: Array, bias: Array, y: Array) -> None:
    product(x, x.shape[1], kernel, bias, y, y.shape[1])


@inlined
def dense_back(x: Array, transposed: Array, zeros: Array, dy: Array, dx: Array, d_kernel: Array, d_bias: Array) -> None:
    """`dx` is empty if the input needs no gradient."""
    add_rows(dy, d_bias)
    add_kernel_gradient(x, x.shape[1], dy, d_kernel)
    if len(dx):
        product(dy, dy.shape[1], transposed, zeros, dx, dx.shape[1])


@inlined
def activate(kind: int, y: Array) -> None:
    """Apply an activation in place. tanh x is computed as 2 sigmoid(2x) − 1."""
    if kind == RELU:
        for j in range(len(y)):
            y[j] *= np.float32(y[j] > 0)
    else:
        scale = TWO if kind == TANH else ONE
        for j in range(len(y)):
            y[j] = scale * sigmoid(scale * y[j]) - (scale - ONE)


@inlined
def activate_back(kind: int, y: Array, dy: Array) -> None:
    """In place. The derivative is (1 + y)(1 − y) for tanh, and y (1 − y) for the sigmoid."""
    if kind == RELU:
        for j in range(len(dy)):
            dy[j] *= np.float32(y[j] > 0)
    else:
        shift = ONE if kind == TANH else ZERO
        for j in range(len(dy)):
            dy[j] *= (shift + y[j]) * (ONE - y[j])


@inlined
def _moments(row: Array, epsilon: np.float32) -> tuple[np.float32, np.float32]:
    """The mean, and one over the standard deviation."""
    total = squares = ZERO
    for j in range(len(row)):
        total += row[j]
    mean = total / np.float32(len(row))
    for j in range(len(row)):
        squares += (row[j] - mean) * (row[j] - mean)
    return mean, ONE / np.sqrt(squares / np.float32(len(row)) + epsilon)


@inlined
def norm(x: Array, scale: Array, bias: Array, epsilon: np.float32, y: Array) -> None:
    for k in range(len(x)):
        mean, inverse_std = _moments(x[k], epsilon)
        for j in range(x.shape[1]):
            y[k, j] = (x[k, j] - mean) * inverse_std * scale[j] + bias[j]


@inlined
def norm_back(x: Array, scale: Array, epsilon: np.float32, dy: Array, dx: Array, d_scale: Array, d_bias: Array) -> None:
    width = x.shape[1]
    for k in range(len(x)):
        mean, inverse_std = _moments(x[k], epsilon)
        level = slope = ZERO
        for j in range(width):
            level += dy[k, j] * scale[j]
            slope += dy[k, j] * scale[j] * (x[k, j] - mean)
        level, slope = level / np.float32(width), slope * inverse_std * inverse_std / np.float32(width)
        for j in range(width):
            dx[k, j] = inverse_std * (dy[k, j] * scale[j] - level - slope * (x[k, j] - mean))
        for j in range(width):
            d_scale[j] += dy[k, j] * (x[k, j] - mean) * inverse_std
            d_bias[j] += dy[k, j]
