"""The network that actors and critics are made of: stacked frames, dense layers, a recurrent cell and a linear head."""

from collections.abc import Callable

import tensorflow as tf

from mappo_tf.config.settings import NetworkConfig
from mappo_tf.networks.layers import ACTIVATIONS, Dense, LayerNorm, RunningNorm
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.recurrence import Cell, FrameStack, Gru, Lstm, unroll

_CELLS: dict[str, Callable[[Parameters, str, int], Cell]] = {"lstm": Lstm, "gru": Gru}

Layer = Callable[[tf.Tensor], tf.Tensor]


class Network:
    def __init__(
        self,
        parameters: Parameters,
        name: str,
        config: NetworkConfig,
        inputs: int,
        outputs: int,
        frames: int = 1,
        normalise: bool = False,
        head_gain: float = 1.0,
    ) -> None:
        def norm(part: str, width: int) -> list[Layer]:
            return [LayerNorm(parameters, f"{name}/{part}/norm", width)] if config.layer_norm else []

        activation, gain = ACTIVATIONS[config.activation]
        self._running = RunningNorm(parameters, f"{name}/input/running", inputs) if normalise else None
        self._frames = FrameStack(inputs, frames) if frames > 1 else None
        self._trunk = norm("input", inputs * frames)
        for layer in range(config.layers):
            width = config.width if layer else inputs * frames
            self._trunk += [Dense(parameters, f"{name}/dense{layer}", width, config.width, gain), activation]
            self._trunk += norm(f"dense{layer}", config.width)
        self._cell: Cell | None = None
        self._head: list[Layer] = []
        if config.cell != "none":
            self._cell = _CELLS[config.cell](parameters, f"{name}/{config.cell}", config.width)
            self._head += norm(config.cell, config.width)
        self._head.append(Dense(parameters, f"{name}/head", config.width, outputs, head_gain))
        self._state_sizes = [size for cell in (self._frames, self._cell) if cell for size in cell.state_sizes]
        self.memory_size = sum(self._state_sizes)

    def __call__(
        self, x: tf.Tensor, first: tf.Tensor, memory: tf.Tensor, turns: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Run through time. Acting is the case T = 1.

        x: [T, B, N, inputs] float32.
        first: [T, B] bool, true where a step opens an episode, which clears the memory before it.
        memory: [B, N, memory_size] float32, as the step before the first left it.
        turns: [T, B, N] bool. If given, an agent's memory advances only where it is true.
        Returns [T, B, N, outputs] and the memory after the last step.
        """
        steps, batch, agents, _ = x.shape
        tf.ensure_shape(first, [steps, batch])
        tf.ensure_shape(memory, [batch, agents, self.memory_size])
        rows = batch * agents
        keep = tf.repeat(1 - tf.cast(first, tf.float32), agents, axis=1)[..., None]
        turns = None if turns is None else tf.reshape(turns, [steps, rows, 1])
        x = self._running(x) if self._running else x
        before = tf.split(tf.reshape(memory, [rows, -1]), self._state_sizes, axis=1) if self.memory_size else []
        after: list[tf.Tensor] = []

        for cell, layers in ((self._frames, self._trunk), (self._cell, self._head)):
            if cell:
                state = tuple(before[len(after) :][: len(cell.state_sizes)])
                x, state = unroll(cell, tf.reshape(x, [steps, rows, -1]), keep, state, turns)
                after += state
            x = tf.reshape(x, [steps * rows, -1])
            for layer in layers:
                x = layer(x)
        memory = tf.reshape(tf.concat(after, 1), memory.shape) if after else memory
        return tf.reshape(x, [steps, batch, agents, -1]), memory

    def adapt_to(self, x: tf.Tensor, counted: tf.Tensor) -> None:
        """Show the running normaliser, if there is one, those inputs that `counted` ([T, B, N] bool) marks."""
        if self._running:
            self._running.update(tf.reshape(x, [-1, x.shape[-1]]), tf.reshape(counted, [-1]))
