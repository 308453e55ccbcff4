"""What the small games share: a random stream for each environment, and starting episodes anew."""

from typing import Any, ClassVar

import numpy as np

from mappo_tf.core.state import State
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec, Episode, Observation, Step, summarise


class Game:
    """A `VecEnv` in which every agent always acts, every action is legal and every end is terminal.

    A subclass keeps all that changes in `board`, as `[B, ...]` arrays.
    """

    Rules: ClassVar[type]
    individual_rewards = False
    spec: EnvSpec

    def __init__(self, rules: Any, indices: range, team_reward: bool = False) -> None:
        """`rules` are an instance of `Rules`, for the subclass to read."""
        self.size, self._indices, self._team_reward = len(indices), indices, team_reward
        self.board: dict[str, np.ndarray] = {}

    def deal(self, streams: Streams) -> dict[str, np.ndarray]:
        """A new board for each of the streams."""
        raise NotImplementedError

    def move(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns `[B, N]` rewards, and which episodes are over."""
        raise NotImplementedError

    def see(self) -> tuple[np.ndarray, np.ndarray]:
        """`obs` and `state`."""
        raise NotImplementedError

    def statistics(self, b: int) -> Episode:
        return {}

    def reset(self, seed: int) -> Observation:
        self._streams = Streams.of(seed, "game", self._indices)
        self.board = self._dealt(self._streams)
        return self._observe()

    def step(self, actions: np.ndarray) -> Step:
        reward, done = self.move(actions)
        if self._team_reward:
            reward = np.broadcast_to(reward.mean(axis=1, keepdims=True), reward.shape)
        self.board["time"] += 1
        self.board["returns"] += reward
        observation = self._observe()
        final, episodes = observation.take(done), {b: self._episode(b) for b in np.flatnonzero(done).tolist()}
        if episodes:
            streams = Streams(self._streams.states[done])
            for name, array in self._dealt(streams).items():
                self.board[name][done] = array
            self._streams.states[done], observation = streams.states, self._observe()
        never = np.zeros(self.size, bool)
        return Step(observation, reward.astype(np.float32), done, never, never.copy(), final, episodes)

    def get_state(self) -> State:
        return {name: array.copy() for name, array in {**self.board, "streams": self._streams.states}.items()}

    def set_state(self, state: State) -> None:
        self.board = {name: array.copy() for name, array in state.items()}
        self._streams = Streams(self.board.pop("streams"))

    def close(self) -> None:
        pass

    def _dealt(self, streams: Streams) -> dict[str, np.ndarray]:
        size = len(streams.states)
        return {**self.deal(streams), "time": np.zeros(size, int), "returns": np.zeros((size, self.spec.n_agents))}

    def _observe(self) -> Observation:
        obs, state = (array.astype(np.float32) for array in self.see())
        team = obs.shape[:2]
        return Observation(
            obs, state, np.ones((*team, self.spec.mask_size), bool), np.ones(team, bool), np.ones(team, bool)
        )

    def _episode(self, b: int) -> Episode:
        names = self.spec.names if self.individual_rewards and not self._team_reward else None
        return summarise(self.board["returns"][b], self.board["time"][b], names) | self.statistics(b)


def distinct(streams: Streams, count: int, among: int) -> np.ndarray:
    """`[B, count]` different numbers below `among`, in random order."""
    return streams.uniform(among).argsort(axis=1, kind="stable")[:, :count]
