"""Parts that would go wrong in silence are refused as they are made."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from mappo_tf import UserError
from mappo_tf.envs.registry import make_env
from mappo_tf.extend import Dense, Network, build, masked_mean
from tests.helpers import tiny
from tests.own.examples import EVERY_KIND
from tests.parts.users import UnsavedVisits


def building(settings=None, **parts):
    config = tiny(**(settings or {}))
    return build(config, make_env(config.environment, 1).spec, **parts)


def encoder_with(make_layer, **call):
    def encoder(parameters, name, inputs, outputs):
        dense, layer = Dense(parameters, name, inputs, outputs), make_layer()
        return lambda x: layer(dense(x), **call)

    return {"encoder": encoder}


def critic_of(call):
    def critic(parameters, name, spec, width):
        return lambda inputs, memory: call(inputs.obs[..., 0], memory)

    return {"critic": critic}


class Unforgetting:
    def __init__(self, parameters, name, spec, width):
        self.network = Network(parameters, name, tiny().network, inputs=spec.obs_size, outputs=1)
        self.memory_shape = (spec.n_agents, self.network.memory_size)

    def __call__(self, inputs, memory):
        hidden, memory = self.network.unroll(inputs.obs, tf.zeros_like(inputs.first), memory)
        return self.network.head(hidden)[..., 0], memory


class ForgetsOnlyAtTheStart(Unforgetting):
    def __call__(self, inputs, memory):
        return super().__call__(inputs, tf.where(inputs.first[0, :, None, None], 0.0, memory))


class Annealed:
    calls = 0

    def loss(self, batch, outputs):
        self.calls += 1
        return 1 / self.calls, {}


def sharing_a_layer():
    layers = []

    def encoder(*arguments):
        layers.append(Dense(*arguments))
        return layers[0]

    return {"encoder": encoder, **critic_of(lambda x, memory: (x + layers[0].bias[0], memory))}


def auxiliary_of(**methods):
    return {"auxiliary": lambda *_: type("Mine", (), {name: staticmethod(x) for name, x in methods.items()})()}


def with_dropout(**call):
    def auxiliary(*_):
        dropout = keras.layers.Dropout(0.5)
        return auxiliary_of(loss=lambda _, outputs: (tf.reduce_sum(dropout(outputs.hidden, **call)), {}))["auxiliary"]()

    return {"auxiliary": auxiliary}


SHARED = keras.layers.Dense(16)
SHARED.build([None, 16])
IN_TRAINING = "as dropout and batch normalisation do"
MISTAKES = {
    "dropout": (encoder_with(lambda: keras.layers.Dropout(0.1)), IN_TRAINING),
    "forced dropout": (encoder_with(lambda: keras.layers.Dropout(0.1), training=True), IN_TRAINING),
    "plain dropout": (encoder_with(lambda: lambda x: tf.nn.dropout(x, 0.1)), IN_TRAINING),
    "batch norm": (encoder_with(keras.layers.BatchNormalization), IN_TRAINING),
    "plain batch norm": (encoder_with(lambda: lambda x: x - tf.reduce_mean(x, 0)), "depends on the other rows"),
    "regulariser": (encoder_with(lambda: keras.layers.Dense(16, kernel_regularizer="l2")), "Dense has a regulariser"),
    "constraint": (encoder_with(lambda: keras.layers.Dense(16, kernel_constraint="non_neg")), "would ignore"),
    "shared layer": (encoder_with(lambda: SHARED), "neither trained nor saved"),
    "layer for maker": ({"encoder": SHARED}, r"function of \(parameters, name, inputs, outputs\)"),
    "no memory": (critic_of(lambda x, memory: x), r"must return \(values, memory\)"),
    "one value": (critic_of(lambda x, memory: (x[..., :1], memory)), r"\(3, 2, 1\).*here \(3, 2, 3\)"),
    "sees the future": (critic_of(lambda x, memory: (tf.cumsum(x, reverse=True), memory)), "along the axes T and B"),
    "sees other teams": (critic_of(lambda x, memory: (tf.cumsum(x, 1), memory)), "along the axes T and B"),
    "never forgets": ({"critic": Unforgetting}, "remembers the previous episode"),
    "forgets too seldom": ({"critic": ForgetsOnlyAtTheStart}, "at any of the T steps"),
    "actor's layer": (sharing_a_layer(), "critic uses a variable or a Keras layer that was made outside it"),
    "numpy": (encoder_with(lambda: lambda x: x.numpy()), "no NumPy"),
    "python count": ({"auxiliary": lambda *_: Annealed()}, "Python runs only once"),
    "numpy noise": (auxiliary_of(loss=lambda *_: (np.random.rand(), {})), "Python runs only once"),
    "unsaved table": ({"auxiliary": UnsavedVisits}, "Give it get_state"),
    "misspelt": (auxiliary_of(loss=lambda *_: (0.0, {}), rewards=lambda *_: None), "Call it reward"),
    "unreduced": (auxiliary_of(loss=lambda batch, _: masked_mean(batch.obs, batch.actor_mask)), "reduce_mean"),
    "no method": (auxiliary_of(), "neither loss"),
    "no metrics": (auxiliary_of(loss=lambda *_: 0.0), r"must return \(loss, metrics\)"),
    "no mean": (auxiliary_of(loss=lambda batch, _: (batch.reward, {})), "Reduce it with masked_mean"),
    "one bonus": (auxiliary_of(reward=lambda *_: (0.0, {})), r"Make it \[T, B, N\]"),
    "logs a list": (auxiliary_of(loss=lambda *_: (0.0, {"mine": [1.0, 2.0]})), r"mine has the shape \(2,\)"),
    "logs a return": (auxiliary_of(loss=lambda *_: (0.0, {"return": 1.0})), "called return, which is taken"),
    "too early": (auxiliary_of(reward=lambda batch, _: (batch.advantage, {})), "reads batch.advantage.*next_obs"),
    "global noise": (auxiliary_of(loss=lambda *_: (tf.random.normal([]), {})), "Generator.from_seed"),
    "idle dropout": (with_dropout(), "does nothing unless it is told to"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_with_its_fix(mistake):
    parts, message = MISTAKES[mistake]
    with pytest.raises(UserError, match=message):
        building(**parts)


def test_a_layer_from_outside_is_refused_even_before_it_has_weights():
    layer = keras.layers.Dense(16)
    with pytest.raises(UserError, match="made outside it"):
        building(**encoder_with(lambda: layer))


def test_what_those_fixes_lead_to_is_accepted():
    building(encoder=lambda *arguments: tf.function(Dense(*arguments).__call__))
    pretrained = encoder_with(lambda: keras.layers.BatchNormalization(trainable=False), training=False)
    weights = building(**pretrained, **with_dropout(training=True)).weights
    assert sum("encoder/variable" in name for name in weights.variables) == 4
    assert set(weights.under("shared/actor/encoder")) == {"shared/actor/encoder/kernel", "shared/actor/encoder/bias"}


@pytest.mark.parametrize(
    ("settings", "parts", "message"),
    [
        (
            {"algo": "qmix"},
            {"critic": Unforgetting},
            "qmix has no place for critic=, which is for mappo, ippo, central-v",
        ),
        ({"inputs": {"frames": 2}}, {"encoder": lambda *_: lambda x: x[:, :16]}, "ignores the latest of its 2 frames"),
        (
            {"algo": "central-v"},
            critic_of(lambda x, memory: (tf.stack(tf.unstack(x)), memory)),
            "number of rows varies",
        ),
        ({"algo": "vdn"}, {"mixer": Dense}, "vdn has no place for mixer=, which is for qmix, cw-qmix, ow-qmix"),
        ({"algo": "iql", "q": {"action_input": True}}, auxiliary_of(), "q.action_input has them for each"),
        (EVERY_KIND["hanabi"], {"critic": Unforgetting}, "critic= is for agents that act at once"),
        (EVERY_KIND["hanabi"], auxiliary_of(loss=lambda batch, _: batch.next_obs), "reads batch.next_obs"),
    ],
)
def test_a_part_that_has_no_place_is_refused_by_name(settings, parts, message):
    with pytest.raises(UserError, match=message):
        building(settings, **parts)
