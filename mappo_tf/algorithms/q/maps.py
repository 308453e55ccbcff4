"""Q-learning on several maps, which take turns to give a gradient step its batch."""

from collections.abc import Sequence
from typing import cast

from mappo_tf.algorithms.base import Algorithm, Buffer, Clock, Learner, undeferred
from mappo_tf.algorithms.q.learner import QLearner
from mappo_tf.buffers.maps import MapReplay
from mappo_tf.buffers.replay import EpisodeReplayBuffer
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.state import State


def join(algorithms: Sequence[Algorithm], **sections: object) -> tuple[Buffer, Learner]:
    replay = MapReplay([cast(EpisodeReplayBuffer, undeferred(x.buffer)) for x in algorithms])
    return replay, QOverMaps([cast(QLearner, undeferred(x.learner)) for x in algorithms])


class QOverMaps:
    """The maps' learners all have the same weights, target network and optimiser. The first saves these."""

    def __init__(self, learners: Sequence[QLearner]) -> None:
        self._learners = learners
        self._first = learners[0]

    @property
    def updates(self) -> int:
        return self._first.updates

    def update(self, numbered: tuple[int, Arrays], clock: Clock) -> dict[str, float]:
        k, batch = numbered
        learner = self._learners[k]
        learner.updates = self._first.updates
        metrics = learner.update(batch, clock)
        self._first.updates = learner.updates
        return metrics

    def get_state(self) -> State:
        return self._first.get_state()

    def set_state(self, state: State) -> None:
        self._first.set_state(state)
