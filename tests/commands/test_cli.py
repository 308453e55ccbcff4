import contextlib
import io
import json
import os
import shutil

import pytest

from mappo_tf import load_config
from mappo_tf.__main__ import main
from mappo_tf.envs import battle
from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.runs.migrations import FORMAT
from tests.helpers import TINY_FLAGS, contents, python, tiny


@pytest.fixture
def refused(capsys, tmp_path, monkeypatch):
    """Runs a command that must exit with 2 and one paragraph, and write nothing. Returns that paragraph."""
    monkeypatch.chdir(tmp_path)

    def refused(*words):
        before = contents(tmp_path), sorted(tmp_path.rglob("*"))
        assert main([str(word) for word in words]) == 2
        assert (contents(tmp_path), sorted(tmp_path.rglob("*"))) == before
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return refused


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("trian", "Did you mean train?"),
        ("train --device gpu", "TensorFlow finds none"),
        ("train --device cuda:1", "Did you mean gpu:1?"),
        ("train --device 1", "Did you mean gpu:1?"),
        ("train --device gpu:-1", "must be auto, cpu, gpu, or a GPU's number"),
        ("train --device gpu:0,0 --learners 2", "names a GPU twice"),
        ("train --device gpu:1 --learners 2", "one GPU for each learner, as in gpu:0,1"),
        ("train --device gpu:0,1 --learners 2 --workers 1 --ray.learners", "Ray that hands out the GPUs"),
        ("train --map coridor", "Did you mean corridor?"),
        ("train --map 3x", "'x' stands for no unit"),
        ("train --map 500m", "a side may have 100"),
        ("train --map 100c", "no room for every colossus"),
        ("train --ppo.epoch 3", "Did you mean --ppo.epochs?"),
        ("train --lr 0.1", "Did you mean --ppo.lr or --td.lr or --actor.lr?"),
        ("train --algo dqn", "one of mappo, ippo"),
        ("train --steps lots", "steps must be a whole number, not 'lots'"),
        ("train --steps 500.000", "Write 500000 or 500."),
        ("train --algo vdn --ppo.clip 0.2", "ppo.clip does not apply to --algo vdn"),
        ("train --algo vdn --ppo.clip 0.2 --print-config", "ppo.clip does not apply to --algo vdn"),
        ("train --opponent focsu --print-config", "Did you mean focus?"),
        ("train --init-from absent --print-config", "no run folder at absent"),
        ("train --commnet.rounds 2", "commnet.rounds does not apply to --comm none"),
        ("train --steps", "expected one argument"),
        ("train --envs 0", "envs must be at least 1"),
        ("train --rollout 30", "Set ppo.chunk_length to one of 5, 6, 10, 15"),
        ("train --envs 3", "Set ppo.minibatches to one of 1, 2, 3, 6"),
        ("train --smac.add-local-obs", "set smac.state to paper"),
        ("train --name ../escape", "without slashes"),
        ("train --config absent.yaml", "Cannot read absent.yaml"),
        ("train --resume absent", "no run folder at absent"),
        ("train --init-from absent", "no run folder at absent"),
        ("evaluate absent", "no run folder at absent"),
        ("evaluate .", "not a run folder"),
        ("evaluate", "Give either a run's folder"),
        ("evaluate --map 3m", "Give either a run's folder"),
        ("evaluate --heuristic --map 3m --checkpoint last", "--checkpoint does not apply"),
        ("evaluate --heuristic --map 3m --episodes 0", "episodes must be at least 1"),
        ("evaluate --heuristic --map 3m --record battle.avi", "Give a name that ends in"),
        ("evaluate --heuristic --map 3m --record absent/battle.gif", "a folder that exists"),
    ],
)
def test_a_mistake_gets_its_fix(refused, words, advice):
    assert advice in refused(*words.split())


