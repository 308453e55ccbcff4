"""Running an update as one graph, on batches of episodes that vary in length and number.

With or without XLA the update is traced once, and its metrics come back from the device as one vector.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from mappo_tf.buffers.episodes import in_own_lanes
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.aligned import is_aligned
from mappo_tf.networks.agent import Tensors
from mappo_tf.networks.layers import dims


class StepValues(NamedTuple):
    """The arguments of an update beside its batch."""

    lr_scale: tf.Tensor
    """The factor on all learning rates."""
    tau: tf.Tensor
    """How far the target networks move towards the online ones before the gradient step."""
    seed: tf.Tensor
    """`[2]` int32, for stateless noise."""


Step = Callable[[Tensors, StepValues], Tensors]
"""Learns from a batch, and returns scalar metrics."""


class UpdateGraph:
    """Runs a `step` on the batch as it is."""

    def __init__(self, step: Step, example: Arrays) -> None:
        self._step = step
        self._metric_names: list[str] = []
        self.function = self._compile(example)

    def __call__(self, batch: Arrays, lr_scale: float, tau: float, seed: np.ndarray) -> dict[str, float]:
        arguments = self._arguments(batch, StepValues(np.float32(lr_scale), np.float32(tau), seed))
        # Calling the trace itself saves a millisecond of matching the arguments to it.
        function = self.function if tf.config.functions_run_eagerly() else self.trace
        metrics = function(*arguments)
        return dict(zip(self._metric_names, metrics.numpy().tolist(), strict=True))

    @functools.cached_property
    def trace(self) -> Callable[..., tf.Tensor]:
        return self.function.get_concrete_function()

    def _compile(self, example: Arrays) -> tf.types.experimental.PolymorphicFunction:
        batch = {name: tf.TensorSpec([None, None, *x.shape[2:]], x.dtype) for name, x in example.items()}
        values = StepValues(tf.TensorSpec([]), tf.TensorSpec([]), tf.TensorSpec([2], tf.int32))
        return tf.function(self._run, input_signature=[batch, values], autograph=False)

    def _arguments(self, batch: Arrays, values: StepValues) -> tuple[object, ...]:
        return {name: _without_copy(array) for name, array in batch.items()}, StepValues(*map(tf.constant, values))

    def _run(self, batch: Tensors, values: StepValues) -> tf.Tensor:
        metrics = self._step(batch, values)
        self._metric_names = sorted(metrics)
        return tf.stack([metrics[name] for name in self._metric_names])


class XLAUpdateGraph(UpdateGraph):
    """Runs it as one XLA program, whose only argument is a `[T, B, columns]` float32 table: one copy to the device.

    XLA compiles a program for each shape, so the table has one of the few that `in_own_lanes` gives. Its columns are
    the batch's fields side by side, and then the `StepValues`. Flags and actions are exact as floats.
    """

    _SEEDS = 2**24
    """All whole numbers below this are exact as floats too."""
    _VALUE_COLUMNS = 4
    """Of the `StepValues`, `lr_scale` and `tau` take one column each, and `seed` takes two."""

    def _compile(self, example: Arrays) -> tf.types.experimental.PolymorphicFunction:
        self._fields = {name: tf.TensorSpec(x.shape[2:], x.dtype) for name, x in example.items()}
        self._widths = [math.prod(field.shape) for field in self._fields.values()]
        table = tf.TensorSpec([None, None, sum(self._widths) + self._VALUE_COLUMNS])
        return tf.function(self._run_on_table, input_signature=[table], jit_compile=True, autograph=False)

    def _arguments(self, batch: Arrays, values: StepValues) -> tuple[object, ...]:
        rows = batch["valid"].size
        columns = [batch[name].reshape(rows, width) for name, width in zip(self._fields, self._widths, strict=True)]
        numbers = [values.lr_scale, values.tau, *(values.seed % self._SEEDS)]
        columns.append(np.broadcast_to(numbers, (rows, self._VALUE_COLUMNS)))
        table = np.concatenate(columns, axis=1, dtype=np.float32)[in_own_lanes(batch["first"], batch["valid"])]
        return (tf.constant(table),)

    def _run_on_table(self, table: tf.Tensor) -> tf.Tensor:
        *columns, values = tf.split(table, [*self._widths, self._VALUE_COLUMNS], axis=2)
        batch = {
            name: tf.cast(tf.reshape(x, [*dims(table)[:2], *field.shape]), field.dtype)
            for (name, field), x in zip(self._fields.items(), columns, strict=True)
        }
        lr_scale, tau, *seed = tf.unstack(values[0, 0])
        return self._run(batch, StepValues(lr_scale, tau, tf.cast(seed, tf.int32)))


def _without_copy(array: np.ndarray) -> tf.Tensor:
    """A tensor that shares the array's memory if it can, since the update would have to wait for a copy."""
    if array.size and array.flags.writeable and is_aligned(array):
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.constant(array)
