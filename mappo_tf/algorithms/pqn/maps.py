"""PQN on several maps: each gradient step takes a minibatch from every map, and minimises the mean of their losses."""

from collections.abc import Sequence
from typing import cast

import tensorflow as tf

from mappo_tf.algorithms.base import Algorithm, Buffer, Clock, Learner, undeferred
from mappo_tf.algorithms.common.losses import mean_of_each
from mappo_tf.algorithms.pqn.learner import PQNLearner, Sequences
from mappo_tf.buffers.maps import MapRollouts
from mappo_tf.buffers.rollout import RolloutBuffer
from mappo_tf.core.state import State
from mappo_tf.networks.agent import Tensors


def join(algorithms: Sequence[Algorithm], **sections: object) -> tuple[Buffer, Learner]:
    return RolloutBuffer(), PQNOverMaps([cast(PQNLearner, undeferred(x.learner)) for x in algorithms])


class PQNOverMaps:
    """Each map's learner makes its batch and its loss. They share their weights, and the first takes the steps."""

    def __init__(self, learners: Sequence[PQNLearner]) -> None:
        self._learners = learners
        self._first = learners[0]
        self.driver = self._first.make_driver(self.train_step)

    @property
    def updates(self) -> int:
        return self._first.updates

    def update(self, rollouts: MapRollouts, clock: Clock) -> dict[str, float]:
        batches = list(map(PQNLearner.to_sequences, self._learners, rollouts.by_map.values()))
        return self._first.train(self.driver, batches, clock)

    def train_step(self, batches: Sequence[Sequences], lr: float) -> Tensors:
        with tf.GradientTape() as tape:
            losses, metrics = zip(*map(PQNLearner.loss, self._learners, batches), strict=True)
            loss = tf.reduce_mean(losses)
        return mean_of_each(metrics) | {"critic_grad_norm": self._first.optimiser.minimise(tape, loss, lr)}

    def get_state(self) -> State:
        return self._first.get_state()

    def set_state(self, state: State) -> None:
        self._first.set_state(state)
