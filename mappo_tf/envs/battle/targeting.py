"""How each enemy unit picks its own target. There is no plan behind them, and so no deliberate focus fire."""

import numpy as np

from mappo_tf.envs.battle.combat import can_heal, can_hit
from mappo_tf.envs.battle.compiled import Record, rule
from mappo_tf.envs.battle.geometry import gap
from mappo_tf.envs.battle.records import HUNT, NOBODY

LEASH = 21
"""A chase is given up once the target is this far away."""


@rule
def choose_target(units: np.ndarray, n_agents: int, i: int) -> int:
    """Whom enemy i should fight: the most pressing unit in view; among equals its present target, or the nearest.

    With nobody in view it goes on with its chase, or goes after whoever hit it or a friend nearby.
    """
    unit = units[i]
    view = np.inf if unit.order == HUNT else unit.scan_range
    best, best_rank, best_gap = NOBODY, -1, np.inf
    for j in range(n_agents):
        other = units[j]
        if other.health <= 0 or not can_hit(unit, other):
            continue
        apart = gap(unit, other)
        if apart <= view:
            in_range = apart <= unit.range
            rank = 8 * _is_threat(other, unit) + in_range * (4 + 2 * (other.target == i) + (j == unit.target))
            if rank > best_rank or (rank == best_rank and apart < best_gap):
                best, best_rank, best_gap = j, rank, apart
    if best != NOBODY:
        return best
    for j in (unit.target, unit.attacker):
        if j != NOBODY and units[j].health > 0 and can_hit(unit, units[j]) and gap(unit, units[j]) <= LEASH:
            return j
    return NOBODY


@rule
def choose_patient(units: np.ndarray, n_agents: int, i: int) -> int:
    """Whom enemy healer i should heal: its patient until that is whole, then the worst off in view."""
    unit = units[i]
    if unit.target != NOBODY and can_heal(unit, units[unit.target]) and unit.energy > unit.energy_regen:
        return unit.target
    if unit.energy < unit.min_energy:
        return NOBODY
    best, best_fraction, best_gap = NOBODY, 1.0, np.inf
    for j in range(n_agents, len(units)):
        other = units[j]
        if can_heal(unit, other) and not has_other_healer(units, i, j):
            fraction, apart = other.health / other.max_health, gap(unit, other)
            if apart <= unit.scan_range and (fraction < best_fraction or (fraction == best_fraction and apart < best_gap)):
                best, best_fraction, best_gap = j, fraction, apart
    return best


@rule
def has_other_healer(units: np.ndarray, i: int, patient: int) -> bool:
    for j in range(len(units)):  # noqa: SIM110 (numba compiles no generator expressions)
        if j != i and units[j].heal_rate > 0 and units[j].target == patient and units[j].planted:
            return True
    return False


@rule
def _is_threat(other: Record, unit: Record) -> bool:
    return can_hit(other, unit) or (other.heal_rate > 0 and other.planted)
