"""Trained opponents, self-play, and what `evaluate` and `report` make of several opponents."""

import csv
import json
import shutil

import numpy as np
import pytest

from mappo_tf import Trainer, UserError, load_config, load_results
from mappo_tf.__main__ import main
from mappo_tf.algorithms.base import Clock
from mappo_tf.core.state import unnest
from mappo_tf.runtime.building import make_algorithm
from mappo_tf.runtime.maps import make_collector, open_envs
from tests.commands.test_resume import assert_same_run
from tests.helpers import arrays, checkpoint, rows, tiny, train

SELF_PLAY = {"opponent": "self", "self_play": {"pool": 3, "interval": 64}}


@pytest.fixture(scope="module")
def rival(tmp_path_factory):
    """It has other inputs than those that play against it."""
    settings = {"map": "2m_vs_3m", "smac": {"observation": "paper"}, "network": {"head_gain": 1}}
    return train(tmp_path_factory.mktemp("opponents") / "rival", **settings)


def evaluate(capsys, *arguments):
    assert main(["evaluate", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_run_keeps_its_trained_opponent_and_resumes_exactly_without_the_original(rival, tmp_path, capsys):
    original = shutil.copytree(rival, tmp_path / "rival")
    settings = {"map": "3m_vs_2m", "opponent": original}
    straight, resumed = train(tmp_path / "straight", **settings, steps=256), train(tmp_path / "resumed", **settings)
    before = evaluate(capsys, straight)
    shutil.rmtree(original)
    Trainer.resume(resumed, steps=256).run(quiet=True)
    assert_same_run(resumed, straight)
    assert evaluate(capsys, resumed, "--record", tmp_path / "battle.html") == before
    assert before["opponent"].startswith("rival@")
    assert arrays(checkpoint(resumed / "opponent")) == arrays(checkpoint(rival), "weights/")
    assert {row["task"] for row in load_results(resumed)} == {f"3m_vs_2m (opponent={before['opponent']})"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": "2m_vs_3m"}, "3 units against 2.*sides exchanged"),
        ({"map": "3m_vs_2m", "smac": {"step_mul": 4}}, "smac.step_mul 8, not 4"),
        ({"opponent": "focsu"}, "Did you mean focus"),
    ],
)
def test_an_opponent_that_does_not_fit_is_refused_before_anything_is_written(settings, message, rival, tmp_path):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", **{"opponent": rival, **settings})
    assert not (tmp_path / "run").exists()


def test_the_pool_keeps_the_latest_snapshots_and_evaluation_has_fixed_opponents(tmp_path, capsys):
    run = train(tmp_path / "run", **SELF_PLAY, steps=320, checkpoint={"interval": 64, "keep": 9})
    pool = unnest("briefing/pool", checkpoint(run))
    assert [pool[f"{k}/taken"][0] for k in range(3)] == [256, 320, 192]
    assert arrays(unnest("1/weights", pool)) == arrays(unnest("weights", checkpoint(run, 256)))
    assert "rating" in rows(run, "train")[0]
    result = evaluate(capsys, run)
    assert (result["opponent"], result["trained_against"]) == ("mixed", "self")
    assert {(row["task"], row["method"]) for row in load_results(run)} == {
        ("3m (opponent=mixed)", "mappo (opponent=self)")
    }


def test_each_environment_plays_its_snapshot_and_the_rating_follows_the_results():
    config = tiny(map="1m", opponent="self", self_play={"pool": 2}, inputs={"agent_id": False})
    envs = open_envs(config.training_envs, range(4), seed=0)
    algorithm = make_algorithm(config, envs.spec)
    pool, weights = algorithm.briefing, algorithm.weights.get_state()

    def preferring(*actions):
        return weights | {"shared/actor/head/bias": np.float32([0, *actions]) * 30}

    algorithm.weights.set_state(preferring(0, 0, 0, 1, 0, 2))  # walks east, and shoots
    standing, leaving = preferring(1, 0, 0, 0, 0, 0), preferring(0, 1, 0, 0, 0, 0)
    pool.snapshots[:] = [pool.snapshots[0]._replace(weights=x) for x in (standing, leaving)]
    rollout = make_collector(envs, envs.reset(0), algorithm, 0, config.envs).collect(40, Clock(0, 0))
    assert rollout.terminated.any(axis=0).tolist() == [True, False, True, False]
    assert (envs.simulator.units["y"][[1, 3], 1] < 8).all()  # its north is the map's south
    algorithm.buffer.add(rollout)
    assert algorithm.figures(Clock(0, 0))["rating"] == pytest.approx(len(rollout.episodes), abs=0.1)


def test_the_report_shows_trained_against_by_tested_against_and_pools_nothing(tmp_path, capsys):
    runs = {name: train(tmp_path / "runs" / name, opponent=name) for name in ("default", "focus")}
    rates = {}
    for name, run in runs.items():
        result = evaluate(capsys, run, "--opponent", f"default, Retreat,self,{runs['default']}")
        assert "win_rate" not in result
        rates[name] = {opponent: x["win_rate"] for opponent, x in result["opponents"].items()}
    assert [name.partition("@")[0] for name in rates["focus"]] == ["default", "retreat", "focus", "default"]

    assert main(["report", str(tmp_path / "runs"), "--out", str(tmp_path / "report")]) == 0
    text = capsys.readouterr().out
    for expected in ("3m (opponent=focus)", "Win rates by the opponent tested against", "Cross-play on 3m"):
        assert expected in text
    with (tmp_path / "report/opponents.csv").open() as file:
        found = {(x["trained_against"], x["tested_against"]): float(x["win_rate"]) for x in csv.DictReader(file)}
    assert found == {(name, opponent): rate for name in runs for opponent, rate in rates[name].items()}

    Trainer.resume(runs["focus"], steps=128).run(quiet=True)
    assert main(["report", str(runs["focus"]), "--out", str(tmp_path / "report")]) == 0
    assert "are of another step or other rules, and left out" in capsys.readouterr().out


def test_no_other_weights_pass_for_a_runs_opponent(rival, tmp_path, capsys):
    original = shutil.copytree(rival, tmp_path / "rival")
    run = train(tmp_path / "run", map="3m_vs_2m", opponent=original)
    label = evaluate(capsys, run)["opponent"]
    Trainer.resume(original, steps=128).run(quiet=True)
    again = Trainer(load_config(run / "config.yaml", out=tmp_path / "again"))
    again.stop()
    again.run(quiet=True)
    assert evaluate(capsys, again.folder)["opponent"] == label
    with pytest.raises(UserError, match="has only its weights"):
        Trainer.resume(run / "opponent", steps=128)
    shutil.rmtree(run / "opponent")
    with pytest.raises(UserError, match=f"The opponent was {label}.*other weights"):
        Trainer.resume(run, steps=128)


@pytest.mark.parametrize("has_copy", [True, False])
def test_the_algorithm_of_someone_elses_opponent_needs_trust(has_copy, tmp_path, monkeypatch, capsys):
    def untrained(name, **settings):
        trainer = Trainer(tiny(out=tmp_path / name, **settings))
        trainer.stop()
        trainer.run(quiet=True)
        return trainer.folder

    run = untrained("run", opponent=untrained("rival", algo="examples.curiosity:curious"))
    if not has_copy:
        shutil.rmtree(run / "opponent")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "stranger"))
    for words in (["evaluate"], ["evaluate", "--heuristic"], ["train", "--resume"]):
        assert main([*words, str(run)]) == 2
        assert "algo 'examples.curiosity:curious'" in capsys.readouterr().err


def test_a_function_that_someone_elses_run_names_needs_trust(tmp_path, monkeypatch, capsys):
    run = train(tmp_path / "run", opponent="examples.opponent:ranged_first")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "stranger"))
    assert main(["evaluate", str(run)]) == 2
    assert "opponent 'examples.opponent:ranged_first'" in capsys.readouterr().err
    assert evaluate(capsys, run, "--opponent", "focus")["opponent"] == "focus"
    with pytest.raises(UserError, match="--trust"):
        Trainer.resume(run, steps=128)
