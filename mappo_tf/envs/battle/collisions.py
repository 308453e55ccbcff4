"""Collisions between units, and how a unit steers to avoid them.

A unit goes round those that stand firm, slips past those that move, and shoves idle friends aside. To stand firm is to
stand still and not give way, as a foe, a structure or a friend that is fighting does.
"""

import math

import numpy as np

from mappo_tf.envs.battle.compiled import Record, f32, njit_inline
from mappo_tf.envs.battle.geometry import (
    ONE,
    TOLERANCE,
    ZERO,
    fights_hand_to_hand,
    gap,
    length,
    rotated,
    square,
    within,
)
from mappo_tf.envs.battle.neighbours import LIVING, STANDING, find_neighbours, track
from mappo_tf.envs.battle.records import FLY, IDLE, MOVE, NOBODY
from mappo_tf.envs.battle.terrain import place

LOOK_AHEAD = f32(1.5)
"""How far a unit looks for those that stand in its way, if it chases a target or has run into something."""
SHARP_TURN = math.radians(75)
HESITATION = 1
"""The loops that a unit loses when the way round starts with a sharp turn."""
MAX_VEER = math.radians(90)
"""A unit that could only slip past by turning further than this presses straight on."""
SQUEEZE = f32(0.02)
"""How much further than usual a unit may overlap those that it passes between."""
ELBOW_ROOM = f32(0.06)
"""How much room a unit wants between itself and a friend that crosses its way."""
MAX_SWINGS = 4
SLACK = f32(1e-3)

Direction = tuple[float, float]


@njit_inline
def is_hindered(units: np.ndarray, positions: np.ndarray, i: int, found: np.ndarray) -> bool:
    """Whether unit i is on a detour, has bumped into another, or may need a detour to reach its target."""
    unit = units[i]
    if unit.side != 0 or find_neighbours(units, positions, LIVING, i, -TOLERANCE - SLACK, found) > 0:
        return True
    return unit.target != NOBODY and _find_firm(units, positions, i, _outlook(units, unit) + unit.speed, found) > 0


@njit_inline
def make_way(units: np.ndarray, positions: np.ndarray, terrain: Record, i: int, lists: np.ndarray) -> None:
    """Redo the move of unit i, which is hindered. `lists` is scratch space."""
    unit = units[i]
    pace = length(unit.velocity_x, unit.velocity_y)
    close = lists[0, : find_neighbours(units, positions, LIVING, i, unit.speed + unit.speed, lists[0])]
    if unit.order == MOVE and unit.movement != FLY and _goal_is_taken(units, unit, close):
        unit.order = IDLE
    elif unit.moving and unit.movement != FLY and pace > 0 and unit.hesitation == 0:
        firm = lists[1, : _find_firm(units, positions, i, _outlook(units, unit) + pace, lists[1])]
        _steer(units, terrain, unit, pace, close, firm)
    for j in close:
        _separate(units, positions, terrain, unit, j, lists[1])
    _keep_out(units, terrain, unit, close)
    track(positions, i, unit)


@njit_inline
def _goal_is_taken(units: np.ndarray, unit: Record, close: np.ndarray) -> bool:
    """Whether the unit has run into one that stands firm where it was told to go. It then goes no further."""
    for j in close:
        other = units[j]
        has_run_into = _stands_firm(other, unit) and within(unit, other, -TOLERANCE - SLACK)
        if has_run_into and length(unit.goal_x - other.x, unit.goal_y - other.y) < unit.radius + other.radius:
            return True
    return False


@njit_inline
def _steer(units: np.ndarray, terrain: Record, unit: Record, pace: float, close: np.ndarray, firm: np.ndarray) -> None:
    """Take this loop's step again, in a better direction."""
    unit.x, unit.y = unit.from_x, unit.from_y
    wanted_x, wanted_y = unit.velocity_x / pace, unit.velocity_y / pace
    dx, dy = _detour(units, unit, wanted_x, wanted_y, firm)
    if unit.side != 0 and not fights_hand_to_hand(unit):
        pace *= ONE - unit.drag * min(ONE - wanted_x * dx - wanted_y * dy, ONE)
    if unit.side == 0 and unit.order == MOVE:
        dx, dy = _sidestep(units, unit, dx, dy, pace, close)
    dx, dy = _slip_past(units, unit, dx, dy, pace, close)
    if unit.hesitation == 0:
        unit.velocity_x, unit.velocity_y = dx * pace, dy * pace
        place(terrain, unit, unit.x + dx * pace, unit.y + dy * pace)
        if (unit.x - unit.from_x) * dx + (unit.y - unit.from_y) * dy < 0.5 * pace:  # a wall bars this way round
            unit.side = -unit.side


