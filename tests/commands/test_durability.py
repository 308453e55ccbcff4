"""What a night can do to a run."""

import math
import shutil
import sys

import pytest

from mappo_tf import RunError, Trainer, UserError
from mappo_tf.runs import checkpoints
from mappo_tf.runs.folder import RunFolder
from tests.commands.test_resume import assert_same_run
from tests.helpers import arrays, checkpoint, contents, rows, tiny, train
from tests.own.examples import HERE, Pair

FLAT = {"network": {"cell": "none"}}


def spoil(path):
    data = bytearray(path.read_bytes())
    data[-5] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("file", [checkpoints.ARRAYS, checkpoints.VALUES])
def test_a_damaged_checkpoint_is_named_and_kept_and_the_one_before_it_is_used(file, run, finished_run):
    spoil(RunFolder(run).checkpoints.path(640) / file)
    with pytest.warns(UserWarning, match="step-0000000640 is damaged.*Falling back to step 512"):
        Trainer.resume(run).run(quiet=True)
    assert_same_run(run, finished_run)
    assert (run / "checkpoints/damaged-640-1" / file).exists()


def test_a_damaged_part_of_replay_is_written_anew(tmp_path):
    straight = train(tmp_path / "straight", algo="iql", steps=384, **FLAT)
    run = shutil.copytree(straight, tmp_path / "run")
    earlier = set(arrays(checkpoint(run, 256), "buffer").values())
    last = set(arrays(checkpoint(run, 384), "buffer").values())
    digest = min(each for each in last - earlier if isinstance(each, str))
    spoil(run / f"checkpoints/segments/{digest}.safetensors")
    with pytest.warns(UserWarning, match=f"{digest}.*Falling back to step 256"):
        Trainer.resume(run).run(quiet=True)
    assert_same_run(run, straight)
    assert RunFolder(run).read_to_resume().step == 384


@pytest.mark.parametrize(("text", "message"), [("{", "is damaged"), ('{"format": 99}', "has format 99.*Upgrade")])
def test_with_nothing_to_fall_back_on_the_run_is_left_alone(text, message, run):
    for path in sorted(run.glob("checkpoints/step-*/state.json"))[-1 if "format" in text else 0 :]:
        path.write_text(text)
    before = contents(run)
    with pytest.raises(UserError, match=f"step-0000000640 {message}"):
        Trainer.resume(run)
    assert contents(run) == before


def test_a_run_that_was_killed_before_its_first_checkpoint_resumes(tmp_path, monkeypatch, finished_run, pictures):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "save", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            train(tmp_path, steps=640)
    summary = Trainer.resume(tmp_path).run(quiet=True)
    assert_same_run(tmp_path, finished_run)
    assert (summary["resumes"], [launch["from_step"] for launch in summary["launches"]]) == (1, [0, 0])
    assert set(summary["launches"][0]) == {"from_step", "time", "command", "commit", "mappo_tf_commit"}
    assert (tmp_path / "progress.png").read_bytes().startswith(b"\x89PNG")


def test_a_stop_breaks_off_an_evaluation_which_resuming_makes_up(tmp_path, add_callback, finished_run):
    trainer = Trainer(tiny(out=tmp_path, steps=640))
    add_callback(on_update=lambda event: event.step == 256 and trainer.stop())
    summary = trainer.run(quiet=True)
    assert (summary["env_steps"], summary["finished"], len(rows(tmp_path, "eval"))) == (256, False, 1)
    Trainer.resume(tmp_path).run(quiet=True)
    assert_same_run(tmp_path, finished_run)


def test_a_run_has_one_writer(run, add_callback, fake_update):
    late = Trainer.resume(run, steps=768)
    refused = []

    def intrude(*_):
        for attempt in (lambda: Trainer.resume(run), late.run):
            with pytest.raises(UserError, match="Another process is training in") as error:
                attempt()
            refused.append(error)

    add_callback(on_update=intrude)
    Trainer.resume(run, steps=704).run(quiet=True)
    assert len(refused) == 2
    with pytest.raises(UserError, match="has been trained further in the meantime"):
        late.run()


def test_nan_from_the_environment_is_named_and_the_weights_are_kept(tmp_path, monkeypatch, add_callback, fake_update):
    step = Pair.step

    def spoiled(self, actions):
        obs, _, *rest = step(self, actions)
        return obs, math.nan, *rest

    add_callback(on_update=lambda event: monkeypatch.setattr(Pair, "step", spoiled))
    with pytest.raises(UserError, match=r"(?s)reward.* NaN.*saved at step 64"):
        train(tmp_path, env=f"{HERE}:Pair", steps=256, **FLAT)
    assert checkpoint(tmp_path)["learner/updates"] == 1


def test_a_full_disk_takes_no_room_and_is_explained(run, monkeypatch, fake_update):
    def full(path, data):
        path.write_bytes(data[:10])
        raise OSError(28, "No space left on device")

    before = contents(run / "checkpoints")
    monkeypatch.setattr(checkpoints, "write_atomically", full)
    with pytest.raises(RunError, match="Continue with --resume"):
        Trainer.resume(run, steps=704).run(quiet=True)
    assert contents(run / "checkpoints").keys() == before.keys()


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"map": "27m_vs_30m", "envs": 65_536, "rollout": 96_000}, "a rollout.*Lower envs or rollout"),
        ({"map": "27m_vs_30m", "policies": "agent", "network": {"width": 8192, "layers": 16}}, "Lower network.width"),
        ({"map": "27m_vs_30m", "algo": "coma", "pg": {"episodes": 65_536}}, "an update.*Lower pg.episodes"),
    ],
)
def test_sizes_that_cannot_fit_are_refused_before_they_are_allocated(settings, remedy, tmp_path):
    with pytest.raises(UserError, match=f"needs at least.*{remedy}"):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
