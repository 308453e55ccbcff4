"""The adapter, with the real pysc2 launching the stand-in. Nothing here is StarCraft II."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mappo_tf import RunError, Trainer, UserError, load_config
from mappo_tf.__main__ import main
from mappo_tf.envs.battle.heuristic import scripted_actions
from mappo_tf.envs.registry import make_env
from mappo_tf.envs.starcraft.game import _RESET_LOOPS, MATCH_LOOPS
from mappo_tf.inference.environments import AssessmentEnvs
from mappo_tf.inference.replays import follow_game
from mappo_tf.runtime.evaluator import FirstLegalActor
from mappo_tf.viewer.files import RecordRequest
from tests.helpers import TINY_FLAGS, arrays, checkpoint, random_actions, rows, tiny, train
from tests.own.contract import check_contract
from tests.processes import descendants, is_running, wait_until
from tests.starcraft.conftest import needs
from tests.starcraft.stand_in import BINARY, VERSION

pytestmark = pytest.mark.slow


def start(size=1, **settings):
    return contextlib.closing(make_env(load_config(**{"env": "smac", **settings}).environment, size))


def pids(game):
    return [pid for path in (game / "pids").iterdir() if is_running(pid := int(path.name))]


def simulator_like(env, **settings):
    """The simulator on the seed that the game was given, and with the game's preset."""
    twin = make_env(load_config(preset="paper", **settings).environment, 1)
    return twin, twin.reset(json.loads(env.ask("replay"))["seed"])


def test_the_contract(smac, game):
    (game / "no-battle").unlink(missing_ok=True)  # so that the stand-in's battles run without the real smac too
    with start(2) as env:
        check_contract(env)


PLAIN = {"observation": "smac", "state": "smac"}
EVERYTHING = [
    "obs_last_action",
    "obs_pathing_grid",
    "obs_timestep_number",
    "state_timestep_number",
    "continuing_episode",
]
ADDITIONS = ["add_distance_state", "add_xy_state", "add_visible_state", "add_enemy_action_state", "add_move_state"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("3m", PLAIN),
        ("2s3z", PLAIN),
        ("MMM2", PLAIN),
        ("2s3z", {**PLAIN, **dict.fromkeys(EVERYTHING, True), "reward_only_positive": False, "move_amount": 1}),
        ("MMM2", {"observation": "paper", "state": "pruned"}),
        (
            "2c_vs_64zg",
            {"observation": "smac", "state": "paper", **dict.fromkeys(ADDITIONS, True), "add_local_obs": True},
        ),
    ],
)
def test_whole_episodes_equal_the_simulators(smac, name, options):
    random, outcomes = np.random.default_rng(0), []
    with start(map=name, smac=options) as env:
        from_game = env.reset(0)
        twin, simulated = simulator_like(env, map=name, smac=options)
        assert env.spec == twin.spec
        while len(outcomes) < 3:
            for field, expected in simulated.as_dict().items():
                np.testing.assert_allclose(getattr(from_game, field), expected, atol=1e-6, err_msg=field)
            actions = random_actions(random, simulated.action_mask)
            if len(outcomes) % 2:  # play to win, or at least to heal and to kill
                scripted = scripted_actions(twin.simulator.units, twin.spec.n_agents, twin.encoder.layout["shoot"][0])
                is_legal = np.take_along_axis(simulated.action_mask, scripted[..., None], -1)[..., 0]
                actions = np.where(is_legal, scripted, actions)
            step, expected = env.step(actions), twin.step(actions)
            np.testing.assert_allclose(step.reward, expected.reward, atol=1e-5)
            np.testing.assert_allclose(step.final.obs, expected.final.obs, atol=1e-6)
            assert (step.terminated, step.truncated) == (expected.terminated, expected.truncated)
            if step.episodes:
                assert step.episodes[0] == pytest.approx(expected.episodes[0], abs=1e-4)
                outcomes.append(step.episodes[0])
            from_game, simulated = step.observation, expected.observation
    assert any(outcome["dead_enemies"] for outcome in outcomes)


def first_reward(env, observation):
    """What the first shot pays, which shows the scale of the rewards."""
    while True:
        mask = observation.action_mask
        actions = np.where(mask[..., 4], 4, mask.argmax(axis=-1))
        actions[0, 0] = 6 + mask[0, 0, 6:].argmax() if mask[0, 0, 6:].any() else actions[0, 0]
        step = env.step(actions)
        if step.reward.any():
            return step.reward[0, 0]
        observation = step.observation


ONE_SHOT = pytest.approx(6 * 20 / 365)


