"""Several maps in one run."""

import json

import numpy as np
import pytest

from mappo_tf import Trainer, UserError, load_config, load_results
from mappo_tf.__main__ import main
from mappo_tf.algorithms.base import Clock
from mappo_tf.reports.files import write_report
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runtime.building import make_algorithm, spec_of_map
from mappo_tf.runtime.maps import make_collector, open_envs
from tests.helpers import rows, scalars, tiny, train

GENERAL = {"preset": "general", "network": {"unit_width": 4}}
TWO_MAPS = {**GENERAL, "map": "2m,2s3z"}


def collecting(**settings):
    config = tiny(**GENERAL, **settings)
    algorithm = make_algorithm(config, spec_of_map(config, config.maps[0]))
    envs = open_envs(config.training_envs, range(config.envs // len(config.maps)), seed=0)
    return algorithm, make_collector(envs, envs.reset(0), algorithm, 0, config.envs)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("maps") / "run", **TWO_MAPS, steps=512, eval={"maps": "MMM"})


@pytest.mark.parametrize("written", ["3m,9m_vs_10m,MMM", " 3M, 9m-vs-10m ,mmm,", ["3m", "9m_vs_10m", "MMM"]])
def test_several_maps_take_the_general_preset_and_share_the_envs(written):
    config = load_config(map=written)
    assert (config.map, config.preset, config.network.general) == ("3m,9m_vs_10m,MMM", "general", True)
    assert list(config.scenarios) == ["9m_vs_10m"]
    assert [config.for_map(name).envs for name in config.maps] == [config.envs / 3] * 3


def test_files_are_found_beside_the_settings_and_stored_whole(tmp_path):
    folder = tmp_path / "a, b"
    folder.mkdir()
    (folder / "mix.yaml").write_text("sizes: [2, 7]\ntypes: [Marine, zealot]")
    (folder / "held.yaml").write_text("sizes: [8, 9]")
    (folder / "run.yaml").write_text("map: [3m, mix.yaml]\neval: {maps: [held.yaml, 4m]}")
    config = load_config(folder / "run.yaml", out=tmp_path / "run")
    assert config.evaluated_maps == ["3m", "mix_2-3", "mix_4-7", "held", "4m"]
    with RunFolder.planned(config).created(config):
        (folder / "mix.yaml").unlink()
    again = load_config(tmp_path / "run" / "config.yaml")
    assert (again.map, again.scenarios, again.eval) == (config.map, config.scenarios, config.eval)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": "3m,3M"}, "Two of the maps are called 3m"),
        ({"map": "3m,4q"}, "'q' stands for no unit"),
        ({"map": "3m,4m", "algo": "qmix"}, "qmix has weights for each agent.*Use mappo or ippo or iql or vdn or pqn"),
        ({"preset": "general", "algo": "happo"}, "no preset general"),
        ({"algo": "mat", "network": {"general": True}}, "mat has weights for each agent"),
        ({"map": "3m,4m", "preset": "paper"}, "Use --preset general"),
        ({"map": "3m,4m", "preset": "gpu"}, "Use --preset general"),
        ({"map": "3m,4m,5m", "envs": 64}, "Set envs to 72"),
        ({"map": "3m,4m", "envs": 6}, "with 3 of the envs.*ppo.minibatches"),
        ({"map": "3m,4m", "eval": {"maps": "4m"}}, "4m is trained on"),
        ({"preset": "general", "inputs": {"agent_id": True}}, "inputs.agent_id at True"),
        ({"preset": "general", "policies": "type"}, "policies at type"),
        ({"preset": "general", "smac": {"observation": "paper"}}, "smac.observation at paper"),
        ({"preset": "general", "smac": {"obs_starcraft": False, "obs_timestep_number": True}}, "smac.obs_starcraft at"),
        ({"preset": "general", "env": "CartPole-v1"}, "is for battle, smac and smacv2"),
        ({"env": "CartPole-v1", "eval": {"maps": "3m"}}, "Only SMAC has several maps"),
        ({"env": "smac", "map": "3m,4m"}, "4m"),
    ],
)
def test_what_cannot_play_several_maps_is_refused_by_name(settings, message):
    with pytest.raises(UserError, match=message):
        load_config(**settings)


def test_a_small_team_is_not_padded_and_each_map_has_its_own_advantages():
    algorithm, collector = collecting(map="2m,8m", rollout=32)
    rollouts = collector.collect(32, Clock(0, 0))
    assert [x.observation.obs.shape[1:] for x in rollouts.by_map.values()] == [(2, 2, 20), (2, 8, 80)]
    for learner, rollout in zip(algorithm.learner._learners, rollouts.by_map.values(), strict=True):
        batch, _ = learner.to_batch(rollout)
        advantages = batch.advantage[batch.actor_mask].numpy()
        assert (advantages.mean(), advantages.std()) == pytest.approx((0, 1), abs=1e-2)


