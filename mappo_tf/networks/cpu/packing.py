"""Runs a network's layers on a CPU, in the compiled loops of `kernels`, as one step of a TensorFlow graph.

Only the rows that a result depends on are computed, so the dead and the padding cost nothing. The lanes are split into
shares, which run on several cores. The split depends on the shape alone, so the results do not depend on the cores.

No gradient reaches the initial state or the network's input, both of which are data.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from mappo_tf.core.machine import available_cores
from mappo_tf.networks.cpu import kernels, records
from mappo_tf.networks.cpu.vectors import Array
from mappo_tf.networks.layers import Dense, Layer, LayerNorm, PointerHead, Sequential, UnitPool, dims
from mappo_tf.networks.recurrence import GRU, LSTM

T = TypeVar("T")

AnyLayer = Layer | LSTM | GRU | PointerHead

SHARE_LANES = 32
"""A share has at least this many lanes, since narrower products are slow."""
SHARE_ROWS = 768
"""A share also has at least this many rows, unless there are only two shares."""
LANES_WORTH_A_THREAD = 256
"""With this many lanes, even a single step is split into two shares."""
MULTIPLE = 64
"""TensorFlow's layers are given a multiple of this many rows. With few distinct sizes, memory is reused."""

_ACTIVATIONS = {tf.nn.relu: records.RELU, tf.tanh: records.TANH, tf.sigmoid: records.SIGMOID}


def is_possible(weight: tf.Variable) -> bool:
    """Whether the network with this weight can use the compiled loops, which a GPU cannot call."""
    return "CPU" in weight.device


class RowFlags(NamedTuple):
    """`[T, lanes]` bool: where an episode opens, where the state advances, and which rows' results are read."""

    first: tf.Tensor
    turns: tf.Tensor
    wanted: tf.Tensor


