import contextlib
import random

import numpy as np
import pytest

from mappo_tf import load_config
from mappo_tf.envs.registry import make_env
from tests.own.contract import as_bytes, check_contract, play
from tests.own.examples import EVERY_KIND

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def made(kind, size, **more):
    return contextlib.closing(make_env(load_config(**{**EVERY_KIND[kind], **more}).environment, size))


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_contract(kind):
    with made(kind, 3) as env:
        check_contract(env)


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_seed_repeats_and_a_state_carries_on_in_another_instance(kind):
    with made(kind, 3) as env, made(kind, 3) as other:
        steps = play(env, env.reset(5), 23)
        assert as_bytes(play(other, other.reset(5), 23)) == as_bytes(steps)
        other.reset(6)
        other.set_state(env.get_state())
        assert as_bytes(play(other, steps[-1].observation, 30)) == as_bytes(play(env, steps[-1].observation, 30))


@pytest.mark.parametrize("kind", ["hanabi", "gym lists", "mpe2"])
def test_results_do_not_depend_on_the_processes_and_environments_differ(kind):
    with made(kind, 3) as here, made(kind, 3, pool={"processes": 2}) as pooled:
        steps = play(here, here.reset(0), 20)
        assert as_bytes(play(pooled, pooled.reset(0), 20)) == as_bytes(steps)
        starts = np.array([here.reset(seed).obs for seed in range(5)])
        assert not np.array_equal(starts[:, 0], starts[:, 1])
        assert not np.array_equal(starts[0], starts[1])


def test_the_callers_global_generators_are_left_alone():
    def draws(between):
        random.seed(1)
        np.random.seed(1)
        between()
        return random.random(), np.random.random()

    with made("gym lists", 2) as env:
        assert draws(lambda: play(env, env.reset(0), 10)) == draws(lambda: None)
