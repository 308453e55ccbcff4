"""Calling a user's factory: which of the arguments it is given, and in what form."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.imports import import_callable
from mappo_tf.envs.adapters.registered import is_registered_name, make_registered

Factory = Callable[..., Any]


def find_factory(env: str | Factory) -> Factory:
    """The function or class that a value of the setting `env` stands for."""
    if not isinstance(env, str):
        return env
    if is_registered_name(env):
        return functools.partial(make_registered, env)
    return make_registered if env == "gymnasium:make" else import_callable(env, "env")


def call_factory(factory: Factory, given: Mapping[str, Any], seed: int) -> Any:
    """Call it with the user's arguments, and with `seed` if it takes one and has no default of its own."""
    named = named_parameters(factory)
    arguments = _as_one_config(factory, copy.deepcopy(dict(given)), seed)
    if "seed" in named and named["seed"].default in (None, inspect.Parameter.empty):
        arguments.setdefault("seed", seed)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise UserError(f"The env's factory needs the argument {name}. Give it with --env-args {name}=VALUE.")
    try:
        return factory(**arguments)
    except AttributeError as error:
        if isinstance(error.obj, SimpleNamespace) and any(error.obj is value for value in arguments.values()):
            raise UserError(
                f"The env's config needs {error.name}. Give it with --env-args {error.name}=VALUE."
            ) from None
        raise
    except TypeError as error:
        for name in given:
            if f"unexpected keyword argument {name!r}" in str(error) or f"values for argument {name!r}" in str(error):
                advice = suggest(name, named) if named and name not in named else "Leave it out of env_args."
                raise UserError(f"The env's factory takes no argument {name}. {advice}") from None
        raise


def named_parameters(factory: Factory) -> dict[str, inspect.Parameter]:
    """The factory's parameters, without `*args` and `**kwargs`."""
    return {x.name: x for x in _parameters(factory) if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)}


def takes_any_keyword(factory: Factory) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(factory))


def _parameters(factory: Factory) -> list[inspect.Parameter]:
    """A class goes by its `__init__`, since some libraries have a `__new__` that takes anything."""
    try:
        if isinstance(factory, type) and inspect.isfunction(factory.__init__):  # type: ignore[misc]
            return list(inspect.signature(factory.__init__).parameters.values())[1:]  # type: ignore[misc]
        return list(inspect.signature(factory).parameters.values())
    except (TypeError, ValueError):
        return []


def _as_one_config(factory: Factory, arguments: dict[str, Any], seed: int) -> dict[str, Any]:
    """RLlib's and MARLlib's classes take all their arguments as one dict, and XuanCe's as one namespace."""
    bases = {base.__name__ for base in getattr(factory, "__mro__", ())}
    names = list(named_parameters(factory))
    if len(names) != 1 or not names[0].endswith(("config", "cfg")):
        return arguments
    if "RawMultiAgentEnv" in bases or "RawEnvironment" in bases:
        config = arguments[names[0]] if isinstance(arguments.get(names[0]), dict) else arguments
        return {names[0]: SimpleNamespace(**{"env_seed": seed, "render_mode": None, **config})}
    if "MultiAgentEnv" in bases and names[0] not in arguments and not takes_any_keyword(factory):
        has_default = named_parameters(factory)[names[0]].default not in (None, inspect.Parameter.empty)
        return {} if has_default and not arguments else {names[0]: arguments}
    return arguments
