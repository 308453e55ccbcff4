"""What the learners on several maps share."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import tensorflow as tf

from mappo_tf.algorithms.common.losses import mean_of_each
from mappo_tf.algorithms.common.state import LearnerState
from mappo_tf.core.state import State
from mappo_tf.networks.agent import Tensors

MapLearner = TypeVar("MapLearner", bound=LearnerState)


class LearnerOverMaps(Generic[MapLearner]):
    """Holds a learner for each map. A subclass gives the `update`.

    The learners share their weights and optimisers, so the first one counts the updates and saves the state of all.
    """

    def __init__(self, learners: Sequence[MapLearner]) -> None:
        self._learners = learners
        self._first = learners[0]

    @property
    def updates(self) -> int:
        return self._first.updates

    def get_state(self) -> State:
        return self._first.get_state()

    def set_state(self, state: State) -> None:
        self._first.set_state(state)


def mean_over_maps(results: Sequence[tuple[tf.Tensor, Tensors]]) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """The mean loss and the mean of each metric, from each map's loss and metrics."""
    losses, metrics = zip(*results, strict=True)
    return tf.reduce_mean(losses), mean_of_each(metrics)
