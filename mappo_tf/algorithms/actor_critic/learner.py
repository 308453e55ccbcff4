"""The update of MADDPG (Lowe et al., 2017) and MATD3 (Ackermann et al., 2019), on which MASAC's builds.

Each policy's critic learns the value of the team's joint actions, and its actor follows that value's gradient.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from mappo_tf.algorithms.actor_critic.critic import CentralQCritic
from mappo_tf.algorithms.actor_critic.settings import NoiseConfig
from mappo_tf.algorithms.common.losses import masked_mean, mean_of_each
from mappo_tf.algorithms.episodic import episodes
from mappo_tf.algorithms.episodic.learner import EpisodicLearner, td_metrics
from mappo_tf.algorithms.episodic.settings import ActorConfig, TDConfig
from mappo_tf.algorithms.parts.auxiliary import Auxiliaries
from mappo_tf.algorithms.setup import Setup
from mappo_tf.networks.agent import AgentGroup, MultiAgentNetwork, Tensors, merge, pad_to
from mappo_tf.networks.distributions import Deterministic, Distribution
from mappo_tf.networks.layers import dims
from mappo_tf.networks.parameters import Parameters

Metrics = dict[str, tf.Tensor]


class Networks(NamedTuple):
    """A team's actor and each policy's critic, with the weights of both."""

    parameters: Parameters
    actor: MultiAgentNetwork
    critics: Sequence[CentralQCritic]


class Replayed(NamedTuple):
    """One policy's part of a replayed batch, from which its actor's loss follows."""

    group: AgentGroup
    policy: Distribution
    noise: tf.Tensor
    """For drawing from the policy."""
    mask: tf.Tensor
    """`[T, B, n]` bool: where a living agent chose an action."""
    value_of_deviation: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    """`CentralQCritic.value_of_deviation` for this batch. It takes only `where` and `features`."""


class ActorCriticLearner(EpisodicLearner):
    """Deterministic policy gradients with a centralised critic. Discrete actions go through a Gumbel-softmax."""

    def __init__(
        self,
        online: Networks,
        target: Networks,
        auxiliary: Auxiliaries,
        setup: Setup,
        actor: ActorConfig,
        td: TDConfig,
        smoothing: NoiseConfig | None = None,
    ) -> None:
        """With `smoothing`, the targets use samples from the target policy, as in TD3. Without, they use its mode."""
        super().__init__(setup, td, online.actor, auxiliary, online.parameters, target.parameters)
        self.online = online
        self.target = target
        self._groups = online.actor.groups
        self._actor_config = actor
        self._smoothing = smoothing
        self.actor_optimiser = self.make_optimiser(auxiliary.join(online.actor.weights))
        self.critic_optimiser = self.make_optimiser({x.name: online.parameters.under(x.name) for x in online.critics})
        self._optimisers = [self.actor_optimiser, self.critic_optimiser]

    def update_kind(self) -> bool:
        """Whether the actors are due, as well as the critics."""
        return self.updates % self._actor_config.delay == 0

    def train_step(self, batch: Tensors, lr_scale: tf.Tensor, seed: tf.Tensor, update_kind: Hashable) -> Tensors:
        noise = tf.random.stateless_uniform([2, *dims(batch["action_mask"])], seed, 1e-6, 1 - 1e-6)
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch([optimiser.weights for optimiser in self._optimisers])
            by_policy = self.losses(batch, noise[0], noise[1], with_actors=bool(update_kind))
            totals = {name: tf.add_n([each[name] for each in by_policy]) for name in by_policy[0]}
            metrics = mean_of_each(by_policy)
            if update_kind:
                totals["actor_loss"], auxiliary_metrics = self.add_auxiliary_loss(totals["actor_loss"], batch)
                metrics |= auxiliary_metrics
        return metrics | self._apply_gradients(tape, totals, lr_scale)

    def losses(self, batch: Tensors, noise: tf.Tensor, target_noise: tf.Tensor, with_actors: bool) -> list[Metrics]:
        """Each policy's losses, among its other metrics."""
        taken = self.joint_action([episodes.taken(group, batch) for group in self._groups], batch["acting"])
        policies = self.policies(self.online.actor, batch)
        has_target_actor = self.target.actor is not self.online.actor
        target_policies = self.policies(self.target.actor, batch) if has_target_actor else policies
        targets = self.targets(batch, taken, target_policies, target_noise)

        by_policy = []
        for k, (group, critic) in enumerate(zip(self._groups, self.online.critics, strict=True)):
            values, states = critic.unroll(batch, taken)
            error = values - targets[k][..., None]
            moves = self._outcomes(group, batch).moves
            metrics = {"critic_loss": masked_mean(tf.reduce_sum(tf.square(error), axis=-1), moves)}
            metrics |= td_metrics(values[..., 0], error[..., 0], moves)
            if with_actors:
                replayed = Replayed(
                    group,
                    policies[k],
                    noise=group.select(noise, group.mask_size),
                    mask=group.select(episodes.decisions(batch)),
                    value_of_deviation=partial(critic.value_of_deviation, batch["state"], taken, states),
                )
                metrics |= self.actor_losses(replayed, batch)
            by_policy.append(metrics)
        return by_policy

    def policies(self, actor: MultiAgentNetwork, batch: Tensors) -> list[Distribution]:
        """Each policy's distribution at every row of the episodes."""
        if not self._setup.spec.turn_based:  # a truncated agent still sends a message at its final observation
            batch = {**batch, "acting": episodes.choosing(batch, turn_based=False, as_team=False)}
        outputs = episodes.network_outputs(actor, batch, self._xla)
        return [agent.distribution(x, batch) for agent, x in zip(actor.agents, outputs, strict=True)]

    def targets(
        self, batch: Tensors, taken: tf.Tensor, policies: Sequence[Distribution], noise: tf.Tensor
    ) -> list[tf.Tensor]:
        """Each policy's `[T, B, n]` TD(λ) targets for the actions taken. The next actions come from `policies`."""
        turn_based = self._setup.spec.turn_based
        choosing = episodes.choosing(batch, turn_based, as_team=turn_based)
        noises = [group.select(noise, group.mask_size) for group in self._groups]
        samples = [self._target_sample(policy, own_noise) for policy, own_noise in zip(policies, noises, strict=True)]
        next_action = self.joint_action(samples, choosing)

        targets = []
        for k, (group, critic) in enumerate(zip(self._groups, self.target.critics, strict=True)):
            _, states = critic.unroll(batch, taken)
            value = tf.reduce_min(critic.step(batch["state"], next_action, states), axis=-1)
            outcomes = self._outcomes(group, batch)
            outcomes = self._with_entropy_bonus(outcomes, group, policies[k], noises[k], choosing & batch["alive"])
            targets.append(episodes.td_targets(outcomes, value, self._td.gamma, self._td.td_lambda))
        return targets

    def actor_losses(self, replayed: Replayed, batch: Tensors) -> Metrics:
        """Each living agent's action is drawn anew from its policy, and its teammates' stay as they were replayed."""
        values = self._values_of_tried(replayed, replayed.policy.rsample(replayed.noise))
        return {"actor_loss": self._actor_loss(values[:, 0], replayed)}

    def joint_action(self, samples: Sequence[tf.Tensor], choosing: tf.Tensor) -> tf.Tensor:
        """`[T, B, N, A]`: every policy's samples as the features that a critic reads."""
        features = [
            pad_to(group.actions.features(sample), self._setup.spec.mask_size)
            for group, sample in zip(self._groups, samples, strict=True)
        ]
        return tf.where(choosing[..., None], merge(self._groups, features), 0.0)

    def update_obs_stats(self, batch: Tensors) -> None:
        episodes.update_obs_stats(self.online.actor, batch)
        for critic in self.online.critics:
            critic.update_obs_stats(batch)

    def _values_of_tried(self, replayed: Replayed, tried: tf.Tensor) -> tf.Tensor:
        """`[rows, estimates]`: the value of each decision's `tried` features. Any other rows are zeros."""
        where, is_used = self._indices(replayed.mask)
        return tf.where(is_used[:, None], replayed.value_of_deviation(where, tf.gather_nd(tried, where)), 0.0)

    def _indices(self, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The `[rows, axes]` indices at which to run a critic, and whether `mask` is true at each.

        These are only the indices where it is true, except under XLA, which needs a fixed number and so takes all.
        """
        if self._xla:
            grid = tf.meshgrid(*map(tf.range, dims(mask)), indexing="ij")
            where = tf.reshape(tf.stack(grid, axis=-1), [-1, len(grid)])
        else:
            where = tf.where(mask)
        return where, tf.gather_nd(mask, where)

    def _actor_loss(self, values: tf.Tensor, replayed: Replayed) -> tf.Tensor:
        """Minus the sum of `values` divided by the number of decisions, plus the penalty on the actor's outputs."""
        decisions = tf.maximum(tf.reduce_sum(tf.cast(replayed.mask, tf.float32)), 1)
        loss = -tf.reduce_sum(values) / decisions
        penalty = masked_mean(tf.reduce_mean(tf.square(replayed.policy.outputs), axis=-1), replayed.mask)
        return loss + self._actor_config.penalty * penalty

    def _apply_gradients(self, tape: tf.GradientTape, losses: Metrics, lr_scale: tf.Tensor) -> Metrics:
        """`losses` are summed over policies, since messages connect their actors. Returns the gradients' norms."""
        critic_lr = lr_scale * self._td.lr
        actor_lr = lr_scale * (self._actor_config.lr or self._td.lr)
        norms = {}
        if "actor_loss" in losses:
            norms["actor_grad_norm"] = self.actor_optimiser.minimise(tape, losses["actor_loss"], actor_lr)
        norms["critic_grad_norm"] = self.critic_optimiser.minimise(tape, losses["critic_loss"], critic_lr)
        return norms

    def _target_sample(self, policy: Distribution, noise: tf.Tensor) -> tf.Tensor:
        if self._smoothing is None:
            return policy.mode()
        if isinstance(policy, Deterministic):
            return policy.sample(noise, self._smoothing.target, self._smoothing.target_clip)
        return policy.sample(noise)

    def _with_entropy_bonus(
        self, outcomes: episodes.Outcomes, group: AgentGroup, policy: Distribution, noise: tf.Tensor, mask: tf.Tensor
    ) -> episodes.Outcomes:
        """For MASAC to add its entropy bonus to the reward. `mask` marks the team's living agents that choose."""
        return outcomes

    def _outcomes(self, group: AgentGroup, batch: Tensors) -> episodes.Outcomes:
        """Where agents take turns, each move is a joint step in which the others wait."""
        return episodes.own_outcomes(batch, waiting_counts=self._setup.spec.turn_based).select(group)
