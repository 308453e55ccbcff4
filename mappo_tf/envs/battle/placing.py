"""Where the game puts a new unit: on its point, or on the nearest free spot."""

import itertools
import math

import numpy as np

from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.compiled import Record, njit_inline
from mappo_tf.envs.battle.geometry import TOLERANCE, collide
from mappo_tf.envs.battle.scenario import SIZE

GRID_OVERLAP = 0.11
"""How far a unit on a grid point may overlap another, for that point to count as free."""
RESOLUTION = 4096
"""The game rounds positions to 1 / RESOLUTION of a cell. The ties that this makes affect the order of the agents."""


def _spiral(radius: int) -> np.ndarray:
    """`[points]` complex: a grid's points by rising distance, equal ones in the order in which the game tries them."""
    octant = itertools.combinations_with_replacement(range(radius + 1), 2)
    points = []
    for b, a in sorted(octant, key=lambda point: point[0] ** 2 + point[1] ** 2):
        ring = [(b, -a), (a, b), (-b, a), (-a, -b), (a, -b), (b, a), (-a, b), (-b, -a)]
        points += [complex(*point) for point in dict.fromkeys(ring)]
    return np.array(points)


_SPIRAL = _spiral(40)
"""With the smallest unit's width between its points, it reaches across the map."""

_ALPHABETICAL = np.argsort(np.argsort(list(unit_types())))
"""By a unit's `kind`, the place of its type's name in the alphabet."""


@njit_inline
def find_room(units: np.ndarray, points: np.ndarray, i: int, room: np.ndarray, spread: float) -> bool:
    """Move `points[i]`, where unit i is wanted, clear of the units before it. Points are complex numbers here.

    Take the nearest free point of a grid as wide as the unit. Then try half that distance, pushed out of the units
    there, latest first, and keep the result if it is free. Returns whether `room` (`[x, y]`) had such a point within
    `spread`.
    """
    origin = points[i]
    for step in _SPIRAL:
        offset = 2.0 * units[i].radius * step
        if abs(offset) > spread:
            break
        if _is_free(units, points, i, room, origin + offset, GRID_OVERLAP):
            nearer = _pushed_out(units, points, i, origin + offset / 2)
            points[i] = nearer if _is_free(units, points, i, room, nearer, TOLERANCE + 1e-3) else origin + offset
            return True
    return False


@njit_inline
def _is_free(units: np.ndarray, points: np.ndarray, i: int, room: np.ndarray, point: complex, overlap: float) -> bool:
    if not (0 <= point.real < SIZE and 0 <= point.imag < SIZE and room[int(point.real), int(point.imag)]):
        return False
    for j in range(i - 1, -1, -1):
        if _is_nearer(points[j], point, units[i].radius + units[j].radius - overlap) and collide(units[i], units[j]):
            return False
    return True


@njit_inline
def _pushed_out(units: np.ndarray, points: np.ndarray, i: int, start: complex) -> complex:
    point = start
    for j in range(i - 1, -1, -1):
        width = units[i].radius + units[j].radius
        if _is_nearer(points[j], start, width) and collide(units[i], units[j]):
            apart = abs(point - points[j])
            if 0 < apart < width - TOLERANCE:
                point = points[j] + (point - points[j]) * (width - TOLERANCE) / apart
    return point


@njit_inline
def _is_nearer(a: complex, b: complex, distance: float) -> bool:
    between = a - b
    return math.sqrt(between.real**2 + between.imag**2) < distance


@njit_inline
def settle(units: np.ndarray, points: np.ndarray, n_agents: int, line_up: np.ndarray) -> None:
    """Put the units on their points, and copy them into `line_up`: the agents in SMAC's order, then the enemies."""
    for i in range(len(units)):
        units[i].x, units[i].y = _rounded(points[i].real), _rounded(points[i].imag)
    for i in range(len(units)):
        place = i
        if i < n_agents:
            place = 0
            for j in range(n_agents):
                place += _sort_key(units[j]) < _sort_key(units[i])
        line_up[place] = units[i]


@njit_inline
def _sort_key(unit: Record) -> tuple[int, float, float, int]:
    """SMAC sorts the agents by their type's name, then by x and y."""
    return _ALPHABETICAL[unit.kind], unit.x, unit.y, unit.number


@njit_inline
def _rounded(value: float) -> float:
    """Round to the game's resolution, but never up into the next cell."""
    return min(np.rint(value * RESOLUTION), (np.floor(value) + 1) * RESOLUTION - 1) / RESOLUTION
