"""Environments that are registered with Gymnasium, under names such as `CartPole-v1` and `rware:rware-tiny-2ag-v2`."""

import difflib
import importlib.util
import re
import sys
from typing import Any

import gymnasium
from gymnasium.envs.registration import parse_env_id

from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_module, is_import_path

_MODULE = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_NAME = r"([\w.-]+/)?[\w.-]+"


def is_registered_name(text: str) -> bool:
    """Whether it looks like `Name-v1`, or like `module:name` where `name` is not valid Python. Nothing is imported."""
    return bool(re.fullmatch(rf"{_MODULE}:{_NAME}|{_NAME}-v\d+", text)) and not is_import_path(text)


def make_registered(id: Any, **arguments: Any) -> gymnasium.Env[Any, Any]:
    """`gymnasium.make`, with advice for a name that it does not know.

    Gymnasium's own checker is off. It knows only single agents, and would warn of every team's list of rewards.
    """
    module, _, name = str(id).rpartition(":")
    if module:
        import_module(module)
    try:
        return gymnasium.make(name, **{"disable_env_checker": True, **arguments})
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv):
        if name in gymnasium.registry:  # the unknown name is one that its constructor asked for
            raise
        raise UserError(f"No environment is registered with Gymnasium as {name}. {_advice(module, name)}") from None
    except gymnasium.error.DependencyNotInstalled as error:
        raise UserError(f"{name} needs a package that is missing: {error}") from None


def nearest_name(name: str) -> str | None:
    """The registered name that is most like this one, if any is close. Another version of it comes first."""
    known = {each.lower(): each for each in gymnasium.registry}
    versions = [each for each in gymnasium.registry if _unversioned(each) == _unversioned(name)]
    if versions:
        return max(versions, key=lambda each: parse_env_id(each)[2] or 0)
    close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8)
    return known[close[0]] if close else None


def _unversioned(name: str) -> str:
    return re.sub(r"-v\d+$", "", name.lower())


def _advice(module: str, name: str) -> str:
    prefix = f"{module}:" if module else ""
    old_registry = getattr(getattr(sys.modules.get("gym"), "envs", None), "registry", None)
    if isinstance(old_registry, dict) and name in old_registry:
        return f"The old gym has it: write --env gym:make --env-args id={prefix}{name} disable_env_checker=true."
    if nearest := nearest_name(name):
        return f"Did you mean {prefix}{nearest}?"
    if module:
        return f"Check the name in the documentation of {module}, and that importing that module registers it."
    guess = re.split(r"[-/.]", name.lower())[0]
    package = guess if guess.isidentifier() and importlib.util.find_spec(guess) else "PACKAGE"
    return f"Put the package that registers it in front, as in {package}:{name}."
