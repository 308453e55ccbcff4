"""Q-learning on several maps: each gradient step is on a batch from one map, and the maps take turns."""

from collections.abc import Sequence
from typing import cast

from mappo_tf.algorithms.base import Algorithm, Buffer, Clock, Learner, undeferred
from mappo_tf.algorithms.common.maps import LearnerOverMaps
from mappo_tf.algorithms.q.learner import QLearner
from mappo_tf.buffers.maps import MapReplay
from mappo_tf.buffers.replay import EpisodeReplayBuffer
from mappo_tf.buffers.rollout import Arrays


def join(algorithms: Sequence[Algorithm], **sections: object) -> tuple[Buffer, Learner]:
    replay = MapReplay([cast(EpisodeReplayBuffer, undeferred(x.buffer)) for x in algorithms])
    return replay, QOverMaps([cast(QLearner, undeferred(x.learner)) for x in algorithms])


class QOverMaps(LearnerOverMaps[QLearner]):
    """Hands each batch to the learner of its map. The maps share the target network too."""

    def update(self, indexed_batch: tuple[int, Arrays], clock: Clock) -> dict[str, float]:
        index, batch = indexed_batch
        learner = self._learners[index]
        learner.updates = self._first.updates  # the target network's schedule follows the updates on all maps
        metrics = learner.update(batch, clock)
        self._first.updates = learner.updates
        return metrics
