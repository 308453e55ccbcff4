import pytest

from mappo_tf.reports.comparison import compare
from tests.reports.folders import OWN, edit, scores_in, write_run


def test_seeds_pool_whatever_their_names_devices_and_logs(tmp_path):
    write_run(tmp_path / "b", [0.2], seed=7, name="other", threads=1, episode_log=True)
    write_run(tmp_path / "a", [0.8], seed=9)
    assert scores_in(tmp_path)[0] == [("mappo", [0.2, 0.8])]


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"algo": "ippo"}, {"mappo", "ippo"}),
        ({"comm": "commnet"}, {"mappo", "mappo+commnet"}),
        ({"ppo": {"lr": 0.01, "clip": 0.2}}, {"mappo (ppo.lr=0.003)", "mappo (ppo.lr=0.01)"}),
        ({"preset": "paper"}, {"mappo", "mappo (preset=paper)"}),
        ({"init_from": "old"}, {"mappo (init_from=null)", "mappo (init_from=old)"}),
        (
            {"algo": "qmix", "smac": {"reward_win": 5}},
            {"mappo (smac.reward_win=200.0)", "qmix (smac.reward_win=5.0)"},
        ),
    ],
)
def test_other_settings_make_another_row_that_names_them(tmp_path, settings, labels):
    write_run(tmp_path / "a", [0.2])
    write_run(tmp_path / "b", [0.8], seed=1, **settings)
    assert {label for label, _ in scores_in(tmp_path)[0]} == labels


def test_many_differences_move_from_the_label_to_a_note(tmp_path):
    write_run(tmp_path / "a", [0.2])
    write_run(tmp_path / "b", [0.8], network={"cell": "none", "width": 32, "layers": 3, "layer_norm": False})
    scores, notes = scores_in(tmp_path)
    assert scores == [("mappo #1", [0.2]), ("mappo #2", [0.8])]
    assert (
        "mappo #2 on 3m has network.cell=none, network.width=32, network.layers=3, network.layer_norm=false." in notes
    )


def test_back_ends_and_versions_never_meet(tmp_path):
    write_run(tmp_path / "old", [0.1])
    write_run(tmp_path / "new", [0.2], seed=1, version=2)
    edit(write_run(tmp_path / "both", [0.3], seed=2) / "summary.json", "}]", '}, {"rules_version": 2}]')
    write_run(tmp_path / "game", [0.4], env="smac")
    write_run(tmp_path / "older game", [0.5], seed=1, env="smac", version="4.6")
    comparison = compare([tmp_path])
    assert list(map(str, comparison.environments)) == [
        "Built-in simulator (rules version 1), not StarCraft II",
        "Built-in simulator (rules version 1 then 2), not StarCraft II",
        "Built-in simulator (rules version 2), not StarCraft II",
        "StarCraft II (version 4.10, difficulty 7), SMAC",
        "StarCraft II (version 4.6, difficulty 7), SMAC",
    ]
    assert not comparison.across_maps
    assert any("3m are kept apart" in note for note in comparison.notes)


def test_a_task_is_named_for_what_it_was_made_with(tmp_path):
    write_run(tmp_path / "a", [0.5], env=OWN, env_args={"size": 3})
    write_run(tmp_path / "b", [0.5], env=OWN, env_args={"size": 4})
    write_run(tmp_path / "c", [0.5], env="hanabi", map="Small", hanabi={"players": 3})
    write_run(tmp_path / "d", [0.5], env="lever")
    comparison = compare([tmp_path])
    names = ["Small (players=3)", "lever", f"{OWN} (size=3)", f"{OWN} (size=4)"]
    assert [contest.task.name for contest in comparison.contests] == names
    assert comparison.contests[-1].metrics == ["return"]
    assert not comparison.across_maps


def test_a_longer_run_is_scored_where_the_shortest_ends(tmp_path):
    write_run(tmp_path / "short", [0.1, 0.2, 0.3])
    write_run(tmp_path / "long", [0.2, 0.4, 0.6, 1, 1, 1, 1], seed=1)
    scores, notes = scores_in(tmp_path)
    assert scores == [("mappo", [0.2, 0.4])]
    assert "no further than step 3,000, where short ends. These went on: long." in notes


def test_an_unfinished_run_does_not_cut_finished_ones_short(tmp_path):
    write_run(tmp_path / "done", [0, 0.8, 0.9])
    write_run(tmp_path / "begun", [0], seed=1, finished=False)
    write_run(tmp_path / "ahead", [0, 0.6, 0.7, 1, 1], seed=2, finished=False)
    scores, notes = scores_in(tmp_path)
    assert scores == [("mappo", [0.8, 0.6])]
    assert "begun is unfinished, at step 1,000. It is drawn, but left out of the figures." in notes
    assert scores_in(tmp_path / "begun", tmp_path / "ahead")[0] == [("mappo", [0, 0])]


def test_of_two_runs_with_one_seed_the_one_that_got_further_counts(tmp_path):
    write_run(tmp_path / "a", [0.1], finished=False)
    write_run(tmp_path / "b", [0.1, 0.5, 0.9])
    assert scores_in(tmp_path)[0] == [("mappo", [0.5])]


def test_the_last_ten_span_the_same_steps_for_every_seed(tmp_path):
    # Both rise in a line to 1 at step 10,000. The denser one's own last ten would give 0.8875.
    write_run(tmp_path / "sparse", [k / 10 for k in range(1, 11)])
    write_run(tmp_path / "dense", [k / 40 for k in range(1, 41)], seed=1, at=list(range(250, 10_001, 250)))
    scores, notes = scores_in(tmp_path)
    assert scores == [("mappo", [0.55, 0.55])]
    assert "evaluated at different steps" in notes


def test_runs_of_equally_many_episodes_are_compared_whole(tmp_path):
    write_run(tmp_path / "quick", [0.1, 0.2, 0.3], at=[10, 20, 30], counts=[100, 200, 300], episodes=300)
    write_run(tmp_path / "slow", [0.2, 0.4, 0.6], seed=1, at=[30, 60, 90], counts=[101, 203, 340], episodes=300)
    scores, notes = scores_in(tmp_path)
    assert scores == [("mappo", [0.2, 0.4])]
    assert "went on" not in notes
    assert "different steps" not in notes


def test_the_mean_across_maps_keeps_variants_apart_and_names_what_was_tuned(tmp_path):
    for name, cell, wins in [("3m", "gru", 0.2), ("8m", "gru", 0.4), ("3m", "lstm", 0.8), ("8m", "lstm", 1)]:
        write_run(tmp_path / f"{name}-{cell}", [wins], map=name, network={"cell": cell})
    write_run(tmp_path / "alone", [0.5, 0.5], algo="ippo")
    comparison = compare([tmp_path])
    means = {row.label: row.interquartile_mean for row in comparison.across_maps}
    assert means == pytest.approx({"mappo (network.cell=gru)": 0.3, "mappo (network.cell=lstm)": 0.9})
    assert any("varies in" in note and "ppo.lr" in note for note in comparison.notes)
    assert any("unequal training: from 1,000 steps" in note for note in comparison.notes)
