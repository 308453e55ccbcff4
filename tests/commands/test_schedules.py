"""Schedules follow the length of a new run, and go on as they were in a resumed one."""

import pytest

from mappo_tf import Trainer, load_config
from mappo_tf.algorithms import registry
from mappo_tf.algorithms.base import Clock
from mappo_tf.config.resuming import resume_config
from mappo_tf.config.schedules import LENGTHS
from mappo_tf.core import schema
from mappo_tf.runtime.announcing import describe_rates
from tests.helpers import rows
from tests.learning.session import session_of


def lengths(config):
    return config.ppo.lr_decay_steps, config.ppo.entropy_decay_steps


def test_a_presets_schedules_keep_their_share_of_a_longer_or_shorter_run():
    assert lengths(load_config(map="3m")) == (150_000, 100_000)
    assert lengths(load_config(map="3m", steps="6M")) == (4_500_000, 3_000_000)
    assert lengths(load_config(map="corridor", steps="1M")) == (1_000_000, 800_000)
    assert lengths(load_config(map="3m", steps=1)) == (1, 1)
    assert load_config(algo="qmix", map="3m", steps="1M").epsilon.steps == 250_000


@pytest.mark.parametrize("env", ["battle", "smac", "hanabi", "gold-miner", "mine:make"])
@pytest.mark.parametrize("algo", ["mappo", "qmix", "cons", "maddpg", "masac", "coma"])
def test_they_do_so_in_every_family_on_every_back_end(algo, env):
    short, long = (schema.flatten(load_config(algo=algo, env=env, steps=x).as_layer()) for x in ("10M", "30M"))
    for name in (*LENGTHS, "advice.start", "cons.negative_episodes"):
        assert long[name] == pytest.approx(short[name] * (3 if registry.ALGORITHMS[algo].reads(name) else 1), abs=3), (
            name
        )


def test_a_run_that_counts_episodes_gets_schedules_that_do():
    ppo = load_config(map="3m", episodes=6000).ppo
    assert (ppo.lr_decay_episodes, ppo.entropy_decay_episodes) == (4500, 3000)
    config = load_config(map="3m", algo="qmix", episodes=6000)
    assert (config.td.lr_decay.at(10**9, 3000), config.epsilon.episodes) == (pytest.approx(0.55), 1500)
    miner = load_config(env="gold-miner", algo="cons", episodes=4000)
    assert (miner.steps, miner.epsilon.steps, miner.advice.start) == (None, 10_000, 1000)
    assert load_config(env="gold-miner", algo="cons").length == "20,000 episodes"


def test_ppo_follows_a_schedule_in_episodes():
    session = session_of(network={"cell": "none"}, ppo={"lr": 0.01, "lr_decay_episodes": 100, "lr_final": 0})
    rollout = session.collect()
    figures = session.learner.update(rollout, Clock(10**9, 75 + len(rollout.episodes)))
    assert figures["learning_rate"] == pytest.approx(0.0025)


def test_a_schedule_that_the_user_gives_wins(tmp_path):
    assert lengths(load_config(steps="6M", ppo={"lr_decay_steps": 0})) == (0, 3_000_000)
    (file := tmp_path / "settings.yaml").write_text("ppo: {entropy_decay_steps: 7}")
    assert lengths(load_config(file, steps="6M")) == (4_500_000, 7)
    assert load_config(file, episodes=600).ppo.entropy_schedule[2:] == (7, None)


def test_a_papers_schedules_are_kept():
    assert load_config(algo="qmix", preset="paper", steps="500k").epsilon.steps == 50_000


def test_a_rate_of_zero_stays_zero_unless_its_end_is_given_too(tmp_path):
    (file := tmp_path / "settings.yaml").write_text("ppo: {entropy_final: -0.04}")
    earlier, off = load_config(file), {"ppo": {"entropy": 0}}
    assert earlier.ppo.entropy_final < 0
    for config in (load_config(file, **off), resume_config(earlier, {}, off)):
        assert [config.ppo.entropy_schedule.at(step, 0) for step in (0, 10**5, 10**9)] == [0, 0, 0]
    assert load_config(algo="qmix", epsilon={"start": 0}).epsilon.final == 0
    assert load_config(ppo={"entropy": 0, "entropy_final": -1}).ppo.entropy_final == -1


def test_the_rates_of_the_remaining_steps_are_described():
    def rates(config, step):
        return " ".join(describe_rates(config, Clock(step, 0)).split()[1:])

    longer = resume_config(load_config(map="3m"), {}, {"steps": 5_000_000})
    assert rates(longer, 200_704) == "ppo.lr 0.0004 throughout ppo.entropy 0 throughout"
    assert rates(longer, 75_000).startswith("ppo.lr 0.0022 to 0.0004 by step 150,000 ppo.entropy 0.0075 to 0")
    cut_short = load_config(algo="qmix", preset="paper", steps=25_600)
    assert rates(cut_short, 0) == "td.lr 0.0005 throughout epsilon 1 to 0.514 by step 25,600"
    assert all(rates(load_config(algo=algo), 0) for algo in registry.ALGORITHMS)


def test_a_change_on_resuming_takes_effect_and_is_printed_and_recorded_once(run, capsys):
    Trainer.resume(run, steps=704, ppo={"lr": 0.01, "lr_decay_steps": 1280, "lr_final": 0.1}).run()
    output = capsys.readouterr().out
    assert "Changed:     ppo.lr from 0.004 to 0.01" in output
    assert "ppo.lr 0.0055 to 0.00505 by step 704" in output
    summary = Trainer.resume(run, steps=768).run(quiet=True)
    assert [float(row["learning_rate"]) for row in rows(run, "train")[-2:]] == pytest.approx([0.0055, 0.00505])
    assert summary["rate_changes"] == [
        {"from_step": 640, "setting": "ppo.lr", "was": 0.004, "is": 0.01},
        {"from_step": 640, "setting": "ppo.lr_decay_steps", "was": 150_000, "is": 1280},
    ]
