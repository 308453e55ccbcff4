import numba
import numpy as np
import pytest

from mappo_tf.envs.battle.neighbours import LIVING, STANDING, empty_positions, find_neighbours, track
from mappo_tf.envs.battle.records import UNIT


@numba.njit
def neighbours(units, among, i, reach):
    positions, found = empty_positions(len(units)), np.zeros(len(units), np.uint16)
    for j in range(len(units)):
        track(positions, j, units[j])
    return found[: find_neighbours(units, positions, among, i, np.float32(reach), found)]


@pytest.mark.parametrize("count", [1, 8, 9, 64, 65, 200])
@pytest.mark.parametrize("among", [LIVING, STANDING])
def test_the_search_agrees_with_measuring_every_pair(count, among):
    random, units = np.random.default_rng(count), np.zeros(count, UNIT)
    units["x"], units["y"], units["radius"] = random.random((3, count)) * [[8], [8], [1]]
    units["health"], units["moving"] = random.random((2, count)) < [[0.8], [0.5]]
    wanted = (units["health"] > 0) & ~(units["moving"] & (among == STANDING))
    for i, unit in enumerate(units):
        gaps = np.hypot(units["x"] - unit["x"], units["y"] - unit["y"]) - units["radius"] - unit["radius"]
        expected = np.flatnonzero(wanted & (gaps <= 1.5) & (np.arange(count) != i))
        assert neighbours(units, among, i, 1.5).tolist() == expected.tolist()
