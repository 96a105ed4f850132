"""The inline vector functions, in units in the last place against mpmath."""

import mpmath
import numpy as np
import pytest
from support import compiled

from mixwell.graph import elementwise as ew
from mixwell.graph import placeholder

_RNG = np.random.default_rng(0)
SMALL = 10.0 ** _RNG.uniform(-300, 0, 40)
POSITIVE = np.concatenate([SMALL, 1 / SMALL, _RNG.uniform(0, 12, 200)])


def between(low, high):
    return np.concatenate([SMALL, -SMALL, _RNG.uniform(low, high, 100), _RNG.uniform(-1, 3, 100)])


# The operation, its exact value, where it is checked, and the error that is allowed.
ROWS = [
    (ew.exp, mpmath.exp, between(-745, 709), 2),
    (ew.expm1, mpmath.expm1, between(-50, 709), 3),
    (ew.log, mpmath.log, np.append(POSITIVE, [5e-324, 1e-310]), 2),
    (ew.log1p, mpmath.log1p, between(-1, 1e6), 3),
    (ew.softplus, lambda x: mpmath.log1p(mpmath.exp(x)), between(-745, 745), 4),
    (ew.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x)), between(-745, 50), 4),
    (ew.tanh, mpmath.tanh, between(-25, 25), 4),
    (ew.gammaln, mpmath.loggamma, POSITIVE, 8),
    (ew.digamma, mpmath.digamma, POSITIVE, 8),
    (ew.erfc, mpmath.erfc, between(-7, 27), 8),
    (ew.erfcx, lambda x: mpmath.erfc(x) * mpmath.exp(x**2), between(-26, 1e3), 8),
]
each_row = pytest.mark.parametrize("row", ROWS, ids=[row[0].name for row in ROWS])


def run(op, values):
    x = placeholder("x", values.shape)
    return compiled([x], [op(x)])(values)[0]


@each_row
def test_accuracy(row, vector_width):
    op, exact, points, ulps = row
    with mpmath.workdps(40):
        expected = np.array([float(exact(mpmath.mpf(x))) for x in points])
    assert (abs(run(op, points) - expected) / np.spacing(abs(expected))).max() <= ulps


@each_row
def test_special_values(row, vector_width):
    op, points = row[0], np.array([0.0, np.inf, np.nan, 5e-324, -1.5, 1e308, -800.25, 800])
    if op not in (ew.gammaln, ew.digamma):
        points = np.append(points, [-np.inf, -1.0, -1e308])
    if op is ew.gammaln:
        # SciPy overflows at the smallest number.
        points[3] = 1e-308
    np.testing.assert_allclose(run(op, points), op(points).eval(), 1e-12)
