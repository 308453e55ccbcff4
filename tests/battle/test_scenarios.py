import json

import pytest

from mappo_tf import Trainer, UserError, load_config, load_policy
from mappo_tf.__main__ import main
from mappo_tf.envs import BattleEnv
from mappo_tf.envs.battle.maps import find_map
from mappo_tf.runs.config_files import to_stored
from mappo_tf.runs.folder import RunFolder
from tests.helpers import train

FIGHT = """\
terrain: lane
limit: 40
allies:
  - {unit: marine, count: 2, at: [9, 16]}
  - {unit: medivac, at: [7, 16]}
enemies:
  - {unit: Spine Crawler, at: [20, 16]}
"""


def drawing(rows):
    return "terrain: |\n" + "".join(f"  {row}\n" for row in rows)


ISLAND = ["#" * 32] * 14 + ["#" * 8 + ".." + "#" * 8 + "." * 6 + "#" * 8] * 3 + ["#" * 32] * 15


@pytest.fixture
def file(tmp_path):
    def file(text, name="my_fight.yaml"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return file


@pytest.mark.parametrize(
    ("name", "allies", "enemies"),
    [
        ("12m_vs_14m", {"marine": 12}, {"marine": 14}),
        ("4S6Z_vs_4s7z", {"stalker": 4, "zealot": 6}, {"stalker": 4, "zealot": 7}),
        ("2zg1b", {"zergling": 2, "baneling": 1}, {"zergling": 2, "baneling": 1}),
    ],
)
def test_a_name_can_spell_out_a_line_up(name, allies, enemies):
    _, scenario = find_map(name)
    assert {group.unit: group.count for group in scenario.allies} == allies
    assert {group.unit: group.count for group in scenario.enemies} == enemies
    assert load_config(map=name).scenario == scenario


def test_a_scenario_is_stored_with_its_run_and_needs_its_file_no_more(file, tmp_path, capsys):
    path = file(FIGHT.replace("terrain: lane\n", drawing(ISLAND)))
    scenario = find_map(path)[1]
    run = train(tmp_path / "run", map=path)
    (tmp_path / "my_fight.yaml").unlink()
    assert RunFolder(run).read_config().scenario == scenario
    assert Trainer.resume(run, steps=128).run(quiet=True)["environments"][0]["map"] == "my_fight"
    assert load_policy(run).act([[0] * 28] * 3).shape == (3,)
    assert main(["evaluate", str(run), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["episode_length"] <= 40


def test_a_medivac_can_reach_every_ally_even_if_there_are_fewer_enemies(file):
    env = BattleEnv(file(FIGHT))
    env.reset()
    assert env.get_avail_agent_actions(2)[6:] == [1, 1, 0]


def test_a_settings_file_finds_a_scenario_beside_itself(file):
    file(FIGHT, "3m.yaml")
    config = load_config(file("map: 3m.yaml", "settings.yaml"))
    assert (config.map, config.scenario.limit) == ("3m-custom", 40)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("marine", "marin", r"my_fight.yaml, line 4: There is no unit called 'marin'. Did you mean marine\?"),
        ("[9, 16]", "[9, 3]", r"line 4: The allies' marine group at \(9, 3\) is in a chasm"),
        ("[9, 16]", "[90, 16]", "outside the playable area"),
        ("[9, 16]", "[9]", r"line 4: allies\[0\].at must be a list of 2 values"),
        (", at: [9, 16]", "", r"allies\[0\].at is missing"),
        ("count: 2", "count: 100", "line 3: The scenario has 101 allies, and a side may have 100"),
        ("count: 2", "count: 0", "at least 1"),
        ("unit: marine", "unit: medivac", "no armed unit"),
        ("lane", "lanes", r"line 1: There is no terrain called 'lanes'. Did you mean lane\?"),
        ("limit", "limits", r"line 2: limits is not a known setting. Did you mean limit\?"),
        ("limit: 40", "enemy_order: {kind: hold, to: [9, 9]}", "line 2: .* has no destination"),
        ("limit: 40", "enemy_order:\n  to: [9, 99]", "line 3: The enemy's destination at .* is outside"),
        ("limit: 40", "format: 2", "line 2: .* Upgrade mappo_tf"),
        ("terrain: lane\n", drawing(ISLAND[1:]), "31 rows"),
        ("terrain: lane\n", drawing([*ISLAND[1:], "#" * 31]), "Row 32 of the terrain has 31 cells"),
        ("terrain: lane\n", drawing(["#" * 31 + "x", *ISLAND[1:]]), "Row 1 of the terrain has the cell 'x'"),
    ],
)
def test_an_impossible_scenario_is_refused_with_the_reason(file, old, new, message):
    with pytest.raises(UserError, match=message):
        BattleEnv(file(FIGHT.replace(old, new)))


def test_a_group_without_room_is_refused(file):
    with pytest.raises(UserError, match=r"no room for every marine within 8 cells of \(9, 16\)"):
        BattleEnv(file(FIGHT.replace("terrain: lane\n", drawing(ISLAND)).replace("count: 2", "count: 30")))


def test_a_group_does_not_spill_over_a_chasm(file):
    moat = ["." * 32] * 12 + ["." * 6 + "#" * 6 + "." * 20] * 2
    rows = [*moat, *["." * 6 + "##..##" + "." * 20] * 2, *moat[::-1], "." * 32, "." * 32]
    with pytest.raises(UserError, match="no room"):
        BattleEnv(file(FIGHT.replace("terrain: lane\n", drawing(rows)).replace("count: 2", "count: 20")))


def test_a_unit_that_starts_right_on_an_edge_can_walk_along_it(file):
    env = BattleEnv(file("allies: [{unit: marine, at: [2, 26]}]\nenemies: [{unit: marine, at: [29.99999, 2]}]"))
    env.reset()
    env.step([3])
    assert env.get_unit_by_id(0).pos.y == pytest.approx(26 - 1.125)
    assert env.enemies[0].pos.x < 29.7


def test_a_scenario_block_cannot_go_by_another_battles_name(file):
    stored = to_stored(load_config(map="12m_vs_14m"))
    assert load_config(file(stored)).map == "12m_vs_14m"
    assert load_config(file(stored), map="20m").scenario.n_agents == 20
    with pytest.raises(UserError, match="describes another battle"):
        load_config(file(stored.replace("12m_vs_14m", "20m")))
