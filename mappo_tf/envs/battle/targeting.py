"""How each enemy unit picks its own target. There is no plan behind them, and so no deliberate focus fire."""

import numpy as np

from mappo_tf.envs.battle.combat import can_heal, can_hit
from mappo_tf.envs.battle.compiled import Record, rule
from mappo_tf.envs.battle.geometry import gap
from mappo_tf.envs.battle.records import HUNT, NOBODY

SCAN_PERIOD = 8
"""The loops between an enemy's looks around, or half of them once it has a target. Each has its own phase."""
LEASH = 21
"""A chase is given up once the target is this far away."""


@rule
def look_around(units: np.ndarray, n_agents: int, i: int, urgent: bool) -> None:
    """Enemy i reconsiders its target when its scan is due, when it or a friend is hit, or if that is `urgent`."""
    unit = units[i]
    unit.scan_in -= 1
    if unit.scan_in <= 0 or unit.attacker != NOBODY or urgent:
        if unit.heal_rate > 0:
            unit.target = _choose_patient(units, n_agents, i)
            unit.wary = _foe_in_view(units, n_agents, unit)
        else:
            unit.target = _choose_target(units, n_agents, i)
        unit.attacker = NOBODY
    if unit.scan_in <= 0:
        unit.scan_in = SCAN_PERIOD if unit.target == NOBODY else 2 * SCAN_PERIOD


@rule
def has_other_healer(units: np.ndarray, i: int, patient: int) -> bool:
    for j in range(len(units)):
        if j != i and units[j].heal_rate > 0 and units[j].target == patient and units[j].planted:
            return True
    return False


@rule
def _choose_target(units: np.ndarray, n_agents: int, i: int) -> int:
    """The most pressing unit that enemy i knows of, and the nearest among equals.

    It knows of those in view, its target and its attackers; failing those, of whoever hit a friend.
    """
    unit = units[i]
    view = np.inf if unit.order == HUNT else unit.scan_range
    best, best_rank, best_gap = NOBODY, -1, np.inf
    for j in range(n_agents):
        other = units[j]
        if other.health <= 0 or not can_hit(unit, other):
            continue
        apart, attacks_me = gap(unit, other), other.target == i
        if apart <= view or (apart <= LEASH and (attacks_me or j == unit.target)):
            healer, in_range = other.heal_rate > 0, apart <= unit.range
            rank = (
                16 * (healer or can_hit(other, unit))
                + 8 * (healer or attacks_me)
                + 4 * in_range
                + 2 * (other.target != NOBODY)
                + (in_range and j == unit.target)
            )
            if rank > best_rank or (rank == best_rank and apart < best_gap):
                best, best_rank, best_gap = j, rank, apart
    if best == NOBODY and unit.attacker != NOBODY:
        attacker = units[unit.attacker]
        if attacker.health > 0 and can_hit(unit, attacker):
            return unit.attacker
    return best


@rule
def _choose_patient(units: np.ndarray, n_agents: int, i: int) -> int:
    """Healer i keeps its patient while it has energy. Its next is the worst off in view, and the nearest of those."""
    unit = units[i]
    if unit.target != NOBODY and unit.energy > 2 * unit.energy_regen:
        return unit.target
    if unit.energy < unit.min_energy:
        return NOBODY
    best, best_need = NOBODY, (1.0, np.inf)
    for j in range(n_agents, len(units)):
        other = units[j]
        if can_heal(unit, other) and gap(unit, other) <= unit.scan_range and not has_other_healer(units, i, j):
            need = (np.float64(other.health / other.max_health), np.float64(gap(unit, other)))
            if need < best_need:
                best, best_need = j, need
    return best


@rule
def _foe_in_view(units: np.ndarray, n_agents: int, unit: Record) -> bool:
    for j in range(n_agents):  # noqa: SIM110
        if units[j].health > 0 and gap(unit, units[j]) <= unit.scan_range:
            return True
    return False
