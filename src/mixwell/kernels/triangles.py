"""Small lower triangular matrices, stored by rows within a square of side `n`."""

import math
from typing import Any

from mixwell.native import routine


@routine
def cholesky(matrix: Any, factor: Any, n: int, least_pivot: float) -> float:
    """Returns the log determinant of the factor, which may overwrite the matrix."""
    log_determinant = 0.0
    for i in range(n):
        for j in range(i + 1):
            rest = matrix[i * n + j]
            for earlier in range(j):
                rest -= factor[i * n + earlier] * factor[j * n + earlier]
            factor[i * n + j] = (
                rest / factor[j * n + j] if j < i else math.sqrt(max(rest, least_pivot))
            )
        log_determinant += math.log(factor[i * n + i])
    return log_determinant


@routine
def invert(triangle: Any, n: int) -> None:
    for i in range(n):
        triangle[i * n + i] = 1 / triangle[i * n + i]
        for j in range(i):
            total = 0.0
            for between in range(j, i):
                total += triangle[i * n + between] * triangle[between * n + j]
            triangle[i * n + j] = -total * triangle[i * n + i]