def test_resets_before_the_first_episode_ends_neither_shrink_rewards_nor_leave_games(smac, game):
    with start() as env:
        env.reset(0)
        assert first_reward(env, env.reset(1)) == ONE_SHOT
        assert len(list((game / "pids").iterdir())) == 1
        assert first_reward(env, env.reset(2)) == ONE_SHOT
        assert len(pids(game)) == 1
    assert not pids(game)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
def test_a_lost_game_is_replaced_and_its_episode_is_neither_a_defeat_nor_an_end(smac, game, number):
    with start(2, pool={"timeout": 5}) as env:
        stop = np.ones((2, 3), int)
        env.reset(0)
        env.step(stop)
        os.kill(victim := pids(game)[0], number)
        with pytest.warns(UserWarning, match="Restarting environment"):
            step = env.step(stop)
        assert (step.aborted.sum(), step.terminated.any(), step.truncated.any()) == (1, False, False)
        assert (step.episodes, env.restarts) == ({}, 1)
        assert not is_running(victim)
        assert len(pids(game)) == 2
        assert not env.step(stop).done.any()


def test_a_crash_during_a_reset_shows_no_stale_units_and_keeps_the_reward_scale(smac, game):
    with start() as env:
        step = env.step(env.reset(0).action_mask.argmax(axis=-1))
        (game / "die-at-debug").touch()
        with pytest.warns(UserWarning, match="the game crashed"):
            while not step.done:
                step = env.step(step.observation.action_mask.argmax(axis=-1))
        assert step.aborted
        assert step.observation.alive.all()
        assert first_reward(env, step.observation) == ONE_SHOT


def launches(game):
    return len(list((game / "pids").iterdir()))


@pytest.mark.filterwarnings("error:Restarting")
def test_the_game_is_launched_again_between_episodes_before_its_match_ends(smac, game):
    """An episode of 3m has up to 480 loops, so the third would not fit. The launch outlasts a step's time-out."""
    (game / "loops-played").write_text(str(MATCH_LOOPS - _RESET_LOOPS - 480 - 300))
    with start(pool={"timeout": 2, "restarts": 0}) as env:
        observation, episodes = env.reset(0), 0
        (game / "launch-seconds").write_text("3")
        while launches(game) == 1:
            step = env.step(observation.action_mask.argmax(axis=-1))
            observation, episodes = step.observation, episodes + len(step.episodes)
            assert not step.aborted and episodes < 4
        assert (episodes > 1, step.terminated[0], env.restarts, len(pids(game))) == (True, True, 0, 1)
        assert first_reward(env, observation) == ONE_SHOT


@pytest.mark.filterwarnings("error:Restarting")
def test_a_match_that_ends_sooner_costs_its_episode_and_is_no_crash(smac, game):
    (game / "match-loops").write_text("300")
    with start(pool={"restarts": 0}) as env:
        step, episodes = env.step(env.reset(0).action_mask.argmax(axis=-1)), 0
        while not step.aborted:
            step = env.step(step.observation.action_mask.argmax(axis=-1))
            episodes += len(step.episodes)
        assert (episodes, env.restarts, launches(game), len(pids(game))) == (1, 0, 2, 1)


def test_a_failed_spawn_leaves_the_scale_of_smacv2s_rewards_alone(game):
    needs("smacv2")
    (game / "lose-a-unit").touch()
    with start(env="smacv2", map="terran_5_vs_5") as env:
        observation, rewards = env.reset(0), []
        assert not (game / "lose-a-unit").exists()
        while not any(rewards):
            step = env.step(observation.action_mask.shape[-1] - 1 - observation.action_mask[..., ::-1].argmax(axis=-1))
            observation, rewards = step.observation, step.reward[0]
        points = rewards[0] * (200 + 5 * (10 + 91.5)) / 20
        assert points == pytest.approx(round(points), abs=1e-3) and points >= 5


def test_rewards_keep_their_scale_if_smac_counts_the_enemies_again(double, game):
    """It does so at each look for the first episode's units."""
    (game / "slow-spawn").touch()
    with start() as env:
        assert first_reward(env, env.reset(0)) == ONE_SHOT


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("#!/bin/sh\necho 'libfoo.so: no such file' >&2\nexit 127", r"exited with status 127(.|\n)*libfoo.so"),
        ("not a program", "cannot be started"),
    ],
)
def test_a_game_that_does_not_start_says_why(smac, game, tmp_path, script, advice):
    (game / BINARY).write_text(script)
    with pytest.raises(UserError, match=advice):
        train(tmp_path / "run", env="smac", envs=1)
    assert not (tmp_path / "run").exists()


