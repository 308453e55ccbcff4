"""ε-greedy exploration, for the value learners and the actor-critics."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.agent import AgentGroup, Tensors


class Exploration(NamedTuple):
    """One policy's share of a step's draws. The first three are independent `[1, B, n, mask_size]` noise in (0, 1)."""

    policy_noise: tf.Tensor
    coin: tf.Tensor
    random_choice: tf.Tensor
    epsilon: tf.Tensor
    """`[1, B, n]`: the probability of a random action."""

    @staticmethod
    def draw(streams: Streams, spec: EnvSpec, epsilon: float | np.ndarray) -> Arrays:
        """The whole team's draws. `epsilon` is one number, or one for each agent."""
        noise = streams.uniform(spec.n_agents, spec.mask_size, 3)
        return {"noise": noise, "epsilon": np.full(noise.shape[:2], epsilon, np.float32)}

    @classmethod
    def of(cls, group: AgentGroup, inputs: Tensors) -> Self:
        noises = [group.select(noise, group.mask_size) for noise in tf.unstack(inputs["noise"], axis=-1)]
        return cls._make([*noises, group.select(inputs["epsilon"])])

    def epsilon_random(self, group: AgentGroup, sample: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
        """Replace each part of each agent's sample by a random legal one, with the probability ε."""
        is_replaced = self.coin[..., : group.actions.parts] < self.epsilon[..., None]
        return tf.where(is_replaced, group.actions.random(self.random_choice, legal), sample)
