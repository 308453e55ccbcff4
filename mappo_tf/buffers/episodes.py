"""Putting whole episodes together out of rollouts, and laying them out as a batch."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.buffers.storage import StorageSpec
from mappo_tf.core.state import State, nest, unnest


class EndedEpisode(NamedTuple):
    """An episode's stored rows, the final observation's included."""

    rows: Arrays
    whole: bool
    """False if a crash broke it off."""


class EpisodeAssembler:
    """Holds each environment's episode in progress, until a rollout brings its end."""

    def __init__(self, storage: StorageSpec, envs: int) -> None:
        self._storage = storage
        self._open: list[list[Arrays]] = [[] for _ in range(envs)]

    def add(self, rollout: Rollout) -> Iterator[EndedEpisode]:
        """Yields the episodes that end in the rollout, in the order of their ends."""
        steps = self._storage.steps(rollout)
        finals = self._storage.observation_rows(rollout.final)
        for b in np.flatnonzero(rollout.first[0]).tolist():  # a resumed run may have started its episodes anew
            yield from self._break_off(b)
        begin = np.zeros(len(self._open), int)
        for k, (t, b) in enumerate(zip(*np.nonzero(rollout.done), strict=True)):
            self._open[b].append(_cut(steps, np.s_[begin[b] : t + 1, b]))
            begin[b] = t + 1
            if rollout.aborted[t, b]:
                yield from self._break_off(b)
            else:
                self._open[b].append(_cut(finals, np.s_[k : k + 1]))
                yield EndedEpisode(self._close(b), whole=True)
        for b in np.flatnonzero(~rollout.done[-1]).tolist():
            self._open[b].append(_cut(steps, np.s_[begin[b] :, b]))

    def get_state(self) -> State:
        return episodes_as_state("open", self._open)

    def set_state(self, state: State) -> None:
        self._open = episodes_from_state("open", state)

    def _break_off(self, b: int) -> Iterator[EndedEpisode]:
        """An episode that a crash ended is kept as if it had been truncated a step earlier."""
        if not self._open[b]:
            return
        rows = self._close(b)
        if len(rows["obs"]) > 1:
            rows["truncated"][-2] = ~rows["terminated"][-2]
            for name, blank in self._storage.no_outcome.items():
                rows[name][-1] = blank
            yield EndedEpisode(rows, whole=False)

    def _close(self, b: int) -> Arrays:
        pieces = self._open[b]
        self._open[b] = []
        return concatenate_rows(pieces)


def episodes_as_state(name: str, episodes: Sequence[Sequence[Arrays]]) -> State:
    """Episodes, each in any number of pieces, as state."""
    pieces = [piece for episode in episodes for piece in episode]
    lengths = np.array([sum(len(piece["obs"]) for piece in episode) for episode in episodes], np.int64)
    return {f"{name}_lengths": lengths, **nest(name, concatenate_rows(pieces) if pieces else {})}


def episodes_from_state(name: str, state: State) -> list[list[Arrays]]:
    rows, lengths = unnest(name, state), state[f"{name}_lengths"]
    return [
        [_cut(rows, np.s_[end - length : end])] if length else []
        for length, end in zip(lengths, np.cumsum(lengths), strict=True)
    ]


def pack(spans: list[range]) -> tuple[np.ndarray, Arrays]:
    """Lay episodes out as a batch. Returns the `[T, B]` positions of its rows, and its `first` and `valid`.

    A batch has the columns of `StorageSpec` as `[T, B, ...]` arrays: B lanes, each of one or more episodes end to end.
    `first` marks where an episode opens, and `valid` where a step was taken. An episode's last row is not valid, nor is
    the padding. So the row after a valid one is always its successor.

    Each episode, longest first, takes the emptiest lane. Long and short ones then pair up, and leave little to pad.
    """
    spans = sorted(spans, key=len, reverse=True)
    lanes = min(math.ceil(len(spans) / 2), sum(map(len, spans)) // len(spans[0]))
    filled = np.zeros(lanes, int)
    places = []
    for span in spans:
        lane = filled.argmin()
        places.append(np.s_[filled[lane] : filled[lane] + len(span), lane])
        filled[lane] += len(span)
    shape = filled.max(), lanes
    positions = np.full(shape, spans[0][-1])
    first = np.zeros(shape, bool)
    valid = np.zeros(shape, bool)
    for span, rows in zip(spans, places, strict=True):
        positions[rows] = np.arange(span.start, span.stop)
        first[rows][0] = True
        valid[rows][:-1] = True
    return positions, {"first": first, "valid": valid}


def locate(first: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each episode of a batch: its lane, the time of its first row, and that of its final observation."""
    lane, start = np.nonzero(first.T)
    is_final = ~valid & np.roll(valid, 1, axis=0)
    _, end = np.nonzero(is_final.T)
    return lane, start, end


def in_own_lanes(first: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Lay a batch out anew, with a lane for each episode. Returns the `[T, B]` indices of its flattened rows.

    This suits a GPU, where lanes cost little and each step through time is waited for. T and B are rounded up, so that
    few shapes occur. The padding repeats a final observation.
    """
    lane, start, end = locate(first, valid)
    time = np.arange(_rounded_up((end - start).max() + 1))[:, None]
    indices = np.minimum(start + time, end) * first.shape[1] + lane
    more_lanes = _rounded_up(len(lane)) - len(lane)
    return np.pad(indices, [(0, 0), (0, more_lanes)], constant_values=indices[-1, 0])


def _rounded_up(size: int) -> int:
    """The next size among 8, 12, 16, 24, 32, 48 and so on."""
    power = max(1 << (int(size) - 1).bit_length(), 8)
    return power * 3 // 4 if 8 < size <= power * 3 // 4 else power


def concatenate_rows(pieces: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _cut(rows: Arrays, index: Any) -> Arrays:
    """Copies, so that a piece does not keep its whole rollout alive."""
    return {name: array[index].copy() for name, array in rows.items()}
