"""Every ending that can be caught saves the run, and no display ends it."""

import itertools
import math
import os
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import tensorflow as tf

from mappo_tf import RunError, Trainer
from mappo_tf.__main__ import main
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runtime import checkpointer, display, picture, signals
from mappo_tf.runtime.signals import ENDING_SIGNALS, stopping_on_signals
from tests.helpers import TINY_FLAGS, checkpoint, rows, tiny, train
from tests.own.examples import HERE, Mischievous

SETTINGS = {"env": f"{HERE}:Mischievous", "network": {"cell": "none"}, "checkpoint": {"interval": 0}, "steps": 640}
FLAGS = [*TINY_FLAGS, "--env", SETTINGS["env"], "--network.cell", "none", "--checkpoint.interval", "0"]
FLAGS += ["--steps", "640"]

pytestmark = pytest.mark.usefixtures("fake_update")


def after_the_first_update(monkeypatch, run, action):
    """Have the environment call `action` once."""

    def act():
        if (run / "train.csv").exists():
            monkeypatch.setattr(Mischievous, "act", staticmethod(lambda: None))
            action()

    monkeypatch.setattr(Mischievous, "act", staticmethod(act))


def saved(run):
    return RunFolder(run).checkpoints.steps()[-1]


@pytest.fixture
def default_handlers():
    """pytest-timeout has SIGALRM, and `nohup pytest` would ignore SIGHUP."""
    previous = {number: signal.signal(number, signal.SIG_DFL) for number in ENDING_SIGNALS}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


def test_every_signal_asks_for_a_stop_and_only_a_later_ctrl_c_interrupts(default_handlers, monkeypatch):
    stops = []
    assert {signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT, signal.SIGXCPU} < set(ENDING_SIGNALS)
    with stopping_on_signals(lambda: stops.append(True)) as received:
        for number in (*ENDING_SIGNALS, signal.SIGINT):
            signal.raise_signal(number)
        monkeypatch.setattr(signals, "ECHO_SECONDS", 0)
        signal.raise_signal(signal.SIGHUP)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert received == [*ENDING_SIGNALS, signal.SIGINT, signal.SIGHUP]
    assert len(stops) == len(received)
    assert signal.getsignal(signal.SIGHUP) == signal.SIG_DFL


def test_nohup_and_a_programs_own_handlers_are_left_alone(default_handlers):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, lambda *_: None)
    own = signal.getsignal(signal.SIGALRM)
    with stopping_on_signals(lambda: None):
        assert (signal.getsignal(signal.SIGHUP), signal.getsignal(signal.SIGALRM)) == (signal.SIG_IGN, own)


def test_the_command_saves_on_a_hang_up_and_says_so_in_its_status(default_handlers, tmp_path, monkeypatch):
    after_the_first_update(monkeypatch, tmp_path, lambda: signal.raise_signal(signal.SIGHUP))
    assert main(["train", *FLAGS, "--out", str(tmp_path)]) == 128 + signal.SIGHUP
    assert saved(tmp_path) == 128


def test_ctrl_c_in_a_script_saves_and_then_interrupts_it(default_handlers, tmp_path, monkeypatch):
    after_the_first_update(monkeypatch, tmp_path, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, **SETTINGS)
    assert saved(tmp_path) == 128
    assert "collector/first" in checkpoint(tmp_path)


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("action", "status", "message"),
    [
        (sys.exit, 1, "The environment called sys.exit()"),
        (lambda: fail(KeyboardInterrupt), 130, ""),
        (lambda: np.empty(2**60, bool), 1, "There is not enough memory. Most of it goes to "),
    ],
    ids=["sys.exit", "second Ctrl-C", "out of memory"],
)
def test_an_ending_within_a_rollout_saves_the_update_before_it(action, status, message, tmp_path, monkeypatch, capsys):
    after_the_first_update(monkeypatch, tmp_path, action)
    assert main(["train", *FLAGS, "--out", str(tmp_path)]) == status
    error = capsys.readouterr().err
    assert message in error and "saved at step 64" in error
    assert (saved(tmp_path), checkpoint(tmp_path)["learner/updates"]) == (64, 1)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (SystemExit(0), "Your own code called sys.exit(0)."),
        (
            tf.errors.ResourceExhaustedError(None, None, "OOM\nat length"),
            "Most of it goes to an update. Raise ppo.minibatches",
        ),
    ],
)
def test_an_ending_within_an_update_saves_and_gets_one_paragraph(error, message, tmp_path, fake_update, capsys):
    fake_update(lambda _, step: step == 192 and fail(error))
    assert main(["train", *FLAGS, "--out", str(tmp_path)]) == 1
    (paragraph,) = capsys.readouterr().err.splitlines()
    assert message in paragraph and "saved at step 192" in paragraph
    with pytest.warns(UserWarning, match="saved as the run failed"):
        assert Trainer.resume(tmp_path).run(quiet=True)["finished"]


