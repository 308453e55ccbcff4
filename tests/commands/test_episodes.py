"""Counting in episodes."""

import json

import numpy as np
import pytest

from mappo_tf import Trainer, UserError, load_config
from mappo_tf.__main__ import main
from mappo_tf.algorithms.episodic.settings import EpsilonConfig
from tests.helpers import rows, train

MINE = {"env": "gold-miner", "env_args": {"steps": 6}, "network": {"cell": "none"}, "episode_log": True}


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """After each rollout of 64 steps, 8, 20, 32, 40, 52 and 64 episodes have ended."""
    run = tmp_path_factory.mktemp("counted") / "run"
    return train(run, **MINE, steps=None, episodes=50, eval={"interval_episodes": 30})


def test_a_run_ends_and_evaluates_with_the_rollout_that_reaches_the_count(counted):
    assert [row["episodes"] for row in rows(counted, "train")] == ["8", "20", "32", "40", "52"]
    assert [row["episodes"] for row in rows(counted, "eval")] == ["0", "32", "52"]
    assert json.loads((counted / "summary.json").read_text())["finished"]


def test_each_training_episode_has_a_row(counted):
    log = rows(counted, "episodes")
    assert [(int(row["episode"]), int(row["step"])) for row in log] == [(k + 1, 24 * (k // 4 + 1)) for k in range(52)]
    assert np.mean([float(row["return"]) for row in log[:8]]) == pytest.approx(
        float(rows(counted, "train")[0]["return"])
    )
    assert np.mean([float(log[0][f"return/agent_{i}"]) for i in range(3)]) == pytest.approx(float(log[0]["return"]))


def test_resuming_takes_a_new_total_in_either_unit(counted):
    assert Trainer.resume(counted, episodes=60).config.length == "60 episodes"
    assert Trainer.resume(counted, steps=640).config.length == "640 steps"
    with pytest.raises(UserError, match="already had 52 episodes"):
        Trainer.resume(counted, episodes=10)


def test_a_length_sets_aside_an_earlier_one_in_the_other_unit(tmp_path):
    (file := tmp_path / "settings.yaml").write_text("episodes: 2k\neval: {interval_episodes: 100}")
    assert load_config(file).length == "2,000 episodes"
    assert load_config(file, steps=4096).length == "4,096 steps"
    assert load_config(steps=4096, episodes=7).length == "4,096 steps or 7 episodes"
    assert load_config(file, eval={"interval": 500}).eval.interval_episodes is None


def test_epsilon_can_fall_by_episode():
    assert EpsilonConfig(start=0.5, final=0.02, episodes=750).schedule.at(10**9, 100) == pytest.approx(
        0.5 - 100 * 0.00064
    )


def test_evaluate_lists_each_episodes_length_and_each_agents_return(counted, capsys):
    assert main(["evaluate", str(counted), "--per-episode", "--episodes", "5", "--envs", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [(x["episode"], x["episode_length"]) for x in result["per_episode"]] == [(k + 1, 6) for k in range(5)]
    for episode in result["per_episode"]:
        assert np.mean([episode[f"return/agent_{i}"] for i in range(3)]) == pytest.approx(episode["return"], abs=1e-5)
    assert main(["evaluate", "--heuristic", "--map", "3m", "--per-episode", "--episodes", "2"]) == 0
    header, first, second, gap, *_ = map(str.split, capsys.readouterr().out.splitlines())
    assert header == ["episode", "length", "return", "agent_0", "agent_1", "agent_2", "won"]
    assert (first[0], second[0], gap) == ("1", "2", [])
    assert float(first[3]) == pytest.approx(float(first[2]), 1e-4)
