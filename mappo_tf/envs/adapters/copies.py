"""Trying two copies of a user's environment side by side, before a run makes its own.

A batch is of use only if its copies leave each other alone and play different episodes. Neither fault raises an error,
so both are looked for in what the copies return. A constructor may be slow, so more copies are made only if needed.
"""

import contextlib
import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.envs.adapters import traces
from mappo_tf.envs.adapters.factory import find_factory
from mappo_tf.envs.adapters.loading import EnvFactory
from mappo_tf.envs.adapters.seeds import FixedSeed, HardCodedSeed, generators_in, seed_arguments
from mappo_tf.envs.adapters.traces import FAULTS, Trace, same
from mappo_tf.envs.base import VecEnv
from mappo_tf.envs.faults import Crash, EnvError, blaming_the_env
from mappo_tf.envs.vector.checked import CheckedVecEnv
from mappo_tf.envs.vector.worker import WorkerProcess
from mappo_tf.envs.wrappers import layers

LAG = 2
"""The rows by which one copy is behind the other, so that its resets fall within the other's episodes."""
SAME_EPISODES = "--env-same-episodes"


class Findings(NamedTuple):
    """What a trial found. By default, nothing is amiss."""

    share_a_simulator: bool = False
    is_batch: bool = False
    """Whether one call of the factory makes a whole batch. The trial then compares two batches."""
    fixed_seed: FixedSeed | None = None
    """The seed that makes all copies play the same episodes, and so must differ between them."""
    notes: tuple[str, ...] = ()
    """Warnings for the user."""


@dataclass
class Trial:
    """The traces of two copies that were made with the same arguments."""

    user_env: Any
    is_batch: bool
    alone: Trace
    """The first copy's trace, before the second was made."""
    side_by_side: Trace = field(default_factory=list)
    """The second copy's trace under the same seeds, while the first played beside it."""
    under_other_seeds: Trace = field(default_factory=list)
    """The first copy's trace during that time, under other seeds."""
    follows_seed: bool = False
    """Whether the seed that `reset` is given evidently decides the episode."""
    interfere: bool = False
    """Whether the copies disturb each other in a way that the traces may miss: in episodes' lengths, or on closing."""


_cache: dict[tuple[str, Any], Findings] = {}


def findings_of(factory: EnvFactory, worker_timeout: float | None = None) -> Findings:
    """`try_copies`, cached for each factory.

    With a timeout in seconds it runs in a worker process, so this process does not import the factory.
    """
    try:
        with blaming_the_env():
            key = repr(factory), Path.cwd() if worker_timeout else _identity(factory)
        if key not in _cache:
            _cache[key] = _try_in_worker(factory, worker_timeout) if worker_timeout else try_copies(factory)
    except FAULTS:
        return Findings()
    return _cache[key]


def try_copies(factory: EnvFactory) -> Findings:
    """Find out whether the factory's environments share a simulator, and whether a fixed seed makes them alike."""
    notes = []
    fixed_seed = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the run's own copies will give them
        trial = _play_two(factory)
        repeats = same(trial.alone, trial.side_by_side)
        is_shared = trial.interfere or (not repeats and _was_disturbed(factory, trial))
        if is_shared:
            notes.append(
                "Copies of this environment disturb each other, as they do when they share one simulator, "
                f"so each {'batch' if trial.is_batch else 'copy'} runs in a process of its own."
            )
        if (repeats or is_shared) and not (trial.follows_seed or factory.same_episodes):
            fixed_seed, note = _find_fixed_seed(factory, trial)
            if note:
                notes.append(note)
    return Findings(is_shared, trial.is_batch, fixed_seed, tuple(notes))


def _play_two(factory: EnvFactory) -> Trial:
    with contextlib.ExitStack() as first_stack:
        first = first_stack.enter_context(contextlib.closing(factory.build(0, range(1))))
        alone = list(traces.timed(traces.rows(first)))
        trial = Trial(first.first_user_env, isinstance(first, CheckedVecEnv), alone)
        with contextlib.suppress(*FAULTS), contextlib.closing(factory.build(0, range(1))) as second:
            trial.side_by_side, trial.under_other_seeds = _step_in_turn(second, first, len(alone))
            if not same(alone, trial.side_by_side):
                trial.interfere = _share_a_step_counter(second, first) or _is_broken_by(first_stack.close, second)
                return trial
            if not same(alone, trial.under_other_seeds):
                trial.follows_seed = same(alone, list(itertools.islice(traces.rows(first), len(alone))))
            if len(alone) < traces.ROWS:
                trial.interfere = _is_broken_by(first_stack.close, second)
    return trial


