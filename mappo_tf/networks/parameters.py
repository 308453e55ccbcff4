"""The named variables of a set of networks."""

import contextlib
from collections.abc import Iterator
from typing import Self

import numpy as np
import tensorflow as tf

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State
from mappo_tf.core.streams import generator


class Parameters:
    """Weights, under the names that checkpoints store. An initial value depends on the seed and the name alone.

    A weight's path says which network it belongs to. It is the weight's name, unless a user's part has chosen a name
    that does not begin with the part's own.
    """

    def __init__(self, seed: int, shared_with: Self | None = None) -> None:
        """Given `shared_with`, it makes no variables of its own, but takes those that have the same names there."""
        self.seed = seed
        self._shared_with = shared_with
        self.variables: dict[str, tf.Variable] = {}
        self._names_by_path: dict[str, str] = {}
        self._frozen: set[str] = set()
        self._part = ""

    def constant(self, name: str, value: np.ndarray, trainable: bool = True) -> tf.Variable:
        """A float32 weight that starts at `value`."""
        if self._shared_with:
            return self.adopt(name, self._shared_with.variables[name], trainable)
        return self.adopt(name, tf.Variable(np.asarray(value, np.float32), trainable=trainable), trainable)

    def orthogonal(self, name: str, rows: int, columns: int, gain: float = 1.0, blocks: int = 1) -> tf.Variable:
        """A matrix of `blocks` orthogonal `[rows, columns]` matrices, one above the other."""
        random = generator(self.seed, "weights", self._path(name))
        matrices = []
        for _ in range(blocks):
            q, r = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns))))
            q *= np.sign(np.diag(r))
            matrices.append(q if rows >= columns else q.T)
        return self.constant(name, gain * np.concatenate(matrices))

    def adopt(self, name: str, variable: tf.Variable, trainable: bool = True) -> tf.Variable:
        """Take in a variable that was made elsewhere."""
        path = self._path(name)
        if name in self.variables:  # the name is taken, such as by the same part in another policy's network
            name = path
        if name in self.variables or path in self._names_by_path:
            raise UserError(f"Two weights are both called {name}. Give each layer a name of its own.")
        self.variables[name] = variable
        self._names_by_path[path] = name
        if not trainable:
            self._frozen.add(name)
        return variable

    @contextlib.contextmanager
    def owned_by(self, part: str) -> Iterator[None]:
        """All weights that are made in this block belong to the part with this name, whatever they are called."""
        outer, self._part = self._part, part
        try:
            yield
        finally:
            self._part = outer

    def under(self, prefix: str = "") -> dict[str, tf.Variable]:
        """The trainable weights of the network with this name or, without one, of all."""
        start = f"{prefix}/" if prefix else ""
        names = [name for path, name in self._names_by_path.items() if f"{path}/".startswith(start)]
        return {name: self.variables[name] for name in names if name not in self._frozen}

    def by_path(self) -> dict[str, tf.Variable]:
        """All variables. A target network's have the same paths as those that it follows."""
        return {path: self.variables[name] for path, name in self._names_by_path.items()}

    def get_state(self) -> State:
        return {name: np.asarray(variable.numpy()) for name, variable in self.variables.items()}

    def set_state(self, state: State) -> None:
        """Load all the weights or, if any does not fit, none of them."""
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

    def _path(self, name: str) -> str:
        is_within_part = not self._part or f"{name}/".startswith(f"{self._part}/")
        return name if is_within_part else f"{self._part}/{name}"


def _describe(weights: np.ndarray | tf.Variable | None) -> str:
    return "no such weights" if weights is None else f"shape {tuple(weights.shape)}"
