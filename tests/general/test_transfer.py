"""Playing other maps than those that a run trained on."""

import json

import numpy as np
import pytest

from mappo_tf import Trainer, UserError, load_config, load_policy
from mappo_tf.__main__ import main
from mappo_tf.algorithms.base import Clock
from mappo_tf.envs import BattleEnv, Observation, Step, make_battles
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.battle.records import FIRST_TARGET
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.metrics import average
from mappo_tf.runs.pretrained import FOLDER
from mappo_tf.runtime.building import make_algorithm, spec_of_map
from mappo_tf.runtime.collector import Collector
from mappo_tf.runtime.evaluator import play
from mappo_tf.runtime.maps import MapsCollector
from tests.helpers import ROOT, arrays, checkpoint, tiny, train

SHIPPED = "pretrained:general"


def evaluate(capsys, *arguments):
    assert main(["evaluate", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


class WeakestTarget:
    """One step, in the columns of a marine against k others. It pays for choosing the one with the least health."""

    def __init__(self, spec, size):
        self.spec, self.size = spec, size

    def reset(self, seed):
        self._random = np.random.default_rng(seed)
        return self._observe()

    def step(self, actions):
        reward = (actions[:, 0] == self._best).astype(np.float32)
        ended, seen = np.ones(self.size, bool), self._observe()
        episodes = {b: {"return": x, "win_rate": x, "episode_length": 1.0} for b, x in enumerate(reward.tolist())}
        return Step(seen, reward[:, None], ended, ~ended, ~ended, seen, episodes)

    def _observe(self):
        block = self.spec.units.enemies
        enemies = self._random.uniform(-0.5, 0.5, (self.size, block.units, block.width))
        levels = np.tile(np.arange(1, 16) / 15, (self.size, 1))
        enemies[..., 0], enemies[..., 4] = 1, self._random.permuted(levels, axis=1)[:, : block.units]
        self._best = FIRST_TARGET + enemies[..., 4].argmin(axis=1)
        obs = np.ones((self.size, 1, self.spec.obs_size), np.float32)
        obs[:, 0, block.start : block.end] = enemies.reshape(self.size, -1)
        mask = np.broadcast_to(np.arange(self.spec.mask_size) >= FIRST_TARGET, (self.size, 1, self.spec.mask_size))
        alive = np.ones((self.size, 1), bool)
        return Observation(obs, np.zeros((self.size, self.spec.state_size), np.float32), mask.copy(), alive, alive)


@pytest.mark.slow
def test_the_weakest_of_two_to_four_targets_teaches_the_weakest_of_twelve():
    settings = {"map": "1m_vs_2m,1m_vs_3m,1m_vs_4m", "eval": {"maps": "1m_vs_12m"}, "envs": 96, "rollout": 4}
    config = tiny(algo="ippo", network={"unit_width": 8}, ppo={"lr": 3e-3, "entropy": 0, "chunk_length": 1}, **settings)
    algorithm = make_algorithm(config, spec_of_map(config, config.maps[0]))
    envs = {name: WeakestTarget(spec_of_map(config, name), 32) for name in config.maps}
    actors = algorithm.actors_by_map
    collector = MapsCollector({name: Collector(env, env.reset(0), actors[name], 0) for name, env in envs.items()})

    def win_rate():
        return average(play(WeakestTarget(spec_of_map(config, "1m_vs_12m"), 500), actors["1m_vs_12m"], 500, 1))[
            "return"
        ]

    assert win_rate() < 0.5
    for _ in range(100):
        algorithm.learner.update(collector.collect(4, Clock(0, 0)), Clock(384, 384))
    assert win_rate() > 0.95


@pytest.mark.parametrize("algo", ["mappo", *(pytest.param(x, marks=pytest.mark.slow) for x in ("ippo", "iql", "pqn"))])
def test_a_general_run_is_evaluated_on_another_map_and_starts_one(algo, tmp_path, capsys, recwarn):
    source = train(tmp_path / "source", algo=algo, preset="general", network={"unit_width": 4})
    result = evaluate(capsys, source, "--map", "MMM2")
    assert (result["map"], result["trained_map"]) == ("MMM2", "3m")
    config = load_config(map="2s3z", init_from=source, steps=1, envs=4, eval={"episodes": 1}, out=tmp_path / "next")
    assert (config.preset, config.algo) == ("general", algo)
    trainer = Trainer(config)
    trainer.stop()
    trainer.run(quiet=True)
    assert arrays(checkpoint(tmp_path / "next"), "weights") == arrays(checkpoint(source), "weights")
    assert not [each for each in recwarn if "anew" in str(each.message)]


def test_any_other_run_says_what_would_let_it_move(finished_run, capsys):
    assert main(["evaluate", str(finished_run), "--map", "3m,4m"]) == 2
    assert "it has 4 agents, not 3, and the run's network fits one map only" in capsys.readouterr().err
    with pytest.raises(UserError, match="with --preset general it fits all"):
        load_policy(finished_run, map="4m")
    with pytest.raises(UserError, match="cannot start a general one"):
        load_config(init_from=finished_run, preset="general")


def test_the_shipped_policy_is_small_and_is_what_its_settings_make():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*")) < 3e6
    shipped = RunFolder.existing(SHIPPED).read("last")
    planned = load_config(ROOT / "experiments/general/pretrain.yaml")
    assert (shipped.config, shipped.step) == (planned, planned.total_steps)
    assert not any(scenario.smac_maps for scenario in planned.scenarios.values())
    assert not built_in_maps().keys() & set(planned.maps)


def test_the_shipped_policy_wins_a_battle_that_it_never_saw(tmp_path, capsys):
    result = evaluate(capsys, SHIPPED, "--map", "8m", "--record", tmp_path / "battle.html")
    assert result["win_rate"] > 0.8
    assert "<canvas" in (tmp_path / "battle.html").read_text(encoding="utf-8")


def test_load_policy_plays_any_map_from_smacs_own_observations():
    env, policy = BattleEnv("3s5z", seed=0, state_last_action=False), load_policy(SHIPPED, map="3s5z")
    for _ in range(5):
        env.reset()
        policy.reset()
        done = False
        while not done:
            _, done, _ = env.step(policy.act(env.get_obs(), env.get_avail_actions()))
    assert env.battles_won >= 3


def test_what_the_shipped_policy_cannot_do_is_refused():
    for use, message in [
        (lambda: load_policy(SHIPPED), "Name the map to play"),
        (lambda: load_policy(SHIPPED, map="2-40"), "these are several"),
        (lambda: load_policy("pretrained:generic"), "The package has pretrained:general"),
        (lambda: Trainer.resume(SHIPPED), "--init-from"),
    ]:
        with pytest.raises(UserError, match=message):
            use()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MMM2", "1z_vs_3zg"])
def test_an_export_for_any_map_acts_as_load_policy_does(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["export", SHIPPED, "--map", name]) == 0
    import onnxruntime  # only now, with its telemetry turned off

    session = onnxruntime.InferenceSession("export/policy.onnx")
    card = json.loads((tmp_path / "export/policy.json").read_text())
    env, policy = make_battles(name, 4, seed=0), load_policy(SHIPPED, map=name, teams=4)
    seen, memory = env.reset(), np.zeros((4, card["inputs"]["memory"]["shape"][1]), np.float32)
    for _ in range(10):
        inputs = {"observation": seen.obs, "action_mask": seen.action_mask, "memory": memory}
        action, memory = session.run(["action", "next_memory"], inputs)
        assert (action == policy.act(seen)).all()
        seen = env.step(action).observation
    assert (card["map"], (action >= FIRST_TARGET).any()) == (name, True)
