"""What a unit does about those it has run into.

It goes round what stands firm, slips past what moves, and shoves idle friends aside.
"""

import math

import numpy as np

from mappo_tf.envs.battle.compiled import Record, rule
from mappo_tf.envs.battle.geometry import ONE, TOLERANCE, ZERO, gap, length, rotated, square, within
from mappo_tf.envs.battle.neighbours import find_neighbours, has_neighbour, track
from mappo_tf.envs.battle.records import FLY, NOBODY
from mappo_tf.envs.battle.terrain import place

LOOK_AHEAD = np.float32(1.5)
"""How far a unit that has run into something looks for the way round."""
SHARP_TURN = math.radians(60)
HESITATION = 2
"""The loops that a unit loses when the way round starts with a sharp turn."""
MAX_VEER = math.radians(135)
"""A unit that could only slip past by turning further than this presses straight on."""
MAX_SWINGS = 4
SLACK = np.float32(1e-3)
HALF = np.float32(0.5)

Direction = tuple[float, float]


@rule
def has_bumped(units: np.ndarray, discs: np.ndarray, i: int) -> bool:
    return has_neighbour(units, discs, i, -TOLERANCE - SLACK)


@rule
def make_way(units: np.ndarray, discs: np.ndarray, terrain: Record, i: int, lists: np.ndarray) -> None:
    """Redo the move of unit i, which has bumped into another or is on a detour. `lists` is scratch space."""
    unit = units[i]
    pace = length(unit.velocity_x, unit.velocity_y)
    steers = unit.moving and unit.movement != FLY and pace > 0 and unit.hesitation == 0
    close = lists[0, : find_neighbours(units, discs, i, unit.speed + unit.speed, lists[0])]

    if steers:
        blocked = unit.side != 0
        for j in close:
            blocked |= _stands_firm(units, j, unit) & within(unit, units[j], -TOLERANCE - SLACK)
        unit.x, unit.y = unit.from_x, unit.from_y
        dx, dy = unit.velocity_x / pace, unit.velocity_y / pace
        if blocked:
            firm = lists[1, : _find_firm(units, discs, i, LOOK_AHEAD + pace, lists[1])]
            dx, dy = _detour(units, unit, dx, dy, pace, firm)
        dx, dy = _slip_past(units, unit, dx, dy, pace, close)
        if unit.hesitation == 0:
            unit.velocity_x, unit.velocity_y = dx * pace, dy * pace
            place(terrain, unit, unit.x + dx * pace, unit.y + dy * pace)
    for j in close:
        _separate(terrain, unit, units[j])
        track(discs, j, units[j])
    track(discs, i, unit)


@rule
def _find_firm(units: np.ndarray, discs: np.ndarray, i: int, reach: float, found: np.ndarray) -> int:
    count = 0
    for j in found[: find_neighbours(units, discs, i, reach, found)]:
        found[count] = j
        count += _stands_firm(units, j, units[i])
    return count


@rule
def _stands_firm(units: np.ndarray, j: int, unit: Record) -> bool:
    return (not units[j].moving) & (not _gives_way(units[j], unit)) & (j != unit.target)


@rule
def _gives_way(other: Record, unit: Record) -> bool:
    return (other.enemy == unit.enemy) & (not other.planted) & (not other.moving) & (other.speed > 0)


@rule
def _detour(units: np.ndarray, unit: Record, dx: float, dy: float, pace: float, firm: np.ndarray) -> Direction:
    """The way round the units that stand firm. It takes the shorter side, and keeps to that until it is past."""
    reach = LOOK_AHEAD if unit.target == NOBODY else min(LOOK_AHEAD, max(gap(unit, units[unit.target]), pace))
    if unit.side == 0:
        left_x, left_y = _swing(units, unit, dx, dy, reach, 1, firm)
        right_x, right_y = _swing(units, unit, dx, dy, reach, -1, firm)
        left = math.atan2(dx * left_y - dy * left_x, dx * left_x + dy * left_y) % math.tau
        right = math.atan2(dy * right_x - dx * right_y, dx * right_x + dy * right_y) % math.tau
        unit.side = 1 if left < right else -1
        if min(left, right) > SHARP_TURN:
            unit.hesitation = HESITATION
    x, y = _swing(units, unit, dx, dy, reach, unit.side, firm)
    if x == dx and y == dy:
        unit.side = 0
    return x, y


