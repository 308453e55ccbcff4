"""How objects hand over their state: a flat dict of named arrays and plain values."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

State = dict[str, Any]
"""Names are paths such as `weights/shared/actor/head/kernel`. Values are arrays, segments, or what JSON can hold."""


class Segment(NamedTuple):
    """Large arrays that seldom change. Checkpoints share one file for each digest, and read it only when asked.

    Unlike other state it is not a copy, so call `read` before its owner changes the arrays.
    """

    digest: str
    read: Callable[[], dict[str, np.ndarray]]


def digest_of(arrays: Mapping[str, np.ndarray]) -> str:
    """A hash of the arrays' names, types, shapes and contents."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class Stateful(Protocol):
    """An object whose state goes into a checkpoint."""

    def get_state(self) -> State:
        """Everything needed to carry on exactly from here, as copies."""

    def set_state(self, state: State) -> None:
        """Carry on from what `get_state` returned."""


class Stateless:
    """A base class that makes an object with nothing to save `Stateful`."""

    def get_state(self) -> State:
        return {}

    def set_state(self, state: State) -> None:
        pass


def nest(prefix: str, state: Mapping[str, Any]) -> State:
    """The same entries, with `prefix/` in front of each name."""
    return {f"{prefix}/{name}": value for name, value in state.items()}


def unnest(prefix: str, state: Mapping[str, Any]) -> State:
    """The inverse of `nest`: the entries under `prefix`, without it."""
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in state.items() if name.startswith(start)}


def state_of_each(prefix: str, parts: Iterable[Stateful]) -> State:
    """The states of all `parts` in one dict, under `PREFIX 0/`, `PREFIX 1/` and so on."""
    return {f"{prefix} {k}/{name}": x for k, part in enumerate(parts) for name, x in part.get_state().items()}


def restore_each(prefix: str, parts: Iterable[Stateful], state: State) -> None:
    """The inverse of `state_of_each`."""
    for k, part in enumerate(parts):
        part.set_state(unnest(f"{prefix} {k}", state))
