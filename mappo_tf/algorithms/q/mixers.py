"""Mixers: from the agents' `[rows, inputs]` Q-values and the `[rows, S]` state to the team's `[rows]` value."""

import tensorflow as tf

from mappo_tf.algorithms.q.settings import MixerConfig
from mappo_tf.algorithms.setup import Mixer
from mappo_tf.networks.layers import MLP
from mappo_tf.networks.parameters import Parameters


def vdn_mixer(parameters: Parameters, name: str, inputs: int, state_size: int) -> Mixer:
    """VDN (Sunehag et al., 2017): the sum of the agents' values."""
    return lambda q, state: tf.reduce_sum(q, axis=1)


class QMixer:
    """QMIX (Rashid et al., 2018): ELU(q |W₁(s)| + b₁(s)) · |w₂(s)| + b₂(s), monotonic in every agent's q."""

    def __init__(self, parameters: Parameters, name: str, inputs: int, state_size: int, config: MixerConfig) -> None:
        self._shape = [-1, inputs, config.width]
        self._w1 = MLP(parameters, f"{name}/w1", [state_size, config.hyper_width, inputs * config.width])
        self._b1 = MLP(parameters, f"{name}/b1", [state_size, config.width])
        self._w2 = MLP(parameters, f"{name}/w2", [state_size, config.hyper_width, config.width])
        self._b2 = MLP(parameters, f"{name}/b2", [state_size, config.width, 1])

    def __call__(self, q: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        w1 = tf.reshape(tf.abs(self._w1(state)), self._shape)
        hidden = tf.nn.elu(tf.matmul(q[:, None], w1)[:, 0] + self._b1(state))
        return tf.reduce_sum(hidden * tf.abs(self._w2(state)), axis=1) + self._b2(state)[:, 0]


class UnconstrainedMixer:
    """Weighted QMIX's Q* (Rashid et al., 2020), which can be any function of the Q-values and the state."""

    def __init__(self, parameters: Parameters, name: str, inputs: int, state_size: int, width: int) -> None:
        self._both = MLP(parameters, f"{name}/both", [inputs + state_size, width, width, width, 1])
        self._state = MLP(parameters, f"{name}/state", [state_size, width, 1])

    def __call__(self, q: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        return (self._both(tf.concat([q, state], 1)) + self._state(state))[:, 0]
