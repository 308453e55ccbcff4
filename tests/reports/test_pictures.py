import gc

import numpy as np
import pytest
from PIL import Image

from experiments.learning import preset_of, save_reference
from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.reports import files, plots, progress, references
from mappo_tf.reports.comparison import compare
from mappo_tf.reports.curves import Curve
from mappo_tf.reports.progress import draw_run
from mappo_tf.reports.results import read_run
from mappo_tf.reports.styles import LineStyle
from tests.reports.folders import edit, write_run


@pytest.fixture
def drawn(monkeypatch):
    """What would be drawn, as the kind and the label of each series."""
    lines = []

    def draw(title, task, metrics, series, dpi=None):
        lines[:] = [(each.kind, each.label) for each in series]
        return b""

    monkeypatch.setattr(progress, "draw", draw)
    monkeypatch.setattr(files, "draw", draw)
    return lines


@pytest.fixture
def reference(tmp_path, monkeypatch):
    """The only one: two seeds of MAPPO on 3m."""
    monkeypatch.setattr(references, "FOLDER", tmp_path)
    runs = [write_run(tmp_path / f"preset-{seed}", [0.25, 0.75], seed, version=RULES_VERSION) for seed in (4, 6)]
    references.save([read_run(run, run.name, notes=[]) for run in runs])
    return tmp_path / "battle-3m-mappo.json"


def test_a_run_draws_itself_in_place_and_its_figures_do_not_pile_up(tmp_path):
    from matplotlib.figure import Figure

    run = write_run(tmp_path / "run", [0], at=[0], finished=False)
    pictures = []
    figures = []
    for _ in range(2):
        draw_run(run)
        figures.append(sum(type(each) is Figure for each in gc.get_objects()))
        with Image.open(run / "progress.png") as picture:
            pictures.append(picture.tobytes())
        (run / "train.csv").write_text("step,episodes,return,win_rate\n10,0,,\n20,2,3,0.5\n90000,4,3,0.5\n30,")
    assert pictures[0] != pictures[1]
    expected = {"config.yaml", "summary.json", "eval.csv", "train.csv", "progress.png"}
    assert {path.name for path in run.iterdir()} == expected
    assert gc.isenabled()
    assert figures[1] <= figures[0]


def test_a_fault_warns_and_keeps_the_last_picture(tmp_path):
    run = write_run(tmp_path / "run", [0.5])
    (run / "progress.png").write_bytes(b"earlier")
    edit(run / "eval.csv", "0.5", "half")
    with pytest.warns(UserWarning, match=r"not refreshed.*eval\.csv is damaged"):
        draw_run(run)
    assert (run / "progress.png").read_bytes() == b"earlier"


def test_smoothing_counts_each_episode_once(monkeypatch):
    monkeypatch.setattr(progress, "_MOST_POINTS", 1)
    columns = {"step": [10, 20, 30], "episodes": [1, 1, 4], "return": [8, np.nan, 0]}
    assert progress.smoothed(Curve({name: np.array(x) for name, x in columns.items()}))["return"].tolist() == [2]


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({}, ["reference: these settings, 2 seeds"]),
        ({"ppo": {"lr": 0.1}}, ["reference: other settings, 2 seeds"]),
        ({"version": RULES_VERSION + 1}, []),
        ({"env": "smac"}, []),
        ({"algo": "ippo"}, []),
    ],
)
def test_a_reference_is_drawn_only_where_it_applies(tmp_path, reference, drawn, settings, labels):
    draw_run(write_run(tmp_path / "run", [0], **{"version": RULES_VERSION} | settings))
    assert [label for kind, label in drawn if kind == "reference"] == labels


def test_a_report_draws_the_reference_and_the_runs_that_it_leaves_out(tmp_path, reference, drawn):
    settings = {"version": RULES_VERSION, "ppo": {"lr": 0.1, "lr_decay_steps": 150_000, "entropy_decay_steps": 100_000}}
    write_run(tmp_path / "runs/done", [0, 0], **settings)
    write_run(tmp_path / "runs/begun", [0], seed=1, finished=False, steps=2000, **settings)
    comparison = compare([tmp_path / "runs"])
    files.render(comparison)
    assert drawn == [("result", "mappo, 1 seed"), ("detail", None), ("reference", "mappo reference, 2 seeds")]
    assert "mappo on 3m differs from its reference curve in ppo.lr." in comparison.notes


@pytest.mark.parametrize("metric", ["win_rate", "return"])
def test_a_reference_stretches_no_axis(metric):
    from matplotlib.figure import Figure

    def limits(*series):
        axes = Figure().subplots()
        plots.draw_curves(axes, metric, series)
        return axes.get_xlim(), axes.get_ylim(), len(axes.lines)

    def series(kind, end):
        columns = {"step": [0, 1000 * end], "win_rate": [0, end / 100], "return": [-end, end]}
        return plots.Series([Curve({name: np.array(x) for name, x in columns.items()})], kind, LineStyle("red"))

    x, y, _ = limits(series("result", 1))
    assert limits(series("reference", 100), series("result", 1)) == (x, y, 2)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"steps": "200k", "threads": 1}, {9: [1]}),
        ({"steps": "100k"}, {4: [0.25, 0.75], 6: [0.25, 0.75]}),
        ({"steps": "200k", "ppo": {"clip": 0.1}}, {4: [0.25, 0.75], 6: [0.25, 0.75]}),
    ],
)
def test_only_a_run_of_the_unchanged_preset_replaces_the_reference(tmp_path, reference, settings, expected):
    save_reference([write_run(tmp_path / "run", [1], seed=9, version=RULES_VERSION, **settings)])
    curves = references.read(reference).curves
    assert {seed: curve["win_rate"].tolist() for seed, curve in curves.items()} == expected


@pytest.mark.parametrize("path", sorted(references.FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_a_shipped_reference_is_of_todays_preset_and_rules(path):
    """If not, measure it again with `python -m experiments.learning --save`, or delete it."""
    reference = references.read(path)
    assert reference.departures(preset_of(reference.settings)) == []
    assert reference.task.environment.versions == (
        (str(RULES_VERSION),) if reference.settings["env"] == "battle" else ()
    )
    assert references.find(reference.task, reference.algorithm)
