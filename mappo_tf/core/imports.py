"""Finding a user's own code by `package.module:name`."""

import functools
import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from mappo_tf.core.errors import UserError, suggest

_MAKES = {"env": "a new environment", "algo": "an algorithm", "opponent": "the enemy's actions"}


def is_import_path(text: str) -> bool:
    return bool(re.fullmatch(r"[^:]+:[^\W\d][\w.]*", text))


def import_callable(path: str, setting: str) -> Callable[..., Any]:
    """The function or class at `path`, the value of `setting`. Its module is installed, or in the current folder."""
    module_name, _, name = path.partition(":")
    if module_name.endswith(".py") or not all(part.isidentifier() for part in module_name.split(".")):
        dotted = ".".join(Path(module_name.removesuffix(".py")).parts).lstrip("./") or "package.module"
        raise UserError(
            f"{setting} takes a module's name, not a path. Write it like {dotted}:{name}, from the folder above."
        )
    module = import_module(module_name)
    try:
        factory = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        advice = suggest(name, offered) if offered else "Define it."
        raise UserError(f"{module_name} has no {name}. {advice}") from None
    if not callable(factory):
        raise UserError(f"{path} is a {type(factory).__name__}. Name a function or class that makes {_MAKES[setting]}.")
    return factory


def import_module(name: str) -> ModuleType:
    """A module that is installed, or in the current folder. As in `from package import module`, an attribute counts."""
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise UserError(f"{name} needs {error.name}, which is not installed. Install it.") from None
        package, _, attribute = name.rpartition(".")
        module = getattr(sys.modules.get(package), attribute, None)
        if isinstance(module, ModuleType):
            return module
        raise UserError(
            f"There is no module {name}, neither installed nor in {Path.cwd()}. "
            "Install it, run the command in the folder that holds it, or add that folder to PYTHONPATH."
        ) from None
