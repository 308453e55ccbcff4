"""Users' auxiliaries: further losses on the agents' network, and bonuses that are added to the reward."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from mappo_tf.algorithms.base import check_finite
from mappo_tf.algorithms.common.optimiser import Weights
from mappo_tf.algorithms.parts.python_state import python_state
from mappo_tf.algorithms.parts.transitions import NetworkOutputs, Transitions, example_arguments
from mappo_tf.algorithms.parts.trial import check_graph, make_part, signature_of
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.agent import MultiAgentNetwork, Tensors, merge, pad_to
from mappo_tf.networks.parameters import Parameters

MakeAuxiliary = Callable[[Parameters, str, EnvSpec, int], Any]
"""From `(parameters, name, spec, width)`, makes an object with the methods `loss`, `reward` or both."""

Method = Callable[[Transitions, NetworkOutputs], tuple[tf.Tensor, Tensors]]

_NAME = "auxiliary"
"""The prefix of the auxiliaries' weights. Their metrics have it too, until `metrics_to_log` removes it."""

_FINITE_BONUS = "bonus_is_finite"
_MISSPELLINGS = {"losses": "loss", "rewards": "reward", "bonus": "reward"}
_RUN_METRICS = ("step", "episodes", "updates", "restarts", "seconds", "epsilon")
_EPISODE_METRICS = ("return", "team_return", "episode_length", "win_rate")


class Auxiliaries:
    """All of a run's auxiliaries, of which there may be none. Their losses add up, and so do their bonuses."""

    def __init__(
        self,
        parameters: Parameters,
        network: MultiAgentNetwork,
        makers: Sequence[MakeAuxiliary],
        width: int,
        on_rollouts: bool,
    ) -> None:
        """A learner `on_rollouts` has advantages, and batches of one shape. A learner from episodes has neither."""
        self._groups = network.groups
        self._spec = network.groups[0].spec
        self._width = width
        self._on_rollouts = on_rollouts
        self._metric_names: set[str] = set()
        self.calls_python = False
        """Whether any has a `tf.numpy_function`. The update then runs without XLA."""
        self._step = tf.Variable(0.0, trainable=False) if makers else None
        self._parts = [self._make(parameters, f"{_NAME}/{k}", make) for k, make in enumerate(makers)]
        self._weights = parameters.under(_NAME)
        methods = [_methods_of(part) for part in self._parts]
        self._losses = [each["loss"] for each in methods if "loss" in each]
        self._rewards = [each["reward"] for each in methods if "reward" in each]
        self.has_loss = bool(self._losses)
        self.has_reward = bool(self._rewards)

    def join(self, networks: Mapping[str, Weights]) -> dict[str, Weights]:
        """The networks for an optimiser, with the auxiliaries' weights as part of the first."""
        first = next(iter(networks))
        return {**networks, first: {**networks[first], **self._weights}}

    def set_step(self, step: int) -> None:
        if self._step is not None:
            self._step.assign(float(step))

    def outputs(self, hidden: Sequence[tf.Tensor], logits: Sequence[tf.Tensor], known: tf.Tensor) -> NetworkOutputs:
        """Merges the policies' outputs. Those outside `known` (`[T, B, N]` bool), which a CPU skips, are zeroed."""
        groups = self._groups
        width = self._spec.mask_size
        logits = [pad_to(x[..., : group.mask_size], width) for group, x in zip(groups, logits, strict=True)]
        return NetworkOutputs._make(tf.where(known[..., None], merge(groups, parts), 0.0) for parts in (hidden, logits))

    def loss(self, batch: Tensors, outputs: NetworkOutputs) -> tuple[tf.Tensor, Tensors]:
        """A scalar, and metrics for `metrics_to_log`. `batch` has the fields of `Transitions`, but for the step."""
        return self._total(self._losses, "loss", batch, outputs)

    def bonus(self, batch: Tensors, outputs: NetworkOutputs) -> tuple[tf.Tensor, Tensors]:
        """`[T, B, N]`, which is 0 outside `actor_mask`, and metrics for `metrics_to_log`."""
        bonus, metrics = self._total(self._rewards, "reward", batch, outputs)
        bonus = tf.stop_gradient(tf.where(batch["actor_mask"], bonus, 0.0))
        return bonus, {**metrics, _FINITE_BONUS: tf.cast(tf.reduce_all(tf.math.is_finite(bonus)), tf.float32)}

    def get_state(self) -> State:
        """The state that the auxiliaries keep outside their variables."""
        state: State = {}
        for k, part in enumerate(self._parts):
            if hasattr(part, "get_state"):
                state |= nest(str(k), copy.deepcopy(part.get_state()))
        return state

    def set_state(self, state: State) -> None:
        for k, part in enumerate(self._parts):
            if hasattr(part, "set_state"):
                part.set_state(copy.deepcopy(unnest(str(k), state)))

    def _total(
        self, methods: Sequence[Method], kind: str, batch: Tensors, outputs: NetworkOutputs
    ) -> tuple[tf.Tensor, Tensors]:
        transitions = self._transitions({**batch, "step": tf.identity(self._step)}, kind)
        results = [method(transitions, outputs) for method in methods]
        metrics = {name: tf.cast(x, tf.float32) for _, each in results for name, x in each.items()}
        return tf.add_n([tf.cast(value, tf.float32) for value, _ in results]), nest(_NAME, metrics)

    def _transitions(self, batch: Tensors, kind: str) -> Transitions:
        absent = set()
        if self._spec.turn_based:  # an agent's next observation may be in the next rollout
            absent |= {"next_obs", "next_state"}
        if kind == "reward" or not self._on_rollouts:
            absent |= {"advantage", "returns"}
        return Transitions(**{name: batch[name] for name in Transitions.__annotations__ if name not in absent})

    def _make(self, parameters: Parameters, name: str, make: MakeAuxiliary) -> Any:
        example = example_arguments(self._spec, self._width)
        untried_state = {}

        def try_out(part: Any) -> None:
            _check_methods(part)
            if hasattr(part, "get_state"):
                untried_state.update(copy.deepcopy(part.get_state()))
            for kind in _methods_of(part):
                self._check_result(kind, self._call(part, kind, example))

        part = make_part(_NAME, partial(make, parameters, name, self._spec, self._width), try_out, parameters, name)
        signature = signature_of(example, varying_axes=0 if self._on_rollouts else 2)
        before = python_state(part)
        for kind in _methods_of(part):
            call = partial(self._call, part, kind)
            self.calls_python |= check_graph(_NAME, call, signature, parameters.variables.values(), may_change=True)
        if python_state(part) != before:
            raise UserError(
                "The auxiliary changes a Python attribute or draws from NumPy as it runs, but Python runs only once, "
                "while the update is compiled. Keep state in a tf.Variable(trainable=False), read batch.step for a "
                "schedule, and draw from a tf.random.Generator."
            )
        if hasattr(part, "set_state"):
            part.set_state(untried_state)
        else:
            self._check_keeps_nothing(part, example, parameters)
        return part

    def _check_keeps_nothing(self, part: Any, example: tuple[Tensors, NetworkOutputs], parameters: Parameters) -> None:
        """Refuse Python state that changes inside a `tf.numpy_function`, which tracing alone does not reveal."""
        before = python_state(part)
        variables = [(x, tf.identity(x)) for x in parameters.variables.values() if not x.trainable]
        for kind in _methods_of(part):
            self._call(part, kind, example)
        for variable, value in variables:
            variable.assign(value)
        if python_state(part) != before:
            raise UserError(
                "The auxiliary keeps state in Python, which a resumed run would lose. Give it get_state(), which "
                "returns a dict of arrays and plain values, and set_state(state)."
            )

    def _call(self, part: Any, kind: str, arguments: tuple[Tensors, NetworkOutputs]) -> Any:
        batch = self._transitions(arguments[0], kind)
        try:
            return _methods_of(part)[kind](batch, arguments[1])
        except AttributeError as error:
            if error.obj is not batch:
                raise
            raise UserError(
                f"The auxiliary's {kind} reads batch.{error.name}, which it is not given here. "
                f"Use {', '.join(vars(batch))}."
            ) from error

    def _check_result(self, kind: str, result: Any) -> None:
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], Mapping):
            raise UserError(f"The auxiliary's {kind} must return ({kind}, metrics). With none to log, give {{}}.")
        value, metrics = result
        shape = _shape_of(value)
        if kind == "loss" and shape:
            raise UserError(
                f"The auxiliary's loss has the shape {shape}. Reduce it with masked_mean(x, batch.actor_mask)."
            )
        if kind == "reward" and shape != (3, 2, self._spec.n_agents):
            raise UserError(f"For 3 steps of 2 teams the auxiliary's reward has the shape {shape}. Make it [T, B, N].")
        for name, metric in metrics.items():
            if shape := _shape_of(metric):
                raise UserError(f"The auxiliary's metric {name} has the shape {shape}. Make it one number.")
            taken = {*_RUN_METRICS, *_EPISODE_METRICS, *self._spec.statistics, *self._metric_names}
            if name in taken or name.startswith(("return/", "info/")):
                raise _name_is_taken(name)
            self._metric_names.add(name)


