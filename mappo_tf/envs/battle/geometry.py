"""Distances between units, and who is in whose way."""

import math

import numpy as np

from mappo_tf.envs.battle.compiled import Record, rule
from mappo_tf.envs.battle.records import BUCKET, FLY, NOBODY, STRUCTURE, WALK
from mappo_tf.envs.battle.scenario import SIZE

TOLERANCE = 0.0615
"""How far a unit may overlap another, or a wall. Recorded marines (radius 0.375) never come closer than 0.6885."""


@rule
def length(dx: float, dy: float) -> float:
    return math.sqrt(dx * dx + dy * dy)


@rule
def distance(a: Record, b: Record) -> float:
    """Centre to centre."""
    return length(b.x - a.x, b.y - a.y)


@rule
def gap(a: Record, b: Record) -> float:
    """Edge to edge, as ranges are measured."""
    return distance(a, b) - a.radius - b.radius


@rule
def collide(a: Record, b: Record) -> bool:
    """Units collide with those that move as they do. Striders also collide with flyers and structures."""
    if a.movement == b.movement:
        return True
    if a.movement == WALK or b.movement == WALK:
        return a.movement != FLY and b.movement != FLY and (a.attributes | b.attributes) & STRUCTURE != 0
    return True


@rule
def fill_buckets(battle: Record, units: np.ndarray) -> None:
    """Sort the living into squares, so that finding neighbours does not grow with the size of the armies."""
    for column in range(SIZE // BUCKET):
        for row in range(SIZE // BUCKET):
            battle.buckets[column, row] = NOBODY
    for i in range(len(units)):
        unit = units[i]
        if unit.health > 0:
            column, row = int(unit.x) // BUCKET, int(unit.y) // BUCKET
            unit.next_in_bucket = battle.buckets[column, row]
            battle.buckets[column, row] = i


@rule
def find_neighbours(battle: Record, units: np.ndarray, i: int, reach: float, found: np.ndarray) -> int:
    """List in `found` the units within `reach` of unit i's edge that it can collide with. Returns how many."""
    unit, count = units[i], 0
    span = unit.radius + battle.widest + max(reach, 0.0)
    for column in range(max(int(unit.x - span), 0) // BUCKET, min(int(unit.x + span), SIZE - 1) // BUCKET + 1):
        for row in range(max(int(unit.y - span), 0) // BUCKET, min(int(unit.y + span), SIZE - 1) // BUCKET + 1):
            j = battle.buckets[column, row]
            while j != NOBODY:
                other = units[j]
                near = (other.x - unit.x) ** 2 + (other.y - unit.y) ** 2 < (unit.radius + other.radius + reach) ** 2
                if near and j != i and other.health > 0 and collide(unit, other):
                    found[count] = j
                    count += 1
                j = other.next_in_bucket
    return count
