"""A network's way on a CPU: only the rows that count, through all of its `stages` in one call from the graph.

TensorFlow copies whatever it hands to Python. So what the gradient needs of the way forwards stays on this side.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import tensorflow as tf

from mappo_tf.core.machine import available_cores
from mappo_tf.networks import kernels
from mappo_tf.networks.kernels import Array
from mappo_tf.networks.stages import Back, Order, Stage

T = TypeVar("T")

SHARE = 900
"""The fewest rows that are worth a thread. So many also stay in a core's cache from one stage to the next."""
ALIGNMENT = 64
"""In bytes. TensorFlow copies a result that does not start at such an address."""


def is_possible(weight: tf.Variable) -> bool:
    """A GPU and XLA cannot call compiled loops, and fuse TensorFlow's operations by themselves."""
    return "CPU" in weight.device and tf.__internal__.get_enclosing_xla_context() is None


def through(
    stages: Sequence[Stage], x: tf.Tensor, flags: Sequence[tf.Tensor], state: Sequence[tf.Tensor], width: int
) -> tf.Tensor:
    """`[T * lanes, width]` outputs from as many rows of `x`. The cell's `state` gets no gradient.

    `flags` are the three that `kernels.plan` takes. The rows that it leaves out are zeros.
    """
    weights = [tf.identity(weight) for stage in stages for weight in stage.weights]
    way = _Way(stages, len(state), width)

    @tf.custom_gradient
    def run(x: tf.Tensor, *weights: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        y, ticket = _call(way.forward, [x, *flags, *state, *weights], [[x.shape[0], width], []])

        def gradient(dy: tf.Tensor) -> list[tf.Tensor]:
            *theirs, done = _call(way.backward, [ticket, dy], [*(weight.shape for weight in weights), []])
            return _call(way.of_input, [done], [x.shape]) + theirs  # the first is pruned where x is data

        return y, gradient

    return run(x, *weights)


class _Way:
    """One place in a graph. It remembers its latest way forwards, whose ticket the gradient has to show."""

    def __init__(self, stages: Sequence[Stage], state_parts: int, width: int) -> None:
        self._stages, self._state_parts, self._width = stages, state_parts, width
        self._tickets = itertools.cycle(map(np.float32, range(256)))
        self._shares: list[_Share] = []

    def forward(self, x: Array, first: Array, turns: Array, wanted: Array, *arrays: Array) -> list[Array | np.float32]:
        """The lanes are shared out by their work alone, so the result does not depend on the number of threads."""
        state, weights, lanes = arrays[: self._state_parts], arrays[self._state_parts :], first.shape[1]
        count = np.clip(np.count_nonzero(wanted) // SHARE, 1, lanes)
        self._shares = [
            _Share(*kernels.plan(first, turns, wanted, begin, end), [part[begin:end] for part in state])
            for begin, end in itertools.pairwise(np.arange(count + 1) * lanes // count)
        ]
        self._shape, self._ticket, y = x.shape, next(self._tickets), _zeros(len(x), self._width)
        _side_by_side(lambda share: share.forward(self._stages, weights, x, y), self._shares)
        return [y, self._ticket]

    def backward(self, ticket: Array, dy: Array) -> list[Array | np.float32]:
        if ticket != self._ticket:
            raise RuntimeError("A network with `wanted` ran again before its gradient. Call it outside inner graphs.")
        each = _side_by_side(lambda share: share.backward(dy), self._shares)
        return [*(functools.reduce(np.add, parts) for parts in zip(*each, strict=True)), self._ticket]

    def of_input(self, _: Array) -> Array:
        dx = _zeros(*self._shape)
        for share in self._shares:
            dx[share.places] = 0 if share.dx is None else share.dx
        return dx


class _Share:
    """Some of the lanes, which one thread takes through all the stages."""

    def __init__(self, places: Array, reads: Array, bounds: Array, state: Sequence[Array]) -> None:
        self.places, self._order = places, Order(reads, bounds, state)
        self._backs: list[Back] = []

    @np.errstate(all="ignore")  # the learner reports divergence
    def forward(self, stages: Sequence[Stage], weights: Sequence[Array], x: Array, y: Array) -> None:
        rows, given = x.take(self.places, axis=0), iter(weights)
        for stage in stages:
            rows, back = stage.run(self._order, rows, *itertools.islice(given, len(stage.weights)))
            self._backs.append(back)
        y[self.places] = rows

    @np.errstate(all="ignore")
    def backward(self, dy: Array) -> list[Array]:
        self.dx: Array | None = dy.take(self.places, axis=0)
        gradients: list[Array] = []
        for back in reversed(self._backs):
            assert self.dx is not None, "only the first stage may take its input as data"
            self.dx, theirs = back(self.dx)
            gradients[:0] = theirs
        return gradients


def _side_by_side(work: Callable[[_Share], T], shares: Sequence[_Share]) -> list[T]:
    pool = _pool() if len(shares) > 1 else None
    return list(pool.map(work, shares) if pool else map(work, shares))


@functools.cache
def _pool() -> ThreadPoolExecutor | None:
    """With as many threads as TensorFlow was given, unless that is one."""
    threading = tf.config.threading
    count = threading.get_inter_op_parallelism_threads() * threading.get_intra_op_parallelism_threads()
    return None if count == 1 else ThreadPoolExecutor(count or available_cores(), thread_name_prefix="update")


def _zeros(rows: int, width: int) -> Array:
    room = np.zeros(rows * width + ALIGNMENT // 4, np.float32)
    start = -room.ctypes.data % ALIGNMENT // 4
    return room[start : start + rows * width].reshape(rows, width)


def _call(function: Callable[..., object], arguments: Sequence[tf.Tensor], shapes: Sequence[object]) -> list[tf.Tensor]:
    results = tf.nest.flatten(tf.numpy_function(function, arguments, [tf.float32] * len(shapes), stateful=False))
    for result, shape in zip(results, shapes, strict=True):
        result.set_shape(shape)
    return results