@rule
def _swing(
    units: np.ndarray, unit: Record, dx: float, dy: float, reach: float, side: int, firm: np.ndarray
) -> Direction:
    """Swing a direction to one side, from tangent to tangent, until it is clear for `reach` or has passed them all."""
    for _ in range(MAX_SWINGS):
        swung = False
        for j in firm:
            other = units[j]
            to_x, to_y = other.x - unit.x, other.y - unit.y
            ahead, aside = to_x * dx + to_y * dy, to_x * dy - to_y * dx
            width = unit.radius + other.radius - TOLERANCE
            if (ahead > SLACK) & (abs(aside) < width - SLACK) & (ahead < reach + width):
                apart = length(to_x, to_y)
                width = min(width, apart)
                if abs(aside) < width - SLACK and ahead - math.sqrt(square(width) - square(aside)) < reach:
                    dx, dy = rotated(to_x / apart, to_y / apart, math.sqrt(ONE - square(width / apart)), side)
                    swung = True
        if not swung:
            break
    return dx, dy


@rule
def _slip_past(units: np.ndarray, unit: Record, dx: float, dy: float, pace: float, close: np.ndarray) -> Direction:
    """Veer half-way toward the nearest direction in which this loop's step touches nobody but idle friends."""
    left_x, left_y = _graze(units, unit, dx, dy, pace, 1, close)
    if left_x == dx and left_y == dy:
        return dx, dy
    right_x, right_y = _graze(units, unit, dx, dy, pace, -1, close)
    x, y = (left_x, left_y) if left_x * dx + left_y * dy > right_x * dx + right_y * dy else (right_x, right_y)
    if x * dx + y * dy < math.cos(MAX_VEER):
        return dx, dy
    size = length(x + dx, y + dy)
    return (x + dx) / size, (y + dy) / size


@rule
def _graze(
    units: np.ndarray, unit: Record, dx: float, dy: float, pace: float, side: int, close: np.ndarray
) -> Direction:
    for j in close:
        other = units[j]
        to_x, to_y = other.x - unit.x, other.y - unit.y
        width = unit.radius + other.radius - TOLERANCE
        after = square(to_x - dx * pace) + square(to_y - dy * pace)
        if after < square(width - SLACK) and j != unit.target and not _gives_way(other, unit):
            apart = length(to_x, to_y)
            width = min(width, apart)
            if math.sqrt(after) < width - SLACK:
                cosine = min((square(apart) + square(pace) - square(width)) / ((apart + apart) * pace), ONE)
                dx, dy = rotated(to_x / apart, to_y / apart, cosine, side)
    return dx, dy


@rule
def _overlap(unit: Record, other: Record) -> tuple[float, float]:
    """The move that would take `unit` just out of `other`."""
    dx, dy = unit.x - other.x, unit.y - other.y
    width = unit.radius + other.radius - TOLERANCE
    if not 0 < dx * dx + dy * dy < width * width:
        return ZERO, ZERO
    stretch = width / length(dx, dy) - ONE
    return dx * stretch, dy * stretch


@rule
def _separate(terrain: Record, unit: Record, other: Record) -> None:
    dx, dy = _overlap(unit, other)
    if dx == 0 and dy == 0:
        return
    if _gives_way(other, unit):
        place(terrain, other, other.x - dx, other.y - dy)
        other.shoved = True
        return
    if other.moving:
        run_into = dx * other.velocity_x + dy * other.velocity_y > 0 <= dx * unit.velocity_x + dy * unit.velocity_y
        slower = other.speed < unit.speed
        if other.enemy == unit.enemy:  # friends on the move share the overlap, but a slower one is not pushed ahead
            ahead = np.float32(slower) * max(-dx * other.velocity_x - dy * other.velocity_y, ZERO)
            ahead /= max(square(other.velocity_x) + square(other.velocity_y), np.float32(1e-9))
            push_x, push_y = -dx - ahead * other.velocity_x, -dy - ahead * other.velocity_y
            place(terrain, other, other.x + push_x * HALF, other.y + push_y * HALF)
            dx, dy = _overlap(unit, other)
        if run_into and (other.speed > unit.speed or other.enemy != unit.enemy):  # it is for the other to back off
            return
    place(terrain, unit, unit.x + dx, unit.y + dy)
