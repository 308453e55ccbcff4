"""A resumed run is the same run."""

import functools
import json
import math
import shutil
import signal
import subprocess
import sys

import pytest

from mappo_tf import RunError, Trainer, UserError
from mappo_tf.algorithms import registry
from mappo_tf.envs import battle
from mappo_tf.runs import checkpoints
from mappo_tf.runs.folder import RunFolder
from tests.helpers import TINY_FLAGS, arrays, checkpoint, contents, rows, scalars, tiny, train
from tests.own.examples import EVERY_KIND
from tests.parts.users import EVERY_PART, Tally

FLAT = {"network": {"cell": "none"}}
SEVERAL_MAPS = {"map": "2m,2-3s+z", "network": {"unit_width": 4}, "eval": {"maps": "1m_vs_2zg"}}
ALGORITHMS = {
    "mappo": {"ppo": {"lr_decay_steps": 500, "weight_decay": 0.01}, "network": {"unit_width": 4}, "overlap": True},
    "muon": {"ppo": {"optimiser": "muon"}, "network": {"width": 16}, "overlap": False},
    "ippo": {"algo": "ippo", "network": {"cell": "gru"}, "inputs": {"previous_action": True, "frames": 2}},
    "paper": {"preset": "paper", "map": "MMM", "smac": {"continuing_episode": True}},
    "smacv2": {"map": "terran_3_vs_4", "smac": {"prob_obs_enemy": 0.5}, "network": {"unit_width": 4}},
    "maps": {**SEVERAL_MAPS, "overlap": True},
    "maps with replay": {**SEVERAL_MAPS, "algo": "vdn", "td": {"target_interval": 3}},
    "maps with pqn": {**SEVERAL_MAPS, "algo": "pqn"},
    "scripts": {"opponent": "mixed", "algo": "ippo"},
    "self-play": {"opponent": "self", "self_play": {"pool": 3, "interval": 100}, "smac": {"prob_obs_enemy": 0.5}},
    "self-play on maps": {**SEVERAL_MAPS, "opponent": "self", "self_play": {"interval": 100}, "overlap": True},
    "own env": {**EVERY_KIND["pool"], "env_args": {"length": 5}},
    "turns": {**EVERY_KIND["hanabi"], "network": {"cell": "gru"}},
    "own parts": EVERY_PART,
    "own mixer": {**EVERY_PART, "algo_like": "qmix", "rollout": 4, "envs": 16, **FLAT},
    "happo": {"algo": "happo", **EVERY_KIND["gymnasium tuples"], **FLAT},
    "mat": {"algo": "mat", "map": "2m_vs_1z", "smac": {"continuing_episode": True}},
    "qplex": {"algo": "qplex", **EVERY_KIND["hanabi"], "qplex": {"kernels": 1}, **FLAT},
    "pqn": {"algo": "pqn", **EVERY_KIND["pymarl"]},
    "iql": {"algo": "iql", **EVERY_KIND["hanabi"], "policies": "agent", **FLAT},
    "vdn": {"algo": "vdn", **EVERY_KIND["gymnasium tuples"], "q": {"action_input": True}, **FLAT},
    "qmix": {"algo": "qmix", "td": {"optimiser": "rmsprop", "target_interval": 3}},
    "cw-qmix": {"algo": "cw-qmix", "replay": {"half_precision": True}, **FLAT},
    "ow-qmix": {"algo": "ow-qmix", **EVERY_KIND["pymarl"], **FLAT},
    "maddpg": {"algo": "maddpg", **FLAT},
    "matd3": {"algo": "matd3", **EVERY_KIND["gymnasium"], **FLAT},
    "masac": {"algo": "masac", **EVERY_KIND["mpe2"], **FLAT},
    "coma": {"algo": "coma", **EVERY_KIND["hanabi"], **FLAT},
    "central-v": {"algo": "central-v", **EVERY_KIND["pymarl"], "comm": "commnet", **FLAT},
    "reinforce": {"algo": "reinforce", "comm": "g2anet", "episode_log": True, **FLAT},
    "adhoctd": {"algo": "adhoctd", "advice": {"start": 2, "resolution": 1, "table": 20}, **FLAT},
    "cons": {"algo": "cons", **EVERY_KIND["gold-miner"], "advice": {"start": 4, "ask_budget": 60}, **FLAT},
}
QUICK = ("mappo", "qmix")


def test_every_algorithm_is_resumed():
    assert {settings.get("algo", "mappo") for settings in ALGORITHMS.values()} == {
        *registry.ALGORITHMS,
        EVERY_PART["algo"],
    }


def assert_same_run(resumed, straight):
    assert arrays(checkpoint(resumed)) == arrays(checkpoint(straight))
    assert arrays(checkpoint(resumed, "best")) == arrays(checkpoint(straight, "best"))
    for table in {path.stem for run in (resumed, straight) for path in run.glob("*.csv")}:
        assert rows(resumed, table) == rows(straight, table)
    logged = scalars(resumed)
    assert logged == scalars(straight)
    for tag, series in logged.items():
        steps = [step for step, _ in series]
        assert steps == sorted(set(steps)), tag
    of_launches = dict.fromkeys(("seconds", "resumes", "launches"))
    summaries = [json.loads((run / "summary.json").read_text()) | of_launches for run in (resumed, straight)]
    assert summaries[0] == summaries[1]


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in ALGORITHMS]
)
def test_a_run_that_crashed_and_then_ended_resumes_into_the_uninterrupted_one(name, tmp_path, add_callback):
    straight = tmp_path / "straight"
    resumed = tmp_path / "copied elsewhere"

    def copy_as_sigkill_would_leave_it(event):
        if event.step == 320 and not resumed.exists():
            shutil.copytree(straight, resumed)

    add_callback(on_update=copy_as_sigkill_would_leave_it)
    callback_classes = [Tally] if name == "own parts" else []

    def run(trainer):
        trainer.run([make() for make in callback_classes], quiet=True)

    run(Trainer(tiny(out=straight, steps=640, **ALGORITHMS[name])))
    assert int(rows(resumed, "train")[-1]["step"]) > checkpoint(resumed)["progress"]["env_steps"]
    run(Trainer.resume(resumed, steps=448))  # ends between evaluations and between checkpoints
    run(Trainer.resume(resumed, steps=640))
    assert_same_run(resumed, straight)


