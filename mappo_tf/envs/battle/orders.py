"""From SMAC's actions to orders, and what a unit does about its order in one loop."""

import numpy as np

from mappo_tf.envs.battle.combat import can_heal, can_hit, heal, take_aim
from mappo_tf.envs.battle.compiled import Record, f32, njit_inline
from mappo_tf.envs.battle.geometry import fights_hand_to_hand, square, within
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
from mappo_tf.envs.battle.targeting import has_other_healer, look_around, nearest_in_range

ARRIVED = f32(0.01)


@njit_inline
def heading(action: int) -> tuple[int, int]:
    """The direction of a move action, in x and y."""
    return (action == EAST) - (action == WEST), (action == NORTH) - (action == SOUTH)


@njit_inline
def give_order(units: np.ndarray, n_agents: int, i: int, action: int, move_amount: float) -> None:
    """Order unit i. The game refuses an impossible attack or heal, and the previous order then stays in force."""
    unit = units[i]
    if action == NO_OP:
        return
    if action == STOP:
        if unit.order != IDLE:  # what an idle unit fires at is its weapon's choice
            unit.order, unit.target = IDLE, NOBODY
    elif action < FIRST_TARGET:
        dx, dy = heading(action)
        unit.order, unit.target = MOVE, NOBODY
        unit.side = unit.hesitation = 0
        unit.goal_x, unit.goal_y = unit.x + dx * move_amount, unit.y + dy * move_amount
    else:
        is_healer = unit.heal_rate > 0
        targets_enemy_side = unit.enemy == is_healer  # an agent that attacks, or an enemy that heals
        j = action - FIRST_TARGET + (n_agents if targets_enemy_side else 0)
        if can_heal(unit, units[j]) or can_hit(unit, units[j]):
            if j != unit.target:  # a move lets the beams finish their sweep, but another target does not
                unit.sweep = 0
            _review_detour(unit, unit.target, j)
            unit.order, unit.target = ENGAGE, j


@njit_inline
def act(units: np.ndarray, terrain: Record, n_agents: int, i: int) -> bool:
    """Unit i's decision in one loop. Returns whether it has a shot to release.

    The built-in AI looks for targets itself. Other units do what they were told, unless their weapon fires unordered.
    """
    unit = units[i]
    former = unit.target
    lost = _drop_finished_target(units, unit)
    if unit.built_in_ai:
        look_around(units, n_agents, i, lost)
        if unit.busy > 0:
            unit.busy -= 1
        if unit.busy:  # unlike a player, the enemy never cuts a backswing short
            return False
        _review_detour(unit, former, unit.target)
    elif unit.fires_unordered:
        _watch_while_idle(units, n_agents, unit)

    was_moving = unit.moving
    unit.planted = unit.moving = shoots = False
    if unit.target != NOBODY:
        shoots = _engage(units, terrain, i, was_moving)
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
    """Drop a target that is dead or healed, and return whether it was. Also cancel a begun shot at any other unit."""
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
def _review_detour(unit: Record, former: int, target: int) -> None:
    """A unit that changes from one target to another chooses its way afresh.

    A melee unit of the built-in AI keeps its way. Its nearest foe keeps changing as it passes along a line of foes,
    so it would otherwise never get round that line.
    """
    has_changed = target != former and target != NOBODY and former != NOBODY
    if has_changed and not (unit.built_in_ai and fights_hand_to_hand(unit)):
        unit.side = 0


@njit_inline
def _watch_while_idle(units: np.ndarray, n_agents: int, unit: Record) -> None:
    """An agent that has no order, or has carried it out, fires at what is in range. It never gives chase."""
    if unit.order == ENGAGE and unit.target == NOBODY:
        unit.order = IDLE
    if unit.order == IDLE and (unit.target == NOBODY or not within(unit, units[unit.target], unit.range)):
        unit.target, unit.aimed_at = nearest_in_range(units, n_agents, unit), NOBODY


@njit_inline
def _is_walking(unit: Record) -> bool:
    """This reads the last loop's velocity, since `moving` changes while the units decide in turn."""
    return (unit.velocity_x != 0) | (unit.velocity_y != 0)


@njit_inline
def _engage(units: np.ndarray, terrain: Record, i: int, was_moving: bool) -> bool:
    """Approach the target, or in range attack or heal it. Returns whether unit i has a shot to release."""
    unit = units[i]
    target = units[unit.target]
    reach = unit.range
    if unit.aimed_at != NOBODY:
        reach += unit.range_slop
    elif target.open_underside > 0 and was_moving and fights_hand_to_hand(unit) and _is_walking(target):
        reach -= target.open_underside
    if not within(unit, target, reach):
        unit.aimed_at = NOBODY
        head_for(terrain, unit, target.x, target.y)
    elif unit.heal_rate == 0:
        unit.planted = True
        return take_aim(unit, target)
    elif not has_other_healer(units, i, unit.target):
        unit.planted = True
        heal(unit, target)
    return False
