"""What the small games share: a random stream for each environment, and starting episodes anew."""

from typing import Any, ClassVar

import numpy as np

from mappo_tf.core.state import State
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec, Episode, Observation, Step, summarise


class SmallGame:
    """A `VecEnv` in which every agent always acts, every action is legal and every end is terminal.

    A subclass keeps all that changes in `arrays`, each of them `[B, ...]`.
    """

    Rules: ClassVar[type]
    individual_rewards = False
    spec: EnvSpec

    def __init__(self, rules: Any, indices: range, team_reward: bool = False) -> None:
        """`rules` are an instance of `Rules`, for the subclass to read."""
        self.size = len(indices)
        self._indices = indices
        self._team_reward = team_reward
        self.arrays: dict[str, np.ndarray] = {}

    def initial_arrays(self, streams: Streams) -> dict[str, np.ndarray]:
        """The `arrays` at the start of an episode, with a row for each of the streams."""
        raise NotImplementedError

    def move(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Apply the actions to `arrays`. Returns `[B, N]` rewards, and which episodes are over."""
        raise NotImplementedError

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """The `[B, N, O]` observations and the `[B, S]` global state."""
        raise NotImplementedError

    def statistics(self, b: int) -> Episode:
        """The game's own metrics of the episode that environment b has just finished."""
        return {}

    def reset(self, seed: int) -> Observation:
        self._streams = Streams.of(seed, "game", self._indices)
        self.arrays = self._new_episodes(self._streams)
        return self._observe()

    def step(self, actions: np.ndarray) -> Step:
        reward, done = self.move(actions)
        if self._team_reward:
            reward = np.broadcast_to(reward.mean(axis=1, keepdims=True), reward.shape)
        self.arrays["time"] += 1
        self.arrays["returns"] += reward
        observation = self._observe()
        final = observation.take(done)
        episodes = {b: self._episode(b) for b in np.flatnonzero(done).tolist()}
        if episodes:
            streams = Streams(self._streams.states[done])
            for name, array in self._new_episodes(streams).items():
                self.arrays[name][done] = array
            self._streams.states[done] = streams.states
            observation = self._observe()
        return Step(
            observation=observation,
            reward=reward.astype(np.float32),
            terminated=done,
            truncated=np.zeros(self.size, bool),
            aborted=np.zeros(self.size, bool),
            final=final,
            episodes=episodes,
        )

    def get_state(self) -> State:
        return {name: array.copy() for name, array in {**self.arrays, "streams": self._streams.states}.items()}

    def set_state(self, state: State) -> None:
        self.arrays = {name: array.copy() for name, array in state.items()}
        self._streams = Streams(self.arrays.pop("streams"))

    def close(self) -> None:
        pass

    def _new_episodes(self, streams: Streams) -> dict[str, np.ndarray]:
        size = len(streams.states)
        return {
            **self.initial_arrays(streams),
            "time": np.zeros(size, int),
            "returns": np.zeros((size, self.spec.n_agents)),
        }

    def _observe(self) -> Observation:
        obs, state = self.features()
        team = obs.shape[:2]
        return Observation(
            obs=obs.astype(np.float32),
            state=state.astype(np.float32),
            action_mask=np.ones((*team, self.spec.mask_size), bool),
            alive=np.ones(team, bool),
            acting=np.ones(team, bool),
        )

    def _episode(self, b: int) -> Episode:
        names = self.spec.names if self.individual_rewards and not self._team_reward else None
        return summarise(self.arrays["returns"][b], self.arrays["time"][b], names) | self.statistics(b)


def sample_distinct(streams: Streams, count: int, among: int) -> np.ndarray:
    """`[B, count]` different numbers below `among`, in random order."""
    return streams.uniform(among).argsort(axis=1, kind="stable")[:, :count]
