"""From SMAC's actions to orders, and what a unit does about its order in one loop."""

import numpy as np

from mappo_tf.envs.battle.combat import attack, can_heal, can_hit, heal
from mappo_tf.envs.battle.compiled import Record, rule
from mappo_tf.envs.battle.geometry import gap, length
from mappo_tf.envs.battle.movement import halt, walk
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
from mappo_tf.envs.battle.targeting import choose_patient, choose_target, has_other_healer

ARRIVED = 0.01


@rule
def heading(action: int) -> tuple[int, int]:
    return (action == EAST) - (action == WEST), (action == NORTH) - (action == SOUTH)


@rule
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
        unit.goal_x, unit.goal_y = unit.x + dx * move_amount, unit.y + dy * move_amount
    else:
        j = action - FIRST_TARGET + (0 if unit.heal_rate > 0 else n_agents)
        if can_heal(unit, units[j]) or can_hit(unit, units[j]):
            unit.order, unit.target = ENGAGE, j


@rule
def act(
    battle: Record, units: np.ndarray, hits: np.ndarray, terrain: Record, n_agents: int, i: int, near: np.ndarray
) -> None:
    """One loop in the life of unit i. Agents do only what they were told; enemies look for targets themselves."""
    unit = units[i]
    _update_target(units, n_agents, i)
    unit.planted = unit.moving = False
    if unit.target != NOBODY:
        target = units[unit.target]
        if gap(unit, target) > unit.range + (unit.range_slop if unit.aimed_at != NOBODY else 0):
            unit.aimed_at = NOBODY
            walk(battle, units, terrain, i, target.x, target.y, near)
        elif unit.heal_rate == 0:
            unit.planted = True
            attack(battle, units, hits, i)
        elif not has_other_healer(units, i, unit.target):
            unit.planted = True
            heal(unit, target)
    elif unit.order == MOVE or unit.order == ATTACK_MOVE:  # noqa: SIM109
        walk(battle, units, terrain, i, unit.goal_x, unit.goal_y, near)
        if length(unit.goal_x - unit.x, unit.goal_y - unit.y) < ARRIVED:
            unit.order = IDLE
    if not unit.moving:
        halt(terrain, unit)


@rule
def _update_target(units: np.ndarray, n_agents: int, i: int) -> None:
    unit = units[i]
    if unit.target != NOBODY:
        target = units[unit.target]
        if target.health <= 0 or (unit.heal_rate > 0 and not can_heal(unit, target)):
            unit.target = NOBODY
    if unit.aimed_at != unit.target:
        unit.aimed_at = NOBODY
    if unit.enemy and unit.aimed_at == NOBODY:
        unit.target = choose_patient(units, n_agents, i) if unit.heal_rate > 0 else choose_target(units, n_agents, i)
        unit.attacker = NOBODY
