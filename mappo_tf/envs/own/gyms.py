"""Gymnasium's interface and the old `gym`'s: for one agent, or with a tuple or list of spaces for several."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, flatdim, flatten

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.base import Observation
from mappo_tf.envs.batch import Transition
from mappo_tf.envs.own.adapter import TIME_OUTS, Adapter, numbers_of, state_size
from mappo_tf.envs.rows import MASK


class Gym(Adapter):
    """`step` may return five values, the old four, or the six of the MAPPO paper's code.

    An agent that is done before the others is dead, as in SMAC: it no longer learns, but is still paid.
    """

    def __init__(self, env: Any, team_reward: bool, seed: int) -> None:
        super().__init__(env, team_reward)
        self._core = getattr(env, "unwrapped", env)
        seen, done = _parts(env.observation_space), _parts(env.action_space)
        if done and not seen and getattr(env.observation_space, "shape", ())[:1] == (len(done),):
            seen = [gymnasium.spaces.Box(-np.inf, np.inf, env.observation_space.shape[1:])] * len(done)
        self._several = bool(seen and done)
        if self._several and len(seen) != len(done):
            raise UserError(
                f"The environment has {len(seen)} observation spaces and {len(done)} action spaces. "
                "Give one of each for every agent."
            )
        self._declare(*((seen, done) if self._several else ([env.observation_space], [env.action_space])))
        self._one_hot = not getattr(self._core, "discrete_action_input", True)  # as the particle environments ask
        self._masks = self._method("action_masks", "get_avail_actions")
        self._state = self._method("state", "get_state") if self._several else None

        _, shared, _, _ = self._start(seed)
        if shared is not None:
            self._state = None
            self._declare_state(
                size := flatdim(spaces.observation_space(env.share_observation_space[0], "The state")), size
            )
        elif self._state and (own_size := _probe(self._state)):
            self._declare_state(own_size)
        else:
            self._state = None

    def reset(self, seed: int) -> Observation:
        return self._see(*self._start(seed), alive=np.ones(self.spec.n_agents, bool))

    def step(self, actions: np.ndarray) -> Transition:
        native = [self._native(actions, agent) for agent in range(self.spec.n_agents)]
        if self._one_hot:
            native = list(map(flatten, self.spec.action_spaces, native))
        joint = native if isinstance(self._env.action_space, list) else tuple(native)
        shared, masks, truncated = None, None, np.zeros(1, bool)
        match self._env.step(joint if self._several else native[0]):
            case obs, reward, done, truncated, info:
                pass
            case obs, reward, done, info:
                pass
            case obs, shared, reward, done, info, masks:
                pass
            case other:
                raise UserError(
                    f"step must return (obs, reward, terminated, truncated, info), not {repr(other)[:200]}."
                )
        done, truncated = self._flags(done, "terminated"), self._flags(truncated, "truncated")
        over = bool((done | truncated).all())
        timed_out = any(each.get(key) for each in _infos(info) for key in TIME_OUTS)
        cut = over and (timed_out or not done.all())
        observation = self._see(obs, shared, masks, info, alive=~(done | truncated))
        dead = np.stack([done, np.zeros_like(done)]) if cut and not (timed_out or self._team_reward) else None
        return Transition(observation, self._reward(reward), over and not cut, cut, dead)

    def _start(self, seed: int) -> tuple[Any, Any, Any, Any]:
        """Reset. Returns the observations, then the agents' states, the masks and the `info`, or None for each."""
        self._figures.clear()
        if "seed" in inspect.signature(self._core.reset).parameters or _forwards(self._core):
            result = self._env.reset(seed=seed)
        else:
            seed_by_method(self._core, seed)
            result = self._env.reset()
        modern = isinstance(self._env, gymnasium.Env)
        if isinstance(result, tuple) and len(result) == 2 and (modern or self._is_info(result[1])):
            return result[0], None, None, result[1]
        if hasattr(self._env, "share_observation_space") and self._has_three_parts(result):
            return result[0], result[1], result[2], None
        return result, None, None, None

    def _see(self, obs: Any, shared: Any, masks: Any, info: Any, alive: np.ndarray) -> Observation:
        infos = _infos(info)
        for source, each in enumerate(infos):
            self._note(source, each)
        if masks is None and any(MASK in each for each in infos):
            masks = infos[0][MASK] if isinstance(info, Mapping) else [each.get(MASK) for each in infos]
        elif masks is None and self._masks:
            masks = self._masks()
        state = shared[0] if shared is not None else self._state() if self._state else None
        rows = self._by_agent(obs, "observation"), {} if masks is None else self._by_agent(masks, "action mask")
        observation = self._observation(*rows, state, alive, np.ones_like(alive))
        if shared is None:
            return observation
        agent_state = numbers_of(shared, len(alive) * self.spec.state_size, "The shared observation")
        return observation._replace(agent_state=agent_state.reshape(len(alive), -1))

    def _by_agent(self, values: Any, what: str) -> dict[int, Any]:
        if not self._several:
            return {0: values}
        if not isinstance(values, Sequence | np.ndarray) or len(values) != self.spec.n_agents:
            raise UserError(f"Give one {what} for each of the {self.spec.n_agents} agents, not {repr(values)[:100]}.")
        return dict(enumerate(values))

    def _flags(self, value: Any, name: str) -> np.ndarray:
        n_agents = self.spec.n_agents
        if isinstance(value, bool | np.bool_):
            return np.full(n_agents, value)
        return np.broadcast_to(
            numbers_of(value, 1 if np.size(value) == 1 else n_agents, f"The flag {name}") != 0, n_agents
        )

    def _method(self, *names: str) -> Callable[[], Any] | None:
        found = (getattr(owner, name, None) for name in names for owner in (self._env, self._core))
        return next(filter(callable, found), None)

    def _is_info(self, value: Any) -> bool:
        """Whether the second of two things that `reset` returned is `info`, and not part of an observation."""
        first, last = self.spec.observation_spaces[0], self.spec.observation_spaces[-1]
        part = last if self._several else first[-1] if isinstance(first, gymnasium.spaces.Tuple) else None
        return isinstance(value, Mapping) and not (isinstance(part, Dict) and set(part) <= set(value))

    def _has_three_parts(self, result: Any) -> bool:
        """Whether it is (observations, states, masks), and not the observations of three agents."""
        shape = self.spec.observation_spaces[0].shape or ()
        return self._several and isinstance(result, tuple) and len(result) == 3 and np.ndim(result[0]) > len(shape)


def seed_by_method(env: Any, seed: int) -> None:
    """Older interfaces have `seed(n)`, though SMAC's `seed()` only reads."""
    if callable(getattr(env, "seed", None)) and inspect.signature(env.seed).parameters:
        env.seed(seed)


def _forwards(env: Any) -> bool:
    """Whether it is a modern environment whose `reset` takes any keyword."""
    return isinstance(env, gymnasium.Env) and inspect.getfullargspec(env.reset).varkw is not None


def _probe(state: Callable[[], Any]) -> int | None:
    try:
        return state_size(state())
    except NotImplementedError:
        return None


def _parts(space: Any) -> list[Any]:
    """The spaces in a list or a `Tuple`, or none."""
    parts = space if isinstance(space, list | tuple) else getattr(space, "spaces", ())
    return list(parts) if isinstance(parts, list | tuple) else []


def _infos(info: Any) -> list[Mapping[str, Any]]:
    """One `info` for the team, or one for each agent."""
    return [
        each for each in (info if isinstance(info, list | tuple | np.ndarray) else [info]) if isinstance(each, Mapping)
    ]
