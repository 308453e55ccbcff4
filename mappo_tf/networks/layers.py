"""Feed-forward layers: dense layers, normalisation, and the layers that all of SMAC's units share."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import tensorflow as tf

from mappo_tf.envs.units import Block, Condition
from mappo_tf.networks.parameters import Parameters

Layer = Callable[[tf.Tensor], tf.Tensor]

ACTIVATIONS = {"relu": (tf.nn.relu, math.sqrt(2)), "tanh": (tf.tanh, 5 / 3), "sigmoid": (tf.sigmoid, 1.0)}
"""Each activation function, with the gain that initialises the weights before it."""


def dims(x: tf.Tensor) -> list[int | tf.Tensor]:
    """The shape: plain numbers where tracing knows them, and tensors where they vary from call to call."""
    varying = tf.unstack(tf.shape(x)) if None in x.shape else []
    return [varying[axis] if size is None else size for axis, size in enumerate(x.shape)]


def filled(keep: tf.Tensor, x: tf.Tensor, value: float) -> tf.Tensor:
    """`x` where `keep` is true, and `value` elsewhere. `tf.where` broadcasts, which makes it several times slower."""
    return tf.raw_ops.Select(condition=keep, x=x, y=tf.fill(tf.shape(x), value))


class Dense:
    """A linear layer from `[..., inputs]` to `[..., outputs]`, with orthogonal weights and a bias."""

    def __init__(self, parameters: Parameters, name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        self.kernel = parameters.orthogonal(f"{name}/kernel", inputs, outputs, gain)
        self.bias = parameters.constant(f"{name}/bias", np.zeros(outputs))

    def weights(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The kernel and the bias that it applies."""
        return self.kernel, self.bias

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        if len(x.shape) == 2:
            kernel, bias = self.weights()
            return tf.nn.bias_add(tf.matmul(x, kernel), bias)
        rows = self(tf.reshape(x, [-1, x.shape[-1]]))
        return tf.reshape(rows, [*dims(x)[:-1], rows.shape[-1]])


class TranslatedInputDense(Dense):
    """A dense layer whose inputs are translated first: `[x, 1] @ translation`."""

    def __init__(self, parameters: Parameters, name: str, translation: np.ndarray, outputs: int, gain: float) -> None:
        super().__init__(parameters, name, translation.shape[1], outputs, gain)
        self._translation = translation

    def weights(self) -> tuple[tf.Tensor, tf.Tensor]:
        kernel = tf.matmul(self._translation, self.kernel)
        return kernel[:-1], self.bias + kernel[-1]


class TranslatedOutputDense(Dense):
    """A dense layer whose outputs are translated afterwards: `y @ translation`."""

    def __init__(self, parameters: Parameters, name: str, inputs: int, translation: np.ndarray, gain: float) -> None:
        super().__init__(parameters, name, inputs, len(translation), gain)
        self._translation = translation

    def weights(self) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.matmul(self.kernel, self._translation), tf.matmul(self.bias[None], self._translation)[0]


class Sequential:
    """Layers, one after the other."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for layer in self.layers:
            x = layer(x)
        return x


class MLP:
    """A multi-layer perceptron: dense layers of these sizes, the input's first, with ReLU between them."""

    GAIN = 3**-0.5
    """The scale of PyTorch's default weights, with which the published settings were tuned."""

    def __init__(self, parameters: Parameters, name: str, sizes: Sequence[int]) -> None:
        self._layers = [
            Dense(parameters, f"{name}/dense{k}", inputs, outputs, self.GAIN)
            for k, (inputs, outputs) in enumerate(pairwise(sizes))
        ]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """From `[..., sizes[0]]` to `[..., sizes[-1]]`."""
        for layer in self._layers[:-1]:
            x = tf.nn.relu(layer(x))
        return self._layers[-1](x)


class RunningNorm:
    """Standardises each input by the moments of all that it has been shown. They are stored with the weights."""

    EPSILON = 1e-8
    CLIP = 5.0

    def __init__(self, parameters: Parameters, name: str, width: int) -> None:
        self.count = parameters.constant(f"{name}/count", np.zeros(1), trainable=False)
        self.mean = parameters.constant(f"{name}/mean", np.zeros(width), trainable=False)
        self.variance = parameters.constant(f"{name}/variance", np.ones(width), trainable=False)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value((x - self.mean) * tf.math.rsqrt(self.variance + self.EPSILON), -self.CLIP, self.CLIP)

    def update(self, x: tf.Tensor, counted: tf.Tensor) -> None:
        """Chan's parallel algorithm, on the rows of `x` (`[..., width]`) where `counted` (`[...]` bool) is true."""
        x = tf.cast(tf.reshape(x, [-1, x.shape[-1]]), tf.float64)  # so that a constant input has no variance at all
        weights = tf.cast(tf.reshape(counted, [-1, 1]), tf.float64)
        count = tf.reduce_sum(weights)
        mean = tf.math.divide_no_nan(tf.reduce_sum(weights * x, axis=0), count)
        variance = tf.math.divide_no_nan(tf.reduce_sum(weights * tf.square(x - mean), axis=0), count)
        count, mean, variance = (tf.cast(moment, tf.float32) for moment in (count, mean, variance))
        share = tf.math.divide_no_nan(count, self.count + count)
        shift = mean - self.mean
        self.variance.assign((1 - share) * self.variance + share * variance + share * (1 - share) * shift * shift)
        self.mean.assign_add(share * shift)
        self.count.assign(self.count + count)


