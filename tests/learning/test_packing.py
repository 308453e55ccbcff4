"""The CPU's update against TensorFlow's own operations and gradients, which a GPU runs."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from mappo_tf.networks.cpu import kernels, packing
from mappo_tf.networks.network import Network
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.settings import NetworkConfig
from tests.learning.session import session_of
from tests.off_policy.batches import shake
from tests.own.examples import EVERY_KIND

T, B, N = 9, 5, 3


@pytest.mark.parametrize(("cell", "with_turns"), list(itertools.product(["lstm", "gru", "none"], [False, True])))
def test_wanted_outputs_and_their_gradients_are_those_of_the_plain_network(cell, with_turns):
    random, parameters = np.random.default_rng(0), Parameters(0)
    net = Network(parameters, "net", NetworkConfig(cell, width=20), inputs=7, outputs=4, frames=1 + with_turns)
    shake(weights := list(parameters.variables.values()))
    x, memory, pull = (
        tf.constant(random.normal(size=shape), tf.float32)
        for shape in ((T, B, N, 7), (B, N, net.memory_size), (T, B, N, 4))
    )
    first, turns, wanted = (
        tf.constant(random.random(shape) < p) for shape, p in (((T, B), 0.2), ((T, B, N), 0.6), ((T, B, N), 0.2))
    )

    def run(packed):
        with tf.GradientTape() as tape:
            outputs = net.unroll_for_update(x, first, memory, turns if with_turns else None, wanted if packed else None)
            outputs = net.head(outputs)
            loss = tf.reduce_sum((outputs * pull)[wanted])
        return outputs, tape.gradient(loss, weights)

    (ours, gradients), (plain, expected) = run(True), run(False)
    np.testing.assert_allclose(ours[wanted], plain[wanted], 0, 2e-5)
    assert np.abs(ours - plain).max() > 0.1  # some rows were left out
    for gradient, reference in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(gradient, reference, 0, 2e-5 * np.abs(reference).max())


def test_gates_are_accurate_over_their_whole_range_and_pass_nan_on():
    values = np.float32([*np.linspace(-30, 30, 4001), -np.inf, np.inf, 1e30, np.nan])
    width = len(values)
    h, before, gates, new = (
        np.zeros(shape, np.float32) for shape in ((2, width), (1, width), (1, 3 * width), (1, width))
    )
    weights, bias = np.zeros((width, 3 * width), np.float32), np.zeros(3 * width, np.float32)
    kernels.gru(np.tile(values, (1, 3)), weights, bias, np.int32([1]), np.int32([0, 1]), h, before, gates, new)
    np.testing.assert_allclose(gates[0, :width], (1 + np.tanh(np.float64(values) / 2)) / 2, 0, 2e-7)
    np.testing.assert_allclose(new[0], np.tanh(np.float64(values)), 0, 4e-7)


@pytest.mark.parametrize(
    "settings",
    [
        {"comm": "commnet", "ppo": {"chunk_length": 5}},
        {**EVERY_KIND["hanabi"], "network": {"cell": "gru"}},
        pytest.param({"algo": "qmix"}, marks=pytest.mark.slow),
        pytest.param({"algo": "coma", **EVERY_KIND["pettingzoo turns"]}, marks=pytest.mark.slow),
    ],
)
def test_whole_updates_agree(settings, monkeypatch):
    ours, plain = (session_of(rollout=40, **settings) for _ in range(2))
    figures = ours.learn(1)
    monkeypatch.setattr(packing, "is_possible", lambda weight: False)
    assert plain.learn(1) == pytest.approx(figures, rel=1e-3, abs=1e-5)
    assert figures["critic_grad_norm"] > 0
    for name, expected in plain.weights.get_state().items():
        np.testing.assert_allclose(ours.weights.get_state()[name], expected, 0, 1e-5, err_msg=name)
