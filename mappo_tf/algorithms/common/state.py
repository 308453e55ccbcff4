"""The saved state of a built-in learner."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from mappo_tf.core.state import State, Stateful, nest, unnest


class LearnerState:
    """A count of gradient steps, and the variables that a subclass hands to `track`."""

    def __init__(self) -> None:
        self.updates = 0
        self._variables: dict[str, tf.Variable] = {}
        self._parts: dict[str, Stateful] = {}

    def track(self, prefix: str, variables: Mapping[str, tf.Variable]) -> None:
        """Have checkpoints store these variables, as `learner/PREFIX/NAME`."""
        self._variables |= nest(prefix, variables)

    def track_state(self, prefix: str, part: Stateful) -> None:
        """Have checkpoints store the state of `part`, under `learner/PREFIX`."""
        self._parts[prefix] = part

    def get_state(self) -> State:
        state = {"updates": self.updates, **{name: np.asarray(x.numpy()) for name, x in self._variables.items()}}
        for prefix, part in self._parts.items():
            state |= nest(prefix, part.get_state())
        return state

    def set_state(self, state: State) -> None:
        self.updates = state["updates"]
        for name, variable in self._variables.items():
            variable.assign(state[name])
        for prefix, part in self._parts.items():
            part.set_state(unnest(prefix, state))