@njit_inline
def _keep_out(units: np.ndarray, terrain: Record, unit: Record, close: np.ndarray) -> None:
    """No crowd can press a unit into one that stands firm. If there is no room between two, it stays where it was."""
    pressed = False
    for j in close:
        if _stands_firm(units[j], unit) & within(unit, units[j], -TOLERANCE - SLACK):
            dx, dy = _overlap(unit, units[j])
            place(terrain, unit, unit.x + dx, unit.y + dy)
            pressed = True
    if pressed:
        for j in close:
            if _stands_firm(units[j], unit) & within(unit, units[j], -TOLERANCE - SQUEEZE):
                unit.x, unit.y = unit.from_x, unit.from_y


@njit_inline
def _find_firm(units: np.ndarray, positions: np.ndarray, i: int, reach: float, found: np.ndarray) -> int:
    """Like `find_neighbours`, but lists only the units that unit i has to go round."""
    count = 0
    for j in found[: find_neighbours(units, positions, STANDING, i, reach, found)]:
        found[count] = j
        count += _stands_firm(units[j], units[i]) & (j != units[i].target)
    return count


@njit_inline
def _stands_firm(other: Record, unit: Record) -> bool:
    return (not other.moving) & (not _gives_way(other, unit))


@njit_inline
def _gives_way(other: Record, unit: Record) -> bool:
    return (other.enemy == unit.enemy) & (not other.planted) & (not other.moving) & (other.speed > 0)


@njit_inline
def _outlook(units: np.ndarray, unit: Record) -> float:
    """How far the way must be clear: no further than to where the target comes into range."""
    if unit.target == NOBODY:
        return LOOK_AHEAD
    return min(LOOK_AHEAD, max(gap(unit, units[unit.target]) - unit.range, unit.speed))


@njit_inline
def _detour(units: np.ndarray, unit: Record, dx: float, dy: float, firm: np.ndarray) -> Direction:
    """The way round the units that stand firm. It takes the shorter side, and keeps to that until it is past."""
    reach = _outlook(units, unit)
    x, y = _swing(units, unit, dx, dy, reach, unit.side or 1, firm)
    if x == dx and y == dy:
        unit.side = 0
    elif unit.side == 0:
        right_x, right_y = _swing(units, unit, dx, dy, reach, -1, firm)
        left = math.atan2(dx * y - dy * x, dx * x + dy * y) % math.tau
        right = math.atan2(dy * right_x - dx * right_y, dx * right_x + dy * right_y) % math.tau
        unit.side, x, y = (1, x, y) if left < right else (-1, right_x, right_y)
        if min(left, right) > SHARP_TURN:
            unit.hesitation = HESITATION
    return x, y


@njit_inline
def _swing(
    units: np.ndarray, unit: Record, dx: float, dy: float, reach: float, side: int, firm: np.ndarray
) -> Direction:
    """Swing a direction to one side, from tangent to tangent, until it is clear for `reach` or has passed them all."""
    clear = 0  # how many units in a row the direction has cleared
    for _ in range(MAX_SWINGS):
        for j in firm:
            other = units[j]
            to_x, to_y = other.x - unit.x, other.y - unit.y
            ahead, aside = to_x * dx + to_y * dy, to_x * dy - to_y * dx
            width = unit.radius + other.radius - TOLERANCE
            if (ahead > SLACK) & (abs(aside) < width - SLACK) & (ahead < reach + width):
                apart = length(to_x, to_y)
                width = min(width, apart)
                if (abs(aside) < width - SLACK) & (ahead - math.sqrt(square(width) - square(aside)) < reach):
                    dx, dy = rotated(to_x / apart, to_y / apart, math.sqrt(ONE - square(width / apart)), side)
                    clear = 0
            clear += 1
            if clear == len(firm):
                return dx, dy
    return dx, dy


@njit_inline
def _sidestep(units: np.ndarray, unit: Record, dx: float, dy: float, pace: float, close: np.ndarray) -> Direction:
    """Turn from the friends that cross this unit's way, the more the nearer they are to meeting it head-on."""
    x, y = dx, dy
    for j in close:
        other = units[j]
        if not (other.moving & (other.enemy == unit.enemy)):
            continue
        to_x, to_y = other.from_x - unit.x, other.from_y - unit.y
        closing_x, closing_y = dx * pace - other.velocity_x, dy * pace - other.velocity_y
        closing = length(closing_x, closing_y)
        width = unit.radius + other.radius + ELBOW_ROOM
        ahead = (to_x * dx + to_y * dy > 0) & (to_x * closing_x + to_y * closing_y > 0)
        if (closing + closing > pace) & ahead & (square(to_x) + square(to_y) < square(width)):
            aside = (to_x * closing_y - to_y * closing_x) / closing
            turn = math.copysign(unit.sidestep * (ONE - abs(aside) / width) / closing, aside)
            x, y = x - closing_y * turn, y + closing_x * turn
    size = length(x, y)
    return (x / size, y / size) if size > SLACK else (dx, dy)


