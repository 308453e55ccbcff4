"""How the agents of REINFORCE, central-V and COMA choose their actions."""

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.actor import Selection
from mappo_tf.algorithms.base import Clock
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.schedule import Schedule
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.agent import AgentNetwork, Tensors
from mappo_tf.networks.distributions import Categorical


class EpsilonSoftmaxSelector:
    """Samples from π = (1 − ε) softmax + ε uniform in training (Foerster et al., 2018), and is greedy otherwise."""

    outputs_are_q_values = False

    def __init__(self, spec: EnvSpec, epsilon: Schedule) -> None:
        self._spec = spec
        self._epsilon = epsilon
        self.extra_shapes: dict[str, tuple[int, ...]] = {"epsilon": (), "log_prob": (spec.n_agents,)}
        """The extras of each step that the learner needs to recompute the policy that acted."""

    def draw(self, streams: Streams, clock: Clock) -> Arrays:
        noise = streams.uniform(self._spec.n_agents, self._spec.mask_size)
        return {"noise": noise, "epsilon": np.full(len(noise), self._epsilon.at(*clock), np.float32)}

    def explore(self, agent: AgentNetwork, outputs: tf.Tensor, inputs: Tensors) -> Selection:
        policy = epsilon_softmax(agent, outputs, inputs)
        sample = policy.sample(agent.group.select(inputs["noise"], agent.group.mask_size))
        return sample, {"log_prob": policy.log_prob(sample)}

    def exploit(self, agent: AgentNetwork, outputs: tf.Tensor, inputs: Tensors) -> Selection:
        return agent.distribution(outputs, inputs).mode(), {}


def epsilon_softmax(agent: AgentNetwork, logits: tf.Tensor, inputs: Tensors) -> Categorical:
    """The policy with the `[T, B]` `epsilon` among the inputs."""
    policy = agent.distribution(logits, inputs, inputs["epsilon"][..., None, None])
    assert isinstance(policy, Categorical)
    return policy