class LayerNorm:
    """Layer normalisation (Ba et al., 2016), over the last axis."""

    EPSILON = 1e-5  # PyTorch's, with which the published settings were tuned

    def __init__(self, parameters: Parameters, name: str, width: int) -> None:
        self.scale = parameters.constant(f"{name}/scale", np.ones(width))
        self.bias = parameters.constant(f"{name}/bias", np.zeros(width))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, axis=-1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
        return tf.nn.bias_add(centred * tf.math.rsqrt(variance + self.EPSILON) * self.scale, self.bias)


class UnitPool:
    """Treats all units of a kind alike, as Deep Sets do (Zaheer et al., 2017), so what is learned of one holds for all.

    Each block of the input lists units. Those that are present go through one shared ReLU layer, and the block is
    replaced by the sum and the maximum of the results. The remaining columns follow unchanged.

    With `translations`, it fits any team. Each block's layer then reads features that are the same on every map. And
    since a sum grows with the team, the block is replaced by the mean, the maximum and log(1 + the number of units).
    """

    TRANSLATED_WIDTH = 8
    """About how many of a unit's translated features are not zero."""

    def __init__(
        self,
        parameters: Parameters,
        name: str,
        inputs: int,
        blocks: Sequence[Block],
        width: int,
        translations: Sequence[np.ndarray] = (),
    ) -> None:
        self.averages = bool(translations)
        self.layers: dict[Block, Dense] = {}
        for k, block in enumerate(blocks):
            if translations:
                gain = math.sqrt(width / self.TRANSLATED_WIDTH)
                self.layers[block] = TranslatedInputDense(parameters, f"{name}/{k}", translations[k], width, gain)
            else:
                gain = math.sqrt(width / block.width)
                self.layers[block] = Dense(parameters, f"{name}/{k}", block.width, width, gain)
        self.pooled_width = 2 * width + 1 if self.averages else 2 * width
        """The number of columns that replace one block."""
        self.unpooled: list[range] = []
        """The columns that are in no block."""
        start = 0
        for block in sorted(blocks):
            if start < block.start:
                self.unpooled.append(range(start, block.start))
            start = block.end
        if start < inputs:
            self.unpooled.append(range(start, inputs))
        self.output_size = self.pooled_width * len(blocks) + sum(map(len, self.unpooled))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        parts = [
            self._pool(x, block) if block.units else tf.zeros([dims(x)[0], self.pooled_width]) for block in self.layers
        ]
        parts += [x[:, columns.start : columns.stop] for columns in self.unpooled]
        return tf.concat(parts, 1)

    def _pool(self, x: tf.Tensor, block: Block) -> tf.Tensor:
        kernel, bias = self.layers[block].weights()
        units = tf.reshape(x[:, block.start : block.end], [-1, block.width])
        is_present = tf.sign(tf.reduce_max(tf.abs(units), axis=1, keepdims=True))
        embedded = tf.nn.relu(tf.matmul(tf.concat([units, is_present], 1), tf.concat([kernel, bias[None]], 0)))
        embedded = tf.reshape(embedded, [-1, block.units, embedded.shape[1]])
        total, maximum = tf.reduce_sum(embedded, axis=1), tf.reduce_max(embedded, axis=1)
        if not self.averages:
            return tf.concat([total / math.sqrt(block.units), maximum], 1)
        count = tf.reduce_sum(tf.reshape(is_present, [-1, block.units]), axis=1, keepdims=True)
        return tf.concat([total / tf.maximum(count, 1.0), maximum, tf.math.log(1 + count)], 1)


class PointerHead:
    """Scores each target from that unit's own features, as a pointer network does (Vinyals et al., 2015).

    The agent's network puts out a query for each block of units. Its dot product with a unit's features is added to
    the output for the action that targets that unit.
    """

    GAIN = 4.0
    """One shot changes a unit's health by about a tenth, and that must come to decide between two targets."""

    def __init__(self, targets: Mapping[Block, np.ndarray], conditions: Mapping[Block, Condition]) -> None:
        """`targets` and `conditions` are a `UnitLayout`'s `aims` and `conditions`."""
        self.targets = targets
        self.conditions = conditions
        self.query_size = sum(block.width for block in targets)

    def __call__(self, outputs: tf.Tensor, obs: tf.Tensor) -> tf.Tensor:
        """From `[T, B, n, actions + query_size]` outputs to `[T, B, n, actions]`."""
        sizes = [outputs.shape[-1] - self.query_size, *(block.width for block in self.targets)]
        logits, *queries = tf.split(outputs, sizes, axis=-1)
        for (block, unit_to_action), query in zip(self.targets.items(), queries, strict=True):
            if condition := self.conditions.get(block):
                query *= tf.cast(tf.equal(obs[..., condition.column, None], float(condition.value)), tf.float32)
            units = tf.reshape(obs[..., block.start : block.end], [-1, block.units, block.width])
            unit_scores = tf.matmul(units, tf.reshape(query, [-1, block.width, 1]))
            by_agent = tf.transpose(tf.reshape(unit_scores, [-1, len(unit_to_action), block.units]), [1, 0, 2])
            action_scores = tf.transpose(tf.matmul(by_agent, self.GAIN * unit_to_action), [1, 0, 2])
            logits += tf.reshape(action_scores, dims(logits))
        return logits
