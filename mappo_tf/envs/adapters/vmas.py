"""VMAS, whose environment is a whole batch that steps in PyTorch."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space, Tuple, flatdim

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.adapters.infos import InfoLog
from mappo_tf.envs.base import EnvSpec, Episode, Observation, Step, summarise
from mappo_tf.envs.packer import all_legal_mask


def is_vmas(env: Any) -> bool:
    return any(kind.__module__ == "vmas.simulator.environment.environment" for kind in type(env).__mro__)


class VmasBatch:
    """Makes a `VecEnv` of what `vmas.make_env` returns. Without `max_steps`, episodes are truncated at `limit`.

    The critic's state is the agents' observations, joined. VMAS cannot save a world, so neither can this.
    """

    def __init__(self, env: Any, limit: int | None, team_reward: bool) -> None:
        names = tuple(agent.name for agent in env.agents)
        observed = [env.observation_space[name if env.dict_spaces else i] for i, name in enumerate(names)]
        observation_spaces = tuple(
            spaces.observation_space(space, f"The observation space of {name}")
            for space, name in zip(observed, names, strict=True)
        )
        self.spec = EnvSpec(
            observation_spaces=observation_spaces,
            action_spaces=tuple(
                spaces.action_space(env.get_agent_action_space(agent), f"The action space of {agent.name}")
                for agent in env.agents
            ),
            state_size=sum(map(flatdim, observation_spaces)),
            state_space=Tuple(observation_spaces),
            agent_names=names,
        )
        self.size = env.num_envs
        self.unwrapped = env.scenario
        """The scenario is the part that a user writes, so `call` looks for methods there."""
        env.dict_spaces = False
        env.terminated_truncated = True
        env.max_steps = min(filter(None, (env.max_steps, limit)), default=None)
        self._env = env
        self._logs_each_return = self.spec.n_agents > 1 and not team_reward
        self._generators = list(env.vmas_random_state)
        self._all_legal = all_legal_mask(self.spec)

    def reset(self, seed: int) -> Observation:
        self._returns = np.zeros((self.size, self.spec.n_agents))
        self._lengths = np.zeros(self.size, int)
        with self._own_generators():
            return self._observation(self._env.reset(seed=seed))

    def step(self, actions: np.ndarray) -> Step:
        rows = actions.reshape(self.size, self.spec.n_agents, -1)
        native = [
            rows[:, i, : spaces.action_parts(space)].astype(space.dtype)
            for i, space in enumerate(self.spec.action_spaces)
        ]
        with self._own_generators():
            obs, rewards, terminated, truncated, infos = self._env.step(native)
        reward = np.stack([_numpy(each).reshape(self.size) for each in rewards], axis=1)
        terminated = _numpy(terminated).copy()
        truncated = _numpy(truncated) & ~terminated
        self._returns += reward
        self._lengths += 1
        ended = np.flatnonzero(terminated | truncated)
        observation = self._observation(obs)
        final = observation.take(ended)
        episodes = {b: self._finish(b, infos) for b in ended.tolist()}
        if episodes:
            starts = self._restart(ended)
            observation.obs[ended] = starts.obs
            observation.state[ended] = starts.state
        return Step(observation, reward, terminated, truncated, np.zeros(self.size, bool), final, episodes)

    def render(self) -> np.ndarray:
        """A picture of the first environment."""
        return self._env.render(mode="rgb_array")

    def _finish(self, b: int, infos: list[Mapping[str, Any]]) -> Episode:
        """Return the statistics of environment b's finished episode, and clear its totals."""
        episode = summarise(self._returns[b], self._lengths[b], self.spec.names if self._logs_each_return else None)
        if self.spec.n_agents > 1:
            episode["team_return"] = float(self._returns[b].sum())
        log = InfoLog(self.spec.n_agents)
        log.record([{key: _numpy(x[b]) for key, x in info.items() if hasattr(x, "numpy")} for info in infos])
        episode |= log.statistics(players=self.spec.n_agents)
        self._returns[b] = 0
        self._lengths[b] = 0
        return episode

    def _restart(self, ended: np.ndarray) -> Observation:
        """Begin the next episodes of these environments, and return their first observations."""
        with self._own_generators():
            for b in ended.tolist():
                self._env.reset_at(b, return_observations=False)
            (obs,) = self._env.get_from_scenario(
                get_observations=True, get_rewards=False, get_infos=False, get_dones=False
            )
        return self._observation(obs).take(ended)

    def _observation(self, by_agent: list[Any]) -> Observation:
        rows = list(map(self._flat, self.spec.observation_spaces, by_agent, self.spec.names))
        obs = np.zeros((self.size, self.spec.n_agents, self.spec.obs_size), np.float32)
        for i, row in enumerate(rows):
            obs[:, i, : row.shape[1]] = row
        everyone = np.ones(obs.shape[:2], bool)
        return Observation(obs, np.hstack(rows), np.tile(self._all_legal, (self.size, 1, 1)), everyone, everyone)

    def _flat(self, space: Space[Any], value: Any, agent: str) -> np.ndarray:
        """`[B, flatdim(space)]`, from a tensor or a dict of them."""
        if isinstance(space, Dict):
            return np.hstack([self._flat(part, value[key], agent) for key, part in space.spaces.items()])
        array = _numpy(value)
        if array.shape[1:] != space.shape:
            raise UserError(
                f"The observation of {agent} has shape {array.shape[1:]} in each environment, "
                f"and at first it had {space.shape}. Keep it the same."
            )
        return array.reshape(self.size, -1)

    @contextlib.contextmanager
    def _own_generators(self) -> Iterator[None]:
        """VMAS keeps one set of generators for all its batches, so evaluation would reseed training's."""
        self._env.vmas_random_state[:] = self._generators
        yield
        self._generators = list(self._env.vmas_random_state)


def _numpy(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().numpy()
