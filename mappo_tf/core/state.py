"""How objects hand over their state: a flat dict of named arrays and plain values."""

from collections.abc import Mapping
from typing import Any, Protocol

State = dict[str, Any]
"""Names are paths such as `policies/shared/actor/head/kernel`. Values are NumPy arrays or anything JSON can hold."""


class Stateful(Protocol):
    def get_state(self) -> State:
        """Everything needed to carry on exactly from here, as copies."""

    def set_state(self, state: State) -> None:
        """Carry on from what `get_state` returned."""


def nest(prefix: str, state: Mapping[str, Any]) -> State:
    return {f"{prefix}/{name}": value for name, value in state.items()}


def unnest(prefix: str, state: Mapping[str, Any]) -> State:
    """The inverse of `nest`: the entries under `prefix`, without it."""
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in state.items() if name.startswith(start)}
