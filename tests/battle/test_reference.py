"""The encoding against outputs recorded from SMAC's and the MAPPO paper's own code."""

import json

import numpy as np
import pytest

from mappo_tf.envs import BattleEnv
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.records import ENGAGE, IDLE, MOVE, roster
from mappo_tf.envs.smac.encoding import Encoder
from tests.helpers import SHARED

CASES = [
    pytest.param(path.stem, case, id=f"{path.stem}-{case['name']}")
    for path in sorted(SHARED.glob("smac-reference/*.json"))
    for case in json.loads(path.read_text())["cases"]
]


def load(env, moment):
    """Put the recorded units into the simulator."""
    simulator = env._env.simulator
    templates = roster(simulator.scenario)
    for i, unit in enumerate(moment["allies"] + moment["enemies"]):
        _, owner, kind, _, x, y, health, _, shield, _, energy, cooldown = unit
        fitting = (templates["kind"] == list(unit_types()).index(kind)) & (templates["enemy"] == (owner == 2))
        simulator.units[0, i] = templates[fitting][0]
        condition = {"x": x, "y": y, "health": health, "shield": shield, "energy": energy, "cooldown": cooldown}
        for field, value in condition.items():
            simulator.units[field][0, i] = value
    if moment["last_actions"]:
        simulator.units["last_action"][0, : env.n_agents] = moment["last_actions"]


def replay(map_name, case, **options):
    """A `BattleEnv` at the case's first moment, in which the recorded physics replaces ours."""
    env = BattleEnv(map_name, **case["options"], **options)
    inner = env._env
    inner.encoder = Encoder(inner.simulator.scenario, inner.options, walkable=np.ones((32, 32), bool), extent=(32, 32))
    env.reset()
    load(env, case["before"])
    inner.steps[:] = case["before"]["steps"]
    env._observation = inner.observe().take(0)
    inner.simulator.advance = lambda *_: load(env, case["after"])
    return env


def assert_sees(env, moment):
    np.testing.assert_allclose(env.get_obs(), moment["obs"], atol=1e-5)
    np.testing.assert_allclose(env.get_state(), moment["state"], atol=1e-5)
    assert env.get_avail_actions() == moment["avail_actions"]


@pytest.mark.parametrize(("map_name", "case"), CASES)
def test_smac(map_name, case):
    env = replay(map_name, case)
    assert_sees(env, case["before"])
    reward, terminated, info = env.step(case["actions"])
    assert_sees(env, case["after"])
    assert (reward, terminated, info) == (pytest.approx(case["reward"], abs=1e-5), case["terminated"], case["info"])
    assert env.max_reward == case["max_reward"]


@pytest.mark.parametrize(("map_name", "case"), [case for case in CASES if "mappo" in case.values[1]])
def test_the_paper(map_name, case):
    env, expected = replay(map_name, case, observation="paper", state="pruned"), case["mappo"]
    _, terminated, info = env.step(case["actions"])
    np.testing.assert_allclose(env.get_obs(), expected["obs"], atol=1e-5)
    np.testing.assert_allclose(
        [env.get_state_agent(i) for i in range(env.n_agents)], expected["agent_state"], atol=1e-5
    )
    assert (terminated | ~env._observation.alive).tolist() == expected["dones"]
    assert info["battle_won"] == expected["won"]


@pytest.mark.parametrize(("map_name", "case"), [case for case in CASES if case.values[1]["name"] == "fight"])
def test_actions_become_the_same_orders(map_name, case):
    env = replay(map_name, case)
    simulator, rows = env._env.simulator, case["before"]["allies"] + case["before"]["enemies"]
    type(simulator).advance(simulator, np.array([case["actions"]]), loops=0)
    index = {row[0]: i for i, row in enumerate(rows)}
    for tag, ability, target in case["commands"]:
        unit = simulator.units[0, index[tag]]
        if ability == 16:
            assert (unit["order"], [unit["goal_x"], unit["goal_y"]]) == (MOVE, pytest.approx(target))
        elif ability == 4 or is_refused(rows[index[tag]], rows[index[target]]):
            assert unit["order"] == IDLE
        else:
            assert (unit["order"], unit["target"]) == (ENGAGE, index[target])


def is_refused(unit, target):
    """The game refuses a marauder's attack on a medivac, and healing the unhurt."""
    return (unit[2], target[2]) == ("marauder", "medivac") or (unit[2] == "medivac" and target[6] == target[7])
