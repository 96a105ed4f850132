"""Machine code for factorisations and products of matrices.

Large ones call SciPy's BLAS and LAPACK. Small ones call the routines of `small_matrices`.
A failed factorisation gives NaN.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from mixwell.backends import small_matrices
from mixwell.backends import vectormath as vm
from mixwell.backends.ir import Value
from mixwell.backends.memory import Array, Memory, contiguous_strides
from mixwell.backends.nest import Nest, copy
from mixwell.graph import Node, Op
from mixwell.graph.linalg import CHOLESKY, LOGDET, MATMUL, SOLVE, SOLVE_TRIANGULAR
from mixwell.native import padded

SMALL_ORDER = 64


def _at(memory: Memory, matrix: Array, row: Value, column: Value) -> Value:
    rows, columns = map(memory.integer, matrix.strides)
    builder = memory.builder
    return builder.address(builder.address(memory.start(matrix), row * rows), column * columns)


def _fortran(memory: Memory, library: str, name: str, *arguments: object) -> None:
    """Call a routine. A matrix stands for its address and its leading dimension."""
    pointers: list[Value] = []
    for argument in arguments:
        if isinstance(argument, Array):
            pointers += [
                memory.start(argument),
                memory.reference(max(argument.strides[1], argument.shape[0])),
            ]
        else:
            pointers.append(argument if isinstance(argument, Value) else memory.reference(argument))  # type: ignore[arg-type]
    routine = memory.scipy_function(f"linalg.cython_{library}", name)
    memory.builder.effect(memory.builder.call_text(routine, "void", pointers))


def _by_columns(memory: Memory, matrix: Array) -> Array:
    return copy(memory, matrix, memory.allocate(matrix.shape, inner=0))


def _succeeded(memory: Memory, info: Value) -> Value:
    return memory.builder.reload(info, element="i32").equals(0)


def _copy_or_nan(memory: Memory, source: Array, target: Array, good: Value, lower: bool) -> None:
    with Nest(memory, target.shape).opened() as nest:
        value = nest.load(source)
        if lower:
            row, column = (nest.position(axis) for axis in (0, 1))
            lanes = memory.builder.lane_numbers(nest.width)
            row, column = (row + lanes, column) if nest.axis == 0 else (row, column + lanes)
            value = (column <= row).select(value, 0.0)
        nest.store(target, good.select(value, math.nan))


def is_small(node: Node) -> bool:
    """Whether `small_matrices` can do a node's operation."""
    lengths = [n for arg in node.args for n in arg.shape[-2:]]
    wide = node.op is not MATMUL or node.shape[-1] > 2
    return node.op in (CHOLESKY, SOLVE_TRIANGULAR, MATMUL) and max(lengths) <= SMALL_ORDER and wide


def _small(memory: Memory, node: Node, result: Array, *operands: Array) -> None:
    left, right = operands[0], operands[-1]
    if node.op is MATMUL:
        operation = small_matrices.MULTIPLY
        if right.strides[1] != 1:
            right = copy(memory, right, memory.allocate(right.shape, inner=1))
    elif node.op is CHOLESKY:
        operation = small_matrices.CHOLESKY
    else:
        operation = small_matrices.SOLVE_LOWER if node.attrs[0] else small_matrices.SOLVE_UPPER
    sizes = (result.strides[0], *result.shape, left.shape[1])
    arguments = [memory.integer(operation), memory.start(result), *map(memory.integer, sizes)]
    for matrix in (left, right):
        arguments += [memory.start(matrix), *map(memory.integer, matrix.strides)]
    routine = memory.routine(small_matrices.run.address)
    memory.builder.effect(memory.builder.call_text(routine, "void", arguments))


def _cholesky(memory: Memory, _: Node, result: Array, matrix: Array) -> None:
    work, info = _by_columns(memory, matrix), memory.reserve(1)
    _fortran(memory, "lapack", "dpotrf", "L", matrix.shape[0], work, info)
    _copy_or_nan(memory, work, result, _succeeded(memory, info), lower=True)


