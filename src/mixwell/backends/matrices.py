"""Machine code for factorisations and products of matrices.

Large ones call SciPy's BLAS and LAPACK. Small ones are inline, because those libraries take
longer to start than such work takes. A failed factorisation gives NaN.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import nan

from mixwell.backends import vectormath as vm
from mixwell.backends.ir import BOOL, Value
from mixwell.backends.memory import Array, Memory, round_up
from mixwell.backends.nest import Nest, copy
from mixwell.graph import Node, Op
from mixwell.graph.linalg import CHOLESKY, LOGDET, MATMUL, SOLVE, SOLVE_TRIANGULAR

INLINE_ORDER = 64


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
        nest.store(target, good.select(value, nan))


def _eliminate(
    memory: Memory,
    work: Array,
    row: Value,
    weight: Callable[[Value], Value],
    finish: Callable[..., Value],
) -> None:
    """Subtract weight(k) times each earlier row k from a row of `work`, and finish its elements."""
    builder, columns = memory.builder, work.shape[1]
    width = min(memory.width(columns), memory.lanes)
    # Several vectors at a time share the weights, and don't wait for each other.
    count = next(c for c in (4, 3, 2, 1) if round_up(columns, width) // width % c == 0)
    with builder.loop(memory.integer(columns), width * count) as block:
        starts = [block.counter + i * width for i in range(count)]
        with builder.loop(row) as earlier:
            with builder.before_loops(block.level):
                firsts = [builder.reload(_at(memory, work, row, s), width) for s in starts]
            factor, rests = -weight(earlier.counter), [earlier.carry(first) for first in firsts]
            for start, rest in zip(starts, rests, strict=True):
                done = builder.reload(_at(memory, work, earlier.counter, start), width)
                earlier.update(rest, builder.fma(factor, done, rest))
        for start, rest in zip(starts, rests, strict=True):
            builder.store(finish(rest), _at(memory, work, row, start))


def _cholesky(memory: Memory, _: Node, result: Array, matrix: Array) -> None:
    builder, n = memory.builder, matrix.shape[0]
    work = _by_columns(memory, matrix)
    if n > INLINE_ORDER:
        info = memory.reserve(1)
        _fortran(memory, "lapack", "dpotrf", "L", n, work, info)
        good = _succeeded(memory, info)
    else:
        columns, width = work.transposed((1, 0)), memory.width(n)
        with builder.loop(memory.integer(n)) as loop:
            j, good = loop.counter, loop.carry(builder.literal(1, BOOL))
            _eliminate(
                memory, columns, j, lambda k: builder.reload(_at(memory, work, j, k)), lambda x: x
            )
            pivot = builder.reload(_at(memory, work, j, j))
            loop.update(good, good & (pivot > 0.0))
            scale = builder.intrinsic("sqrt", pivot) * (1.0 / pivot)
            with builder.loop(memory.integer(n), width) as block:
                at = _at(memory, work, block.counter, j)
                builder.store(builder.reload(at, width) * scale, at)
    _copy_or_nan(memory, work, result, good, lower=n > 1)


def _solve_triangular(
    memory: Memory, node: Node, result: Array, matrix: Array, right: Array
) -> None:
    builder, (n, columns), (lower,) = memory.builder, right.shape, node.attrs
    if n > INLINE_ORDER:
        work = _by_columns(memory, right)
        triangle = "L" if lower else "U"
        _fortran(
            memory,
            "blas",
            "dtrsm",
            "L",
            triangle,
            "N",
            "N",
            n,
            columns,
            1.0,
            _as_fortran(memory, matrix),
            work,
        )
        copy(memory, work, result)
        return
    work = solved = copy(memory, right, memory.allocate(right.shape, inner=1))
    if not lower:
        backwards = range(n - 1, -1, -1)
        matrix, work = (
            matrix.sliced([backwards, backwards]),
            work.sliced([backwards, range(columns)]),
        )
    with builder.loop(memory.integer(n)) as loop:
        i = loop.counter
        inverse = 1.0 / builder.load(_at(memory, matrix, i, i))
        _eliminate(
            memory,
            work,
            i,
            lambda k: builder.load(_at(memory, matrix, i, k)),
            lambda x: x * inverse,
        )
    copy(memory, solved, result)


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
    inner = None if node.op is LOGDET else len(stack) + memory.vector_axis(node.shape[-2:])
    result = memory.allocate(node.shape, inner)
    operands = [array.broadcast(stack + array.shape[-2:]) for array in operands]
    with _each_matrix(memory, stack, [result, *operands]) as matrices:
        ROUTINES[node.op](memory, node, *matrices)
    return result