def metrics_to_log(metrics: Mapping[str, float]) -> dict[str, float]:
    """A learner's metrics, which must be finite, and the auxiliaries' among them under their own names."""
    own = unnest(_NAME, metrics)
    built_in = {name: value for name, value in metrics.items() if not name.startswith(f"{_NAME}/")}
    if not built_in.pop(_FINITE_BONUS, True):
        raise RunError("The auxiliary's reward is NaN or infinite. Check its divisions, roots and logarithms.")
    if taken := own.keys() & built_in.keys():
        raise _name_is_taken(min(taken))
    return check_finite(built_in) | own


def _methods_of(part: Any) -> dict[str, Method]:
    """The methods `loss` and `reward`, if the user's own classes define them.

    `getattr` would also find the `loss` of a Keras model, or a layer that is stored under one of these names.
    """
    classes = [cls for cls in reversed(type(part).__mro__) if not cls.__module__.startswith("keras.")]
    defined = {name: value for cls in classes for name, value in vars(cls).items()}
    return {kind: defined[kind].__get__(part, type(part)) for kind in ("loss", "reward") if kind in defined}


def _check_methods(part: Any) -> None:
    name = type(part).__name__
    for wrong, right in _MISSPELLINGS.items():
        if inspect.isfunction(getattr(type(part), wrong, None)) and right not in _methods_of(part):
            raise UserError(f"The auxiliary {name} has a method {wrong}, which is never called. Call it {right}.")
    if not _methods_of(part):
        raise UserError(
            f"The auxiliary {name} has neither loss(batch, outputs) nor reward(batch, outputs). "
            "Give its class one or both of these methods."
        )
    if hasattr(part, "get_state") != hasattr(part, "set_state"):
        raise UserError(f"The auxiliary {name} has only one of get_state and set_state. Give it both.")


def _shape_of(value: Any) -> tuple[int, ...]:
    """`value` may be a tensor, an array, a list or a plain number."""
    return tuple(tf.shape(value).numpy().tolist())


def _name_is_taken(name: str) -> UserError:
    return UserError(f"The auxiliary logs a metric called {name}, which is taken. Call it something like mine/{name}.")
