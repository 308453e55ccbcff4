"""Channels: what each agent makes of its team's hidden states, between the recurrent cell and the head.

Each takes `[teams, N, width]` states and says who `speaks` (`[teams, N]` bool). It keeps nothing from step to step.
"""

import math
from typing import Protocol

import tensorflow as tf

from mappo_tf.config.cooperation import CommNetConfig, G2aNetConfig
from mappo_tf.config.settings import Config
from mappo_tf.networks.categorical import ILLEGAL
from mappo_tf.networks.layers import Dense, dims
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.recurrence import Gru, unroll

CHANNEL = "comm.channel"
"""The name of its weights. No policy's name has a dot."""


class Channel(Protocol):
    output_size: int
    is_random: bool

    def __call__(self, h: tf.Tensor, speaks: tf.Tensor, uniform: tf.Tensor | None) -> tf.Tensor:
        """`[teams, N, output_size]`. In training, one that `is_random` is given `[teams, N, N]` noise in (0, 1)."""


def channel_for(config: Config, parameters: Parameters) -> Channel | None:
    if config.comm == "commnet":
        return CommNet(parameters, config.network.width, config.commnet)
    return G2aNet(parameters, config.network.width, config.g2anet) if config.comm == "g2anet" else None


class CommNet:
    """Sukhbaatar et al. (2016). Each round is z ← GRU(c, z), where c is 0 and then the mean z of the other speakers."""

    is_random = False

    def __init__(self, parameters: Parameters, width: int, config: CommNetConfig) -> None:
        self._cell, self._rounds = Gru(parameters, f"{CHANNEL}/gru", width), config.rounds
        self.output_size = width

    def __call__(self, h: tf.Tensor, speaks: tf.Tensor, uniform: tf.Tensor | None) -> tf.Tensor:
        hears = tf.cast(_hears(speaks), tf.float32)
        shares = hears / tf.maximum(tf.reduce_sum(hears, axis=2, keepdims=True), 1.0)
        z, _ = self._cell(self._cell.input(tf.zeros([1, self.output_size])), (_rows(h),))
        for _ in range(self._rounds - 1):
            z, _ = self._cell(self._cell.input(_rows(shares @ tf.reshape(z, dims(h)))), (z,))
        return tf.reshape(z, dims(h))


class G2aNet:
    """Liu et al. (2020): [h_i, Σ_j g_ij w_ij v_j], with a hard gate g and soft attention w over the other speakers."""

    def __init__(self, parameters: Parameters, width: int, config: G2aNetConfig) -> None:
        self._query, self._key = (
            parameters.orthogonal(f"{CHANNEL}/{name}/kernel", width, config.width) for name in ("query", "key")
        )
        self._value = Dense(parameters, f"{CHANNEL}/value", width, config.width, math.sqrt(2))
        self._gate = Gate(parameters, width, config.temperature) if config.hard else None
        self.output_size, self.is_random = width + config.width, config.hard

    def __call__(self, h: tf.Tensor, speaks: tf.Tensor, uniform: tf.Tensor | None) -> tf.Tensor:
        rows, hears, width = _rows(h), _hears(speaks), self._key.shape[1]
        query, key, value = (
            tf.reshape(x, [*dims(speaks), width])
            for x in (rows @ self._query, rows @ self._key, tf.nn.relu(self._value(rows)))
        )
        scores = tf.matmul(query, key, transpose_b=True) / math.sqrt(width)
        weights = tf.where(hears, tf.nn.softmax(tf.where(hears, scores, ILLEGAL)), 0.0)
        if self._gate:
            weights *= self._gate(h, hears, uniform)
        return tf.concat([h, weights @ value], axis=-1)


class Gate:
    """Whether i listens to j. A GRU reads the pairs [h_i, h_j] in the order of j, and another in reverse."""

    def __init__(self, parameters: Parameters, width: int, temperature: float) -> None:
        self._temperature = temperature
        self._readers = [
            (
                Gru(parameters, f"{CHANNEL}/gate/{way}", width),
                parameters.orthogonal(f"{CHANNEL}/gate/{way}/speaker/kernel", width, 3 * width),
            )
            for way in ("forward", "backward")
        ]
        self._head = Dense(parameters, f"{CHANNEL}/gate/head", 2 * width, 1)

    def __call__(self, h: tf.Tensor, hears: tf.Tensor, uniform: tf.Tensor | None) -> tf.Tensor:
        """`[teams, i, j]`. A Gumbel-softmax over open and shut is a sigmoid with logistic noise."""
        logits = self._logits(h, hears)
        if uniform is None:
            return tf.cast(logits > 0, tf.float32)
        return tf.sigmoid((logits + tf.math.log(uniform) - tf.math.log1p(-uniform)) / self._temperature)

    def _logits(self, h: tf.Tensor, hears: tf.Tensor) -> tf.Tensor:
        teams, n, width = dims(h)
        by_speaker, heard = tf.transpose(h, [1, 0, 2]), tf.reshape(tf.transpose(hears, [2, 0, 1]), [n, teams * n, 1])
        outputs = []
        for (cell, speaker), order in zip(self._readers, (slice(None), slice(None, None, -1)), strict=True):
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
