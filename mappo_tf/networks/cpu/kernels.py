"""Compiled loops for what TensorFlow does slowly on a CPU: many small steps through time, normalisation, and pooling.

They work on packed rows (see `packing`). A table of states has one for each row, followed by the initial states.
"""

import math

import numpy as np

from mappo_tf.core import compiling

Array = np.ndarray
ZERO, ONE, TWO, LIMIT, LN2 = map(np.float32, (0, 1, 2, 40, math.log(2)))
LOG2E = ONE / LN2
TAYLOR = tuple(np.float32(1 / math.factorial(n)) for n in reversed(range(7)))
TILE = 16
"""Rows whose units are pooled together, so that their layer stays in the cache."""
_FASTMATH = {"contract", "reassoc", "nsz"}  # NaN must still spread, so that divergence is noticed


def njit_inline(function: compiling.F) -> compiling.F:
    return compiling.inlined(function, fastmath=_FASTMATH)


def kernel(function: compiling.F) -> compiling.F:
    return compiling.cached(function, fastmath=_FASTMATH)


@kernel
def plan(first: Array, turns: Array, wanted: Array, multiple: int) -> tuple[Array, Array, Array]:
    """From `[T, lanes]` flags, work out the fields of a `Packing`.

    A row is kept if it is wanted, or if a later row that is kept reads its state. The number of rows is then rounded up
    to a `multiple` with rows that are not needed. These form one extra step at the end, and start from zeros.
    """
    steps, lanes = first.shape
    needed, read_later = np.empty((steps, lanes), np.bool_), np.zeros(lanes, np.bool_)
    count = 0
    for t in range(steps - 1, -1, -1):
        for lane in range(lanes):
            needed[t, lane] = wanted[t, lane] or (read_later[lane] and turns[t, lane])
            read_later[lane] = (read_later[lane] or needed[t, lane]) and not first[t, lane]
            count += needed[t, lane]
    size = min(-(-count // multiple) * multiple, steps * lanes)
    places, reads, bounds = np.empty(size, np.int32), np.empty(size, np.int32), np.zeros(steps + 2, np.int32)
    latest = np.arange(size, size + lanes)  # the entry of the table that holds each lane's state
    blank = size + lanes
    k = 0
    spare = count
    for t in range(steps):
        for lane in range(lanes):
            if first[t, lane]:
                latest[lane] = blank
            if needed[t, lane]:
                places[k], reads[k] = t * lanes + lane, latest[lane]
                if turns[t, lane]:
                    latest[lane] = k
                k += 1
            elif spare < size:
                places[spare], reads[spare] = t * lanes + lane, blank
                spare += 1
        bounds[t + 1] = k
    bounds[-1] = size
    return places, reads, bounds


@njit_inline
def _sigmoid(x: np.float32) -> np.float32:
    """To within 2e-7, by e^y = 2^n e^(y − n ln 2). Unlike the C library's exp, this is vectorised."""
    y = LIMIT if x < -LIMIT else -LIMIT if x > LIMIT else -x
    n = np.rint(y * LOG2E)
    rest, series = y - n * LN2, np.float32(0)
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    return ONE / (ONE + series * np.int32((np.int32(n) + 127) << 23).view(np.float32))


@njit_inline
def _tanh(x: np.float32) -> np.float32:
    return TWO * _sigmoid(TWO * x) - ONE


@njit_inline
def _gather(table: Array, reads: Array, rows: Array, begin: int, end: int) -> None:
    for k in range(begin, end):
        source, row = table[reads[k]], rows[k]
        for j in range(len(row)):
            row[j] = source[j]


@njit_inline
def _add(target: Array, row: Array) -> None:
    for j in range(len(row)):
        target[j] += row[j]


@njit_inline
def _lstm_row(x: Array, gates: Array, c_before: Array, c: Array, h: Array) -> None:
    width = len(h)
    i, f, g, o = gates[:width], gates[width : 2 * width], gates[2 * width : 3 * width], gates[3 * width :]
    _add(gates, x)
    _add(g, g)
    for j in range(len(gates)):
        gates[j] = _sigmoid(gates[j])
    for j in range(width):
        g[j] = TWO * g[j] - ONE
        c[j] = f[j] * c_before[j] + i[j] * g[j]
    for j in range(width):
        h[j] = o[j] * _tanh(c[j])


@njit_inline
def _lstm_row_back(dh: Array, dc: Array, gates: Array, c: Array, c_before: Array, dx: Array, dc_before: Array) -> None:
    width = len(dh)
    i, f, g, o = gates[:width], gates[width : 2 * width], gates[2 * width : 3 * width], gates[3 * width :]
    di, df, dg, do = dx[:width], dx[width : 2 * width], dx[2 * width : 3 * width], dx[3 * width :]
    for j in range(width):
        squashed = _tanh(c[j])
        do[j] = dh[j] * squashed * o[j] * (ONE - o[j])
        dc[j] += dh[j] * o[j] * (ONE - squashed * squashed)
    for j in range(width):
        di[j] = dc[j] * g[j] * i[j] * (ONE - i[j])
        dg[j] = dc[j] * i[j] * (ONE - g[j] * g[j])
    for j in range(width):
        df[j] = dc[j] * c_before[j] * f[j] * (ONE - f[j])
        dc_before[j] += dc[j] * f[j]


@kernel
def lstm(
    x: Array, weights: Array, reads: Array, bounds: Array, h: Array, c: Array, before: Array, gates: Array
) -> None:
    """Fills the tables `h` and `c`, the h that each row read, and its gates."""
    for t in range(len(bounds) - 1):
        begin, end = bounds[t], bounds[t + 1]
        _gather(h, reads, before, begin, end)
        np.dot(before[begin:end], weights, gates[begin:end])
        for k in range(begin, end):
            _lstm_row(x[k], gates[k], c[reads[k]], c[k], h[k])


@kernel
def lstm_back(dh: Array, weights: Array, reads: Array, bounds: Array, c: Array, gates: Array, dx: Array) -> None:
    """`dh` is a table that begins as the outputs' gradient, and `weights` are transposed. Fills `dx`."""
    dc = np.zeros_like(dh)
    for t in range(len(bounds) - 2, -1, -1):
        begin, end = bounds[t], bounds[t + 1]
        for k in range(begin, end):
            _lstm_row_back(dh[k], dc[k], gates[k], c[k], c[reads[k]], dx[k], dc[reads[k]])
        np.dot(dx[begin:end], weights, dh[begin:end])
        for k in range(begin, end):
            _add(dh[reads[k]], dh[k])


@njit_inline
def _gru_row(x: Array, bias: Array, before: Array, gates: Array, candidate: Array, h: Array) -> None:
    width = len(h)
    reset, update, recalled, x_candidate = gates[:width], gates[width : 2 * width], gates[2 * width :], x[2 * width :]
    _add(gates, bias)
    for j in range(2 * width):
        gates[j] = _sigmoid(gates[j] + x[j])
    for j in range(width):
        candidate[j] = _tanh(x_candidate[j] + reset[j] * recalled[j])
    for j in range(width):
        h[j] = candidate[j] + update[j] * (before[j] - candidate[j])


@njit_inline
def _gru_row_back(dh: Array, before: Array, gates: Array, candidate: Array, dx: Array, dh_before: Array) -> None:
    width = len(dh)
    reset, update, recalled = gates[:width], gates[width : 2 * width], gates[2 * width :]
    d_reset, d_update, d_candidate = dx[:width], dx[width : 2 * width], dx[2 * width :]
    for j in range(width):
        d_candidate[j] = dh[j] * (ONE - update[j]) * (ONE - candidate[j] * candidate[j])
        dh_before[j] += dh[j] * update[j]
    for j in range(width):
        d_update[j] = dh[j] * (before[j] - candidate[j]) * update[j] * (ONE - update[j])
    for j in range(width):
        d_reset[j] = d_candidate[j] * recalled[j] * reset[j] * (ONE - reset[j])


@njit_inline
def _through_reset(dx: Array, gates: Array, d_product: Array) -> None:
    width = len(dx) // 3
    d_candidate, d_recalled = dx[2 * width :], d_product[2 * width :]
    for j in range(2 * width):
        d_product[j] = dx[j]
    for j in range(width):
        d_recalled[j] = d_candidate[j] * gates[j]


@kernel
def gru(
    x: Array,
    weights: Array,
    bias: Array,
    reads: Array,
    bounds: Array,
    h: Array,
    before: Array,
    gates: Array,
    new: Array,
) -> None:
    """Fills the table `h`, the h that each row read, its gates (reset, update, recurrent term) and its candidate."""
    for t in range(len(bounds) - 1):
        begin, end = bounds[t], bounds[t + 1]
        _gather(h, reads, before, begin, end)
        np.dot(before[begin:end], weights, gates[begin:end])
        for k in range(begin, end):
            _gru_row(x[k], bias, before[k], gates[k], new[k], h[k])


@kernel
def gru_back(
    dh: Array,
    weights: Array,
    reads: Array,
    bounds: Array,
    before: Array,
    gates: Array,
    new: Array,
    dx: Array,
    dp: Array,
) -> None:
    """As `lstm_back`. `dp` gets the gradient of the recurrent product."""
    for t in range(len(bounds) - 2, -1, -1):
        begin, end = bounds[t], bounds[t + 1]
        for k in range(begin, end):
            _gru_row_back(dh[k], before[k], gates[k], new[k], dx[k], dh[reads[k]])
            _through_reset(dx[k], gates[k], dp[k])
        np.dot(dp[begin:end], weights, dh[begin:end])
        for k in range(begin, end):
            _add(dh[reads[k]], dh[k])


@njit_inline
def _moments(row: Array, epsilon: float) -> tuple[np.float32, np.float32]:
    """The mean, and one over the standard deviation."""
    total = squares = np.float32(0)
    for j in range(len(row)):
        total += row[j]
    mean = total / np.float32(len(row))
    for j in range(len(row)):
        squares += (row[j] - mean) * (row[j] - mean)
    return mean, ONE / np.sqrt(squares / np.float32(len(row)) + np.float32(epsilon))


@kernel
def layer_norm(x: Array, scale: Array, bias: Array, epsilon: float, y: Array) -> None:
    for k in range(len(x)):
        mean, inverse_std = _moments(x[k], epsilon)
        for j in range(len(scale)):
            y[k, j] = (x[k, j] - mean) * inverse_std * scale[j] + bias[j]


@kernel
def layer_norm_back(
    dy: Array, x: Array, scale: Array, epsilon: float, dx: Array, d_scale: Array, d_bias: Array
) -> None:
    """Fills `dx`, and adds to `d_scale` and `d_bias`."""
    width = len(scale)
    for k in range(len(x)):
        mean, inverse_std = _moments(x[k], epsilon)
        level = slope = np.float32(0)
        for j in range(width):
            level += dy[k, j] * scale[j]
            slope += dy[k, j] * scale[j] * (x[k, j] - mean)
        level, slope = level / np.float32(width), slope * inverse_std * inverse_std / np.float32(width)
        for j in range(width):
            dx[k, j] = inverse_std * (dy[k, j] * scale[j] - level - slope * (x[k, j] - mean))
        for j in range(width):
            d_scale[j] += dy[k, j] * (x[k, j] - mean) * inverse_std
            d_bias[j] += dy[k, j]


@kernel
def _embed_units(
    x: Array, start: int, units: int, layer: Array, present: Array, embedded: Array, bounds: Array
) -> None:
    """Copy the units that are not all zeros to `present`, and their outputs of the layer to `embedded`.

    The last column of `present` stays 1, for the bias. The units of row k lie from `bounds[k]` to `bounds[k + 1]`.
    """
    features, count = present.shape[1] - 1, 0
    for k in range(len(x)):
        for at in range(start, start + units * features, features):
            unit, copy, there = x[k, at : at + features], present[count], False
            for f in range(features):
                copy[f] = unit[f]
                there |= unit[f] != 0
            count += there
        bounds[k + 1] = count
    np.dot(present[:count], layer, embedded[:count])


@njit_inline
def _pool_unit(embedded: Array, place: np.float32, scale: np.float32, y: Array, argmax: Array) -> None:
    total, maximum = y[: len(embedded)], y[len(embedded) :]
    for j in range(len(embedded)):
        value, best = embedded[j], maximum[j]
        total[j] += ZERO if value < 0 else scale * value
        argmax[j] = place if value > best else argmax[j]
        maximum[j] = value if value > best else best


@njit_inline
def _pool_unit_back(embedded: Array, place: np.float32, scale: np.float32, dy: Array, argmax: Array) -> None:
    """Replaces `embedded` by its gradient."""
    d_total, d_maximum = dy[: len(embedded)], dy[len(embedded) :]
    for j in range(len(embedded)):
        embedded[j] = np.float32(embedded[j] > 0) * (scale * d_total[j] + np.float32(argmax[j] == place) * d_maximum[j])


@kernel
def _tile_buffers(units: int, layer: Array) -> tuple[Array, Array, Array]:
    present = np.ones((TILE * units, len(layer)), np.float32)
    embedded = np.empty((TILE * units, layer.shape[1]), np.float32)
    return present, embedded, np.zeros(TILE + 1, np.int64)


@kernel
def pool(x: Array, start: int, units: int, layer: Array, y: Array, column: int, argmax: Array) -> None:
    """From `column` on, `y` gets the scaled sum of the units' ReLU layer beside its maximum.

    `argmax` gets the unit that has the maximum. The layer's last row is its bias.
    """
    present, embedded, bounds = _tile_buffers(units, layer)
    scale = np.float32(1 / math.sqrt(units))
    y[:, column : column + 2 * layer.shape[1]] = 0
    argmax[:] = -1
    for begin in range(0, len(x), TILE):
        tile = x[begin : begin + TILE]
        _embed_units(tile, start, units, layer, present, embedded, bounds)
        for k in range(len(tile)):
            for unit in range(bounds[k], bounds[k + 1]):
                _pool_unit(embedded[unit], np.float32(unit), scale, y[begin + k, column:], argmax[begin + k])


@kernel
def pool_back(x: Array, start: int, units: int, layer: Array, dy: Array, column: int, argmax: Array) -> Array:
    """The layer's gradient, from that of `y`."""
    present, embedded, bounds = _tile_buffers(units, layer)
    scale = np.float32(1 / math.sqrt(units))
    d_layer = np.zeros_like(layer)
    for begin in range(0, len(x), TILE):
        tile = x[begin : begin + TILE]
        _embed_units(tile, start, units, layer, present, embedded, bounds)
        for k in range(len(tile)):
            for unit in range(bounds[k], bounds[k + 1]):
                _pool_unit_back(embedded[unit], np.float32(unit), scale, dy[begin + k, column:], argmax[begin + k])
        count = bounds[len(tile)]
        d_layer += np.dot(present[:count].T, embedded[:count])
    return d_layer
