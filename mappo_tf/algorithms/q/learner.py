"""Q-learning on whole episodes. IQL, VDN, QMIX and QPLEX are one update, and differ in their mixers."""

from collections.abc import Callable, Hashable

import tensorflow as tf

from mappo_tf.algorithms.common.losses import masked_mean
from mappo_tf.algorithms.common.optimiser import Optimiser
from mappo_tf.algorithms.episodic import episodes
from mappo_tf.algorithms.episodic.learner import EpisodicLearner, td_metrics
from mappo_tf.algorithms.episodic.settings import TDConfig
from mappo_tf.algorithms.parts.auxiliary import Auxiliaries
from mappo_tf.algorithms.q.networks import TeamQ
from mappo_tf.algorithms.q.settings import QConfig
from mappo_tf.algorithms.setup import Setup
from mappo_tf.networks.agent import Tensors
from mappo_tf.networks.parameters import Parameters


class ValueLearner(EpisodicLearner):
    """A learner with one optimiser and one loss, which a subclass gives."""

    optimiser: Optimiser

    def loss(self, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        """The loss, and metrics to log."""
        raise NotImplementedError

    def train_step(self, batch: Tensors, lr_scale: tf.Tensor, seed: tf.Tensor, update_kind: Hashable) -> Tensors:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self.optimiser.weights)
            loss, metrics = self.loss(batch)
            loss, auxiliary_metrics = self.add_auxiliary_loss(loss, batch)
        norm = self.optimiser.minimise(tape, loss, lr_scale * self._td.lr)
        return {**metrics, **auxiliary_metrics, "critic_grad_norm": norm}


class QLearner(ValueLearner):
    """Fits Q to TD(λ) targets from a target network: the team's Q if there is a mixer, and otherwise each agent's."""

    def __init__(
        self,
        online: TeamQ,
        make_team: Callable[[Parameters], TeamQ],
        auxiliary: Auxiliaries,
        parameters: Parameters,
        setup: Setup,
        q: QConfig,
        td: TDConfig,
    ) -> None:
        """`make_team` makes another like `online`, for the targets."""
        target_parameters = setup.parameters("target")
        self.online = online
        self.target = make_team(target_parameters)
        if td.target_interval > 1:
            self.target.cache_q_values()
        super().__init__(setup, td, online.network, auxiliary, parameters, target_parameters)
        self._double_q = q.double
        # A mixer joins all policies into one network. Without one, each policy's gradient is clipped on its own.
        networks = {"team": parameters.under()} if online.is_mixed else auxiliary.join(online.network.weights)
        self.optimiser = self.make_optimiser(networks)

    def loss(self, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        online, target = self.online, self.target
        outcomes = episodes.team_outcomes(batch) if online.is_mixed else episodes.own_outcomes(batch)
        batch = {**batch, "acting": episodes.choosing(batch, self._setup.spec.turn_based, as_team=online.is_mixed)}
        q_values = online.q_values(batch)
        target_q_values = target.q_values(batch)

        greedy = online.greedy(q_values if self._double_q else target_q_values, batch)
        best = target.value_of(greedy, target_q_values, batch)
        q = online.value_of(online.taken(batch), q_values, batch)
        error = q - episodes.td_targets(outcomes, best, self._td.gamma, self._td.td_lambda)

        if online.is_mixed:
            losses = [masked_mean(tf.square(error), outcomes.moves)]
        else:
            groups = online.network.groups
            losses = [masked_mean(group.select(tf.square(error)), group.select(outcomes.moves)) for group in groups]
        return tf.add_n(losses), {"td_loss": tf.reduce_mean(losses), **td_metrics(q, error, outcomes.moves)}

    def update_obs_stats(self, batch: Tensors) -> None:
        self.online.update_obs_stats(batch)
