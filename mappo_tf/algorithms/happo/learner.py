"""HAPPO's update (Kuba et al., 2022)."""

from functools import partial

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.ppo.learner import AdvantageLearner, Batch, Hyperparameters, Policy, log_ratio_of, policy_of
from mappo_tf.algorithms.ppo.settings import PPOConfig
from mappo_tf.algorithms.setup import Setup
from mappo_tf.core.streams import generator
from mappo_tf.networks.agent import AgentNetwork, Critic, MultiAgentNetwork, Tensors
from mappo_tf.networks.parameters import Parameters


class HAPPOLearner(AdvantageLearner):
    """Each agent in turn makes PPO's update, given how those before it have just changed.

    Its advantages are multiplied by the factor M = ∏ π_new(a) / π_old(a) over those agents. M is neither clipped nor
    normalised, so its variance grows with the team, and its range is logged.
    """

    def __init__(
        self, actor: MultiAgentNetwork, critic: Critic, parameters: Parameters, config: PPOConfig, setup: Setup
    ) -> None:
        auxiliary = setup.auxiliary(parameters, actor, on_rollouts=True)
        super().__init__(actor, [critic], auxiliary, config, setup, config.sequence_length(setup.is_recurrent))
        self._actor_optimisers = {name: self.make_optimiser({name: x}) for name, x in actor.weights.items()}
        self._critic_optimiser = self.make_optimiser({critic.name: parameters.under(critic.name)})
        self.actor_drivers = [self.make_driver(partial(self.actor_step, agent)) for agent in actor.agents]
        self.critic_driver = self.make_driver(self.critic_step)
        self._compiled_ratio = tf.function(self._ratio, jit_compile=self.xla, autograph=False)

    def train(self, batch: Batch, hyperparameters: Hyperparameters) -> dict[str, float]:
        order = generator(self._setup.seed, "agent order", self.updates).permutation(len(self.actor.agents))
        factor = tf.ones_like(batch.advantage[..., :1])
        by_agent = []
        for index in order:
            weighted = batch._replace(advantage=factor * batch.advantage)
            by_agent.append(self.actor_drivers[index].run(weighted, hyperparameters, self.minibatch_stream()))
            if index != order[-1]:
                factor *= self.ratio(int(index), batch)

        metrics = {name: float(np.mean([of_agent[name] for of_agent in by_agent])) for name in by_agent[0]}
        metrics |= self.critic_driver.run(batch, hyperparameters, self.minibatch_stream())
        factors = factor.numpy()
        return metrics | {"factor_min": float(factors.min()), "factor_max": float(factors.max())}

    def actor_step(self, agent: AgentNetwork, batch: Batch, hyperparameters: Hyperparameters) -> Tensors:
        """One gradient step of one agent's actor on a minibatch."""
        with tf.GradientTape() as tape:
            policy = self._policy(agent, batch)
            loss, metrics = self.policy_loss(agent.group, policy, batch, hyperparameters.entropy_weight)
        metrics["actor_grad_norm"] = self._actor_optimisers[agent.name].minimise(tape, loss, hyperparameters.actor_lr)
        return metrics

    def critic_step(self, batch: Batch, hyperparameters: Hyperparameters) -> Tensors:
        self.update_value_norms(batch)
        with tf.GradientTape() as tape:
            loss, metrics = self.critic_loss(batch)
        metrics["critic_grad_norm"] = self._critic_optimiser.minimise(tape, loss, hyperparameters.critic_lr)
        return metrics

    def ratio(self, index: int, batch: Batch) -> tf.Tensor:
        """`[L, C, 1]`: π_new(a) / π_old(a) of one agent, and 1 where it is dead or absent."""
        return tf.concat([self._compiled_ratio(index, piece) for piece in self._in_pieces(batch)], axis=1)

    def _ratio(self, index: int, batch: Batch) -> tf.Tensor:
        agent = self.actor.agents[index]
        batch = batch._replace(inputs=self._expanded(batch.inputs))
        return tf.exp(log_ratio_of(agent.group, self._policy(agent, batch), batch))

    def _policy(self, agent: AgentNetwork, batch: Batch) -> Policy:
        wanted = self._unless_xla(batch.choosing)
        return policy_of(agent, agent.outputs(batch.inputs, batch.initial_memory, wanted), batch)
