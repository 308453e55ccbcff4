"""Reaching the user's environments, and what they keep between episodes."""

import contextlib
import os
import re
import time
import warnings

import numpy as np
import pytest

from mappo_tf import RunError, UserError, check_env, load_config
from mappo_tf.envs.faults import CannotResume
from mappo_tf.envs.persistent import PersistentState
from mappo_tf.envs.registry import make_env
from mappo_tf.runs.checkpoints import Checkpoints
from tests.own.contract import as_bytes, play
from tests.own.examples import Cues
from tests.own.interfaces import INTERFACES, Game, behind

every_interface = pytest.mark.parametrize("interface", INTERFACES)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Forgetful(Game):
    """It pays its bonus, and 10 more from its fifth reset on."""

    played, bonus = 0, 0

    def begin(self, seed):
        self.clock, self.played = 0, self.played + 1

    def pay(self):
        return 10 * (self.played > 4) + self.bonus

    def set_bonus(self, bonus, times=1):
        self.bonus = bonus * times

    def get_bonus(self):
        return self.bonus

    def die_once(self, trigger):
        if os.path.exists(trigger):  # noqa: PTH110
            os.remove(trigger)  # noqa: PTH107
            os._exit(1)


class Lessons(Forgetful):
    def get_persistent_state(self):
        return {"played": self.played, "bonus": self.bonus}

    def set_persistent_state(self, state):
        self.played, self.bonus = state["played"], state["bonus"]


class Unrepeatable(Lessons):
    def number(self):
        return np.random.default_rng().random()


class Timed(Game):
    """It also keeps a tally, on which nothing depends."""

    games_begun = 0

    def begin(self, seed):
        self.clock, self.began = 0, time.time()
        self.games_begun += 1

    def pay(self):
        return float(self.began > 0)


class Echoing(Game):
    def echo(self, value):
        return value


class Broken(Game):
    def pay(self):
        return float("nan") if self.clock == 3 else 0.0


class Raising(Game):
    def begin(self, seed):
        self.clock, self.given = 0, seed

    def pay(self):
        assert self.clock < 3, f"given {self.given}"
        return 0.0


class BatchOfLessons(Cues, Lessons):
    pass


def factory(interface, game):
    return behind(interface, globals()[game])


def made(game, interface="parallel", size=2, **settings):
    arguments = {"interface": interface, "game": game.__name__}
    config = load_config(env=f"{__name__}:factory", env_args=arguments, env_check=False, **settings)
    return contextlib.closing(make_env(config.environment, size))


def stored(state, folder):
    checkpoints = Checkpoints(folder)
    checkpoints.save(0, state)
    return checkpoints.load(0)


@every_interface
def test_call_reaches_every_copy_through_its_wrappers(interface):
    with made(Forgetful, interface) as env:
        seen = env.reset(0)
        assert env.call("set_bonus", 2, times=3) == [None, None]
        assert env.call("get_bonus") == [6, 6]
        assert play(env, seen, 1)[0].reward.tolist() == [[6, 6]] * 2
        with pytest.raises(UserError, match=r"Forgetful has no method set_bonsu. Did you mean set_bonus\?"):
            env.call("set_bonsu", 1)


def test_a_vec_env_is_called_once_and_hands_over_what_it_keeps():
    env, other = (make_env(load_config(env=f"{__name__}:BatchOfLessons").environment, 3) for _ in range(2))
    env.call("set_bonus", 4)
    other.set_persistent_state(env.get_persistent_state())
    assert other.call("get_bonus") == [4]


@every_interface
def test_a_curriculum_and_a_call_in_mid_episode_survive_resuming(interface, tmp_path):
    with made(Lessons, interface) as env, made(Lessons, interface) as resumed:
        seen = play(env, env.reset(0), 21)[-1].observation
        env.call("set_bonus", 2)
        seen = play(env, seen, 1)[-1].observation
        resumed.reset(1)
        resumed.set_state(stored(env.get_state(), tmp_path))
        assert repr(resumed.get_state()) == repr(env.get_state())
        steps = play(resumed, seen, 9)
        assert as_bytes(steps) == as_bytes(play(env, seen, 9))
        assert steps[1].episodes[0]["return"] == 10 + 3 * 12


def test_what_is_kept_survives_episodes_that_cannot_be_played_again():
    with made(Unrepeatable) as env, made(Unrepeatable) as resumed:
        play(env, env.reset(0), 21)
        with pytest.raises(CannotResume):
            resumed.set_state(env.get_state())
        assert resumed.call("get_persistent_state") == env.call("get_persistent_state")


@every_interface
def test_resuming_says_that_a_counter_is_lost(interface):
    with made(Forgetful, interface) as env, made(Forgetful, interface) as resumed:
        seen = play(env, env.reset(0), 8)[-1].observation
        with pytest.warns(UserWarning, match=r"keeps played between episodes.*get_persistent_state"):
            resumed.set_state(env.get_state())
        play(env, seen, 21)
        with pytest.raises(CannotResume, match=r"keeps between episodes is lost.*get_persistent_state"):
            resumed.set_state(env.get_state())


