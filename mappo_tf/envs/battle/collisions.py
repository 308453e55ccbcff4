"""What a unit does about those it has run into.

It goes round what stands firm, slips past what moves, and shoves idle friends aside.
"""

import math

import numpy as np

from mappo_tf.envs.battle.compiled import Record, rule
from mappo_tf.envs.battle.geometry import TOLERANCE, collide, find_neighbours, gap, length, rotated, within
from mappo_tf.envs.battle.records import FLY, NOBODY
from mappo_tf.envs.battle.terrain import place

LOOK_AHEAD = 1.5
"""How far a unit that has run into something looks for the way round."""
SHARP_TURN = math.radians(60)
HESITATION = 2
"""The loops that a unit loses when the way round starts with a sharp turn."""
MAX_VEER = math.radians(135)
"""A unit that could only slip past by turning further than this presses straight on."""
MAX_SWINGS = 4
SLACK = 1e-3

Direction = tuple[float, float]


@rule
def mark_bumps(units: np.ndarray, living: np.ndarray) -> None:
    for a in range(1, len(living)):
        unit = units[living[a]]
        for b in range(a):
            other = units[living[b]]
            if within(unit, other, -TOLERANCE - SLACK) and collide(unit, other):
                unit.bumped = other.bumped = True


@rule
def make_way(units: np.ndarray, living: np.ndarray, terrain: Record, i: int, near: np.ndarray) -> None:
    """Redo the move of unit i, which has bumped into another or is on a detour. `near` is scratch space."""
    unit = units[i]
    pace = length(unit.velocity_x, unit.velocity_y)
    steers = unit.moving and unit.movement != FLY and pace > 0 and unit.hesitation == 0
    count = find_neighbours(units, living, i, LOOK_AHEAD + pace, near)

    # Sort the neighbours into two lists: those that it may touch in this loop, and those that stand firm.
    close, firm, n_close, n_firm, blocked = near[:count], near[len(units) :], 0, 0, unit.side != 0
    for k in range(count):
        j = near[k]
        other = units[j]
        stands_firm = (not other.moving) & (not _gives_way(other, unit)) & (j != unit.target)
        blocked |= stands_firm & within(unit, other, -TOLERANCE - SLACK)
        close[n_close], firm[n_firm] = j, j
        n_close += within(unit, other, 2 * unit.speed)
        n_firm += stands_firm
    close, firm = close[:n_close], firm[:n_firm]

    if steers:
        unit.x, unit.y = unit.from_x, unit.from_y
        dx, dy = unit.velocity_x / pace, unit.velocity_y / pace
        if blocked:
            dx, dy = _detour(units, unit, dx, dy, pace, firm)
        dx, dy = _slip_past(units, unit, dx, dy, pace, close)
        if unit.hesitation == 0:
            unit.velocity_x, unit.velocity_y = dx * pace, dy * pace
            place(terrain, unit, unit.x + dx * pace, unit.y + dy * pace)
    for j in close:
        _separate(terrain, unit, units[j])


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
                if abs(aside) < width - SLACK and ahead - math.sqrt(width**2 - aside**2) < reach:
                    dx, dy = rotated(to_x / apart, to_y / apart, math.sqrt(1 - (width / apart) ** 2), side)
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
        after = (to_x - dx * pace) ** 2 + (to_y - dy * pace) ** 2
        if after < (width - SLACK) ** 2 and j != unit.target and not _gives_way(other, unit):
            apart = length(to_x, to_y)
            width = min(width, apart)
            if math.sqrt(after) < width - SLACK:
                cosine = min((apart**2 + pace**2 - width**2) / (2 * apart * pace), 1.0)
                dx, dy = rotated(to_x / apart, to_y / apart, cosine, side)
    return dx, dy


@rule
def _overlap(unit: Record, other: Record) -> tuple[float, float]:
    """The move that would take `unit` just out of `other`."""
    dx, dy = unit.x - other.x, unit.y - other.y
    width = unit.radius + other.radius - TOLERANCE
    if not 0 < dx * dx + dy * dy < width * width:
        return 0.0, 0.0
    stretch = width / length(dx, dy) - 1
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
            ahead = slower * max(-dx * other.velocity_x - dy * other.velocity_y, 0.0)
            ahead /= max(other.velocity_x**2 + other.velocity_y**2, 1e-9)
            push_x, push_y = -dx - ahead * other.velocity_x, -dy - ahead * other.velocity_y
            place(terrain, other, other.x + push_x / 2, other.y + push_y / 2)
            dx, dy = _overlap(unit, other)
        if run_into and (other.speed > unit.speed or other.enemy != unit.enemy):  # it is for the other to back off
            return
    place(terrain, unit, unit.x + dx, unit.y + dy)
