"""Trying an environment out as the trainer will use it."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, flatdim

from mappo_tf.core.errors import UserError
from mappo_tf.envs import persistent
from mappo_tf.envs.adapters.copies import try_copies
from mappo_tf.envs.adapters.loading import EnvFactory, adapt, is_batched
from mappo_tf.envs.adapters.registered import is_registered_name
from mappo_tf.envs.adapters.state import WITHOUT_STATE
from mappo_tf.envs.base import EnvSpec, Observation, Step, VecEnv
from mappo_tf.envs.faults import CannotResume, EnvError
from mappo_tf.envs.sampling import random_actions
from mappo_tf.envs.vector.checked import CheckedVecEnv
from mappo_tf.envs.vector.subproc import SubprocVecEnv
from mappo_tf.envs.vector.sync import SyncVecEnv

STEPS = 1000
EPISODES = 5
WIDE_STATE = 10_000
"""A global state of more numbers than this is worth pointing out."""


def check_env(env: Any, /, **arguments: Any) -> EnvSpec:
    """Play a few episodes at random, and return the spaces and sizes that the trainer will see.

    `env` is an environment, its factory, or a name that `--env` would take for it; `arguments` go to the factory.
    A fault that would stop training raises a `UserError` with the fix. One that would only harm it gives a warning.
    """
    is_factory = isinstance(env, str | type) or (callable(env) and not hasattr(env, "step"))
    if arguments and not is_factory:
        raise UserError("Keyword arguments are for a factory, and this environment is already made. Leave them out.")
    if isinstance(env, str) and not (":" in env or is_registered_name(env)):
        raise UserError(f"Name the factory as package.module:factory, or as in CartPole-v1, not {env!r}.")
    try:
        if is_factory:
            findings = try_copies(EnvFactory(env, arguments))
            for note in findings.notes:
                warnings.warn(note, stacklevel=2)
            factory = EnvFactory(env, arguments, fixed_seed=findings.fixed_seed)
            with contextlib.closing(factory.build(0, range(1 if findings.share_a_simulator else 2))) as batch:
                return check_batch(batch)
        if is_batched(env):
            return check_batch(CheckedVecEnv(env, range(env.size), team_reward=False))
        return check_batch(SyncVecEnv(lambda seed: adapt(env, False, seed), 0, None, range(1)))
    except EnvError as error:
        raise UserError(str(error)) from error.__cause__


def check_batch(env: SyncVecEnv | SubprocVecEnv | CheckedVecEnv) -> EnvSpec:
    """`check_env`'s trials: that episodes end, stay within their spaces, repeat under a seed, and can be resumed."""
    if not isinstance(env, CheckedVecEnv):
        _check_state_size(env.spec)
    initial_state = env.get_persistent_state()
    steps = _play(env)
    if not any(step.done.any() for step in steps):
        _warn(f"No episode ended in {STEPS:,} random steps. Evaluation needs them to: end or truncate them.")
    _check_bounds(env.spec, Observation.join([step.observation for step in steps], np.concatenate))
    env.set_persistent_state(initial_state)
    if not _same(steps, _play(env)):
        _warn(
            "The same seed and actions gave different episodes, so runs will not repeat and --resume will start its "
            "episodes anew. Draw all randomness from the seed that reset is given. If the environment keeps something "
            f"between episodes, {persistent.ADVICE}."
        )
        return env.spec
    state = env.get_state()
    continuation = _play(env, steps[-1].observation)
    try:
        env.set_state(state)
    except CannotResume as reason:
        _warn(f"On --resume the episodes in progress will start again, since {reason}.")
        return env.spec
    if not _same(continuation, _play(env, steps[-1].observation)):
        if isinstance(env, CheckedVecEnv):
            raise UserError("After set_state the VecEnv went on differently. Save all in get_state, randomness too.")
        _warn(
            "After --resume later episodes would go differently, so the environment keeps something between them. "
            + (f"Add that to {persistent.GETTER}()." if initial_state else f"To have it saved, {persistent.ADVICE}.")
        )
    return env.spec


def _play(env: VecEnv, observation: Observation | None = None) -> list[Step]:
    """Take the same random actions every time: from a reset, or on from `observation`."""
    random = np.random.default_rng(0)
    if observation is None:
        observation = env.reset(0)
    steps: list[Step] = []
    episodes = 0
    while len(steps) < STEPS and episodes < EPISODES * env.size:
        step = env.step(random_actions(env.spec, observation.action_mask, random))
        observation = step.observation._replace(state=step.observation.state[:, :0].copy(), agent_state=None)
        steps.append(step._replace(observation=observation, final=observation))  # without states, which may be large
        episodes += len(step.episodes)
    return steps


def _same(first: Sequence[Step], second: Sequence[Step]) -> bool:
    return len(first) == len(second) and all(
        np.array_equal(one.observation.obs, other.observation.obs) and np.array_equal(one.reward, other.reward)
        for one, other in zip(first, second, strict=True)
    )


def _check_state_size(spec: EnvSpec) -> None:
    joined = sum(map(flatdim, spec.observation_spaces))
    if spec.state_size > max(WIDE_STATE, joined):
        _warn(
            f"The state has {spec.state_size:,} numbers, all of which the critic reads and every step stores. "
            f"With {WITHOUT_STATE} it reads the {joined:,} of the agents' observations instead."
        )


def _check_bounds(spec: EnvSpec, seen: Observation) -> None:
    for i, space in enumerate(spec.observation_spaces):
        if isinstance(space, Box):
            rows = seen.obs[seen.alive[:, i] & seen.acting[:, i], i, : space.low.size]
            with np.errstate(over="ignore"):
                low = space.low.ravel().astype(np.float32)
                high = space.high.ravel().astype(np.float32)
            outside = (rows < low) | (rows > high)
            if outside.any():
                _warn(f"{spec.names[i]} observed {rows[outside][0]:g}, outside its space. Widen the space's bounds.")
                return


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)
