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
    """Wraps a user's `VecEnv`. It checks and copies every array, and keeps the global random generators apart.

    `indices` are its environments' places in the whole run. It is seeded as one, by the first of them.
    """

    def __init__(self, env: Any, indices: range, team_reward: bool = False, limit: int | None = None) -> None:
        """`env` must end its own episodes. One that outlasts `limit` is an error, since it could hang an evaluation."""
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
        self.size = len(indices)
        self._env = env
        self._team_reward = team_reward
        self._limit = limit
        self._lengths = np.zeros(self.size, int)
        self._name = f"{indices.start}-{indices.stop}"
        self._start = indices.start
        self._globals = GlobalRandom()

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
        terminated = _array(step.terminated, (self.size,), bool, "terminated")
        truncated = _array(step.truncated, (self.size,), bool, "truncated") & ~terminated
        aborted = _array(step.aborted, (self.size,), bool, "aborted")
        done = terminated | truncated | aborted
        self._lengths = np.where(done, 0, self._lengths + 1)
        if self._limit and self._lengths.max() >= self._limit:
            raise UserError(
                f"An episode has lasted {self._limit:,} steps, and a VecEnv cannot be cut short from outside. "
                "Have it truncate its episodes, or raise episode_limit."
            )
        finished = np.flatnonzero(terminated | truncated).tolist()
        if sorted(step.episodes) != finished or any("return" not in episode for episode in step.episodes.values()):
            raise UserError("The VecEnv's episodes must have a dict with a return for just those that have ended.")
        if not all(np.isfinite(episode["return"]) for episode in step.episodes.values()):
            raise UserError("The return of one of the VecEnv's episodes is NaN or infinity. Give finite numbers.")
        if self._team_reward:
            reward[:] = reward.mean(axis=1, keepdims=True)
        agent_terminated, agent_truncated = step.agent_ends
        return Step(
            observation=self._checked(step.observation, self.size, "observation"),
            reward=reward,
            terminated=terminated,
            truncated=truncated,
            aborted=aborted,
            final=self._checked(step.final, int(done.sum()), "final"),
            episodes={b: {str(name): float(x) for name, x in step.episodes[b].items()} for b in finished},
            agent_terminated=_array(agent_terminated, team, bool, "agent_terminated"),
            agent_truncated=_array(agent_truncated, team, bool, "agent_truncated"),
        )

    @blaming_the_env()
    def get_state(self) -> State:
        if not self._can_save:
            return {}
        with self._globals:
            env_state = self._env.get_state()
        return nest(self._name, {"saved": True, **nest("env", env_state)})

    @blaming_the_env()
    def set_state(self, state: State) -> None:
        if not self._can_save:
            raise CannotResume("the VecEnv has no get_state and set_state")
        batch_state = unnest(self._name, state)
        if not batch_state:
            raise CannotResume("the environments were saved in other batches (see pool.processes)")
        with self._globals:
            self._env.set_state(unnest("env", batch_state))

    def close(self) -> None:
        close_quietly(self._env)

    @property
    def _can_save(self) -> bool:
        return hasattr(self._env, "get_state") and hasattr(self._env, "set_state")

    def _checked(self, observation: Any, size: int, subject: str) -> Observation:
        """A copy of an observation of `size` environments, or a `UserError` if it does not fit the spec."""
        if not isinstance(observation, Observation):
            kind = type(observation).__name__
            raise UserError(f"The VecEnv's {subject} must be a mappo_tf.envs.Observation, not a {kind}.")
        spec = self.spec
        team = (size, self.spec.n_agents)
        layout: dict[str, tuple[tuple[int, ...], type]] = {
            "obs": ((*team, spec.obs_size), np.float32),
            "state": ((size, spec.state_size), np.float32),
            "action_mask": ((*team, spec.mask_size), bool),
            "alive": (team, bool),
            "acting": (team, bool),
        }
        if spec.agent_state_size:
            layout["agent_state"] = ((*team, spec.agent_state_size), np.float32)
        arrays = {
            name: _array(getattr(observation, name), shape, dtype, f"{subject}.{name}")
            for name, (shape, dtype) in layout.items()
        }
        checked = Observation(**arrays)
        if subject != "final" and not checked.action_mask.any(axis=-1).all():
            raise UserError("An agent of the VecEnv has no legal action. Allow one even to those that are not acting.")
        return checked


def _array(value: Any, shape: tuple[int, ...], dtype: type, name: str) -> np.ndarray:
    """A checked copy. It is copied because the environment may write over its own array."""
    if np.shape(value) != shape:
        raise UserError(f"The VecEnv's {name} has shape {np.shape(value)}. By its spec it must have {shape}.")
    array: np.ndarray = np.array(value, dtype)
    if dtype is not bool and not np.isfinite(array).all():
        raise UserError(f"The VecEnv's {name} holds NaN or infinity. Give finite numbers.")
    return array
