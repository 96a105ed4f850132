"""Routines for matrices so small that BLAS and LAPACK take longer to start than to do the work.

Operands may have any strides. A result lies by rows, each padded to whole vectors unless it is a
single column.
"""

import math
from typing import Any

from mixwell.native import LANES, EntryPoint, doubles, load, routine, splat, store

CHOLESKY, SOLVE_LOWER, SOLVE_UPPER, MULTIPLY = range(4)


@routine
def _element(matrix: tuple[int, int, int], i: int, j: int) -> float:
    """A matrix is its address and its two strides."""
    return doubles(matrix[0])[i * matrix[1] + j * matrix[2]]


@routine
def _cholesky(result: int, stride: int, a: Any, n: int) -> None:
    """Builds the factor's columns as rows, and transposes it at the end."""
    out, good = doubles(result), True
    for j in range(n):
        for i in range(j, n):
            out[j * stride + i] = _element(a, i, j)
    for j in range(n):
        scale = 0.0
        for start in range(j - j % LANES, n, LANES):
            rest = load(result, j * stride + start)
            for k in range(j):
                rest -= splat(out[k * stride + j]) * load(result, k * stride + start)
            if start <= j:
                store(result, j * stride + start, rest)
                pivot = out[j * stride + j]
                good, scale = good and pivot > 0, math.sqrt(pivot) * (1 / pivot)
            store(result, j * stride + start, rest * splat(scale))
    spoiler = 0.0 if good else math.nan
    for j in range(n):
        for i in range(j, n):
            value, out[j * stride + i] = out[j * stride + i], spoiler
            out[i * stride + j] = value + spoiler


@routine
def _solve_triangular(
    result: int, stride: int, a: Any, b: Any, n: int, columns: int, lower: bool
) -> None:
    out = doubles(result)
    for i in range(n):
        for j in range(columns):
            out[i * stride + j] = _element(b, i, j)
    for step in range(n):
        i, first = (step, 0) if lower else (n - 1 - step, n - step)
        inverse = 1 / _element(a, i, i)
        if columns == 1:
            left = out[i]
            for k in range(step):
                # The element that was solved last is needed last.
                known = k if lower else n - 1 - k
                left -= _element(a, i, known) * out[known]
            out[i] = left * inverse
            continue
        for start in range(0, columns, LANES):
            rest = load(result, i * stride + start)
            for k in range(first, first + step):
                rest -= splat(_element(a, i, k)) * load(result, k * stride + start)
            store(result, i * stride + start, rest * splat(inverse))


@routine
def _multiply(result: int, stride: int, a: Any, b: Any, n: int, columns: int, inner: int) -> None:
    """The rows of `b` must be contiguous."""
    for i in range(n):
        for start in range(0, columns, LANES):
            sums = splat(0.0)
            for k in range(inner):
                sums += splat(_element(a, i, k)) * load(b[0], k * b[1] + start)
            store(result, i * stride + start, sums)


@EntryPoint
def run(
    operation: int, result: int, stride: int, n: int, columns: int, inner: int,
    a: int, a_rows: int, a_columns: int, b: int, b_rows: int, b_columns: int,
) -> int:  # fmt: skip
    left, right = (a, a_rows, a_columns), (b, b_rows, b_columns)
    if operation == CHOLESKY:
        _cholesky(result, stride, left, n)
    elif operation == MULTIPLY:
        _multiply(result, stride, left, right, n, columns, inner)
    else:
        _solve_triangular(result, stride, left, right, n, columns, operation == SOLVE_LOWER)
    return 0
