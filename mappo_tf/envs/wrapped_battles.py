"""Whether the layers for units still fit a simulator that a user has wrapped.

Equal sizes prove nothing: a wrapper may shuffle an observation, rescale it, or give the actions other meanings. So one
episode is played through the wrapper, and compared with what the simulator inside it shows and does.
"""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Discrete

from mappo_tf.envs.base import EnvSpec, VecEnv
from mappo_tf.envs.units import Block, UnitLayout
from mappo_tf.envs.wrappers import held_objects

if TYPE_CHECKING:
    from mappo_tf.envs.battle.vec_env import BattleVecEnv

MOST_STEPS = 200


def with_unit_layout(env: VecEnv, make_spare: Callable[[], VecEnv]) -> EnvSpec:
    """The spec of a user's `env`, with as much of the simulator's unit layout as is still true through its wrappers.

    `make_spare` makes a batch of one for the trial, so that `env` is left as it is.
    """
    if _simulator_in(env) is None:
        return env.spec
    with contextlib.closing(make_spare()) as spare:
        battles = _simulator_in(spare)
        layout = _surviving_layout(spare, battles) if battles and _has_same_team(spare, battles) else None
    return dataclasses.replace(env.spec, units=layout)


def _simulator_in(env: object) -> "BattleVecEnv | None":
    """The nearest simulator among the objects that `env` holds, or None."""
    module = sys.modules.get("mappo_tf.envs.battle.vec_env")  # not loaded here: numba takes a while
    if module is None:
        return None
    return next((each for each in held_objects(env) if isinstance(each, module.BattleVecEnv)), None)


def _has_same_team(env: VecEnv, battles: "BattleVecEnv") -> bool:
    actions = env.spec.action_spaces
    return (
        battles.size == 1
        and not env.spec.turn_based
        and len(actions) == battles.spec.n_agents
        and all(isinstance(space, Discrete) and space.n == battles.spec.mask_size for space in actions)
    )


def _surviving_layout(env: VecEnv, battles: "BattleVecEnv") -> UnitLayout | None:
    """The layout, or None if the wrappers change the units' columns or the attacks. Other columns may differ."""
    layout = battles.spec.units
    assert layout is not None
    healer_flags = [Block(condition.column, 1, 1) for condition in layout.conditions.values()]
    random = np.random.default_rng(0)
    seen = env.reset(0)
    for _ in range(MOST_STEPS):
        true = battles.observe()
        if not _same_columns(seen.obs, true.obs, [*layout.in_obs, *healer_flags]):
            return None
        if not _same_columns(seen.state, true.state, layout.in_state):
            layout = layout._replace(in_state=())
        # Units that are out of sight or out of range would hide any change, so the team is led into the fight.
        scores = random.random(seen.action_mask.shape) + seen.action_mask * _action_preferences(battles)
        actions = scores.argmax(axis=-1)
        step = env.step(actions.astype(np.int32))
        if step.done[0]:
            break
        taken = battles.simulator.units["last_action"][:, : env.spec.n_agents]
        if (taken != actions)[taken >= layout.first_target].any():
            return None
        seen = step.observation
    return layout


def _action_preferences(battles: "BattleVecEnv") -> np.ndarray:
    """`[A]` scores of at least 1: highest for attacks, and then for the move that leads most directly to the enemy."""
    from mappo_tf.envs.battle.records import EAST, FIRST_TARGET, NORTH, SOUTH, WEST

    units = battles.simulator.units[0]
    dx, dy = (units[axis][units["enemy"]].mean() - units[axis][~units["enemy"]].mean() for axis in "xy")
    preferences = np.ones(battles.spec.mask_size)
    progress = {EAST: dx, WEST: -dx, NORTH: dy, SOUTH: -dy}
    preferences[max(progress, key=lambda move: progress[move])] = 1.5
    preferences[FIRST_TARGET:] = 2
    return preferences


def _same_columns(seen: np.ndarray, true: np.ndarray, blocks: Iterable[Block]) -> bool:
    return all(np.array_equal(seen[..., x.start : x.end], true[..., x.start : x.end]) for x in blocks)
