"""The callbacks that a user gives to `Trainer.run`: checking them, calling them, and saving their state."""

import contextlib
import inspect
import io
import math
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.envs.persistent import ADVICE, from_state, to_state
from mappo_tf.runs.metrics import COUNTERS, Metrics
from mappo_tf.runtime.callbacks import Callback, Event, StartEvent
from mappo_tf.runtime.env_extras import HoldsUserEnvs

METHODS = [name for name in vars(Callback) if name.startswith("on_")]

_ALWAYS_RESERVED = (*COUNTERS, "return", "episode_length", "win_rate")
"""Names that a callback cannot log under, even in a row that lacks them."""


class UserCallbacks:
    """A run's own callbacks, each under its class's name. A second of one class is `NAME 2`.

    A run depends on those that have state or have called its environments, and is not resumed without them unless
    they are `dropped`. Even then their state stays in its checkpoints.
    """

    def __init__(self, callbacks: Sequence[Any], dropped: Collection[str] = ()) -> None:
        if not isinstance(callbacks, list | tuple):
            raise UserError("callbacks must be a list, even of one. Write callbacks=[...].")
        if isinstance(dropped, str):
            raise UserError(f"drop_callbacks must be a list of names. Write drop_callbacks=[{dropped!r}].")
        self._callbacks: dict[str, Any] = {}
        counts: Counter[str] = Counter()
        for callback in callbacks:
            _check(callback)
            kind = type(callback).__name__
            counts[kind] += 1
            self._callbacks[kind if counts[kind] == 1 else f"{kind} {counts[kind]}"] = callback
        self._dropped = dropped
        self._stateful = {name: each for name, each in self._callbacks.items() if hasattr(each, "get_state")}
        self._needed = set(self._stateful)
        self._absent: State = {}
        """The saved state of callbacks that this launch was not given."""
        self._unsaved_calls: set[str] = set()
        """The methods that were called to change evaluation environments which have no persistent state."""
        self._lost_calls: set[str] = set()
        """The `_unsaved_calls` of the previous launch that this one has not repeated."""
        self.current = "a callback"
        """The name of the callback that is being called, or was called last."""
        self.error: BaseException | None = None
        """The latest exception that a callback has raised."""
        self.get_state()  # to refuse what cannot be saved before the run begins

    def send(self, method: str, event: Event) -> None:
        """Call every callback, even if one raises, so that all the states that are then saved include this event."""
        with contextlib.ExitStack() as stack:
            for name in reversed(self._callbacks):
                stack.callback(self._call, name, method, event)

    def mark_needed(self) -> None:
        """Record that the run depends on the `current` callback."""
        self._needed.add(self.current)

    def note_evaluation_call(self, method: str, is_unsaved: bool) -> None:
        self._lost_calls.discard(method)
        if is_unsaved:
            self._unsaved_calls.add(method)

    def warn_of_lost_calls(self) -> None:
        """Warn of changes to the evaluation environments that resuming has lost.

        The training environments detect such a loss themselves, when their episodes are restored.
        """
        if self._lost_calls:
            warnings.warn(
                f"What {' and '.join(sorted(self._lost_calls))} did to the evaluation's environment is lost. "
                f"Call it again in on_start, or {ADVICE}.",
                stacklevel=1,
            )

    def get_state(self) -> State:
        state = {"needed": sorted(self._needed), "unsaved_calls": sorted(self._unsaved_calls), **self._absent}
        for name, callback in self._stateful.items():
            state |= nest(name, to_state(callback.get_state(), f"{name}.get_state()"))
        return state

    def set_state(self, state: State) -> None:
        """Restore the callbacks' states. A callback that is not in the checkpoint keeps its initial state."""
        needed = set(state.get("needed", ()))
        if missing := sorted(needed - {*self._callbacks, *self._dropped}):
            raise UserError(
                f"This run was trained with callbacks that have state or call its environments: {', '.join(missing)}. "
                "Resume it in Python, with Trainer.resume(RUN).run(callbacks=[...]). To go on without them, "
                f"which makes it another run, write run(drop_callbacks={missing})."
            )
        self._needed |= needed & set(self._callbacks)
        self._lost_calls = set(state.get("unsaved_calls", ()))
        self._absent = {key: x for key, x in state.items() if "/" in key and key.split("/")[0] not in self._stateful}
        for name, callback in self._stateful.items():
            if stored := unnest(name, state):
                callback.set_state(from_state(stored))

    def _call(self, name: str, method: str, event: Event) -> None:
        self.current = name
        try:
            if hasattr(self._callbacks[name], method):
                getattr(self._callbacks[name], method)(event)
        except BaseException as error:
            self.error = error
            raise


