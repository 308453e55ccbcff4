"""The options that the recorded cases lack, on one position worked out by hand."""

import numpy as np
import pytest
from pytest import approx

from mappo_tf.envs.smac.encoding import Encoder
from mappo_tf.envs.smac.options import SmacOptions
from tests.battle.arena import Arena

ADDITIONS = [name for name in SmacOptions.__dataclass_fields__ if name.startswith("add_")]


def observe(**options):
    """Agent 0 at (16, 8) sees an enemy 5 away, but not its ally 12 away. Agent 2 is dead."""
    arena = Arena([("marine", 16, 8), ("marine", 16, 20), ("marine", 9, 16)], [("marine", 19, 12)], terrain="lane")
    arena.units.health, arena.units.last_action = (45, 9, 0, 27), (6, 1, 0, -1)
    arena[0].cooldown = 3
    encoder = Encoder(arena.simulator.scenario, SmacOptions(**options))
    observation = encoder.observe(arena.simulator.units, np.array([15])).take(0)
    assert observation.obs.shape[-1:] == encoder.spec.observation_spaces[0].shape
    return observation


def plain(**options):
    return observe(**{"state": "paper", "add_center_xy": False, "state_last_action": False, **options}).agent_state


@pytest.mark.parametrize(
    ("addition", "own", "ally", "enemy", "end"),
    [
        ("add_center_xy", [0, -8 / 28], [0, 4 / 28], [3 / 28, -4 / 28], []),
        ("add_distance_state", [0], [12 / 9], [5 / 9], []),
        ("add_xy_state", [0, 0], [0, 12 / 9], [3 / 9, 4 / 9], []),
        ("add_visible_state", [1], [0], [1], []),
        ("add_enemy_action_state", [], [], [1], []),
        ("add_move_state", [], [], [], [1, 1, 1, 1]),
        ("add_local_obs", [], [], [], [1, 1, 1, 1, 1, 5 / 9, 3 / 9, 4 / 9, 0.6, *[0] * 10, 1]),
        ("add_agent_id", [], [], [], [1, 0, 0]),
        ("state_timestep_number", [], [], [], [0.1]),
        ("state_last_action", np.eye(7)[6], np.eye(7)[1], [0] * 7, []),
    ],
)
def test_each_addition_to_the_papers_state(addition, own, ally, enemy, end):
    expected = [1, 3 / 15, *own, 0.2, 0, *ally, 0, 0, *[0] * len(own), 0.6, *enemy, *end]
    assert plain(**{addition: True})[0] == approx(expected)


def test_death_masking_leaves_a_dead_agent_only_its_id():
    assert len(ADDITIONS) == 8
    for state in (plain(**dict.fromkeys(ADDITIONS, True)), observe(state="pruned").agent_state):
        assert state[2].tolist() == [0] * (state.shape[1] - 1) + [1]


def test_without_death_masking_a_dead_agent_sees_the_living_but_has_no_viewpoint():
    assert plain(death_masking=False, add_distance_state=True)[2] == approx([1, 0.2, 0, 0.2, 0, 0, 0, 0, 0, 0.6, 0])
    pruned = observe(state="pruned", death_masking=False, add_center_xy=False, state_last_action=False).agent_state
    allies, enemy = [0, 0, 0, 0, 0.2, 1, 0, 0, 0, 0, 0, 0.2], [0, 0, 0, 0, 0, 0.6]
    assert pruned[2] == approx([*allies, *enemy, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1])


@pytest.mark.parametrize(("own", "end"), [(True, [1]), (False, [])])
def test_observations_without_health(own, end):
    expected = [1, 1, 1, 1, 1, 5 / 9, 3 / 9, 4 / 9, *[0] * 8, *end]
    assert observe(obs_all_health=False, obs_own_health=own).obs[0] == approx(expected)


def test_own_health_comes_with_all_health():
    assert np.array_equal(observe(obs_own_health=False).obs, observe().obs)


def test_the_pathing_grid_and_the_time():
    obs = observe(obs_pathing_grid=True, obs_timestep_number=True).obs
    assert obs[0, 4:12].tolist() == [1, 0, 1, 1, 1, 0, 0, 1]  # N, S, E, W, NE, SW, SE, NW; the lane starts at y = 7
    assert obs[:, -1] == approx([0.1] * 3)
    assert obs[0, -3:] == approx([1, 0, 0.1])  # own health, a column that SMAC leaves empty, and the time


def test_observations_instead_of_the_state():
    observation = observe(obs_instead_of_state=True)
    assert np.array_equal(observation.state, observation.obs.ravel())
