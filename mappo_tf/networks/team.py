"""The agents that share one policy, and the inputs that its networks get for them."""

from collections.abc import Mapping, Sequence

import tensorflow as tf
from gymnasium.spaces import flatdim

from mappo_tf.config.settings import InputConfig
from mappo_tf.envs.base import EnvSpec


class Members:
    def __init__(self, agents: Sequence[int], spec: EnvSpec, inputs: InputConfig) -> None:
        self.agents = list(agents)
        self.n_actions = flatdim(spec.action_spaces[agents[0]])
        self._n_agents = spec.n_agents
        self._inputs = inputs
        self.input_size = (
            flatdim(spec.observation_spaces[agents[0]])
            + inputs.previous_action * self.n_actions
            + inputs.agent_id * spec.n_agents
        )

    def __len__(self) -> int:
        return len(self.agents)

    def of(self, team: tf.Tensor) -> tf.Tensor:
        """Their part of a `[T, B, N, ...]` tensor."""
        return team if self.agents == list(range(self._n_agents)) else tf.gather(team, self.agents, axis=2)

    def local_inputs(self, steps: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """`[T, B, n, input_size]`: the observation, then if chosen the previous action (none at first) and the id."""
        parts = [self.of(steps["obs"])]
        if self._inputs.previous_action:
            previous = tf.where(steps["first"][..., None], -1, self.of(steps["previous_action"]))
            parts.append(tf.one_hot(previous, self.n_actions))
        if self._inputs.agent_id:
            parts.append(tf.one_hot(tf.broadcast_to(self.agents, parts[0].shape[:3]), self._n_agents))
        return tf.concat(parts, axis=-1)


def join(members: Sequence[Members], parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """The inverse of `Members.of`: the whole team's tensor from each policy's part."""
    order = [agent for policy in members for agent in policy.agents]
    team = tf.concat(list(parts), axis=2)
    return team if order == sorted(order) else tf.gather(team, [order.index(i) for i in range(len(order))], axis=2)
