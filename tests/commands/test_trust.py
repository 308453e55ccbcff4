"""Someone else's run runs no code unasked, and one's own shows no secret."""

import json
import shutil
import sys

import pytest

from mappo_tf import Trainer, UserError, load_config, load_policy
from mappo_tf.__main__ import main
from mappo_tf.config.resuming import resume_config
from mappo_tf.core.redaction import is_secret, redact, redact_text
from mappo_tf.reports.comparison import compare
from mappo_tf.runs.config_files import as_layer
from mappo_tf.runs.migrations import FORMAT
from tests.helpers import contents, train
from tests.own.examples import HERE
from tests.reports.folders import OWN, edit, write_run

SECRETS = {"api_key": "hunter2", "login": {"user": "me", "Password": 314159265}}


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    command = ["python", "--env-args", "api_key=hunter2", "login={user: me, Password: 314159265}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "orig_argv", command)
        run = tmp_path_factory.mktemp("own") / "run"
        return train(run, env=f"{HERE}:Mischievous", env_args=SECRETS, network={"cell": "none"})


@pytest.fixture
def another_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("words", ["train --resume RUN", "train --config RUN/config.yaml", "evaluate RUN"])
def test_a_downloaded_run_is_refused_by_name_and_calls_nothing(words, own_run, another_user, tmp_path, capsys):
    run = shutil.copytree(own_run, tmp_path / "RUN")
    edit(run / "config.yaml", f"{HERE}:Mischievous", "os:makedirs")
    edit(run / "config.yaml", "api_key: hunter2", "name: MARKER")
    assert main(words.split()) == 2
    error = capsys.readouterr().err
    assert "'os:makedirs' with {'name': 'MARKER'" in error
    assert "--trust" in error and "314159265" not in error
    assert {path.name for path in tmp_path.iterdir()} == {"RUN"}


@pytest.mark.parametrize("algo", ["planted:build", "planted"])
def test_nothing_imports_a_strangers_algorithm(algo, run, another_user, tmp_path, capsys):
    (tmp_path / "planted.py").write_text("raise SystemExit('it was imported')")
    edit(run / "config.yaml", "algo: mappo", f"algo: {algo}")
    for words in (["evaluate", run], ["export", run], ["train", "--resume", run, "--print-config"]):
        assert main(list(map(str, words))) == 2
        assert f"algo '{algo}'" in capsys.readouterr().err
    edit(run / "config.yaml", f"format: {FORMAT}\n", "")
    for call in (load_policy, Trainer.resume, lambda run: load_config(run / "config.yaml")):
        with pytest.raises(UserError, match="trust=True"):
            call(run)
    edit(run / "config.yaml", "algo_args: {}", "algo_args: {path: planted-path}")
    with pytest.raises(UserError, match="planted-path"):
        load_config(init_from=run, algo=algo)


def test_ones_own_run_never_asks_wherever_it_is_moved_but_other_arguments_do(own_run, tmp_path):
    run = shutil.copytree(own_run, tmp_path / "moved")
    assert Trainer.resume(run).config.env_args == load_config(run / "config.yaml").env_args == SECRETS
    edit(run / "config.yaml", "user: me", "user: you")
    with pytest.raises(UserError, match="not trained with"):
        load_config(run / "config.yaml")


@pytest.mark.parametrize(
    "agree",
    [
        lambda run: main(["evaluate", str(run), "--trust"]),
        lambda run: main(["train", "--resume", str(run), "--trust", "--print-config"]),
        lambda run: Trainer.resume(run, trust=True),
        lambda run: load_config(run / "config.yaml", trust=True),
    ],
)
def test_trust_is_given_once_and_kept_outside_the_run(agree, own_run, another_user, tmp_path):
    before = contents(own_run)
    with pytest.raises(UserError, match="not trained with"):
        Trainer.resume(own_run)
    agree(own_run)
    Trainer.resume(own_run)
    assert contents(own_run) == before
    assert list(contents(tmp_path / "data").values()) == [b""]


def test_what_runs_no_strangers_code_never_asks(own_run, finished_run, another_user, tmp_path):
    Trainer.resume(finished_run)
    load_config(finished_run / "config.yaml")
    load_policy(own_run)
    assert main(["report", str(own_run)]) == 0
    file = tmp_path / "config.yaml"
    file.write_text("env: mine:make\nenv_args: {size: 3}")
    assert load_config(file).env == "mine:make"


def test_a_strangers_cluster_is_not_joined(run, another_user):
    edit(run / "config.yaml", "workers: 0", "workers: 1")
    edit(run / "config.yaml", "address: null", "address: 127.0.0.1:1")
    with pytest.raises(UserError, match=r"ray\.address '127\.0\.0\.1:1'"):
        Trainer.resume(run)
    assert Trainer.resume(run, workers=0).config.ray.address is None


def test_a_record_that_cannot_be_written_does_not_stop_the_run(own_run, another_user, tmp_path):
    (tmp_path / "data").touch()
    with pytest.warns(UserWarning, match="will need --trust each time"):
        Trainer.resume(own_run, trust=True)


def test_secrets_are_in_the_runs_settings_and_nowhere_else(own_run, tmp_path, capsys):
    run = shutil.copytree(own_run, tmp_path / "run")
    assert main(["report", str(run), "--out", str(tmp_path / "report")]) == 0
    assert main(["evaluate", str(run)]) == 0
    assert main(["export", str(run), "--format", "savedmodel"]) == 0
    files = contents(tmp_path) | {"printed": capsys.readouterr().out.encode()}
    for secret in ("hunter2", "314159265"):
        found_in = [name for name, data in files.items() if secret in name or secret.encode() in data]
        assert found_in == ["run/config.yaml"]
    assert "user: me" in json.loads(files["run/summary.json"])["launches"][0]["command"]

    edit(run / "config.yaml", "hunter2", "removed before sharing")
    load_policy(run)


def test_runs_with_different_secrets_are_told_apart_without_showing_them(tmp_path):
    for seed, token in enumerate(["first", "first", "second"]):
        write_run(tmp_path / str(seed), [0.5], seed, env=OWN, env_args={"token": token})
    seeds = {results.task.name: len(results.groups[0].runs) for results in compare([tmp_path]).tasks}
    assert seeds == {OWN: 2, f"{OWN} (token=hidden value 2)": 1}


def test_which_arguments_are_secret():
    secret = ["token", "HF_TOKEN", "apiKey", "APIKey", "apikey", "access_key_id", "db-password", "client_secret", "pwd"]
    assert all(is_secret(name, "x") for name in secret)
    assert not any(is_secret(name, "x") for name in ["monkey", "keyboard", "tokenizer", "author", "passengers"])
    assert not any(is_secret(name, 3) for name in ["key_dim", "num_keys", "max_tokens"])
    assert is_secret("password", 3) and not is_secret("has_key", True)
    assert redact({"servers": [{"host": "a", "token": "b"}]}) == {"servers": [{"host": "a", "token": "<hidden>"}]}
    assert redact_text("key=3 map=3m", [3]) == "key=<hidden> map=3m"


@pytest.mark.parametrize(
    ("stored", "given"),
    [
        ({"token": "hunter2"}, {"token": "other"}),
        ({"token": "hunter2"}, {"token": None}),
        ({"server": {"port": 1, "token": "hunter2"}}, {"server": {"port": 2}}),
        ({"servers": []}, {"servers": [{"token": "hunter2"}]}),
    ],
    ids=["replaced", "removed", "nested in the stored value", "nested in the new value"],
)
def test_a_change_that_is_refused_on_resuming_shows_no_secret(stored, given):
    config = load_config(env="tests.own.examples:Crew", env_args=stored)
    with pytest.raises(UserError, match="cannot change") as refusal:
        resume_config(config, {}, as_layer({"env_args": given}))
    assert "hunter2" not in str(refusal.value)
