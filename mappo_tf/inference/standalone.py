"""A greedy actor as one function of plain tensors, for any number of teams."""

import math

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Actor, Exportable
from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.agent import Tensors


class Standalone:
    """All memory is one `[B, M]` tensor, of zeros as an episode begins. `acting` is an input only where it counts."""

    def __init__(self, actor: Actor, spec: EnvSpec, talks: bool) -> None:
        if not isinstance(actor, Exportable):
            raise UserError("This algorithm has an actor of its own, which cannot be exported. Use load_policy.")
        self._spec = spec
        self._step = actor.greedy_step
        self._shapes = actor.greedy_memory_shapes
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]
        self.inputs = [
            tf.TensorSpec([None, spec.n_agents, spec.obs_size], tf.float32, "observation"),
            tf.TensorSpec([None, spec.n_agents, spec.mask_size], tf.bool, "action_mask"),
            tf.TensorSpec([None, max(sum(self._sizes), 1)], tf.float32, "memory"),  # runtimes dislike empty tensors
        ]
        if spec.turn_based or (talks and not spec.no_op_if_dead):
            self.inputs.append(tf.TensorSpec([None, spec.n_agents], tf.bool, "acting"))
        self.act = tf.function(self._act, input_signature=self.inputs, autograph=False)

    def _act(
        self, observation: tf.Tensor, action_mask: tf.Tensor, memory: tf.Tensor, acting: tf.Tensor | None = None
    ) -> Tensors:
        teams = tf.shape(observation)[0]
        acting = tf.ones([teams, self._spec.n_agents], bool) if acting is None else acting
        alive = acting
        if self._spec.no_op_if_dead:
            alive &= ~action_mask[..., 0] | tf.reduce_any(action_mask[..., 1:], axis=-1)
        inputs = {"obs": observation, "action_mask": action_mask, "alive": alive, "acting": acting}
        ends, before = np.cumsum(self._sizes), {}
        for (name, shape), size, end in zip(self._shapes.items(), self._sizes, ends, strict=True):
            before[name] = (
                tf.reshape(memory[:, end - size : end], [teams, *shape]) if size else tf.zeros([teams, *shape])
            )
        action, after, _ = self._step({**inputs, "first": tf.zeros([teams], bool)}, before)
        parts = [tf.reshape(after[name], [teams, size]) for name, size in zip(before, self._sizes, strict=True) if size]
        return {"action": action + self._first_options(), "next_memory": tf.concat(parts or [0 * memory], axis=1)}

    def _first_options(self) -> np.ndarray:
        """A discrete space need not count from 0."""
        spec = self._spec
        starts = np.zeros((spec.n_agents, math.prod(spec.action_shape)), spec.action_dtype)
        for row, space in zip(starts, spec.action_spaces, strict=True):
            start = np.ravel(getattr(space, "start", []))
            row[: len(start)] = start
        return starts.reshape(spec.n_agents, *spec.action_shape)
