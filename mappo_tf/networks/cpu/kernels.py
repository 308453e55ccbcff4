"""A whole network as two compiled loops, `forward` and `backward`, for what TensorFlow does slowly on a CPU.

A network is a list of operations, each of which reads one matrix and writes another. The rows are taken in order of
time, a tile at a time, and a tile goes through all operations while it is in the cache. Rows that nothing depends on
are left out. `packing` writes the list, and calls the loops.

`NAME_back` is the backward pass of `NAME`. Given the gradient of the output, it fills the gradient of the input, and
adds to the gradients of the weights.
"""

import numpy as np

from mappo_tf.networks.cpu.cells import cell, cell_back
from mappo_tf.networks.cpu.feedforward import activate, activate_back, dense, dense_back, norm, norm_back
from mappo_tf.networks.cpu.products import add_kernel_gradient
from mappo_tf.networks.cpu.records import COPY, DENSE, GRU, LSTM, NORM, POINT, POOL, ROW
from mappo_tf.networks.cpu.units import copy_columns, point, point_back, pool, pool_back, scratch_for_units
from mappo_tf.networks.cpu.vectors import Array, add_rows, copy, inlined, kernel

TILE = 240
"""The rows in a tile."""


@kernel
def plan(first: Array, turns: Array, wanted: Array, begin: int, end: int) -> Array:
    """From `[T, lanes]` flags, the `ROW`s of the lanes from `begin` to `end`, in order of time.

    A row is kept if it is wanted, or if a later row that is kept reads its state.
    """
    rows = np.empty(len(first) * (end - begin), ROW)
    reader = np.empty(end, np.int64)  # the next row of each lane's episode that is kept, or -1
    for lane in range(begin, end):
        reader[lane] = -1
    k = len(rows)
    for step in range(len(first) - 1, -1, -1):
        for lane in range(end - 1, begin - 1, -1):
            if wanted[step, lane] or (reader[lane] >= 0 and turns[step, lane]):
                k -= 1
                row = rows[k]
                row.step, row.lane, row.is_cleared, row.advances = step, lane, False, turns[step, lane]
                reader[lane] = k
            if first[step, lane] and reader[lane] >= 0:
                rows[reader[lane]].is_cleared = True
                reader[lane] = -1
    return rows[k:]


