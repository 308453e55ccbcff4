"""Running an acting step as a graph, with little overhead for each call."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.common import transfers
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.networks.agent import Tensors

Step = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]
"""From the inputs and the memory to the results and the next memory."""

Trace = Callable[[Arrays, Arrays], tuple[Arrays, Arrays]]


class Compiled:
    """A `tf.function` with less overhead, from and to dicts of arrays.

    Matching a call's arguments to a trace is a large part of the time that an acting step takes. Here their names and
    shapes choose the trace, which `call_flat` then runs. That method is private to TensorFlow, which is why the
    package has a ceiling on TensorFlow's version.

    On a CPU the graph runs on the caller's thread, since waking other threads would take as long as it does.
    Elsewhere, and under XLA, a step is one upload and one download, and the memory stays on the device.
    """

    def __init__(self, step: Step, xla: bool) -> None:
        self._step = step
        self._xla = xla
        self._is_on_host = not xla and "CPU" in tf.identity(0.0).device
        self.traces: dict[tuple[Any, ...], Trace] = {}

    def __call__(self, inputs: Arrays, memory: Arrays) -> tuple[Arrays, Arrays]:
        inputs, memory = dict(sorted(inputs.items())), dict(sorted(memory.items()))  # in the order of tf.nest
        if tf.config.functions_run_eagerly():
            results = self._step(*tf.nest.map_structure(transfers.on_device, (inputs, memory)))
            return tf.nest.map_structure(np.asarray, results)

        key = tuple((name, *array.shape) for group in (inputs, memory) for name, array in group.items())
        with self._executor():  # also while tracing, which then gives loops a form that this executor can run
            if key not in self.traces:
                trace = self._trace_for_host if self._is_on_host else self._trace_for_device
                self.traces[key] = trace(_specs(inputs), _specs(memory))
            return self.traces[key](inputs, memory)

    def _trace_for_host(self, *specs: Tensors) -> Trace:
        trace = tf.function(self._step, autograph=False).get_concrete_function(*specs)
        result_names, memory_names = map(sorted, trace.structured_outputs)

        def call(inputs: Arrays, memory: Arrays) -> tuple[Arrays, Arrays]:
            outputs = map(np.asarray, _call_flat(trace, *map(tf.constant, [*inputs.values(), *memory.values()])))
            return {name: next(outputs) for name in result_names}, {name: next(outputs) for name in memory_names}

        return call

    def _trace_for_device(self, input_specs: Tensors, memory_specs: Tensors) -> Trace:
        result_specs: dict[str, tf.TensorSpec] = {}

        def step(uploaded: tf.Tensor, memory: Tensors) -> tuple[tf.Tensor, Tensors]:
            inputs = dict(zip(input_specs, transfers.split(uploaded, list(input_specs.values())), strict=True))
            results, memory = self._step(inputs, memory)
            result_specs.update({name: tf.TensorSpec.from_tensor(x) for name, x in results.items()})
            return transfers.join(list(results.values())), memory

        function = tf.function(step, jit_compile=self._xla, autograph=False)
        trace = function.get_concrete_function(tf.TensorSpec([None], tf.uint8), memory_specs)
        memory_names = sorted(trace.structured_outputs[1])

        def call(inputs: Arrays, memory: Arrays) -> tuple[Arrays, Any]:
            uploaded = transfers.upload(list(inputs.values()))
            joined, *after = _call_flat(trace, uploaded, *map(transfers.on_device, memory.values()))
            results = dict(zip(result_specs, transfers.download(joined, list(result_specs.values())), strict=True))
            return results, dict(zip(memory_names, map(transfers.DeviceArray, after), strict=True))

        return call

    def _executor(self) -> contextlib.AbstractContextManager[Any]:
        if self._is_on_host:
            return tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
        return contextlib.nullcontext()


def _specs(arrays: Arrays) -> Tensors:
    return {name: tf.TensorSpec(array.shape, array.dtype) for name, array in arrays.items()}


def _call_flat(trace: Any, *tensors: tf.Tensor) -> Any:
    return trace.inference_fn.call_flat(*tensors, *trace.captured_inputs)
