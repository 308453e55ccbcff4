"""Calling a graph thousands of times."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf


class Compiled:
    """A `tf.function` spends a millisecond on matching its arguments to a trace. Here names and shapes do that.

    It takes dicts of arrays or tensors, and returns a tuple of arrays and of dicts of arrays. A `brief` graph runs on
    the caller's thread, if that is on a CPU, since waking others would take as long as it does.
    """

    def __init__(self, function: Callable[..., tuple[Any, ...]], xla: bool, brief: bool = False) -> None:
        self._function, self._xla = function, xla
        self._brief = brief and not xla and "CPU" in tf.identity(0.0).device
        self._traces: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *groups: Mapping[str, Any]) -> list[Any]:
        named = [(name, group[name]) for group in groups for name in sorted(group)]
        tensors = [tf.constant(x) if isinstance(x, np.ndarray) else x for _, x in named]
        if (key := tuple((name, *x.shape) for name, x in named)) not in self._traces:
            function = tf.function(self._function, jit_compile=self._xla, autograph=False)
            self._traces[key] = function.get_concrete_function(*tf.nest.pack_sequence_as(groups, tensors))
        trace = self._traces[key]
        with (
            tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
            if self._brief
            else contextlib.nullcontext()
        ):
            outputs = map(np.asarray, trace.inference_fn.call_flat(*tensors, *trace.captured_inputs))
        return [
            {name: next(outputs) for name in sorted(part)} if isinstance(part, Mapping) else next(outputs)
            for part in trace.structured_outputs
        ]
