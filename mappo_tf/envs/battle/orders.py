"""From SMAC's actions to orders, and what a unit does about its order in one loop."""

import numpy as np

from mappo_tf.envs.battle.collisions import review_detour
from mappo_tf.envs.battle.combat import can_heal, can_hit, heal, take_aim
from mappo_tf.envs.battle.compiled import Record, f32, njit_inline
from mappo_tf.envs.battle.geometry import square, within
from mappo_tf.envs.battle.movement import head_for
from mappo_tf.envs.battle.records import (
    ATTACK_MOVE,
    EAST,
    ENGAGE,
    FIRST_TARGET,
    IDLE,
    MOVE,
    NO_OP,
    NOBODY,
    NORTH,
    SOUTH,
    STOP,
    WEST,
)
from mappo_tf.envs.battle.targeting import has_other_healer, look_around

ARRIVED = f32(0.01)


@njit_inline
def heading(action: int) -> tuple[int, int]:
    """The direction of a move action, in x and y."""
    return (action == EAST) - (action == WEST), (action == NORTH) - (action == SOUTH)


@njit_inline
def give_order(units: np.ndarray, n_agents: int, i: int, action: int, move_amount: float) -> None:
    """Order agent i. The game refuses an impossible attack or heal, and the previous order then stays in force."""
    unit = units[i]
    if action == NO_OP:
        return
    if action == STOP:
        unit.order, unit.target = IDLE, NOBODY
    elif action < FIRST_TARGET:
        dx, dy = heading(action)
        unit.order, unit.target = MOVE, NOBODY
        unit.side = unit.hesitation = 0
        unit.goal_x, unit.goal_y = unit.x + dx * move_amount, unit.y + dy * move_amount
    else:
        j = action - FIRST_TARGET + (0 if unit.heal_rate > 0 else n_agents)
        if can_heal(unit, units[j]) or can_hit(unit, units[j]):
            former = unit.target
            unit.order, unit.target = ENGAGE, j
            review_detour(units, unit, former)


@njit_inline
def act(units: np.ndarray, terrain: Record, n_agents: int, i: int) -> bool:
    """Unit i's decision in one loop. Returns whether it has a shot to release.

    Agents do only what they were told; enemies look for targets themselves.
    """
    unit = units[i]
    former = unit.target
    lost = _drop_finished_target(units, unit)
    if unit.enemy:
        look_around(units, n_agents, i, lost)
        unit.busy -= unit.busy > 0
        if unit.busy:  # unlike a player, the enemy never cuts a backswing short
            return False
        review_detour(units, unit, former)

    unit.planted = unit.moving = shoots = False
    if unit.target != NOBODY:
        shoots = _engage(units, terrain, i)
    elif unit.order == MOVE or (unit.order == ATTACK_MOVE and not unit.wary):
        if square(unit.goal_x - unit.x) + square(unit.goal_y - unit.y) < square(ARRIVED):
            unit.order = IDLE
        else:
            head_for(terrain, unit, unit.goal_x, unit.goal_y)
    if not unit.moving:
        unit.side = unit.hesitation = 0
    return shoots


@njit_inline
def _drop_finished_target(units: np.ndarray, unit: Record) -> bool:
    """Forget a target that is dead or healed, and a begun shot at anyone but the target. Returns whether one was."""
    finished = False
    if unit.target != NOBODY:
        target = units[unit.target]
        finished = target.health <= 0 or (unit.heal_rate > 0 and not can_heal(unit, target))
    if finished:
        unit.target = NOBODY
    if unit.aimed_at != unit.target:
        unit.aimed_at = NOBODY
    return finished


@njit_inline
def _engage(units: np.ndarray, terrain: Record, i: int) -> bool:
    unit = units[i]
    target = units[unit.target]
    if not within(unit, target, unit.range + unit.range_slop if unit.aimed_at != NOBODY else unit.range):
        unit.aimed_at = NOBODY
        head_for(terrain, unit, target.x, target.y)
    elif unit.heal_rate == 0:
        unit.planted = True
        return take_aim(unit, target)
    elif not has_other_healer(units, i, unit.target):
        unit.planted = True
        heal(unit, target)
    return False
