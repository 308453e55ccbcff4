"""The saved state of a built-in learner."""

import numpy as np
import tensorflow as tf

from mappo_tf.core.state import State


class LearnerState:
    """A count of updates, and the variables that a subclass lists in `_variables`."""

    updates: int
    _variables: dict[str, tf.Variable]

    def get_state(self) -> State:
        return {"updates": self.updates, **{name: np.asarray(x.numpy()) for name, x in self._variables.items()}}

    def set_state(self, state: State) -> None:
        self.updates = state["updates"]
        for name, variable in self._variables.items():
            variable.assign(state[name])
