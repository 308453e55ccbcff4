"""The update of REINFORCE, central-V and COMA (Foerster et al., 2018): one step of each network on fresh episodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from mappo_tf.algorithms.losses import masked_mean, policy_gradient
from mappo_tf.algorithms.off_policy import episodes
from mappo_tf.algorithms.off_policy.learner import ReplayLearner
from mappo_tf.algorithms.optimiser import descend
from mappo_tf.algorithms.pg.actor import epsilon_softmax
from mappo_tf.algorithms.pg.critics import Counterfactual, Critic, StateValue
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.actors import Actors
from mappo_tf.networks.heads import Categoricals
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import join

CRITICS: dict[str, type[Critic]] = {"central-v": StateValue, "coma": Counterfactual}


class Judgement(NamedTuple):
    """Of one policy's `[T, B, n]` moves."""

    advantage: tf.Tensor
    critic_loss: tf.Tensor | None = None


class PgLearner(ReplayLearner):
    def __init__(self, actors: Actors, parameters: Parameters, config: Config, spec: EnvSpec) -> None:
        self.actors, self._spec = actors, spec
        target, kind = Parameters(config.seed), CRITICS.get(config.method)
        self.critics, self._targets = (
            [kind(each, actor.policy, actor.members, config) for actor in actors.policies] if kind else []
            for each in (parameters, target)
        )
        super().__init__(config, parameters, target)
        self._actor_rate = config.actor.lr or config.td.lr
        if not self.critics:
            self._logged_rate = self._actor_rate
        self._of_actors = [self._optimiser(name, parameters.under(name)) for name in actors.names]
        self._of_critics = [self._optimiser(critic.name, parameters.under(critic.name)) for critic in self.critics]

    def learn(self, steps: Tensors, decay: tf.Tensor, seed: tf.Tensor, variant: Any) -> Tensors:
        with tf.GradientTape(persistent=True) as tape:
            loss, critic_loss, figures = self.losses(steps, seed)
        figures = {**figures, "actor_grad_norm": descend(self._of_actors, tape, loss, decay * self._actor_rate)}
        if self.critics:
            figures["critic_grad_norm"] = descend(self._of_critics, tape, critic_loss, decay * self._td.lr)
        return figures

    def losses(self, steps: Tensors, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None, Tensors]:
        """The actors' loss and the critics', each summed over policies, and figures to log."""
        policies, moved = self.policies(steps), episodes.decisions(steps)
        judgements = self.judge(steps, policies, seed)
        losses, entropies = [], []
        for members, policy, judgement in zip(self.actors.members, policies, judgements, strict=True):
            log_prob, mask = policy.log_prob(members.unpadded(steps["action"])), members.of(moved)
            log_ratio = tf.where(mask, log_prob - members.of(steps["log_prob"]), 0.0)
            losses.append(masked_mean(policy_gradient(log_prob, log_ratio, judgement.advantage), mask))
            entropies.append(masked_mean(policy.entropy(), mask))
        figures = {"actor_loss": tf.reduce_mean(losses), "entropy": tf.reduce_mean(entropies)}
        loss = tf.add_n(losses) - self._config.pg.entropy * tf.add_n(entropies)
        if not self.critics:
            return loss, None, figures
        critic_loss = tf.add_n([judgement.critic_loss for judgement in judgements])
        return loss, critic_loss, {**figures, "critic_loss": critic_loss / len(judgements)}

    def policies(self, steps: Tensors) -> list[Categoricals]:
        """π at every step, with the ε and the gates' noise that it had there."""
        return epsilon_softmax(self.actors, self._recalled(steps), {}, episodes.in_episodes(steps))[0]

    def judge(self, steps: Tensors, policies: Sequence[Categoricals], seed: tf.Tensor) -> list[Judgement]:
        td, outcomes = self._td, episodes.own_outcomes(steps, waiting_counts=self._spec.turn_based)
        if not self.critics:
            returns = episodes.td_targets(outcomes, tf.zeros_like(outcomes.reward), td.gamma, 1.0)
            return [Judgement(members.of(returns)) for members in self.actors.members]
        steps, judgements = {**steps, "joint": self.joint(steps, policies, seed)}, []
        for critic, target, policy in zip(self.critics, self._targets, policies, strict=True):
            theirs, outputs = outcomes.of(critic.members), critic(steps)
            y = episodes.td_targets(theirs, target.value(target(steps), steps), td.gamma, td.td_lambda)
            loss = masked_mean(tf.square(critic.value(outputs, steps) - y), theirs.moves)
            judgements.append(Judgement(critic.advantage(outputs, steps, y, policy.probabilities()), loss))
        return judgements

    def joint(self, steps: Tensors, policies: Sequence[Categoricals], seed: tf.Tensor) -> tf.Tensor:
        """`[T, B, N, A]` one-hots of the actions. One who waits takes the first, and one cut short draws from π."""
        turn_based = self._spec.turn_based
        took = steps["valid"][..., None] & steps["acting"]
        choosing = episodes.choosing(steps, turn_based, as_team=turn_based)
        noise = tf.random.stateless_uniform(tf.shape(steps["action_mask"]), seed, 1e-7, 1 - 1e-7)
        parts = []
        for members, policy in zip(self.actors.members, policies, strict=True):
            drawn = tf.where(members.of(choosing)[..., None], policy.sample(members.of(noise, members.mask_size)), 0)
            sample = tf.where(members.of(took)[..., None], members.unpadded(steps["action"]), drawn)
            parts.append(members.widened(members.actions.features(sample), self._spec.mask_size))
        return join(self.actors.members, parts)

    def adapt_to(self, steps: Tensors) -> None:
        steps, counted = self._recalled(steps), episodes.decisions(steps)
        for actor in self.actors.policies:
            actor.network.adapt_to(actor.local(steps), actor.members.of(counted))
        for critic in self.critics:
            critic.adapt_to(steps)

    def _recalled(self, steps: Tensors) -> Tensors:
        for actor in self.actors.policies:
            steps = {**steps, **actor.local.recall(steps, actor.members.unpadded(steps["action"]))}
        return steps
