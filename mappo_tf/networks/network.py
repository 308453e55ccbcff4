"""The recurrent network that every actor, critic and Q-network is made of."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from mappo_tf.envs.pictures import Picture
from mappo_tf.envs.units import Block
from mappo_tf.networks import recurrence
from mappo_tf.networks.cpu import packing
from mappo_tf.networks.general import MapTranslation
from mappo_tf.networks.inputs import InputScaler, PictureEncoder
from mappo_tf.networks.layers import (
    ACTIVATIONS,
    Dense,
    Layer,
    LayerNorm,
    PointerHead,
    Sequential,
    TranslatedOutputDense,
    UnitPool,
    dims,
)
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.recurrence import GRU, LSTM, Cell, FrameStack, WithStates
from mappo_tf.networks.settings import NetworkConfig

Encoder = Callable[[Parameters, str, int, int], Layer]
"""Makes the layers before the cell, from `(parameters, name, inputs, outputs)`."""


class _Lanes(NamedTuple):
    """A network's arguments as `[T, lanes, ...]`, with a lane for each agent of each environment."""

    shape: list[int | tf.Tensor]
    """`[T, B, n]`, as they were given."""
    x: tf.Tensor
    first: tf.Tensor
    turns: tf.Tensor | None
    frames_state: tf.Tensor
    cell_state: tf.Tensor

    def by_agent(self, x: tf.Tensor) -> tf.Tensor:
        """From `[T, lanes, ...]` back to `[T, B, n, ...]`."""
        return tf.reshape(x, [*self.shape, x.shape[-1]])


class Unrolled(NamedTuple):
    """The result of running a network over a sequence of steps."""

    outputs: tf.Tensor
    """`[T, B, n, ...]`."""
    memory: tf.Tensor
    """`[B, n, memory_size]`, after the last step."""


