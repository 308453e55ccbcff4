"""Layers that treat all allies alike, and all enemies: what is learned about one holds for the others."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from mappo_tf.envs.units import Block
from mappo_tf.networks import packing
from mappo_tf.networks.layers import Dense, dims
from mappo_tf.networks.parameters import Parameters


class UnitPool:
    """Replaces each block by the sum and the maximum, over its units that are there, of one shared ReLU layer."""

    def __init__(self, parameters: Parameters, name: str, inputs: int, blocks: Sequence[Block], width: int) -> None:
        self._layers = {
            block: Dense(parameters, f"{name}/{k}", block.width, width, math.sqrt(width / block.width))
            for k, block in enumerate(blocks)
        }
        edges = [0, *(edge for block in sorted(blocks) for edge in (block.start, block.end)), inputs]
        self._rest = [slice(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
        self.output_size = sum(part.stop - part.start for part in self._rest) + 2 * width * len(blocks)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        pooled = []
        for block, weights in self._weights().items():
            units = tf.reshape(x[:, block.start : block.end], [-1, block.width])
            there = tf.sign(tf.reduce_max(tf.abs(units), axis=1, keepdims=True))
            seen = tf.matmul(tf.concat([units, there], 1), weights)
            seen = tf.reshape(tf.nn.relu(seen), [-1, block.units, seen.shape[1]])
            pooled += [tf.reduce_sum(seen, axis=1) / math.sqrt(block.units), tf.reduce_max(seen, axis=1)]
        return tf.concat([*pooled, *(x[:, columns] for columns in self._rest)], 1)

    def packed(self, x: tf.Tensor) -> tf.Tensor:
        return packing.pool(x, self._weights(), [k for part in self._rest for k in range(part.start, part.stop)])

    def _weights(self) -> dict[Block, tf.Tensor]:
        """With the bias as a last row."""
        return {block: tf.concat([layer.kernel, layer.bias[None]], 0) for block, layer in self._layers.items()}


class Aiming:
    """Reads each target's logit from that unit's own features, with weights that the agent's network puts out."""

    GAIN = 4.0
    """One shot changes a unit's health by about a tenth, and that must come to decide between two targets."""

    def __init__(self, aims: Mapping[Block, np.ndarray]) -> None:
        """From `UnitLayout.aims`."""
        self._aims = aims
        self.size = sum(block.width for block in aims)

    def __call__(self, outputs: tf.Tensor, obs: tf.Tensor) -> tf.Tensor:
        """`[T, B, n, actions]` logits, from outputs that have `size` more columns."""
        widths = [block.width for block in self._aims]
        logits, *weights = tf.split(outputs, [outputs.shape[-1] - self.size, *widths], axis=-1)
        for (block, aim), wish in zip(self._aims.items(), weights, strict=True):
            units = tf.reshape(obs[..., block.start : block.end], [-1, block.units, block.width])
            scores = tf.matmul(units, tf.reshape(wish, [-1, block.width, 1]))
            by_agent = tf.transpose(tf.reshape(scores, [-1, len(aim), block.units]), [1, 0, 2])
            logits += tf.reshape(tf.transpose(tf.matmul(by_agent, self.GAIN * aim), [1, 0, 2]), dims(logits))
        return logits
