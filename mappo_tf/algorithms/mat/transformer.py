"""MAT's encoder and decoder (Wen et al., 2022). There is a token for each agent, and none has a position encoding.

Tokens are `[rows, N, width]`, with a row for each step of each environment.
"""

import math

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.mat.settings import MATConfig
from mappo_tf.networks.distributions import ILLEGAL
from mappo_tf.networks.layers import Dense, LayerNorm
from mappo_tf.networks.parameters import Parameters

SMALL = 0.01
"""The initial scale of a layer that no activation follows. Each block then starts near the identity."""

Cache = dict["Attention", tuple[tf.Tensor, tf.Tensor]]
"""The keys and values that each attention has computed for the tokens so far."""


def gelu(x: tf.Tensor) -> tf.Tensor:
    """`tf.nn.gelu` is written with erfc, which ONNX lacks."""
    return x * (0.5 + 0.5 * tf.math.erf(x * math.sqrt(0.5)))


class Attention:
    """Scaled dot-product attention, with several heads."""

    def __init__(self, parameters: Parameters, name: str, width: int, heads: int, causal: bool) -> None:
        """If it is `causal`, a token attends only to itself and those before it."""
        self._heads = heads
        self._causal = causal
        self._query, self._key, self._value, self._output = (
            Dense(parameters, f"{name}/{role}", width, width, SMALL) for role in ("query", "key", "value", "output")
        )

    def __call__(self, x: tf.Tensor, context: tf.Tensor, cache: Cache) -> tf.Tensor:
        """The queries come from `x`, and the keys and values from `context`.

        Both have a token for each of the same agents. These follow any in the `cache`, and are added to it.
        """
        keys, values = self._by_head(self._key(context)), self._by_head(self._value(context))
        if self in cache:
            keys, values = (tf.concat(pair, axis=2) for pair in zip(cache[self], (keys, values), strict=True))
        cache[self] = keys, values

        scores = tf.matmul(self._by_head(self._query(x)), keys, transpose_b=True) / math.sqrt(keys.shape[-1])
        new, total = scores.shape[-2:]
        if self._causal and new > 1:
            scores += ILLEGAL * np.triu(np.ones((new, total), np.float32), total - new + 1)
        attended = tf.transpose(tf.matmul(tf.nn.softmax(scores), values), [0, 2, 1, 3])
        return self._output(tf.reshape(attended, [-1, *x.shape[1:]]))

    def _by_head(self, x: tf.Tensor) -> tf.Tensor:
        """`[rows, heads, tokens, width / heads]`."""
        _, tokens, width = x.shape
        return tf.transpose(tf.reshape(x, [-1, tokens, self._heads, width // self._heads]), [0, 2, 1, 3])


class FeedForward:
    """The end of a block: x ← LN(x + MLP(x))."""

    def __init__(self, parameters: Parameters, name: str, width: int) -> None:
        self._first = Dense(parameters, f"{name}/dense0", width, width, math.sqrt(2))
        self._second = Dense(parameters, f"{name}/dense1", width, width, SMALL)
        self._norm = LayerNorm(parameters, f"{name}/norm", width)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self._norm(x + self._second(gelu(self._first(x))))


class Projection:
    """A dense layer, GELU and layer normalisation."""

    def __init__(self, parameters: Parameters, name: str, inputs: int, width: int) -> None:
        self._dense = Dense(parameters, f"{name}/dense", inputs, width, math.sqrt(2))
        self._norm = LayerNorm(parameters, f"{name}/norm", width)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self._norm(gelu(self._dense(x)))


class EncoderBlock:
    """x ← LN(x + attention(x)), among all the agents, and then the feed-forward step."""

    def __init__(self, parameters: Parameters, name: str, width: int, heads: int) -> None:
        self._attention = Attention(parameters, f"{name}/attention", width, heads, causal=False)
        self._norm = LayerNorm(parameters, f"{name}/attention/norm", width)
        self._feed_forward = FeedForward(parameters, f"{name}/mlp", width)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self._feed_forward(self._norm(x + self._attention(x, x, {})))


class DecoderBlock:
    """y ← LN(y + attention(y)), then y ← LN(e + attention(e, y)), and then the feed-forward step.

    Both attentions are causal. Unlike in a usual decoder, the encoder's e gives the second its queries and residual.
    """

    def __init__(self, parameters: Parameters, name: str, width: int, heads: int) -> None:
        self._among_actions = Attention(parameters, f"{name}/self", width, heads, causal=True)
        self._first_norm = LayerNorm(parameters, f"{name}/self/norm", width)
        self._from_encoder = Attention(parameters, f"{name}/cross", width, heads, causal=True)
        self._second_norm = LayerNorm(parameters, f"{name}/cross/norm", width)
        self._feed_forward = FeedForward(parameters, f"{name}/mlp", width)

    def __call__(self, y: tf.Tensor, encoded: tf.Tensor, cache: Cache) -> tf.Tensor:
        y = self._first_norm(y + self._among_actions(y, y, cache))
        return self._feed_forward(self._second_norm(encoded + self._from_encoder(encoded, y, cache)))


class Transformer:
    """From each agent's hidden features to its value, and to the features from which its head makes its policy."""

    NAME = "mat.transformer"
    """This cannot clash with a policy's name, since those have no dots."""

    def __init__(self, parameters: Parameters, width: int, action_features: int, config: MATConfig) -> None:
        name, blocks = self.NAME, range(config.blocks)
        self._encoder = [EncoderBlock(parameters, f"{name}/encoder{k}", width, config.heads) for k in blocks]
        self._before_value = Projection(parameters, f"{name}/value", width, width)
        self._value = Dense(parameters, f"{name}/value/head", width, 1, SMALL)
        self._embed_action = Projection(parameters, f"{name}/action", 1 + action_features, width)
        self._decoder = [DecoderBlock(parameters, f"{name}/decoder{k}", width, config.heads) for k in blocks]
        self._before_head = Projection(parameters, f"{name}/output", width, width)

    def encode(self, hidden: tf.Tensor) -> tf.Tensor:
        for block in self._encoder:
            hidden = block(hidden)
        return hidden

    def values(self, encoded: tf.Tensor) -> tf.Tensor:
        """`[rows, N]`."""
        return self._value(self._before_value(encoded))[..., 0]

    def decode(self, encoded: tf.Tensor, preceding_actions: tf.Tensor, cache: Cache) -> tf.Tensor:
        """For the agents that follow those in the `cache`: all at once in an update, and one by one in acting.

        Each has the features of the action of the agent before it. The team's first agent has zeros, and its token is
        marked as the start.
        """
        is_start = np.zeros((encoded.shape[1], 1), np.float32)
        if not cache:
            is_start[0] = 1
        y = self._embed_action(tf.concat([is_start + tf.zeros_like(encoded[..., :1]), preceding_actions], axis=-1))
        for block in self._decoder:
            y = block(y, encoded, cache)
        return self._before_head(y)
