"""PPO on several maps: each gradient step takes a minibatch from every map, and minimises the mean of their losses."""

from collections.abc import Sequence
from typing import cast

import tensorflow as tf

from mappo_tf.algorithms.base import Algorithm, Buffer, Clock, Learner, check_finite, undeferred
from mappo_tf.algorithms.common.maps import LearnerOverMaps, mean_over_maps
from mappo_tf.algorithms.minibatches import MinibatchDriver
from mappo_tf.algorithms.ppo.learner import Batch, Hyperparameters, PPOLearner
from mappo_tf.algorithms.ppo.settings import PPOConfig
from mappo_tf.buffers.maps import MapRollouts
from mappo_tf.buffers.rollout import RolloutBuffer
from mappo_tf.core.state import State, restore_each, state_of_each
from mappo_tf.networks.agent import Tensors


def join(algorithms: Sequence[Algorithm], *, ppo: PPOConfig) -> tuple[Buffer, Learner]:
    return RolloutBuffer(), PPOOverMaps([cast(PPOLearner, undeferred(x.learner)) for x in algorithms], ppo)


class PPOOverMaps(LearnerOverMaps[PPOLearner]):
    """Each map's learner makes its batch and its losses, so a map's advantages are standardised on their own.

    The maps share the value normalisation too, but each has its own critic's memory.
    """

    def __init__(self, learners: Sequence[PPOLearner], config: PPOConfig) -> None:
        super().__init__(learners)
        self.driver = MinibatchDriver(self.train_step, config.epochs, config.minibatches, self._first.xla)

    def update(self, rollouts: MapRollouts, clock: Clock) -> dict[str, float]:
        batches, by_map = zip(*map(PPOLearner.to_batch, self._learners, rollouts.by_map.values()), strict=True)
        began = Clock(clock.steps - rollouts.steps, clock.episodes - len(rollouts.episodes))
        hyperparameters = self._first.hyperparameters(began)

        metrics = self.driver.run(batches, hyperparameters, self._first.minibatch_stream())
        self._first.updates += self.driver.steps_per_update
        metrics |= {name: sum(each[name] for each in by_map) / len(by_map) for name in by_map[0]}
        return check_finite(metrics | {"learning_rate": hyperparameters.actor_lr})

    def train_step(self, batches: Sequence[Batch], hyperparameters: Hyperparameters) -> Tensors:
        """`PPOLearner.train_step`, on the mean of the maps' losses."""
        maps = list(zip(self._learners, batches, strict=True))
        for learner, batch in maps:
            learner.update_value_norms(batch)

        entropy_weight = hyperparameters.entropy_weight
        with tf.GradientTape() as tape:
            loss, metrics = mean_over_maps([learner.actor_loss(batch, entropy_weight) for learner, batch in maps])
        metrics["actor_grad_norm"] = self._first.actor_optimiser.minimise(tape, loss, hyperparameters.actor_lr)

        with tf.GradientTape() as tape:
            loss, critic_metrics = mean_over_maps([learner.critic_loss(batch) for learner, batch in maps])
        metrics["critic_grad_norm"] = self._first.critic_optimiser.minimise(tape, loss, hyperparameters.critic_lr)
        return metrics | critic_metrics

    def get_state(self) -> State:
        return super().get_state() | state_of_each("critic_memory", (x.values for x in self._learners[1:]))

    def set_state(self, state: State) -> None:
        super().set_state(state)
        restore_each("critic_memory", (x.values for x in self._learners[1:]), state)
