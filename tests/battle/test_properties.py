"""What holds on every map, under seeded random play."""

import numpy as np
import pytest

from mappo_tf.envs.battle import threads
from mappo_tf.envs.battle.maps import built_in_maps, find_map
from mappo_tf.envs.battle.records import NO_OP
from mappo_tf.envs.battle.terrain import passable_cells
from mappo_tf.envs.battle.vec_env import BattleVecEnv
from mappo_tf.envs.smac.options import SmacOptions
from tests.helpers import random_actions, train

SIZES = {
    "3m": (3, 3, 60, 30, 48),
    "8m": (8, 8, 120, 80, 168),
    "25m": (25, 25, 150, 250, 950),
    "5m_vs_6m": (5, 6, 70, 55, 98),
    "8m_vs_9m": (8, 9, 120, 85, 179),
    "10m_vs_11m": (10, 11, 150, 105, 243),
    "27m_vs_30m": (27, 30, 180, 285, 1170),
    "MMM": (10, 10, 150, 160, 290),
    "MMM2": (10, 12, 180, 176, 322),
    "2s3z": (5, 5, 120, 80, 120),
    "3s5z": (8, 8, 150, 128, 216),
    "3s5z_vs_3s6z": (8, 9, 170, 136, 230),
    "3s_vs_3z": (3, 3, 150, 36, 54),
    "3s_vs_4z": (3, 4, 200, 42, 61),
    "3s_vs_5z": (3, 5, 250, 48, 68),
    "1c3s5z": (9, 9, 180, 162, 270),
    "2m_vs_1z": (2, 1, 150, 16, 26),
    "corridor": (6, 24, 400, 156, 282),
    "6h_vs_8z": (6, 8, 150, 78, 140),
    "2s_vs_1sc": (2, 1, 300, 17, 27),
    "so_many_baneling": (7, 32, 100, 202, 397),
    "bane_vs_bane": (24, 24, 200, 336, 984),
    "2c_vs_64zg": (2, 64, 400, 332, 342),
}
"""Agents, enemies, time limit, and the widths of the observation and the state, as in SMAC."""

EVERY_UNIT = "2m2r3v1s1z2c2zg2b1h1sc_vs_1m1r2v1s1z2c2zg2b1h1sc"


def test_the_maps_have_smacs_sizes():
    def sizes(scenario):
        encoder = BattleVecEnv(scenario).encoder
        return scenario.n_agents, scenario.n_enemies, scenario.limit, encoder.obs_size, encoder.spec.state_size

    assert {name: sizes(scenario) for name, scenario in built_in_maps().items()} == SIZES


@pytest.mark.parametrize("name", [*SIZES, EVERY_UNIT])
def test_random_play_keeps_the_rules(name):
    scenario, random = find_map(name)[1], np.random.default_rng(0)
    env, passable = BattleVecEnv(scenario, SmacOptions(state="pruned"), size=4), passable_cells(scenario.rows)
    observation, episodes = env.reset(0), 0
    for _ in range(scenario.limit):
        step = env.step(random_actions(random, observation.action_mask))
        observation, units, episodes = step.observation, env.simulator.units, episodes + len(step.episodes)
        assert all(np.isfinite(array).all() for array in (*observation, step.reward, units["x"], units["y"]))
        assert passable[units["movement"], units["x"].astype(int), units["y"].astype(int)].all()
        assert 2 <= min(units["x"].min(), units["y"].min()) <= max(units["x"].max(), units["y"].max()) <= 30
        for field in ("health", "shield", "energy"):
            assert ((units[field] >= 0) & (units[field] <= units[f"max_{field}"])).all()
        assert np.array_equal(observation.action_mask[..., 1:].any(-1), observation.alive)
        assert np.array_equal(observation.action_mask[..., NO_OP], ~observation.alive)
        assert env.simulator.battles["hits"].max() <= env.simulator.hits.shape[1]
    assert episodes >= 4


def history(env, watched, neighbours_seed):
    """All that one battle of a batch shows over 70 steps, whatever the others do."""
    own, others = np.random.default_rng(0), np.random.default_rng(neighbours_seed)
    observation, seen = env.reset(5), []
    for _ in range(70):
        actions = random_actions(others, observation.action_mask)
        actions[watched] = random_actions(own, observation.action_mask[watched])
        step = env.step(actions)
        observation = step.observation
        seen.append((observation.obs[watched].tobytes(), observation.state[watched].tobytes(), step.reward[watched, 0]))
    return seen


@pytest.mark.parametrize("name", SIZES)
def test_a_battle_depends_on_neither_its_neighbours_nor_the_threads(name, monkeypatch):
    monkeypatch.setattr(threads, "MIN_SHARE", 1e-12)
    scenario = built_in_maps()[name]
    expected = history(BattleVecEnv(scenario, size=2), watched=1, neighbours_seed=1)
    assert history(BattleVecEnv(scenario, size=3, threads=3), watched=1, neighbours_seed=2) == expected
    assert history(BattleVecEnv(scenario, size=2), watched=0, neighbours_seed=1) != expected


@pytest.mark.parametrize("continuing", [False, True])
def test_a_time_out_is_terminal_unless_episodes_are_continuing(continuing):
    env = BattleVecEnv(
        built_in_maps()["2s_vs_1sc"], SmacOptions(continuing_episode=continuing, obs_timestep_number=True)
    )
    env.reset(0)
    *earlier, last = [env.step(np.ones((1, 2), int)) for _ in range(300)]
    assert not any(step.done for step in earlier)
    assert (last.terminated[0], last.truncated[0]) == (not continuing, continuing)
    assert (last.final.obs[0, 0, -1], last.observation.obs[0, 0, -1]) == (1, 0)
    assert (last.episodes[0]["timeout_rate"], last.episodes[0]["episode_length"]) == (1, 300)


@pytest.mark.slow
@pytest.mark.parametrize("name", SIZES)
def test_every_map_trains(name, tmp_path):
    assert len((train(tmp_path, map=name, steps=192) / "train.csv").read_text().splitlines()) == 1 + 3
