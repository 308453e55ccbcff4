"""Weapons, damage, healing and regeneration."""

import numpy as np

from mappo_tf.envs.battle.compiled import Record, f32, njit_inline, random
from mappo_tf.envs.battle.geometry import ONE, ZERO, distance, gap, length, square
from mappo_tf.envs.battle.movement import turn
from mappo_tf.envs.battle.records import (
    BEAM,
    BIOLOGICAL,
    BURST,
    FLY,
    LOOPS_PER_SECOND,
    MISSILE,
    NOBODY,
    OTHER_BEAM,
    SECOND_HIT,
    STRUCTURE,
)

MINIMUM_DAMAGE = 0.5
SHIELD_REGEN = 2 / LOOPS_PER_SECOND
SHIELD_DELAY = 10 * LOOPS_PER_SECOND
HELP_RADIUS = 4


@njit_inline
def can_hit(unit: Record, other: Record) -> bool:
    return unit.damage > 0 and (unit.hits_air or other.movement != FLY)


@njit_inline
def can_heal(unit: Record, other: Record) -> bool:
    return unit.heal_rate > 0 and other.attributes & BIOLOGICAL != 0 and 0 < other.health < other.max_health


@njit_inline
def recover(unit: Record) -> None:
    """One loop of cooling down and of regenerating health, energy and shield.

    A weapon that fires without a pause carries the remaining fraction of a loop over to its next shot.
    """
    unit.cooldown = unit.cooldown - ONE if (unit.cooldown > 0) | (unit.aimed_at != NOBODY) else ZERO
    unit.health = min(unit.health + unit.health_regen, unit.max_health)
    unit.energy = min(unit.energy + unit.energy_regen, unit.max_energy)
    if unit.since_hit < SHIELD_DELAY:
        unit.since_hit += 1
    else:
        unit.shield = min(unit.shield + f32(SHIELD_REGEN), unit.max_shield)


@njit_inline
def take_aim(unit: Record, target: Record) -> bool:
    """One loop of standing in range of the target: face it and begin a shot. Returns whether that is now due."""
    if unit.aimed_at == NOBODY:
        apart = distance(unit, target)
        facing = apart == 0 or turn(unit, (target.x - unit.x) / apart, (target.y - unit.y) / apart)
        if not facing or unit.cooldown > 0:
            return False
        unit.aimed_at, unit.windup = unit.target, 0
    unit.windup += 1
    return unit.windup > (unit.melee_damage_point if _in_melee(unit, target) else unit.damage_point)


@njit_inline
def _in_melee(unit: Record, target: Record) -> bool:
    return unit.melee_range > 0 and target.movement != FLY and gap(unit, target) <= unit.melee_range


@njit_inline
def fire(battle: Record, units: np.ndarray, hits: np.ndarray, i: int) -> None:
    """Release unit i's shot, unless an earlier one of this loop has killed it or its target."""
    unit = units[i]
    if unit.health <= 0 or units[unit.target].health <= 0:
        return
    melee = _in_melee(unit, units[unit.target])
    unit.last_target, unit.aimed_at, unit.busy = unit.target, NOBODY, unit.backswing
    unit.cooldown += (unit.melee_period if melee else unit.period) + 3 * random(battle) - 1
    if unit.burst_radius > 0:
        _kill(battle, units, hits, i)
    elif unit.beam_length > 0:
        _start_beams(unit, units[unit.target])
    elif unit.missile_speed > 0 and not melee:
        _send(battle, units, hits, MISSILE, i, unit.target, 0)
    else:
        _strike(battle, units, hits, i, unit.target)
        if unit.second_hit_after > 0:
            _send(battle, units, hits, SECOND_HIT, i, unit.target, unit.second_hit_after)


@njit_inline
def heal(unit: Record, patient: Record) -> None:
    amount = min(unit.heal_rate, patient.max_health - patient.health, unit.energy / unit.heal_cost)
    patient.health += amount
    unit.energy = max(unit.energy - amount * unit.heal_cost, 0)


@njit_inline
def sweep_beams(battle: Record, units: np.ndarray, hits: np.ndarray, i: int) -> None:
    """Move unit i's two beams on by one loop, and burn each foe that either touches for the first time."""
    unit = units[i]
    start = unit.beam_length * ((unit.sweep - 1) / unit.sweep_time - 0.5)
    end = unit.beam_length * (min(unit.sweep / unit.sweep_time, 1.0) - 0.5)
    unit.sweep = unit.sweep + 1 if unit.sweep < unit.sweep_time else 0
    for j in range(len(units)):
        other = units[j]
        if other.health > 0 and other.enemy != unit.enemy and can_hit(unit, other):
            dx, dy = other.x - unit.shot_x, other.y - unit.shot_y
            depth, across = dx * unit.aim_x + dy * unit.aim_y, dx * unit.aim_y - dy * unit.aim_x
            if abs(depth) > other.radius + unit.beam_half_width:
                continue
            for beam, along in ((BEAM, across), (OTHER_BEAM, -across)):
                touched = length(depth, along - min(max(along, start), end)) <= other.radius + unit.beam_half_width
                if touched and not _under_way(battle, hits, beam, i, j):
                    _send(battle, units, hits, beam, i, j, unit.beam_delay)


