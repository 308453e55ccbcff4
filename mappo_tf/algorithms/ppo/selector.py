"""How PPO's agents choose their actions."""

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.actor import Selection
from mappo_tf.algorithms.base import Clock
from mappo_tf.algorithms.direct_actor import best_legal
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.networks.agent import AgentNetwork, Tensors
from mappo_tf.networks.distributions import ILLEGAL, Categorical, Gaussian, Mixed


class SamplingSelector:
    """Samples from the policy in training, and takes its mode otherwise.

    The extras are the `sample`, which unlike a continuous action is not clipped, and its `log_prob`.
    """

    outputs_are_q_values = False

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec

    def draw(self, streams: Streams, clock: Clock) -> Arrays:
        return {"noise": streams.uniform(self._spec.n_agents, self._spec.mask_size)}

    def explore(self, agent: AgentNetwork, outputs: tf.Tensor, inputs: Tensors) -> Selection:
        policy = agent.distribution(outputs, inputs)
        assert isinstance(policy, Categorical | Gaussian | Mixed)
        sample = policy.sample(agent.group.select(inputs["noise"], agent.group.mask_size))
        return sample, {"sample": agent.group.pad_action(sample), "log_prob": policy.log_prob(sample)}

    def exploit(self, agent: AgentNetwork, outputs: tf.Tensor, inputs: Tensors) -> Selection:
        return agent.distribution(outputs, inputs).mode(), {}

    def select(self, outputs: np.ndarray, observation: Observation, drawn: Arrays | None) -> tuple[np.ndarray, Arrays]:
        """`explore` or `exploit` in NumPy, for one discrete action."""
        legal = observation.action_mask
        if drawn is None:
            return best_legal(outputs, legal), {}
        sample = best_legal(outputs - np.log(-np.log(drawn["noise"])), legal)  # the Gumbel-max trick
        chosen = np.take_along_axis(outputs, sample[..., None], -1)
        with np.errstate(all="ignore"):  # the learner reports divergence
            inverse_probability = np.exp(np.where(legal, outputs - chosen, ILLEGAL)).sum(axis=-1)
            return sample, {"sample": sample, "log_prob": -np.log(inverse_probability)}