def _solve_triangular(
    memory: Memory, node: Node, result: Array, matrix: Array, right: Array
) -> None:
    work, matrix = _by_columns(memory, right), _as_fortran(memory, matrix)
    triangle = "L" if node.attrs[0] else "U"
    _fortran(memory, "blas", "dtrsm", "L", triangle, "N", "N", *right.shape, 1.0, matrix, work)
    copy(memory, work, result)


def _as_fortran(memory: Memory, matrix: Array) -> Array:
    """The matrix itself if it lies by columns, and otherwise a copy that does."""
    fits = matrix.strides[0] == 1 and matrix.strides[1] >= matrix.shape[0]
    return matrix if fits else _by_columns(memory, matrix)


def _matmul(memory: Memory, _: Node, result: Array, left: Array, right: Array) -> None:
    if result.strides[0] != 1:
        result, left, right = (x.transposed((1, 0)) for x in (result, right, left))
    flags, operands = [], []
    for matrix in (left, right):
        by_rows = matrix.strides[1] == 1 and matrix.strides[0] >= matrix.shape[1]
        flags.append("T" if by_rows else "N")
        operands.append(matrix.transposed((1, 0)) if by_rows else _as_fortran(memory, matrix))
    _fortran(
        memory, "blas", "dgemm", *flags, *result.shape, left.shape[1], 1.0, *operands, 0.0, result
    )


def _solve(memory: Memory, _: Node, result: Array, matrix: Array, right: Array) -> None:
    factors, work = _by_columns(memory, matrix), _by_columns(memory, right)
    pivots, info = memory.reserve(matrix.shape[0]), memory.reserve(1)
    _fortran(memory, "lapack", "dgesv", *right.shape, factors, pivots, work, info)
    _copy_or_nan(memory, work, result, _succeeded(memory, info), lower=False)


def _logdet(memory: Memory, _: Node, result: Array, matrix: Array) -> None:
    builder, n = memory.builder, matrix.shape[0]
    factors = _by_columns(memory, matrix)
    _fortran(memory, "lapack", "dgetrf", n, n, factors, memory.reserve(n), memory.reserve(1))
    with builder.loop(memory.integer(n)) as loop:
        total = loop.carry(builder.literal(0.0))
        pivot = builder.reload(_at(memory, factors, loop.counter, loop.counter))
        loop.update(total, total + vm.log(abs(pivot)))
    builder.store(total, memory.start(result))


ROUTINES: dict[Op, Callable[..., None]] = {
    CHOLESKY: _cholesky,
    SOLVE_TRIANGULAR: _solve_triangular,
    MATMUL: _matmul,
    SOLVE: _solve,
    LOGDET: _logdet,
}


@contextmanager
def _each_matrix(
    memory: Memory, stack: tuple[int, ...], arrays: list[Array]
) -> Iterator[list[Array]]:
    builder, outer_floor = memory.builder, memory.builder.memory_floor
    with ExitStack() as loops:
        for n in stack:
            counter = loops.enter_context(builder.loop(memory.integer(n))).counter
            arrays = [memory.row(array, counter) for array in arrays]
        builder.memory_floor = builder.depth
        yield arrays
        builder.memory_floor = outer_floor


def emit(memory: Memory, node: Node, operands: list[Array]) -> Array:
    """The result of a matrix operation, for each matrix of a stack."""
    stack = node.shape if node.op is LOGDET else node.shape[:-2]
    if small := is_small(node):
        roomy = (
            *node.shape[:-1],
            1 if node.shape[-1] == 1 and node.op is not CHOLESKY else padded(node.shape[-1]),
        )
        result = Array(memory.reserve(math.prod(roomy)), 0, node.shape, contiguous_strides(roomy))
    else:
        inner = None if node.op is LOGDET else len(stack) + memory.vector_axis(node.shape[-2:])
        result = memory.allocate(node.shape, inner)
    operands = [array.broadcast(stack + array.shape[-2:]) for array in operands]
    with _each_matrix(memory, stack, [result, *operands]) as matrices:
        (_small if small else ROUTINES[node.op])(memory, node, *matrices)
        order, columns = operands[0].shape[-2:], operands[-1].shape[-1]
        memory.builder.scopes[-1].work += 100 + math.prod(order) * (2 + columns / 8)
    return result
