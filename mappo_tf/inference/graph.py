"""A greedy actor as one function of plain tensors, for any number of teams."""

import math

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Actor, Exportable
from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec
from mappo_tf.inference.alive import alive_agents
from mappo_tf.networks.agent import Tensors


class PolicyGraph:
    """The `tf.function` that is exported, `act`, and its `inputs`.

    All memory is one `[B, M]` tensor, which is zeros at the start of an episode. `acting` is an input only if agents
    take turns, or if they communicate and the action mask does not show who is dead.
    """

    def __init__(self, actor: Actor, spec: EnvSpec, communicates: bool) -> None:
        if not isinstance(actor, Exportable):
            raise UserError("This algorithm has an actor of its own, which cannot be exported. Use load_policy.")
        self._spec = spec
        self._step = actor.greedy_step
        self._memory_shapes = actor.greedy_memory_shapes
        self._memory_sizes = {name: math.prod(shape) for name, shape in self._memory_shapes.items()}
        memory_width = max(sum(self._memory_sizes.values()), 1)  # runtimes dislike empty tensors
        self.inputs = [
            tf.TensorSpec([None, spec.n_agents, spec.obs_size], tf.float32, "observation"),
            tf.TensorSpec([None, spec.n_agents, spec.mask_size], tf.bool, "action_mask"),
            tf.TensorSpec([None, memory_width], tf.float32, "memory"),
        ]
        if spec.turn_based or (communicates and not spec.no_op_if_dead):
            self.inputs.append(tf.TensorSpec([None, spec.n_agents], tf.bool, "acting"))
        self.act = tf.function(self._act, input_signature=self.inputs, autograph=False)

    def _act(
        self, observation: tf.Tensor, action_mask: tf.Tensor, memory: tf.Tensor, acting: tf.Tensor | None = None
    ) -> Tensors:
        teams = tf.shape(observation)[0]
        if acting is None:
            acting = tf.ones([teams, self._spec.n_agents], bool)
        inputs = {
            "obs": observation,
            "action_mask": action_mask,
            "alive": alive_agents(self._spec, acting, action_mask, tf.reduce_any),
            "acting": acting,
            "first": tf.zeros([teams], bool),
        }
        action, next_memory, _ = self._step(inputs, self._split_memory(memory, teams))
        rows = [tf.reshape(next_memory[name], [teams, size]) for name, size in self._memory_sizes.items() if size]
        return {"action": action + self._first_options(), "next_memory": tf.concat(rows or [0 * memory], axis=1)}

    def _split_memory(self, memory: tf.Tensor, teams: tf.Tensor) -> Tensors:
        parts = {}
        start = 0
        for name, size in self._memory_sizes.items():
            shape = [teams, *self._memory_shapes[name]]
            parts[name] = tf.reshape(memory[:, start : start + size], shape) if size else tf.zeros(shape)
            start += size
        return parts

    def _first_options(self) -> np.ndarray:
        """The offset to add to each action, since a discrete space need not start at 0."""
        spec = self._spec
        starts = np.zeros((spec.n_agents, math.prod(spec.action_shape)), spec.action_dtype)
        for row, space in zip(starts, spec.action_spaces, strict=True):
            start = spaces.first_options(space)
            row[: len(start)] = start
        return starts.reshape(spec.n_agents, *spec.action_shape)
