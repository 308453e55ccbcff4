"""The structured arrays that compiled code works on. Distances are in cells, times in game loops, angles in radians.

A batch has one `BATTLE`, a row of `UNIT`s (the agents, then the enemies) and a row of `HIT`s for each battle. Where
teams vary in size, a slot that a battle leaves empty has a `max_health` of 0.
"""

import dataclasses
import math
from typing import Any, get_args

import numpy as np

from mappo_tf.core import streams
from mappo_tf.envs.battle.catalogue import Attribute, Steering, UnitType, unit_types
from mappo_tf.envs.battle.scenario import MOVEMENTS, Scenario
from mappo_tf.envs.smac.v2 import AnyScenario

LOOPS_PER_SECOND = 16
NOBODY = -1

NO_OP, STOP, NORTH, SOUTH, EAST, WEST, FIRST_TARGET = range(7)
"""SMAC's actions."""
IDLE, MOVE, ENGAGE, ATTACK_MOVE, HUNT, PURSUE = range(6)
"""Orders. An agent engages, and an enemy pursues, when it is told to attack or to heal one given unit."""
WALK, STRIDE, FLY = range(len(MOVEMENTS))
BIOLOGICAL, STRUCTURE = (1 << get_args(Attribute).index(name) for name in ("biological", "structure"))
MISSILE, SECOND_HIT, BEAM, OTHER_BEAM, BURST = range(5)
"""Kinds of hit."""


def _record(**fields: str) -> np.dtype[Any]:
    """`_record(f4="x y", i2="target")` has two float32 fields and an int16."""
    return np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()], align=True)


UNIT = _record(
    f4="""
        x y radius health shield energy cooldown facing_x facing_y velocity_x velocity_y from_x from_y goal_x goal_y
        shot_x shot_y aim_x aim_y
        max_health max_shield max_energy armour health_regen energy_regen cooldown_scale
        inner_radius open_underside speed acceleration turn_cosine sidestep drag push
        damage bonus structure_damage range range_slop scan_range period missile_speed missile_acceleration
        burst_radius melee_range melee_period beam_length beam_half_width sweep_time
        heal_rate heal_cost min_energy
    """,
    i2="""
        target last_target aimed_at attacker windup busy sweep scan_in hesitation since_hit last_action chosen_target
        number damage_point backswing melee_damage_point second_hit_after beam_delay
    """,
    i1="kind type_bit attributes bonus_against order side",
    u1="movement",
    bool="enemy built_in_ai hits_air fires_unordered planted moving shoved wary",
)
"""A unit's condition together with the stats of its type. The fields that `catalogue` does not describe are:

    enemy, built_in_ai  its side; whether the game's own AI controls it, or else it waits for orders
    facing_*            where it looks, as a unit vector; turn_cosine is the cosine of its largest turn in a loop
    velocity_*, from_*  how far it goes in this loop, and from where
    order, goal_*       what it was told, and where a move ends
    target, last_target whom it attacks or heals, and at whom it last fired
    aimed_at, windup    the target of a begun shot, and the loops since it began
    busy, scan_in       an enemy's loops until its backswing is over, and until its next look around
    shot_*, aim_*       the centre and direction of its beams' strip, which they have swept for `sweep` loops
    attacker, since_hit who has just hit it or a friend nearby; the loops since it last took damage
    planted, moving     whether it stood to fight, or moved by its own will, in its last loop
    shoved              whether a friend has pushed it
    wary                whether an enemy healer holds back, as foes are in view
    side, hesitation    which way it is going round an obstacle (1 left, -1 right, or 0), and the loops until it starts
    chosen_target       the target of the scripted baseline, or of a scripted opponent
    number              its place in the order of creation
    kind, type_bit      its type's place in the catalogue, and in SMAC's one-hot
"""

HIT = _record(f4="x y speed", i2="source target delay", i1="kind")
"""Damage that is on its way: a missile in flight, or something that lands after `delay` loops."""

BATTLE = _record(u8="stream", i4="steps hits trigger_in")
"""A battle's random stream, the steps of its episode so far, and how many hits are under way.

`trigger_in` counts the loops until idle enemies are next sent in pursuit, and is 0 if they never are.
"""


