"""Replay of whole episodes, which are stored without padding."""

import math
import warnings
from collections import deque
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from mappo_tf.buffers.episodes import EpisodeAssembler, pack
from mappo_tf.buffers.ring import RingBuffer
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.buffers.settings import ReplayConfig
from mappo_tf.buffers.storage import StorageSpec
from mappo_tf.core.errors import RunError
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import generator


class EpisodeReplayBuffer:
    """The latest episodes, from which each batch is drawn uniformly. `pack` describes a batch."""

    def __init__(self, storage: StorageSpec, config: ReplayConfig, envs: int, seed: int) -> None:
        self._storage = storage
        self._settings = config
        self._seed = seed
        self._ring = RingBuffer(storage.columns, config.capacity)
        self._starts: deque[int] = deque()
        """The position in the ring of each episode that is held. It ends where the next begins."""
        self._assembler = EpisodeAssembler(storage, envs)
        self._episodes = 0
        self.batches_drawn = 0
        self._has_warned = False

    def add(self, rollout: Rollout) -> None:
        for rows, whole in self._assembler.add(rollout):
            self._store(rows, counted=whole)

    def batches(self) -> Iterator[Arrays]:
        while self.batches_drawn < self.batches_due:
            yield self.draw()

    @property
    def batches_due(self) -> int:
        """The total so far: `updates_per_episode` for each episode since the warm-up, over all environments."""
        since_warmup = self._episodes - self._settings.warmup + 1
        return math.floor(since_warmup * Fraction(str(self._settings.updates_per_episode)))

    def draw(self) -> Arrays:
        random = generator(self._seed, "replay", self.batches_drawn)
        held = len(self._starts)
        self.batches_drawn += 1
        return self.episodes(random.choice(held, min(self._settings.batch, held), replace=False).tolist())

    def episodes(self, which: list[int]) -> Arrays:
        """A batch of these episodes, counted from the oldest that is held."""
        starts = self._starts
        held = len(starts)
        spans = [range(starts[k], starts[k + 1] if k + 1 < held else self._ring.written) for k in which]
        positions, masks = pack(spans)
        return self._storage.decode(self._ring.read(positions)) | masks

    def metrics(self) -> dict[str, float]:
        held = len(self._starts)
        rows = self._ring.written - self._starts[0] if held else 0
        return {"replay_episodes": held, "replay_steps": rows - held}

    def get_state(self) -> State:
        return {
            "episodes": self._episodes,
            "batches": self.batches_drawn,
            "starts": np.array(self._starts, np.int64),
            **self._assembler.get_state(),
            **nest("ring", self._ring.get_state()),
        }

    def set_state(self, state: State) -> None:
        self._ring.set_state(unnest("ring", state))
        self._episodes = state["episodes"]
        self.batches_drawn = state["batches"]
        self._starts = deque(state["starts"].tolist())
        self._assembler.set_state(state)

    def _store(self, rows: Arrays, counted: bool) -> None:
        ring = self._ring
        if len(rows["obs"]) > ring.capacity:
            raise RunError(
                f"An episode of {len(rows['obs']) - 1:,} steps does not fit into replay.capacity ({ring.capacity:,}). "
                "Start a new run with room for many episodes, or with shorter ones."
            )
        self._starts.append(ring.written)
        ring.write(rows)
        if counted:
            self._episodes += 1
        if self._settings.episodes and len(self._starts) > self._settings.episodes:
            self._starts.popleft()
        oldest_row = ring.written - ring.capacity
        if self._starts[0] < oldest_row:
            while self._starts[0] < oldest_row:
                self._starts.popleft()
            self._warn_if_too_small()

    def _warn_if_too_small(self) -> None:
        """Called when episodes have been overwritten. It warns once."""
        settings = self._settings
        held = len(self._starts)
        if settings.episodes:
            problem = f"has room for only {held:,} of the {settings.episodes:,} episodes of replay.episodes"
        elif 2 * held < settings.batch:
            problem = f"counts steps, and holds only {held} episodes for batches of {settings.batch}"
        else:
            return
        if not self._has_warned:
            self._has_warned = True
            message = f"replay.capacity ({settings.capacity:,}) {problem}. Start a new run with a larger one."
            warnings.warn(message, stacklevel=1)
