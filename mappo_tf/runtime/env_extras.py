"""What only some batches of environments offer, beyond `VecEnv`."""

from typing import Any, Protocol, runtime_checkable

from mappo_tf.core.state import State


@runtime_checkable
class RestartsProcesses(Protocol):
    """A batch that runs in child processes, and replaces any that crashes."""

    restarts: int


@runtime_checkable
class RecordsReplay(Protocol):
    """A batch of real games, which record their own replays."""

    def replay(self) -> bytes | None: ...


@runtime_checkable
class HoldsUserEnvs(Protocol):
    """A batch that may hold a user's own environments, and gives access to them."""

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]: ...

    def get_persistent_state(self) -> State: ...

    def set_persistent_state(self, state: State) -> None: ...


def persistent_state_of(env: object) -> State:
    """What the environments keep between episodes, without any episode in progress."""
    return env.get_persistent_state() if isinstance(env, HoldsUserEnvs) else {}


def restore_persistent_state(env: object, state: State) -> None:
    """`state` is from `persistent_state_of`, or from the `get_state` of any batch of the same run."""
    if state and isinstance(env, HoldsUserEnvs):
        env.set_persistent_state(state)


def restarts_of(env: object) -> int:
    return env.restarts if isinstance(env, RestartsProcesses) else 0


def replay_of(env: object) -> bytes | None:
    return env.replay() if isinstance(env, RecordsReplay) else None
