"""MAT's update: PPO on each agent's conditional policy, with one optimiser for the policy and the values."""

import tensorflow as tf

from mappo_tf.algorithms.common.losses import mean_of_each
from mappo_tf.algorithms.mat.model import JointPolicy
from mappo_tf.algorithms.ppo.learner import AdvantageLearner, Batch, Hyperparameters, Policy, policy_of
from mappo_tf.algorithms.ppo.settings import PPOConfig
from mappo_tf.algorithms.setup import Setup
from mappo_tf.networks.agent import Tensors
from mappo_tf.networks.parameters import Parameters


class MATLearner(AdvantageLearner):
    """Wen et al. (2022). A minibatch keeps teams whole, and the decoder is given the actions that were taken."""

    def __init__(self, model: JointPolicy, parameters: Parameters, config: PPOConfig, setup: Setup) -> None:
        auxiliary = setup.auxiliary(parameters, model.network, on_rollouts=True)
        super().__init__(model.network, [model], auxiliary, config, setup, config.sequence_length(setup.is_recurrent))
        self._model = model
        self._optimiser = self.make_optimiser({"team": parameters.under()})
        self.driver = self.make_driver(self.train_step)

    def train(self, batch: Batch, hyperparameters: Hyperparameters) -> dict[str, float]:
        return self.driver.run(batch, hyperparameters, self.minibatch_stream())

    def train_step(self, batch: Batch, hyperparameters: Hyperparameters) -> Tensors:
        self.update_value_norms(batch)
        with tf.GradientTape() as tape:
            policies, value = self.evaluate(batch)
            loss = critic_loss = self.value_loss(self._model.group, value, batch)
            by_policy = []
            for group, policy in zip(self.actor.groups, policies, strict=True):
                policy_loss, metrics = self.policy_loss(group, policy, batch, hyperparameters.entropy_weight)
                loss += policy_loss / len(policies)
                by_policy.append(metrics)
        norm = self._optimiser.minimise(tape, loss, hyperparameters.actor_lr)
        return mean_of_each(by_policy) | {"critic_loss": critic_loss, "actor_grad_norm": norm}

    def evaluate(self, batch: Batch) -> tuple[list[Policy], tf.Tensor]:
        """The conditional policies, and the `[L, C, N]` values."""
        wanted = self._unless_xla(batch.critic_mask)
        outputs, value = self._model.evaluate(batch.inputs, batch.initial_memory, batch.sample, wanted)
        return [policy_of(agent, x, batch) for agent, x in zip(self.actor.agents, outputs, strict=True)], value

    def policies(self, batch: Batch) -> list[Policy]:
        return self.evaluate(batch)[0]
