"""Weighted QMIX (Rashid et al., 2020)."""

from collections.abc import Callable
from typing import Literal

import tensorflow as tf

from mappo_tf.algorithms.common.losses import masked_mean
from mappo_tf.algorithms.episodic import episodes
from mappo_tf.algorithms.episodic.learner import td_metrics
from mappo_tf.algorithms.episodic.settings import TDConfig
from mappo_tf.algorithms.parts.auxiliary import Auxiliaries
from mappo_tf.algorithms.q.learner import ValueLearner
from mappo_tf.algorithms.q.networks import TeamQ
from mappo_tf.algorithms.setup import Setup
from mappo_tf.networks.agent import Tensors
from mappo_tf.networks.parameters import Parameters

Weighting = Literal["central", "optimistic"]


class WeightedQLearner(ValueLearner):
    """An unconstrained, central Q* gives the targets. QMIX, which acts, fits them most closely where they are high.

    A promising joint action has the weight 1, and any other `alpha`. With optimistic weighting it is promising if QMIX
    underestimates it. With central weighting, if it is the greedy one or its target exceeds the greedy one's Q*.
    """

    def __init__(
        self,
        online: TeamQ,
        central: TeamQ,
        make_central: Callable[[Parameters], TeamQ],
        auxiliary: Auxiliaries,
        parameters: Parameters,
        setup: Setup,
        td: TDConfig,
        alpha: float,
        weighting: Weighting,
    ) -> None:
        target_parameters = Parameters(setup.seed)
        self.online = online
        self.central = central
        self.target = make_central(target_parameters)
        if td.target_interval > 1:
            self.target.cache_q_values()
        super().__init__(setup, td, online.network, auxiliary, parameters, target_parameters)
        self._alpha = alpha
        self._weighting = weighting
        self.optimiser = self.make_optimiser({"team": parameters.under()})

    def loss(self, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        online, central, target = self.online, self.central, self.target
        batch = {**batch, "acting": episodes.choosing(batch, self._setup.spec.turn_based, as_team=True)}
        outcomes = episodes.team_outcomes(batch)
        q_values = online.q_values(batch)
        taken = online.taken(batch)

        greedy = online.greedy(q_values, batch)
        best = target.value_of(greedy, target.q_values(batch), batch)
        y = episodes.td_targets(outcomes, best, self._td.gamma, self._td.td_lambda)
        q = online.value_of(taken, q_values, batch)
        central_q = central.value_of(taken, central.q_values(batch), batch)

        if self._weighting == "optimistic":
            is_promising = q < y
        else:
            matches = [tf.reduce_all(a == b, axis=[2, 3]) for a, b in zip(taken, greedy, strict=True)]
            is_promising = tf.reduce_all(matches, axis=0)[..., None] | (y > best)
        weight = tf.where(is_promising, 1.0, self._alpha)
        loss = masked_mean(weight * tf.square(q - y), outcomes.moves)
        central_loss = masked_mean(tf.square(central_q - y), outcomes.moves)
        return loss + central_loss, {
            "td_loss": loss,
            "central_loss": central_loss,
            "mean_weight": masked_mean(weight, outcomes.moves),
            **td_metrics(q, q - y, outcomes.moves),
        }

    def update_obs_stats(self, batch: Tensors) -> None:
        self.online.update_obs_stats(batch)
        self.central.update_obs_stats(batch)
