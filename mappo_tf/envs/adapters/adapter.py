"""What the adapters for other libraries' interfaces share."""

import copy
import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space, Tuple, flatdim

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.adapters.battles import with_battle_traits
from mappo_tf.envs.adapters.infos import InfoLog
from mappo_tf.envs.adapters.state import StateReader
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.faults import close_quietly
from mappo_tf.envs.packer import MASK, ObsPacker
from mappo_tf.envs.vector.single import SingleEnv
from mappo_tf.envs.wrappers import Method, layers

EVERYBODY = "__all__"
"""RLlib's key for a flag that holds for the whole team."""


class Adapter(SingleEnv):
    """Makes a `SingleEnv` of an environment that has another library's interface.

    A subclass's constructor calls `_declare` and then `_declare_state`. Its `reset` calls `_begin_episode`.
    Its `reset` and `step` convert what the environment returns with `_observation`, `_reward` and `_flags`.

    An environment may fill the same array again at any call. So whatever it returns is converted, or put through
    `snapshot`, before it is asked for anything else.
    """

    _count_advice = "Give one for each agent, or one for the team."

    def __init__(self, env: Any, team_reward: bool) -> None:
        self.env = self.user_env = env
        self._team_reward = team_reward
        self._state_reader: StateReader | None = None

    def statistics(self) -> Mapping[str, float]:
        """The numbers in `info`, and the sum of the agents' returns, in which one reward for the team counts once."""
        statistics = self._infos.statistics(players=int(self._has_played.sum()))
        return {"team_return": self._team_return, **statistics} if self.spec.n_agents > 1 else statistics

    def render(self) -> Any:
        """What the environment's own `render` returns, or None if it has none. An older one is asked for a picture."""
        renders = [layer.render for layer in layers(self.user_env) if callable(getattr(layer, "render", None))]
        if not renders:
            return None
        try:
            with_mode = _first_with_mode(renders)
            return with_mode(mode="rgb_array") if with_mode else renders[0]()
        except NotImplementedError:
            return None

    @property
    def frames_per_second(self) -> float | None:
        """The speed at which the environment's metadata says that its pictures are to be shown."""
        for layer in layers(self.user_env):
            metadata = getattr(layer, "metadata", None) or {}
            if rate := metadata.get("render_fps") or metadata.get("video.frames_per_second"):
                return float(rate)
        return None

    def close(self) -> None:
        close_quietly(self.env)

    def _declare(
        self, observed: Sequence[Any], actions: Sequence[Any], names: Sequence[str] = (), **traits: Any
    ) -> None:
        """Build the spec from each agent's spaces. Until `_declare_state`, the state is the joined observations."""
        names = names or [f"agent_{i}" for i in range(len(actions))]
        if not actions:
            raise UserError("The environment has no agents. List them all before its first reset.")
        observation_spaces = tuple(map(_observation_space, observed, names))
        self.spec = EnvSpec(
            observation_spaces=observation_spaces,
            action_spaces=tuple(
                spaces.action_space(x, f"The action space of {name}") for x, name in zip(actions, names, strict=True)
            ),
            state_size=sum(map(flatdim, observation_spaces)),
            state_space=Tuple(observation_spaces),
            agent_names=tuple(names),
            **traits,
        )
        self.individual_rewards = self.spec.n_agents > 1 and not self._team_reward
        self._packer = ObsPacker(self.spec)
        self._real_columns = np.arange(self.spec.obs_size) < np.array([[flatdim(x)] for x in observation_spaces])

    def _declare_state(self, reader: StateReader | None, for_each_agent: bool = False) -> None:
        """Add the global state to the spec. Without a `reader`, the state stays the joined observations."""
        self._state_reader = reader
        space = reader.space if reader else Tuple(self.spec.observation_spaces)
        agent_space = space if for_each_agent else None
        if self.spec.turn_based:
            agent_space = Tuple([space, spaces.vector(self.spec.n_agents)])
        spec = dataclasses.replace(
            self.spec,
            state_size=flatdim(space),
            state_space=space,
            agent_state_size=None if agent_space is None else flatdim(agent_space),
            agent_state_space=agent_space,
        )
        self.spec = with_battle_traits(spec, self.env)

    def _begin_episode(self) -> None:
        self._infos = InfoLog(self.spec.n_agents)
        self._has_played = np.zeros(self.spec.n_agents, bool)
        self._team_return = 0.0

    def _native_action(self, actions: np.ndarray, agent: int) -> Any:
        return spaces.native_action(self.spec.action_spaces[agent], actions[agent])

    def _observation(
        self,
        observations: Mapping[int, Any],
        masks: Mapping[int, Any],
        alive: np.ndarray,
        acting: np.ndarray,
        terminated: bool = False,
    ) -> Observation:
        """Check and pack what the agents see, by their indices, and read the state.

        The state is not read if the episode has `terminated`: it is not needed, and some environments then have none.
        """
        obs, mask = self._packer.pack(observations, masks, moving=alive & acting)
        self._has_played |= alive
        if self.spec.no_op_if_dead:
            alive = alive & mask[:, 1:].any(axis=1)
        if self._state_reader is None:
            self._state = obs[self._real_columns]
        elif not terminated:
            self._state = self._state_reader.read()
        state = self._state
        agent_state = None
        if self.spec.turn_based:
            agent_state = np.hstack([np.tile(state, (len(obs), 1)), np.eye(len(obs), dtype=np.float32)])
        return Observation(obs, state, mask, alive, acting, agent_state)

    def _reward(self, value: Any, earning: np.ndarray | None = None) -> np.ndarray:
        """`[N]`, from one number for the team or one for each agent. Those not `earning` ([N] bool) get nothing."""
        n_agents = self.spec.n_agents
        if not isinstance(value, list | tuple) and np.ndim(value):
            value = list(value)
        if not isinstance(value, list | tuple) or len(value) == 1:
            reward = finite_array(value, 1, "The reward", np.float64)
            self._team_return += float(reward[0])
            return np.full(n_agents, reward[0])
        if len(value) != n_agents:
            raise UserError(f"The reward has {len(value)} numbers where {n_agents} are expected. {self._count_advice}")
        reward = self._own_rewards(value)
        if self._team_reward:
            reward = np.full(n_agents, reward.mean())
        if earning is not None:
            reward[~earning] = 0
        self._team_return += float(reward.sum())
        return reward

    def _own_rewards(self, values: Sequence[Any]) -> np.ndarray:
        """`[N]` float64. If the rewards fail the check as one array, each is checked alone so as to name the agent."""
        try:
            return finite_array(values, len(values), "The reward", np.float64)
        except UserError:
            rewards = zip(values, self.spec.names, strict=True)
            return np.concatenate([finite_array(x, 1, f"The reward of {name}", np.float64) for x, name in rewards])

    def _flags(self, value: Any, name: str) -> np.ndarray:
        """`[N]` bool, from one flag for the team, one for each agent, or a dict of them as in RLlib."""
        n_agents = self.spec.n_agents
        if isinstance(value, Mapping) and EVERYBODY in value:
            value = [value[EVERYBODY] or value.get(i) or value.get(x, False) for i, x in enumerate(self.spec.names)]
        if not isinstance(value, bool | np.bool_):
            value = finite_array(value, 1 if np.size(value) == 1 else n_agents, f"The flag {name}") != 0
        return np.full(n_agents, value)


