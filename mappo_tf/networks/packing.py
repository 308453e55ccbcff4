"""An update's way through a network on a CPU: only the rows that count, with compiled loops and their gradients.

Packed rows are in order of time, and each names the row whose state it reads. That one pointer covers the start of an
episode, turns, and the dead. All products that span time stay TensorFlow's, as one large matmul each.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from mappo_tf.envs.units import Block
from mappo_tf.networks import kernels
from mappo_tf.networks.kernels import Array

MULTIPLE = 64
"""Of rows. Few distinct sizes let memory be reused, and oneDNN, where it is on, prepare few kernels."""
ALIGNMENT = 64
"""In bytes. TensorFlow copies a result that does not start at such an address."""

Gradient = Callable[[tf.Tensor], Sequence[tf.Tensor]]


def is_possible(weight: tf.Variable) -> bool:
    """A GPU and XLA cannot call compiled loops, and fuse TensorFlow's operations by themselves."""
    return "CPU" in weight.device and tf.__internal__.get_enclosing_xla_context() is None


class Packing(NamedTuple):
    places: tf.Tensor
    """Of each row, in `[T * lanes]`."""
    reads: tf.Tensor
    bounds: tf.Tensor

    @classmethod
    def of(cls, first: tf.Tensor, turns: tf.Tensor, wanted: tf.Tensor) -> Self:
        """From `[T, lanes]` flags."""
        parts = tf.numpy_function(_plan, [first, turns, wanted], [tf.int32] * 3, stateful=False)
        return cls._make(tf.ensure_shape(part, [None]) for part in parts)

    def pack(self, x: tf.Tensor) -> tf.Tensor:
        return tf.gather(x, self.places)

    def unpack(self, rows: tf.Tensor, size: int | tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(rows, self.places, size)


def lstm(packing: Packing, x: tf.Tensor, weights: tf.Tensor, h: tf.Tensor, c: tf.Tensor) -> tf.Tensor:
    """`x` is the inputs' part of the gates, and `weights` give the recurrent part. `h` and `c` get no gradient."""
    width, order = weights.shape[0], [packing.reads, packing.bounds]

    @tf.custom_gradient
    def run(x: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
        outputs, cells, before, gates = _call(_lstm, [x, weights, *order, h, c], [width] * 3 + [4 * width])

        def gradient(dh: tf.Tensor) -> Sequence[tf.Tensor]:
            (dx,) = _call(_lstm_back, [dh, weights, *order, cells, gates], [4 * width])
            return dx, tf.matmul(before, dx, transpose_a=True)

        return outputs, gradient

    return run(x, weights)


def gru(packing: Packing, x: tf.Tensor, weights: tf.Tensor, bias: tf.Tensor, h: tf.Tensor) -> tf.Tensor:
    width, order = weights.shape[0], [packing.reads, packing.bounds]

    @tf.custom_gradient
    def run(x: tf.Tensor, weights: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
        outputs, before, *kept = _call(_gru, [x, weights, bias, *order, h], [width, width, 3 * width, width])

        def gradient(dh: tf.Tensor) -> Sequence[tf.Tensor]:
            dx, d_product = _call(_gru_back, [dh, weights, *order, before, *kept, tf.shape(h)[0]], [3 * width] * 2)
            return dx, tf.matmul(before, d_product, transpose_a=True), tf.raw_ops.BiasAddGrad(out_backprop=d_product)

        return outputs, gradient

    return run(x, tf.identity(weights), tf.identity(bias))


def layer_norm(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> tf.Tensor:
    def forward(x: Array, scale: Array, bias: Array) -> Array:
        kernels.layer_norm(x, scale, bias, epsilon, y := _empty(*x.shape))
        return y

    def backward(dy: Array, x: Array, scale: Array) -> Sequence[Array]:
        dx, sums = _empty(*x.shape), np.zeros((2, len(scale)), np.float32)
        kernels.layer_norm_back(dy, x, scale, epsilon, dx, *sums)
        return dx, sums

    @tf.custom_gradient
    def run(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
        def gradient(dy: tf.Tensor) -> Sequence[tf.Tensor]:
            dx, sums = _call(backward, [dy, x, scale], [x.shape[1]] * 2)
            return dx, sums[0], sums[1]

        return _call(forward, [x, scale, bias], [x.shape[1]])[0], gradient

    return run(x, tf.identity(scale), tf.identity(bias))


def pool(x: tf.Tensor, layers: Mapping[Block, tf.Tensor], rest: Sequence[int]) -> tf.Tensor:
    """Each block pooled by its layer, then the `rest` of the columns. `x` is data, and gets no gradient.

    All blocks go in one call, since TensorFlow copies whatever it hands to Python.
    """
    width = next(iter(layers.values())).shape[1]
    pooled = 2 * width * len(layers)

    def forward(x: Array, *weights: Array) -> Sequence[Array]:
        y, tops = _empty(len(x), pooled + len(rest)), [_empty(len(x), width) for _ in layers]
        for k, block in enumerate(layers):
            kernels.pool(x, block.start, block.units, weights[k], y, 2 * width * k, tops[k])
        y[:, pooled:] = x[:, rest]
        return y, *tops

    def backward(x: Array, dy: Array, *each: Array) -> Sequence[Array]:
        weights, tops = each[: len(layers)], each[len(layers) :]
        return [
            kernels.pool_back(x, block.start, block.units, weights[k], dy, 2 * width * k, tops[k])
            for k, block in enumerate(layers)
        ]

    @tf.custom_gradient
    def run(*weights: tf.Tensor) -> tuple[tf.Tensor, Gradient]:
        y, *tops = _call(forward, [x, *weights], [pooled + len(rest)] + [width] * len(layers))
        return y, lambda dy: _call(backward, [x, dy, *weights, *tops], [width] * len(layers))

    return run(*layers.values())


def _call(function: Callable[..., Any], arguments: Sequence[tf.Tensor], widths: Sequence[int]) -> list[tf.Tensor]:
    results = tf.nest.flatten(tf.numpy_function(function, arguments, [tf.float32] * len(widths), stateful=False))
    for result, width in zip(results, widths, strict=True):
        result.set_shape([None, width])
    return results


def _plan(first: Array, turns: Array, wanted: Array) -> Sequence[Array]:
    return kernels.plan(first, turns, wanted, MULTIPLE)


def _lstm(x: Array, weights: Array, reads: Array, bounds: Array, h: Array, c: Array) -> Sequence[Array]:
    h, c, before, gates = _table(len(x), h), _table(len(x), c), _empty(len(x), len(weights)), _empty(*x.shape)
    kernels.lstm(x, weights, reads, bounds, h, c, before, gates)
    return h[: len(x)], c, before, gates


def _lstm_back(dh: Array, weights: Array, reads: Array, bounds: Array, c: Array, gates: Array) -> Array:
    dx = _empty(*gates.shape)
    kernels.lstm_back(_extended(dh, len(c)), weights.T.copy(), reads, bounds, c, gates, dx)
    return dx


def _gru(x: Array, weights: Array, bias: Array, reads: Array, bounds: Array, h: Array) -> Sequence[Array]:
    h, gates = _table(len(x), h), _empty(*x.shape)
    before, new = (_empty(len(x), len(weights)) for _ in range(2))
    kernels.gru(x, weights, bias, reads, bounds, h, before, gates, new)
    return h[: len(x)], before, gates, new


def _gru_back(
    dh: Array, weights: Array, reads: Array, bounds: Array, before: Array, gates: Array, new: Array, lanes: int
) -> Sequence[Array]:
    dh, dx, d_product = _extended(dh, len(dh) + lanes + 1), _empty(*gates.shape), _empty(*gates.shape)
    kernels.gru_back(dh, weights.T.copy(), reads, bounds, before, gates, new, dx, d_product)
    return dx, d_product


def _table(rows: int, start: Array) -> Array:
    """Room for the rows' states, then each lane's at the start, then a blank one."""
    table = _empty(rows + len(start) + 1, start.shape[1])
    table[rows:-1], table[-1] = start, 0
    return table


def _extended(rows: Array, size: int) -> Array:
    return np.concatenate([rows, np.zeros((size - len(rows), rows.shape[1]), np.float32)])


def _empty(rows: int, width: int) -> Array:
    room = np.empty(rows * width + ALIGNMENT // 4, np.float32)
    start = -room.ctypes.data % ALIGNMENT // 4
    return room[start : start + rows * width].reshape(rows, width)
