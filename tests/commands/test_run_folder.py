import json
import re

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mappo_tf import Trainer, UserError, envs, load_config, load_policy
from mappo_tf.__main__ import main
from mappo_tf.config.loading import eval_config
from mappo_tf.core.streams import derive_seed
from mappo_tf.inference import assessment
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runtime import maps
from tests.helpers import checkpoint, rows, scalars, tiny, train


def test_tables_have_a_row_for_each_update_and_each_evaluation(finished_run):
    training = rows(finished_run, "train")
    evaluations = rows(finished_run, "eval")
    assert [int(row["step"]) for row in training] == list(range(64, 641, 64))
    assert [int(row["step"]) for row in evaluations] == [0, 256, 512, 640]
    summary = json.loads((finished_run / "summary.json").read_text())
    assert (summary["env_steps"], summary["updates"]) == (640, 10 * 2 * 2)
    assert summary["episodes"] == int(training[-1]["episodes"]) > 0
    assert summary["seconds"] > 0
    assert {"mappo_tf", "tensorflow", "python"} <= set(summary["versions"])
    assert summary["environments"][0]["env"] == "battle"


def test_tensorboard_has_every_tag_on_both_axes_and_the_settings(finished_run):
    events = EventAccumulator(str(finished_run)).Reload()
    losses = "actor_loss critic_loss entropy kl clip_fraction explained_variance"
    families = {
        "Perf": "Reward Dead_allies Dead_enemies Won_rate Timeout_rate",
        "Perf_Step": "Reward_Step Dead_allies Dead_enemies Won_rate Timeout_rate",
        "Perf_evaluate_episode Perf_evaluate_step": "Reward Dead_allies Dead_enemies Episode_len Won_rate",
        "loss loss_step": losses,
        "grad grad_step": "actor_grad_norm critic_grad_norm",
    }
    tags = {
        f"{family}/{name}" for group, names in families.items() for family in group.split() for name in names.split()
    }
    assert tags <= set(events.Tags()["scalars"])
    assert b"chunk_length: 2" in events.Tensors("config")[0].tensor_proto.string_val[0]

    scored = [row for row in rows(finished_run, "train") if row["return"]]
    for tag, axis in (("Perf/Reward", "episodes"), ("Perf_Step/Reward_Step", "step")):
        assert scalars(finished_run)[tag] == [(int(row[axis]), np.float32(row["return"])) for row in scored]


def test_stored_settings_give_the_same_run_again(finished_run):
    assert load_config(finished_run / "config.yaml") == RunFolder(finished_run).read_config() == tiny(steps=640)


def test_the_best_checkpoint_outlives_the_retention_limit_but_the_last_is_the_default(
    tmp_path, monkeypatch, capsys, fake_update
):
    results = iter([(0, 5), (0.9, 1), (0.5, 20), (0.1, 20)])
    monkeypatch.setattr(maps, "play", lambda *_, **__: [dict(zip(("win_rate", "return"), next(results), strict=True))])
    checkpoints = RunFolder(train(tmp_path, steps=704)).checkpoints
    assert checkpoints.steps() == [256, 640, 704]
    assert [checkpoints.find(which) for which in ("best", "last", "640")] == [256, 704, 640]

    def output_of(*words):
        assert main([*words, str(tmp_path)]) == 0
        return capsys.readouterr().out

    monkeypatch.undo()
    assert re.search(r"checkpoint +last\n(?s:.*)step +704\n", output_of("evaluate"))
    assert re.search(r"checkpoint +best\n(?s:.*)step +256\n", output_of("evaluate", "--checkpoint", "best"))
    assert "the last checkpoint, at step 704" in output_of("export", "--format", "savedmodel")
    monkeypatch.setattr("mappo_tf.inference.policy.Policy", lambda run, *_: run.step)
    assert load_policy(tmp_path) == 704


def test_a_run_goes_to_summaries_under_its_name_and_date(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = RunFolder.planned(tiny(name="my idea"))
    with first.created(tiny()):
        assert first.path.match("summaries/my idea-20??????-??????")
    assert Trainer(tiny(name="my idea")).folder != first.path


def test_load_policy_plays_a_moved_run_as_evaluate_does(tmp_path):
    settings = {"inputs": {"previous_action": True, "frames": 2}, "network": {"head_gain": 1}, "eval": {"envs": 1}}
    run = train(tmp_path / "here", **settings).rename(tmp_path / "there")
    policy = load_policy(run, "last")
    env = envs.BattleEnv("3m", seed=derive_seed(0, "assessment"))
    total = steps = 0
    for _ in range(5):
        env.reset()
        policy.reset()
        done = False
        while not done:
            reward, done, _ = env.step(policy.act(env.get_obs(), env.get_avail_actions()))
            total += reward
            steps += 1
    saved = RunFolder(run).read("last")
    result = assessment.of_run(saved, eval_config(saved.config, {"eval": {"episodes": 5}}), record=None)
    assert (total / 5, steps / 5) == pytest.approx((result["return"], result["episode_length"]))
    assert total > 0


def test_a_policy_says_what_is_wrong_with_its_input(finished_run):
    policy = load_policy(finished_run)
    with pytest.raises(UserError, match=r"agent_0 has shape \(31,\), which does not fit .*\(30,\)"):
        policy.act(np.zeros((3, 31)))
    with pytest.raises(UserError, match="agent_1 has no legal action"):
        policy.act(np.zeros((3, 30)), [[1] * 9, [0] * 9, [1] * 9])
    with pytest.raises(UserError, match="one row for each of the 3 agents, not 2"):
        policy.act(np.zeros((2, 30)))
    with pytest.raises(UserError, match="NaN"):
        policy.act(np.full((3, 30), np.nan))


def test_checkpoints_hold_safetensors_and_json_only(finished_run):
    files = {path.name for path in (finished_run / "checkpoints").rglob("*") if path.is_file()}
    assert files == {"arrays.safetensors", "state.json", "best.json"}
    assert "weights/shared/actor/head/kernel" in checkpoint(finished_run)


def test_runs_that_are_launched_at_once_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = tiny()
    first = RunFolder.planned(config)
    second = RunFolder(first.path)
    with first.created(config), second.created(config):
        assert second.path.name == f"{first.path.name}-2"
        assert second.read_config() == first.read_config()
