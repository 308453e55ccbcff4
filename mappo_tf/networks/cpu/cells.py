"""The compiled LSTM and GRU.

`x` has already been multiplied by the cell's input weights, and is overwritten with the gates. A row of `saved` holds
the state with which that row began, followed by an LSTM's tanh c or the recurrent term of a GRU's candidate.
"""

from mappo_tf.networks.cpu.products import add_product, product
from mappo_tf.networks.cpu.records import LSTM
from mappo_tf.networks.cpu.vectors import ONE, TWO, Array, add, clear, copy, inlined, sigmoid, tanh


@inlined
def cell(
    kind: int, x: Array, kernel: Array, bias: Array, rows: Array, state: Array, h: Array, saved: Array, recurrent: Array
) -> None:
    """Fill `h` and advance `state`, a time step at a time. `recurrent` is scratch space for a GRU's product."""
    width, size = h.shape[1], state.shape[1]
    begin = 0
    while begin < len(rows):
        end = begin
        while end < len(rows) and rows[end].step == rows[begin].step:
            if rows[end].is_cleared:
                clear(state[rows[end].lane])
            copy(state[rows[end].lane], saved[end, :size])
            end += 1
        if kind == LSTM:
            add_product(saved[begin:end], width, kernel, x[begin:end], 4 * width)
        else:
            product(saved[begin:end], width, kernel, bias, recurrent[begin:end], 3 * width)
        for k in range(begin, end):
            after = state[rows[k].lane]
            if kind == LSTM:
                _lstm_row(x[k], saved[k], after[width:], h[k])
            else:
                _gru_row(x[k], recurrent[k], saved[k], h[k])
            if rows[k].advances:
                copy(h[k], after[:width])
            else:
                copy(saved[k], after)
        begin = end


@inlined
def cell_back(
    kind: int,
    gates: Array,
    transposed: Array,
    rows: Array,
    saved: Array,
    dh: Array,
    dx: Array,
    d_before: Array,
    d_recurrent: Array,
    d_state: Array,
) -> None:
    """Also fills `d_recurrent`, from which the recurrent weights' gradients follow. An LSTM's is `dx` itself."""
    width = dh.shape[1]
    end = len(rows)
    while end > 0:
        begin = end
        while begin > 0 and rows[begin - 1].step == rows[end - 1].step:
            begin -= 1
            k = begin
            clear(d_before[k, : d_state.shape[1]])
            if rows[k].advances:
                d_after = d_state[rows[k].lane]
                add(d_after, dh[k])
                copy(d_after[width:], d_before[k, width : len(d_after)])
                clear(d_after)
            if kind == LSTM:
                _lstm_row_back(gates[k], saved[k], dh[k], d_before[k, width:], dx[k])
            else:
                _gru_row_back(gates[k], saved[k], dh[k], d_before[k], dx[k], d_recurrent[k])
        add_product(d_recurrent[begin:end], dx.shape[1], transposed, d_before[begin:end], width)
        for k in range(begin, end):
            if rows[k].is_cleared:
                clear(d_state[rows[k].lane])
            else:
                add(d_before[k], d_state[rows[k].lane])
        end = begin


@inlined
def _lstm_row(gates: Array, saved: Array, c: Array, h: Array) -> None:
    """One LSTM step for one row. It updates `c` in place."""
    width = len(h)
    i, f, g, o, tanh_c = gates, gates[width:], gates[2 * width :], gates[3 * width :], saved[2 * width :]
    for j in range(width):
        g[j] *= TWO
    for j in range(len(gates)):
        gates[j] = sigmoid(gates[j])
    for j in range(width):
        g[j] = TWO * g[j] - ONE
    for j in range(width):
        c[j] = f[j] * c[j] + i[j] * g[j]
    for j in range(width):
        tanh_c[j] = tanh(c[j])
    for j in range(width):
        h[j] = o[j] * tanh_c[j]


@inlined
def _lstm_row_back(gates: Array, saved: Array, dh: Array, dc: Array, dx: Array) -> None:
    """`dc` goes from the gradient of c after the row to that of c before it."""
    width = len(dh)
    i, f, g, o = gates, gates[width:], gates[2 * width :], gates[3 * width :]
    di, df, dg, do = dx, dx[width:], dx[2 * width :], dx[3 * width :]
    c_before, tanh_c = saved[width:], saved[2 * width :]
    for j in range(width):
        do[j] = dh[j] * tanh_c[j] * o[j] * (ONE - o[j])
        dc[j] += dh[j] * o[j] * (ONE - tanh_c[j] * tanh_c[j])
    for j in range(width):
        di[j] = dc[j] * g[j] * i[j] * (ONE - i[j])
        dg[j] = dc[j] * i[j] * (ONE - g[j] * g[j])
    for j in range(width):
        df[j] = dc[j] * c_before[j] * f[j] * (ONE - f[j])
        dc[j] *= f[j]


@inlined
def _gru_row(gates: Array, recurrent: Array, saved: Array, h: Array) -> None:
    width = len(h)
    reset, update, candidate = gates, gates[width:], gates[2 * width :]
    before, h_candidate = saved, saved[width:]
    copy(recurrent[2 * width :], h_candidate)
    for j in range(2 * width):
        gates[j] = sigmoid(gates[j] + recurrent[j])
    for j in range(width):
        candidate[j] = tanh(candidate[j] + reset[j] * h_candidate[j])
    for j in range(width):
        h[j] = candidate[j] + update[j] * (before[j] - candidate[j])


@inlined
def _gru_row_back(gates: Array, saved: Array, dh: Array, d_before: Array, dx: Array, d_recurrent: Array) -> None:
    width = len(dh)
    reset, update, candidate = gates, gates[width:], gates[2 * width :]
    d_reset, d_update, d_candidate = dx, dx[width:], dx[2 * width :]
    before, h_candidate, d_h_candidate = saved, saved[width:], d_recurrent[2 * width :]
    for j in range(width):
        d_candidate[j] = dh[j] * (ONE - update[j]) * (ONE - candidate[j] * candidate[j])
        d_before[j] = dh[j] * update[j]
    for j in range(width):
        d_update[j] = dh[j] * (before[j] - candidate[j]) * update[j] * (ONE - update[j])
    for j in range(width):
        d_reset[j] = d_candidate[j] * h_candidate[j] * reset[j] * (ONE - reset[j])
        d_h_candidate[j] = d_candidate[j] * reset[j]
    copy(dx, d_recurrent[: 2 * width])
