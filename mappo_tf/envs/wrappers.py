"""Reaching a user's environment through whatever wrappers it has."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from mappo_tf.core.errors import UserError, suggest

Method = Callable[..., Any]

MOST_OBJECTS = 50_000
"""The limit on the objects that `held_objects` visits, since an environment may hold any amount of data."""


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    found = [env]
    while (core := getattr(found[-1], "unwrapped", found[-1])) is not found[-1]:
        inner = getattr(found[-1], "__dict__", {}).get("aec_env")  # as in PettingZoo's conversion to a parallel one
        if inner is None:
            inner = getattr(found[-1], "env", core)
        if any(inner is layer for layer in found):
            break
        found.append(inner)
    return found


def held_objects(env: Any) -> Iterator[Any]:
    """The environment and the objects that it holds under whatever names, nearest first. Code is not looked into."""
    found = [env]
    seen = {id(env)}
    for holder in found:
        yield holder
        is_code = issubclass(type(holder), type | ModuleType | FunctionType | BuiltinFunctionType)
        if len(found) < MOST_OBJECTS and not is_code:
            held = {id(each): each for each in gc.get_referents(holder) if id(each) not in seen}
            seen.update(held)
            found += held.values()


def find_method(env: Any, *names: str) -> Method | None:
    """The first of these methods that the environment or a wrapper has. Gymnasium's wrappers do not pass them on."""
    for name in names:
        for layer in layers(env):
            method = getattr(layer, name, None)
            if callable(method):
                return method
    return None


def call_method(env: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call the method of this name on the outermost layer that has it, or raise a `UserError` if none has."""
    method = find_method(env, name)
    if method is None:
        kinds = [type(layer) for layer in layers(env)]
        offered = [key for kind in kinds for key in dir(kind) if key[0] != "_" and callable(getattr(kind, key, None))]
        raise UserError(f"The environment {kinds[-1].__name__} has no method {name}. {suggest(name, offered)}")
    return method(*args, **kwargs)
