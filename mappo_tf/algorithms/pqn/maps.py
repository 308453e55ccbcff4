"""PQN on several maps: each gradient step takes a minibatch from every map, and minimises the mean of their losses."""

from collections.abc import Sequence
from typing import cast

import tensorflow as tf

from mappo_tf.algorithms.base import Algorithm, Buffer, Clock, Learner, undeferred
from mappo_tf.algorithms.common.maps import LearnerOverMaps, mean_over_maps
from mappo_tf.algorithms.pqn.learner import PQNLearner, Sequences
from mappo_tf.buffers.maps import MapRollouts
from mappo_tf.buffers.rollout import RolloutBuffer
from mappo_tf.networks.agent import Tensors


def join(algorithms: Sequence[Algorithm], **sections: object) -> tuple[Buffer, Learner]:
    return RolloutBuffer(), PQNOverMaps([cast(PQNLearner, undeferred(x.learner)) for x in algorithms])


class PQNOverMaps(LearnerOverMaps[PQNLearner]):
    """Each map's learner makes its batch and its loss. The first map's learner takes the gradient steps."""

    def __init__(self, learners: Sequence[PQNLearner]) -> None:
        super().__init__(learners)
        self.driver = self._first.make_driver(self.train_step)

    def update(self, rollouts: MapRollouts, clock: Clock) -> dict[str, float]:
        batches = list(map(PQNLearner.to_sequences, self._learners, rollouts.by_map.values()))
        return self._first.train(self.driver, batches, clock)

    def train_step(self, batches: Sequence[Sequences], lr: float) -> Tensors:
        with tf.GradientTape() as tape:
            loss, metrics = mean_over_maps(list(map(PQNLearner.loss, self._learners, batches)))
        return metrics | {"critic_grad_norm": self._first.optimiser.minimise(tape, loss, lr)}
