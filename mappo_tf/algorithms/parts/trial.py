"""Making a user's part: registering all its variables, and refusing mistakes that would otherwise go unnoticed."""

import gc
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import small_seed
from mappo_tf.envs.global_random import GlobalRandom
from mappo_tf.networks.parameters import Parameters

Part = TypeVar("Part")

_PYTHON_OPS = ("PyFunc", "EagerPyFunc")
_ASSIGNING_OPS = ("Assign", "ResourceScatter", "ResourceStridedSliceAssign", "RngReadAndSkip")
_RANDOM_OPS = ("Random", "Multinomial", "TruncatedNormal", "ParameterizedTruncatedNormal")
"""These three hold prefixes of operations' names. The random ones have a state that no checkpoint can hold."""


def check_maker(kind: str, make: Any, arguments: Sequence[str]) -> None:
    """`make` is what `build` was given as `kind`. It is called with `parameters`, a name and these `arguments`."""
    signature = ", ".join(["parameters", "name", *arguments])
    if _is_keras_layer(make):
        raise UserError(
            f"{kind}= was given a Keras layer, but each policy and target network needs a copy of its own. "
            f"Give a function of ({signature}) that makes the layer."
        )
    try:
        inspect.signature(make).bind("parameters", "name", *arguments)
    except TypeError:
        raise UserError(
            f"{kind}= must be called with ({signature}) and return the {kind}. "
            "Give a class or a function that takes these."
        ) from None


def make_part(
    kind: str, make: Callable[[], Part], try_out: Callable[[Part], None], parameters: Parameters, name: str
) -> Part:
    """Make a part and try it out, which is when Keras builds its layers. All its variables join `parameters`.

    Those that did not come from `parameters` are numbered in the order of their creation, since the names that Keras
    gives them count all the layers of the process. Their initial values follow from the run's seed.
    """
    earlier_layers = _keras_layers()
    created: list[tf.Variable] = []
    untried_values: list[tf.Tensor] = []

    def record(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        variable = create(**options)
        created.append(variable)
        with tf.init_scope():
            untried_values.append(tf.identity(variable))
        return variable

    seed = small_seed(parameters.seed, "part", name)
    tf.random.set_seed(seed)
    with parameters.owned_by(name), tf.variable_creator_scope(record), GlobalRandom().seeded(seed):
        part = make()
        untried_values[:] = map(tf.identity, created)  # read again, as the part may have loaded pretrained values
        try_out(part)

    known = set(map(id, parameters.variables.values()))
    foreign = [variable for variable in created if id(variable) not in known]
    layers = _keras_layers_with(foreign)
    if set(map(id, layers)) & set(map(id, earlier_layers)):
        raise _made_elsewhere(kind)
    _refuse_ignored_options(kind, layers)
    frozen = {id(weight.value) for layer in layers for weight in layer.non_trainable_variables}
    for k, variable in enumerate(foreign):
        is_trained = variable.trainable and id(variable) not in frozen
        if is_trained and variable.dtype != tf.float32:
            raise UserError(f"The {kind} has a trainable variable of {variable.dtype.name}. Make it float32.")
        parameters.adopt(f"{name}/variable{k}", variable, is_trained)
    for variable, value in zip(created, untried_values, strict=True):
        if not variable.trainable:  # such as a running mean, which the made-up inputs have moved
            variable.assign(value)
    return part


def check_graph(
    kind: str, call: Callable[[Any], Any], signature: Any, variables: Iterable[tf.Variable], may_change: bool = False
) -> bool:
    """Trace `call(argument)` as an update will. Unless the part `may_change` its variables, it must be a pure function.

    signature: the argument, as a nest of `tf.TensorSpec`.
    variables: all that the part may use.
    Returns whether it calls Python as it runs, which XLA cannot compile.
    """
    try:
        graph = _trace(call, signature)
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        cause = textwrap.shorten(re.sub(r"\x1b\[\d+m", "", str(error)), 200, placeholder=" ...")
        raise UserError(
            f"The {kind} fails inside a tf.function in which the number of rows varies: {cause} "
            "Use TensorFlow's operations only: tf.where in place of if, no NumPy, and -1 or tf.shape(x) for sizes."
        ) from error

    strategy = tf.distribute.get_strategy()
    known = {id(x) for each in variables for x in (each, *strategy.experimental_local_results(each))}
    if any(id(variable) not in known for variable in graph.variables):
        raise _made_elsewhere(kind)

    assignments = _count(graph, _ASSIGNING_OPS)
    is_random = _count(graph, _RANDOM_OPS) > 0
    if not may_change and (assignments or is_random or _assignments_in_training(call, signature)):
        raise UserError(
            f"The {kind} draws random numbers or changes its own variables, as dropout and batch normalisation do. "
            "An update would then see another network than the one that acted. Leave out dropout, and use layer "
            "normalisation. For a pretrained model, set trainable = False and call it with training=False."
        )
    if is_random:
        raise UserError(
            f"The {kind} draws from TensorFlow's global random generator, which a resumed run could not continue. "
            "Make a tf.random.Generator.from_seed(parameters.seed) in __init__, and draw from that."
        )
    if may_change and _assignments_in_training(call, signature) > assignments:
        raise UserError(
            f"The {kind} has a dropout or batch normalisation layer, which does nothing unless it is told to. "
            "Call it with training=True in loss, and with training=False in reward."
        )
    return _count(graph, _PYTHON_OPS) > 0


def signature_of(example: Any, varying_axes: int) -> Any:
    """The `tf.TensorSpec` of each tensor in a nest, with any size for this many leading axes."""

    def spec_of(x: tf.Tensor | None) -> tf.TensorSpec | None:
        if x is None:
            return None
        return tf.TensorSpec([None if axis < varying_axes else size for axis, size in enumerate(x.shape)], x.dtype)

    return tf.nest.map_structure(spec_of, example)


def is_close(a: tf.Tensor, b: tf.Tensor) -> bool:
    """Whether two results of a trial agree, but for rounding."""
    return np.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True)


