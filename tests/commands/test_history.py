"""Resuming never destroys what a run has logged, whatever its user has done to the folder."""

import csv
import shutil

import pytest

from mappo_tf import Trainer, UserError
from mappo_tf.reports.curves import read_curve
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.metrics import Metrics
from mappo_tf.runs.tables import Table
from tests.commands.test_resume import assert_same_run
from tests.helpers import contents, rows, scalars, train
from tests.own.examples import HERE, Mischievous


def steps_in(folder, table):
    return [int(row["step"]) for row in rows(folder, table)]


def open_only(run, **settings):
    """Resume, and stop before the first rollout."""
    trainer = Trainer.resume(run, **settings)
    trainer.stop()
    trainer.run(quiet=True)


def test_what_was_logged_after_the_only_checkpoint_left_is_set_aside(run, finished_run):
    shutil.rmtree(RunFolder(run).checkpoints.path(640))
    open_only(run)
    aside = run / "set-aside/1"
    assert (steps_in(run, "eval"), steps_in(aside, "eval")) == ([0, 256, 512], [640])
    for table in ("train", "eval"):
        assert rows(run, table) + rows(aside, table) == rows(finished_run, table)
    (events,) = aside.glob("events.*")
    events.rename(aside / "events.out.tfevents.0")
    assert {tag: series + scalars(aside).get(tag, []) for tag, series in scalars(run).items()} == scalars(finished_run)


def test_tables_that_a_spreadsheet_sorted_and_saved_resume_as_the_originals_do(run, finished_run):
    for path in run.glob("*.csv"):
        with path.open(newline="") as file:
            header, *lines = [cells[::-1] for cells in csv.reader(file)]
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, *lines[::-1], [""] * len(header)])
    Trainer.resume(run).run(quiet=True)
    assert_same_run(run, finished_run)


def test_a_run_goes_on_without_rows_that_are_gone(run):
    (run / "train.csv").unlink()
    with pytest.warns(UserWarning, match=r"train\.csv lacks 10 of the 10 rows"):
        Trainer.resume(run, steps=704).run(quiet=True)
    assert (steps_in(run, "train"), steps_in(run, "eval")) == ([704], [0, 256, 512, 704])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"step;return\n0;1,5\n", "not a comma-separated header"),
        ("step,return\n0,1\n".encode("utf-16"), "not CSV text in UTF-8"),
        (b'step,return\n0,1\n"1,024",2\n', "line 3 has '1,024' as its step"),
        (b"step,return\n0,1\n1.024,2\n", "line 3 has '1.024' as its step"),
        (b"step,return\n0,1,5\n", "line 2 has 3 cells"),
    ],
)
def test_a_table_that_cannot_be_read_is_named(data, reason, tmp_path):
    (tmp_path / "eval.csv").write_bytes(data)
    (tmp_path / "train.csv").write_text("step,return\n64,1\n")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=rf"eval\.csv is damaged: .*{reason}.*move it away"):
        Metrics(tmp_path, ()).begin("", {})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("left", ["summary.json", "train.csv", "eval.csv"])
def test_results_without_a_checkpoint_are_not_written_over(left, run):
    shutil.rmtree(run / "checkpoints")
    for name in {"summary.json", "train.csv", "eval.csv"} - {left}:
        (run / name).unlink()
    before = contents(run)
    with pytest.raises(UserError, match=r"no checkpoint.*would write over the run's results"):
        Trainer.resume(run)
    assert contents(run) == before


def test_a_table_gains_columns_and_outlasts_what_is_done_to_it_during_training(tmp_path):
    path = tmp_path / "table.csv"
    table = Table(path, ["step"])
    for row in ({"step": 1}, {"step": 2, "loss": 0.5}, {"step": 3}):
        table.append(row)
    assert path.read_text() == "step,loss\n1,\n2,0.5\n3,\n"

    path.write_bytes(b"\xef\xbb\xbfloss,step\r\n,3\r\n0.5,2\r\n,1")
    table.append({"step": 4, "loss": 7})
    assert path.read_text() == "loss,step\n,1\n0.5,2\n,3\n7,4\n"

    path.unlink()
    with pytest.warns(UserWarning, match="lacks 4 of the 4 rows"):
        table.append({"step": 5})
    assert path.read_text() == "loss,step\n,5\n"

    path.write_text("loss;step\n;5\n")
    with pytest.warns(UserWarning, match="can no longer be read|lacks 1 of"):
        table.append({"step": 6})
    assert path.read_text() == "loss,step\n,6\n"
    assert (tmp_path / "set-aside/1/table.csv").read_text() == "loss;step\n;5\n"


def test_a_row_that_a_kill_cut_short_is_not_taken_for_an_early_one(tmp_path):
    path = tmp_path / "train.csv"
    path.write_text("step,return\n64,1\n128,2\n19")
    kept, dropped = Table(path, []).read().split(128)
    assert ([row["step"] for row in kept], dropped) == (["64", "128"], [{"step": "19"}])


def test_the_keys_of_info_stay_text(tmp_path, monkeypatch):
    keys = ["score\r", "a,b", 'say "x"\n', "x;=1+1", "分数"]
    monkeypatch.setattr(Mischievous, "info", dict.fromkeys([*keys, "\udc80"], 1))
    run = train(tmp_path, env=f"{HERE}:Mischievous", network={"cell": "none"}, episode_log=True)
    Trainer.resume(run, steps=128).run(quiet=True)
    for table in ("train", "eval", "episodes"):
        found = Table(run / f"{table}.csv", []).read()
        assert {row[f"info/{key}"] for row in found.rows for key in [*keys, "\\udc80"]} == {"1.0"}
    assert read_curve(run / "eval.csv")[0]["step"].tolist() == [0, 128]


def test_a_users_metric_passes_for_neither_a_counter_nor_a_formula(tmp_path):
    Metrics(tmp_path, ()).training({"step": 64, "episodes": 1}, {}, {"step": 0.5, "=1+1": 2}, {})
    (row,) = rows(tmp_path, "train")
    assert (row["step"], row["own/step"], row["own/=1+1"]) == ("64", "0.5", "2")
