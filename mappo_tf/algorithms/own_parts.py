"""Users' mixers and encoders, tried out as they are made, so that a mistake shows before the run begins."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from mappo_tf.algorithms.setup import MakeMixer
from mappo_tf.core.errors import UserError
from mappo_tf.networks.network import Encoder
from mappo_tf.networks.parameters import Parameters


def checked_mixer(make: MakeMixer) -> MakeMixer:
    _check_maker("mixer", make, "state_size")
    return lambda parameters, name, inputs, state_size: _checked(
        "mixer", make(parameters, name, inputs, state_size), parameters, [inputs, state_size], []
    )


def checked_encoder(make: Encoder) -> Encoder:
    _check_maker("encoder", make, "outputs")
    return lambda parameters, name, inputs, outputs: _checked(
        "encoder", make(parameters, name, inputs, outputs), parameters, [inputs], [outputs]
    )


def _check_maker(kind: str, make: Callable[..., Any], last: str) -> None:
    try:
        inspect.signature(make).bind(*range(4))
    except TypeError:
        raise UserError(
            f"{kind}= must be called with (parameters, name, inputs, {last}) and return the {kind}. "
            "Give a class or a function that takes these."
        ) from None


def _checked(
    kind: str, part: Callable[..., tf.Tensor], parameters: Parameters, widths: list[int], row: list[int]
) -> Callable[..., tf.Tensor]:
    """`widths` are those of its arguments, and `row` is the shape of each row of its result."""
    shape = tuple(part(*(tf.zeros([2, width]) for width in widths)).shape)
    if shape != (2, *row):
        raise UserError(
            f"For 2 rows the {kind} gives the shape {shape}. Make it [{', '.join(['rows', *map(str, row)])}]."
        )
    try:
        specs = [tf.TensorSpec([None, width]) for width in widths]
        graph = tf.function(lambda *x: part(*x), autograph=False).get_concrete_function(*specs)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"The {kind} fails inside a tf.function in which the number of rows varies: {str(error).strip()[:200]} "
            "Use TensorFlow's operations only, and -1 or tf.shape(x)[0] for that number."
        ) from error
    known = {id(variable) for variable in parameters.variables.values()}
    if any(id(variable) not in known for variable in graph.variables):
        raise UserError(
            f"The {kind} uses variables of its own, such as a Keras layer's, which would be neither trained nor saved. "
            "Make them with Dense(parameters, ...), parameters.orthogonal or parameters.constant."
        )
    return lambda *x: tf.ensure_shape(part(*x), [None, *row])
