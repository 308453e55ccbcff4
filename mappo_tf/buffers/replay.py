"""Replay of whole episodes, stored without padding and handed out with little."""

import math
import warnings
from collections import deque
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from mappo_tf.buffers.assembly import Assembly, pack
from mappo_tf.buffers.layout import Layout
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
        self._assembly = Assembly(self._layout, config.envs)
        self._episodes = self._batches = 0
        self._has_warned = False

    def add(self, rollout: Rollout) -> None:
        for rows, whole in self._assembly.add(rollout):
            self._store(rows, counted=whole)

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
        positions, marks = pack(spans)
        return self._layout.widened(self._ring.read(positions)) | marks

    def figures(self) -> dict[str, float]:
        held = len(self._starts)
        return {"replay_episodes": held, "replay_steps": self._ring.written - self._starts[0] - held if held else 0}

    def get_state(self) -> State:
        return {
            "episodes": self._episodes,
            "batches": self._batches,
            "starts": np.array(self._starts, np.int64),
            **self._assembly.get_state(),
            **nest("ring", self._ring.get_state()),
        }

    def set_state(self, state: State) -> None:
        self._ring.set_state(unnest("ring", state))
        self._episodes, self._batches = state["episodes"], state["batches"]
        self._starts = deque(state["starts"].tolist())
        self._assembly.set_state(state)

    def _store(self, rows: Arrays, counted: bool) -> None:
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