def take_rows(records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`records[rows]`, copied as bytes: NumPy would go through the fields one by one."""
    return np.ndarray((len(rows), *records.shape[1:]), records.dtype, records.view(np.uint8).take(rows, axis=0))


def draw_seeds(battles: np.ndarray, which: np.ndarray) -> np.ndarray:
    """The next uint64 from the stream of each battle where `which` is true."""
    battles["stream"][which] += streams.INCREMENT
    return streams.scramble(battles["stream"][which])


def templates(scenario: AnyScenario, enemy: bool) -> np.ndarray:
    """One unhurt unit of each of a side's types, in the order of their one-hot."""
    names = scenario.type_order(enemy)
    units = np.zeros(len(names), UNIT)
    for index, name in enumerate(names):
        fields = _body(name, enemy) | _equipment(unit_types()[name]) | {"type_bit": index}
        for field, value in fields.items():
            units[field][index] = value
    return units


def roster(scenario: Scenario) -> np.ndarray:
    """The scenario's units in the order of their creation, unhurt and each on its group's point."""
    units = np.zeros(scenario.n_agents + scenario.n_enemies, UNIT)
    start = 0
    for enemy, groups in ((False, scenario.allies), (True, scenario.enemies)):
        of_type = dict(zip(scenario.type_order(enemy), templates(scenario, enemy), strict=True))
        for group in groups:
            members = units[start : start + group.count]
            members[:] = of_type[group.unit]
            members["x"], members["y"] = group.at
            start += group.count
    units["number"] = np.arange(len(units))
    return units


def turn_cosine(degrees_per_second: float) -> float:
    return math.cos(math.radians(degrees_per_second) / LOOPS_PER_SECOND)


def _loops(seconds: float) -> int:
    """Something due between two loops happens in the later one."""
    return math.ceil(seconds * LOOPS_PER_SECOND)


def _bits(*attributes: Attribute | None) -> int:
    return sum(1 << get_args(Attribute).index(attribute) for attribute in attributes if attribute)


def _body(name: str, enemy: bool) -> dict[str, float]:
    """The fields that every unit has."""
    unit = unit_types()[name]
    speed = unit.enemy_speed if enemy and unit.enemy_speed else unit.speed
    acceleration = unit.enemy_acceleration if enemy and unit.enemy_acceleration else unit.acceleration
    return {
        "kind": list(unit_types()).index(name),
        "enemy": enemy,
        "built_in_ai": enemy,
        "facing_y": -1,
        **dict.fromkeys(("target", "last_target", "aimed_at", "attacker", "chosen_target", "last_action"), NOBODY),
        **dict.fromkeys(("health", "max_health"), unit.health),
        **dict.fromkeys(("shield", "max_shield"), unit.shield),
        "armour": unit.armour,
        "attributes": _bits(*unit.attributes),
        "health_regen": unit.health_regen / LOOPS_PER_SECOND,
        "cooldown_scale": unit.cooldown_scale,
        "movement": list(MOVEMENTS).index(unit.movement),
        "radius": unit.radius,
        "inner_radius": unit.inner_radius or unit.radius,
        "open_underside": unit.open_underside,
        "speed": speed / LOOPS_PER_SECOND,
        "acceleration": acceleration / LOOPS_PER_SECOND**2,
        "turn_cosine": turn_cosine(unit.turn_rate),
        **dataclasses.asdict(Steering()),
    }


def _equipment(unit: UnitType) -> dict[str, float]:
    """The fields of its weapon or its healing. Those that do not apply stay zero."""
    fields: dict[str, float] = {}
    if healing := unit.healing:
        fields |= {
            "heal_rate": healing.rate / LOOPS_PER_SECOND,
            "heal_cost": healing.cost,
            "energy_regen": healing.energy_regen / LOOPS_PER_SECOND,
            **{name: getattr(healing, name) for name in ("range", "scan_range", "energy", "max_energy", "min_energy")},
        }
    if weapon := unit.weapon:
        as_given = ("damage", "bonus", "structure_damage", "range", "range_slop", "hits_air", "burst_radius")
        fields |= {
            **{name: getattr(weapon, name) for name in as_given},
            "fires_unordered": weapon.fires_unordered,
            "bonus_against": _bits(weapon.bonus_against),
            "scan_range": max(weapon.scan_range, weapon.range),
            "period": weapon.period * LOOPS_PER_SECOND,
            "damage_point": _loops(weapon.damage_point),
            "backswing": _loops(weapon.backswing),
            "second_hit_after": _loops(weapon.second_hit_after),
            "missile_speed": weapon.missile_speed / LOOPS_PER_SECOND,
            "missile_acceleration": weapon.missile_acceleration / LOOPS_PER_SECOND**2,
        }
    if weapon and (melee := weapon.melee):
        fields |= {
            "melee_range": melee.range,
            "melee_period": melee.period * LOOPS_PER_SECOND,
            "melee_damage_point": _loops(melee.damage_point),
        }
    if weapon and (beams := weapon.beams):
        fields |= {
            "beam_length": beams.length,
            "beam_half_width": beams.half_width,
            "sweep_time": beams.sweep_time * LOOPS_PER_SECOND,
            "beam_delay": _loops(beams.delay),
        }
    return fields
