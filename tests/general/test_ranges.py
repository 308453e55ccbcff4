"""Ranges of line-ups."""

from collections import Counter

import numpy as np
import pytest

from mappo_tf import UserError, load_config
from mappo_tf.envs import make_battles
from mappo_tf.envs.battle.maps import find_map
from mappo_tf.envs.battle.range_draws import TeamDraw
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.battle.vec_env import BattleVecEnv
from tests.helpers import random_actions


def draws(scenario, count=600):
    draw, random = TeamDraw(scenario), np.random.default_rng(0)
    return [draw(random) for _ in range(count)]


def test_a_range_has_every_size_and_mix_against_a_copy_of_itself():
    drawn = draws(find_map("2-4s+z")[1])
    assert all(allies == enemies for allies, enemies in drawn)
    found = {(allies["stalker"], allies["zealot"]) for allies, _ in drawn}
    assert found == {(stalkers, size - stalkers) for size in (2, 3, 4) for stalkers in range(size + 1)}
    assert min(Counter(allies.total() for allies, _ in drawn).values()) > 160


def test_what_is_kept_out_is_never_drawn():
    types = ("marine", "marauder", "medivac")
    scenario = LineUpRange(
        (3, 5), types, never_together=(("marine", "medivac"),), extra_enemies=0.3, other_enemies=0.3, smac_maps=False
    )
    drawn = draws(scenario, 2000)
    families = {frozenset(team) for teams in drawn for team in teams}
    assert families == set(map(frozenset, [types[:1], types[1:2], types[:2], types[1:]]))
    marines = {(allies.total(), enemies.total()) for allies, enemies in drawn if {*allies, *enemies} == {"marine"}}
    assert {(4, 4), (5, 5), (4, 5), (5, 7)} <= marines
    assert not marines & {(3, 3), (5, 6)}
    assert max(enemies.total() for _, enemies in drawn) <= scenario.n_enemies


@pytest.mark.parametrize("sizes", [(1, 1), (1, 100), (2, 40), (3, 6), (5, 9), (7, 30)])
def test_the_parts_of_a_range_have_each_size_once_and_few_empty_slots(sizes):
    parts = [part.sizes for part in LineUpRange(sizes).split()]
    assert [size for low, high in parts for size in range(low, high + 1)] == list(range(sizes[0], sizes[1] + 1))
    assert all(high <= 2 * low for low, high in parts)


def test_a_drawn_battle_starts_and_pays_as_its_line_up_does():
    env = make_battles("3-5m", 24, seed=0, heuristic_ai=True, reward_only_positive=True)
    seen = env.reset()
    sizes = seen.acting.sum(axis=1)
    assert set(sizes) == {3, 4, 5}
    assert (seen.alive == seen.acting).all()
    for b, size in enumerate(sizes):
        fixed = make_battles(f"{size}m", seed=0)
        fixed.reset()
        for axis in "xy":
            assert (env.simulator.units[axis][b, :size] == fixed.simulator.units[axis][0, :size]).all()
    results = {}
    while len(results) < env.size:
        results = env.step(np.zeros((env.size, 5), int)).episodes | results
    wins = [b for b, episode in results.items() if episode["win_rate"]]
    assert len({sizes[b] for b in wins}) > 1
    for b in wins:
        assert results[b]["return"] == pytest.approx(20)
        assert results[b]["dead_enemies"] == sizes[b] > results[b]["dead_allies"]


def test_a_battle_depends_on_its_own_seed_and_place_alone():
    scenario = LineUpRange((2, 4), other_enemies=0.5)
    batch, alone = BattleVecEnv(scenario, size=3), BattleVecEnv(scenario, start=2)
    seen, random, ends = batch.reset(5), np.random.default_rng(0), 0
    alone.reset(5)
    while ends < 3:
        actions = random_actions(random, seen.action_mask)
        seen, step = batch.step(actions).observation, alone.step(actions[2:])
        assert (seen.obs[2:] == step.observation.obs).all()
        ends += step.done[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sizes: [5, 2]", "smaller first"),
        ("sizes: [2, 500]", "1 to 100"),
        ("sizes: [2, 3]\ntypes: [medivac]", "armed unit"),
        ("sizes: [2, 3]\ntypes: [marines]", "Did you mean marine"),
        ("sizes: [2, 3]\nnever_together: [[zealot, stlker]]", "Did you mean stalker"),
    ],
)
def test_a_wrong_range_is_refused(text, message, tmp_path):
    (tmp_path / "mix.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(map=tmp_path / "mix.yaml")
