"""Where units can be, and the way from any cell to any other."""

import functools
import math

import numpy as np

from mappo_tf.envs.battle.compiled import Record, f32, kernel, njit_inline
from mappo_tf.envs.battle.geometry import TOLERANCE, length
from mappo_tf.envs.battle.records import FLY, STRIDE, WALK
from mappo_tf.envs.battle.scenario import BORDER, MOVEMENTS, SIZE

STRAIGHT = -1
"""The waypoint of a route that goes straight to its goal."""
_CLEARANCE = 0.35
"""How far a straight stretch of a route keeps from walls."""

TERRAIN = np.dtype(
    [
        ("passable", "u1", (len(MOVEMENTS), SIZE, SIZE)),  # [movement, x, y]
        ("by_wall", "u1", (len(MOVEMENTS), SIZE, SIZE)),  # it or a cell around has a wall
        ("by_diagonal", "u1", (len(MOVEMENTS), SIZE, SIZE)),  # and that wall is a diagonal
        ("corner", "i1", (len(MOVEMENTS), SIZE, SIZE, 2)),  # which corner of the cell a diagonal wall cuts off, or 0, 0
        ("open", "u1", len(MOVEMENTS)),  # every way is straight
        ("waypoint", "i2", (FLY, SIZE * SIZE, SIZE * SIZE)),  # [movement, to, from]: the cell to head for, or STRAIGHT
    ],
    align=True,
)


def passable_cells(rows: tuple[str, ...]) -> np.ndarray:
    """`[movement, x, y]` bool."""
    cells = np.array([list(row) for row in rows]).T
    in_play = np.pad(np.ones((SIZE - 2 * BORDER,) * 2, bool), BORDER)
    return np.stack([np.isin(cells, list(symbols)) & in_play for symbols in MOVEMENTS.values()])


def region(passable: np.ndarray, x: int, y: int) -> np.ndarray:
    """The cells of `passable` (`[x, y]` bool) that can be reached from one of them."""
    reached, grown = np.zeros_like(passable), np.zeros_like(passable)
    grown[x, y] = True
    while not np.array_equal(reached, grown):
        reached = grown
        grown = passable & np.any([np.roll(reached, shift, axis) for shift in (-1, 0, 1) for axis in (0, 1)], axis=0)
    return reached


@functools.lru_cache(maxsize=16)
def build_terrain(rows: tuple[str, ...]) -> np.ndarray:
    """An array of one `TERRAIN`. Finding every route in advance makes path finding a single look-up."""
    terrain = np.zeros(1, TERRAIN)
    passable, by_wall = terrain["passable"][0].view(bool), terrain["by_wall"][0].view(bool)
    waypoint = terrain["waypoint"][0]
    passable[:] = passable_cells(rows)
    terrain["corner"][0] = corners = _cut_corners(passable)
    is_cut = corners[..., 0] != 0
    for dx in (-1, 0, 1):
        for dy in (-1, 0, 1):
            terrain["by_diagonal"][0] |= _shifted(is_cut, dx, dy)
            by_wall |= _shifted(~passable | is_cut, dx, dy)
    waypoint[WALK] = _routes(passable[WALK])
    no_cliffs = np.array_equal(passable[WALK], passable[STRIDE])
    waypoint[STRIDE] = waypoint[WALK] if no_cliffs else _routes(passable[STRIDE])
    terrain["open"][0] = [*(waypoint == STRAIGHT).all(axis=(1, 2)), True]
    return terrain


def _shifted(cells: np.ndarray, dx: int, dy: int) -> np.ndarray:
    """At `[movement, x, y]`, the value of cell (x + dx, y + dy)."""
    return np.roll(cells, (-dx, -dy), axis=(1, 2))


def _cut_corners(passable: np.ndarray) -> np.ndarray:
    """A wall that is drawn as a staircase is a straight diagonal, which fills half of the cell inside each step."""
    corners = np.zeros((*passable.shape, 2), np.int8)
    for dx in (-1, 1):
        for dy in (-1, 1):
            walled = ~_shifted(passable, dx, 0) & ~_shifted(passable, 0, dy)
            roomy = _shifted(passable, -dx, 0) & _shifted(passable, 0, -dy) & _shifted(passable, -dx, -dy)
            stepped = _shifted(passable, -dx, dy) | _shifted(passable, dx, -dy)
            corners[passable & walled & roomy & stepped] = dx, dy
    return corners


