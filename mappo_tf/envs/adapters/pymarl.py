"""PyMARL's `MultiAgentEnv`, which is also SMAC's interface, and EPyMARL's with five values from `step`."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from mappo_tf.core.errors import UserError
from mappo_tf.envs.adapters.adapter import Adapter, infos_of
from mappo_tf.envs.adapters.probing import seeded_reset
from mappo_tf.envs.base import Observation
from mappo_tf.envs.spaces import vector
from mappo_tf.envs.vector.sync import Transition


class Pymarl(Adapter):
    """An episode that outlasts the environment's own `episode_limit` is truncated there."""

    def __init__(self, env: Any, team_reward: bool) -> None:
        super().__init__(env, team_reward)
        sizes = env.get_env_info()
        if missing := [key for key in ("n_agents", "n_actions", "obs_shape", "state_shape") if key not in sizes]:
            raise UserError(f"get_env_info() lacks {missing[0]}. Add it.")
        n_agents, self._limit = int(sizes["n_agents"]), sizes.get("episode_limit")
        self._declare([vector(int(np.prod(sizes["obs_shape"])))] * n_agents, [Discrete(sizes["n_actions"])] * n_agents)
        self._declare_state(int(np.prod(sizes["state_shape"])))
        self.individual_rewards = False

    def reset(self, seed: int) -> Observation:
        self._figures.clear()
        self._steps = 0
        seeded_reset(self._env, seed)
        return self._see(over=False)

    def step(self, actions: np.ndarray) -> Transition:
        self._steps += 1
        match self._env.step(actions.astype(np.int64)):
            case reward, done, info:
                cut = False
            case _, reward, done, cut, info:
                pass
            case other:
                raise UserError(f"step must return (reward, done, info), not {other!r:.200}.")
        for source, each in enumerate(infos := infos_of(info)):
            self._note(source, each)
        timed_out = any(each.get("episode_limit") for each in infos)
        terminated = bool(self._flags(done, "done").all()) and not timed_out
        cut = timed_out or bool(self._flags(cut, "truncated").all()) or self._steps == self._limit
        truncated = cut and not terminated
        return Transition(self._see(terminated or truncated), self._reward(reward), terminated, truncated)

    def _see(self, over: bool) -> Observation:
        env, everyone = self._env, np.ones(self.spec.n_agents, bool)
        obs, masks = dict(enumerate(env.get_obs())), dict(enumerate(env.get_avail_actions()))
        if not len(obs) == len(masks) == len(everyone):
            raise UserError(f"get_obs() and get_avail_actions() must each have a row for all {len(everyone)} agents.")
        return self._observation(obs, masks, env.get_state(), everyone & (not over), everyone)
