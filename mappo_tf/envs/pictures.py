"""Finding the pictures in a flattened observation or state."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple, flatdim

SMALLEST_SIDE = 20
"""In pixels. Anything smaller, such as a grid of neighbouring cells or a list of entities, suits dense layers."""


class Picture(NamedTuple):
    """The columns of a row that hold one picture."""

    start: int
    shape: tuple[int, int, int, int]
    """Channels that come first, height, width, and channels that come last. Stacked frames count as channels."""
    is_uint8: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        return self.start + self.size


def pictures_in(space: Space[Any] | None, start: int = 0) -> tuple[Picture, ...]:
    """The pictures in a space, in column order. A picture is a `Box` with three or more axes, or two if it is uint8."""
    if isinstance(space, Dict | Tuple):
        pictures: list[Picture] = []
        for part in space.values() if isinstance(space, Dict) else space:
            pictures += pictures_in(part, start)
            start += flatdim(part)
        return tuple(pictures)
    if not isinstance(space, Box):
        return ()
    shape = space.shape
    is_uint8 = space.dtype == np.uint8
    if len(shape) < (2 if is_uint8 else 3):
        return ()
    axis = max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))
    height, width = shape[axis : axis + 2]
    if min(height, width) < SMALLEST_SIDE:
        return ()
    return (Picture(start, (math.prod(shape[:axis]), height, width, math.prod(shape[axis + 2 :])), is_uint8),)


def other_columns(pictures: Sequence[Picture], width: int) -> list[slice]:
    """The columns before each picture, and those after the last. Any of these may be empty."""
    starts = [0, *(picture.end for picture in pictures)]
    stops = [*(picture.start for picture in pictures), width]
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]
