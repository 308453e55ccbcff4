"""How self-play's rating scores the end of a battle."""

from types import SimpleNamespace

import numpy as np
import pytest

from mappo_tf.core.state import Stateless
from mappo_tf.runtime.self_play import Pool


@pytest.mark.parametrize(
    ("alive", "dead_enemies", "outcome", "rating"),
    [
        pytest.param([1, 0, 0], 3, {"win_rate": 1}, 1, id="a win"),
        pytest.param([1, 0, 1], 0, {"timeout_rate": 1}, 0, id="a time-out"),
        pytest.param([0, 0, 0], 3, {}, 0, id="all are dead"),
        pytest.param([0, 0, 0], 2, {}, -1, id="a loss"),
        pytest.param([0, 0, 1], 2, {}, -1, id="only a medivac is left"),
    ],
)
def test_the_first_battle_moves_the_rating_by_its_result(alive, dead_enemies, outcome, rating):
    """Each side has two marines and a medivac. Between equals, the change is 2 * (score - 0.5)."""
    episode = {"win_rate": 0, "timeout_rate": 0, "dead_allies": alive.count(0), "dead_enemies": dead_enemies} | outcome
    ended = np.ones((1, 1), bool)
    final = SimpleNamespace(alive=np.array([alive], bool))
    pool = Pool(SimpleNamespace(weights=Stateless(), briefing=Stateless()), make_player=None, size=1, interval=100)
    pool.update(SimpleNamespace(done=ended, final=final, episodes=[episode], steps=1))
    assert pool.rating == rating
