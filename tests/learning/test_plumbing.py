"""The collector and the evaluator, with games that count and an actor that only counts too."""

import numpy as np
import pytest

from mappo_tf.algorithms.base import Clock, Decision
from mappo_tf.core.streams import Streams, stream_states
from mappo_tf.runtime.collector import Collector
from mappo_tf.runtime.evaluator import FirstLegalActor, play
from tests.learning.games import Game, Timer


class Counter(FirstLegalActor):
    """Remembers how many steps of the episode it has taken, and acts on their parity."""

    def initial_memory(self, size):
        return {"count": np.full(size, 99)}

    def exploit(self, observation, first, memory):
        count = np.where(first, 0, memory["count"])
        return Decision(count[:, None] % 2, {"count": count + 1}, {"seen": observation.obs[:, 0].argmax(-1)})


class PaidForAction(Timer):
    def reward(self, actions):
        return 10 * self.time + actions[:, 0]


def test_a_rollout_lines_up_and_carries_on_where_the_last_one_stopped():
    env = PaidForAction(1)
    collector = Collector(env, env.reset(0), Counter(), seed=0)
    collector.collect(2, Clock(0, 0))
    rollout = collector.collect(5, Clock(2, 0))
    assert rollout.observation.obs.argmax(-1).ravel().tolist() == [2, 0, 1, 2, 0, 1]
    assert rollout.first.ravel().tolist() == [False, True, False, False, True, False]
    assert rollout.memory["count"].ravel().tolist() == [2, 3, 1, 2, 3, 1]
    assert rollout.extras["seen"].ravel().tolist() == [2, 0, 1, 2, 0]
    assert rollout.action.ravel().tolist() == [0, 0, 1, 0, 0]
    assert rollout.reward.ravel().tolist() == [20, 0, 11, 20, 0]
    assert rollout.terminated.ravel().tolist() == [True, False, False, True, False]
    assert rollout.final.obs.argmax(-1).ravel().tolist() == [3, 3]
    assert [episode["return"] for episode in rollout.episodes] == [31, 31]


@pytest.mark.parametrize(("episodes", "lengths"), [(2, [1, 10]), (3, [1, 10, 4]), (7, [1, 10, 4, 1, 10, 4, 1])])
def test_evaluation_plays_exactly_its_episodes_and_does_not_favour_short_ones(episodes, lengths):
    env = type("Uneven", (Game,), {"length": np.array([1, 10, 4])})(3)
    assert [episode["episode_length"] for episode in play(env, Counter(), episodes, seed=0)] == lengths


def test_an_environments_exploration_depends_on_its_own_index_alone():
    together = Streams(stream_states(7, "exploration", range(4)))
    alone = Streams(stream_states(7, "exploration", [2]))
    draws = np.stack([together.uniform(50, 5) for _ in range(20)])
    assert np.array_equal(draws[:, 2], np.stack([alone.uniform(50, 5)[0] for _ in range(20)]))
    assert 0 < draws.min() < draws.max() < 1
    assert np.histogram(draws, 4, (0, 1))[0] / draws.size == pytest.approx([0.25] * 4, abs=0.01)
    assert len(np.unique(draws)) > 0.99 * draws.size
