"""A user's own `VecEnv`, checked against its spec."""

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
from mappo_tf.envs.persistent import PersistentState
from mappo_tf.envs.wrappers import call_method


class CheckedVecEnv:
    """Wraps a user's `VecEnv`. It checks and copies every array, and gives it private global generators.

    `indices` are its environments' indices in the whole run. The batch has one seed, derived from the first index.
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
        self._env = self.first_user_env = env
        self._team_reward = team_reward
        self._limit = limit
        self._lengths = np.zeros(self.size, int)
        self._name = f"{indices.start}-{indices.stop}"
        self._start = indices.start
        self._globals = GlobalRandom()
        self._persistent = PersistentState(env)
        self._seed = 0
        self._steps = 0

    def reset(self, seed: int) -> Observation:
        self._seed = small_seed(seed, "batch", self._start)
        self._steps = 0
        self._lengths[:] = 0
        with self._globals.seeded(self._seed), blaming_the_env(self._place):
            return self._checked(self._env.reset(self._seed), self.size, "reset's observation")

    def step(self, actions: np.ndarray) -> Step:
        self._steps += 1
        with blaming_the_env(self._place):
            return self._step(actions)

    def _step(self, actions: np.ndarray) -> Step:
        with self._globals:
            step = self._env.step(actions.copy())
        if not isinstance(step, Step):
            raise UserError(f"A VecEnv's step must return a mappo_tf.envs.Step, not a {type(step).__name__}.")
        team = (self.size, self.spec.n_agents)
        reward = _array(step.reward, team, np.float32, "reward")
        self._check_finite(reward, "reward")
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
    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of the user's `VecEnv`. That is one object, so the list has one result."""
        with self._globals:
            return [call_method(self._env, name, args, kwargs)]

    @blaming_the_env()
    def get_persistent_state(self) -> State:
        """What it keeps between episodes. That is empty if it has no `get_persistent_state`."""
        return nest(f"{self._start}/persistent", self._persistent.get_state())

    @blaming_the_env()
    def set_persistent_state(self, state: State) -> None:
        """Restore from `get_persistent_state` or `get_state`. A batch that is not in `state` gets the first batch's."""
        self._persistent.set_state(unnest(f"{self._start}/persistent", state) or unnest("0/persistent", state))

    @blaming_the_env()
    def get_state(self) -> State:
        state = self.get_persistent_state()
        if not self._can_save:
            return state
        with self._globals:
            env_state = self._env.get_state()
        return state | nest(self._name, {"saved": True, "place": [self._seed, self._steps], **nest("env", env_state)})

    @blaming_the_env()
    def set_state(self, state: State) -> None:
        self.set_persistent_state(state)
        if not self._can_save:
            raise CannotResume("the VecEnv has no get_state and set_state")
        batch_state = unnest(self._name, state)
        if not batch_state:
            raise CannotResume("the environments were saved in other batches (see pool.processes)")
        self._seed, self._steps = batch_state.get("place", (self._seed, 0))
        with self._globals:
            self._env.set_state(unnest("env", batch_state))

    def close(self) -> None:
        close_quietly(self._env)

    @property
    def _can_save(self) -> bool:
        return hasattr(self._env, "get_state") and hasattr(self._env, "set_state")

    def _place(self) -> str:
        """The step and seed, for an error message. The seeds of the batch's own episodes are not known here."""
        reset = f"the VecEnv's reset with seed {self._seed}"
        return f"step {self._steps:,} after {reset}" if self._steps else reset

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
        for name in arrays.keys() & {"obs", "state", "agent_state"}:
            self._check_finite(arrays[name], f"{subject}.{name}", by_agent=name != "state")
        checked = Observation(**arrays)
        can_act = checked.action_mask.any(axis=-1)
        if subject != "final" and not can_act.all():
            b, agent = np.argwhere(~can_act)[0]
            raise UserError(
                f"{spec.names[agent]} has no legal action in row {b} of the VecEnv. "
                "Allow one even to those that are not acting."
            )
        return checked

    def _check_finite(self, array: np.ndarray, name: str, by_agent: bool = True) -> None:
        if not np.isfinite(array).all():
            b, column, *_ = np.argwhere(~np.isfinite(array))[0]
            subject = f"{name} of {self.spec.names[column]}" if by_agent else name
            raise UserError(f"The VecEnv's {subject} holds NaN or infinity in row {b}. Give finite numbers.")


def _array(value: Any, shape: tuple[int, ...], dtype: type, name: str) -> np.ndarray:
    """A checked copy. It is copied because the environment may write over its own array."""
    if np.shape(value) != shape:
        raise UserError(f"The VecEnv's {name} has shape {np.shape(value)}. By its spec it must have {shape}.")
    return np.array(value, dtype)