def _step_in_turn(leader: VecEnv, follower: VecEnv, length: int) -> tuple[Trace, Trace]:
    """The traces of both. The follower has other seeds, and is `LAG` rows behind."""
    led: Trace = []
    followed: Trace = []
    following = itertools.islice(traces.rows(follower, first_seed=traces.RESETS), length)
    for row in itertools.islice(traces.rows(leader), length):
        led.append(row)
        if len(led) >= LAG:
            followed += itertools.islice(following, 1)
    return led, [*followed, *following]


def _was_disturbed(factory: EnvFactory, trial: Trial) -> bool:
    """Whether the second copy's trace differs from the first's because they played side by side.

    To find out, a third copy plays alone. If that does not repeat the first's trace either, the comparison uses only
    the columns that do repeat and that change often, such as a step counter.
    """
    alone, side_by_side = trial.alone, trial.side_by_side
    again = traces.of_new_copy(factory, 0, len(alone))
    if len(side_by_side) < len(alone):
        return len(again) in (0, len(alone))  # some simulators cannot be started twice even one after the other
    if len(again) < len(alone) or len({row.size for row in (*alone, *side_by_side, *again)}) > 1:
        return False
    expected, seen, repeated = np.array(alone), np.array(side_by_side), np.array(again)
    repeats = (expected == repeated).all(axis=0)
    if repeats.all():
        return True
    changes_often = (np.diff(expected, axis=0) != 0).sum(axis=0) >= 4  # a rare event may repeat by chance
    return bool((expected != seen)[:, repeats & changes_often].any())


def _share_a_step_counter(one: VecEnv, other: VecEnv) -> bool:
    """Whether episodes that always last equally long no longer do so while another copy steps."""
    ends = (t for t, step in enumerate(traces.timed(traces.steps(one, one.reset(0))), 1) if step.done[0])
    lengths = np.diff([0, *itertools.islice(ends, 6)])
    if len(lengths) < 3 or len(set(lengths)) > 1:
        return False
    together = zip(traces.steps(one, one.reset(0)), traces.steps(other, other.reset(0)), strict=True)
    has_ended = [bool(step.done[0]) for step, _ in itertools.islice(together, lengths[0])]
    return any(has_ended[:-1]) or not has_ended[-1]


def _is_broken_by(close_other: Callable[[], None], env: VecEnv) -> bool:
    """Whether an episode fails once another copy has been closed, and with it the simulator."""
    steps = traces.steps(env, env.reset(0))
    next(steps)
    close_other()
    try:
        next(steps)
    except EnvError as error:
        return "pygame" not in str(error)  # closing one copy quits pygame for all, but they are independent
    return False


def _find_fixed_seed(factory: EnvFactory, trial: Trial) -> tuple[FixedSeed | None, str | None]:
    """If a run's copies would all play the same episodes, the seed to vary so that they do not, and a warning."""
    trace = trial.alone
    arguments = seed_arguments(find_factory(factory.factory), factory.arguments, type(layers(trial.user_env)[-1]))
    has_no_randomness = not arguments and same(trace, trial.under_other_seeds)
    if has_no_randomness or not same(trace, traces.of_new_copy(factory, 1, len(trace))):
        return None, None
    if arguments and len(trace) < traces.ROWS:  # a run's seeds must not depend on how fast this machine is
        trace = traces.of_new_copy(factory, 0, traces.ROWS)
        if not same(trace, traces.of_new_copy(factory, 1, traces.ROWS)):
            return None, None
    seeds: list[FixedSeed] = list(arguments)
    if generators_in(trial.user_env):
        seeds.append(HardCodedSeed())
    for seed in seeds:
        reseeded = traces.of_new_copy(replace(factory, fixed_seed=seed), 0, len(trace))
        if len(reseeded) == len(trace) and not same(trace, reseeded):
            return seed, (
                f"With {seed} all copies would play the same episodes, so each gets a seed derived from it. "
                f"If they are meant to, as when it picks the one level to solve, add {SAME_EPISODES}."
            )
    if traces.count_changes(trace) > 2:  # a curriculum's move to its next level makes one or two
        return None, (
            "All copies of this environment play the same sequence of episodes, and evaluation repeats it. Draw any "
            f"randomness from the seed that reset is given. If the sequence is a fixed schedule, add {SAME_EPISODES}."
        )
    return None, None


def _identity(factory: EnvFactory) -> Any:
    """The function itself, which tells a factory from an earlier one of the same name, as in a notebook."""
    function = find_factory(factory.factory)
    return getattr(function, "func", function)


def _try_in_worker(factory: EnvFactory, seconds: float) -> Findings:
    worker = WorkerProcess(quiet=True)
    try:
        worker.send("run", try_copies, factory)
        return worker.receive(seconds)
    except Crash:  # this result is cached too, since another trial could hang as long again
        return Findings()
    finally:
        worker.end()
