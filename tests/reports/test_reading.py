import shutil

import pytest

from mappo_tf import UserError, load_config
from mappo_tf.reports.comparison import compare
from mappo_tf.reports.curves import CurveFile, read_curve
from mappo_tf.runs.config_files import to_stored
from tests.reports.folders import OWN, edit, scores_in, write_run

HEADER = "step,return,win_rate,dead_allies\n"


def read(tmp_path, text):
    (tmp_path / "eval.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    curve, torn = read_curve(tmp_path / "eval.csv")
    return curve["win_rate"].tolist(), torn


def test_a_file_that_a_spreadsheet_saved_reads_the_same(tmp_path):
    text = '\ufeff"Win rate", step ,return,x\r\n0.25,0,1,\r\n\r\n"5E-01",1.0E+03, 2,\r\n,,,\r\n'
    assert read(tmp_path, text) == ([0.25, 0.5], False)
    assert read(tmp_path, f"{HEADER}20,9,0.5,3\n10,1,0.25,3\n") == ([0.25, 0.5], False)


@pytest.mark.parametrize(("delimiter", "decimal_mark"), [(";", ","), (";", "."), ("\t", ".")])
def test_other_delimiters_read_the_same(tmp_path, delimiter, decimal_mark):
    text = f"{HEADER}10,-1.5,0.25,3\n20,9,0.5,3\n".replace(",", delimiter).replace(".", decimal_mark)
    assert read(tmp_path, text) == ([0.25, 0.5], False)


@pytest.mark.parametrize(
    ("ending", "whole"), [("2", False), ("20,9,", False), ("20,9,0.7", False), ("20,9,0.75,", True)]
)
def test_a_last_row_without_a_line_end_counts_only_if_its_scores_are_whole(tmp_path, ending, whole):
    win_rates = [0.5, 0.75] if whole else [0.5]
    assert read(tmp_path, f"{HEADER}10,1,0.5,3\n{ending}") == (win_rates, not whole)


def test_a_half_written_row_is_left_out_only_for_the_maps_whose_cells_it_lacks(tmp_path):
    (tmp_path / "eval.csv").write_text("step,return/3m,return/MMM,x\n10,1,2,0\n20,3,4")
    file = CurveFile(tmp_path / "eval.csv")
    curves = [file.curve(of_map=name) for name in ("MMM", "3m")]
    assert [(curve["return"].tolist(), is_torn) for curve, is_torn in curves] == [([2], True), ([1, 3], False)]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "header with the column step"),
        ("step|return\n1|2\n", "header with the column step"),
        ("step;win_rate\n1;1\n", "header with the column return"),
        ("step;return\n64;1.234\n128;2,5\n", "line 2 has '1.234' as its return"),
        ("step\treturn\n64\t1,234\n", "line 2 has '1,234' as its return"),
        (f"{HEADER}28.672,2,1,0\n", "line 2 has '28.672' as its step"),
        (HEADER.encode("utf-16"), "UTF-8"),
        (f"{HEADER}1,2\n2,2,1,0\n", "line 2 has 2 cells"),
        (f"{HEADER}1,2,0,5,0\n", "line 2 has 5 cells"),
        (f"{HEADER}1,nan,1,0\n", "line 2 has 'nan' as its return"),
        (f"{HEADER}1,2,,0\n", "line 2 has '' as its win_rate"),
        (f"{HEADER}1,2,85,0\n", "line 2 has '85' as its win_rate"),
        (f"{HEADER}5,2,1,0\n\n5,2,1,0\n", "line 4 has step 5, as line 2 does"),
    ],
)
def test_damage_is_named(tmp_path, text, reason):
    with pytest.raises(UserError, match=rf"eval\.csv is damaged: .*{reason}"):
        read(tmp_path, text)


def test_a_damaged_run_is_an_error_by_name_and_a_note_within_a_folder(tmp_path):
    write_run(tmp_path / "sound", [0.5])
    edit(write_run(tmp_path / "broken", [0.25], seed=1) / "eval.csv", "0.25", "?")
    scores, notes = scores_in(tmp_path)
    assert scores == [("mappo", [0.5])]
    assert f"broken is left out. {tmp_path / 'broken/eval.csv'} is damaged" in notes
    with pytest.raises(UserError, match=r"broken.eval\.csv is damaged"):
        scores_in(tmp_path, tmp_path / "broken")
    assert len(compare([tmp_path / "sound", tmp_path / "broken"], strict=False).left_out) == 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("summary.json", "[]", "missing or damaged"),
        ("summary.json", '{"format": 99}', "Upgrade"),
        ("eval.csv", HEADER, "no evaluation yet"),
    ],
)
def test_a_folder_without_a_usable_run_gives_the_reason(tmp_path, name, text, message):
    (write_run(tmp_path / "run", [0.5]) / name).write_text(text)
    with pytest.raises(UserError, match=message):
        scores_in(tmp_path)


@pytest.mark.parametrize(
    ("rest", "note"), [("2000,2000,1", "is half-written"), ("", "lacks the evaluation at step 2,000")]
)
def test_a_file_that_was_cut_short_makes_a_run_unfinished(tmp_path, rest, note):
    edit(write_run(tmp_path / "run", [0.5, 0.75]) / "eval.csv", "2000,2000,15.0,0.75,25\n", rest)
    scores, notes = scores_in(tmp_path)
    assert scores == [("mappo", [0.5])]
    assert note in notes
    assert "run is unfinished" in notes


def test_a_run_is_known_by_more_than_its_settings(tmp_path):
    (tmp_path / "config.yaml").write_text("map: 3m")
    write_run(tmp_path / "whole", [0.5])
    (write_run(tmp_path / "partial", [0.5], seed=1) / "config.yaml").unlink()
    scores, notes = scores_in(tmp_path)
    assert scores == [("mappo", [0.5])]
    assert "partial is left out. Cannot read" in notes


def test_seeds_whose_files_are_otherwise_equal_keep_their_own_seeds(tmp_path):
    for seed in (7, 12):
        run = write_run(tmp_path / str(seed), [0.5])
        (run / "config.yaml").write_text(to_stored(load_config(seed=seed)), newline="\n")
    assert [run.seed for run in compare([tmp_path]).tasks[0].groups[0].runs] == [7, 12]


def test_a_run_counts_once_however_it_is_reached(tmp_path):
    run = write_run(tmp_path / "first/run", [0.5])
    shutil.copytree(run, tmp_path / "second/run")
    (tmp_path / "link").symlink_to(run)
    (tmp_path / "second/loop").symlink_to(tmp_path)
    scores, notes = scores_in(tmp_path, run, run)
    assert scores == [("mappo", [0.5])]
    assert notes.count("left out") == 1
    assert "second/run is left out: it has the settings and the seed (0) of first/run" in notes


def test_an_env_that_reports_only_its_wins_has_none_where_the_cell_is_empty(tmp_path):
    run = write_run(tmp_path / "run", [0, 0], env=OWN)
    (run / "eval.csv").write_text("step,return,win_rate\n1900,7,\n2000,7,0.5\n")
    assert scores_in(run)[0] == [("mappo", [0.25])]


def test_a_run_on_several_maps_has_a_curve_for_each(tmp_path):
    run = write_run(tmp_path / "run", [0.5], map="3m,8m")
    (run / "eval.csv").write_text("step,return,return/3m,return/8m\n1000,2,1,3\n")
    assert [scores for _, scores in scores_in(run)[0]] == [[1], [3]]
