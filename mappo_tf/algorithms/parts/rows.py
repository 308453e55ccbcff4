"""Users' encoders and mixers: the parts that compute each row of their result from the same row of their arguments."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.parts.trial import check_graph, check_maker, is_close, make_part
from mappo_tf.algorithms.setup import MakeMixer, Mixer
from mappo_tf.core.errors import UserError
from mappo_tf.networks.layers import Layer
from mappo_tf.networks.network import Encoder
from mappo_tf.networks.parameters import Parameters

RowFunction = Callable[..., tf.Tensor]


def own_encoder(make: Encoder, frames: int) -> Encoder:
    check_maker("encoder", make, ["inputs", "outputs"])

    def make_checked(parameters: Parameters, network: str, inputs: int, outputs: int) -> Layer:
        name = f"{network}/encoder"
        make_one = partial(make, parameters, name, inputs, outputs)
        encoder = _checked("encoder", make_one, parameters, name, widths=[inputs], result=[outputs])
        if frames > 1:
            _check_sees_latest_frame(encoder, inputs, frames)
        return encoder

    return make_checked


def own_mixer(make: MakeMixer) -> MakeMixer:
    check_maker("mixer", make, ["inputs", "state_size"])

    def make_checked(parameters: Parameters, name: str, inputs: int, state_size: int) -> Mixer:
        make_one = partial(make, parameters, name, inputs, state_size)
        return _checked("mixer", make_one, parameters, name, widths=[inputs, state_size], result=[])

    return make_checked


def _checked(
    kind: str,
    make: Callable[[], RowFunction],
    parameters: Parameters,
    name: str,
    widths: Sequence[int],
    result: Sequence[int],
) -> RowFunction:
    """`widths` are those of its arguments, and `result` is the shape of each row that it gives."""

    def on_rows(part: RowFunction, values: Sequence[float]) -> tf.Tensor:
        rows = [np.outer(values, np.linspace(0.5, 1, width)) for width in widths]
        return part(*(tf.constant(each, tf.float32) for each in rows))

    def try_out(part: RowFunction) -> None:
        if not callable(part):
            raise UserError(f"{kind}= returned {type(part).__name__}. Return a function, or an object to call.")
        shape = tuple(on_rows(part, [0.2, 0.4]).shape)
        if shape != (2, *result):
            wanted = ", ".join(["rows", *map(str, result)])
            raise UserError(f"For 2 rows the {kind} gives the shape {shape}. Make it [{wanted}].")

    part = make_part(kind, make, try_out, parameters, name)
    check_graph(
        kind,
        lambda rows: part(*rows),
        [tf.TensorSpec([None, width]) for width in widths],
        parameters.variables.values(),
    )
    if not is_close(on_rows(part, [0.2, 0.4, 0.6])[1], on_rows(part, [0.9, 0.4, 0.0])[1]):
        raise UserError(
            f"The {kind}'s result for one row depends on the other rows, which come from any agent, step and episode. "
            "Normalise, pool and attend within a row, never along axis 0."
        )
    return lambda *rows: tf.ensure_shape(part(*rows), [None, *result])


def _check_sees_latest_frame(encoder: Layer, inputs: int, frames: int) -> None:
    """An encoder that was written for a single observation reads only the first frame, which is the oldest."""
    is_latest = np.arange(inputs) >= inputs - inputs // frames
    rows = 0.2 + 0.6 * np.stack([np.zeros(inputs), is_latest, ~is_latest])
    result, with_other_latest, with_other_earlier = encoder(tf.constant(rows, tf.float32))
    if is_close(with_other_latest, result) and not is_close(with_other_earlier, result):
        raise UserError(
            f"The encoder ignores the latest of its {frames} frames, which come oldest first. "
            f"Reshape its input to [-1, {frames}, {inputs // frames}] and read them all, or leave inputs.frames out."
        )
