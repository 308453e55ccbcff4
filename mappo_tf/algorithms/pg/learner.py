"""The update of REINFORCE, central-V and COMA (Foerster et al., 2018): one step of each network on fresh episodes."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import tensorflow as tf

from mappo_tf.algorithms.common.losses import masked_mean, policy_gradient
from mappo_tf.algorithms.episodic import episodes
from mappo_tf.algorithms.episodic.learner import EpisodicLearner
from mappo_tf.algorithms.episodic.settings import TDConfig
from mappo_tf.algorithms.parts.auxiliary import Auxiliaries
from mappo_tf.algorithms.pg.critics import BaselineCritic
from mappo_tf.algorithms.pg.selector import epsilon_softmax
from mappo_tf.algorithms.setup import Setup
from mappo_tf.networks.agent import MultiAgentNetwork, Tensors, merge, pad_to
from mappo_tf.networks.distributions import Categorical
from mappo_tf.networks.parameters import Parameters


class Advantages(NamedTuple):
    """The `[T, B, n]` advantages of one policy's moves, and the loss of the critic that gave them."""

    advantage: tf.Tensor
    critic_loss: tf.Tensor | None = None


class PolicyGradientLearner(EpisodicLearner):
    """Follows the policy gradient A ∇ log π. A comes from the critics or, in REINFORCE, is the discounted return."""

    def __init__(
        self,
        actor: MultiAgentNetwork,
        critics: Sequence[BaselineCritic],
        make_critics: Callable[[Parameters], Sequence[BaselineCritic]],
        auxiliary: Auxiliaries,
        parameters: Parameters,
        setup: Setup,
        td: TDConfig,
        *,
        actor_lr: float,
        entropy_weight: float,
    ) -> None:
        target_parameters = Parameters(setup.seed)
        self.actor = actor
        self.critics = critics
        self.target_critics = make_critics(target_parameters)
        super().__init__(setup, td, actor, auxiliary, parameters, target_parameters)
        self._actor_lr = actor_lr
        self._entropy_weight = entropy_weight
        if not critics:
            self._logged_lr = actor_lr
        self.actor_optimiser = self.make_optimiser(auxiliary.join(actor.weights))
        self.critic_optimiser = self.make_optimiser({critic.name: parameters.under(critic.name) for critic in critics})

    def train_step(self, batch: Tensors, lr_scale: tf.Tensor, seed: tf.Tensor, update_kind: Hashable) -> Tensors:
        with tf.GradientTape(persistent=True) as tape:
            actor_loss, critic_loss, metrics = self.losses(batch, seed)
            actor_loss, auxiliary_metrics = self.add_auxiliary_loss(actor_loss, batch)
        metrics |= auxiliary_metrics
        metrics["actor_grad_norm"] = self.actor_optimiser.minimise(tape, actor_loss, lr_scale * self._actor_lr)
        if self.critics:
            metrics["critic_grad_norm"] = self.critic_optimiser.minimise(tape, critic_loss, lr_scale * self._td.lr)
        return metrics

    def losses(self, batch: Tensors, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None, dict[str, tf.Tensor]]:
        """The actor's loss and the critic's, each summed over policies, and metrics to log."""
        policies = self.policies(batch)
        estimates = self.advantages(batch, policies, seed)
        losses, entropies = [], []
        for group, policy, estimate in zip(self.actor.groups, policies, estimates, strict=True):
            mask = group.select(episodes.decisions(batch))
            log_prob = policy.log_prob(episodes.taken(group, batch))
            log_ratio = tf.where(mask, log_prob - group.select(batch["log_prob"]), 0.0)
            losses.append(masked_mean(policy_gradient(log_prob, log_ratio, estimate.advantage), mask))
            entropies.append(masked_mean(policy.entropy(), mask))
        metrics = {"actor_loss": tf.reduce_mean(losses), "entropy": tf.reduce_mean(entropies)}
        actor_loss = tf.add_n(losses) - self._entropy_weight * tf.add_n(entropies)
        if not self.critics:
            return actor_loss, None, metrics
        critic_loss = tf.add_n([estimate.critic_loss for estimate in estimates])
        return actor_loss, critic_loss, {**metrics, "critic_loss": critic_loss / len(estimates)}

    def policies(self, batch: Tensors) -> list[Categorical]:
        """π at every step, with the ε and the communication noise that it had there."""
        all_logits = episodes.network_outputs(self.actor, batch, self._xla)
        return [epsilon_softmax(agent, x, batch) for agent, x in zip(self.actor.agents, all_logits, strict=True)]

    def advantages(self, batch: Tensors, policies: Sequence[Categorical], seed: tf.Tensor) -> list[Advantages]:
        td = self._td
        all_outcomes = episodes.own_outcomes(batch, waiting_counts=self._setup.spec.turn_based)
        if not self.critics:
            returns = episodes.td_targets(all_outcomes, tf.zeros_like(all_outcomes.reward), td.gamma, td_lambda=1.0)
            return [Advantages(group.select(returns)) for group in self.actor.groups]

        batch = {**batch, "joint_action": self.joint_action(batch, policies, seed)}
        estimates = []
        for critic, target, policy in zip(self.critics, self.target_critics, policies, strict=True):
            outcomes = all_outcomes.select(critic.group)
            outputs = critic(batch)
            y = episodes.td_targets(outcomes, target.value(target(batch), batch), td.gamma, td.td_lambda)
            loss = masked_mean(tf.square(critic.value(outputs, batch) - y), outcomes.moves)
            estimates.append(Advantages(critic.advantage(outputs, batch, y, policy.probabilities()), loss))
        return estimates

    def joint_action(self, batch: Tensors, policies: Sequence[Categorical], seed: tf.Tensor) -> tf.Tensor:
        """`[T, B, N, A]` one-hots. A waiting agent takes its first option, and one just truncated draws from π."""
        spec = self._setup.spec
        acted = batch["valid"][..., None] & batch["acting"]
        choosing = episodes.choosing(batch, spec.turn_based, as_team=spec.turn_based)
        noise = tf.random.stateless_uniform(tf.shape(batch["action_mask"]), seed, 1e-7, 1 - 1e-7)
        parts = []
        for group, policy in zip(self.actor.groups, policies, strict=True):
            drawn = policy.sample(group.select(noise, group.mask_size))
            sample = tf.where(group.select(choosing)[..., None], drawn, 0)
            sample = tf.where(group.select(acted)[..., None], episodes.taken(group, batch), sample)
            parts.append(pad_to(group.actions.features(sample), spec.mask_size))
        return merge(self.actor.groups, parts)

    def update_obs_stats(self, batch: Tensors) -> None:
        episodes.update_obs_stats(self.actor, batch)
        for critic in self.critics:
            critic.update_obs_stats(batch)