def test_a_step_follows_the_mean_of_the_maps_gradients_whatever_their_sizes():
    import tensorflow as tf

    algorithm, collector = collecting(map="2m,8m", ppo={"max_grad_norm": 0})
    learners = algorithm.learner._learners
    rollouts = collector.collect(16, Clock(0, 0)).by_map.values()
    batches = [learner.to_batch(rollout)[0] for learner, rollout in zip(learners, rollouts, strict=True)]
    gradients = []
    for learner, batch in zip(learners, batches, strict=True):
        with tf.GradientTape() as tape:
            loss, _ = learner.actor_loss(batch, 0.01)
        gradients.append(tape.gradient(loss, algorithm.weights.variables["shared/actor/head/kernel"]))
    algorithm.learner.train_step(batches, learners[0].hyperparameters(Clock(0, 0))._replace(entropy_weight=0.01))
    momentum = algorithm.learner.get_state()["adam/shared/actor/head/kernel/mean"]
    np.testing.assert_allclose(momentum, 0.1 * np.mean(gradients, axis=0), atol=1e-7)


def test_the_maps_of_pqn_share_one_optimiser():
    algorithm, _ = collecting(map="2m,3m", algo="pqn")
    first, second = algorithm.learner._learners
    assert first.optimiser is second.optimiser


def test_the_maps_take_turns_at_replay_although_one_has_far_more_episodes():
    algorithm, collector = collecting(map="1m_vs_9m,4c", algo="vdn", rollout=200, replay={"capacity": 4000})
    rollouts = collector.collect(200, Clock(0, 0))
    many, few = (len(rollout.episodes) for rollout in rollouts.by_map.values())
    assert many > 2 * few
    algorithm.buffer.add(rollouts)
    turns = [k for k, _ in algorithm.buffer.batches()]
    assert len(turns) > few
    assert turns == [k % 2 for k in range(len(turns))]


def test_each_map_is_logged_and_a_held_out_one_counts_in_no_mean(run):
    for row in rows(run, "eval"):
        returns = {name: float(row[f"return/{name}"]) for name in ("2m", "2s3z", "MMM")}
        assert float(row["return"]) == pytest.approx((returns["2m"] + returns["2s3z"]) / 2)
    assert len(set(returns.values())) > 1
    assert "return/MMM" not in rows(run, "train")[-1]
    assert {"Perf_evaluate_step/Win_rate/MMM", "Perf_Step/Win_rate/2m"} <= scalars(run).keys()


def test_a_report_has_a_task_for_each_map(run, tmp_path):
    last = {row["task"]: row for row in load_results(run)}
    assert {task: row["return"] for task, row in last.items()} == {
        name: float(rows(run, "eval")[-1][f"return/{name}"]) for name in ("2m", "2s3z", "MMM")
    }
    assert all("2m,2s3z" in row["method"] for row in last.values())
    assert "plays all its maps with one network" in write_report([run], tmp_path)


def test_evaluate_shows_each_map_and_their_mean(run, capsys):
    assert main(["evaluate", str(run), "--json", "--map", "3m,2-5z"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert list(result["maps"]) == ["3m", "2-2z", "3-5z"]
    assert result["episode_length"] == pytest.approx(np.mean([x["episode_length"] for x in result["maps"].values()]))
    assert main(["evaluate", str(run)]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[:3]] == ["map", "2m", "2s3z"]
    assert main(["evaluate", str(run), "--per-episode"]) == 2


@pytest.mark.filterwarnings("ignore:The run ended before")
def test_runs_on_different_files_of_one_name_are_kept_apart_and_keep_their_maps(tmp_path, capsys):
    for seed, unit in enumerate(["marine", "zealot"]):
        (tmp_path / "fight.yaml").write_text(f"sizes: [2, 2]\ntypes: [{unit}]")
        settings = {"map": [tmp_path / "fight.yaml", "1m"], "algo": "vdn", "replay": {"warmup": 99}}
        run = train(tmp_path / "runs" / unit, **GENERAL, **settings, seed=seed)
    (tmp_path / "fight.yaml").unlink()
    assert len({row["method"] for row in load_results(tmp_path / "runs") if row["task"] == "1m"}) == 2
    assert main(["evaluate", str(run), "--map", "fight", "--per-episode"]) == 0


def test_a_sweep_and_the_doctor_take_several_maps(tmp_path, capsys):
    sweep = tmp_path / "sweep.yaml"
    text = f"out: {tmp_path / 'out'}\nmaps: ['3m,8m', 3-10m]\nsettings: {{self_play.pool: 4}}\n"
    sweep.write_text(text + "grid: {opponent: [focus, self]}")
    assert main(["sweep", str(sweep), "--dry-run"]) == 0
    sweep.write_text(text + "grid: {opponent: [mixd, self]}")
    assert main(["sweep", str(sweep), "--dry-run"]) == 2
    assert "Did you mean mixed" in capsys.readouterr().err
    assert main(["doctor", "--map", "3m,8m"]) == 0


def test_a_resumed_run_may_evaluate_on_other_maps_but_not_train_on_them(tmp_path):
    run = train(tmp_path / "run", **GENERAL, map="2m", eval={"maps": "3z"})
    with pytest.raises(UserError, match="map cannot change"):
        Trainer.resume(run, map="2m,3z", steps=128)
    Trainer.resume(run, steps=128, eval={"maps": "4m"}).run(quiet=True)
    assert rows(run, "eval")[-1]["return/4m"]
    assert {row["task"] for row in load_results(run)} == {"2m", "4m"}
