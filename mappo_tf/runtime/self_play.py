"""Training against a pool of the team's own earlier snapshots."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.algorithms.base import Actor, Algorithm, Buffer, Clock, with_fixed_weights
from mappo_tf.buffers.maps import AnyRollout, MapRollouts
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec, Episode, Observation
from mappo_tf.runtime.progress import passed_multiple

ELO_SCALE = 400
ELO_STEP = 2
"""The most that one battle changes the rating by."""


class Snapshot(NamedTuple):
    """The team at one moment of its training."""

    weights: State
    clock: Clock
    rating: float


class Pool:
    """The latest snapshots, and the team's Elo rating against them. Environment i plays snapshot i mod their number.

    It wraps the algorithm's `briefing`, so it is saved and sent to the workers. It begins as copies of the initial
    weights, whose rating is 0. A new snapshot replaces the oldest, and keeps the team's rating of that moment.
    """

    def __init__(
        self, algorithm: Algorithm, make_player: Callable[[EnvSpec], Algorithm], size: int, interval: int
    ) -> None:
        """`make_player` builds a copy of `algorithm` with its own weights, to act on any of the run's maps."""
        self.make_player = make_player
        self._weights = algorithm.weights
        self._briefing = algorithm.briefing
        self.size = size
        self._interval = interval
        self._snapshots: list[Snapshot] = []
        self._clock = Clock(0, 0)
        self._taken = 0
        self.rating = 0.0

    @property
    def snapshots(self) -> list[Snapshot]:
        if not self._snapshots:  # filled on first use, since --init-from sets the weights after the pool is made
            self._snapshots = [self._snapshot()] * self.size
        return self._snapshots

    def update(self, rollouts: AnyRollout) -> None:
        """Rate the battles that have ended, and take a snapshot if one is due."""
        for rollout in rollouts.by_map.values() if isinstance(rollouts, MapRollouts) else [rollouts]:
            self._rate(rollout)
        before = self._clock
        self._clock = Clock(before.steps + rollouts.steps, before.episodes + len(rollouts.episodes))
        if passed_multiple(self._interval, before.steps, self._clock.steps):
            self.snapshots[self._taken % self.size] = self._snapshot()
            self._taken += 1

    def get_state(self) -> State:
        state = self._briefing.get_state() | {"pool/team": [*self._clock, self._taken, self.rating]}
        for k, (weights, clock, rating) in enumerate(self.snapshots):
            state |= nest(f"pool/{k}/weights", weights) | {f"pool/{k}/taken": [*clock, rating]}
        return state

    def set_state(self, state: State) -> None:
        self._briefing.set_state({name: x for name, x in state.items() if not name.startswith("pool/")})
        steps, episodes, self._taken, self.rating = state["pool/team"]
        self._clock = Clock(steps, episodes)
        self._snapshots = []
        for k in range(self.size):
            steps, episodes, rating = state[f"pool/{k}/taken"]
            self._snapshots.append(Snapshot(unnest(f"pool/{k}/weights", state), Clock(steps, episodes), rating))

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._weights.get_state(), self._clock, self.rating)

    def _rate(self, rollout: Rollout) -> None:
        _, envs = np.nonzero(rollout.done)  # the simulator aborts no episode
        for env, episode, alive in zip(envs.tolist(), rollout.episodes, rollout.final.alive, strict=True):
            lead = self.rating - self.snapshots[env % self.size].rating
            expected = 1 / (1 + 10 ** (-lead / ELO_SCALE))
            self.rating += ELO_STEP * (_score(episode, has_survivor=alive.any()) - expected)


class PoolUpdatingBuffer:
    """Wraps the algorithm's buffer, and updates the pool with each rollout that is added."""

    def __init__(self, buffer: Buffer, pool: Pool) -> None:
        self._buffer = buffer
        self._pool = pool

    def add(self, rollout: AnyRollout) -> None:
        self._pool.update(rollout)
        self._buffer.add(rollout)

    def batches(self) -> Iterator[Any]:
        return self._buffer.batches()

    def get_state(self) -> State:
        return self._buffer.get_state()

    def set_state(self, state: State) -> None:
        self._buffer.set_state(state)


def with_pool(algorithm: Algorithm, pool: Pool) -> Algorithm:
    return algorithm._replace(
        briefing=pool,
        buffer=PoolUpdatingBuffer(algorithm.buffer, pool),
        figures=lambda clock: algorithm.figures(clock) | {"rating": pool.rating},
    )


class SnapshotPlayer:
    """Plays one slot of the pool in some environments, exploring as the team did when the snapshot was taken."""

    def __init__(self, algorithm: Algorithm, size: int) -> None:
        self._algorithm = algorithm
        self._loaded: Snapshot | None = None
        self._actor: Actor = algorithm.actor
        self.memory: Arrays = algorithm.actor.initial_memory(size)

    def act(self, snapshot: Snapshot, observation: Observation, first: np.ndarray, noise: Streams) -> np.ndarray:
        if snapshot is not self._loaded:
            self._algorithm.weights.set_state(snapshot.weights)
            self._actor = with_fixed_weights(self._algorithm.actor)
            self._loaded = snapshot
        action, self.memory, _ = self._actor.explore(observation, first, self.memory, noise, snapshot.clock)
        return action


class PoolPlayer:
    """Plays the enemy's side with the pool's snapshots, in the run's environments with these `indices` on one map."""

    def __init__(self, pool: Pool, spec: EnvSpec, indices: range) -> None:
        self._pool = pool
        slots = np.array(indices) % pool.size
        self._rows = {k: np.flatnonzero(slots == k) for k in np.unique(slots).tolist()}
        self._players = {k: SnapshotPlayer(pool.make_player(spec), len(rows)) for k, rows in self._rows.items()}

    def act(self, observation: Observation, first: np.ndarray, noise: Streams) -> np.ndarray:
        actions = np.empty(observation.alive.shape, np.int64)
        for k, rows in self._rows.items():
            snapshot = self._pool.snapshots[k]
            streams = Streams(noise.states[rows])
            actions[rows] = self._players[k].act(snapshot, observation.take(rows), first[rows], streams)
        return actions

    def get_state(self) -> State:
        return {f"{k}/{name}": x for k, player in self._players.items() for name, x in player.memory.items()}

    def set_state(self, state: State) -> None:
        for k, player in self._players.items():
            player.memory = unnest(str(k), state)


def _score(episode: Episode, has_survivor: bool) -> float:
    """1 for a win, 0 for a loss, and 0.5 for a time-out or the death of every unit on both sides.

    A team with only healers left has lost, as in SMAC, even if as many of the enemy have died.
    """
    if episode["win_rate"]:
        return 1.0
    all_are_dead = not has_survivor and episode["dead_allies"] == episode["dead_enemies"]
    return 0.5 if episode["timeout_rate"] or all_are_dead else 0.0
