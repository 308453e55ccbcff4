import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, MultiDiscrete

from mappo_tf.core.streams import Streams, stream_states
from mappo_tf.envs import EnvSpec
from mappo_tf.networks.actions import actions_of
from mappo_tf.networks.agent import AgentGroup, AgentNetwork
from mappo_tf.networks.layers import RunningNorm
from mappo_tf.networks.parameters import Parameters
from tests.helpers import tiny


def noise(width):
    return Streams(stream_states(0, "test", range(20_000))).uniform(width)


def network_for(space, parameters):
    group = AgentGroup("policy", [0], EnvSpec((Box(0, 1, (1,)),), (space,), state_size=1))
    return AgentNetwork(parameters, "actor", group, tiny().agents)


def test_the_gaussian():
    parameters = Parameters(0)
    network = network_for(Box(-1, 1, (2,)), parameters)
    parameters.variables["policy/actor/head/log_deviation"].assign_add(np.log([1, 2], dtype=np.float32))
    policy = network.distribution(tf.constant([[3.0, 0.0]]), {})
    samples = policy.sample(noise(2)).numpy()
    assert [*samples.mean(axis=0), *samples.std(axis=0)] == pytest.approx([3, 0, 1, 2], abs=0.04)
    # −(1² + 2²) / 2 − ln 2 − ln 2π, and ln 2 + ln 2πe
    assert policy.log_prob(tf.constant([[4.0, -4.0]])).numpy() == pytest.approx([-5.031024])
    assert policy.entropy().numpy() == pytest.approx([3.531024])


def test_continuous_actions_keep_to_each_dimensions_own_bounds():
    low, high = np.float32([10, 2, -np.inf, -3.4e38]), np.float32([30, np.inf, np.inf, 3.4e38])
    actions = actions_of(Box(low, high)).action(tf.constant([[-5.0], [0.5], [5.0], [np.nan]]))
    assert actions.numpy().tolist() == [[10, 2, -5, -5], [25, 2.5, 0.5, 0.5], [30, 7, 5, 5], [20, 2, 0, 0]]


def test_each_part_of_an_action_is_drawn_and_masked_on_its_own():
    network = network_for(MultiDiscrete([2, 3]), Parameters(0))
    inputs = {"action_mask": tf.constant([[True, True, False, True, True]])}
    policy = network.distribution(tf.math.log([[1.0, 3.0, 100.0, 1.0, 1.0]]), inputs)
    samples = policy.sample(noise(5)).numpy()
    assert np.bincount(samples @ [3, 1]) / len(samples) == pytest.approx([0, 1 / 8, 1 / 8, 0, 3 / 8, 3 / 8], abs=0.01)
    assert policy.log_prob(tf.constant([[1, 2]])).numpy() == pytest.approx([np.log(3 / 8)])
    assert policy.entropy().numpy() == pytest.approx([0.562335 + np.log(2)])
    assert network.group.actions.features(tf.constant([1, 2])).numpy().tolist() == [0, 1, 0, 0, 1]


def test_running_moments_are_those_of_all_the_rows_that_counted():
    random, parameters = np.random.default_rng(0), Parameters(0)
    norm, counted = RunningNorm(parameters, "norm", 2), random.random((3, 50)) < 0.5
    batches = np.stack([random.normal([[0], [500], [900]], 100, (3, 50)), np.full((3, 50), 1000.1)], -1).astype(
        np.float32
    )
    norm.update(batches[0], np.zeros(50, bool))
    for x, mask in zip(batches, counted, strict=True):
        norm.update(x, mask)
    result = norm(batches[counted]).numpy()
    assert [*result.mean(axis=0), *result.std(axis=0)] == pytest.approx([0, 0, 1, 0], abs=1e-5)
    assert not parameters.under("norm")