@njit_inline
def land_hits(battle: Record, units: np.ndarray, hits: np.ndarray) -> None:
    """Move every hit under way on by one loop. A burst that kills a baneling sets that one off in the same loop."""
    k = 0
    while k < battle.hits:
        hit = hits[k]
        kind, source, target = hit.kind, hit.source, hit.target
        if not _arrives(hit, units[source], units[target]):
            k += 1
            continue
        battle.hits -= 1
        hits[k] = hits[battle.hits]
        if kind == BURST:
            _burst(battle, units, hits, source)
        elif kind != SECOND_HIT or _follows_through(units[source], target):
            _strike(battle, units, hits, source, target)


@njit_inline
def _follows_through(unit: Record, target: int) -> bool:
    """Whether a second hit still lands. Death cuts it off, and so does an agent's order to do anything else."""
    return (unit.health > 0) & (unit.built_in_ai | (unit.target == target))


@njit_inline
def _arrives(hit: Record, source: Record, target: Record) -> bool:
    """Move the hit on by one loop. Returns whether it lands now."""
    if hit.kind != MISSILE:
        hit.delay -= 1
        return hit.delay < 0
    hit.speed += source.missile_acceleration
    remaining = length(target.x - hit.x, target.y - hit.y)
    if remaining - target.radius <= hit.speed:
        return True
    hit.x += (target.x - hit.x) * hit.speed / remaining
    hit.y += (target.y - hit.y) * hit.speed / remaining
    return False


@njit_inline
def _send(battle: Record, units: np.ndarray, hits: np.ndarray, kind: int, source: int, target: int, delay: int) -> None:
    """Queue a hit. `Simulator` makes room for as many as the units could ever have under way."""
    hit, unit = hits[battle.hits], units[source]
    hit.kind, hit.source, hit.target, hit.delay = kind, source, target, delay
    hit.x, hit.y, hit.speed = unit.x, unit.y, unit.missile_speed
    battle.hits += 1


@njit_inline
def _under_way(battle: Record, hits: np.ndarray, kind: int, source: int, target: int) -> bool:
    for k in range(battle.hits):
        if hits[k].kind == kind and hits[k].source == source and hits[k].target == target:
            return True
    return False


@njit_inline
def _start_beams(unit: Record, target: Record) -> None:
    unit.shot_x, unit.shot_y, unit.sweep = target.x, target.y, 1
    unit.aim_x, unit.aim_y = unit.facing_x, unit.facing_y


@njit_inline
def _burst(battle: Record, units: np.ndarray, hits: np.ndarray, i: int) -> None:
    unit = units[i]
    for j in range(len(units)):
        other = units[j]
        caught = distance(unit, other) <= unit.burst_radius + other.radius
        if caught and other.enemy != unit.enemy and can_hit(unit, other):
            _strike(battle, units, hits, i, j)


@njit_inline
def _strike(battle: Record, units: np.ndarray, hits: np.ndarray, source: int, target: int) -> None:
    """Shields absorb a hit first and have no armour; armour is taken off whatever gets through them."""
    unit, victim = units[source], units[target]
    if victim.health <= 0:
        return
    damage = unit.damage + (unit.bonus if victim.attributes & unit.bonus_against else 0)
    if unit.structure_damage > 0 and victim.attributes & STRUCTURE:
        damage = unit.structure_damage + victim.armour
    absorbed = min(damage, victim.shield)
    victim.shield -= absorbed
    victim.since_hit = 0
    if damage > absorbed:
        victim.health -= max(damage - absorbed - victim.armour, MINIMUM_DAMAGE)
    if victim.built_in_ai:
        _call_for_help(units, victim, source)
    if victim.health <= 0:
        _kill(battle, units, hits, target)


@njit_inline
def _call_for_help(units: np.ndarray, victim: Record, attacker: int) -> None:
    """Alert the victim's friends nearby: those without a target, or all of them if the attacker fires unordered."""
    victim.attacker = attacker
    urgent = units[attacker].fires_unordered
    for j in range(len(units)):
        friend = units[j]
        free = (urgent | (friend.target == NOBODY)) & (friend.attacker == NOBODY) & friend.enemy & (friend.health > 0)
        if free and square(friend.x - victim.x) + square(friend.y - victim.y) <= square(HELP_RADIUS):
            friend.attacker = attacker


@njit_inline
def _kill(battle: Record, units: np.ndarray, hits: np.ndarray, i: int) -> None:
    unit = units[i]
    unit.health = unit.shield = unit.sweep = 0
    unit.target = unit.aimed_at = NOBODY
    if unit.burst_radius > 0:
        _send(battle, units, hits, BURST, i, i, 0)