def test_a_game_that_never_listens_is_not_tried_again(smac, game):
    (game / BINARY).write_text("#!/bin/sh\nexec sleep 1000")
    with start() as env, pytest.raises(RunError, match=r"did not start within 2 s .* raise pool.start_timeout"):
        env._options = dataclasses.replace(env._options, start_timeout=2)  # the worker itself may take longer
        env.reset(0)
    assert env.restarts == 0


def test_a_recording_that_the_game_does_not_return_is_a_warning_and_no_file(double, tmp_path):
    """A game that has not been launched has neither a replay nor a trace, like one whose worker was just restarted."""
    envs = AssessmentEnvs(load_config(env="smac").environment, size=1, seed=0)
    with start() as env:
        for name in ("battle.SC2Replay", "battle.html"):
            _, save = follow_game(RecordRequest(str(tmp_path / name)), envs, env, FirstLegalActor())
            with pytest.warns(UserWarning, match=f"{name} was not written"):
                save({})
            assert not (tmp_path / name).exists()


def test_an_unknown_version_is_refused(smac):
    with start(smac={"game_version": "4.6.2"}) as env, pytest.raises(UserError, match=r"Set smac\.game_version"):
        env.reset(0)


def test_training_counts_restarts_gives_up_with_a_checkpoint_and_resumes(smac, game, tmp_path):
    run = tmp_path / "run"
    settings = {"env": "smac", "envs": 1, "eval": {"episodes": 1}, "steps": 48, "network": {"cell": "none"}}
    (game / "die-at-step").touch()
    with pytest.warns(UserWarning, match="Restarting"):
        summary = Trainer(tiny(**settings, smac={"difficulty": 3, "save_replay": True}, out=run)).run(quiet=True)
    assert (summary["restarts"], rows(run, "train")[-1]["restarts"]) == (1, "1")
    assert summary["environments"][0]["game_version"] == VERSION
    replay = json.loads((run / "evaluations-48.SC2Replay").read_text())
    assert (replay["map"], replay["difficulty"]) == ("3m", 3)

    (game / "die-at-step").touch()
    with pytest.warns(UserWarning, match="restart, since the game cannot be saved"):  # noqa: SIM117
        with pytest.raises(RunError, match=r"Gave up on environment 0(.|\n)*saved at step 48"):
            Trainer.resume(run, steps=64, pool={"restarts": 0}).run(quiet=True)
    (game / "version").write_text("another")
    with pytest.warns(UserWarning, match="and this is version another"):
        summary = Trainer.resume(run).run(quiet=True)
    assert (summary["env_steps"], summary["restarts"], len(summary["environments"])) == (64, 1, 2)
    assert not pids(game)


def test_a_policy_moves_to_the_game_and_back(smac, finished_run, tmp_path, capsys):
    def evaluate(run, *words):
        assert main(["evaluate", str(run), "--json", "--episodes", "2", *map(str, words)]) == 0
        return json.loads(capsys.readouterr().out)

    result = evaluate(finished_run, "--env", "smac", "--record", tmp_path / "battle.gif")
    assert (result["env"], result["trained_env"], result["game_version"]) == ("smac", "battle", VERSION)
    assert Image.open(tmp_path / "battle.gif").n_frames > 5
    settings = {"env": "smac", "envs": 1, "rollout": 40, "steps": 40, "eval": {"episodes": 1}}
    Trainer({**settings, "init_from": finished_run, "out": tmp_path / "run"}).run(quiet=True)
    assert arrays(checkpoint(tmp_path / "run", 0), "weights") == arrays(checkpoint(finished_run), "weights")
    assert evaluate(tmp_path / "run", "--env", "battle")["rules_version"]
    evaluate(tmp_path / "run", "--smac.difficulty", 2, "--record", tmp_path / "battle.SC2Replay")
    assert json.loads((tmp_path / "battle.SC2Replay").read_text())["difficulty"] == 2


