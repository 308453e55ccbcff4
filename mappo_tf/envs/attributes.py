"""Detecting state that an environment keeps between episodes, if it has no `get_persistent_state`."""

import ast
import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from mappo_tf.envs.wrappers import layers

_SKIPPED_MODULES = ("gym.wrappers", "gymnasium.wrappers", "pettingzoo.utils", "mappo_tf.")
"""The classes in these modules count episodes only for statistics, so their attributes are skipped.

Any change that they make to observations or rewards is noticed when the saved episode is played again.
"""
_LIBRARIES = {"gym", "gymnasium", "pettingzoo", *sys.stdlib_module_names}
"""Their source is not searched, since an attribute of the same name there is not the user's."""
_MOST_ITEMS = 1000


class AttributeWatch:
    """Follows the numbers among an environment's attributes, and among those of the objects that it holds.

    After a saved episode has been played again in a new environment, the two should be alike. A number that still
    differs was carried over from earlier episodes.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._initial = self._read()

    def changes(self) -> dict[str, str]:
        """The values that differ from those of the new environment, as text, by name."""
        return {name: value for name, value in self._read().items() if value != self._initial.get(name)}

    def missing(self, changes: Mapping[str, str]) -> list[str]:
        """The attributes in another environment's `changes` that have other values here, and that the source reads."""
        values = self._read()
        return [name for name, value in changes.items() if values.get(name) != value and not self._is_unread(name)]

    def _is_unread(self, name: str) -> bool:
        """Whether the source only ever sets or adds to this attribute, as to a tally of episodes."""
        holder, _, attribute = name.rpartition(".")
        owners = [each for layer in layers(self._env) for each in (layer, getattr(layer, holder, None))]
        uses = {
            type(node.ctx)
            for source in _sources_around(owners)
            if attribute in source
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Attribute) and node.attr == attribute
        }
        return uses == {ast.Store}

    def _read(self) -> dict[str, str]:
        return {name: value for layer in layers(self._env) for name, value in _numbers_in(layer, "")}


def _numbers_in(holder: Any, prefix: str) -> Iterator[tuple[str, str]]:
    """The name and value of each numeric attribute. An array or list of numbers is reduced to its sum."""
    if type(holder).__module__.startswith(_SKIPPED_MODULES):
        return
    attributes = holder if isinstance(holder, dict) else {**vars(type(holder)), **getattr(holder, "__dict__", {})}
    for key, value in attributes.items():
        if not isinstance(key, str) or key.startswith("__"):
            continue
        if isinstance(value, int | float | np.number):
            if not _is_timestamp(value):
                yield prefix + key, str(value)
        elif isinstance(value, np.ndarray):
            if value.dtype.kind in "iuf" and value.size <= _MOST_ITEMS:
                yield prefix + key, str(sum(value.ravel().tolist()))
        elif isinstance(value, list | deque):
            if len(value) <= _MOST_ITEMS and all(isinstance(item, int | float | np.number) for item in value):
                yield prefix + key, str(sum(map(float, value)))
        elif not prefix and not callable(value) and not isinstance(value, ModuleType):
            yield from _numbers_in(value, f"{key}.")


def _sources_around(objects: list[Any]) -> Iterator[str]:
    """The text of the modules that define the objects' classes, and of any loaded module in the same folders."""
    names = {kind.__module__ for each in objects for kind in type(each).__mro__}
    loaded = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()}
    files = {name: Path(file) for name, file in loaded.items() if isinstance(file, str) and file.endswith(".py")}
    folders = {files[name].parent for name in names & files.keys() if name.partition(".")[0] not in _LIBRARIES}
    for file in files.values():
        if file.parent in folders:
            with contextlib.suppress(OSError, UnicodeError):
                yield file.read_text("utf-8-sig")


def _is_timestamp(value: Any) -> bool:
    """Whether it seems to be what `time.time()` gave within the last day."""
    return isinstance(value, float) and 0 <= time.time() - value < 86_400