def run(layers: Iterable[AnyLayer], x: tf.Tensor, flags: RowFlags, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """From `[T, lanes, inputs]` and the cell's `[lanes, size]` state to the outputs, and the state afterwards.

    The outputs are valid for the wanted rows, and the state if those are all. Some layers have no compiled loop,
    such as convolutions or a user's encoder. The last of those, and all layers before it, run in TensorFlow.
    """
    layers = list(_flattened(layers))
    first_compiled = max((k + 1 for k, layer in enumerate(layers) if not _has_loop(layer)), default=0)
    if first_compiled:
        x = _on_needed_rows(Sequential(layers[:first_compiled]), x, flags)  # type: ignore[arg-type]
    program = Program(layers[first_compiled:], x.shape[-1])
    # A graph has traced any gradient before it runs. Eager code may ask for one afterwards.
    call = Call(program, has_gradient=tf.executing_eagerly(), input_has_gradient=first_compiled > 0)

    @tf.custom_gradient
    def through_loops(x: tf.Tensor, weights: tf.Tensor) -> tuple[Sequence[tf.Tensor], Callable[..., Any]]:
        def gradient(dy: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor | None, tf.Tensor]:
            call.has_gradient = True
            dx, d_weights = tf.numpy_function(call.backward, [dy, ticket], [tf.float32] * 2, stateful=False)
            return tf.ensure_shape(dx, x.shape) if first_compiled else None, tf.ensure_shape(d_weights, weights.shape)

        types = [tf.float32, tf.float32, tf.int64]
        y, after, ticket = tf.numpy_function(call.forward, [x, weights, state, *flags], types, stateful=False)
        y.set_shape([*x.shape[:2], program.output_size])
        after.set_shape(state.shape)
        return (y, after), gradient

    flat_weights = [tf.reshape(weight, [-1]) for weight in program.weights]
    y, after = through_loops(x, tf.concat([tf.zeros(0), *flat_weights], 0))  # there may be no weights
    return y, after


class Program:
    """Layers as the arguments of `kernels.forward`: operations on numbered matrices, with one vector of weights."""

    def __init__(self, layers: Iterable[AnyLayer], inputs: int) -> None:
        self.weights: list[tf.Tensor] = []
        self.output_size = inputs
        self._widths = [inputs]
        self._operations: list[dict[str, float]] = []
        self._aims = np.zeros((0, 0, 0), np.int32)
        for layer in _flattened(layers):
            self._add_layer(layer)

        names = records.OPERATION.names or ()
        operations = [tuple(fields.get(name, 0) for name in names) for fields in self._operations]
        self.arguments = np.array(operations, records.OPERATION), np.cumsum([0, *self._widths]), self._aims

    def _add_layer(self, layer: AnyLayer) -> None:
        """A layer reads the last matrix so far. Afterwards, the last matrix holds its result."""
        source = len(self._widths) - 1
        if isinstance(layer, Dense):
            self._add_weighted(records.DENSE, *layer.weights())
        elif isinstance(layer, LayerNorm):
            self._add_weighted(records.NORM, layer.scale, layer.bias, constant=layer.EPSILON)
        elif isinstance(layer, UnitPool):
            self._add_pool(layer)
        elif isinstance(layer, PointerHead):
            self._add_pointer(layer)
        elif isinstance(layer, LSTM):
            # The upper half of its kernel is for the input, and the lower for h.
            lower_half = self._weight_count + layer.kernel.shape.num_elements() // 2
            self._add_weighted(records.DENSE, layer.kernel, layer.bias)
            self._add_cell(records.LSTM, layer, kernel=lower_half)
        elif isinstance(layer, GRU):
            recurrent = layer.recurrent
            self._add_cell(records.GRU, layer, kernel=self._take(recurrent.kernel), bias=self._take(recurrent.bias))
        else:
            self._add(kind=_ACTIVATIONS[layer], source=source, target=source)

    def _add_weighted(self, kind: int, kernel: tf.Tensor, bias: tf.Tensor, constant: float = 0) -> None:
        target = self._new_matrix(bias.shape[0])
        places = {"kernel": self._take(kernel), "bias": self._take(bias)}
        self._add(kind=kind, source=target - 1, target=target, constant=constant, **places)

    def _add_cell(self, kind: int, cell: LSTM | GRU, **weights: int) -> None:
        saved = self._new_matrix(sum(cell.state_sizes) + cell.output_size)
        self._add(kind=kind, source=saved - 1, saved=saved, target=self._new_matrix(cell.output_size), **weights)

    def _add_pool(self, pool: UnitPool) -> None:
        """The pool must be the first layer, since it reads the input matrix."""
        argmaxes = [self._new_matrix(layer.bias.shape[0]) for layer in pool.layers.values()]
        target = self._new_matrix(pool.output_size)
        column = 0
        for ((start, units, features), layer), saved in zip(pool.layers.items(), argmaxes, strict=True):
            block = {"start": start, "units": units, "features": features, "column": column}
            kernel, bias = layer.weights()
            kernel_start = self._take(kernel)
            self._take(bias)  # the loops find it right after the kernel
            self._add(
                kind=records.POOL, target=target, saved=saved, kernel=kernel_start, averages=pool.averages, **block
            )
            column += pool.pooled_width
        for columns in pool.unpooled:
            self._add(kind=records.COPY, target=target, start=columns.start, features=len(columns), column=column)
            column += len(columns)

    def _add_pointer(self, pointer: PointerHead) -> None:
        """The pointer must be the last layer, and the network's input must begin with the observation."""
        self.output_size = column = self.output_size - pointer.query_size
        agents = len(next(iter(pointer.targets.values())))
        most_units = max(block.units for block in pointer.targets)
        self._aims = np.full((len(pointer.targets), agents, most_units), -1, np.int32)
        for k, (aimed_at, targets) in enumerate(pointer.targets.items()):
            start, units, features = aimed_at
            self._aims[k, :, :units] = np.where(targets.any(-1), targets.argmax(-1), -1)
            block = {"start": start, "units": units, "features": features, "column": column}
            block["when_column"], block["when_value"] = pointer.conditions.get(aimed_at, (-1, 0))
            self._add(kind=records.POINT, target=len(self._widths) - 1, kernel=k, constant=pointer.GAIN, **block)
            column += features

    def _add(self, **fields: float) -> None:
        self._operations.append(fields)

    def _new_matrix(self, width: int) -> int:
        self._widths.append(width)
        self.output_size = width
        return len(self._widths) - 1

    def _take(self, weight: tf.Tensor) -> int:
        """Append a weight to the vector of weights, and return where it begins there."""
        start = self._weight_count
        self.weights.append(weight)
        return start

    @property
    def _weight_count(self) -> int:
        return sum(weight.shape.num_elements() for weight in self.weights)


class Call:
    """One place in a graph at which a program runs. It keeps what the latest `forward` computed, for `backward`.

    TensorFlow copies whatever it hands to Python, so those values never become tensors. Instead, `forward` returns a
    number, the ticket, by which `backward` finds them.
    """

    def __init__(self, program: Program, has_gradient: bool, input_has_gradient: bool = False) -> None:
        self.program = program
        self._input_has_gradient = input_has_gradient
        self.has_gradient = has_gradient
        self._tickets = itertools.count()
        self._kept: dict[int, tuple[Any, ...]] = {}

    def forward(
        self, x: Array, weights: Array, state: Array, first: Array, turns: Array, wanted: Array
    ) -> Sequence[Any]:
        self._kept = {}
        program = self.program
        steps, lanes, _ = x.shape
        y = np.zeros((steps, lanes, program.output_size), np.float32)
        after = state.copy()

        def run_share(share: tuple[int, int]) -> tuple[Array, Array]:
            rows = kernels.plan(first, turns, wanted, *share)
            return rows, kernels.forward(*program.arguments, weights, rows, x, y, after, self.has_gradient)

        shares = _on_all_cores(run_share, _shares(steps, lanes))
        ticket = next(self._tickets)
        if self.has_gradient:
            self._kept = {ticket: (shares, weights, x.shape, state.shape)}
        return y, after, ticket

    def backward(self, dy: Array, ticket: int) -> tuple[Array, Array]:
        shares, weights, x_shape, state_shape = self._kept[int(ticket)]
        dx = np.zeros(x_shape if self._input_has_gradient else (0, 0, 0), np.float32)
        d_state = np.zeros(state_shape, np.float32)

        def run_share(share: tuple[Array, Array]) -> Array:
            d_weights = np.zeros(len(weights), np.float32)
            kernels.backward(*self.program.arguments, weights, *share, dy, dx, d_state, d_weights)
            return d_weights

        return dx, functools.reduce(np.add, _on_all_cores(run_share, shares))


def _flattened(layers: Iterable[AnyLayer]) -> Iterator[AnyLayer]:
    for layer in layers:
        yield from _flattened(layer.layers) if isinstance(layer, Sequential) else [layer]


def _has_loop(layer: AnyLayer) -> bool:
    return isinstance(layer, Dense | LayerNorm | UnitPool | PointerHead | LSTM | GRU) or layer in list(_ACTIVATIONS)


def _on_needed_rows(layer: Layer, x: tf.Tensor, flags: RowFlags) -> tf.Tensor:
    """Apply a TensorFlow layer only to the rows that a wanted result depends on. The other rows become zeros."""
    steps, lanes, inputs = dims(x)
    places = tf.ensure_shape(tf.numpy_function(_needed_places, flags, tf.int64, stateful=False), [None])
    rows = layer(tf.gather(tf.reshape(x, [-1, inputs]), places))
    return tf.reshape(tf.math.unsorted_segment_sum(rows, places, steps * lanes), [steps, lanes, rows.shape[-1]])


def _needed_places(first: Array, turns: Array, wanted: Array) -> Array:
    """The needed rows' indices into `[T * lanes]`, padded with those of other rows to a multiple of `MULTIPLE`."""
    rows = kernels.plan(first, turns, wanted, 0, first.shape[1])
    is_spare = np.ones(first.shape, bool)
    is_spare[rows["step"], rows["lane"]] = False
    return is_spare.argsort(axis=None, kind="stable")[: math.ceil(len(rows) / MULTIPLE) * MULTIPLE]


def _shares(steps: int, lanes: int) -> list[tuple[int, int]]:
    """Where each share's lanes begin and end. Their number is a power of two, so that it suits most machines."""
    most = max(min(lanes // SHARE_LANES, steps * lanes // SHARE_ROWS), 2 if lanes >= LANES_WORTH_A_THREAD else 1)
    count = 1 << (most.bit_length() - 1)
    return list(itertools.pairwise(lanes * k // count for k in range(count + 1)))


def _on_all_cores(function: Callable[[Any], T], shares: Sequence[Any]) -> list[T]:
    """The result of `function` for each share, in order.

    The helper threads work from the last share backwards. The caller's thread takes the first share, and then any that
    no helper has begun.
    """
    if len(shares) == 1 or (helpers := _helper_threads()) is None:
        return [function(share) for share in shares]
    futures = [helpers.submit(function, share) for share in reversed(shares[1:])][::-1]
    own = {0: function(shares[0])}
    own |= {k: function(shares[k]) for k, future in enumerate(futures, 1) if future.cancel()}
    return [own[k] if k in own else futures[k - 1].result() for k in range(len(shares))]


@functools.cache
def _helper_threads() -> ThreadPoolExecutor | None:
    """The loops get as many cores as TensorFlow has."""
    threading = tf.config.threading
    cores = threading.get_inter_op_parallelism_threads() * threading.get_intra_op_parallelism_threads()
    cores = cores or available_cores()
    return ThreadPoolExecutor(cores - 1, thread_name_prefix="network") if cores > 1 else None