def test_the_general_network_plays_and_trains_on_the_games_maps(smac, tmp_path, capsys):
    assert main(["evaluate", "pretrained:general", "--env", "smac", "--map", "3m,8m", "--episodes", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["env"], list(result["maps"])) == ("smac", ["3m", "8m"])
    assert all(each["dead_enemies"] > 1 for each in result["maps"].values())
    settings = {"env": "smac", "map": "3m,8m", "envs": 2, "steps": 64, "ppo": {"minibatches": 2}}
    Trainer({**settings, "eval": {"episodes": 1}, "init_from": "pretrained:general", "out": tmp_path / "run"}).run(
        quiet=True
    )
    assert float(rows(tmp_path / "run", "eval")[0]["return/8m"]) > 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_no_process_outlives_the_run_not_even_a_hung_game(double, game, tmp_path, number):
    command = [sys.executable, "-m", "mappo_tf.train", *TINY_FLAGS, "--env", "smac", "--envs", "1", "--steps", "1M"]
    command += ["--network.cell", "none", "--eval.interval", "0", "--out", tmp_path / "run"]
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            next(line for line in process.stdout if line.startswith("step 0/"))
            children = descendants(process.pid)
            games = pids(game)
            assert len(games) == 2
            assert set(games) < set(children)
            evaluators_game = max(games, key=lambda pid: (game / "pids" / str(pid)).stat().st_mtime)
            os.kill(evaluators_game, signal.SIGSTOP)
            process.send_signal(number)
            process.communicate(timeout=60)
        finally:
            process.kill()
    wait_until(lambda: not any(map(is_running, children)) and not list(temporary.glob("mappo_tf-*")))


@pytest.mark.parametrize("name", ["protoss_5_vs_5", "terran_10_vs_11", "zerg_20_vs_23"])
def test_smacv2_draws_its_teams_and_positions_from_the_seed(game, name):
    needs("smacv2")

    def episodes(env, seed):
        observation = env.reset(seed)
        starts = [observation.state]
        while len(starts) < 3:
            step = env.step(observation.action_mask.argmax(axis=-1))
            starts += [step.observation.state] * int(step.done[0])
            observation = step.observation
        return np.concatenate(starts)

    with start(env="smacv2", map=name) as one, start(env="smacv2", map=name) as other:
        assert one.spec.n_agents == int(name.split("_")[1])
        starts = episodes(one, 0)
        assert np.array_equal(starts, episodes(other, 0))
        assert len(np.unique(starts, axis=0)) == 3
        assert not np.array_equal(starts[0], one.reset(1).state[0])
        check_contract(one, 210)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("smac", {"observation": "smac", "obs_terrain_height": True}),
        (
            "smacv2",
            {"conic_fov": True, "obs_terrain_height": True, "obs_last_action": True},
        ),
    ],
)
def test_options_that_only_the_game_has_keep_the_contract(game, env, options):
    needs(env)
    with start(env=env, smac={**options, "obs_timestep_number": True}) as games:
        check_contract(games, 210)


@pytest.mark.parametrize("name", ["protoss_5_vs_5", "terran_6_vs_4", "zerg_3_vs_5"])
@pytest.mark.parametrize("options", [{}, {"sight_range": 7, "shoot_range": 3, "obs_timestep_number": True}], ids=str)
def test_smacv2_is_encoded_as_the_package_does_without_its_bug(game, name, options):
    """With the terrain's height, which follows the moves, it is the package that computes the inputs."""
    needs("smacv2")
    random = np.random.default_rng(0)
    with (
        start(env="smacv2", map=name, smac=options) as ours,
        start(env="smacv2", map=name, smac=options | {"obs_terrain_height": True}) as theirs,
    ):
        assert ours.spec == make_env(load_config(map=name, preset="paper", smac=PLAIN | options).environment, 1).spec
        seen, expected = ours.reset(0), theirs.reset(0)
        for _ in range(100):
            np.testing.assert_allclose(seen.obs, np.delete(expected.obs, range(4, 13), axis=-1), atol=1e-6)
            np.testing.assert_allclose(seen.state, expected.state, atol=1e-6)
            assert np.array_equal(seen.action_mask, expected.action_mask)
            actions = random_actions(random, seen.action_mask)
            seen, expected = ours.step(actions).observation, theirs.step(actions).observation


def test_a_team_moves_from_the_simulator_to_smacv2_with_a_view_of_its_own(game, tmp_path, capsys):
    needs("smacv2")
    smac = {"prob_obs_enemy": 0, "action_mask": False, "state": "pruned"}
    run = train(tmp_path / "run", map="terran_6_vs_5", smac=smac, network={"unit_width": 4})
    assert main(["evaluate", str(run), "--env", "smacv2", "--episodes", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["env"], result["map"], result["hidden_enemies_bug"]) == ("smacv2", "terran_6_vs_5", False)


def test_smacv2_trains_and_records(game, tmp_path):
    needs("smacv2")
    run = train(tmp_path / "run", env="smacv2", map="protoss_5_vs_5", envs=2, steps=128, eval={"episodes": 1})
    assert int(rows(run, "train")[-1]["updates"]) == 16
    assert main(["evaluate", str(run), "--record", str(tmp_path / "battle.html")]) == 0
    assert '"simulated":false' in (tmp_path / "battle.html").read_text(encoding="utf-8")
