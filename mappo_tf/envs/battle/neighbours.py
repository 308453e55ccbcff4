"""Finding the units near one, eight at a time.

A battle's `positions` are `[4, units]` float32: a copy of each unit's place and radius, padded to a multiple of `LANES`
for vector instructions. At up to 200 units, scanning them all is faster than keeping a grid.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mappo_tf.envs.battle.compiled import Record, kernel, njit_inline
from mappo_tf.envs.battle.geometry import collide

LANES = 8
LIVING, STANDING, Y, RADIUS = range(4)
"""The rows. `LIVING` holds the x of living units and `STANDING` that of those at rest, and `NOWHERE` for others."""
NOWHERE = np.float32(1e6)


@kernel
def empty_positions(n_units: int) -> np.ndarray:
    n_vectors = (n_units + LANES - 1) // LANES
    positions = np.zeros((4, n_vectors * LANES), np.float32)
    for i in range(positions.shape[1]):
        positions[LIVING, i] = positions[STANDING, i] = NOWHERE
    return positions


@njit_inline
def track(positions: np.ndarray, i: int, unit: Record) -> None:
    """Bring unit i's column of `positions` up to date."""
    x = unit.x if unit.health > 0 else NOWHERE
    positions[LIVING, i] = x
    positions[STANDING, i] = NOWHERE if unit.moving else x
    positions[Y, i] = unit.y
    positions[RADIUS, i] = unit.radius


@njit_inline
def find_neighbours(
    units: np.ndarray, positions: np.ndarray, among: int, i: int, reach: float, found: np.ndarray
) -> int:
    """List in `found` the `LIVING` or `STANDING` units within `reach` that unit i collides with. Returns how many."""
    unit = units[i]
    count = 0
    start = 0
    while start < len(units):
        near = _near(positions, among, start, i, unit, reach)
        while near:
            j = np.uint16(start + _lowest_bit(near))
            near &= near - np.uint64(1)
            found[np.uint16(count)] = j
            count += collide(unit, units[j])
        start += 64
    if unit.enemy & (not unit.built_in_ai):
        _put_friends_first(units, found[:count])
    return count


@njit_inline
def _put_friends_first(units: np.ndarray, found: np.ndarray) -> None:
    """Move a commanded enemy's friends to the front of `found`, where an agent's friends are in its own list.

    Collisions are resolved in this order, which would otherwise favour one side.
    """
    friends = 0
    for k in range(len(found)):
        j = found[k]
        if units[j].enemy:
            for later in range(k, friends, -1):
                found[later] = found[later - 1]
            found[friends] = j
            friends += 1


@njit_inline
def _near(positions: np.ndarray, among: int, start: int, i: int, unit: Record, reach: float) -> np.uint64:
    """A bit for each of the 64 units from `start` on: whether it is within `reach` of unit i, and not i itself."""
    at = start
    bits = np.uint64(0)
    while True:
        bits |= _touching(positions, among, at, unit.x, unit.y, unit.radius + reach) << np.uint64(at % 64)
        at += LANES
        if (at == positions.shape[1]) | (at % 64 == 0):
            return bits & ~(np.uint64(start == i - i % 64) << np.uint64(i % 64))


@intrinsic
def _touching(_: Any, positions: Any, among: Any, at: Any, x: Any, y: Any, radius: Any) -> Any:
    """A bit for each of the `LANES` units from `at` on: whether it touches the circle of `radius` around (x, y)."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        lanes = ir.VectorType(ir.IntType(32), LANES)

        array = context.make_array(signature.args[0])(context, code, arguments[0])

        def load(row: Any) -> Any:
            first = code.add(code.mul(code.extract_value(array.shape, 1), row), arguments[2])
            return code.load(code.bitcast(code.gep(array.data, [first]), vector.as_pointer()), align=4)

        def repeat(value: Any) -> Any:
            first = code.insert_element(vector(None), value, lanes.element(0))
            return code.shuffle_vector(first, first, lanes(None))

        xs, ys, radii = map(load, (arguments[1], ir.IntType(64)(Y), ir.IntType(64)(RADIUS)))
        x, y, radius = map(repeat, arguments[3:])
        dx = code.fsub(xs, x)
        dy = code.fsub(ys, y)
        span = code.fadd(radii, radius)
        touching = code.fcmp_ordered("<=", code.fadd(code.fmul(dx, dx), code.fmul(dy, dy)), code.fmul(span, span))
        return code.zext(code.bitcast(touching, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(positions, types.int64, types.int64, types.float32, types.float32, types.float32), build


@intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), build