def test_print_config_gives_a_file_for_the_same_run_and_starts_nothing(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    for words, expected in (
        (
            ["--algo", "vdn", "--env", "mine:make", "--steps", "5M"],
            load_config(algo="vdn", env="mine:make", steps="5M"),
        ),
        (["--resume", str(run), "--steps", "704"], tiny(steps=704)),
    ):
        assert main(["train", *words, "--print-config"]) == 0
        assert contents(tmp_path) == before
        file = tmp_path / "printed.yaml"
        file.write_text(capsys.readouterr().out)
        assert load_config(file) == expected
        file.unlink()


def test_an_occupied_out_is_left_alone(refused, run):
    assert f"continue it with --resume {run}" in refused("train", "--out", run)
    assert "is not a writable folder" in refused("train", "--out", run / "train.csv" / "below")
    (run / "config.yaml").unlink()
    assert "move its files away" in refused("train", "--out", run)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


def edit(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("command", [["evaluate", "--checkpoint", "last"], ["train", "--resume"]], ids=lambda c: c[0])
@pytest.mark.parametrize(
    ("file", "damage", "advice"),
    [
        ("checkpoints/*640/arrays.safetensors", flip_a_bit, "step-0000000640 is damaged"),
        ("checkpoints/*640/arrays.safetensors", os.remove, "step-0000000640 is damaged"),
        ("checkpoints/*640/state.json", edit("}", ""), "step-0000000640 is damaged"),
        ("checkpoints/*640/state.json", edit('"episodes"', '"chapters"'), "step-0000000640 is damaged"),
        ("checkpoints/*640/state.json", edit(f'"format": {FORMAT}', '"format": 99'), "Upgrade mappo_tf"),
        ("checkpoints", shutil.rmtree, "There is no checkpoint"),
        ("config.yaml", edit(f"format: {FORMAT}", "format: 99"), "Upgrade mappo_tf"),
        ("config.yaml", edit("ppo:", "ppo: ["), "not valid YAML"),
        ("config.yaml", lambda path: path.write_text(""), "config.yaml is damaged"),
        ("config.yaml", edit("width: 16", "width: 8"), "was trained with network.width: 16"),
        ("config.yaml", edit("relu", "tanh"), "config.yaml has been edited"),
    ],
)
def test_a_damaged_run_is_named(refused, run, command, file, damage, advice):
    for earlier in sorted(run.glob("checkpoints/step-*"))[:-1]:  # or resuming would fall back to them
        shutil.rmtree(earlier)
    damage(next(run.glob(file)))
    assert advice in refused(*command, run)


def test_an_unknown_checkpoint_lists_those_there_are(refused, run):
    assert "512, 640" in refused("evaluate", run, "--checkpoint", "7")


def test_evaluate_prints_one_object_and_leaves_the_run_alone(run, capsys):
    def evaluate(*words):
        assert main(["evaluate", str(run), "--json", "--episodes", "5", *words]) == 0
        return json.loads(capsys.readouterr().out)

    before = contents(run)
    result = evaluate()
    assert (result["episodes"], result["step"], result["env"]) == (5, 640, "battle")
    assert {"return", "episode_length", "win_rate", "dead_allies", "dead_enemies", "rules_version"} <= set(result)
    assert evaluate("--checkpoint", "640") == result | {"checkpoint": "640"}
    assert evaluate("--heuristic")["return"] != evaluate("--heuristic", "--seed", "1")["return"]
    assert contents(run) == before


def test_evaluating_under_other_rules_says_so(run, capsys, monkeypatch):
    monkeypatch.setattr(battle, "RULES_VERSION", 99)
    assert main(["evaluate", str(run), "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["rules_version"] == 99
    assert "not comparable" in output.err


def test_piped_output_is_plain_lines_without_tensorflows_noise(tmp_path):
    result = python("-m", "mappo_tf.train", *TINY_FLAGS, "--steps", 256, "--device", "cpu", "--out", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "\x1b" not in result.stdout
    for words in ("not StarCraft II", "on CPU", "steps/s", "left", "win rate", f"--logdir {tmp_path}", "evaluate"):
        assert words in result.stdout


def test_training_and_evaluating_say_where_a_map_differs_from_the_game(run, tmp_path, monkeypatch, capsys):
    (tmp_path / "cautions.json").write_text(json.dumps({RULES_VERSION: {"3m": ["it is easier"]}}))
    monkeypatch.setattr("mappo_tf.reports.fidelity.CAUTIONS", tmp_path / "cautions.json")
    caution = "Results on 3m may not hold in StarCraft II: it is easier."
    assert main(["train", "--resume", str(run)]) == 0
    assert f"Caution:     {caution}" in capsys.readouterr().out
    assert main(["evaluate", "--heuristic", "--map", "3m", "--episodes", "1", "--json"]) == 0
    assert caution in capsys.readouterr().err


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_one_bar_that_is_redrawn(tmp_path, monkeypatch, fake_update):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    with contextlib.redirect_stdout(Terminal()) as screen:
        assert main(["train", *TINY_FLAGS, "--steps", "512", "--out", str(tmp_path)]) == 0
    (bar,) = [line for line in screen.getvalue().split("\n") if "━" in line]
    assert all(words in bar for words in ("100%", "steps/s", "left", "win rate"))


@pytest.mark.parametrize("words", ["train --help", "evaluate --help", "train --rollout 30", "train --resume absent"])
def test_help_and_refusals_do_not_load_tensorflow(words):
    result = python("-X", "importtime", "-m", "mappo_tf", *words.split())
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == (0 if "--help" in words else 2)
    assert "mappo_tf.command" in modules
    assert "tensorflow" not in modules
