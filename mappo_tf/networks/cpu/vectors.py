"""The decorators of the compiled loops, and their elementary operations.

Numba vectorises a plain loop over a vector, but not its own operations on slices. Each loop here runs over its target,
so a source may be longer.
"""

import math
from pathlib import Path

import numpy as np

from mappo_tf.core import compiling

Array = np.ndarray

ZERO, ONE, TWO = map(np.float32, (0, 1, 2))
_TO_BASE_TWO, _LARGEST_POWER = np.float32(-1 / math.log(2)), np.float32(60)
_POWER_OF_TWO = tuple(map(np.float32, (0.0013266971, 0.00967546, 0.055507425, 0.24022122, 0.69314694, 1.0000001)))
"""A polynomial for 2^r where |r| ≤ 1/2, fitted by least squares."""
_FASTMATH = {"contract", "reassoc", "nsz"}  # NaN must still spread, so that divergence is noticed
_DIGEST = compiling.digest([*Path(__file__).parent.glob("*.py"), Path(compiling.__file__)])


def inlined(function: compiling.F) -> compiling.F:
    return compiling.inlined(function, fastmath=_FASTMATH)


def kernel(function: compiling.F) -> compiling.F:
    """Compile and cache a function. The digest in its name renews the cache when any file of this package changes."""
    function.__qualname__ += f"_{_DIGEST}"
    return compiling.cached(function, fastmath=_FASTMATH)


@inlined
def copy(source: Array, target: Array) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@inlined
def add(source: Array, target: Array) -> None:
    for j in range(len(target)):
        target[j] += source[j]


@inlined
def clear(target: Array) -> None:
    for j in range(len(target)):
        target[j] = 0


@inlined
def add_rows(source: Array, target: Array) -> None:
    for k in range(len(source)):
        add(source[k], target[: source.shape[1]])


@inlined
def sigmoid(x: np.float32) -> np.float32:
    """To within 2e-7, by e^−x = 2^n 2^r for a whole number n. Unlike the C library's exp, this is vectorised."""
    power = x * _TO_BASE_TWO
    power = _LARGEST_POWER if power > _LARGEST_POWER else power
    power = -_LARGEST_POWER if power < -_LARGEST_POWER else power
    n = np.rint(power)
    series = _POWER_OF_TWO[0]
    for coefficient in _POWER_OF_TWO[1:]:
        series = series * (power - n) + coefficient
    return ONE / (ONE + series * np.int32((np.int32(n) + np.int32(127)) << np.int32(23)).view(np.float32))


@inlined
def tanh(x: np.float32) -> np.float32:
    return TWO * sigmoid(TWO * x) - ONE
