"""What an agent's network is shown: its observation, then if chosen its previous action, its id and its turn."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from mappo_tf.config.settings import InputConfig
from mappo_tf.envs.base import Observation
from mappo_tf.networks.layers import dims
from mappo_tf.networks.recurrence import FrameStack, unroll
from mappo_tf.networks.team import Members

Tensors = Mapping[str, tf.Tensor]

LOCAL_FIELDS = ("obs", "action_mask", "alive", "acting")
"""All that agents may read of an `Observation` when they act."""


class LocalInputs:
    """`steps` are the whole team's `[T, B, ...]` tensors: `LOCAL_FIELDS`, `first`, and what `memory_shapes` names."""

    def __init__(self, policy: str, members: Members, config: InputConfig, shows_turn: bool = False) -> None:
        self._members, self._agent_id, self._shows_turn = members, config.agent_id, shows_turn
        self.memory_shapes = (
            {f"{policy}/previous_action": (len(members), members.mask_size)} if config.previous_action else {}
        )
        """Memory that is an input of every step, where a network's own only starts it off."""
        self.size = members.obs_size + config.previous_action * members.mask_size
        self.size += config.agent_id * members.spec.n_agents + shows_turn

    def __call__(self, steps: Tensors) -> tf.Tensor:
        """`[T, B, n, size]`."""
        parts = [self._members.of(steps["obs"], self._members.obs_size)]
        parts += [_previous(steps, name) for name in self.memory_shapes]
        if self._agent_id:
            parts.append(self._members.ids(*dims(steps["first"])))
        if self._shows_turn:
            parts.append(tf.cast(self._members.of(steps["acting"])[..., None], tf.float32))
        return tf.concat(parts, axis=-1)

    def turns(self, steps: Tensors) -> tf.Tensor | None:
        """Where memory advances, unless that is everywhere."""
        return self._members.of(steps["acting"]) if self._members.spec.turn_based else None

    def remember(self, steps: Tensors, sample: tf.Tensor) -> Tensors:
        """The memory after one step."""
        after = {name: self._members.actions.features(sample) for name in self.memory_shapes}
        if (turns := self.turns(steps)) is not None:
            after = {name: tf.where(turns[..., None], new, _previous(steps, name)) for name, new in after.items()}
        return {name: x[0] for name, x in after.items()}

    def recall(self, steps: Tensors, samples: tf.Tensor) -> Tensors:
        """The memory before each step of whole episodes, worked out from their samples."""
        if not self.memory_shapes:
            return {}
        features = self._members.actions.features(samples)
        if (turns := self.turns(steps)) is None:
            return dict.fromkeys(self.memory_shapes, tf.concat([features[:1], features[:-1]], 0))
        length, batch, agents, width = shape = dims(features)
        keep = tf.broadcast_to(1 - tf.cast(steps["first"][..., None], tf.float32), shape[:3])
        x, keep, turns = (tf.reshape(x, [length, -1, size]) for x, size in ((features, width), (keep, 1), (turns, 1)))
        pairs, _ = unroll(FrameStack(width, 2), x, keep, (tf.zeros([batch * agents, width]),), turns)
        return dict.fromkeys(self.memory_shapes, tf.reshape(pairs[..., :width], shape))


def local_inputs(observation: Observation, first: np.ndarray) -> dict[str, np.ndarray]:
    return {"first": first, **{name: getattr(observation, name) for name in LOCAL_FIELDS}}


def one_step(inputs: Tensors, memory: Tensors) -> Tensors:
    """`steps` of length 1, from `[B, ...]` inputs and memory."""
    return {name: tensor[None] for name, tensor in {**memory, **inputs}.items()}


def _previous(steps: Tensors, name: str) -> tf.Tensor:
    """An episode begins with no previous action."""
    return tf.where(steps["first"][..., None, None], 0.0, steps[name])
