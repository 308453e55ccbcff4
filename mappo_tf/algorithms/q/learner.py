"""Q-learning on whole episodes. IQL, VDN and QMIX are one update, with no mixer, a sum, or a monotonic one."""

from typing import Any

import tensorflow as tf

from mappo_tf.algorithms.losses import masked_mean
from mappo_tf.algorithms.off_policy import episodes
from mappo_tf.algorithms.off_policy.agents import Blueprint
from mappo_tf.algorithms.off_policy.learner import ReplayLearner, td_figures
from mappo_tf.algorithms.optimiser import Optimiser, descend
from mappo_tf.algorithms.q.team import QTeam
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.mixers import MakeMixer
from mappo_tf.networks.parameters import Parameters


class ValueLearner(ReplayLearner):
    """All its optimisers descend one `loss`, and `team` does the acting."""

    team: QTeam
    _optimisers: list[Optimiser]

    def loss(self, steps: Tensors) -> tuple[tf.Tensor, Tensors]:
        """The loss, and figures to log."""
        raise NotImplementedError

    def learn(self, steps: Tensors, decay: tf.Tensor, seed: tf.Tensor, variant: Any) -> Tensors:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([optimiser.weights for optimiser in self._optimisers])
            loss, figures = self.loss(steps)
        return {**figures, "critic_grad_norm": descend(self._optimisers, tape, loss, decay * self._td.lr)}


class QLearner(ValueLearner):
    def __init__(self, parameters: Parameters, plan: Blueprint, mixer: MakeMixer | None) -> None:
        target = Parameters(plan.config.seed)
        self.team, self.target = (QTeam(each, "q", plan, mixer) for each in (parameters, target))
        super().__init__(plan.config, parameters, target)
        self._turn_based, self._mixed = plan.spec.turn_based, mixer is not None
        # A mixer joins all policies into one loss. Without one, each has its own loss and its own optimiser.
        names = {"team": ""} if mixer else {agents.name: agents.name for agents in self.team.policies}
        self._optimisers = [self._optimiser(name, parameters.under(prefix)) for name, prefix in names.items()]

    def loss(self, steps: Tensors) -> tuple[tf.Tensor, Tensors]:
        team, target = self.team, self.target
        outcomes = episodes.team_outcomes(steps) if self._mixed else episodes.own_outcomes(steps)
        steps = {**steps, "acting": episodes.choosing(steps, self._turn_based, as_team=self._mixed)}
        values, target_values = team.values(steps), target.values(steps)

        greedy = team.greedy(values if self._config.q.double else target_values, steps)
        best = target.value_of(greedy, target_values, steps)
        q = team.value_of(team.taken(steps), values, steps)
        error = q - episodes.td_targets(outcomes, best, self._td.gamma, self._td.td_lambda)

        shares = [tf.identity] if self._mixed else [agents.members.of for agents in team.policies]
        losses = [masked_mean(share(tf.square(error)), share(outcomes.moves)) for share in shares]
        return tf.add_n(losses), {"td_loss": tf.reduce_mean(losses), **td_figures(q, error, outcomes.moves)}

    def adapt_to(self, steps: Tensors) -> None:
        self.team.adapt_to(steps)
