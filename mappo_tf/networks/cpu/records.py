"""The records that the compiled loops read: a network's operations, and the rows to compute."""

from typing import Any

import numpy as np

Operation = Any
"""An element of an array of `OPERATION`s."""

DENSE, RELU, TANH, SIGMOID, NORM, POOL, COPY, LSTM, GRU, POINT = range(10)
OPERATION = np.dtype(
    [
        ("kind", np.int32),
        # The matrices that it reads, writes, and keeps further values in for the gradient. The input is matrix 0.
        ("source", np.int32),
        ("target", np.int32),
        ("saved", np.int32),
        # Where its weights begin in the vector of all weights. A POINT's `kernel` is its place among the `aims`.
        ("kernel", np.int32),
        ("bias", np.int32),
        # For POOL, COPY and POINT: a block of units in the input, and its first column in the target.
        ("start", np.int32),
        ("units", np.int32),
        ("features", np.int32),
        ("column", np.int32),
        ("averages", np.int32),  # as in `UnitPool`
        # A POINT applies to the rows whose input has `when_value` in `when_column`, or to all if that is -1.
        ("when_column", np.int32),
        ("when_value", np.int32),
        ("constant", np.float32),  # NORM's epsilon, or POINT's gain
    ]
)
ROW = np.dtype([("step", np.int32), ("lane", np.int32), ("is_cleared", np.bool_), ("advances", np.bool_)], align=True)
"""A row that is computed: whether its lane's state is cleared before it, and whether it changes that state."""
