"""MASAC: soft actor-critic (Haarnoja et al., 2018) with a centralised critic."""

import math

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.actor_critic.learner import ActorCriticLearner, Metrics, Networks, Replayed
from mappo_tf.algorithms.actor_critic.settings import SACConfig
from mappo_tf.algorithms.common.losses import masked_mean
from mappo_tf.algorithms.episodic import episodes
from mappo_tf.algorithms.episodic.settings import ActorConfig, TDConfig
from mappo_tf.algorithms.parts.auxiliary import Auxiliaries
from mappo_tf.algorithms.setup import Setup
from mappo_tf.networks.actions import DiscreteActions
from mappo_tf.networks.agent import AgentGroup, Tensors
from mappo_tf.networks.distributions import Categorical, Distribution, SquashedGaussian

MOST_EXACT_OPTIONS = 100
"""The default of `sac.exact` is true if the team has at most this many options. Each costs a pass of the critic."""


class SoftActorCriticLearner(ActorCriticLearner):
    """Adds the policy's entropy to the reward and to the actor's objective, with a learned temperature α."""

    def __init__(
        self,
        online: Networks,
        target: Networks,
        auxiliary: Auxiliaries,
        setup: Setup,
        actor: ActorConfig,
        td: TDConfig,
        sac: SACConfig,
    ) -> None:
        super().__init__(online, target, auxiliary, setup, actor, td)
        self._sac = sac
        is_affordable = setup.spec.n_agents * setup.spec.mask_size <= MOST_EXACT_OPTIONS
        self._is_exact = is_affordable if sac.exact is None else sac.exact

        self.log_alphas = {group.policy: tf.Variable(math.log(sac.alpha)) for group in self._groups}
        temperatures = {}
        for policy, log_alpha in self.log_alphas.items():
            self.track(policy, {"log_alpha": log_alpha})
            temperatures[f"{policy}/log_alpha"] = {f"{policy}/log_alpha": log_alpha}
        self.alpha_optimiser = self.make_optimiser(temperatures, regularised=False)
        self._optimisers.append(self.alpha_optimiser)

    def actor_losses(self, replayed: Replayed, batch: Tensors) -> Metrics:
        group, policy, mask = replayed.group, replayed.policy, replayed.mask
        tried = policy.rsample(replayed.noise)
        if self._is_exact and isinstance(policy, Categorical):
            values = self._expected_values(replayed, policy, tried, batch)
        else:
            values = tf.reduce_min(self._values_of_tried(replayed, tried), axis=-1)
        loss = self._actor_loss(values, replayed)

        log_alpha = self.log_alphas[group.policy]
        alpha = tf.stop_gradient(tf.exp(log_alpha))
        neg_log_prob = _neg_log_prob(group, policy, replayed.noise)
        entropy = masked_mean(neg_log_prob, mask)
        excess = tf.stop_gradient(masked_mean(neg_log_prob - target_entropy(group, batch, self._sac), mask))
        return {
            "actor_loss": loss - alpha * entropy,
            "alpha_loss": log_alpha * excess,
            "alpha": alpha,
            "entropy": entropy,
        }

    def _expected_values(self, replayed: Replayed, policy: Categorical, tried: tf.Tensor, batch: Tensors) -> tf.Tensor:
        """π(a) Q(a) for each legal option of each decision. The other parts of the action stay as in `tried`."""
        group = replayed.group
        assert isinstance(group.actions, DiscreteActions)
        index, is_used = self._indices(replayed.mask[..., None] & group.action_mask(batch))
        where, option = index[:, :3], index[:, 3]
        part_of = group.actions.part_of
        in_other_parts = tf.gather((part_of[:, None] != part_of).astype(np.float32), option)
        features = tf.stop_gradient(tf.gather_nd(tried, where)) * in_other_parts + tf.one_hot(option, group.mask_size)
        # The value is the mean over the parts, and yet each part gets the whole gradient.
        weight = tf.gather_nd(policy.probabilities(), index)
        weight -= tf.stop_gradient(weight) * (1 - 1 / group.actions.parts)
        return tf.where(is_used, weight * tf.reduce_min(replayed.value_of_deviation(where, features), axis=-1), 0.0)

    def _apply_gradients(self, tape: tf.GradientTape, losses: Metrics, lr_scale: tf.Tensor) -> Metrics:
        if "alpha_loss" in losses:
            lr = self._td.lr if self._sac.alpha_lr is None else self._sac.alpha_lr
            self.alpha_optimiser.minimise(tape, losses["alpha_loss"], lr_scale * lr)
        return super()._apply_gradients(tape, losses, lr_scale)

    def _target_sample(self, policy: Distribution, noise: tf.Tensor) -> tf.Tensor:
        return policy.sample(noise)

    def _with_entropy_bonus(
        self, outcomes: episodes.Outcomes, group: AgentGroup, policy: Distribution, noise: tf.Tensor, mask: tf.Tensor
    ) -> episodes.Outcomes:
        """The mean entropy of the next step is paid as a reward, so that TD(λ) includes that of every later step."""
        weights = tf.cast(group.select(mask), tf.float32)
        total = tf.reduce_sum(weights * _neg_log_prob(group, policy, noise), axis=2, keepdims=True)
        entropy = total / tf.maximum(tf.reduce_sum(weights, axis=2, keepdims=True), 1)
        bonus = self._td.gamma * tf.exp(self.log_alphas[group.policy]) * episodes.following(entropy)
        return outcomes._replace(reward=outcomes.reward + tf.where(outcomes.terminated, 0.0, bonus))


def target_entropy(group: AgentGroup, batch: Tensors, config: SACConfig) -> tf.Tensor:
    """For discrete actions only the legal options count. Otherwise the target could be out of reach."""
    if not isinstance(group.actions, DiscreteActions):
        return tf.constant(config.continuous_entropy * group.mask_size)
    options = group.actions.totals(tf.cast(group.action_mask(batch), tf.float32))
    return config.discrete_entropy * tf.reduce_mean(tf.math.log(options), axis=-1)


def _neg_log_prob(group: AgentGroup, policy: Distribution, noise: tf.Tensor) -> tf.Tensor:
    """−log π of the sample from this noise. For discrete actions it is exact instead: the parts' mean entropy."""
    if isinstance(policy, Categorical):
        return policy.entropy() / group.actions.parts
    assert isinstance(policy, SquashedGaussian)
    return policy.neg_log_prob(noise)
