"""The compiled layers for SMAC's units: `UnitPool` and `PointerHead`."""

import math

import numpy as np

from mappo_tf.networks.cpu.products import add_kernel_gradient, product
from mappo_tf.networks.cpu.records import Operation
from mappo_tf.networks.cpu.vectors import ZERO, Array, clear, copy, inlined, kernel

POOL_TILE = 16
"""The number of rows whose units go through their layer in one product."""

UnitScratch = tuple[Array, Array, Array]
"""For `POOL_TILE` rows: the units that are present, their layer's outputs, and where each row's units begin."""


@kernel
def scratch_for_units(op: Operation, width: int) -> UnitScratch:
    most = POOL_TILE * op.units
    present = np.empty((most, op.features + 1), np.float32)
    return present, np.empty((most, width), np.float32), np.empty(POOL_TILE + 1, np.intp)


@inlined
def _embed_units(op: Operation, x: Array, layer: Array, scratch: UnitScratch) -> None:
    """Apply the layer to the units that are present, and fill `scratch`. A unit that is all zeros is not present.

    The bias follows the kernel in `layer`. A 1 follows each unit, so that one product gives the gradients of both.
    """
    present, embedded, bounds = scratch
    count = bounds[0] = 0
    for k in range(len(x)):
        for at in range(op.start, op.start + op.units * op.features, op.features):
            unit, kept, is_there = x[k, at:], present[count], False
            for f in range(op.features):
                kept[f] = unit[f]
                is_there |= unit[f] != 0
            kept[op.features] = 1
            count += is_there  # without a branch: the next unit overwrites an absent one
        bounds[k + 1] = count
    width = embedded.shape[1]
    product(present, op.features, layer, layer[op.features * width :], embedded[:count], width)


@inlined
def _scale_of_sum(op: Operation, present: int) -> np.float32:
    return np.float32(1 / max(present, 1) if op.averages else 1 / math.sqrt(op.units))


@inlined
def pool(op: Operation, x: Array, layer: Array, y: Array, argmax: Array, scratch: UnitScratch) -> None:
    """`y` gets the scaled sum of the units' ReLU layer, beside its maximum. `argmax` records which unit gave that."""
    _, embedded, bounds = scratch
    width = argmax.shape[1]
    for k in range(len(x)):
        if k % POOL_TILE == 0:
            _embed_units(op, x[k : k + POOL_TILE], layer, scratch)
        total, maximum, winner = y[k, op.column :], y[k, op.column + width :], argmax[k]
        clear(total[: 2 * width])
        clear(winner)
        first, end = bounds[k % POOL_TILE], bounds[k % POOL_TILE + 1]
        scale = _scale_of_sum(op, end - first)
        if op.averages:
            total[2 * width] = math.log(1 + end - first)
        for unit in range(first, end):
            values, place = embedded[unit], np.float32(unit + 1)
            for j in range(width):
                value, best = values[j], maximum[j]
                total[j] += ZERO if value < 0 else scale * value
                winner[j] = max(winner[j], place * np.float32(value > best))
                maximum[j] = max(best, value)


@inlined
def pool_back(
    op: Operation, x: Array, layer: Array, argmax: Array, dy: Array, d_layer: Array, scratch: UnitScratch
) -> None:
    """No gradient reaches `x`."""
    present, embedded, bounds = scratch
    width = argmax.shape[1]
    for begin in range(0, len(x), POOL_TILE):
        tile = x[begin : begin + POOL_TILE]
        _embed_units(op, tile, layer, scratch)
        for k in range(len(tile)):
            d_total, d_maximum = dy[begin + k, op.column :], dy[begin + k, op.column + width :]
            winner, scale = argmax[begin + k], _scale_of_sum(op, bounds[k + 1] - bounds[k])
            for unit in range(bounds[k], bounds[k + 1]):
                values, place = embedded[unit], np.float32(unit + 1)  # each value is overwritten by its gradient
                for j in range(width):
                    gradient = scale * d_total[j] + np.float32(winner[j] == place) * d_maximum[j]
                    values[j] = np.float32(values[j] > 0) * gradient
        add_kernel_gradient(present, op.features + 1, embedded[: bounds[len(tile)]], d_layer)


@inlined
def copy_columns(op: Operation, x: Array, y: Array) -> None:
    for k in range(len(x)):
        copy(x[k, op.start :], y[k, op.column : op.column + op.features])


@inlined
def _units_aimed_at(op: Operation, row: Array) -> int:
    return op.units if op.when_column < 0 or row[op.when_column] == op.when_value else 0


@inlined
def point(op: Operation, x: Array, aims: Array, rows: Array, y: Array) -> None:
    """Add the product of each unit's features and the query, which is in `y`, to the action that aims at it."""
    for k in range(len(x)):
        query, actions = y[k, op.column :], aims[rows[k].lane % len(aims)]
        for unit in range(_units_aimed_at(op, x[k])):
            if actions[unit] >= 0:
                features, score = x[k, op.start + unit * op.features :], ZERO
                for f in range(op.features):
                    score += query[f] * features[f]
                y[k, actions[unit]] += op.constant * score


@inlined
def point_back(op: Operation, x: Array, aims: Array, rows: Array, dy: Array) -> None:
    """Fills the query's columns of `dy`."""
    for k in range(len(x)):
        d_query, actions = dy[k, op.column : op.column + op.features], aims[rows[k].lane % len(aims)]
        clear(d_query)
        for unit in range(_units_aimed_at(op, x[k])):
            if actions[unit] >= 0:
                features, d_score = x[k, op.start + unit * op.features :], op.constant * dy[k, actions[unit]]
                for f in range(op.features):
                    d_query[f] += d_score * features[f]
