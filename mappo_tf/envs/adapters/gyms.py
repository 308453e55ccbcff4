"""Gymnasium's interface and the old `gym`'s: for one agent, or with a tuple or list of spaces for several."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Tuple, flatdim, flatten

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.adapters.adapter import TIME_OUTS, Adapter, infos_of, numbers_of
from mappo_tf.envs.adapters.probing import find_method, layers, seeded_reset, state_size
from mappo_tf.envs.base import Observation
from mappo_tf.envs.rows import MASK
from mappo_tf.envs.vector.sync import Transition


class Shown(NamedTuple):
    """What `reset` or `step` shows, in the environment's own terms."""

    obs: Any
    info: Any = None
    shared: Any = None
    """Each agent's state, in the interface of the MAPPO paper's code."""
    masks: Any = None


class Gym(Adapter):
    """`step` may return five values, the old four, or the six of the MAPPO paper's code.

    An agent that is done before the others is dead, as in SMAC: it no longer learns, but is still paid.
    """

    def __init__(self, env: Any, team_reward: bool, seed: int) -> None:
        super().__init__(env, team_reward)
        team = _team_spaces(env)
        self._several = team is not None
        self._declare(*(team or ([env.observation_space], [env.action_space])))
        self._one_hot = not getattr(layers(env)[-1], "discrete_action_input", True)  # as the particle environments ask
        self._masks = find_method(env, "action_masks", "get_avail_actions")
        self._state = None
        if self._start(seed).shared is not None:
            size = flatdim(spaces.observation_space(env.share_observation_space[0], "The shared observation space"))
            self._declare_state(size, agent_size=size)
        elif self._several and (size := state_size(method := find_method(env, "state", "get_state"))):
            self._state = method
            self._declare_state(size)

    def reset(self, seed: int) -> Observation:
        return self._see(self._start(seed), alive=np.ones(self.spec.n_agents, bool))

    def step(self, actions: np.ndarray) -> Transition:
        native = [self._native(actions, agent) for agent in range(self.spec.n_agents)]
        if self._one_hot:
            native = list(map(flatten, self.spec.action_spaces, native))
        joint = native if isinstance(self._env.action_space, list) else tuple(native)
        match self._env.step(joint if self._several else native[0]):
            case obs, reward, done, cut, info:
                shown = Shown(obs, info)
            case obs, reward, done, info:
                shown, cut = Shown(obs, info), False
            case obs, shared, reward, done, info, masks:
                shown, cut = Shown(obs, info, shared, masks), False
            case other:
                raise UserError(f"step must return (obs, reward, terminated, truncated, info), not {other!r:.200}.")
        done, cut = self._flags(done, "terminated"), self._flags(cut, "truncated")
        alive = ~(done | cut)
        observation, reward = self._see(shown, alive), self._reward(reward)
        if alive.any():
            return Transition(observation, reward, terminated=False, truncated=False)
        if any(each.get(key) for each in infos_of(info) for key in TIME_OUTS):
            return Transition(observation, reward, terminated=False, truncated=True)
        finished = bool(done.all())
        return Transition(observation, reward, finished, not finished, None if self._team_reward else done)

    def _start(self, seed: int) -> Shown:
        self._figures.clear()
        match result := seeded_reset(self._env, seed):
            case tuple((obs, info)) if isinstance(self._env, gymnasium.Env) or self._is_info(info):
                return Shown(obs, info)
            case tuple((obs, shared, masks)) if hasattr(self._env, "share_observation_space") and self._is_team(obs):
                return Shown(obs, None, shared, masks)
        return Shown(result)

    def _see(self, shown: Shown, alive: np.ndarray) -> Observation:
        infos, masks = infos_of(shown.info), shown.masks
        for source, each in enumerate(infos):
            self._note(source, each)
        if masks is None and any(MASK in each for each in infos):
            masks = infos[0][MASK] if isinstance(shown.info, Mapping) else [each.get(MASK) for each in infos]
        elif masks is None and self._masks:
            masks = self._masks()
        state = shown.shared[0] if shown.shared is not None else self._state() if self._state else None
        rows = self._by_agent(shown.obs, "observation"), {} if masks is None else self._by_agent(masks, "action mask")
        observation = self._observation(*rows, state, alive, np.ones_like(alive))
        if shown.shared is None:
            return observation
        agent_state = numbers_of(shown.shared, len(alive) * self.spec.state_size, "The shared observation")
        return observation._replace(agent_state=agent_state.reshape(len(alive), -1))

    def _by_agent(self, values: Any, what: str) -> dict[int, Any]:
        if not self._several:
            return {0: values}
        if not isinstance(values, Sequence | np.ndarray) or len(values) != self.spec.n_agents:
            raise UserError(f"Give one {what} for each of the {self.spec.n_agents} agents, not {values!r:.100}.")
        return dict(enumerate(values))

    def _is_info(self, value: Any) -> bool:
        """Whether the second of two things that `reset` returned is `info`, and not part of an observation."""
        space = self.spec.observation_spaces[-1]
        part = space if self._several else space[-1] if isinstance(space, Tuple) else None
        return isinstance(value, Mapping) and not (isinstance(part, Dict) and set(part) <= set(value))

    def _is_team(self, value: Any) -> bool:
        """Whether the first of three things that `reset` returned is all observations, and not the first agent's."""
        return self._several and np.ndim(value) > len(self.spec.observation_spaces[0].shape or ())


def _team_spaces(env: Any) -> tuple[list[Any], list[Any]] | None:
    """Each agent's observation space and action space, or None if there is just one agent."""
    observation_spaces, action_spaces = _parts(env.observation_space), _parts(env.action_space)
    if not action_spaces:
        return None
    shape: Any = getattr(env.observation_space, "shape", None) or ()
    if not observation_spaces and len(shape) > 1 and shape[0] == len(action_spaces):
        observation_spaces = [Box(-np.inf, np.inf, shape[1:])] * shape[0]
    if len(observation_spaces) != len(action_spaces):
        raise UserError(
            f"The environment has {len(action_spaces)} action spaces and {len(observation_spaces) or 1} for "
            "observations. For several agents, give each one of both. For one, join its actions into a MultiDiscrete."
        )
    return observation_spaces, action_spaces


def _parts(space: Any) -> list[Any]:
    """The spaces in a list or a `Tuple`, or none."""
    parts = space if isinstance(space, list | tuple) else getattr(space, "spaces", ())
    return list(parts) if isinstance(parts, list | tuple) else []