class RunHandle:
    """The `RunControl` of a real run. It also sends each event, and so knows which one its methods are answering."""

    def __init__(
        self,
        callbacks: UserCallbacks,
        folder: Path,
        metrics: Metrics,
        statistics: Iterable[str],
        training_envs: HoldsUserEnvs,
        evaluation_envs: HoldsUserEnvs,
    ) -> None:
        """`statistics` are the names that the environment logs under."""
        self.folder = folder
        self._callbacks = callbacks
        self._metrics = metrics
        self._reserved_names = {*_ALWAYS_RESERVED, *statistics}
        self._training_envs = training_envs
        self._evaluation_envs = evaluation_envs
        self._step = 0
        self._logged: dict[str, float] | None = None
        self.stopped_by: str | None = None

    def start(self, event: StartEvent) -> None:
        self.send("on_start", event)
        self._callbacks.warn_of_lost_calls()

    def send(self, method: str, event: Event, logged: dict[str, float] | None = None) -> None:
        """Call the user's callbacks. If the event has a row, what they log is added to `logged`."""
        self._step = event.step
        self._logged = logged
        if logged is not None:
            self._reserved_names.update(event.metrics)
        try:
            self._callbacks.send(method, event)
        finally:
            self._logged = None

    def has_raised(self, error: BaseException) -> bool:
        """Whether this error came from a user's callback."""
        return error is self._callbacks.error

    def stop(self) -> None:
        self.stopped_by = self.stopped_by or self._callbacks.current

    def log(self, metrics: Mapping[str, float]) -> None:
        if self._logged is None:
            raise UserError("log adds to the row of an update or an evaluation. Call it in on_update or on_evaluation.")
        if not isinstance(metrics, Mapping):
            raise UserError(f"log takes a dict, not a {type(metrics).__name__}. Write log({{'name': value}}).")
        for name, value in metrics.items():
            if name in self._reserved_names:
                raise UserError(f"The run itself logs {name}. Choose another name, such as my_{name}.")
            number = _number(name, value)
            if math.isfinite(number):  # as in all tables, a cell without a value stays empty
                self._logged[name] = number

    def log_figure(self, name: str, figure: Any) -> None:
        if not hasattr(figure, "savefig"):
            raise UserError(f"log_figure takes a matplotlib Figure, not a {type(figure).__name__}. Numbers go to log.")
        png = io.BytesIO()
        figure.savefig(png, format="png")
        self._metrics.image(name, png.getvalue(), self._step)

    def call_training_envs(self, method: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        return self._call(self._training_envs, method, args, kwargs)

    def call_evaluation_envs(self, method: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        results = self._call(self._evaluation_envs, method, args, kwargs)
        is_change = all(result is None for result in results)  # a method that returns nothing is called for its effect
        self._callbacks.note_evaluation_call(method, is_change and not self._evaluation_envs.get_persistent_state())
        return results

    def _call(self, envs: HoldsUserEnvs, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        results = envs.call(method, *args, **kwargs)
        self._callbacks.mark_needed()
        return results


def _check(callback: Any) -> None:
    """Refuse what would never be called, or would fail only once training is under way."""
    if isinstance(callback, type):
        raise UserError(f"callbacks has the class {callback.__name__}. Give an instance: {callback.__name__}().")
    kind = type(callback).__name__
    methods = [name for name in dir(callback) if name.startswith("on_") and callable(getattr(callback, name))]
    if not methods:
        raise UserError(f"A {kind} is no callback. Give an object with any of the methods {', '.join(METHODS)}.")
    for name in methods:
        if name not in METHODS:
            raise UserError(f"{kind}.{name} would never be called, as there is no such event. {suggest(name, METHODS)}")
        try:
            inspect.signature(getattr(callback, name)).bind("event")
        except TypeError:
            raise UserError(f"{kind}.{name} is called with one argument. Define it as {name}(self, event).") from None
    if hasattr(callback, "get_state") != hasattr(callback, "set_state"):
        raise UserError(f"{kind} has only one of get_state() and set_state(state). Define both.")


def _number(name: Any, value: Any) -> float:
    if isinstance(name, str) and name.strip() and not isinstance(value, str | bytes):
        with contextlib.suppress(TypeError, ValueError):
            return float(value)
    raise UserError(f"Cannot log a {type(value).__name__} as {name!r}. Give one number for each name, which is text.")
