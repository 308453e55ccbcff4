import pytest

from mappo_tf import UserError, load_config
from mappo_tf.__main__ import main
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import suggest, suggest_setting
from mappo_tf.core.other_trainers import TRANSLATIONS, translation_of
from tests.helpers import ROOT

SETTINGS = [*schema.names(Config), "config"]


def names_in(row):
    return f"{row.on_policy} {row.pymarl} {row.harl}".split()


def test_each_of_their_names_has_one_row_and_leads_to_settings_of_ours():
    for row in TRANSLATIONS:
        assert set(row.ours.split()) <= set(SETTINGS)
        assert row.ours or row.note
        for name in names_in(row):
            assert translation_of(name) is row
            assert name not in SETTINGS  # it would be accepted, in our sense
            expected = f"Did you mean {row.ours.replace(' ', ' or ')}? {row.note}" if row.ours else row.note
            assert suggest_setting(name, SETTINGS) == expected.strip()


def test_the_manual_shows_the_table():
    def line(row):
        cells = [", ".join(f"`{name}`" for name in names.split()) for names in row[:4]]
        return f"| {' | '.join([*cells, row.note])} |".replace("|  ", "| ")

    page = (ROOT / "docs/translation.md").read_text(encoding="utf-8")
    shown = [each for each in page.splitlines() if each.startswith("| ")][1:]
    assert shown == list(map(line, TRANSLATIONS))


@pytest.mark.parametrize(
    ("command", "hints"),
    [
        ("train --map_name MMM2", ["Did you mean --map?"]),
        ("train --env_name StarCraft2 --n_rollout_threads=8", ["Did you mean --env?", "Did you mean --envs?"]),
        ("train --episode_length 400", ["Did you mean --rollout?"]),
        ("train --entropy_coef 0.01", ["Did you mean --ppo.entropy?"]),
        (
            "train --use_value_active_masks",
            ["Did you mean --ppo.mask-dead-values? In on-policy, giving the flag"],
        ),
        ("train --layer_N 1", ["--network.layers? Ours counts the first layer too"]),
        ("train --config=qmix", ["Did you mean --algo qmix?"]),
        ("train with t_max=5 env_args.step_mul=4", ["t_max: Did you mean --steps?", "mean --smac.step-mul?"]),
        ("train --env-args map_name=8m", ["Did you mean map?"]),
        ("train --env StarCraft2", ["Did you mean smac?"]),
        ("train --algo rmappo", ["--network.cell gru"]),
        ("evaluate --heuristic --map_name 8m", ["Did you mean --map?"]),
        ("train --ls_step 10", ["--ls-step. See"]),
        ("report runs --map_name 8m --log_interval 5", ["--map-name.\n", "--log-interval. See"]),
    ],
)
def test_their_commands_are_refused_with_our_names(command, hints, capsys):
    assert main(command.split()) == 2
    error = capsys.readouterr().err
    assert [hint for hint in hints if hint not in error] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nt_max: 2050000", r"line 2: t_max is not a known setting. Did you mean steps\?"),
        ("ppo: {clip_param: 0.1}", r"Did you mean ppo.clip\?"),
        ("env_args:\n  difficulty: '7'", r"line 1: .*Did you mean smac.difficulty\?"),
        ("train: {num_env_steps: 10}", "one of HARL's sections"),
        ("hypernet_layers: 2", r"known setting. See mappo-tf train --help all.$"),
    ],
)
def test_their_files_are_refused_with_our_names(text, message, tmp_path):
    (tmp_path / "theirs.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "theirs.yaml")


def test_a_hint_by_spelling_is_given_only_when_it_is_close():
    for typed, meant in {"step": "steps", "sede": "seed", "netwrok.widht": "network.width"}.items():
        assert suggest_setting(typed, SETTINGS) == f"Did you mean {meant}?"
    for typed in ("run_name", "n_threads_per_env", "episode_count", "ppo.beta", "x"):
        assert suggest_setting(typed, SETTINGS) == ""
    assert suggest("marauder", ["marine", "medivac"]) == "Choose from: marine, medivac."
