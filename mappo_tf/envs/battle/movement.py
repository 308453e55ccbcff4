"""How a unit moves in one game loop: it follows its route, steers round what it cannot push, and pushes the rest."""

import math

import numpy as np

from mappo_tf.envs.battle.compiled import Record, rule
from mappo_tf.envs.battle.geometry import TOLERANCE, find_neighbours, length
from mappo_tf.envs.battle.records import FLY
from mappo_tf.envs.battle.terrain import next_stop, place

LOOK_AHEAD = 0.6
"""How near an obstacle has to be, edge to edge, for a unit to start going round it."""


@rule
def walk(battle: Record, units: np.ndarray, terrain: Record, i: int, x: float, y: float, near: np.ndarray) -> None:
    """Take unit i one loop's way toward (x, y). `near` is scratch space for its neighbours."""
    unit = units[i]
    x, y = next_stop(terrain, unit, x, y)
    remaining = length(x - unit.x, y - unit.y)
    if unit.speed == 0 or remaining < 1e-6:
        return
    dx, dy = (x - unit.x) / remaining, (y - unit.y) / remaining
    count = find_neighbours(battle, units, i, LOOK_AHEAD, near)
    if unit.movement != FLY and count:
        dx, dy = _steer(units, i, dx, dy, remaining, near, count)
    pace = min(unit.speed, remaining)
    _accelerate(unit, dx * pace, dy * pace)
    unit.moving = True
    turn(unit, dx, dy)
    place(terrain, unit, unit.x + unit.velocity_x, unit.y + unit.velocity_y)
    for k in range(count):
        _separate(terrain, unit, units[near[k]])


@rule
def halt(terrain: Record, unit: Record) -> None:
    """Ground units stop at once; a flyer drifts on while it brakes."""
    if unit.velocity_x != 0 or unit.velocity_y != 0:
        _accelerate(unit, 0.0, 0.0)
        place(terrain, unit, unit.x + unit.velocity_x, unit.y + unit.velocity_y)


@rule
def turn(unit: Record, dx: float, dy: float) -> bool:
    """Turn toward a direction at the unit's own rate. Returns whether it now faces that way."""
    angle = (math.atan2(dy, dx) - unit.facing + math.pi) % (2 * math.pi) - math.pi
    unit.facing += min(max(angle, -unit.turn_rate), unit.turn_rate)
    return abs(angle) <= unit.turn_rate


@rule
def _accelerate(unit: Record, wanted_x: float, wanted_y: float) -> None:
    change_x, change_y = wanted_x - unit.velocity_x, wanted_y - unit.velocity_y
    change = length(change_x, change_y)
    if change <= unit.acceleration:
        unit.velocity_x, unit.velocity_y = wanted_x, wanted_y
    else:
        unit.velocity_x += change_x * unit.acceleration / change
        unit.velocity_y += change_y * unit.acceleration / change


@rule
def _gives_way(other: Record, unit: Record) -> bool:
    """Friends can be pushed unless they stand to fight. Foes never can."""
    return other.enemy == unit.enemy and not other.planted and other.speed > 0


@rule
def _steer(
    units: np.ndarray, i: int, dx: float, dy: float, remaining: float, near: np.ndarray, count: int
) -> tuple[float, float]:
    """The free direction nearest to (dx, dy). A unit keeps to the side it has chosen, so that it gets round a wall."""
    unit = units[i]
    left_x, left_y = _skirt(units, i, dx, dy, remaining, 1, near, count)
    if left_x == dx and left_y == dy:
        unit.side = 0
        return dx, dy
    right_x, right_y = _skirt(units, i, dx, dy, remaining, -1, near, count)
    if unit.side == 0:
        unit.side = 1 if left_x * dx + left_y * dy > right_x * dx + right_y * dy else -1
    return (left_x, left_y) if unit.side == 1 else (right_x, right_y)


@rule
def _skirt(
    units: np.ndarray, i: int, dx: float, dy: float, remaining: float, side: int, near: np.ndarray, count: int
) -> tuple[float, float]:
    """Swing a direction to one side until it clears every obstacle nearby, or it has swung past each of them."""
    unit = units[i]
    for _ in range(count):
        swung = False
        for k in range(count):
            other = units[near[k]]
            if near[k] == unit.target or _gives_way(other, unit):
                continue
            to_x, to_y = other.x - unit.x, other.y - unit.y
            ahead, aside = to_x * dx + to_y * dy, to_x * dy - to_y * dx
            apart = length(to_x, to_y)
            width = min(unit.radius + other.radius - TOLERANCE, apart)
            if ahead > 1e-4 and abs(aside) < width - 1e-4 and apart - width < remaining:
                sine = side * width / apart
                cosine = math.sqrt(max(1 - sine * sine, 0.0))
                dx, dy = (to_x * cosine - to_y * sine) / apart, (to_x * sine + to_y * cosine) / apart
                swung = True
        if not swung:
            break
    return dx, dy


@rule
def _separate(terrain: Record, unit: Record, other: Record) -> None:
    """Undo an overlap that `unit` has just walked into."""
    dx, dy = unit.x - other.x, unit.y - other.y
    apart = length(dx, dy)
    overlap = unit.radius + other.radius - TOLERANCE - apart
    if overlap <= 0 or apart == 0:
        return
    dx, dy = dx / apart, dy / apart
    if _gives_way(other, unit):
        overlap /= 2
        place(terrain, other, other.x - dx * overlap, other.y - dy * overlap)
    place(terrain, unit, unit.x + dx * overlap, unit.y + dy * overlap)
