"""The state that advice depends on, beside the weights."""

from collections.abc import Sequence

import numpy as np

from mappo_tf.algorithms.advice.settings import AdviceConfig
from mappo_tf.algorithms.base import Buffer
from mappo_tf.buffers.rollout import Rollout
from mappo_tf.core.state import State
from mappo_tf.core.streams import INCREMENT, scramble
from mappo_tf.envs.base import MOST_RETURNS

BUDGETS = ("asked", "given")
"""The actor's `[B, N]` extras, and their totals here."""


class AdviceState:
    """How often each agent has seen each observation, and how much of its budgets it has spent.

    Actors only read it. It is written after each rollout, and so is the same for all of Ray's workers.
    """

    def __init__(self, config: AdviceConfig, n_agents: int) -> None:
        self._config = config
        self.spent = {name: np.zeros(n_agents, np.int64) for name in BUDGETS}
        self._keys = np.zeros(0, np.uint64)
        """The hashes of the observations that have been seen, sorted."""
        self._visits = np.zeros((0, n_agents), np.uint32)

    @property
    def left(self) -> np.ndarray:
        """`[N, budgets]`: what remains of each agent's budgets."""
        budgets = self._config.ask_budget, self._config.give_budget
        return np.maximum(budgets - np.stack([self.spent[name] for name in BUDGETS], axis=-1), 0)

    def keys_of(self, obs: np.ndarray) -> np.ndarray:
        """A 64-bit hash of each whole observation, rounded."""
        cells = np.rint(obs.astype(np.float64) / self._config.resolution) + 0.0  # adding 0 turns −0 into 0
        columns = scramble(INCREMENT * np.arange(1, obs.shape[-1] + 1, dtype=np.uint64))
        return scramble(scramble(cells.view(np.uint64)) + columns).sum(axis=-1, dtype=np.uint64)

    def visits(self, keys: np.ndarray) -> np.ndarray:
        """`[*keys.shape, N]`: every agent's count."""
        places, known = self._find(keys)
        visits = np.zeros((*keys.shape, self._visits.shape[1]), np.int64)
        visits[known] = self._visits[places[known]]
        return visits

    def record(self, rollout: Rollout) -> None:
        for name in BUDGETS:
            self.spent[name] += rollout.extras[name].sum(axis=(0, 1))
        seen = rollout.observation
        counted = (seen.acting & seen.alive)[:-1]
        self.count(rollout.extras["key"][counted], np.nonzero(counted)[2])

    def count(self, keys: np.ndarray, agents: np.ndarray) -> None:
        new = np.unique(keys[~self._find(keys)[1]])
        places = self._keys.searchsorted(new)
        self._keys = np.insert(self._keys, places, new)
        self._visits = np.insert(self._visits, places, 0, axis=0)
        np.add.at(self._visits, (self._keys.searchsorted(keys), agents), 1)
        if len(self._keys) > self._config.table:
            # The table is cut to nine tenths of its limit, so that new entries have time to gather visits.
            order = self._visits.sum(axis=1).argsort(kind="stable")
            kept = np.sort(order[-(self._config.table - self._config.table // 10) :])
            self._keys = self._keys[kept]
            self._visits = self._visits[kept]

    def metrics(self, names: Sequence[str]) -> dict[str, float]:
        metrics = {"advice_table": float(len(self._keys))}
        for budget, spent in self.spent.items():
            metrics[f"advice_{budget}"] = float(spent.mean())
            if len(names) <= MOST_RETURNS:
                metrics |= {f"advice_{budget}/{name}": x for name, x in zip(names, spent.tolist(), strict=True)}
        return metrics

    def get_state(self) -> State:
        state: State = {**self.spent, "keys": self._keys, "visits": self._visits}
        return {name: array.copy() for name, array in state.items()}

    def set_state(self, state: State) -> None:
        self.spent = {name: state[name].copy() for name in BUDGETS}
        self._keys = state["keys"]
        self._visits = state["visits"]

    def _find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = self._keys.searchsorted(keys)
        return places, self._keys.searchsorted(keys, side="right") > places


class RecordingBuffer:
    """Wraps a buffer, and also records each rollout in the `AdviceState`."""

    def __init__(self, buffer: Buffer, state: AdviceState) -> None:
        self._buffer = buffer
        self._state = state
        self.batches = buffer.batches
        self.get_state = buffer.get_state
        self.set_state = buffer.set_state

    def add(self, rollout: Rollout) -> None:
        self._state.record(rollout)
        self._buffer.add(rollout)
