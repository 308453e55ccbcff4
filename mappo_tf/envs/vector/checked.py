"""A user's own `VecEnv`, held to its spec."""

import dataclasses
from typing import Any

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import small_seed
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec, Observation, Step
from mappo_tf.envs.faults import CannotResume, blaming_the_env, close_quietly
from mappo_tf.envs.global_random import GlobalRandom


class CheckedVecEnv:
    """`indices` are its environments' places in the whole run. It is seeded as one, by the first of them."""

    def __init__(self, env: Any, indices: range, team_reward: bool = False, limit: int | None = None) -> None:
        """It must end its own episodes. One that outlasts `limit` is an error, where it would hang an evaluation."""
        if env.size != len(indices):
            raise UserError(f"The VecEnv has size {env.size}, but num_envs was {len(indices)}. Make that many.")
        spec: EnvSpec = env.spec
        if spec.turn_based and not spec.agent_state_size:
            raise UserError("A turn-based VecEnv needs a critic input for each agent. Give it an agent_state.")
        if not len(spec.observation_spaces) == len(spec.names) == spec.n_agents > 0:
            raise UserError("The VecEnv's spec must have one observation space and one action space for each agent.")
        self.spec = dataclasses.replace(
            spec,
            observation_spaces=tuple(
                spaces.observation_space(x, "An observation space") for x in spec.observation_spaces
            ),
            action_spaces=tuple(spaces.action_space(x, "An action space") for x in spec.action_spaces),
        )
        self.size, self._env, self._team_reward = len(indices), env, team_reward
        self._limit, self._lengths = limit, np.zeros(self.size, int)
        self._name = f"{indices.start}-{indices.stop}"
        self._start, self._globals = indices.start, GlobalRandom()

    @blaming_the_env()
    def reset(self, seed: int) -> Observation:
        seed = small_seed(seed, "batch", self._start)
        self._lengths[:] = 0
        with self._globals.seeded(seed):
            return self._checked(self._env.reset(seed), self.size, "reset's observation")

    @blaming_the_env()
    def step(self, actions: np.ndarray) -> Step:
        with self._globals:
            step = self._env.step(actions.copy())
        if not isinstance(step, Step):
            raise UserError(f"A VecEnv's step must return a mappo_tf.envs.Step, not a {type(step).__name__}.")
        team = (self.size, self.spec.n_agents)
        reward = _array(step.reward, team, np.float32, "reward")
        ends = [_array(getattr(step, name), team[:1], bool, name) for name in ("terminated", "truncated", "aborted")]
        ends[1] &= ~ends[0]
        self._lengths = np.where(np.any(ends, axis=0), 0, self._lengths + 1)
        if self._limit and self._lengths.max() >= self._limit:
            raise UserError(
                f"An episode has lasted {self._limit:,} steps, and a VecEnv cannot be cut short from outside. "
                "Have it truncate its episodes, or raise episode_limit."
            )
        finished = np.flatnonzero(ends[0] | ends[1]).tolist()
        if sorted(step.episodes) != finished or any("return" not in episode for episode in step.episodes.values()):
            raise UserError("The VecEnv's episodes must have a dict with a return for just those that have ended.")
        if not all(np.isfinite(episode["return"]) for episode in step.episodes.values()):
            raise UserError("The return of one of the VecEnv's episodes is NaN or infinity. Give finite numbers.")
        if self._team_reward:
            reward[:] = reward.mean(axis=1, keepdims=True)
        return Step(
            self._checked(step.observation, self.size, "observation"),
            reward,
            ends[0],
            ends[1],
            ends[2],
            self._checked(step.final, int(np.any(ends, axis=0).sum()), "final"),
            {b: {str(name): float(x) for name, x in step.episodes[b].items()} for b in finished},
            *(_array(flags, team, bool, "agent_terminated and agent_truncated") for flags in step.agent_ends),
        )

    @blaming_the_env()
    def get_state(self) -> State:
        with self._globals:
            return nest(self._name, {"saved": True, **nest("env", self._env.get_state())}) if self._can_save else {}

    @blaming_the_env()
    def set_state(self, state: State) -> None:
        if not self._can_save:
            raise CannotResume("the VecEnv has no get_state and set_state")
        if not (ours := unnest(self._name, state)):
            raise CannotResume("the environments were saved in other batches (see pool.processes)")
        with self._globals:
            self._env.set_state(unnest("env", ours))

    def close(self) -> None:
        close_quietly(self._env)

    @property
    def _can_save(self) -> bool:
        return hasattr(self._env, "get_state") and hasattr(self._env, "set_state")

    def _checked(self, seen: Any, size: int, subject: str) -> Observation:
        if not isinstance(seen, Observation):
            raise UserError(f"The VecEnv's {subject} must be a mappo_tf.envs.Observation, not a {type(seen).__name__}.")
        spec, team = self.spec, (size, self.spec.n_agents)
        layout: dict[str, tuple[tuple[int, ...], type]] = {
            "obs": ((*team, spec.obs_size), np.float32),
            "state": ((size, spec.state_size), np.float32),
            "action_mask": ((*team, spec.mask_size), bool),
            "alive": (team, bool),
            "acting": (team, bool),
        }
        if spec.agent_state_size:
            layout["agent_state"] = ((*team, spec.agent_state_size), np.float32)
        checked = Observation(
            **{name: _array(getattr(seen, name), *kind, f"{subject}.{name}") for name, kind in layout.items()}
        )
        if subject != "final" and not checked.action_mask.any(axis=-1).all():
            raise UserError("An agent of the VecEnv has no legal action. Allow one even to those that are not acting.")
        return checked


def _array(value: Any, shape: tuple[int, ...], dtype: type, name: str) -> np.ndarray:
    """A copy, since the environment may write over its own."""
    if np.shape(value) != shape:
        raise UserError(f"The VecEnv's {name} has shape {np.shape(value)}. By its spec it must have {shape}.")
    array: np.ndarray = np.array(value, dtype)
    if dtype is not bool and not np.isfinite(array).all():
        raise UserError(f"The VecEnv's {name} holds NaN or infinity. Give finite numbers.")
    return array
