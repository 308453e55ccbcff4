"""The named variables of a set of networks."""

import numpy as np
import tensorflow as tf

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State
from mappo_tf.core.streams import generator


class Parameters:
    """Weights, under the names that checkpoints store. An initial value depends on the seed and the name alone."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.variables: dict[str, tf.Variable] = {}

    def constant(self, name: str, value: np.ndarray, trainable: bool = True) -> tf.Variable:
        if name in self.variables:
            raise UserError(f"Two weights are both called {name}. Give each layer a name of its own.")
        self.variables[name] = tf.Variable(value.astype(np.float32), trainable=trainable)
        return self.variables[name]

    def orthogonal(self, name: str, rows: int, columns: int, gain: float = 1.0, blocks: int = 1) -> tf.Variable:
        """A matrix of `blocks` orthogonal `[rows, columns]` matrices, one above the other."""
        random = generator(self._seed, "weights", name)
        matrices = []
        for _ in range(blocks):
            q, r = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns))))
            q *= np.sign(np.diag(r))
            matrices.append(q if rows >= columns else q.T)
        return self.constant(name, gain * np.concatenate(matrices))

    def under(self, prefix: str = "") -> dict[str, tf.Variable]:
        """The trainable weights of the network with this name or, without one, of all."""
        start = f"{prefix}/" if prefix else ""
        return {name: x for name, x in self.variables.items() if name.startswith(start) and x.trainable}

    def get_state(self) -> State:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def set_state(self, state: State) -> None:
        """Take all the weights or, if any does not fit, none."""
        for name in (*self.variables, *state):
            stored = _describe(state.get(name))
            needed = _describe(self.variables.get(name))
            if stored != needed:
                raise UserError(
                    f"The stored weights do not fit: for {name} the checkpoint has {stored} and this run has {needed}. "
                    "Use the env, map, algo, policies, network, inputs and smac settings that they were trained with."
                )
        for name, variable in self.variables.items():
            variable.assign(state[name])


def _describe(weights: np.ndarray | tf.Variable | None) -> str:
    return "no such weights" if weights is None else f"shape {tuple(weights.shape)}"
