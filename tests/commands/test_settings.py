import importlib.util
import json

import pytest

from mappo_tf import UserError, load_config
from mappo_tf.algorithms import registry
from mappo_tf.algorithms.registry import readers_of
from mappo_tf.config import presets
from mappo_tf.config.resuming import resume_config
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.yaml_files import read_yaml
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.hanabi import VARIANTS
from mappo_tf.envs.small import GAMES

SQUAD = "[{unit: marine, at: [9, 9]}]"


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "settings.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "settings.yaml"

    return file


def test_flags_beat_the_file_which_beats_the_preset_which_beats_the_defaults(file):
    config = load_config(file("preset: paper\nmap: 5m_vs_6m\nppo: {lr: 0.1, entropy: 0.2}"), ppo={"lr": 0.3})
    assert (config.ppo.lr, config.ppo.entropy, config.ppo.clip, config.ppo.gamma) == (0.3, 0.2, 0.05, 0.99)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffmap: mmm2\r\nsteps: 2M\r\nppo:\r\n  lr: 5e-4\r\n  value-clip: No\r\n",
        "MAP: 'MMM2'\nsteps: 2_000_000\nppo.lr: '0.0005'\nppo.value_clip: off\n",
        "map: MMM2\nsteps: 2e6\nalgo: MAPPO\nppo: {lr: .0005, value_clip: False}\n".encode("utf-16"),
    ],
)
def test_settings_as_people_write_them(file, text):
    assert load_config(file(text)) == load_config(map="MMM2", steps=2_000_000, ppo={"lr": 0.0005, "value_clip": False})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nppo:\n  epoch: 3", r"line 3: ppo.epoch is not a known setting. Did you mean ppo.epochs\?"),
        ("seed: 1\nseed: 2", "line 2: seed is given twice"),
        ("ppo: {lr: 1}\nppo.lr: 2", "line 2: ppo.lr is given twice"),
        ("steps: 1.5", "line 1: steps must be a whole number"),
        ("seed: 1\nsteps: 500.000", "line 2: steps is 500.000, whose point may mark thousands or decimals"),
        ("seed:", "seed must be a whole number, not empty"),
        ("ppo:\n  lr: nan", "line 2: ppo.lr must be a number"),
        ("ppo:\n  gamma: 1.01", "ppo.gamma must be at most 1"),
        ("network:\n  cell:", "network.cell must be one of lstm, gru, none, not empty"),
        ("ppo: 3", "ppo must be a group"),
        ("xla: perhaps", "xla must be true or false"),
        ("- a list", "must consist of `key: value` lines"),
        ("name: !!python/object/apply:os.getcwd []", "tags such as"),
        ("name: &loop [*loop]", "refers to itself"),
        ("".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}' if i else 'x'] * 9)}]\n" for i in range(9)), "expands"),
        pytest.param(f"a: &a {'x' * 20_000}\nb: [{', '.join(['*a'] * 100)}]", "expands.*characters", id="long aliases"),
        ("seed: 1\nalgo: qmx", "line 2: There is no algo called"),
        ("seed: 1\nmap: MM2", "line 2: There is no map called"),
        ("algo: qmix\nppo:\n  lr: 1", "line 3: ppo.lr does not apply"),
        ("lr: 1", r"line 1: .*Did you mean ppo.lr or"),
        ("env_args: {a-b: 1, a_b: 2}", "line 1: env_args.a_b is given twice"),
        ("scenario:\n  allies:\n  - at: [9, 9]\n    unit: zelot", "line 4: There is no unit"),
        (f"scenario:\n  enemies: {SQUAD}\n  allies: {SQUAD}\n  terrain: platau", "line 4: There is no terrain"),
        (f"scenario:\n  enemies: {SQUAD}\n  allies:\n  - unit: marine\n    at: [5, 55]", "line 5: .* is outside"),
        (b"name: caf\xe9", "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(file, text, message):
    with pytest.raises(UserError, match=message):
        load_config(file(text))


def test_a_point_is_a_decimal_point_wherever_it_can_be_nothing_else():
    assert [load_config(steps=x).steps for x in ("500.0", 500.0, "1.500k", "1500.000")] == [500, 500, 1500, 1500]
    assert load_config(ppo={"max_grad_norm": "1.500"}).ppo.max_grad_norm == 1.5


@pytest.mark.parametrize("algo", registry.ALGORITHMS)
def test_a_keyword_that_the_algorithm_ignores_is_refused_even_at_its_default(algo, file):
    """Those that ask to do without a feature are obeyed. A file may list any, as a run's own does."""
    defaults, config = schema.flatten(Config().as_layer()), load_config(algo=algo)
    obeyed = ("comm", "learners", "smac.state")
    ignored = {name: x for name, x in defaults.items() if not registry.ALGORITHMS[algo].reads(name) and x is not None}
    for name, value in ignored.items():
        if name not in obeyed:
            with pytest.raises(UserError, match=f"^{name} does not apply to --algo {algo}"):
                config.refuse_ignored(schema.check(Config, {name: value}))
    name = "td.gamma" if algo in readers_of("ppo") else "ppo.clip"
    for give in (lambda x: load_config(algo=algo, **x), lambda x: resume_config(config, {}, schema.check(Config, x))):
        with pytest.raises(UserError, match=f"{name} does not apply"):
            give({name: defaults[name]})
    assert load_config(algo=algo, **{name: ignored[name] for name in obeyed if name in ignored}) == config
    assert load_config(file(json.dumps(ignored)), algo=algo) == config


def test_keywords_of_an_environment_take_hyphens_in_a_file_too(file):
    assert load_config(file("env: mine:make\nenv-args: {max-cycles: 50}")).env_args == {"max_cycles": 50}


def test_a_terrain_is_the_same_in_any_letter_case(file):
    texts = (f"scenario: {{allies: {SQUAD}, enemies: {SQUAD}, terrain: {name}}}" for name in ("Open", "open"))
    assert len({load_config(file(text)).scenario for text in texts}) == 1


def test_a_preset_gives_way_where_it_would_undo_or_forbid_a_choice():
    preset = load_config(map="8m")
    assert preset.network.unit_width and not preset.smac.state_last_action
    assert load_config(map="8m", inputs={"frames": 2}).network.unit_width == 0
    assert load_config(map="8m", smac={"state": "pruned"}).smac.state_last_action
    assert load_config(algo="reinforce", td={"lr": 0.1}).actor.lr is None
    assert load_config(env="smac", workers=1, ray={"evaluators": 4}).eval.size == 4


@pytest.mark.parametrize(
    ("env", "maps"),
    [("battle", [*built_in_maps(), "12m_vs_14m"]), ("smac", built_in_maps()), ("smacv2", ["zerg_10_vs_11"])],
)
def test_mappo_and_ippo_have_an_lstm_on_every_map(env, maps):
    configs = [load_config(env=env, map=name, algo=algo) for name in maps for algo in ("mappo", "ippo")]
    assert {(config.network.cell, config.inputs.frames) for config in configs} == {("lstm", 1)}


PAPER = {
    "3m 8m 2s3z 2m_vs_1z 2s_vs_1sc 3s_vs_3z 1c3s5z MMM so_many_baneling bane_vs_bane": (15, 0.2, "gru", 1, 1, 0.01),
    "8m_vs_9m": (15, 0.05, "gru", 1, 1, 0.01),
    "3s_vs_4z": (15, 0.2, "none", 4, 1, 0.01),
    "3s_vs_5z": (15, 0.05, "none", 4, 1, 0.01),
    "5m_vs_6m": (10, 0.05, "gru", 1, 1, 0.01),
    "10m_vs_11m 25m": (10, 0.2, "gru", 1, 1, 0.01),
    "3s5z 3s5z_vs_3s6z 2c_vs_64zg 27m_vs_30m": (5, 0.2, "gru", 1, 1, 0.01),
    "MMM2": (5, 0.2, "gru", 1, 2, 1),
    "corridor 6h_vs_8z": (5, 0.2, "none", 1, 1, 0.01),
}


@pytest.mark.parametrize("name", built_in_maps())
def test_the_paper_preset(name):
    config = load_config(map=name, preset="paper")
    ppo, network, smac = config.ppo, config.network, config.smac
    (expected,) = [values for maps, values in PAPER.items() if name in maps.split()]
    assert (ppo.epochs, ppo.clip, network.cell, config.inputs.frames, ppo.minibatches, network.head_gain) == expected
    assert (config.envs, config.rollout, config.steps, ppo.chunk_length) == (8, 400, 10_000_000, 10)
    assert (ppo.lr, ppo.lr_decay_steps, ppo.weight_decay, ppo.max_grad_norm, ppo.entropy) == (5e-4, 0, 0, 10, 0.01)
    assert (ppo.gamma, ppo.gae_lambda, ppo.huber_delta, ppo.mask_dead_values) == (0.99, 0.95, 10, False)
    assert (smac.observation, smac.state, smac.add_center_xy, smac.death_masking) == ("paper", "pruned", True, True)
    assert (network.width, network.layers, network.layer_norm, ppo.value_norm, ppo.value_clip) == (
        64,
        2,
        True,
        True,
        True,
    )
    assert not (config.inputs.agent_id or config.inputs.previous_action or smac.continuing_episode)


@pytest.mark.parametrize("preset", sorted(presets.FOLDER.glob("*.yaml")), ids=lambda path: path.stem)
def test_presets_name_real_maps(preset):
    names = {name for heading in read_yaml(preset) for name in heading.replace(" on ", ", ").split(", ")}
    names -= {"all", *built_in_maps(), *VARIANTS, *registry.ALGORITHMS, *GAMES, "commnet", "g2anet"}
    assert all("." in name and importlib.util.find_spec(name) for name in names)


def test_a_known_environment_has_a_preset_whatever_its_version():
    envs = ("mpe2.simple_spread_v3:env", "mpe2.simple_spread_v4:parallel_env", "mine.simple_spread_v4:env")
    assert [load_config(env=env).ppo.gamma for env in envs] == [0.9, 0.9, 0.99]


def test_asking_for_a_preset_that_the_file_overrides_gets_a_warning(file):
    with pytest.warns(UserWarning, match="beat those of the preset paper"):
        assert load_config(file("preset: default\nenvs: 16"), preset="paper").envs == 16