@njit_inline
def next_stop(terrain: Record, unit: Record, x: float, y: float) -> tuple[float, float]:
    """The point to head for on the way to (x, y)."""
    if terrain.open[unit.movement] or not (0 <= x < SIZE and 0 <= y < SIZE):
        return x, y
    cell = terrain.waypoint[unit.movement, _nearest_cell(terrain, unit, x, y), int(unit.x) * SIZE + int(unit.y)]
    if cell == STRAIGHT:
        return x, y
    return f32(cell // SIZE + 0.5), f32(cell % SIZE + 0.5)


@njit_inline
def _nearest_cell(terrain: Record, unit: Record, x: float, y: float) -> int:
    """The cell of (x, y) or, if the unit cannot enter that, the nearest around it: the nearer side of a cliff."""
    column, row = int(x), int(y)
    cell, nearest = column * SIZE + row, np.inf
    if not terrain.passable[unit.movement, column, row]:
        for i in range(max(column - 1, 0), min(column + 2, SIZE)):
            for j in range(max(row - 1, 0), min(row + 2, SIZE)):
                apart = length(i + 0.5 - x, j + 0.5 - y)
                if terrain.passable[unit.movement, i, j] and apart < nearest:
                    cell, nearest = i * SIZE + j, apart
    return cell


@njit_inline
def place(terrain: Record, unit: Record, x: float, y: float) -> None:
    """Move the unit to (x, y), or as near to it as walls allow."""
    x, y = f32(x), f32(y)  # test the cell of the value that will be stored
    column, row = int(x), int(y)
    if not terrain.by_wall[unit.movement, np.uint32(column), np.uint32(row)]:
        unit.x, unit.y = x, y
    elif terrain.passable[unit.movement, column, row]:
        _place_by_wall(terrain, unit, x, y)


@njit_inline
def _place_by_wall(terrain: Record, unit: Record, x: float, y: float) -> None:
    column, row, clearance = int(x), int(y), unit.inner_radius - TOLERANCE
    for i in (column, column - 1, column + 1):
        for j in (row, row - 1, row + 1):
            if not terrain.passable[unit.movement, i, j]:
                dx, dy = x - min(max(x, i), i + 1), y - min(max(y, j), j + 1)
                distance = length(dx, dy)
                if distance == 0:  # right on the wall's edge
                    x, y = x + (column - i) * clearance, y + (row - j) * clearance
                elif distance < clearance:
                    x, y = x + dx * (clearance / distance - 1), y + dy * (clearance / distance - 1)
    if terrain.by_diagonal[unit.movement, column, row]:
        x, y = _clear_of_diagonals(terrain, unit, x, y, clearance)
    if terrain.passable[unit.movement, int(f32(x)), int(f32(y))]:
        unit.x, unit.y = x, y


@njit_inline
def _clear_of_diagonals(terrain: Record, unit: Record, x: float, y: float, clearance: float) -> tuple[float, float]:
    column, row = int(x), int(y)
    for i in (column, column - 1, column + 1):
        for j in (row, row - 1, row + 1):
            east, north = terrain.corner[unit.movement, i, j, 0], terrain.corner[unit.movement, i, j, 1]
            if east:
                dx, dy = (x - i - 0.5) * east, (y - j - 0.5) * north  # from the cell's centre toward its cut corner
                depth = dx + dy + clearance * math.sqrt(2)
                if depth > 0 and dx + dy < 1 and abs(dx - dy) <= 1:
                    x, y = f32(x - east * depth / 2), f32(y - north * depth / 2)
    return x, y


def _routes(passable: np.ndarray) -> np.ndarray:
    """`[to, from]`: of the cells in plain view of `from`, the one that starts the shortest way to `to`.

    A goal that cannot be reached is approached as its nearest open cell, or else in a straight line.
    """
    waypoint = np.full((SIZE * SIZE, SIZE * SIZE), STRAIGHT, np.int16)
    cells = np.flatnonzero(passable)
    xs, ys = np.divmod(np.arange(SIZE * SIZE), SIZE)
    distance = np.hypot(xs[:, None] - xs[cells], ys[:, None] - ys[cells]).astype(np.float32)
    in_view = np.empty((len(cells), len(cells)), bool)
    _find_views(passable, xs[cells] + 0.5, ys[cells] + 0.5, in_view)
    if in_view.all():
        return waypoint
    first_hop = np.tile(cells.astype(np.int16), (len(cells), 1))
    _shorten(np.where(in_view, distance[cells], np.float32(np.inf)), first_hop)
    waypoint[:, cells] = np.where(first_hop == cells, STRAIGHT, first_hop).T[distance.argmin(axis=1)]
    return waypoint


@kernel
def _find_views(passable: np.ndarray, xs: np.ndarray, ys: np.ndarray, in_view: np.ndarray) -> None:
    """Whether a small unit can walk straight from each point to each other."""
    for a in range(len(xs)):
        for b in range(a + 1):
            samples = math.ceil(2 * length(xs[b] - xs[a], ys[b] - ys[a]))
            clear = True
            for sample in range(1, samples):
                x, y = xs[a] + (xs[b] - xs[a]) * sample / samples, ys[a] + (ys[b] - ys[a]) * sample / samples
                west, east = int(x - _CLEARANCE), int(x + _CLEARANCE)
                south, north = int(y - _CLEARANCE), int(y + _CLEARANCE)
                if not (passable[west, south] & passable[west, north] & passable[east, south] & passable[east, north]):
                    clear = False
                    break
            in_view[a, b] = in_view[b, a] = clear


@kernel
def _shorten(distance: np.ndarray, first_hop: np.ndarray) -> None:
    """Floyd and Warshall's shortest paths, in place. The margin keeps rounding from adding stops to a straight line."""
    for via in range(len(distance)):
        onward = distance[via]
        for start in range(len(distance)):
            there, hop, row, hops = distance[start, via], first_hop[start, via], distance[start], first_hop[start]
            for end in range(len(distance)):
                shorter = there + onward[end] + f32(1e-3) < row[end]
                row[end] = there + onward[end] if shorter else row[end]
                hops[end] = hop if shorter else hops[end]
