"""PyMARL's `MultiAgentEnv`, which is also SMAC's interface, and EPyMARL's with five values from `step`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from mappo_tf.core.errors import UserError
from mappo_tf.envs.adapters.adapter import Adapter, snapshot
from mappo_tf.envs.adapters.infos import infos_of
from mappo_tf.envs.adapters.resetting import seeded_reset
from mappo_tf.envs.adapters.state import StateReader
from mappo_tf.envs.base import Observation
from mappo_tf.envs.spaces import flat_observation, vector
from mappo_tf.envs.vector.single import Transition


class PymarlAdapter(Adapter):
    """Adapts a PyMARL environment. An episode that outlasts its own `episode_limit` is truncated there.

    The interface does not report deaths. As in SMAC, an agent is dead when action 0 is its only legal action, provided
    that this action was illegal as the episode began.
    """

    def __init__(self, env: Any, team_reward: bool, use_state: bool) -> None:
        """The environment is not reset here, since that would launch StarCraft II."""
        super().__init__(env, team_reward)
        sizes = env.get_env_info()
        for key in ("n_agents", "n_actions", "obs_shape", "state_shape"):
            if key not in sizes:
                raise UserError(f"get_env_info() lacks {key}. Add it.")
        n_agents = int(sizes["n_agents"])
        self._limit = sizes.get("episode_limit")
        self._obs_box = _box(sizes["obs_shape"])
        self._declare([vector(self._obs_box.low.size)] * n_agents, [Discrete(sizes["n_actions"])] * n_agents)
        state_box = _box(sizes["state_shape"])
        reader = StateReader(lambda: _joined(env.get_state(), state_box), state_box)
        self._declare_state(reader if use_state and state_box.low.size else None)
        self.individual_rewards = False

    def reset(self, seed: int) -> Observation:
        self._begin_episode()
        self._steps = 0
        seeded_reset(self.env, seed)
        observation = self._observe(is_over=False, terminated=False)
        self._no_op_means_dead = ~observation.action_mask[:, 0]
        return observation

    def step(self, actions: np.ndarray) -> Transition:
        self._steps += 1
        match self.env.step(actions.astype(np.int64)):
            case reward, done, info:
                cut = False
            case _, reward, done, cut, info:
                pass
            case other:
                raise UserError(f"step must return (reward, done, info), not {other!r:.200}.")
        reward = self._reward(reward)
        self._infos.record(info)
        timed_out = any(each.get("episode_limit") for each in infos_of(info))
        terminated = bool(self._flags(done, "done").all()) and not timed_out
        cut = timed_out or bool(self._flags(cut, "truncated").all()) or self._steps == self._limit
        truncated = cut and not terminated
        observation = self._observe(is_over=terminated or truncated, terminated=terminated)
        is_dead = self._no_op_means_dead & ~observation.action_mask[:, 1:].any(axis=1)
        return Transition(observation._replace(alive=observation.alive & ~is_dead), reward, terminated, truncated)

    def _observe(self, is_over: bool, terminated: bool) -> Observation:
        n_agents = self.spec.n_agents
        obs = snapshot(list(self.env.get_obs()))
        masks = list(self.env.get_avail_actions())
        if not len(obs) == len(masks) == n_agents:
            raise UserError(f"get_obs() and get_avail_actions() must each have a row for all {n_agents} agents.")
        if len(self._obs_box.shape) > 1:
            named = zip(obs, self.spec.names, strict=True)
            obs = [flat_observation(self._obs_box, row, f"The observation of {name}") for row, name in named]
        alive = np.full(n_agents, not is_over)
        acting = np.ones(n_agents, bool)
        return self._observation(dict(enumerate(obs)), dict(enumerate(masks)), alive, acting, terminated)


def _box(shape: Any) -> Box:
    """The space of a size or a shape from `get_env_info`."""
    return Box(-np.inf, np.inf, tuple(int(n) for n in np.ravel(shape)))


def _joined(state: Any, box: Box) -> Any:
    """A state that is a dict or a tuple as one row, where `get_env_info` gives no more than its size."""
    if len(box.shape) > 1 or not isinstance(state, Mapping | tuple):
        return state
    parts = state.values() if isinstance(state, Mapping) else state
    return np.concatenate([np.ravel(_joined(part, box)) for part in parts])
