"""How a unit moves by its own will in one game loop.

All units choose a velocity, then all move at once, so that a formation keeps its pace. `collisions` resolves overlaps.
"""

import math

from mappo_tf.envs.battle.compiled import Record, f32, njit_inline
from mappo_tf.envs.battle.geometry import ZERO, length, rotated, square
from mappo_tf.envs.battle.records import IDLE, MOVE
from mappo_tf.envs.battle.terrain import next_stop, place

STALLED = f32(0.2)
"""A move order ends once a wall leaves less than this share of a step."""


@njit_inline
def head_for(terrain: Record, unit: Record, x: float, y: float) -> None:
    """Accelerate along the route to (x, y), and brake in time to stop there."""
    x, y = next_stop(terrain, unit, x, y)
    remaining = length(x - unit.x, y - unit.y)
    if unit.speed > 0 and remaining > 0:
        dx, dy = (x - unit.x) / remaining, (y - unit.y) / remaining
        if _has_inertia(unit):
            # The fastest pace from which, after this loop's step, it can still stop in time.
            safe = math.sqrt(unit.acceleration * (unit.acceleration + remaining + remaining)) - unit.acceleration
            pace = min(unit.speed, remaining, safe)
            _accelerate(unit, dx * pace, dy * pace)
        else:
            pace = min(unit.speed, remaining)
            unit.velocity_x, unit.velocity_y = dx * pace, dy * pace
        turn(unit, dx, dy)
        unit.moving = True


@njit_inline
def turn(unit: Record, dx: float, dy: float) -> bool:
    """Turn toward a unit vector at the unit's own rate. Returns whether it now faces that way."""
    x, y = unit.facing_x, unit.facing_y
    if x * dx + y * dy >= unit.turn_cosine - f32(1e-6):
        unit.facing_x, unit.facing_y = dx, dy
        return True
    side = 1 if x * dy - y * dx >= 0 else -1
    unit.facing_x, unit.facing_y = rotated(x, y, unit.turn_cosine, side)
    return False


@njit_inline
def move(terrain: Record, unit: Record) -> None:
    """Ground units stop at once; a flyer drifts on while it brakes."""
    unit.from_x, unit.from_y = unit.x, unit.y
    if not unit.moving:
        if not _has_inertia(unit):
            unit.velocity_x = unit.velocity_y = ZERO
            return
        _accelerate(unit, ZERO, ZERO)
    if unit.hesitation > 0:
        unit.hesitation -= 1
    else:
        place(terrain, unit, unit.x + unit.velocity_x, unit.y + unit.velocity_y)
        if unit.order == MOVE and _is_stalled(unit):
            unit.order = IDLE


@njit_inline
def _is_stalled(unit: Record) -> bool:
    gone = square(unit.x - unit.from_x) + square(unit.y - unit.from_y)
    return gone < square(STALLED) * (square(unit.velocity_x) + square(unit.velocity_y))


@njit_inline
def _has_inertia(unit: Record) -> bool:
    return unit.acceleration < unit.speed


@njit_inline
def _accelerate(unit: Record, wanted_x: float, wanted_y: float) -> None:
    change_x, change_y = wanted_x - unit.velocity_x, wanted_y - unit.velocity_y
    if square(change_x) + square(change_y) <= square(unit.acceleration):
        unit.velocity_x, unit.velocity_y = wanted_x, wanted_y
    else:
        share = unit.acceleration / length(change_x, change_y)
        unit.velocity_x += change_x * share
        unit.velocity_y += change_y * share
