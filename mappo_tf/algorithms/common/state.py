"""The saved state of a built-in learner."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from mappo_tf.core.state import State, nest


class LearnerState:
    """A count of gradient steps, and the variables that a subclass hands to `track`."""

    def __init__(self) -> None:
        self.updates = 0
        self._variables: dict[str, tf.Variable] = {}

    def track(self, prefix: str, variables: Mapping[str, tf.Variable]) -> None:
        """Have checkpoints store these variables, as `learner/PREFIX/NAME`."""
        self._variables |= nest(prefix, variables)

    def get_state(self) -> State:
        return {"updates": self.updates, **{name: np.asarray(x.numpy()) for name, x in self._variables.items()}}

    def set_state(self, state: State) -> None:
        self.updates = state["updates"]
        for name, variable in self._variables.items():
            variable.assign(state[name])
