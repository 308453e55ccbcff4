"""`--preset paper` has the values in the configuration files of the code that it names."""

import pytest

from mappo_tf import load_config
from mappo_tf.core import schema

PYMARL = {
    "steps": 2_000_000,
    "envs": 1,
    "network.cell": "gru",
    "network.width": 64,
    "network.layers": 1,
    "network.activation": "relu",
    "network.layer_norm": False,
    "network.unit_width": 0,
    "inputs.agent_id": True,
    "inputs.previous_action": True,
    "inputs.normalise": False,
    "smac.observation": "smac",
    "smac.state": "smac",
    "smac.state_last_action": True,
    "smac.continuing_episode": False,
    "td.gamma": 0.99,
    "td.optimiser": "rmsprop",
    "td.lr_decay_steps": 0,
    "td.weight_decay": 0,
    "td.max_grad_norm": 10,
    "td.target_interval": 200,
    "td.target_rate": 1,
    "eval.episodes": 32,
}
VALUE_LEARNER = PYMARL | {
    "td.lr": 5e-4,
    "td.td_lambda": 0,
    "q.double": True,
    "replay.episodes": 5000,
    "replay.batch": 32,
    "replay.warmup": 32,
    "replay.updates_per_episode": 1,
    "replay.half_precision": False,
    "epsilon.start": 1,
    "epsilon.final": 0.05,
    "epsilon.steps": 50_000,
    "eval.interval": 10_000,
}
QMIX = VALUE_LEARNER | {"mixer.width": 32, "mixer.hyper_width": 64}
WEIGHTED_QMIX = QMIX | {"weighted.alpha": 0.5, "weighted.width": 256}
MARL_ALGORITHMS_COMA = PYMARL | {
    "actor.lr": 1e-4,
    "td.lr": 1e-3,
    "td.td_lambda": 0.8,
    "pg.episodes": 1,
    "pg.critic_width": 128,
    "pg.entropy": 0,
    "epsilon.start": 0.5,
    "epsilon.final": 0.02,
    "epsilon.episodes": round((0.5 - 0.02) / 0.00064),
    "eval.interval": 5000,
}
PUBLISHED = {
    "iql": VALUE_LEARNER,
    "vdn": VALUE_LEARNER,
    "qmix": QMIX,
    "cw-qmix": WEIGHTED_QMIX,
    "ow-qmix": WEIGHTED_QMIX,
    "coma": MARL_ALGORITHMS_COMA,
}


@pytest.mark.parametrize("env", ["battle", "smac"])
@pytest.mark.parametrize("algo", PUBLISHED)
def test_the_settings_are_the_published_ones(algo, env):
    settings = schema.flatten(load_config(env=env, map="2s3z", algo=algo, preset="paper").as_layer())
    assert {name: settings[name] for name in PUBLISHED[algo]} == PUBLISHED[algo]


@pytest.mark.parametrize(
    ("name", "length"),
    [("5m_vs_6m", 70), ("2c_vs_64zg", 62), ("27m_vs_30m", 50), ("bane_vs_bane", 57), ("MMM2", 118), ("3s_vs_5z", 214)],
)
def test_replay_has_room_for_5000_episodes_as_long_as_trained_teams_play(name, length):
    assert load_config(map=name, algo="qmix", preset="paper").replay.capacity >= 5000 * (length + 1)


@pytest.mark.parametrize(("env", "capacity", "interval"), [("battle", 150_000, 50_000), ("smac", 250_000, 20_000)])
def test_the_default_presets_have_a_replay_of_their_own(env, capacity, interval):
    config = load_config(env=env, map="MMM2", algo="ow-qmix")
    assert (config.replay.capacity, config.replay.episodes, config.eval.interval) == (capacity, None, interval)
    assert config.epsilon.steps == 50_000


@pytest.mark.parametrize("env", ["battle", "smacv2"])
def test_on_smacv2_qmix_has_that_papers_settings(env):
    expected = QMIX | {
        "steps": 10_000_000,
        "envs": 4,
        "td.optimiser": "adam",
        "td.lr": 1e-3,
        "td.td_lambda": 0.4,
        "td.target_interval": 200 / 4,
        "replay.batch": 128,
        "replay.warmup": 128,
        "replay.updates_per_episode": 1 / 4,
        "epsilon.steps": 100_000,
    }
    settings = schema.flatten(load_config(env=env, map="zerg_5_vs_5", algo="qmix", preset="paper").as_layer())
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize("algo", ["mappo", "qmix", "pqn", "coma"])
def test_a_paper_preset_that_loads_on_smacv2_in_the_simulator_loads_on_the_game(algo):
    simulated, real = (
        load_config(env=env, map="zerg_5_vs_5", algo=algo, preset="paper") for env in ("battle", "smacv2")
    )
    assert (real.network, real.steps, real.episodes) == (simulated.network, simulated.steps, simulated.episodes)
