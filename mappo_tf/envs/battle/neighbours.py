"""Finding the units near one, eight at a time.

A battle's `discs` are `[3, room]` float32: a copy of each unit's x, y and radius, laid out for vector instructions.
At up to 200 units, scanning them all is faster than keeping a grid.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mappo_tf.envs.battle.compiled import Record, kernel, rule
from mappo_tf.envs.battle.geometry import collide

LANES = 8
NOWHERE = np.float32(1e6)
"""The x of a disc that stands for no living unit."""


@kernel
def no_discs(n_units: int) -> np.ndarray:
    discs = np.zeros((3, -(-n_units // LANES) * LANES), np.float32)
    for i in range(discs.shape[1]):
        discs[0, i] = NOWHERE
    return discs


@rule
def track(discs: np.ndarray, i: int, unit: Record) -> None:
    """Bring unit i's disc up to date."""
    discs[0, i], discs[1, i], discs[2, i] = unit.x if unit.health > 0 else NOWHERE, unit.y, unit.radius


@rule
def find_neighbours(units: np.ndarray, discs: np.ndarray, i: int, reach: float, found: np.ndarray) -> int:
    """List in `found` the living units within `reach` of unit i that it can collide with. Returns how many."""
    unit, count = units[i], 0
    for start in range(0, discs.shape[1], 64):
        near = _near(discs, start, i, reach)
        while near:
            j = start + _lowest_bit(near)
            near &= near - np.uint64(1)
            found[count] = j
            count += collide(unit, units[j])
    return count


@rule
def has_neighbour(units: np.ndarray, discs: np.ndarray, i: int, reach: float) -> bool:
    for start in range(0, discs.shape[1], 64):
        near = _near(discs, start, i, reach)
        while near:
            if collide(units[i], units[start + _lowest_bit(near)]):
                return True
            near &= near - np.uint64(1)
    return False


@rule
def _near(discs: np.ndarray, start: int, i: int, reach: float) -> np.uint64:
    """A bit for each of the 64 discs from `start` on: whether it is another within `reach` of disc i."""
    x, y, radius, bits = discs[0, i], discs[1, i], discs[2, i] + np.float32(reach), np.uint64(0)
    at = start
    while True:
        bits |= _touching(discs, at, x, y, radius) << np.uint64(at % 64)
        at += LANES
        if at == discs.shape[1] or at % 64 == 0:
            break
    return bits & ~(np.uint64(0 <= i - start < 64) << np.uint64(i % 64))


@intrinsic
def _touching(_: Any, discs: Any, at: Any, x: Any, y: Any, radius: Any) -> Any:
    """A bit for each of the `LANES` discs from `at` on: whether it touches the given one."""

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        vector, lanes = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)

        array = context.make_array(signature.args[0])(context, code, arguments[0])

        def load(row: int) -> Any:
            first = code.add(code.mul(code.extract_value(array.shape, 1), ir.IntType(64)(row)), arguments[1])
            return code.load(code.bitcast(code.gep(array.data, [first]), vector.as_pointer()), align=4)

        def repeat(value: Any) -> Any:
            first = code.insert_element(vector(None), value, lanes.element(0))
            return code.shuffle_vector(first, first, lanes(None))

        (xs, ys, radii), (x, y, radius) = map(load, range(3)), map(repeat, arguments[2:])
        dx, dy, span = code.fsub(xs, x), code.fsub(ys, y), code.fadd(radii, radius)
        touching = code.fcmp_ordered("<=", code.fadd(code.fmul(dx, dx), code.fmul(dy, dy)), code.fmul(span, span))
        return code.zext(code.bitcast(touching, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(discs, types.int64, types.float32, types.float32, types.float32), build


@intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    def build(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), build