@kernel
def forward(
    operations: Array,
    edges: Array,
    aims: Array,
    weights: Array,
    rows: Array,
    x: Array,
    y: Array,
    state: Array,
    keeps_tiles: bool,
) -> Array:
    """Fill those `rows` of `y` from those of `x`, both `[T, lanes, ...]`, and advance the `[lanes, size]` state.

    edges: the column at which each matrix begins in a tile, and then the tile's width. The last holds the result.
    aims: `[POINTs, agents, units]`, the action that aims at each unit, or -1.
    Returns the tiles, for `backward`. Without `keeps_tiles`, a single tile is reused for all rows.
    """
    tiles = np.empty((-(-len(rows) // TILE) if keeps_tiles else 1, TILE * edges[-1]), np.float32)
    for begin in range(0, len(rows), TILE):
        tile_rows = rows[begin : begin + TILE]
        size = len(tile_rows)
        tile = tiles[begin // TILE % len(tiles)]
        _gather(x, tile_rows, _matrix(tile, edges, 0, size))
        for op in operations:
            source = _matrix(tile, edges, op.source, size)
            target = _matrix(tile, edges, op.target, size)
            saved = _matrix(tile, edges, op.saved, size)
            kernel, bias = weights[op.kernel :], weights[op.bias :]
            if op.kind == DENSE:
                dense(source, kernel, bias, target)
            elif op.kind == NORM:
                norm(source, kernel, bias, op.constant, target)
            elif op.kind == POOL:
                pool(op, source, kernel, target, saved, scratch_for_units(op, saved.shape[1]))
            elif op.kind == COPY:
                copy_columns(op, source, target)
            elif op.kind == POINT:
                point(op, source, aims[op.kernel], tile_rows, target)
            elif op.kind in (LSTM, GRU):
                cell(op.kind, source, kernel, bias, tile_rows, state, target, saved, np.empty(source.shape, np.float32))
            else:
                activate(op.kind, tile[TILE * edges[op.target] :][: target.size])
        _scatter(_matrix(tile, edges, len(edges) - 2, size), tile_rows, y)
    return tiles


@kernel
def backward(
    operations: Array,
    edges: Array,
    aims: Array,
    weights: Array,
    rows: Array,
    tiles: Array,
    dy: Array,
    dx: Array,
    d_state: Array,
    d_weights: Array,
) -> None:
    """From the `tiles` that `forward` filled, add to `d_weights`, and fill those rows of `dx` unless it is empty.

    `d_state` begins as zeros.
    """
    d_tile = np.empty(tiles.shape[1], np.float32)
    all_transposed = _transposed(operations, edges, weights)
    zeros = np.zeros(edges[-1], np.float32)
    for begin in range((len(rows) - 1) // TILE * TILE, -1, -TILE):
        tile_rows = rows[begin : begin + TILE]
        size = len(tile_rows)
        tile = tiles[begin // TILE]
        _gather(dy, tile_rows, _matrix(d_tile, edges, len(edges) - 2, size))
        for index in range(len(operations) - 1, -1, -1):
            op = operations[index]
            source, d_source = _matrix(tile, edges, op.source, size), _matrix(d_tile, edges, op.source, size)
            saved, d_saved = _matrix(tile, edges, op.saved, size), _matrix(d_tile, edges, op.saved, size)
            d_target = _matrix(d_tile, edges, op.target, size)
            kernel, transposed = weights[op.kernel :], all_transposed[op.kernel :]
            d_kernel, d_bias = d_weights[op.kernel :], d_weights[op.bias :]
            if op.kind == DENSE:
                needed = size if op.source or len(dx) else 0
                dense_back(source, transposed, zeros, d_target, d_source[:needed], d_kernel, d_bias)
            elif op.kind == NORM:
                norm_back(source, kernel, op.constant, d_target, d_source, d_kernel, d_bias)
            elif op.kind == POOL:
                pool_back(op, source, kernel, saved, d_target, d_kernel, scratch_for_units(op, saved.shape[1]))
            elif op.kind == POINT:
                point_back(op, source, aims[op.kernel], tile_rows, d_target)
            elif op.kind in (LSTM, GRU):
                d_product = d_source if op.kind == LSTM else np.empty(source.shape, np.float32)
                cell_back(
                    op.kind, source, transposed, tile_rows, saved, d_target, d_source, d_saved, d_product, d_state
                )
                add_kernel_gradient(saved, d_target.shape[1], d_product, d_kernel)
                if op.kind == GRU:
                    add_rows(d_product, d_bias)
            elif op.kind != COPY:
                at = TILE * edges[op.target]
                activate_back(op.kind, tile[at:], d_tile[at:][: d_target.size])
        if len(dx):
            _scatter(_matrix(d_tile, edges, 0, size), tile_rows, dx)


@kernel
def _matrix(tile: Array, edges: Array, index: int, rows: int) -> Array:
    columns = edges[index + 1] - edges[index]
    return tile[TILE * edges[index] :][: rows * columns].reshape(rows, columns)


@inlined
def _gather(sequences: Array, rows: Array, matrix: Array) -> None:
    for k in range(len(rows)):
        copy(sequences[rows[k].step, rows[k].lane], matrix[k, : sequences.shape[2]])


@inlined
def _scatter(matrix: Array, rows: Array, sequences: Array) -> None:
    for k in range(len(rows)):
        copy(matrix[k], sequences[rows[k].step, rows[k].lane])


@kernel
def _transposed(operations: Array, edges: Array, weights: Array) -> Array:
    """Like `weights`, with the transpose of each dense or recurrent kernel in that kernel's place."""
    transposed = np.empty(len(weights), np.float32)
    for op in operations:
        if op.kind in (DENSE, LSTM, GRU):
            inputs, outputs = edges[op.source + 1] - edges[op.source], edges[op.target + 1] - edges[op.target]
            if op.kind != DENSE:  # a recurrent kernel leads from the previous output to the gates
                inputs, outputs = outputs, inputs
            for j in range(outputs):
                for i in range(inputs):
                    transposed[op.kernel + j * inputs + i] = weights[op.kernel + i * outputs + j]
    return transposed
