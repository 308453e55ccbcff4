"""Gymnasium's interface and the old `gym`'s: for one agent, or with a tuple or list of spaces for several."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Tuple, flatten

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.adapters.adapter import Adapter, snapshot
from mappo_tf.envs.adapters.infos import TIME_OUTS, infos_of
from mappo_tf.envs.adapters.resetting import seeded_reset
from mappo_tf.envs.adapters.state import StateReader
from mappo_tf.envs.adapters.teams import Team, team_spaces
from mappo_tf.envs.base import Observation
from mappo_tf.envs.packer import MASK
from mappo_tf.envs.sampling import random_actions
from mappo_tf.envs.vector.single import Transition
from mappo_tf.envs.wrappers import find_method, layers


class RawStep(NamedTuple):
    """The observations, `info` and masks from `reset` or `step`, as the environment returned them."""

    obs: Any
    info: Any = None
    shared: Any = None
    """Each agent's state, in the interface of the MAPPO paper's code."""
    masks: Any = None


class _Column(np.ndarray):
    """`[N, 1]` actions whose rows convert to numbers, as in NumPy 1. The MAPPO paper's environments rely on that."""

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    __index__ = __int__


class GymAdapter(Adapter):
    """Adapts a Gymnasium or `gym` environment. Its `step` may return five values, four, or the MAPPO paper's six.

    An agent that is done before the others is dead, as in SMAC: it no longer learns, but is still paid.
    """

    def __init__(self, env: Any, team_reward: bool, seed: int, use_state: bool) -> None:
        super().__init__(env, team_reward)
        self._one_hot = not getattr(layers(env)[-1], "discrete_action_input", True)  # as the particle environments ask
        self._masks = find_method(env, "action_masks", "get_avail_actions")
        team = team_spaces(env, lambda team: self._steps_as_a_team(team, seed))
        self._declare_team(team)
        self._shared = self._start(seed).shared
        reader = None
        if use_state and self._shared is not None:
            space = spaces.observation_space(env.share_observation_space[0], "The shared observation space")
            reader = StateReader(lambda: self._shared[0], space)
        elif use_state:  # with one agent, get_state is usually the emulator's snapshot
            reader = StateReader.find(env, names=("state", "get_state") if team else ("state",))
        self._declare_state(reader, for_each_agent=use_state and self._shared is not None)

    def reset(self, seed: int) -> Observation:
        return self._observe(self._start(seed), alive=np.ones(self.spec.n_agents, bool))

    def step(self, actions: np.ndarray) -> Transition:
        raw, reward, done, truncated = self._raw_step(actions)
        if isinstance(reward, Mapping):
            raise UserError(
                "The reward is a dict. Give a number or a list. Or, for a team whose spaces and values are dicts by "
                f"agent, list their names in an attribute: agents = {list(reward)!r:.100}."
            )
        reward = self._reward(reward)
        done = self._flags(done, "terminated")
        alive = ~(done | self._flags(truncated, "truncated"))
        if alive.any():
            return Transition(self._observe(raw, alive), reward, terminated=False, truncated=False)
        if any(each.get(key) for each in infos_of(raw.info) for key in TIME_OUTS):
            return Transition(self._observe(raw, alive), reward, terminated=False, truncated=True)
        terminated = bool(done.all())
        observation = self._observe(raw, alive, terminated)
        agent_terminated = None if self._team_reward else done
        return Transition(observation, reward, terminated, truncated=not terminated, agent_terminated=agent_terminated)

    def _declare_team(self, team: Team | None) -> None:
        self._is_multi_agent = team is not None
        if team:
            self._declare(team.observation_spaces, team.action_spaces)
        else:
            self._declare([self.env.observation_space], [self.env.action_space])
            self._count_advice = "For several agents, give a Tuple of observation spaces and one of action spaces."

    def _steps_as_a_team(self, team: Team, seed: int) -> bool:
        """Try one step as this team, and see whether a reward, a flag or an `info` comes back for each agent."""
        try:
            self._declare_team(team)
            self._shared = None
            mask = self.reset(seed).action_mask
        except UserError:
            return False
        raw, *outcome = self._raw_step(random_actions(self.spec, mask[None], np.random.default_rng(0))[0])
        return any(np.shape(x)[:1] == (self.spec.n_agents,) for x in (*outcome, raw.info))

    def _raw_step(self, actions: np.ndarray) -> tuple[RawStep, Any, Any, Any]:
        """Step the environment. Returns the observations, the reward, and the termination and truncation flags."""
        match self.env.step(self._joint_action(actions)):
            case obs, reward, done, truncated, info:
                return RawStep(obs, info), reward, done, truncated
            case obs, reward, done, info:
                return RawStep(obs, info), reward, done, False
            case obs, shared, reward, done, info, masks:
                return RawStep(obs, info, shared, masks), reward, done, False
            case other:
                raise UserError(f"step must return (obs, reward, terminated, truncated, info), not {other!r:.200}.")

    def _joint_action(self, actions: np.ndarray) -> Any:
        """The team's action in the form that this interface's own trainers pass it."""
        native = [self._native_action(actions, agent) for agent in range(self.spec.n_agents)]
        if self._one_hot:
            native = list(map(flatten, self.spec.action_spaces, native))
        if not self._is_multi_agent:
            return native[0]
        if self._shared is not None and not any(isinstance(action, tuple | dict) for action in native):
            rows = [np.atleast_1d(action) for action in native]
            if len({(row.shape, row.dtype) for row in rows}) == 1:
                return np.array(rows).view(_Column) if rows[0].size == 1 else np.array(rows)
            return [row.view(_Column) for row in rows]
        return native if isinstance(self.env.action_space, list) else tuple(native)

    def _start(self, seed: int) -> RawStep:
        self._begin_episode()
        result = seeded_reset(self.env, seed)
        match result:
            case tuple((obs, info)) if isinstance(self.env, gymnasium.Env) or self._is_info(info):
                return RawStep(obs, info)
            case tuple((obs, shared, masks)) if hasattr(self.env, "share_observation_space") and self._is_team(obs):
                return RawStep(obs, None, shared, masks)
        return RawStep(result)

    def _observe(self, raw: RawStep, alive: np.ndarray, terminated: bool = False) -> Observation:
        self._infos.record(raw.info)
        self._shared = raw.shared
        observations = self._by_agent(snapshot(raw.obs) if self._masks else raw.obs, "observation")
        masks = self._find_masks(raw)
        agent_masks = {} if masks is None else self._by_agent(masks, "action mask")
        observation = self._observation(observations, agent_masks, alive, np.ones_like(alive), terminated)
        if not self.spec.agent_state_size:
            return observation
        assert self.spec.agent_state_space is not None
        rows = [
            spaces.flat_observation(self.spec.agent_state_space, row, f"The shared observation of {self.spec.names[i]}")
            for i, row in self._by_agent(raw.shared, "shared observation").items()
        ]
        return observation._replace(agent_state=np.array(rows))

    def _find_masks(self, raw: RawStep) -> Any:
        """The action masks that the step returned, that its `info` holds or that a method gives; or else None."""
        if raw.masks is not None:
            return raw.masks
        infos = infos_of(raw.info)
        if any(MASK in info for info in infos):
            return raw.info[MASK] if isinstance(raw.info, Mapping) else [(x or {}).get(MASK) for x in raw.info]
        return self._masks() if self._masks else None

    def _by_agent(self, values: Any, what: str) -> dict[int, Any]:
        if not self._is_multi_agent:
            return {0: values}
        if not isinstance(values, Sequence | np.ndarray) or len(values) != self.spec.n_agents:
            raise UserError(f"Give one {what} for each of the {self.spec.n_agents} agents, not {values!r:.100}.")
        return dict(enumerate(values))

    def _is_info(self, value: Any) -> bool:
        """Whether the second of two things that `reset` returned is `info`, and not part of an observation."""
        if not isinstance(value, Mapping):
            return False
        space = self.spec.observation_spaces[-1]
        if self._is_multi_agent:
            last_part = space
        elif isinstance(space, Tuple):
            last_part = space[-1]
        else:
            return True
        return not (isinstance(last_part, Dict) and set(last_part) <= set(value))

    def _is_team(self, value: Any) -> bool:
        """Whether the first of three things that `reset` returned is all observations, and not the first agent's."""
        return self._is_multi_agent and np.ndim(value) > len(self.spec.observation_spaces[0].shape or ())
