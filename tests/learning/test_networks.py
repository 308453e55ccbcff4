import keras
import numpy as np
import pytest
import tensorflow as tf

from mappo_tf.networks.agent import AgentGroup, AgentNetwork
from mappo_tf.networks.layers import LayerNorm
from mappo_tf.networks.network import Network
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.recurrence import GRU, LSTM, MAX_UNROLL, FrameStack, unroll
from mappo_tf.networks.settings import NetworkConfig
from tests.helpers import tiny
from tests.learning.games import Differ


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("steps", [5, MAX_UNROLL + 3], ids=["unrolled", "looped"])
@pytest.mark.parametrize(("cell", "frames"), [("lstm", 1), ("gru", 2), ("none", 3)])
def test_stepping_equals_unrolling_and_a_new_episode_forgets_the_old(cell, frames, steps):
    network = Network(Parameters(0), "net", NetworkConfig(cell=cell, width=8), inputs=5, outputs=3, frames=frames)
    x, start = normal(steps, 2, 3, 5), normal(2, 3, network.memory_size)
    first = np.zeros((steps, 2), bool)
    first[2, 0] = True
    outputs, end = network.unroll(x, first, start)

    memory = start
    for t in range(steps):
        output, memory = network.unroll(x[t : t + 1], first[t : t + 1], memory)
        np.testing.assert_allclose(output[0], outputs[t], atol=2e-5)
    np.testing.assert_allclose(memory, end, atol=2e-5)

    afresh, _ = network.unroll(x[2:], np.zeros_like(first[2:]), np.zeros_like(start))
    np.testing.assert_allclose(afresh[:, 0], outputs[2:, 0], atol=2e-5)
    assert not np.allclose(afresh[0, 1], outputs[2, 1], atol=1e-3)


def test_lstm_matches_keras():
    ours, theirs = LSTM(Parameters(0), "cell", 4), keras.layers.LSTMCell(4)
    ours.bias.assign(normal(16))
    theirs.build((None, 4))
    theirs.set_weights([ours.kernel[:4], ours.kernel[4:], ours.bias])
    x, h, c = normal(3, 2, 4)
    np.testing.assert_allclose(ours(x, (h, c))[1], theirs(x, [h, c])[1], atol=1e-6)


def test_gru_matches_keras():
    ours, theirs = GRU(Parameters(0), "cell", 4), keras.layers.GRUCell(4, reset_after=True)
    biases = normal(2, 12)
    ours.input.bias.assign(biases[0])
    ours.recurrent.bias.assign(biases[1])
    update_first = np.r_[4:8, 0:4, 8:12]
    theirs.build((None, 4))
    theirs.set_weights([w[:, update_first] for w in (ours.input.kernel.numpy(), ours.recurrent.kernel.numpy(), biases)])
    x, h = normal(2, 3, 4)
    np.testing.assert_allclose(ours(ours.input(x), (h,))[0], theirs(x, [h])[0], atol=1e-6)


def test_layer_norm_matches_keras():
    x = 0.01 * normal(3, 7)
    expected = keras.layers.LayerNormalization(epsilon=1e-5)(x)
    np.testing.assert_allclose(LayerNorm(Parameters(0), "norm", 7)(x), expected, atol=1e-5)


def test_frames_are_stacked_oldest_first_and_never_across_episodes():
    x, keep = tf.reshape([1.0, 2, 3, 4, 5], [5, 1, 1]), tf.reshape([0.0, 1, 1, 0, 1], [5, 1, 1])
    stacked, _ = unroll(FrameStack(1, 3), x, keep, (tf.ones([1, 1]),) * 2)
    assert stacked[:, 0].numpy().tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 3], [0, 0, 4], [0, 4, 5]]


def test_an_agents_input_is_its_observation_then_its_previous_action_then_its_id():
    config = tiny(inputs={"agent_id": True, "previous_action": True})
    model = AgentNetwork(Parameters(0), "actor", AgentGroup("last", [2], Differ(1).spec), config.agents)
    steps = {
        "obs": tf.fill([2, 1, 3, 2], 7.0),
        "first": tf.constant([[True], [False]]),
        "last/previous_action": model.group.actions.features(tf.ones([2, 1, 1, 1], tf.int32)),
    }
    assert model.features(steps)[:, 0, 0].numpy().tolist() == [[7, 7, 0, 0, 0, 0, 1], [7, 7, 0, 1, 0, 0, 1]]


def test_weights_start_orthogonal_with_the_papers_gains():
    parameters = Parameters(0)
    Network(parameters, "actor", NetworkConfig(cell="gru", width=8), inputs=12, outputs=3, head_gain=0.01)
    weights = parameters.get_state()
    for name, gain in {"dense0": 2**0.5, "dense1": 2**0.5, "gru/input": 1, "gru/recurrent": 1, "head": 0.01}.items():
        np.testing.assert_allclose(np.linalg.svd(weights[f"actor/{name}/kernel"])[1], gain, rtol=1e-5)
        assert not weights[f"actor/{name}/bias"].any()
