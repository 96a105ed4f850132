"""Exact draws from gamma, beta, Dirichlet and Wishart conditionals, whose parameters a function gives."""

import math

from mixwell.kernels.random import beta, gamma, log_gamma, normal
from mixwell.kernels.state import IMPROPER
from mixwell.kernels.sweep import compute, move_type, parameters, sweep_at
from mixwell.native import EntryPoint, doubles, record_at

RECORD = move_type("width finish", "exponent")
_move_at = record_at(RECORD)
# Draws stay this far inside their supports, so that their logarithms and inverses are finite.
_TINY, _NEARLY_ONE = 1e-300, 1 - 2.0**-53


@EntryPoint
def draw_gamma(address: int, move: int) -> int:
    """Each element's power `exponent`. The function gives the shapes, and then the rates."""
    k, m = sweep_at(address), _move_at(move)
    x, p = doubles(k.values + 8 * m.offset), parameters(k, m, k.workspace)
    for i in range(m.size):
        if not (0 < p[i] < math.inf and p[m.size + i] > 0):
            k.status = k.status or IMPROPER
            break
        drawn = gamma(k.generator, p[i]) / p[m.size + i]
        x[i] = min(max(drawn if m.exponent == 1 else drawn ** (1 / m.exponent), _TINY), 1 / _TINY)
    return 0


@EntryPoint
def draw_dirichlet(address: int, move: int) -> int:
    """Vectors of `width` cells; or, if that is 0, beta variates from pairs of cells."""
    k, m = sweep_at(address), _move_at(move)
    x, a = doubles(k.values + 8 * m.offset), parameters(k, m, k.workspace)
    for i in range(m.size if m.width else 2 * m.size):
        if not 0 < a[i] < math.inf:
            k.status = k.status or IMPROPER
            return 0
    if not m.width:
        for i in range(m.size):
            x[i] = min(max(beta(k.generator, a[2 * i], a[2 * i + 1]), _TINY), _NEARLY_ONE)
        return 0
    for first in range(0, m.size, m.width):
        total = 0.0
        for i in range(first, first + m.width):
            x[i] = gamma(k.generator, a[i])
            total += x[i]
        if total < 1e-20:
            # The proportions are independent of the total, so drawing them again changes no law.
            total, largest = 0.0, -math.inf
            for i in range(first, first + m.width):
                x[i] = log_gamma(k.generator, a[i])
                largest = max(largest, x[i])
            for i in range(first, first + m.width):
                x[i] = math.exp(x[i] - largest)
                total += x[i]
        for i in range(first, first + m.width):
            x[i] = max(x[i] / total, _TINY)
    return 0


@EntryPoint
def draw_wishart(address: int, move: int) -> int:
    """Bartlett's triangles of side `width`, for the degrees of freedom that the function gives.

    They start the workspace, and `finish` turns them into the values.
    """
    k, m = sweep_at(address), _move_at(move)
    n, triangles = m.width, doubles(k.workspace)
    freedom = parameters(k, m, k.workspace + 8 * m.size)
    for at in range(m.size):
        i, j = at // n % n, at % n
        if i == j:
            chi_squared = 2 * gamma(k.generator, 0.5 * (freedom[at // (n * n)] - i))
            triangles[at] = math.sqrt(chi_squared + _TINY)
        else:
            triangles[at] = normal(k.generator) if j < i else 0.0
    compute(k, m, m.finish, 0)
    for at in range(m.size):
        if not abs(doubles(k.values)[m.offset + at]) < math.inf:
            k.status = k.status or IMPROPER
    return 0
