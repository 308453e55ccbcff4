"""Packing several arrays into one copy between the host and a GPU.

Each copy takes microseconds however small it is, and a download blocks until the device has finished.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.lib.mixins import NDArrayOperatorsMixin


def upload(arrays: Sequence[np.ndarray]) -> tf.Tensor:
    """The bytes of all the arrays, as one tensor."""
    return tf.constant(np.concatenate([np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in arrays]))


def split(uploaded: tf.Tensor, specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
    """Inside a graph, the arrays that went into `upload`."""
    parts = tf.split(uploaded, [_bytes(spec) for spec in specs])
    return [_from_bytes(part, spec) for part, spec in zip(parts, specs, strict=True)]


def join(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    """Inside a graph, the bytes of all the tensors, as one."""
    parts = [tf.cast(x, tf.uint8) if x.dtype == tf.bool else tf.bitcast(x, tf.uint8) for x in tensors]
    return tf.concat([tf.reshape(part, [-1]) for part in parts], 0)


def download(joined: tf.Tensor, specs: Sequence[tf.TensorSpec]) -> list[np.ndarray]:
    """The tensors that went into `join`."""
    parts = np.split(joined.numpy(), np.cumsum([_bytes(spec) for spec in specs[:-1]], dtype=int))
    return [
        part.copy().view(spec.dtype.as_numpy_dtype).reshape(spec.shape) for part, spec in zip(parts, specs, strict=True)
    ]


class DeviceArray(NDArrayOperatorsMixin):
    """A tensor that serves as a NumPy array, and is downloaded only if its values are read.

    An actor's memory is handed from step to step as one. `np.stack` downloads a whole rollout's in one copy.
    """

    def __init__(self, tensor: tf.Tensor) -> None:
        self.tensor = tensor
        self.shape = tuple(tensor.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.tensor.numpy(), dtype)

    def __array_function__(self, function: Callable[..., Any], types: Any, arguments: Any, keywords: Any) -> Any:
        if function is np.stack and len(arguments) == 1 and not keywords:
            return tf.stack([on_device(array) for array in arguments[0]]).numpy()
        arguments, keywords = tf.nest.map_structure(_on_host, (arguments, keywords))
        return function(*arguments, **keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **keywords: Any) -> Any:
        """In `x *= 2`, x becomes an array on the host."""
        arguments, keywords = tf.nest.map_structure(_on_host, (arguments, keywords))
        return getattr(ufunc, method)(*arguments, **keywords)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        array = np.asarray(self)
        array[index] = value
        self.tensor = tf.constant(array)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)


def on_device(array: np.ndarray | DeviceArray) -> tf.Tensor:
    return array.tensor if isinstance(array, DeviceArray) else tf.constant(array)


def _on_host(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, DeviceArray) else value


def _bytes(spec: tf.TensorSpec) -> int:
    return math.prod(spec.shape) * spec.dtype.size


def _from_bytes(part: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    if spec.dtype == tf.bool:
        return tf.reshape(part != 0, spec.shape)
    return tf.reshape(tf.bitcast(tf.reshape(part, [-1, spec.dtype.size]), spec.dtype), spec.shape)
