"""How units pick their own targets. There is no plan behind them, and so no deliberate focus fire."""

import numpy as np

from mappo_tf.envs.battle.combat import can_heal, can_hit
from mappo_tf.envs.battle.compiled import Record, njit_inline
from mappo_tf.envs.battle.geometry import distance, fights_hand_to_hand, gap, within
from mappo_tf.envs.battle.records import ATTACK_MOVE, HUNT, IDLE, NOBODY, PURSUE, WALK

SCAN_PERIOD = 8
"""The loops between two of an enemy's scans for targets. Each enemy has its own phase."""
TRIGGER_PERIOD = 8
"""The loops between two runs of the trigger with which SMACv2's map orders the enemy."""
LEASH = 21
"""A chase is given up once the target is this far away."""


@njit_inline
def send_in_pursuit(units: np.ndarray, n_agents: int) -> None:
    """SMACv2's trigger: each enemy that has nothing to do is told to attack the nearest agent, at any distance.

    The game refuses that if its weapon cannot hit the agent. A healer goes towards it, and heals on the way.
    """
    for i in range(n_agents, len(units)):
        unit = units[i]
        if unit.health <= 0 or unit.order != IDLE or unit.target != NOBODY:
            continue
        nearest, least = NOBODY, np.inf
        for j in range(n_agents):
            if units[j].health > 0 and distance(unit, units[j]) < least:
                nearest, least = j, distance(unit, units[j])
        if nearest == NOBODY:
            return
        if unit.heal_rate > 0:
            unit.order, unit.goal_x, unit.goal_y = ATTACK_MOVE, units[nearest].x, units[nearest].y
        elif can_hit(unit, units[nearest]):
            unit.order, unit.target = PURSUE, nearest


@njit_inline
def look_around(units: np.ndarray, n_agents: int, i: int, lost: bool) -> None:
    """Enemy i reconsiders its target when its scan is due, when it or a friend is hit, or when it has `lost` it.

    One that runs to fight hand to hand scans twice as often. It finishes a begun shot first. In a backswing it can only
    give its target up, and chooses afresh at the end. One that was told to pursue a unit heeds no other.
    """
    unit = units[i]
    if unit.order == PURSUE:
        if not lost:
            return
        unit.order, unit.attacker = IDLE, NOBODY
    unit.scan_in -= 1
    if unit.aimed_at != NOBODY:
        return
    due = unit.scan_in <= 0
    if due:
        unit.scan_in += SCAN_PERIOD
    if unit.busy and unit.target == NOBODY:
        unit.attacker = NOBODY
        due = lost = unit.busy == 1
    charging = unit.scan_in == SCAN_PERIOD // 2 and unit.moving and unit.target != NOBODY and fights_hand_to_hand(unit)
    if due | lost | charging | (unit.attacker != NOBODY):
        if unit.heal_rate > 0:
            unit.target = _choose_patient(units, n_agents, i)
            unit.wary = _foe_in_view(units, n_agents, unit)
        else:
            choice = _choose_target(units, n_agents, i)
            unit.target = NOBODY if unit.busy > 1 and choice != unit.target else choice
        unit.attacker = NOBODY


@njit_inline
def has_other_healer(units: np.ndarray, i: int, patient: int) -> bool:
    for j in range(len(units)):
        if j != i and units[j].heal_rate > 0 and units[j].target == patient and units[j].planted:
            return True
    return False


@njit_inline
def nearest_in_range(units: np.ndarray, n_agents: int, unit: Record) -> int:
    """The target of an idle agent whose weapon fires unordered."""
    best, best_distance = NOBODY, np.inf
    first, end = (0, n_agents) if unit.enemy else (n_agents, len(units))
    for j in range(first, end):
        other = units[j]
        if within(unit, other, unit.range) & (other.health > 0) and can_hit(unit, other):
            apart = distance(_point_of_view(units, unit), other)
            if apart < best_distance:
                best, best_distance = j, apart
    return best


@njit_inline
def _point_of_view(units: np.ndarray, unit: Record) -> Record:
    """From where a unit judges which target is nearest. Beams move on from their last target."""
    return units[unit.last_target] if (unit.beam_length > 0) & (unit.last_target != NOBODY) else unit


@njit_inline
def _choose_target(units: np.ndarray, n_agents: int, i: int) -> int:
    """The most pressing unit that enemy i knows of, and the nearest among equals.

    It knows of those in view, its target and its attackers; failing those, of whoever hit a friend. An agent is
    passive, and a threat only to the unit that it attacks, unless it heals or its weapon fires unordered.
    """
    unit = units[i]
    if unit.target != NOBODY and units[unit.target].target == i and within(unit, units[unit.target], unit.range):
        return unit.target  # nothing outranks it
    view = np.inf if unit.order == HUNT else unit.scan_range
    origin = _point_of_view(units, unit)
    best, best_rank, best_gap = NOBODY, -1, np.inf
    for j in range(n_agents):
        other = units[j]
        if other.health <= 0 or not can_hit(unit, other):
            continue
        apart = gap(unit, other)
        attacks_me = (other.target == i) | (other.fires_unordered & (j == unit.attacker))
        if (apart <= view) | ((apart <= LEASH) & (attacks_me | (j == unit.target))):
            healer, in_range = other.heal_rate > 0, apart <= unit.range
            rank = (  # each criterion outweighs all those below it
                32 * (healer or can_hit(other, unit))
                + 16 * (healer | other.fires_unordered | attacks_me)
                + 8 * in_range
                + 4 * (not _flees(other, unit))
                + 2 * (in_range & (j == unit.target))
                + (attacks_me & (j == unit.attacker))
            )
            if unit.beam_length > 0:
                apart = gap(origin, other)
            if (rank > best_rank) | ((rank == best_rank) & (apart < best_gap)):
                best, best_rank, best_gap = j, rank, apart
    if best == NOBODY and unit.attacker != NOBODY:
        attacker = units[unit.attacker]
        if attacker.health > 0 and can_hit(unit, attacker):
            return unit.attacker
    return best


@njit_inline
def _flees(other: Record, unit: Record) -> bool:
    """Whether it is walking away on a move order. That is no escape from a faster foe that fights hand to hand."""
    outrun = fights_hand_to_hand(unit) & (other.movement == WALK) & (other.speed < unit.speed)
    away = other.velocity_x * (other.x - unit.x) + other.velocity_y * (other.y - unit.y) > 0
    return other.moving & (other.target == NOBODY) & away & (not outrun)


@njit_inline
def _choose_patient(units: np.ndarray, n_agents: int, i: int) -> int:
    """Healer i keeps its patient while it has energy.

    Its next patient is the friend in view with the lowest share of its health, and the nearest among equals.
    """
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


@njit_inline
def _foe_in_view(units: np.ndarray, n_agents: int, unit: Record) -> bool:
    for j in range(n_agents):  # noqa: SIM110
        if units[j].health > 0 and gap(unit, units[j]) <= unit.scan_range:
            return True
    return False
