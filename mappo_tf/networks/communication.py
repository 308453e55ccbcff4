"""Communication between agents. A channel sits between the recurrent cell and the head of their networks.

It is given `[teams, N, width]` hidden states and who `speaks` (`[teams, N]` bool), and keeps nothing between steps.
"""

import math
from typing import Protocol

import tensorflow as tf

from mappo_tf.networks.distributions import ILLEGAL
from mappo_tf.networks.layers import Dense, dims
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.recurrence import GRU, unroll
from mappo_tf.networks.settings import AgentConfig, CommNetConfig, G2ANetConfig


class Channel(Protocol):
    """Passes messages within each team."""

    output_size: int
    is_random: bool

    def __call__(self, h: tf.Tensor, speaks: tf.Tensor, uniform: tf.Tensor | None) -> tf.Tensor:
        """`[teams, N, output_size]`. In training, one that `is_random` is given `[teams, N, N]` noise in (0, 1)."""


def make_channel(parameters: Parameters, name: str, config: AgentConfig) -> Channel | None:
    if config.comm == "commnet":
        return CommNet(parameters, name, config.network.width, config.commnet)
    if config.comm == "g2anet":
        return G2ANet(parameters, name, config.network.width, config.g2anet)
    return None


class CommNet:
    """Sukhbaatar et al. (2016). Each round is z ← GRU(c, z), where c is 0 and then the mean z of the other speakers."""

    is_random = False

    def __init__(self, parameters: Parameters, name: str, width: int, config: CommNetConfig) -> None:
        self._cell = GRU(parameters, f"{name}/gru", width)
        self._rounds = config.rounds
        self.output_size = width

    def __call__(self, h: tf.Tensor, speaks: tf.Tensor, uniform: tf.Tensor | None) -> tf.Tensor:
        hears = tf.cast(_hears(speaks), tf.float32)
        shares = hears / tf.maximum(tf.reduce_sum(hears, axis=2, keepdims=True), 1.0)
        z, _ = self._cell(self._cell.input(tf.zeros([1, self.output_size])), (_rows(h),))
        for _ in range(self._rounds - 1):
            z, _ = self._cell(self._cell.input(_rows(shares @ tf.reshape(z, dims(h)))), (z,))
        return tf.reshape(z, dims(h))


class G2ANet:
    """Liu et al. (2020): [h_i, Σ_j g_ij w_ij v_j], with a hard gate g and soft attention w over the other speakers."""

    def __init__(self, parameters: Parameters, name: str, width: int, config: G2ANetConfig) -> None:
        self._query = parameters.orthogonal(f"{name}/query/kernel", width, config.width)
        self._key = parameters.orthogonal(f"{name}/key/kernel", width, config.width)
        self._value = Dense(parameters, f"{name}/value", width, config.width, math.sqrt(2))
        self._gate = HardAttention(parameters, f"{name}/gate", width, config.temperature) if config.hard else None
        self.output_size = width + config.width
        self.is_random = config.hard

    def __call__(self, h: tf.Tensor, speaks: tf.Tensor, uniform: tf.Tensor | None) -> tf.Tensor:
        rows = _rows(h)
        hears = _hears(speaks)
        width = self._key.shape[1]
        query, key, value = (
            tf.reshape(x, [*dims(speaks), width])
            for x in (rows @ self._query, rows @ self._key, tf.nn.relu(self._value(rows)))
        )
        scores = tf.matmul(query, key, transpose_b=True) / math.sqrt(width)
        weights = tf.where(hears, tf.nn.softmax(tf.where(hears, scores, ILLEGAL)), 0.0)
        if self._gate:
            weights *= self._gate(h, hears, uniform)
        return tf.concat([h, weights @ value], axis=-1)


class HardAttention:
    """G2ANet's gate: whether i listens to j. A bidirectional GRU reads the pairs [h_i, h_j] in the order of j."""

    def __init__(self, parameters: Parameters, name: str, width: int, temperature: float) -> None:
        self._temperature = temperature
        self._readers = [
            (
                GRU(parameters, f"{name}/{way}", width),
                parameters.orthogonal(f"{name}/{way}/speaker/kernel", width, 3 * width),
            )
            for way in ("forward", "backward")
        ]
        self._head = Dense(parameters, f"{name}/head", 2 * width, 1)

    def __call__(self, h: tf.Tensor, hears: tf.Tensor, uniform: tf.Tensor | None) -> tf.Tensor:
        """`[teams, i, j]`. A Gumbel-softmax over open and shut is a sigmoid with logistic noise."""
        logits = self._logits(h, hears)
        if uniform is None:
            return tf.cast(logits > 0, tf.float32)
        return tf.sigmoid((logits + tf.math.log(uniform) - tf.math.log1p(-uniform)) / self._temperature)

    def _logits(self, h: tf.Tensor, hears: tf.Tensor) -> tf.Tensor:
        teams, n, width = dims(h)
        by_speaker = tf.transpose(h, [1, 0, 2])
        heard = tf.reshape(tf.transpose(hears, [2, 0, 1]), [n, teams * n, 1])
        outputs = []
        forwards, backwards = slice(None), slice(None, None, -1)
        for (cell, speaker), order in zip(self._readers, (forwards, backwards), strict=True):
            # A pair's input is linear in its two halves, so each agent is projected once and not once for each pair.
            listening = tf.reshape(cell.input(_rows(h)), [1, teams, n, 3 * width])
            speaking = tf.reshape(_rows(by_speaker[order]) @ speaker, [n, teams, 1, 3 * width])
            pairs = tf.reshape(listening + speaking, [n, teams * n, 3 * width])
            read, _ = unroll(cell, pairs, tf.ones([n, 1, 1]), (tf.zeros([teams * n, width]),), heard[order])
            outputs.append(read[order])
        logits = self._head(_rows(tf.concat(outputs, axis=-1)))
        return tf.transpose(tf.reshape(logits, [n, teams, n]), [1, 2, 0])


def _hears(speaks: tf.Tensor) -> tf.Tensor:
    """`[teams, i, j]`: j speaks, and is not i."""
    return speaks[:, None] & ~tf.eye(speaks.shape[1], dtype=tf.bool)


def _rows(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[-1]])
