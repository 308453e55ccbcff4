"""The enemy's side as a team of agents."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from mappo_tf import UserError
from mappo_tf.envs import make_battles, parallel_env
from mappo_tf.envs.battle.factory import battles_for
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.battle.records import EAST, FIRST_TARGET, NORTH
from mappo_tf.runtime.evaluator import play
from tests.helpers import random_actions


class Rusher:
    """Walks east, and shoots the first target in range. It reads only the mask, as either side has it."""

    def act(self, observation, first=None, noise=None):
        preference = np.zeros(observation.action_mask.shape[-1])
        preference[EAST], preference[FIRST_TARGET:] = 1, 2
        return np.where(observation.action_mask, preference, -1).argmax(axis=-1)

    def exploit(self, observation, first, memory):
        return self.act(observation), memory, {}

    def initial_memory(self, size):
        return {}


@pytest.mark.parametrize("name", ["3m", "2s3z", "MMM", "2h2b"])
def test_on_an_even_map_both_sides_see_the_same_while_they_do_the_same(name):
    env, random = battles_for(name, 2, "self", seed=0), np.random.default_rng(0)
    ours = env.reset()
    for _ in range(4):
        theirs = env.opponent.observe()
        np.testing.assert_allclose(theirs.obs, ours.obs, atol=0.1)
        np.testing.assert_allclose(theirs.state, ours.state, atol=0.1)
        actions = np.full(ours.alive.shape, random.choice([NORTH, EAST]))
        env.play(actions, env.opponent.orders_for(actions))
        ours = env.observe()
    assert np.ptp(ours.obs) > 1


@pytest.mark.parametrize(("name", "exchanged"), [("5m_vs_6m", "6m_vs_5m"), ("2s_vs_1m1r1v", "1m1r1v_vs_2s")])
def test_on_an_uneven_map_the_enemy_starts_as_on_the_map_with_the_sides_exchanged(name, exchanged):
    env = battles_for(name, 1, "self", seed=0)
    env.reset()
    theirs, expected = env.opponent.observe(), make_battles(exchanged, seed=0).reset()
    np.testing.assert_allclose(theirs.obs, expected.obs, atol=2e-3)
    assert (theirs.action_mask == expected.action_mask).all()


@pytest.mark.parametrize("name", [*built_in_maps(), "terran_4_vs_6", "2-3"])
def test_every_map_can_be_played_from_both_sides(name):
    env, random = battles_for(name, 2, "self", seed=0), np.random.default_rng(0)
    seen = env.reset()
    start = env.simulator.units.copy()
    for _ in range(3):
        theirs = random_actions(random, env.opponent.observe().action_mask)
        env.play(random_actions(random, seen.action_mask), env.opponent.orders_for(theirs))
        seen = env.observe()
    units = env.simulator.units
    assert not units["built_in_ai"].any()
    assert (units["x"] != start["x"])[units["enemy"]].any() == (name != "2s_vs_1sc")


@pytest.mark.parametrize("name", ["3m", "2s3z", "2c2z", "4-5m", pytest.param("MMM", marks=pytest.mark.slow)])
def test_one_policy_on_both_sides_wins_half_of_the_decided_battles(name):
    env = battles_for(name, 525, "self")
    env.opponent.player = Rusher()
    episodes = play(env, Rusher(), 2100, seed=0)
    decided = [x["win_rate"] for x in episodes if not x["timeout_rate"] and x["dead_allies"] != x["dead_enemies"]]
    assert len(decided) >= 2000
    assert np.mean(decided) == pytest.approx(0.5, abs=0.03)


@pytest.mark.filterwarnings("ignore:An agent chose")
def test_parallel_env_has_both_teams_each_with_its_own_reward():
    env = parallel_env("2m_vs_5m", both_teams=True, seed=0)
    parallel_api_test(env, num_cycles=30)
    assert env.teams == (["marine_0", "marine_1"], [f"enemy_marine_{k}" for k in range(5)])
    seen, _ = env.reset(seed=1)
    returns = dict.fromkeys(env.agents, 0.0)
    while env.agents:
        masks = {name: x["action_mask"] for name, x in seen.items()}
        actions = {
            name: FIRST_TARGET + x[FIRST_TARGET:].argmax() if x[FIRST_TARGET:].any() else EAST
            for name, x in masks.items()
        }
        seen, rewards, terminated, _, infos = env.step(actions)
        returns = {name: returns[name] + rewards[name] for name in returns}
    assert all(terminated.values())
    assert (infos["marine_0"]["battle_won"], infos["enemy_marine_0"]["battle_won"]) == (False, True)
    assert returns["enemy_marine_4"] == pytest.approx(20)
    assert 0 < returns["marine_0"] < 5


@pytest.mark.parametrize("both_teams", [False, True])
def test_the_state_before_the_first_reset_is_refused_with_the_remedy(both_teams):
    with pytest.raises(UserError, match="Call reset"):
        parallel_env("3m", both_teams=both_teams).state()


def test_the_front_ends_take_a_script_but_no_run():
    assert parallel_env("3m", opponent="focus").battle._env.opponent
    with pytest.raises(UserError, match="both_teams=True"):
        make_battles("3m", opponent="self")
    with pytest.raises(UserError, match="opponent does not apply"):
        parallel_env("3m", both_teams=True, opponent="focus")