def test_resuming_says_that_a_call_is_lost_whatever_it_set(monkeypatch):
    monkeypatch.setattr(Timed, "set_weather", lambda self, name: setattr(self, "weather", name), raising=False)
    with made(Timed) as env, made(Timed) as resumed:
        env.reset(0)
        env.call("set_weather", "fog")
        with pytest.warns(UserWarning, match="keeps what set_weather did between episodes"):
            resumed.set_state(env.get_state())


@every_interface
@pytest.mark.parametrize("steps", [8, 9])
def test_resuming_is_silent_if_nothing_that_matters_is_kept(interface, steps):
    with made(Timed, interface) as env, made(Timed, interface) as resumed:
        play(env, env.reset(0), steps)
        with warnings.catch_warnings(record=True) as given:
            resumed.set_state(env.get_state())
        assert not given


def test_resuming_is_silent_about_the_simulators_own_count_of_battles():
    config = load_config(env="mappo_tf.envs:parallel_env", env_check=False).environment
    env, resumed = make_env(config, 1), make_env(config, 1)
    assert any(step.episodes for step in play(env, env.reset(0), 61))
    with warnings.catch_warnings(record=True) as given:
        resumed.set_state(env.get_state())
    assert not given


def test_check_env_accepts_a_curriculum_and_says_how_to_keep_one_that_is_lost(monkeypatch):
    check_env(factory, interface="gymnasium", game="Lessons")
    monkeypatch.setattr(Forgetful, "pay", lambda self: float(self.played > 20))
    with pytest.warns(UserWarning, match="keeps (played|something) between.*get_persistent_state") as given:
        check_env(factory, interface="gymnasium", game="Forgetful")
    assert "later episodes would go differently" in str(given[-1].message)


def test_what_is_kept_comes_back_with_its_types(tmp_path):
    def through_a_checkpoint(value):
        env = Lessons()
        env.bonus = value
        state = stored(PersistentState(env).get_state(), tmp_path)
        env.bonus = None
        PersistentState(env).set_state(state)
        return env.bonus

    value = {3: (1, [2.5, None]), (0, 1): -np.inf, "array": {"dict": np.eye(2, dtype=np.int8)}, "on": True}
    assert repr(through_a_checkpoint(value)) == repr(value)
    with pytest.raises(UserError, match="returned a set, which a checkpoint cannot hold"):
        through_a_checkpoint({1})
    with pytest.raises(UserError, match="has get_persistent_state but no set_persistent_state"):
        PersistentState(type("Half", (), {"get_persistent_state": dict})())


@pytest.mark.slow
def test_a_worker_that_is_replaced_takes_over_what_was_kept(tmp_path):
    with made(Lessons, pool={"processes": 2}) as env:
        seen = env.reset(0)
        env.call("set_bonus", 2)
        with pytest.raises(UserError, match="has no method"):
            env.call("absent")
        seen = play(env, seen, 21)[-1].observation
        env._workers[1].end()
        with pytest.warns(UserWarning, match=r"Restarting environment 1: its process died. What was under way[^.]*.$"):
            steps = play(env, seen, 2)
        assert steps[0].aborted.tolist() == [False, True]
        assert steps[1].reward.tolist() == [[12, 12]] * 2


@pytest.mark.slow
def test_a_worker_that_dies_in_a_call_is_asked_again_and_says_what_is_lost(tmp_path):
    trigger = tmp_path / "trigger"
    with made(Forgetful, pool={"processes": 1}) as env:
        seen = play(env, env.reset(0), 8)[-1].observation
        state = env.get_state()
        env.call("set_bonus", 2)
        trigger.touch()
        with pytest.warns(UserWarning, match="What set_bonus did to the environment is lost"):
            assert env.call("die_once", str(trigger)) == [None, None]
        assert [step.aborted.all() for step in play(env, seen, 2)] == [True, False]
        state["0/attributes"]["played"] = "100"
        with pytest.warns(UserWarning, match="keeps played"):  # from the worker
            env.set_state(state)


@every_interface
def test_a_fault_names_the_step_and_the_seed_that_the_episode_was_given(interface):
    with made(Broken, interface) as env, pytest.raises(UserError, match=r"NaN.* in environment 0, at step 3 of the"):
        play(env, env.reset(0), 3)
    with made(Raising, interface) as env, pytest.raises(RunError, match=r"(?s)step 3 .* with seed (\d+)\..*given \1"):
        play(env, env.reset(0), 3)


def test_a_fault_of_a_vec_env_names_the_agent_the_row_and_the_step(monkeypatch):
    env = make_env(load_config(env=f"{__name__}:BatchOfLessons").environment, 3)
    seen = play(env, env.reset(0), 1)[-1].observation
    monkeypatch.setattr(Cues, "reward", lambda self, actions: np.array([0, 0, np.nan]))
    with pytest.raises(UserError, match=r"agent_0 holds NaN.*row 2.*step 2 after the VecEnv's reset with seed \d+"):
        play(env, seen, 1)


def test_a_call_in_a_worker_takes_and_returns_whatever_pickle_can():
    pattern = re.compile("level-[0-9]+")  # pickled through copyreg's table
    with made(Echoing, size=1, pool={"processes": 1}) as env:
        assert env.call("echo", pattern) == [pattern]
