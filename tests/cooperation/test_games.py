import itertools

import numpy as np
import pytest

from mappo_tf import load_config
from mappo_tf.envs.registry import make_env
from mappo_tf.envs.small import GAMES, rules_of
from tests.own.contract import play

STAY, DOWN, LEFT, UP, RIGHT = range(5)


def mine(agents, sites):
    """The first site is the mine."""
    env = make_env(load_config(env="gold-miner").environment, 1)
    env.reset(0)
    env.arrays["agents"][0], env.arrays["sites"][0] = agents, sites
    return env


def test_a_mine_costs_eight_steps_and_pays_once_and_a_pile_pays_for_eight():
    env = mine([(0, 1), (4, 4), (7, 8)], [(0, 0), (4, 4), (6, 6)])
    steps = [env.step(np.array([[LEFT, STAY, RIGHT]])) for _ in range(25)]
    rewards = np.array([step.reward[0] for step in steps]) + 0.2
    np.testing.assert_allclose(rewards.T, [[-1] * 8 + [20] + [0] * 16, [0.3] * 8 + [0] * 17, [0] * 25], atol=1e-6)
    assert [step.terminated[0] for step in steps] == [False] * 24 + [True]
    expected = {"return/agent_0": 7, "return/agent_1": -2.6, "return/agent_2": -5, "gold_rate": 1 / 3}
    assert {name: steps[-1].episodes[0][name] for name in expected} == pytest.approx(expected)


def test_play_ends_when_all_have_been_paid():
    env = mine([(0, 0), (0, 1), (2, 0)], [(0, 0), (4, 4), (6, 6)])
    assert [env.step(np.array([[STAY, LEFT, UP]])).terminated[0] for _ in range(10)] == [False] * 9 + [True]


def test_a_miner_sees_three_rows_by_five_columns():
    env = mine([(3, 4), (4, 6), (5, 4)], [(2, 2), (3, 5), (3, 7)])
    obs = env.step(np.zeros((1, 3), int)).observation.obs[0, 0]
    view = np.zeros((3, 5, 3))
    view[1, 2, 0] = view[2, 4, 0] = 1 / 3
    view[0, 0, 1] = view[1, 3, 2] = 1
    np.testing.assert_allclose(obs, [3 / 7, 4 / 8, 1 / 25, *view.ravel()], rtol=1e-6)


def test_random_play_earns_0_672_in_the_lever_game():
    env = make_env(load_config(env="Lever_Game").environment, 500)
    steps = play(env, env.reset(0), 8)
    assert np.mean([step.reward for step in steps]) == pytest.approx(1 - 0.8**5, abs=0.01)
    assert all((step.observation.state.sum(axis=1) == 5).all() for step in steps)


def test_a_silent_team_that_gives_each_lever_a_fifth_of_the_identities_earns_0_674():
    env = make_env(load_config(env="lever").environment, 5**5)
    env.reset(0)
    pulls = np.array(list(itertools.product(range(5), repeat=5)))
    ways = [np.prod([100 - (row[:i] == lever).sum() for i, lever in enumerate(row)]) for row in pulls]
    assert np.average(env.move(pulls)[0][:, 0], weights=ways) == pytest.approx(0.674, abs=5e-4)


def test_no_silent_team_earns_more_than_0_8_in_the_small_lever_game():
    env = make_env(load_config(env="lever", env_args={"levers": 3, "identities": 6}).environment, 20)
    env.reset(0)
    teams = np.array(list(itertools.combinations(range(6), 3)))
    tables = itertools.product(range(3), repeat=6)
    assert max(env.move(np.array(table)[teams])[0].mean() for table in tables) == pytest.approx(0.8)


@pytest.mark.parametrize("name", GAMES)
def test_an_environment_depends_on_its_index_and_not_on_its_batch(name):
    together, alone = (GAMES[name](rules_of(name, {}), indices) for indices in (range(3), range(2, 3)))
    seen = [[env.reset(1).obs[-1]] for env in (together, alone)]
    for env, observation_rows in zip((together, alone), seen, strict=True):
        observation_rows += [
            env.step(np.ones((env.size, env.spec.n_agents), int)).observation.obs[-1] for _ in range(30)
        ]
    assert np.array_equal(*seen)
