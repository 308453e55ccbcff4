"""The layers over packed rows, in NumPy. Each returns its output, and the function that takes a gradient back.

Packed rows are in order of time, and each names the row whose state it reads. That one pointer covers the start of an
episode, turns, and the dead.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.envs.units import Block
from mappo_tf.networks import kernels
from mappo_tf.networks.kernels import Array

Back = Callable[[Array], tuple[Array | None, Sequence[Array]]]
"""From the output's gradient to the input's, unless that is data, and the weights'."""


class Order(NamedTuple):
    """See `kernels.plan`."""

    reads: Array
    bounds: Array
    state: Sequence[Array]
    """The cell's, for each lane at the start."""


class Stage(NamedTuple):
    run: Callable[..., tuple[Array, Back]]
    """Takes the order, the rows, and the values of the weights."""
    weights: Sequence[Any] = ()


def dense(_: Order, x: Array, kernel: Array, bias: Array) -> tuple[Array, Back]:
    y = x @ kernel
    kernels.add_to_rows(y, bias)
    return y, lambda dy: (dy @ kernel.T.copy(), [x.T @ dy, kernels.sum_of_rows(dy)])


def relu(_: Order, x: Array) -> tuple[Array, Back]:
    return np.maximum(x, 0), lambda dy: (dy * (x > 0), [])


def tanh(_: Order, x: Array) -> tuple[Array, Back]:
    y = np.tanh(x)
    return y, lambda dy: (dy * (1 - y * y), [])


def sigmoid(_: Order, x: Array) -> tuple[Array, Back]:
    y = (1 + np.tanh(x / 2)) / 2
    return y, lambda dy: (dy * y * (1 - y), [])


def layer_norm(epsilon: float, _: Order, x: Array, scale: Array, bias: Array) -> tuple[Array, Back]:
    y, moments = np.empty_like(x), _empty(len(x), 2)
    kernels.layer_norm(x, scale, bias, epsilon, y, moments)

    def back(dy: Array) -> tuple[Array, Sequence[Array]]:
        dx, sums = np.empty_like(x), [np.zeros_like(scale), np.zeros_like(bias)]
        kernels.layer_norm_back(dy, x, scale, moments, dx, *sums)
        return dx, sums

    return y, back


def pool(blocks: Sequence[Block], rest: Sequence[slice], _: Order, x: Array, *weights: Array) -> tuple[Array, Back]:
    """Each block has a kernel and a bias. The `rest` of the columns follow the pooled ones."""
    layers = [np.vstack(pair) for pair in zip(weights[::2], weights[1::2], strict=True)]
    width = layers[0].shape[1]
    pooled, tops = _empty(len(blocks), len(x), 2 * width), _empty(len(blocks), len(x), width)
    for block, *theirs in zip(blocks, layers, pooled, tops, strict=True):
        kernels.pool(x, block.start, block.units, *theirs)

    def back(dy: Array) -> tuple[None, Sequence[Array]]:
        gradients = []
        for k, (block, layer) in enumerate(zip(blocks, layers, strict=True)):
            sums = kernels.pool_back(dy, 2 * width * k, tops[k], x, block.start, block.units, layer)
            gradients += [sums[:-1], sums[-1]]
        return None, gradients

    return np.concatenate([*pooled, *(x[:, columns] for columns in rest)], axis=1), back


def lstm(order: Order, x: Array, kernel: Array, bias: Array) -> tuple[Array, Back]:
    (of_input, of_state), steps = np.split(kernel, 2), (order.reads, order.bounds)
    inputs, inputs_back = dense(order, x, of_input, bias)
    h, c = (_table(len(x), start) for start in order.state)
    before, gates = np.empty_like(x), np.empty_like(inputs)
    kernels.lstm(inputs, of_state, *steps, h, c, before, gates)

    def back(dh: Array) -> tuple[Array | None, Sequence[Array]]:
        d_inputs = np.empty_like(gates)
        kernels.lstm_back(_extended(dh, len(h)), of_state.T.copy(), *steps, c, gates, d_inputs)
        dx, (d_kernel, d_bias) = inputs_back(d_inputs)
        return dx, [np.vstack([d_kernel, before.T @ d_inputs]), d_bias]

    return h[: len(x)], back


def gru(order: Order, x: Array, kernel: Array, bias: Array) -> tuple[Array, Back]:
    """`x` is the inputs' part of the gates."""
    h, steps = _table(len(x), *order.state), (order.reads, order.bounds)
    before, new, gates = _empty(len(x), len(kernel)), _empty(len(x), len(kernel)), np.empty_like(x)
    kernels.gru(x, kernel, bias, *steps, h, before, gates, new)

    def back(dh: Array) -> tuple[Array, Sequence[Array]]:
        dx, d_product = np.empty_like(gates), np.empty_like(gates)
        kernels.gru_back(_extended(dh, len(h)), kernel.T.copy(), *steps, before, gates, new, dx, d_product)
        return dx, [before.T @ d_product, kernels.sum_of_rows(d_product)]

    return h[: len(x)], back


def _table(rows: int, start: Array) -> Array:
    """Room for the rows' states, then each lane's at the start, then a blank one."""
    table = _empty(rows + len(start) + 1, start.shape[1])
    table[rows:-1], table[-1] = start, 0
    return table


def _extended(rows: Array, size: int) -> Array:
    return np.concatenate([rows, np.zeros((size - len(rows), rows.shape[1]), np.float32)])


def _empty(*shape: int) -> Array:
    return np.empty(shape, np.float32)
