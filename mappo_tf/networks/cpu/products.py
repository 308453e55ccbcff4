"""Products of small matrices, for the compiled loops.

BLAS first copies both operands into a layout of its own. At the sizes of a recurrent step that takes a third of its
time. Here a block of the result stays in the processor's vector registers, and the operands are read where they are.
Each row of a result is the same whatever other rows are computed with it.
"""

from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from mappo_tf.core import compiling

Array = np.ndarray
Pointer = Any
Rows = tuple[Pointer, int]
"""A matrix: where it begins, and the distance from one row to the next. With a distance of 0, all rows are the same."""

COLUMNS = 32 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 16
"""The width of a block: two registers on x86. With its six rows, that leaves a few registers for the operands."""
ROWS = 6
DEPTH = 256
"""A block's sums are taken in parts of this many terms, so that the columns that they read stay in the cache."""

_VECTOR = ir.VectorType(ir.FloatType(), COLUMNS)


@compiling.inlined
def product(x: Array, inputs: int, kernel: Array, bias: Array, y: Array, outputs: int) -> None:
    """y[:, :outputs] = x[:, :inputs] kernel + bias.

    Here and below, a kernel or a bias is passed as a flat array that begins with its values, and may be longer.
    """
    shape = len(y), inputs, outputs
    _multiply(shape, _rows(x), 1, (_start_of(kernel), outputs), (_start_of(bias), 0), _rows(y))


@compiling.inlined
def add_product(x: Array, inputs: int, kernel: Array, y: Array, outputs: int) -> None:
    """y[:, :outputs] += x[:, :inputs] kernel."""
    _multiply((len(y), inputs, outputs), _rows(x), 1, (_start_of(kernel), outputs), _rows(y), _rows(y))


@compiling.inlined
def add_kernel_gradient(x: Array, inputs: int, dy: Array, d_kernel: Array) -> None:
    """d_kernel += x[:, :inputs]ᵀ dy."""
    total = _start_of(d_kernel), dy.shape[1]
    _multiply((inputs, len(dy), dy.shape[1]), (_start_of(x), 1), x.shape[1], _rows(dy), total, total)


@compiling.inlined
def _rows(matrix: Array) -> Rows:
    return _start_of(matrix), matrix.shape[1]


@compiling.called
def _multiply(shape: tuple[int, int, int], a: Rows, a_column: int, b: Rows, start: Rows, c: Rows) -> None:
    """c[m, n] = start[m, n] + a[m, k] b[k, n], for a `shape` of (m, k, n). `a_column` is a's column stride."""
    m, k, n = shape
    panel, edge = _allocate_panel(), _allocate_panel()
    for term in range(0, k, DEPTH):
        terms = min(DEPTH, k - term)
        for column in range(0, n, COLUMNS):
            columns = min(COLUMNS, n - column)
            _copy_rows(terms, columns, b, term * b[1] + column, panel)
            for row in range(0, m, ROWS):
                rows = min(ROWS, m - row)
                source, source_at = start, row * start[1] + column
                target, target_at = c, row * c[1] + column
                if columns < COLUMNS:  # whole vectors would reach beyond the matrices
                    _copy_rows(rows, columns, source, source_at, edge)
                    source = target = edge, COLUMNS
                    source_at = target_at = 0
                a_at = row * a[1] + term * a_column
                _block(rows, terms, a, a_at, a_column, panel, source, source_at, target, target_at)
                if columns < COLUMNS:
                    for i in range(rows):
                        for j in range(columns):
                            c[0][(row + i) * c[1] + column + j] = edge[i * COLUMNS + j]
        start = c


@compiling.inlined
def _copy_rows(rows: int, columns: int, source: Rows, source_at: int, vectors: Pointer) -> None:
    """Copy rows into `vectors`, each padded with zeros to `COLUMNS` floats."""
    for i in range(rows):
        read, write = source_at + i * source[1], i * COLUMNS
        if columns == COLUMNS:
            _store(vectors, write, _load(source[0], read))
        else:
            for j in range(COLUMNS):
                vectors[write + j] = source[0][read + j] if j < columns else np.float32(0)


@compiling.inlined
def _block(
    rows: int, terms: int, a: Rows, at: int, a_column: int, panel: Pointer, start: Rows, read: int, c: Rows, write: int
) -> None:
    """Six rows, each with its sums in a variable of its own. Where there are fewer, the last is computed again."""
    r1, r2, r3, r4, r5 = min(1, rows - 1), min(2, rows - 1), min(3, rows - 1), min(4, rows - 1), min(5, rows - 1)
    sum0 = _load(start[0], read)
    sum1 = _load(start[0], read + r1 * start[1])
    sum2 = _load(start[0], read + r2 * start[1])
    sum3 = _load(start[0], read + r3 * start[1])
    sum4 = _load(start[0], read + r4 * start[1])
    sum5 = _load(start[0], read + r5 * start[1])
    for term in range(terms):
        b = _load(panel, term * COLUMNS)
        sum0 = _add_multiple(sum0, a[0][at], b)
        sum1 = _add_multiple(sum1, a[0][at + r1 * a[1]], b)
        sum2 = _add_multiple(sum2, a[0][at + r2 * a[1]], b)
        sum3 = _add_multiple(sum3, a[0][at + r3 * a[1]], b)
        sum4 = _add_multiple(sum4, a[0][at + r4 * a[1]], b)
        sum5 = _add_multiple(sum5, a[0][at + r5 * a[1]], b)
        at += a_column
    _store(c[0], write, sum0)
    _store(c[0], write + r1 * c[1], sum1)
    _store(c[0], write + r2 * c[1], sum2)
    _store(c[0], write + r3 * c[1], sum3)
    _store(c[0], write + r4 * c[1], sum4)
    _store(c[0], write + r5 * c[1], sum5)


# Numba leaves vectors to its optimiser, which does not keep a block of sums in registers. These are written in LLVM.


class Vector(numba.types.Type):
    """Numba's type for `COLUMNS` floats in registers."""

    def __init__(self) -> None:
        super().__init__(f"Vector{COLUMNS}")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    """How a `Vector` is held."""

    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _VECTOR)


def _repeated(builder: Any, scalar: Any) -> Any:
    one = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), COLUMNS)(None))


def _vector_at(builder: Any, pointer: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [at]), _VECTOR.as_pointer())


@intrinsic
def _load(_: Any, pointer: Any, at: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_vector_at(builder, *arguments), align=4)

    return Vector()(pointer, numba.intp), code


@intrinsic
def _store(_: Any, pointer: Any, at: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _vector_at(builder, *arguments[:2]), align=4)

    return numba.void(pointer, numba.intp, vector), code


@intrinsic
def _add_multiple(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(_repeated(builder, arguments[1]), arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, factor, vector), code


@intrinsic
def _start_of(_: Any, array: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return numba.types.CPointer(numba.float32)(array), code


@intrinsic
def _allocate_panel(_: Any) -> Any:
    """Allocate `DEPTH` vectors on the stack."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once(builder, _VECTOR, DEPTH), ir.FloatType().as_pointer())

    return numba.types.CPointer(numba.float32)(), code
