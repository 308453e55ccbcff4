"""Short records of what one copy of an environment returns under random actions, for comparing it with another."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.adapters.loading import EnvFactory
from mappo_tf.envs.base import Observation, Step, VecEnv
from mappo_tf.envs.faults import Crash, EnvError
from mappo_tf.envs.sampling import random_actions

RESETS = 8
ROWS_PER_RESET = 16
ROWS = RESETS * ROWS_PER_RESET
"""The length of a whole trace."""
FEWEST_ROWS = 4
SECONDS = 0.15
"""A slow environment's first trace stops after this long, and the others are as long as that one."""
MOST_COLUMNS = 2000

FAULTS = (UserError, EnvError, Crash)
"""These errors only end a trace. The run's own environments will raise them again, and report them."""

Item = TypeVar("Item")
Trace = list[np.ndarray]
"""A row for each reset and each step."""


def rows(env: VecEnv, first_seed: int = 0) -> Iterator[np.ndarray]:
    """Play the start of several episodes, each with its own seed and all with the same actions."""
    with contextlib.suppress(*FAULTS):
        for seed in range(first_seed, first_seed + RESETS):
            observation = env.reset(seed)
            yield _row(observation, np.zeros(env.spec.n_agents), done=False)
            for step in itertools.islice(steps(env, observation), ROWS_PER_RESET - 1):
                yield _row(step.observation, step.reward, done=bool(step.done[0]))


def steps(env: VecEnv, observation: Observation) -> Iterator[Step]:
    """Play on from `observation`, with the same random actions every time."""
    random = np.random.default_rng(0)
    while True:
        step = env.step(random_actions(env.spec, observation.action_mask, random))
        observation = step.observation
        yield step


def timed(items: Iterator[Item]) -> Iterator[Item]:
    """The first `FEWEST_ROWS` items, and then as many more as come within `SECONDS`."""
    yield from itertools.islice(items, FEWEST_ROWS)
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline and (item := next(items, None)) is not None:
        yield item


def of_new_copy(factory: EnvFactory, index: int, length: int) -> Trace:
    """The trace of the copy with this index in a run, when no other is open."""
    with contextlib.suppress(*FAULTS), contextlib.closing(factory.build(0, range(index, index + 1))) as env:
        return list(itertools.islice(rows(env), length))
    return []


def same(one: Trace, other: Trace) -> bool:
    return len(one) == len(other) and all(map(np.array_equal, one, other))


def count_changes(trace: Trace) -> int:
    """How many of its episodes differ from the one before."""
    starts = range(0, len(trace) - ROWS_PER_RESET + 1, ROWS_PER_RESET)
    episodes = [trace[start : start + ROWS_PER_RESET] for start in starts]
    return sum(not same(*pair) for pair in itertools.pairwise(episodes))


def _row(observation: Observation, reward: np.ndarray, done: bool) -> np.ndarray:
    """One row of a trace. A large observation, such as a picture, is reduced to evenly spaced numbers and its sum."""
    seen = np.concatenate([observation.obs.ravel(), observation.state.ravel(), observation.action_mask.ravel()])
    return np.concatenate([seen[:: 1 + seen.size // MOST_COLUMNS], reward.ravel(), [seen.sum(dtype=float), done]])
