"""Calling an actor's graph at every step of the environments."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Decision
from mappo_tf.networks.inputs import Tensors

Step = Callable[[Tensors, Tensors], tuple[tf.Tensor, Tensors, Tensors]]
"""From inputs and memory to the action, the next memory and the extras."""


class CompiledStep:
    """A `tf.function` spends a millisecond on matching its arguments to a trace. Here names and a size do that."""

    def __init__(self, step: Step, xla: bool) -> None:
        self._step, self._xla = step, xla
        self._traces: dict[tuple[Any, ...], Any] = {}

    def __call__(self, inputs: Mapping[str, np.ndarray], memory: Mapping[str, np.ndarray]) -> Decision:
        tensors = [tf.constant(part[name]) for part in (inputs, memory) for name in sorted(part)]
        if (key := (len(inputs["first"]), *inputs, *memory)) not in self._traces:
            function = tf.function(self._step, jit_compile=self._xla, autograph=False)
            self._traces[key] = function.get_concrete_function(*tf.nest.pack_sequence_as((inputs, memory), tensors))
        trace = self._traces[key]
        outputs = map(np.asarray, trace.inference_fn.call_flat(*tensors, *trace.captured_inputs))
        _, after, extras = trace.structured_outputs
        return Decision(next(outputs), *({name: next(outputs) for name in sorted(part)} for part in (after, extras)))
