"""The network that actors and critics are made of: stacked frames, dense layers, a recurrent cell and a linear head."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from mappo_tf.config.settings import NetworkConfig
from mappo_tf.envs.units import Block
from mappo_tf.networks.layers import ACTIVATIONS, Dense, Layer, LayerNorm, RunningNorm, dims
from mappo_tf.networks.packing import Packing, is_possible
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.recurrence import CellState, FrameStack, Gru, Lstm, Recording, unroll
from mappo_tf.networks.units import UnitPool

Encoder = Callable[[Parameters, str, int, int], Layer]
"""Makes what replaces the layers before the cell, from `(parameters, name, inputs, outputs)`."""

Shape = list[int | tf.Tensor]


class _Lanes(NamedTuple):
    """A network's arguments as `[T, lanes, ...]`, with a lane for each agent of each environment."""

    x: tf.Tensor
    first: tf.Tensor
    turns: tf.Tensor | None
    states: tuple[CellState, CellState]
    """Those of the stack of frames and of the cell."""

    @property
    def keep(self) -> tf.Tensor:
        return 1 - tf.cast(self.first, tf.float32)[..., None]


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
        encoder: Encoder | None = None,
        head_inputs: int | None = None,
        units: Sequence[Block] = (),
    ) -> None:
        """`head_inputs` is for a caller who puts something between `hidden` and `head`. `units` are pooled."""

        def norm(part: str, width: int) -> list[Layer]:
            return [LayerNorm(parameters, f"{name}/{part}/norm", width)] if config.layer_norm else []

        self._running = RunningNorm(parameters, f"{name}/input/running", inputs) if normalise else None
        self._frames = FrameStack(inputs, frames) if frames > 1 else None
        self._trunk: list[Layer] = []
        width = inputs * frames
        if encoder:
            self._trunk.append(encoder(parameters, f"{name}/encoder", width, config.width))
        else:
            if units:
                self._trunk.append(pool := UnitPool(parameters, f"{name}/units", inputs, units, config.unit_width))
                width = pool.output_size
            activation, gain = ACTIVATIONS[config.activation]
            self._trunk += norm("input", width)
            for layer in range(config.layers):
                width = config.width if layer else width
                self._trunk += [Dense(parameters, f"{name}/dense{layer}", width, config.width, gain), activation]
                self._trunk += norm(f"dense{layer}", config.width)
        self._cell: Lstm | Gru | None = None
        if config.cell == "lstm":
            self._cell = Lstm(parameters, f"{name}/lstm", config.width)
        elif config.cell == "gru":
            self._cell = gru = Gru(parameters, f"{name}/gru", config.width)
            self._trunk.append(gru.input)
        self._after_cell = norm(config.cell, config.width) if self._cell else []
        self._head = Dense(parameters, f"{name}/head", head_inputs or config.width, outputs, head_gain)
        self._state_sizes = [size for cell in (self._frames, self._cell) if cell for size in cell.state_sizes]
        self.memory_size = sum(self._state_sizes)

    def __call__(
        self,
        x: tf.Tensor,
        first: tf.Tensor,
        memory: tf.Tensor | None = None,
        turns: tf.Tensor | None = None,
        wanted: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Run through time. Acting is the case T = 1.

        x: [T, B, N, inputs] float32.
        first: [T, B] bool, true where a step opens an episode, which clears the memory before it.
        memory: [B, N, memory_size] float32, as the step before the first left it; by default zeros.
        turns: [T, B, N] bool. If given, an agent's memory advances only where it is true.
        wanted: [T, B, N] bool, from an update. The other outputs, and the memory afterwards, then mean nothing.
        Returns [T, B, N, outputs] and the memory after the last step.
        """
        h, after = self.hidden(x, first, memory, turns, wanted)
        return self.head(h), after

    def hidden(
        self,
        x: tf.Tensor,
        first: tf.Tensor,
        memory: tf.Tensor | None = None,
        turns: tf.Tensor | None = None,
        wanted: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The same, up to the head."""
        lanes, shape = self._lanes(x, first, memory, turns), dims(x)[:3]
        if wanted is not None and is_possible(self._head.kernel):
            return self._packed(lanes, shape, wanted), memory
        return self._plain(lanes, shape)[:2]

    def head(self, h: tf.Tensor) -> tf.Tensor:
        outputs = self._head(tf.reshape(h, [-1, h.shape[-1]]))
        return tf.reshape(outputs, [*dims(h)[:-1], outputs.shape[-1]])

    def recorded(self, x: tf.Tensor, first: tf.Tensor, turns: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """The outputs over whole episodes, and the `[T, B, N, memory_size]` memory before each step, for `probe`."""
        h, _, memories = self._plain(self._lanes(x, first, None, turns), dims(x)[:3], record=True)
        return self.head(h), tf.concat([x[..., :0], *memories], axis=-1)

    def probe(self, x: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """The outputs of one step that leaves no trace. Both arguments have the same leading axes, of any number."""
        leading = dims(x)[:-1]
        x = tf.reshape(x, [1, -1, 1, x.shape[-1]])
        rows = dims(x)[1]
        outputs, _ = self(x, tf.zeros([1, rows], bool), tf.reshape(memory, [rows, 1, self.memory_size]))
        return tf.reshape(outputs, [*leading, outputs.shape[-1]])

    def adapt_to(self, x: tf.Tensor, counted: tf.Tensor) -> None:
        """Show the running normaliser, if there is one, those inputs that `counted` ([T, B, N] bool) marks."""
        if self._running:
            self._running.update(x, counted)

    def _lanes(self, x: tf.Tensor, first: tf.Tensor, memory: tf.Tensor | None, turns: tf.Tensor | None) -> _Lanes:
        steps, batch, agents, width = dims(x)
        lanes = batch * agents
        memory = tf.zeros([batch, agents, self.memory_size]) if memory is None else memory
        tf.ensure_shape(first, x.shape[:2])
        tf.ensure_shape(memory, [*x.shape[1:3], self.memory_size])
        parts = (
            tf.split(tf.reshape(memory, [lanes, self.memory_size]), self._state_sizes, 1) if self.memory_size else []
        )
        frames = len(self._frames.state_sizes) if self._frames else 0
        return _Lanes(
            tf.reshape(self._running(x) if self._running else x, [steps, lanes, width]),
            tf.reshape(tf.tile(first[..., None], [1, 1, agents]), [steps, lanes]),
            None if turns is None else tf.reshape(turns, [steps, lanes, 1]),
            (tuple(parts[:frames]), tuple(parts[frames:])),
        )

    def _plain(self, lanes: _Lanes, shape: Shape, record: bool = False) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
        """In TensorFlow's own operations. `shape` is `[T, B, N]`."""
        x, (steps, batch, agents), after, memories = lanes.x, shape, list[tf.Tensor](), []
        stages = (self._frames, self._trunk), (self._cell, self._after_cell)
        for (cell, layers), state in zip(stages, lanes.states, strict=True):
            if cell:
                x = tf.reshape(x, [steps, batch * agents, x.shape[-1]])
                x, state = unroll(Recording(cell) if record else cell, x, lanes.keep, state, lanes.turns)
                after += state
                if record:
                    x, held = tf.split(x, [cell.output_size, sum(cell.state_sizes)], axis=-1)
                    memories.append(tf.reshape(held, [*shape, held.shape[-1]]))
            x = tf.reshape(x, [steps * batch * agents, x.shape[-1]])
            for layer in layers:
                x = layer(x)
        memory_shape = [batch, agents, self.memory_size]
        memory = tf.reshape(tf.concat(after, 1), memory_shape) if after else tf.zeros(memory_shape)
        return tf.reshape(x, [*shape, x.shape[-1]]), memory, memories

    def _packed(self, lanes: _Lanes, shape: Shape, wanted: tf.Tensor) -> tf.Tensor:
        """The same, for the wanted rows and those that they depend on."""

        def through(layers: list[Layer], x: tf.Tensor) -> tf.Tensor:
            for layer in layers:
                x = layer.packed(x) if isinstance(layer, LayerNorm | UnitPool) else layer(x)
            return x

        x, first, turns, (frames, state) = lanes
        if self._frames:
            x, _ = unroll(self._frames, x, lanes.keep, frames, turns)
        packing = Packing.of(
            first, tf.ones_like(first) if turns is None else turns[..., 0], tf.reshape(wanted, dims(first))
        )
        x = through(self._trunk, packing.pack(tf.reshape(x, [-1, x.shape[-1]])))
        if self._cell:
            x = through(self._after_cell, self._cell.packed(packing, x, state))
        return tf.reshape(packing.unpack(x, tf.size(first)), [*shape, x.shape[-1]])
