"""The agents that share one policy, and their part of the team's tensors."""

from collections.abc import Mapping, Sequence

import tensorflow as tf
from gymnasium.spaces import flatdim

from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.actions import actions_of


class Members:
    def __init__(self, agents: Sequence[int], spec: EnvSpec) -> None:
        self.agents = list(agents)
        self.actions = actions_of(spec.action_spaces[agents[0]])
        self.obs_size = flatdim(spec.observation_spaces[agents[0]])
        self.mask_size = spaces.mask_size(spec.action_spaces[agents[0]])
        self.spec = spec

    def __len__(self) -> int:
        return len(self.agents)

    def of(self, team: tf.Tensor, width: int | None = None) -> tf.Tensor:
        """Their part of a `[T, B, N, ...]` tensor; with a `width`, without the padding of its last axis."""
        part = team if self.agents == list(range(self.spec.n_agents)) else tf.gather(team, self.agents, axis=2)
        return part if width in (None, team.shape[-1]) else part[..., :width]

    def legal(self, steps: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """Their part of the action mask."""
        return self.of(steps["action_mask"], self.mask_size)

    def ids(self, steps: int | tf.Tensor, batch: int | tf.Tensor) -> tf.Tensor:
        """`[T, B, n, N]` one-hots."""
        return tf.one_hot(tf.broadcast_to(self.agents, [steps, batch, len(self)]), self.spec.n_agents)

    def padded(self, action: tf.Tensor) -> tf.Tensor:
        """Their `[T, B, n, parts]` actions in the shape and type of the team's."""
        action = tf.cast(action, self.spec.action_dtype)
        return self.widened(action, *self.spec.action_shape) if self.spec.action_shape else action[..., 0]

    def widened(self, x: tf.Tensor, width: int) -> tf.Tensor:
        """Their `[T, B, n, ...]` tensor with zeros added to its last axis: the inverse of `of`'s `width`."""
        return x if width == x.shape[-1] else tf.pad(x, [(0, 0)] * 3 + [(0, width - x.shape[-1])])

    def unpadded(self, team_action: tf.Tensor) -> tf.Tensor:
        """Their `[T, B, n, parts]` actions, out of the team's."""
        rows = team_action if self.spec.action_shape else team_action[..., None]
        return self.of(rows, self.actions.parts)


def join(members: Sequence[Members], parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """The inverse of `Members.of`: the whole team's tensor from each policy's part."""
    order = [agent for policy in members for agent in policy.agents]
    team = tf.concat(list(parts), axis=2)
    return team if order == sorted(order) else tf.gather(team, [order.index(i) for i in range(len(order))], axis=2)
