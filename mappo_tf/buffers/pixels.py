"""Keeping uint8 pictures as uint8, although the rows of an `Observation` are float32.

A compact row is an array of bytes: one for each pixel, and four for each other number. So it can be indexed, stacked,
stored and sent like any other row.
"""

import dataclasses
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space, flatdim

from mappo_tf.buffers.rollout import Rollout
from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.pictures import pictures_in


class Span(NamedTuple):
    """Neighbouring columns of one type, and the bytes of a compact row that hold them."""

    columns: slice
    bytes: slice
    dtype: type


class CompactRows:
    """Converts the rows of one field of an `Observation`."""

    def __init__(self, is_pixel: np.ndarray) -> None:
        edges = [0, *(np.flatnonzero(np.diff(is_pixel)) + 1).tolist(), len(is_pixel)]
        self.spans = []
        self.width = 0
        """In bytes."""
        for start, stop in pairwise(edges):
            dtype = np.uint8 if is_pixel[start] else np.float32
            size = (stop - start) * np.dtype(dtype).itemsize
            self.spans.append(Span(slice(start, stop), slice(self.width, self.width + size), dtype))
            self.width += size

    def compact(self, rows: np.ndarray) -> np.ndarray:
        parts = []
        for span in self.spans:
            values = rows[..., span.columns]
            with np.errstate(invalid="ignore"):
                converted: np.ndarray = values.astype(span.dtype, order="C")
            if span.dtype is np.uint8 and not np.array_equal(converted, values):
                raise UserError(
                    f"A picture's space says uint8, but it holds {values[converted != values][0]:g}. "
                    "Give whole numbers from 0 to 255, or make the space's dtype float32."
                )
            parts.append(converted.view(np.uint8))
        return np.concatenate(parts, axis=-1)

    def expand(self, rows: np.ndarray) -> np.ndarray:
        parts: list[np.ndarray] = [np.ascontiguousarray(rows[..., span.bytes]).view(span.dtype) for span in self.spans]
        return np.concatenate(parts, axis=-1, dtype=np.float32)


class CompactObservations:
    """Converts whole observations. Without uint8 pictures they stay as they are."""

    def __init__(self, spec: EnvSpec) -> None:
        masks = {
            "obs": _pixel_columns(spec.observation_spaces, spec.obs_size),
            "state": _pixel_columns([spec.state_space], spec.state_size),
            "agent_state": _pixel_columns([spec.agent_state_space], spec.agent_state_size or 0),
        }
        self.fields = {name: CompactRows(mask) for name, mask in masks.items() if mask.any()}
        """The converter of each field that has pixels."""

    def compact(self, observation: Observation) -> Observation:
        return self._convert(observation, CompactRows.compact)

    def expand(self, observation: Observation) -> Observation:
        return self._convert(observation, CompactRows.expand)

    def _convert(
        self, observation: Observation, convert: Callable[[CompactRows, np.ndarray], np.ndarray]
    ) -> Observation:
        return observation._replace(
            **{name: convert(rows, getattr(observation, name)) for name, rows in self.fields.items()}
        )


class ExpandingBuffer:
    """Wraps a buffer, and hands it rollouts whose rows are float32 again."""

    def __init__(self, buffer: Any, observations: CompactObservations) -> None:
        self._buffer = buffer
        self._expand = observations.expand

    def add(self, rollout: Rollout) -> None:
        observation, final = map(self._expand, (rollout.observation, rollout.final))
        self._buffer.add(dataclasses.replace(rollout, observation=observation, final=final))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._buffer, name)


def _pixel_columns(spaces: Sequence[Space[Any] | None], width: int) -> np.ndarray:
    """`[width]` bool: the columns that hold a pixel for some agent, and a pixel or padding for all others."""
    is_pixel = np.zeros((len(spaces), width), bool)
    is_padding = np.zeros_like(is_pixel)
    for agent, space in enumerate(spaces):
        for picture in pictures_in(space):
            is_pixel[agent, picture.start : picture.end] = picture.is_uint8
        if space is not None:
            is_padding[agent, flatdim(space) :] = True
    return np.any(is_pixel, axis=0) & np.all(is_pixel | is_padding, axis=0)
