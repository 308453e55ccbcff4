"""The peer's SMAX as a `VecEnv`. It steps in the peer's own interpreter."""

import functools
import pickle
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from mappo_tf.envs import EnvSpec, Observation, Step
from mappo_tf.envs.units import Block, UnitLayout
from mappo_tf.runtime.process_setup import load_tensorflow

MOVES, UNIT_FEATURES = 5, 13


@functools.cache
def _server(python: str, map_name: str, size: int) -> Any:
    """Batches of one size share it, and so its compiled step. It ends with this process."""
    command = [python, str(Path(__file__).with_name("host_smax.py")), map_name, str(size)]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    load_tensorflow()  # while it compiles
    return server


class Smax:
    def __init__(self, num_envs: int, python: str, map_name: str) -> None:
        self.size, self._server = num_envs, _server(python, map_name, num_envs)
        seen = self.reset(0)
        (_, agents, width), actions = seen.obs.shape, seen.action_mask.shape[2]
        spaces = (Box(-np.inf, np.inf, (width,)),) * agents, (Discrete(actions),) * agents
        allies = Block(0, agents - 1, UNIT_FEATURES)
        units = UnitLayout(Block(allies.end, actions - MOVES, UNIT_FEATURES), allies, (), MOVES, ())
        self.spec = EnvSpec(*spaces, state_size=seen.state.shape[1], statistics=("win_rate",), units=units)

    def reset(self, seed: int) -> Observation:
        self._returns, self._lengths = np.zeros((2, self.size))
        return _observation(*self._ask(seed))

    def step(self, actions: np.ndarray) -> Step:
        """As in the peer, every end is terminal, and a last reward of at least 1 is a win."""
        sight, reward, done = self._ask(actions.tolist())
        self._returns += reward[:, 0]
        self._lengths += 1
        episodes = {
            b: {"return": self._returns[b], "episode_length": self._lengths[b], "win_rate": float(reward[b, 0] >= 1)}
            for b in np.flatnonzero(done).tolist()
        }
        self._returns[done] = self._lengths[done] = 0
        seen, never = _observation(*sight), np.zeros(self.size, bool)
        return Step(seen, reward, done, never, never, seen.take(done), episodes)

    def _ask(self, order: Any) -> Any:
        pickle.dump((id(self), order), self._server.stdin)
        self._server.stdin.flush()
        return pickle.load(self._server.stdout)


def _observation(obs: np.ndarray, state: np.ndarray, action_mask: np.ndarray, alive: np.ndarray) -> Observation:
    return Observation(obs, state, action_mask, alive, np.ones_like(alive))