def _trace(call: Callable[[Any], Any], signature: Any) -> Any:
    return tf.function(call, autograph=False).get_concrete_function(signature)


def _count(graph: Any, prefixes: tuple[str, ...]) -> int:
    definition = graph.graph.as_graph_def()
    nodes = [*definition.node, *(node for function in definition.library.function for node in function.node_def)]
    return sum(node.op.startswith(prefixes) for node in nodes)


def _assignments_in_training(call: Callable[[Any], Any], signature: Any) -> int:
    """Counts assignments with `training=True`, which Keras hands down from a layer to all those called within it."""
    keras = sys.modules.get("keras")
    if keras is None:
        return 0

    def in_training(argument: Any) -> None:
        def inner(x: tf.Tensor) -> tf.Tensor:
            call(argument)
            return x

        keras.layers.Lambda(inner)(tf.zeros([1, 1]), training=True)

    return _count(_trace(in_training, signature), _ASSIGNING_OPS)


def _is_keras_layer(thing: Any) -> bool:
    return "keras" in sys.modules and issubclass(type(thing), sys.modules["keras"].Layer)


def _keras_layers() -> list[Any]:
    """All the Keras layers in the process. A part may keep them anywhere, and a variable does not know its layer."""
    if "keras" not in sys.modules:
        return []
    layer_class = sys.modules["keras"].Layer
    return [thing for thing in gc.get_objects() if issubclass(type(thing), layer_class)]


def _keras_layers_with(variables: Sequence[tf.Variable]) -> list[Any]:
    wanted = set(map(id, variables))
    layers = _keras_layers() if wanted else []
    return [layer for layer in layers if any(id(weight.value) in wanted for weight in layer.variables)]


def _made_elsewhere(kind: str) -> UserError:
    return UserError(
        f"The {kind} uses a variable or a Keras layer that was made outside it, which would be neither trained nor "
        f"saved as its own. Make or load it inside the class or function that {kind}= is given."
    )


def _refuse_ignored_options(kind: str, layers: Sequence[Any]) -> None:
    """Regularisers, constraints and added losses take effect only in Keras's own `fit`."""
    for layer in layers:
        if layer.losses or any(weight.constraint for weight in layer.trainable_variables):
            raise UserError(
                f"The {kind}'s {type(layer).__name__} has a regulariser, a constraint or an added loss, which the "
                "update would ignore. Leave it out, and use ppo.weight_decay, td.weight_decay or an auxiliary loss."
            )