def with_team_flags(result: Any) -> Any:
    """What a `step` in dicts by agent returned, with a bare flag made into one for everybody."""
    if not isinstance(result, tuple | list):
        return result
    return [{EVERYBODY: value} if isinstance(value, bool | np.bool_) else value for value in result]


def snapshot(value: Any) -> Any:
    """A copy that the environment cannot write over. On arrays it is several times as quick as `deepcopy`."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.copy()
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if isinstance(item, int | float | np.generic) else snapshot(item) for item in value]
    return copy.deepcopy(value)


def finite_array(value: Any, size: int, subject: str, dtype: type = np.float32) -> np.ndarray:
    """A flat copy of `size` finite numbers, or a `UserError`."""
    try:
        row: np.ndarray = np.array(value, dtype).ravel()
    except (TypeError, ValueError):
        raise UserError(f"{subject} is {repr(value)[:100]}. Give a number, or an array of numbers.") from None
    if row.size != size:
        raise UserError(f"{subject} has {row.size} numbers where {size} are expected. Give that many at every step.")
    if not np.isfinite(row).all():
        raise UserError(f"{subject} is or holds NaN, infinity or None. Give finite numbers.")
    return row


def _first_with_mode(renders: Sequence[Method]) -> Method | None:
    """The outermost `render` that takes a `mode`. Gymnasium's wrappers do not, though what they wrap may need one."""
    parameters = [inspect.signature(render).parameters for render in renders]
    for render, named in zip(renders, parameters, strict=True):
        if "mode" in named:
            return render
    all_take_kwargs = all("kwargs" in named for named in parameters)  # in gym 0.25, a decorator hides the signature
    return renders[0] if all_take_kwargs else None


def _observation_space(space: Any, name: str) -> Space[Any]:
    """An agent's checked observation space, without the action mask, which is no input of the networks."""
    parts = getattr(space, "spaces", None)
    subject = f"The observation space of {name}"
    if isinstance(parts, Mapping) and MASK in parts:
        space = Dict([(key, spaces.observation_space(part, subject)) for key, part in parts.items() if key != MASK])
    space = spaces.observation_space(space, subject)
    if not flatdim(space):
        raise UserError(f"{subject} is empty. Show the agent something, if only a constant.")
    return space
