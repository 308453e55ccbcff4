"""The numba decorators that compile the simulator, and the random numbers that its compiled code draws.

Hot loops join conditions with `&` and `|` and count with `+= condition`, because these compile without branches.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np

from mappo_tf.core import compiling, streams

Record = Any
"""One element of a structured array (see `records`), whose fields compiled code reads as attributes."""

f32 = cast(Callable[[float], float], np.float32)
"""Constants are single precision, like the units' fields: one double would slow a whole formula down."""

_ENVS = Path(__file__).parent.parent
_SOURCES = [
    *_ENVS.glob("battle/*.py"),
    *_ENVS.glob("smac/*.py"),
    _ENVS / "battle/data/units.yaml",
    _ENVS / "opponents.py",
    Path(streams.__file__),
    Path(compiling.__file__),
]
"""Every file whose functions or constants a kernel may have compiled into it."""
_DIGEST = compiling.digest(_SOURCES)

# PyMARL and its forks set the root logger to DEBUG, at which numba logs some 70,000 lines as it compiles.
if not logging.getLogger("numba").level:
    logging.getLogger("numba").setLevel(logging.WARNING)

njit_inline = compiling.inlined
"""Compile a function that only other compiled code calls. It may not allocate."""


def kernel(function: compiling.F) -> compiling.F:
    """Compile a function that Python calls, and keep the result on disk.

    Numba only notices changes to the function's own file, so the cache's name holds a digest of all the others.
    """
    function.__qualname__ += f"_{_DIGEST}"
    return compiling.cached(function)


_scramble = njit_inline(streams.scramble)


@njit_inline
def random_bits(battle: Record) -> Any:
    """The next uint64 from this battle's own stream."""
    battle.stream += streams.INCREMENT
    return _scramble(battle.stream)


@njit_inline
def random(battle: Record) -> float:
    """The next number in [0, 1) from this battle's own stream."""
    return np.int64(random_bits(battle) >> np.uint64(11)) * 2.0**-53


@njit_inline
def shuffle(battle: Record, items: np.ndarray) -> None:
    """Fisher and Yates's shuffle, in place."""
    for last in range(1, len(items)):
        other = np.uint32(random(battle) * (last + 1))
        items[last], items[other] = items[other], items[last]
