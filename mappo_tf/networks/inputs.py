"""The first layers of any network: they scale a flat row, and turn the pictures in it into features."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Dict, Space, Tuple, flatdim

from mappo_tf.envs.pictures import Picture, other_columns
from mappo_tf.networks.layers import Dense, RunningNorm, dims
from mappo_tf.networks.parameters import Parameters


def unflatten(space: Space[Any], rows: tf.Tensor) -> Any:
    """`[..., width]` rows in the structure of `space`. Columns beyond it, such as an agent's id, are left out.

    A `Dict` gives a dict, a `Tuple` a tuple, and a `Box` `[..., *shape]`. A discrete part stays one-hot.
    """
    if isinstance(space, Dict | Tuple):
        parts = []
        start = 0
        for part in space.values() if isinstance(space, Dict) else space:
            parts.append(unflatten(part, rows[..., start:]))
            start += flatdim(part)
        return dict(zip(space, parts, strict=True)) if isinstance(space, Dict) else tuple(parts)
    rows = rows[..., : flatdim(space)]
    is_one_hot = math.prod(space.shape or ()) != flatdim(space)
    return rows if is_one_hot else tf.reshape(rows, [*dims(rows)[:-1], *(space.shape or ())])


def expand_rows(rows: tf.Tensor, spans: Sequence[tuple[slice, slice, type]]) -> tf.Tensor:
    """`CompactRows.expand` inside a graph: from bytes to float32. `spans` are those of the `CompactRows`."""
    parts = []
    for columns, held_in, dtype in spans:
        part = rows[..., held_in]
        if dtype is np.uint8:
            parts.append(tf.cast(part, tf.float32))
        else:
            parts.append(tf.bitcast(tf.reshape(part, [*dims(part)[:-1], columns.stop - columns.start, 4]), tf.float32))
    return tf.concat(parts, axis=-1)


class InputScaler:
    """Scales uint8 pixels to between 0 and 1. With `normalise`, it standardises the columns that are in no picture.

    Pixels are not standardised one by one, since a convolution needs an object to look the same wherever it is.
    """

    def __init__(
        self, parameters: Parameters, name: str, width: int, pictures: Sequence[Picture], normalise: bool
    ) -> None:
        self._pictures = pictures
        self._others = other_columns(pictures, width)
        self._other_sizes = [columns.stop - columns.start for columns in self._others]
        self._norm = None
        if normalise and sum(self._other_sizes):
            self._norm = RunningNorm(parameters, name, sum(self._other_sizes))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """From `[..., width]` to the same shape."""
        others = self._norm(self._without_pictures(x)) if self._norm else self._without_pictures(x)
        if not self._pictures:
            return others
        first, *rest = tf.split(others, self._other_sizes, axis=-1)
        parts = [first]
        for picture, following in zip(self._pictures, rest, strict=True):
            pixels = x[..., picture.start : picture.end]
            parts += [pixels / 255 if picture.is_uint8 else pixels, following]
        return tf.concat([part for part in parts if part.shape[-1]], axis=-1)

    def update(self, x: tf.Tensor, counted: tf.Tensor) -> None:
        """Add the rows of `x` where `counted` (`[...]` bool) is true to the running moments."""
        if self._norm:
            self._norm.update(self._without_pictures(x), counted)

    def _without_pictures(self, x: tf.Tensor) -> tf.Tensor:
        return tf.concat([x[..., columns] for columns in self._others], axis=-1) if self._pictures else x


class ConvNet:
    """Strided convolutions and a dense layer, all with ReLU: from `[rows, height, width, channels]` to `[rows, 128]`.

    It is a smaller relative of DQN's network (Mnih et al., 2015). A larger picture gets more layers, so that the
    number of weights hardly depends on its size.
    """

    FEATURES = 128
    LARGEST_SIDE = 128
    """A picture with more pixels than a square of this side is first shrunk, by averaging."""
    LAST_CELLS = 36
    """Convolutions follow each other until the feature map has no more cells than this."""

    def __init__(self, parameters: Parameters, name: str, height: int, width: int, channels: int) -> None:
        self._shrink = math.ceil(math.sqrt(height * width) / self.LARGEST_SIDE)
        height = math.ceil(height / self._shrink)
        width = math.ceil(width / self._shrink)
        self._convolutions: list[tuple[Dense, int, int]] = []
        while len(self._convolutions) < 2 or height * width > self.LAST_CELLS:
            side, stride, filters = (3, 2, 32) if self._convolutions else (4, 4, 16)
            layer_name = f"{name}/conv{len(self._convolutions)}"
            weights = Dense(parameters, layer_name, side * side * channels, filters, gain=math.sqrt(2))
            self._convolutions.append((weights, side, stride))
            height = math.ceil(height / stride)
            width = math.ceil(width / stride)
            channels = filters
        self._map_size = height * width * channels
        self._dense = Dense(parameters, f"{name}/dense", self._map_size, self.FEATURES, gain=math.sqrt(2))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        if self._shrink > 1:
            x = tf.nn.avg_pool2d(x, self._shrink, self._shrink, "SAME")
        for weights, side, stride in self._convolutions:
            kernel = tf.reshape(weights.kernel, [side, side, x.shape[-1], -1])
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, stride, "SAME"), weights.bias))
        return tf.nn.relu(self._dense(tf.reshape(x, [-1, self._map_size])))


class PictureEncoder:
    """Replaces each picture in `[rows, frames * width]` by its features. The other columns follow unchanged.

    Pictures of one shape share a `ConvNet`, such as the agents' views where these make up the state. The frames of a
    picture are its channels.
    """

    def __init__(
        self, parameters: Parameters, name: str, width: int, pictures: Sequence[Picture], frames: int = 1
    ) -> None:
        self._frames_shape = [-1, frames, width]
        self._pictures = pictures
        self._others = [columns for columns in other_columns(pictures, width) if columns.start < columns.stop]
        self._networks = {}
        for k, shape in enumerate(dict.fromkeys(picture.shape for picture in pictures)):
            first_channels, *sides, last_channels = shape
            channels = frames * first_channels * last_channels
            self._networks[shape] = ConvNet(parameters, f"{name}/{k}", sides[0], sides[1], channels)
        others = width - sum(picture.size for picture in pictures)
        self.output_size = len(pictures) * ConvNet.FEATURES + frames * others

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(x, self._frames_shape)
        frames = x.shape[1]
        parts = []
        for picture in self._pictures:
            first_channels, height, width, last_channels = picture.shape
            planes = frames * first_channels
            pixels = tf.reshape(x[..., picture.start : picture.end], [-1, planes, height * width, last_channels])
            if planes > 1:
                pixels = tf.transpose(pixels, [0, 2, 1, 3])
            parts.append(self._networks[picture.shape](tf.reshape(pixels, [-1, height, width, planes * last_channels])))
        for columns in self._others:
            parts.append(tf.reshape(x[..., columns], [-1, frames * (columns.stop - columns.start)]))
        return tf.concat(parts, axis=1)


class RowEncoder:
    """An `InputScaler`, then a `PictureEncoder` if there are pictures: what a mixer or a Q-critic sees of the state."""

    def __init__(
        self, parameters: Parameters, name: str, width: int, pictures: Sequence[Picture], normalise: bool
    ) -> None:
        self.scaler = InputScaler(parameters, f"{name}/running", width, pictures, normalise)
        self._pictures = PictureEncoder(parameters, f"{name}/pictures", width, pictures) if pictures else None
        self.output_size = self._pictures.output_size if self._pictures else width

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """From `[..., width]` to `[..., output_size]`."""
        x = self.scaler(x)
        return tf.reshape(self._pictures(x), [*dims(x)[:-1], self.output_size]) if self._pictures else x
