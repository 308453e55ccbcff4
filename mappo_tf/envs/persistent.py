"""What a user's environment keeps from one episode to the next, such as the level of a curriculum.

It is saved and restored through two optional methods, `get_persistent_state()` and `set_persistent_state(state)`.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State
from mappo_tf.envs.wrappers import find_method

GETTER = "get_persistent_state"
SETTER = "set_persistent_state"
ADVICE = f"give it the methods {GETTER}() and {SETTER}(state)"


class PersistentState:
    """Calls an environment's two methods, and converts their value to and from a `State`. It is falsy without them."""

    def __init__(self, env: Any) -> None:
        self._getter = find_method(env, GETTER)
        self._setter = find_method(env, SETTER)
        if (self._getter is None) != (self._setter is None):
            has, lacks = (GETTER, SETTER) if self._getter else (SETTER, GETTER)
            raise UserError(f"The environment has {has} but no {lacks}. Define both.")

    def __bool__(self) -> bool:
        return self._getter is not None

    def get_state(self) -> State:
        """Empty only if the environment lacks the methods."""
        return {} if self._getter is None else to_state(self._getter(), f"{GETTER}()")

    def set_state(self, state: State) -> None:
        if state and self._setter is not None:
            self._setter(from_state(state))


def to_state(value: Any, source: str) -> State:
    """Convert a user's value for a checkpoint. `source` names the method that returned it, for error messages."""
    arrays: State = {}
    try:
        return {"value": json.dumps(_encode(value, arrays)), **arrays}
    except TypeError as kind:
        raise UserError(
            f"{source} returned a {kind}, which a checkpoint cannot hold. "
            "Return numbers, text and arrays of numbers, in lists, tuples and dicts."
        ) from None


def from_state(state: State) -> Any:
    """The inverse of `to_state`."""
    return _decode(json.loads(state["value"]), state)


def _encode(value: Any, arrays: State) -> Any:
    """The value for JSON, with tuples and the types of keys kept. Copies of its arrays are added to `arrays`."""
    match value:
        case np.generic() if value.dtype.kind in "biufU":
            return value.item()
        case None | int() | float() | str():
            return value
        case np.ndarray() if value.dtype.kind in "biuf":
            name = f"array {len(arrays)}"
            arrays[name] = value.copy()
            return {"array": name}
        case list():
            return [_encode(item, arrays) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), arrays)}
        case Mapping():
            return {"dict": [_encode(list(pair), arrays) for pair in value.items()]}
    raise TypeError(type(value).__name__)


def _decode(value: Any, arrays: State) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"array": name}:
            return np.array(arrays[name])
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
    return value
