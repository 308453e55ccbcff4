"""Replay of whole episodes, stored without padding and handed out with little."""

import math
import warnings
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from mappo_tf.buffers.layout import OUTCOME, Layout
from mappo_tf.buffers.ring import Ring
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import RunError
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import generator
from mappo_tf.envs.base import EnvSpec


class Replay:
    """A batch is `[T, B, ...]` arrays: `B` lanes, each of one or more episodes end to end.

    Beside the columns of `Layout` it has `first`, where an episode opens, and `valid`, where a step was taken. An
    episode's last row is not valid, nor is what fills a lane up. So the row after a valid one is always its successor.
    """

    def __init__(self, config: Config, spec: EnvSpec) -> None:
        self._settings, self._seed = config.replay, config.seed
        self._layout = Layout(config, spec)
        self._ring = Ring(self._layout.columns, config.replay.capacity)
        self._starts: deque[int] = deque()
        """The position of each episode that is still whole. It ends where the next begins."""
        self._open: list[list[Arrays]] = [[] for _ in range(config.envs)]
        """Each environment's episode in progress, in pieces."""
        self._episodes = self._batches = 0
        self._has_warned = False

    def add(self, rollout: Rollout) -> None:
        steps, finals = self._layout.steps(rollout), self._layout.sights(rollout.final)
        for b in np.flatnonzero(rollout.first[0]).tolist():  # a resumed run may have started its episodes anew
            self._break_off(b)
        begin = np.zeros(len(self._open), int)
        for k, (t, b) in enumerate(zip(*np.nonzero(rollout.done), strict=True)):
            self._open[b].append(_cut(steps, np.s_[begin[b] : t + 1, b]))
            begin[b] = t + 1
            if rollout.aborted[t, b]:
                self._break_off(b)
            else:
                self._open[b].append(_cut(finals, np.s_[k : k + 1]))
                self._store(self._close(b))
        for b in np.flatnonzero(~rollout.done[-1]).tolist():
            self._open[b].append(_cut(steps, np.s_[begin[b] :, b]))

    def batches(self) -> Iterator[Arrays]:
        """As many as the episodes so far have earned, however many environments they came from."""
        earning = self._episodes - self._settings.warmup + 1
        while self._batches < math.floor(earning * Fraction(str(self._settings.updates_per_episode))):
            random, held = generator(self._seed, "replay", self._batches), len(self._starts)
            self._batches += 1
            yield self.episodes(random.choice(held, min(self._settings.batch, held), replace=False).tolist())

    def episodes(self, which: list[int]) -> Arrays:
        """A batch of these episodes, counted from the oldest that is held."""
        starts, held = self._starts, len(self._starts)
        spans = [range(starts[k], starts[k + 1] if k + 1 < held else self._ring.written) for k in which]
        positions, first, valid = _pack(spans)
        return self._layout.widened(self._ring.read(positions)) | {"first": first, "valid": valid}

    def figures(self) -> dict[str, float]:
        held = len(self._starts)
        return {"replay_episodes": held, "replay_steps": self._ring.written - self._starts[0] - held if held else 0}

    def get_state(self) -> State:
        pieces = [piece for episode in self._open for piece in episode]
        return {
            "episodes": self._episodes,
            "batches": self._batches,
            "starts": np.array(self._starts, np.int64),
            "open_lengths": np.array([sum(len(piece["obs"]) for piece in episode) for episode in self._open]),
            **nest("open", _joined(pieces) if pieces else {}),
            **nest("ring", self._ring.get_state()),
        }

    def set_state(self, state: State) -> None:
        self._ring.set_state(unnest("ring", state))
        self._episodes, self._batches = state["episodes"], state["batches"]
        self._starts = deque(state["starts"].tolist())
        rows, lengths = unnest("open", state), state["open_lengths"]
        self._open = [
            [_cut(rows, np.s_[end - length : end])] if length else []
            for length, end in zip(lengths, np.cumsum(lengths), strict=True)
        ]

    def _break_off(self, b: int) -> None:
        """An episode that a crash ended is kept as if it had been truncated a step earlier."""
        if self._open[b] and len((rows := self._close(b))["obs"]) > 1:
            rows["truncated"][-2] = ~rows["terminated"][-2]
            for name in OUTCOME:
                rows[name][-1] = 0
            self._store(rows, counted=False)

    def _close(self, b: int) -> Arrays:
        pieces, self._open[b] = self._open[b], []
        return _joined(pieces)

    def _store(self, rows: Arrays, counted: bool = True) -> None:
        ring = self._ring
        if len(rows["obs"]) > ring.capacity:
            raise RunError(
                f"An episode of {len(rows['obs']) - 1:,} steps does not fit into replay.capacity ({ring.capacity:,}). "
                "Start a new run with room for many episodes, or with shorter ones."
            )
        self._starts.append(ring.written)
        ring.write(rows)
        while self._starts[0] < ring.written - ring.capacity:
            self._starts.popleft()
        self._episodes += counted
        if ring.written > ring.capacity and 2 * len(self._starts) < self._settings.batch and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"replay.capacity ({ring.capacity:,}) counts steps, and holds only {len(self._starts)} episodes for "
                f"batches of {self._settings.batch}. Start a new run with a larger one.",
                stacklevel=1,
            )


def _pack(spans: list[range]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`[T, B]` positions, `first` and `valid`. Each episode, longest first, goes into the emptiest lane.

    With two or more to a lane, long and short ones pair up and little is left to fill.
    """
    spans = sorted(spans, key=len, reverse=True)
    filled = np.zeros(min(-(-len(spans) // 2), sum(map(len, spans)) // len(spans[0])), int)
    places = []
    for span in spans:
        lane = filled.argmin()
        places.append(np.s_[filled[lane] : filled[lane] + len(span), lane])
        filled[lane] += len(span)
    shape = filled.max(), len(filled)
    positions, first, valid = np.full(shape, spans[0][-1]), np.zeros(shape, bool), np.zeros(shape, bool)
    for span, rows in zip(spans, places, strict=True):
        positions[rows], first[rows][0], valid[rows][:-1] = np.arange(span.start, span.stop), True, True
    return positions, first, valid


def _cut(rows: Arrays, index: Any) -> Arrays:
    """Copies, so that a piece does not keep its whole rollout alive."""
    return {name: array[index].copy() for name, array in rows.items()}


def _joined(pieces: list[Arrays]) -> Arrays:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