def test_resuming_a_finished_run_changes_no_result(run, finished_run):
    Trainer.resume(run).run(quiet=True)
    assert_same_run(run, finished_run)


@pytest.fixture(scope="module")
def straight_run(tmp_path_factory):
    """An uninterrupted run of a given length, which is trained once."""
    return functools.cache(lambda steps: train(tmp_path_factory.mktemp("straight"), steps=steps))


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_process_that_was_stopped_or_killed_resumes_in_another(number, status, tmp_path, straight_run):
    command = [sys.executable, "-m", "mappo_tf.train", *TINY_FLAGS, "--steps", "1M", "--out", tmp_path / "run"]
    with subprocess.Popen([*command, "--threads", "1"], stdout=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stdout if line.startswith("step 512/"))
            process.send_signal(number)
            output, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == status
    assert ("--resume" in output) == (number != signal.SIGKILL)
    saved_at = checkpoint(tmp_path / "run")["progress"]["env_steps"]
    steps = math.ceil((saved_at + 320) / 1280) * 1280  # rounded up, so that the cases can share a straight run
    Trainer.resume(tmp_path / "run", steps=steps, threads=None).run(quiet=True)
    assert_same_run(tmp_path / "run", straight_run(steps))


@pytest.mark.slow
def test_evaluating_never_changes_training_and_the_seed_does(finished_run, tmp_path):
    other = train(tmp_path / "other", steps=640, eval={"interval": 64, "episodes": 7, "envs": 2})
    assert arrays(checkpoint(other)) == arrays(checkpoint(finished_run))
    assert rows(other, "train") == rows(finished_run, "train")
    assert rows(train(tmp_path / "seed", seed=1), "train")[0] != rows(finished_run, "train")[0]


def test_a_save_that_fails_half_way_leaves_the_run_whole(run, monkeypatch, fake_update):
    def full_disk(path, values):
        raise OSError(28, "No space left on device")

    before = arrays(checkpoint(run))
    with monkeypatch.context() as patch:
        patch.setattr(
            checkpoints, "write_json", lambda path, values: path.name == "state.json" and full_disk(path, values)
        )
        with pytest.raises(RunError, match="No space left on device\nThe checkpoint at step 640 is whole"):
            Trainer.resume(run, steps=704).run(quiet=True)
    assert arrays(checkpoint(run)) == before
    assert Trainer.resume(run).run(quiet=True)["env_steps"] == 704


def test_divergence_stops_the_run_before_it_is_saved(tmp_path):
    with pytest.raises(RunError, match=r"diverged at step 64: .* is (nan|inf)"):
        train(tmp_path, ppo={"lr": 1e38})
    assert RunFolder(tmp_path).checkpoints.steps() == [0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seed": 1}, "seed cannot change from 0 to 1.*--init-from"),
        ({"ppo": {"clip": 1}}, "ppo.clip cannot change"),
        ({"ppo": {"lr": 1}}, "no steps left, so a new ppo.lr would change nothing"),
        ({"map": "8m"}, "map cannot change from 3m to 8m"),
        ({"steps": 100}, "already at step 640"),
    ],
)
def test_resuming_refuses_what_would_make_another_run(run, settings, message):
    before = contents(run)
    with pytest.raises(UserError, match=message):
        Trainer.resume(run, **settings)
    assert contents(run) == before


def test_resuming_under_other_rules_says_so_and_records_both(run, monkeypatch, fake_update):
    version = battle.RULES_VERSION
    monkeypatch.setattr(battle, "RULES_VERSION", version + 1)
    with pytest.warns(UserWarning, match=f"trained under version {version} of the simulator's rules"):
        summary = Trainer.resume(run, steps=704).run(quiet=True)
    history = [(entry["from_step"], entry["rules_version"]) for entry in summary["environments"]]
    assert history == [(0, version), (640, version + 1)]
    assert summary["best_evaluation"]["step"] == RunFolder(run).checkpoints.find("best") == 704


def test_init_from_takes_the_weights_and_nothing_else(finished_run, tmp_path, fake_update):
    start = checkpoint(train(tmp_path, init_from=finished_run, seed=5, checkpoint={"keep": 9}), 0)
    assert arrays(start, "weights") == arrays(checkpoint(finished_run), "weights")
    assert start["learner/updates"] == 0
    assert not any(any(data) for data in arrays(start, "learner").values())


def test_init_from_names_both_shapes_of_a_mismatch(finished_run, tmp_path):
    with pytest.raises(UserError, match=r"checkpoint has shape \(33,.*this run has shape \(88,"):
        Trainer(tiny(map="8m", init_from=finished_run, out=tmp_path / "new")).run(quiet=True)
    assert not (tmp_path / "new").exists()
