"""Reaching the user's own environments during a run."""

from typing import Any

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State
from mappo_tf.runtime.env_extras import HoldsUserEnvs, persistent_state_of, restore_persistent_state


class LocalEnvs:
    """Adapts any batch in this process to `HoldsUserEnvs`. A built-in one has no methods and no persistent state."""

    def __init__(self, env: object) -> None:
        self._env = env

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        if not isinstance(self._env, HoldsUserEnvs):
            raise UserError(f"This environment is built in, and has no method {name} to call. Wrap it in your own.")
        return self._env.call(name, *args, **kwargs)

    def get_persistent_state(self) -> State:
        return persistent_state_of(self._env)

    def set_persistent_state(self, state: State) -> None:
        restore_persistent_state(self._env, state)
