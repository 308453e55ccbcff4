"""Arrays that TensorFlow can use without a copy. It copies any array that does not begin at an aligned address."""

import math

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64
"""In bytes."""


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % ALIGNMENT
    return buffer[start : start + size].view(dtype).reshape(shape)


def is_aligned(array: np.ndarray) -> bool:
    return array.flags.c_contiguous and array.ctypes.data % ALIGNMENT == 0