def test_an_evaluation_that_runs_out_of_memory_names_its_size(monkeypatch, capsys):
    monkeypatch.setattr("mappo_tf.inference.assessment.play", lambda *_, **__: np.empty(2**60, bool))
    assert main(["evaluate", "--heuristic", "--map", "3m"]) == 1
    assert capsys.readouterr().err == "error: There is not enough memory. Lower --envs.\n"


def test_a_run_is_saved_every_five_minutes(tmp_path, monkeypatch, fake_update):
    """Each rollout takes 100 s."""
    now = [0]
    fake_update(lambda _, step: now.append(step // 64 * 100))
    monkeypatch.setattr(checkpointer, "time", types.SimpleNamespace(monotonic=lambda: now[-1]))
    run = train(tmp_path, **SETTINGS | {"checkpoint": {"interval": 0, "keep": 9}, "eval": {"interval": 0}})
    assert RunFolder(run).checkpoints.steps() == [0, 192, 384, 576, 640]


def test_nan_in_a_users_own_metric_is_a_gap_and_no_divergence(tmp_path, fake_update):
    values = itertools.cycle([math.nan, 2.0, math.inf])
    fake_update(lambda *_: {"mine_loss": next(values)})
    assert Trainer(tiny(**SETTINGS | {"steps": 192}, out=tmp_path)).run(quiet=True)["finished"]
    assert [row["mine_loss"] for row in rows(tmp_path, "train")] == ["", "2.0", ""]


@pytest.mark.parametrize("metrics", [{"mine": math.nan}, {}])
def test_weights_that_a_users_update_has_spoiled_are_never_saved(metrics, tmp_path, fake_update):
    def spoil(learner, step):
        weight = learner.critic_optimiser.weights["shared/critic"][0]
        weight.assign(weight * math.nan)
        return metrics

    fake_update(spoil)
    with pytest.raises(RunError, match=r"diverged at step \d+: shared/critic/.* is nan"):
        train(tmp_path, **SETTINGS)
    assert saved(tmp_path) == 0


def test_a_display_or_a_picture_that_fails_does_not_stop_training(tmp_path, monkeypatch, pictures):
    monkeypatch.setattr(display.LineDisplay, "_show", lambda *_, **__: 1 / 0)
    monkeypatch.setattr(picture, "_PROGRAM", "raise SystemExit")
    with pytest.warns(UserWarning, match="display failed|not refreshed") as warned:
        assert Trainer(tiny(**SETTINGS, out=tmp_path)).run()["finished"]
    assert sum("display failed" in str(each.message) for each in warned) == 1
    assert any("not refreshed" in str(each.message) for each in warned)


PRINTING = [sys.executable, "-m", "mappo_tf.train", *FLAGS, "--env-args", "prints='loading [/data/maps] :smile:'"]


@pytest.mark.slow
def test_a_run_outlives_the_pipe_that_it_and_its_environments_print_to(tmp_path):
    command = [*PRINTING, "--pool.processes", "1", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.stdout.close()
    assert (process.returncode, saved(tmp_path)) == (0, 640)


@pytest.mark.slow
def test_a_terminal_shows_an_environments_text_as_it_is_and_may_be_closed(tmp_path):
    reader, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*PRINTING, "--out", tmp_path], stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        with os.fdopen(reader, "rb", 0) as screen:
            output = b""
            while b"loading [/data/maps] :smile:" not in output.partition(b"compiling")[2]:
                output += screen.read(4096)
    assert (process.returncode, saved(tmp_path)) == (0, 640)