@njit_inline
def _slip_past(units: np.ndarray, unit: Record, dx: float, dy: float, pace: float, close: np.ndarray) -> Direction:
    """Veer a third of the way to the nearest direction in which this loop's step touches nobody but idle friends."""
    left_x, left_y = _graze(units, unit, dx, dy, pace, 1, close)
    if left_x == dx and left_y == dy:
        return dx, dy
    right_x, right_y = _graze(units, unit, dx, dy, pace, -1, close)
    x, y = (left_x, left_y) if left_x * dx + left_y * dy > right_x * dx + right_y * dy else (right_x, right_y)
    if x * dx + y * dy < math.cos(MAX_VEER):
        return dx, dy
    x, y = x + dx + dx, y + dy + dy
    return x / length(x, y), y / length(x, y)


@njit_inline
def _graze(
    units: np.ndarray, unit: Record, dx: float, dy: float, pace: float, side: int, close: np.ndarray
) -> Direction:
    """Turn a direction to one side, far enough that this loop's step only grazes each unit in its way."""
    for j in close:
        other = units[j]
        to_x, to_y = other.x - unit.x, other.y - unit.y
        width = unit.radius + other.radius - TOLERANCE
        after = square(to_x - dx * pace) + square(to_y - dy * pace)
        if (after < square(width - SLACK)) & (j != unit.target) & (not _gives_way(other, unit)):
            apart = length(to_x, to_y)
            width = min(width, apart)
            if math.sqrt(after) < width - SLACK:
                cosine = min((square(apart) + square(pace) - square(width)) / ((apart + apart) * pace), ONE)
                dx, dy = rotated(to_x / apart, to_y / apart, cosine, side)
    return dx, dy


@njit_inline
def _overlap(unit: Record, other: Record) -> tuple[float, float]:
    """The move that would take `unit` just out of `other`."""
    dx, dy = unit.x - other.x, unit.y - other.y
    width = unit.radius + other.radius - TOLERANCE
    if not 0 < dx * dx + dy * dy < width * width:
        return ZERO, ZERO
    stretch = width / length(dx, dy) - ONE
    return dx * stretch, dy * stretch


@njit_inline
def _separate(
    units: np.ndarray, positions: np.ndarray, terrain: Record, unit: Record, j: int, found: np.ndarray
) -> None:
    """Undo the overlap of `unit` and unit j. `found` is scratch space."""
    other = units[j]
    dx, dy = _overlap(unit, other)
    if dx == 0 and dy == 0:
        return
    if _gives_way(other, unit):
        _push(units, positions, terrain, j, -dx, -dy, found)
        other.shoved = True
        dx, dy = _overlap(unit, other)
    elif other.moving:
        other_approaches = dx * other.velocity_x + dy * other.velocity_y > 0
        was_run_into = other_approaches and dx * unit.velocity_x + dy * unit.velocity_y >= 0
        if other.enemy == unit.enemy:  # friends on the move share the overlap, but a slower one is not pushed ahead
            if other.speed < unit.speed:
                ahead = max(-dx * other.velocity_x - dy * other.velocity_y, ZERO)
                ahead /= max(square(other.velocity_x) + square(other.velocity_y), f32(1e-9))
                dx, dy = dx + ahead * other.velocity_x, dy + ahead * other.velocity_y
            _push(units, positions, terrain, j, -dx * unit.push, -dy * unit.push, found)
            dx, dy = _overlap(unit, other)
        if was_run_into and (other.speed > unit.speed or other.enemy != unit.enemy):  # the other has to back off
            return
    place(terrain, unit, unit.x + dx, unit.y + dy)


@njit_inline
def _push(
    units: np.ndarray, positions: np.ndarray, terrain: Record, j: int, dx: float, dy: float, found: np.ndarray
) -> None:
    """Move unit j, unless that would press it into one that stands firm."""
    unit = units[j]
    x, y = unit.x, unit.y
    place(terrain, unit, x + dx, y + dy)
    if _find_firm(units, positions, j, -TOLERANCE - SLACK, found):
        unit.x, unit.y = x, y
    track(positions, j, unit)
