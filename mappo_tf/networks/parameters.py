"""The named variables of a set of networks."""

import numpy as np
import tensorflow as tf

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State
from mappo_tf.core.streams import generator


class Parameters:
    """Names are paths that a checkpoint stores as they are. A first value depends on the seed and the name alone."""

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
        """Those that gradients train: of one network, or of all."""
        start = f"{prefix}/" if prefix else ""
        return {name: x for name, x in self.variables.items() if name.startswith(start) and x.trainable}

    def get_state(self) -> State:
        return {name: variable.numpy() for name, variable in self.variables.items()}

    def set_state(self, state: State) -> None:
        """Take all the weights or, if any does not fit, none."""
        for name in (*self.variables, *state):
            stored, ours = (
                f"shape {tuple(side[name].shape)}" if name in side else "no such weights"
                for side in (state, self.variables)
            )
            if stored != ours:
                raise UserError(
                    f"The stored weights do not fit: for {name} the checkpoint has {stored} and this run has {ours}. "
                    "Use the env, map, algo, policies, network, inputs and smac settings that they were trained with."
                )
        for name, variable in self.variables.items():
            variable.assign(state[name])
