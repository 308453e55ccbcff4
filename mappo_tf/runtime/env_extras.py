"""What only some batches of environments offer, beyond `VecEnv`."""

from typing import Protocol, runtime_checkable

from mappo_tf.envs.base import VecEnv


@runtime_checkable
class RestartsProcesses(Protocol):
    """A batch that runs in child processes, and replaces any that crashes."""

    restarts: int


@runtime_checkable
class RecordsReplay(Protocol):
    """A batch of real games, which record their own replays."""

    def replay(self) -> bytes | None: ...


def restarts_of(env: VecEnv) -> int:
    return env.restarts if isinstance(env, RestartsProcesses) else 0


def replay_of(env: VecEnv) -> bytes | None:
    return env.replay() if isinstance(env, RecordsReplay) else None
