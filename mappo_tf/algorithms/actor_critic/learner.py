"""The update of MADDPG, MATD3 and MASAC: each critic learns what the team's policies earn, and each actor climbs it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.actor_critic.model import ActorAgents, Critic, Memories
from mappo_tf.algorithms.actor_critic.policies import Discrete, Policy, SquashedGaussian
from mappo_tf.algorithms.losses import masked_mean
from mappo_tf.algorithms.off_policy import episodes
from mappo_tf.algorithms.off_policy.agents import Blueprint
from mappo_tf.algorithms.off_policy.learner import ReplayLearner, td_figures
from mappo_tf.envs.policies import assign
from mappo_tf.networks.actions import Choices
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.layers import dims
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import join

MOST_EXACT_OPTIONS = 100
"""In the whole team, unless `sac.exact` says otherwise. Summing over them costs a pass of the critic for each."""


class Model(NamedTuple):
    """One policy's networks. MASAC's target actor is its actor, and only MASAC has a temperature."""

    name: str
    actor: ActorAgents
    critic: Critic
    target_actor: ActorAgents
    target_critic: Critic
    log_alpha: tf.Variable


class ActorCriticLearner(ReplayLearner):
    def __init__(self, parameters: Parameters, plan: Blueprint) -> None:
        config, spec, _ = plan
        self._spec, self._soft = spec, config.method == "masac"
        affordable = spec.n_agents * spec.mask_size <= MOST_EXACT_OPTIONS
        self._exact = self._soft and (affordable if config.sac.exact is None else config.sac.exact)
        target, self.models = Parameters(config.seed), []
        for name, agents in assign(config.policies, spec).items():
            actor = ActorAgents(parameters, name, "actor", agents, plan)
            critic, target_critic = (Critic(each, name, agents, plan) for each in (parameters, target))
            target_actor = actor if self._soft else ActorAgents(target, name, "actor", agents, plan)
            log_alpha = tf.Variable(math.log(config.sac.alpha)) if self._soft else None
            self.models.append(Model(name, actor, critic, target_actor, target_critic, log_alpha))
        super().__init__(config, parameters, target)

        alpha_lr = config.td.lr if config.sac.alpha_lr is None else config.sac.alpha_lr
        self._rates = {"actor": config.actor.lr or config.td.lr, "critic": config.td.lr, "alpha": alpha_lr}
        self._optimisers = {}
        for model in self.models:
            for role, name in (("actor", model.actor.name), ("critic", model.critic.name)):
                self._optimisers[model.name, role] = self._optimiser(name, parameters.under(name))
            if self._soft:
                self._variables[name := f"{model.name}/log_alpha"] = model.log_alpha
                self._optimisers[model.name, "alpha"] = self._optimiser(name, {name: model.log_alpha}, plain=True)

    def learn(self, steps: Tensors, decay: tf.Tensor, seed: tf.Tensor, variant: bool) -> Tensors:
        """`variant` says whether the actors are due. Figures are averaged over policies."""
        noise = tf.random.stateless_uniform([2, *dims(steps["action_mask"])], seed, 1e-6, 1 - 1e-6)
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch([optimiser.weights for optimiser in self._optimisers.values()])
            figures = self.losses(steps, noise[0], noise[1], with_actors=variant)
        gradients = {
            (policy, role): tape.gradient(figures[policy][f"{role}_loss"], optimiser.weights)
            for (policy, role), optimiser in self._optimisers.items()
            if f"{role}_loss" in figures[policy]
        }
        for (policy, role), theirs in gradients.items():
            norm = self._optimisers[policy, role].apply(theirs, decay * self._rates[role])
            figures[policy] |= {} if role == "alpha" else {f"{role}_grad_norm": norm}
        names = figures[self.models[0].name]
        return {name: tf.reduce_mean([each[name] for each in figures.values()]) for name in names}

    def losses(
        self, steps: Tensors, noise: tf.Tensor, target_noise: tf.Tensor, with_actors: bool
    ) -> dict[str, dict[str, tf.Tensor]]:
        """Each policy's losses, among its other figures."""
        taken = self.joint([model.actor.taken(steps) for model in self.models], steps["acting"])
        policies = [model.actor.replayed_policy(steps) for model in self.models]
        aiming = policies if self._soft else [model.target_actor.replayed_policy(steps) for model in self.models]
        targets = self.targets(steps, taken, aiming, target_noise)
        figures = {}
        for model, policy, target in zip(self.models, policies, targets, strict=True):
            values, memories = model.critic.replay(steps, taken)
            error, moves = values - target[..., None], self._outcomes(model, steps).moves
            figures[model.name] = {
                "critic_loss": masked_mean(tf.reduce_sum(tf.square(error), axis=-1), moves),
                **td_figures(values[..., 0], error[..., 0], moves),
                **(self._actor_losses(model, policy, steps, taken, memories, noise) if with_actors else {}),
            }
        return figures

    def targets(
        self, steps: Tensors, taken: tf.Tensor, policies: Sequence[Policy], noise: tf.Tensor
    ) -> list[tf.Tensor]:
        """What each policy's critic should say of the actions taken: `[T, B, n]`. The next ones are `policies`'."""
        choosing = episodes.choosing(steps, self._spec.turn_based, as_team=self._spec.turn_based)
        noises = [model.actor.members.of(noise, model.actor.members.mask_size) for model in self.models]
        smooth = self._config.method != "maddpg"
        samples = [each.smoothed(own) if smooth else each.mode() for each, own in zip(policies, noises, strict=True)]
        joint, targets = self.joint(samples, choosing), []
        for model, policy, own in zip(self.models, policies, noises, strict=True):
            _, memories = model.target_critic.replay(steps, taken)
            value = tf.reduce_min(model.target_critic.probe(steps["state"], joint, memories), axis=-1)
            outcomes = self._outcomes(model, steps)
            if self._soft:  # paid as a reward, so that TD(λ) takes in that of every later step too
                assert isinstance(policy, Discrete | SquashedGaussian)
                counted = tf.cast(model.actor.members.of(choosing & steps["alive"]), tf.float32)
                total, count = (tf.reduce_sum(x, 2, keepdims=True) for x in (counted * policy.surprise(own), counted))
                bonus = self._td.gamma * tf.exp(model.log_alpha) * episodes.following(total / tf.maximum(count, 1))
                outcomes = outcomes._replace(reward=outcomes.reward + tf.where(outcomes.terminated, 0.0, bonus))
            targets.append(episodes.td_targets(outcomes, value, self._td.gamma, self._td.td_lambda))
        return targets

    def joint(self, samples: Sequence[tf.Tensor], choosing: tf.Tensor) -> tf.Tensor:
        """What a critic is shown of every policy's samples."""
        team = [model.actor.members for model in self.models]
        features = [
            members.widened(members.actions.features(sample), self._spec.mask_size)
            for members, sample in zip(team, samples, strict=True)
        ]
        return tf.where(choosing[..., None], join(team, features), 0.0)

    def adapt_to(self, steps: Tensors) -> None:
        for model in self.models:
            model.actor.adapt_to(steps)
            model.critic.adapt_to(steps)

    def _actor_losses(
        self, model: Model, policy: Policy, steps: Tensors, taken: tf.Tensor, memories: Memories, noise: tf.Tensor
    ) -> Tensors:
        """Each living agent tries an action of its own beside those that its teammates took."""
        members = model.actor.members
        noise = members.of(noise, members.mask_size)
        counted = members.of(episodes.decisions(steps))
        tried = policy.relaxed(noise)
        if self._exact and isinstance(policy, Discrete):
            assert isinstance(members.actions, Choices)
            index = tf.where(counted[..., None] & model.actor.members.legal(steps))
            at, option, part_of = index[:, :3], index[:, 3], members.actions.part_of
            other_parts = tf.gather((part_of[:, None] != part_of).astype(np.float32), option)
            features = tf.stop_gradient(tf.gather_nd(tried, at)) * other_parts + tf.one_hot(option, members.mask_size)
            weight = tf.gather_nd(policy.probabilities(), index)
            weight -= tf.stop_gradient(weight) * (1 - 1 / members.actions.parts)  # each part has the whole gradient
        else:
            at = tf.where(counted)
            features, weight = tf.gather_nd(tried, at), 1.0
        values = model.critic.probe_alone(steps["state"], taken, memories, at, features)
        value = weight * (tf.reduce_min(values, axis=-1) if self._soft else values[:, 0])
        loss = -tf.reduce_sum(value) / tf.maximum(tf.reduce_sum(tf.cast(counted, tf.float32)), 1)
        penalty = masked_mean(tf.reduce_mean(tf.square(policy.outputs), axis=-1), counted)
        loss += self._config.actor.penalty * penalty
        if not self._soft:
            return {"actor_loss": loss}

        assert isinstance(policy, Discrete | SquashedGaussian)
        surprise, alpha = policy.surprise(noise), tf.stop_gradient(tf.exp(model.log_alpha))
        entropy = masked_mean(surprise, counted)
        excess = tf.stop_gradient(masked_mean(surprise - policy.target_entropy(self._config.sac), counted))
        return {
            "actor_loss": loss - alpha * entropy,
            "alpha_loss": model.log_alpha * excess,
            "alpha": alpha,
            "entropy": entropy,
        }

    def _outcomes(self, model: Model, steps: Tensors) -> episodes.Outcomes:
        """Where agents take turns, each move is a joint step in which the others wait."""
        return episodes.own_outcomes(steps, waiting_counts=self._spec.turn_based).of(model.actor.members)

    def _variant(self) -> bool:
        return self.updates % self._config.actor.delay == 0
