"""What each script does, and opponents that users write."""

import hashlib

import numpy as np
import pytest

from examples.opponent import ranged_first
from mappo_tf import UserError, load_config
from mappo_tf.envs import make_battles
from mappo_tf.envs.battle.records import EAST, FIRST_TARGET, NO_OP, NORTH, STOP
from mappo_tf.envs.battle.scenario import EnemyOrder, Group, Scenario
from mappo_tf.envs.battle.vec_env import BattleVecEnv
from mappo_tf.envs.opponents import SCRIPTS
from tests.helpers import random_actions


class Skirmish:
    """Marines that stand still at these points, and one enemy unit at (20, 16)."""

    def __init__(self, opponent, points, enemy="marine"):
        allies = tuple(Group("marine", point) for point in points)
        scenario = Scenario(allies, (Group(enemy, (20, 16)),), enemy_order=EnemyOrder("hold"))
        self.env = BattleVecEnv(scenario, opponent=opponent)
        self.env.reset(0)
        units = self.env.simulator.units[0].view(np.recarray)
        self.agents, self.enemy = units[:-1], units[-1]

    def step(self, count=1):
        for _ in range(count):
            self.env.step(np.where(self.agents.health > 0, STOP, NO_OP)[None])
        return self

    @property
    def order(self):
        return self.env.opponent.orders()[0, 0]


def test_focus_shoots_the_weakest_in_range_and_otherwise_the_nearest():
    fight = Skirmish("focus", [(5, 16), (15.5, 16), (17, 16)])
    assert fight.order == FIRST_TARGET + 2
    fight.agents.health[:2] = 1, 40
    assert fight.order == FIRST_TARGET + 1
    assert fight.step(4).agents.health.tolist() == [1, pytest.approx(25, abs=3), 45]


def test_persistent_keeps_the_nearest_until_it_dies():
    fight = Skirmish("persistent", [(5, 16), (16, 16)]).step()
    fight.agents.x[0], fight.agents.health[0] = 19, 10
    while fight.agents.health[1] > 0:
        assert fight.order == FIRST_TARGET + 1
        fight.step()
    assert fight.agents.health[0] == 10
    assert fight.order == FIRST_TARGET


@pytest.mark.parametrize(
    ("health", "since_hit", "order"), [(45, 0, FIRST_TARGET), (12, 0, EAST), (12, 30, FIRST_TARGET)]
)
def test_retreat_steps_back_only_when_hurt_and_under_fire(health, since_hit, order):
    fight = Skirmish("retreat", [(16, 16)])
    fight.enemy.health, fight.enemy.since_hit = health, since_hit
    assert fight.order == order
    assert (fight.step().enemy.x > 20.5) == (order == EAST)


@pytest.mark.parametrize("script", SCRIPTS[1:])
def test_a_script_seeks_the_agents_out_and_heals_its_own(script):
    assert Skirmish(script, [(4, 4)], "zealot").step(18).agents.health[0] < 45
    env = make_battles("3m1v", opponent=script, seed=0)
    env.reset()
    enemies = env.simulator.units[0, 4:].view(np.recarray)
    patient = np.flatnonzero(enemies.heal_rate == 0)[0]
    enemies.health[patient] = 30
    env.step(np.full((1, 4), STOP))
    assert enemies.health[patient] > 32


def test_mixed_draws_one_for_each_battle_and_leaves_the_default_to_the_built_in_ai():
    env = make_battles("3m", 400, opponent="mixed", seed=0)
    env.reset()
    first = env.opponent.playing.copy()
    assert np.bincount(first) == pytest.approx([100] * 4, abs=25)
    assert (env.simulator.units["built_in_ai"][:, 3:] == (first == 0)[:, None]).all()
    env.restart(np.arange(400) < 200)
    assert (env.opponent.playing != first)[:200].mean() == pytest.approx(0.75, abs=0.1)
    assert (env.opponent.playing == first)[200:].all()
    left_out = make_battles("3m", 100, opponent="Focus + default", seed=0)
    left_out.reset()
    assert set(left_out.opponent.playing) == {0, 1}


def test_a_function_sees_both_sides_and_gives_smacs_actions():
    seen = []

    def northwards(own, foes, noise):
        seen.append((own.copy(), foes.copy(), noise))
        own.health[:] = 0  # its copy
        return np.full(own.shape, NORTH)

    fight = Skirmish(northwards, [(10, 16), (12, 16)], "stalker").step(2)
    own, foes, noise = seen[1]
    assert (own.type.tolist(), foes.x.tolist(), own.last_action.tolist()) == ([["stalker"]], [[10, 12]], [[NORTH]])
    assert noise.shape == (1, 1)
    assert noise != seen[0][2]
    assert fight.enemy.y > 18


def test_the_example_goes_for_the_stalkers():
    env = make_battles("2s3z", opponent=ranged_first, seed=0)
    env.reset()
    assert set(env.opponent.orders()[0]) <= {FIRST_TARGET, FIRST_TARGET + 1}


@pytest.mark.parametrize(
    ("actions", "message"),
    [([[1.0]], "whole number for each unit"), ([1], r"\[1, 1\]"), ([[8]], "action 8. Use 0 to 7")],
)
def test_a_functions_wrong_actions_are_refused(actions, message):
    with pytest.raises(UserError, match=message):
        Skirmish(lambda *_: actions, [(10, 16), (12, 16)]).step()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opponent": "focus+retret"}, "Did you mean retreat"),
        ({"opponent": "self", "map": "5m_vs_6m"}, "both sides are alike"),
        ({"opponent": "self", "map": "3m,3s_vs_3z"}, "on 3s_vs_3z they are not"),
        ({"opponent": "focus", "self_play": {"pool": 2}}, "Use --opponent self"),
        *(({"opponent": "mixed", "env": env}, f"opponent does not apply to --env {env}") for env in ("smac", "smacv2")),
    ],
)
def test_an_opponent_that_cannot_play_is_refused_by_name(settings, message):
    with pytest.raises(UserError, match=message):
        load_config(**settings)


@pytest.mark.parametrize(
    ("name", "expected"), [("MMM2", "f971bf77"), ("1c3s5z", "55cb7585"), ("zerg_5_vs_5", "2e0c552a")]
)
def test_the_default_enemy_plays_as_version_2_of_the_rules_has_it(name, expected):
    """The digests are of whole numbers, which a processor's last bit of rounding hardly ever changes."""
    env, random, digest = make_battles(name, 4, seed=0), np.random.default_rng(0), hashlib.sha256()
    seen = env.reset()
    for _ in range(60):
        seen = env.step(random_actions(random, seen.action_mask)).observation
        digest.update(env.simulator.units["target"].tobytes())
    assert digest.hexdigest()[:8] == expected
