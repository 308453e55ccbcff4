"""PPO on several maps: each gradient step takes a minibatch from every map, and minimises the mean of their losses."""

from collections.abc import Sequence
from typing import cast

import tensorflow as tf

from mappo_tf.algorithms.base import Algorithm, Buffer, Clock, Learner, check_finite, undeferred
from mappo_tf.algorithms.common.losses import mean_of_each
from mappo_tf.algorithms.minibatches import MinibatchDriver
from mappo_tf.algorithms.ppo.learner import Batch, Hyperparameters, PPOLearner
from mappo_tf.algorithms.ppo.settings import PPOConfig
from mappo_tf.buffers.maps import MapRollouts
from mappo_tf.buffers.rollout import RolloutBuffer
from mappo_tf.core.state import State, restore_each, state_of_each
from mappo_tf.networks.agent import Tensors


def join(algorithms: Sequence[Algorithm], *, ppo: PPOConfig) -> tuple[Buffer, Learner]:
    return RolloutBuffer(), PPOOverMaps([cast(PPOLearner, undeferred(x.learner)) for x in algorithms], ppo)


class PPOOverMaps:
    """Each map's learner makes its batch and its losses, so a map's advantages are standardised on their own.

    They all have the same weights, optimisers and value normalisation. The first counts the updates and saves these.
    """

    def __init__(self, learners: Sequence[PPOLearner], config: PPOConfig) -> None:
        self._learners = learners
        self._first = learners[0]
        self.driver = MinibatchDriver(self.train_step, config.epochs, config.minibatches, self._first.xla)

    @property
    def updates(self) -> int:
        return self._first.updates

    def update(self, rollouts: MapRollouts, clock: Clock) -> dict[str, float]:
        batches, of_maps = zip(*map(PPOLearner.to_batch, self._learners, rollouts.by_map.values()), strict=True)
        began = Clock(clock.steps - rollouts.steps, clock.episodes - len(rollouts.episodes))
        hyperparameters = self._first.hyperparameters(began)

        metrics = self.driver.run(batches, hyperparameters, self._first.minibatch_stream())
        self._first.updates += self.driver.steps_per_update
        metrics |= {name: sum(each[name] for each in of_maps) / len(of_maps) for name in of_maps[0]}
        return check_finite(metrics | {"learning_rate": hyperparameters.actor_lr})

    def train_step(self, batches: Sequence[Batch], hyperparameters: Hyperparameters) -> Tensors:
        maps = list(zip(self._learners, batches, strict=True))
        for learner, batch in maps:
            learner.update_value_norms(batch)

        with tf.GradientTape() as tape:
            losses, of_actor = zip(
                *(x.actor_loss(batch, hyperparameters.entropy_weight) for x, batch in maps), strict=True
            )
            loss = tf.reduce_mean(losses)
        actor_norm = self._first.actor_optimiser.minimise(tape, loss, hyperparameters.actor_lr)

        with tf.GradientTape() as tape:
            losses, of_critic = zip(*(learner.critic_loss(batch) for learner, batch in maps), strict=True)
            loss = tf.reduce_mean(losses)
        critic_norm = self._first.critic_optimiser.minimise(tape, loss, hyperparameters.critic_lr)

        norms = {"actor_grad_norm": actor_norm, "critic_grad_norm": critic_norm}
        return mean_of_each(of_actor) | mean_of_each(of_critic) | norms

    def get_state(self) -> State:
        return self._first.get_state() | state_of_each("critic_memory", (x.values for x in self._learners[1:]))

    def set_state(self, state: State) -> None:
        self._first.set_state(state)
        restore_each("critic_memory", (x.values for x in self._learners[1:]), state)
