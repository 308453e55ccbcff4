"""A method's name, colour and place."""

import pytest

from mappo_tf import UserError
from mappo_tf.reports.comparison import compare
from mappo_tf.reports.styles import PALETTE, assign_styles
from mappo_tf.runs.labels import Label
from tests.reports.folders import write_run


def names_on_each_map(folder, methods=None):
    comparison = compare([folder], methods)
    return {results.task.name: [group.label for group in results.compared] for results in comparison.tasks}


def write_runs(folder, *runs, **common):
    """Each is a map and its settings."""
    for number, (map_name, settings) in enumerate(runs):
        write_run(folder / str(number), [0.5], map=map_name, **settings, **common)


def lr(value):
    return {"ppo": {"lr": value}}


def gae(value):
    return {"ppo": {"gae_lambda": value}}


def test_an_ablation_on_one_map_leaves_its_baseline_in_the_table_across_maps(tmp_path):
    """The presets of these maps differ in ppo.gae_lambda."""
    ippo = {"algo": "ippo"}
    write_runs(tmp_path, ("3m", {}), ("MMM2", {}), ("3m", gae(0.5)), ("3m", ippo), ("MMM2", ippo))
    comparison = compare([tmp_path])
    assert [list(across.methods) for across in comparison.across_maps] == [["ippo", "mappo"]]
    notes = "\n".join(comparison.notes)
    assert "mappo (ppo.gae_lambda=0.5) is left out of the comparison across 3m, MMM2: it has no score on MMM2." in notes
    assert "ppo.gae_lambda" in comparison.across_maps[0].varying("mappo")


@pytest.mark.parametrize(
    ("variants", "names"),
    [
        ([{}, gae(0.5)], ["mappo", "mappo (ppo.gae_lambda=0.5)"]),
        ([gae(0.5), gae(0.85)], ["mappo (ppo.gae_lambda=0.5)", "mappo (ppo.gae_lambda=0.85)"]),
        ([gae(0.85), gae(0.9)], ["mappo (ppo.gae_lambda=0.85)", "mappo (ppo.gae_lambda=0.9)"]),
        ([{}, {"inputs": {"frames": 2}}], ["mappo", "mappo (network.unit_width=0, inputs.frames=2)"]),
        ([{"network": {"width": x}} for x in (128, 32)], ["mappo (network.width=32)", "mappo (network.width=128)"]),
    ],
)
def test_a_method_has_one_name_on_maps_with_different_presets(tmp_path, variants, names):
    """3m has ppo.gae_lambda=0.9 and no layers for units, and MMM2 has 0.85 and such layers."""
    write_runs(tmp_path, *((map_name, settings) for map_name in ("3m", "MMM2") for settings in variants))
    assert names_on_each_map(tmp_path) == {"3m": names, "MMM2": names}


def test_a_setting_that_was_changed_on_all_maps_is_named_on_all_once_it_is_ablated(tmp_path):
    write_runs(tmp_path, ("3m", lr(0.001)), ("8m", lr(0.001)), ("3m", lr(0.01)))
    assert list(compare([tmp_path]).across_maps[0].methods) == ["mappo (ppo.lr=0.001)"]


def test_a_sweeps_grid_names_the_presets_value_too(tmp_path):
    write_runs(tmp_path, ("3m", lr(0.004)), ("3m", lr(0.01)), label=Label(position=0))
    assert names_on_each_map(tmp_path) == {"3m": ["mappo (ppo.lr=0.004)", "mappo (ppo.lr=0.01)"]}


def test_a_sweeps_variant_has_its_name_colour_and_place_even_where_it_equals_the_baseline(tmp_path):
    write_runs(tmp_path / "plain", ("3m", {}), ("8m", {}), label=Label(position=1))
    write_runs(tmp_path / "variant", ("3m", lr(0.004)), ("8m", lr(0.004)), label=Label("slow", "red", 0))
    assert names_on_each_map(tmp_path) == {"3m": ["slow", "mappo"], "8m": ["slow", "mappo"]}
    assert [style.colour for style in compare([tmp_path]).styles.values()] == ["#ff0000", PALETTE[0]]


def test_the_file_of_methods_renames_colours_orders_and_joins(tmp_path):
    write_runs(tmp_path, ("3m", {}), ("3m", lr(0.01)), ("3m", {"algo": "ippo"}), ("8m", {"algo": "qmix"}))
    file = tmp_path / "methods.yaml"
    file.write_text('mappo: {name: 我们, colour: "#123456"}\nippo: Theirs\nqmix: Theirs\nvdnn: VDN\n', encoding="utf-8")
    assert names_on_each_map(tmp_path, file) == {"3m": ["我们", "我们 (ppo.lr=0.01)", "Theirs"], "8m": ["Theirs"]}
    comparison = compare([tmp_path], file)
    assert [name for name, style in comparison.styles.items() if style.colour == "#123456"] == ["我们"]
    assert list(comparison.across_maps[0].methods) == ["Theirs"]
    assert any("lists vdnn, which has no runs here" in note for note in comparison.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mappo: {colour: reddish}", "methods.yaml.*'reddish' is not a colour"),
        ("mappo:\n  colour: #123456", "Put it in quotes"),
        ("mappo: {color: red}", "Did you mean.*colour"),
        ("mappo: ippo", "both would be called ippo"),
    ],
)
def test_a_mistake_in_the_file_of_methods_is_named(tmp_path, text, message):
    write_runs(tmp_path, ("3m", {}), ("3m", {"algo": "ippo"}))
    (tmp_path / "methods.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        compare([tmp_path], tmp_path / "methods.yaml")


def test_a_no_break_or_chinese_space_in_a_name_is_a_space(tmp_path):
    write_runs(tmp_path, ("3m", {}), label=Label("a\N{NO-BREAK SPACE}b\N{IDEOGRAPHIC SPACE}c"))
    assert names_on_each_map(tmp_path) == {"3m": ["a b c"]}


def test_an_algorithm_keeps_its_look_whatever_else_is_in_the_report(tmp_path):
    write_runs(tmp_path / "few", ("3m", {"algo": "qmix"}))
    write_runs(tmp_path / "more", ("3m", {"algo": "ippo"}), ("3m", {}), ("3m", lr(0.01)))
    styles = compare([tmp_path]).styles
    assert styles["qmix"] == compare([tmp_path / "few"]).styles["qmix"]
    assert len({style.colour for style in styles.values()}) == 4


def test_mappo_keeps_its_colour_beside_an_algorithm_that_shares_its_place():
    styles = assign_styles(dict.fromkeys(["maddpg", "mappo"]), {"maddpg": "maddpg", "mappo": "mappo"})
    assert styles["mappo"].colour == PALETTE[0] != styles["maddpg"].colour


def test_many_methods_all_look_different_and_leave_a_chosen_colour_alone():
    styles = assign_styles({"ours": PALETTE[0], **dict.fromkeys("abcdefghijklmnopqrst")}, {"a": "mappo"})
    assert len({(style.colour, style.dashes) for style in styles.values()}) == 21
