"""Weighted QMIX (Rashid et al., 2020).

An unconstrained Q* gives the targets. QMIX, which still does the acting, fits them most closely where they are high.
"""

from functools import partial

import tensorflow as tf

from mappo_tf.algorithms.losses import masked_mean
from mappo_tf.algorithms.off_policy import episodes
from mappo_tf.algorithms.off_policy.agents import Blueprint
from mappo_tf.algorithms.off_policy.learner import td_figures
from mappo_tf.algorithms.q.learner import ValueLearner
from mappo_tf.algorithms.q.team import QTeam
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.mixers import MakeMixer, Unconstrained
from mappo_tf.networks.parameters import Parameters


class WeightedQLearner(ValueLearner):
    def __init__(self, parameters: Parameters, plan: Blueprint, mixer: MakeMixer) -> None:
        target, unconstrained = Parameters(plan.config.seed), partial(Unconstrained, width=plan.config.weighted.width)
        self.team = QTeam(parameters, "q", plan, mixer)
        self.central, self.target = (QTeam(each, "central", plan, unconstrained) for each in (parameters, target))
        super().__init__(plan.config, parameters, target)
        self._turn_based = plan.spec.turn_based
        self._optimisers = [self._optimiser("team", parameters.under())]

    def loss(self, steps: Tensors) -> tuple[tf.Tensor, Tensors]:
        team, central, target = self.team, self.central, self.target
        steps = {**steps, "acting": episodes.choosing(steps, self._turn_based, as_team=True)}
        outcomes, values, taken = episodes.team_outcomes(steps), team.values(steps), team.taken(steps)
        greedy = team.greedy(values, steps)
        best = target.value_of(greedy, target.values(steps), steps)
        y = episodes.td_targets(outcomes, best, self._td.gamma, self._td.td_lambda)
        q, central_q = team.value_of(taken, values, steps), central.value_of(taken, central.values(steps), steps)

        if self._config.method == "ow-qmix":
            promising = q < y
        else:
            same = [tf.reduce_all(ours == theirs, axis=[2, 3]) for ours, theirs in zip(taken, greedy, strict=True)]
            promising = tf.reduce_all(same, axis=0)[..., None] | (y > best)
        weight = tf.where(promising, 1.0, self._config.weighted.alpha)
        loss = masked_mean(weight * tf.square(q - y), outcomes.moves)
        central_loss = masked_mean(tf.square(central_q - y), outcomes.moves)
        return loss + central_loss, {
            "td_loss": loss,
            "central_loss": central_loss,
            "mean_weight": masked_mean(weight, outcomes.moves),
            **td_figures(q, q - y, outcomes.moves),
        }

    def adapt_to(self, steps: Tensors) -> None:
        self.team.adapt_to(steps)
        self.central.adapt_to(steps)