class Network:
    """Input scaling, stacked frames, an encoder, a recurrent cell and a linear head, in this order.

    Its methods share these arguments:

    x: [T, B, n, inputs] float32.
    first: [T, B] bool, true where a step opens an episode, which clears the memory before it.
    memory: [B, n, memory_size] float32, the recurrent state before the first step; by default zeros.
    turns: [T, B, n] bool. If it is given, an agent's memory advances only where it is true.
    """

    def __init__(
        self,
        parameters: Parameters,
        name: str,
        config: NetworkConfig,
        *,
        inputs: int,
        outputs: int,
        frames: int = 1,
        normalise: bool = False,
        units: Sequence[Block] = (),
        translation: MapTranslation | None = None,
        pictures: Sequence[Picture] = (),
        encoder: Encoder | None = None,
        head_inputs: int | None = None,
        head_gain: float = 1.0,
    ) -> None:
        """`units` and `pictures` say where those are in the input.

        A `translation` takes the place of `units`, and makes the weights the same on every map. `head_inputs` is the
        width of the head's input, if the caller puts layers of its own before the head.
        """
        self._inputs = inputs
        self._obs_norm = None
        if normalise or pictures:
            self._obs_norm = InputScaler(parameters, f"{name}/input/running", inputs, pictures, normalise)
        self._frames = FrameStack(inputs, frames) if frames > 1 else None

        self._has_default_encoder = encoder is None
        encoder = encoder or partial(
            _default_encoder, config=config, units=units, translation=translation, pictures=pictures, frames=frames
        )
        self._before_cell = [encoder(parameters, name, inputs * frames, config.width)]

        self._cell: LSTM | GRU | None = None
        if config.cell == "lstm":
            self._cell = LSTM(parameters, f"{name}/lstm", config.width)
        elif config.cell == "gru":
            self._cell = GRU(parameters, f"{name}/gru", config.width)
            self._before_cell.append(self._cell.input)
        self._after_cell: list[Layer] = []
        if self._cell and config.layer_norm:
            self._after_cell.append(LayerNorm(parameters, f"{name}/{config.cell}/norm", config.width))

        head_inputs = head_inputs or config.width
        self._head: Dense
        if translation:
            self._head = TranslatedOutputDense(parameters, f"{name}/head", head_inputs, translation.outputs, head_gain)
        else:
            self._head = Dense(parameters, f"{name}/head", head_inputs, outputs, head_gain)
        self.memory_size = sum(sum(cell.state_sizes) for cell in (self._frames, self._cell) if cell)

    def unroll(
        self, x: tf.Tensor, first: tf.Tensor, memory: tf.Tensor | None = None, turns: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The `[T, B, n, width]` hidden features, and the memory after the last step. Acting is the case T = 1."""
        return self.run(x, first, memory, turns)

    def run(
        self,
        x: tf.Tensor,
        first: tf.Tensor,
        memory: tf.Tensor | None = None,
        turns: tf.Tensor | None = None,
        *,
        wanted: tf.Tensor | None = None,
        with_head: bool = False,
        pointer: PointerHead | None = None,
    ) -> Unrolled:
        """The hidden features or, `with_head`, the head's outputs. A `pointer` finds its units in `x`.

        With `wanted` (`[T, B, n]` bool) a CPU takes the fast path in `cpu`. XLA cannot, so leave it out under XLA. The
        outputs are then valid only where it is true, and the memory only if it is true everywhere.
        """
        lanes = self._to_lanes(x, first, memory, turns)
        rows, frames_state, _ = _through_time(self._frames, lanes.x, lanes, lanes.frames_state)
        after_cell: list[Layer] = [*self._after_cell, self._head] if with_head else self._after_cell
        if wanted is not None and packing.is_possible(self._head.kernel):
            layers = self._layers_up_to_cell()
            layers += after_cell
            if pointer and self._has_default_encoder:  # only then do the loops see the units
                layers.append(pointer)
                pointer = None
            advances = tf.ones_like(lanes.first) if lanes.turns is None else lanes.turns
            flags = packing.RowFlags(lanes.first, advances, tf.reshape(wanted, dims(lanes.first)))
            rows, cell_state = packing.run(layers, rows, flags, lanes.cell_state)
        else:
            rows, cell_state, _ = _through_time(self._cell, _each_row(self._before_cell, rows), lanes, lanes.cell_state)
            rows = _each_row(after_cell, rows)

        outputs = lanes.by_agent(rows)
        memory = tf.concat([frames_state, cell_state], 1) if self._frames else cell_state
        memory = tf.reshape(memory, [*lanes.shape[1:], self.memory_size])
        return Unrolled(pointer(outputs, x) if pointer else outputs, memory)

    def program(self, pointer: PointerHead | None) -> packing.Program | None:
        """The whole network and any `pointer` for the CPU's compiled loops, or None if they cannot run all of it."""
        has_other_layers = self._obs_norm or self._frames or not self._has_default_encoder
        if has_other_layers or not packing.is_possible(self._head.kernel):
            return None
        layers = self._layers_up_to_cell()
        layers += [*self._after_cell, self._head]
        if pointer:
            layers.append(pointer)
        return packing.Program(layers, self._inputs)

    def unroll_with_states(
        self, x: tf.Tensor, first: tf.Tensor, turns: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The hidden features of whole episodes, and the `[T, B, n, memory_size]` memory before each step."""
        lanes = self._to_lanes(x, first, None, turns)
        rows, _, frames_states = _through_time(self._frames, lanes.x, lanes, lanes.frames_state, keep_states=True)
        rows = _each_row(self._before_cell, rows)
        rows, _, cell_states = _through_time(self._cell, rows, lanes, lanes.cell_state, keep_states=True)
        no_states = rows[..., :0]  # a network may have no memory, and tf.concat needs at least one tensor
        states = tf.concat([no_states, *frames_states, *cell_states], axis=-1)
        return lanes.by_agent(_each_row(self._after_cell, rows)), lanes.by_agent(states)

    def step_from_states(self, x: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """The hidden features of one step from each given memory. Both have the same leading axes, of any number."""
        leading = dims(x)[:-1]
        x = tf.reshape(x, [1, -1, 1, x.shape[-1]])
        rows = dims(x)[1]
        hidden, _ = self.unroll(x, tf.zeros([1, rows], bool), tf.reshape(memory, [rows, 1, self.memory_size]))
        return tf.reshape(hidden, [*leading, hidden.shape[-1]])

    def head(self, hidden: tf.Tensor) -> tf.Tensor:
        """From `[..., width]` hidden features to `[..., outputs]`."""
        return self._head(hidden)

    def update_obs_stats(self, x: tf.Tensor, mask: tf.Tensor) -> None:
        """Add the inputs where `mask` (`[T, B, n]` bool) is true to the running normalisation, if there is one."""
        if self._obs_norm:
            self._obs_norm.update(x, mask)

    def _layers_up_to_cell(self) -> list[packing.AnyLayer]:
        """The encoder and the cell, if there is one."""
        return [*self._before_cell, self._cell] if self._cell else [*self._before_cell]

    def _to_lanes(self, x: tf.Tensor, first: tf.Tensor, memory: tf.Tensor | None, turns: tf.Tensor | None) -> _Lanes:
        steps, batch, agents, width = dims(x)
        lanes = batch * agents
        if memory is None:
            memory = tf.zeros([batch, agents, self.memory_size])
        tf.ensure_shape(first, x.shape[:2])
        tf.ensure_shape(memory, [*x.shape[1:3], self.memory_size])
        frames_size = sum(self._frames.state_sizes) if self._frames else 0
        memory = tf.reshape(memory, [lanes, self.memory_size])
        return _Lanes(
            shape=[steps, batch, agents],
            x=tf.reshape(self._obs_norm(x) if self._obs_norm else x, [steps, lanes, width]),
            first=tf.reshape(tf.tile(first[..., None], [1, 1, agents]), [steps, lanes]),
            turns=None if turns is None else tf.reshape(turns, [steps, lanes]),
            frames_state=memory[:, :frames_size],
            cell_state=memory[:, frames_size:] if frames_size else memory,
        )


def _each_row(layers: Sequence[Layer], x: tf.Tensor) -> tf.Tensor:
    """Feed-forward layers on `[T, lanes, ...]`."""
    steps, lanes, width = dims(x)
    rows = Sequential(layers)(tf.reshape(x, [steps * lanes, width]))
    return tf.reshape(rows, [steps, lanes, rows.shape[-1]])


def _through_time(
    cell: Cell | None, x: tf.Tensor, lanes: _Lanes, state: tf.Tensor, keep_states: bool = False
) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
    """A cell, if there is one, on `[T, lanes, ...]`. Returns its outputs, its last state, and any states kept."""
    if cell is None:
        return x, state, []
    keep = 1 - tf.cast(lanes.first, tf.float32)[..., None]
    turns = None if lanes.turns is None else lanes.turns[..., None]
    start = tuple(tf.split(state, cell.state_sizes, 1))
    x, end = recurrence.unroll(WithStates(cell) if keep_states else cell, x, keep, start, turns)
    if not keep_states:
        return x, tf.concat(end, 1), []
    x, states = tf.split(x, [cell.output_size, sum(cell.state_sizes)], axis=-1)
    return x, tf.concat(end, 1), [states]


def _default_encoder(
    parameters: Parameters,
    name: str,
    inputs: int,
    outputs: int,
    *,
    config: NetworkConfig,
    units: Sequence[Block],
    translation: MapTranslation | None,
    pictures: Sequence[Picture],
    frames: int,
) -> Layer:
    """Convolutions for any pictures or pooling for any units, then dense layers."""
    layers: list[Layer] = []
    width = inputs
    if pictures:
        convolutions = PictureEncoder(parameters, f"{name}/pictures", inputs // frames, pictures, frames)
        layers.append(convolutions)
        width = convolutions.output_size
    elif units or translation:
        blocks, translations = (translation.blocks, translation.inputs) if translation else (units, ())
        pool = UnitPool(parameters, f"{name}/units", inputs, blocks, config.unit_width, translations)
        layers.append(pool)
        width = pool.output_size
    if config.layer_norm:
        layers.append(LayerNorm(parameters, f"{name}/input/norm", width))
    activation, gain = ACTIVATIONS[config.activation]
    for k in range(config.layers):
        layers += [Dense(parameters, f"{name}/dense{k}", width, outputs, gain), activation]
        width = outputs
        if config.layer_norm:
            layers.append(LayerNorm(parameters, f"{name}/dense{k}/norm", width))
    return Sequential(layers)
