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


ANGLES = np.concatenate([between(-1.1e6, 1.1e6), np.arange(-40, 40) * np.pi / 2, [1e22]])
# The operation, its exact value, where it is checked, and the error that is allowed.
ROWS = [
    (ew.exp, mpmath.exp, between(-745, 709), 2),
    (ew.expm1, mpmath.expm1, between(-50, 709), 3),
    (ew.log, mpmath.log, np.append(POSITIVE, [5e-324, 1e-310]), 2),
    (ew.log1p, mpmath.log1p, between(-1, 1e6), 3),
    (ew.softplus, lambda x: mpmath.log1p(mpmath.exp(x)), between(-745, 745), 4),
    (ew.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x)), between(-745, 50), 4),
    (ew.tanh, mpmath.tanh, between(-25, 25), 4),
    (ew.sinh, mpmath.sinh, between(-710, 710), 4),
    (ew.cosh, mpmath.cosh, between(-710, 710), 4),
    (ew.arcsinh, mpmath.asinh, np.append(between(-9, 9), POSITIVE), 4),
    (ew.arccosh, mpmath.acosh, 1 + np.append(POSITIVE, 1e-9), 4),
    (ew.arctanh, mpmath.atanh, np.tanh(between(-17, 17)), 4),
    (ew.sin, mpmath.sin, ANGLES, 4),
    (ew.cos, mpmath.cos, ANGLES, 4),
    (ew.tan, mpmath.tan, ANGLES, 4),
    (ew.arcsin, mpmath.asin, np.tanh(between(-25, 25)), 4),
    (ew.arccos, mpmath.acos, np.tanh(between(-25, 25)), 4),
    (ew.arctan, mpmath.atan, np.append(between(-9, 9), POSITIVE), 4),
    (ew.erf, mpmath.erf, between(-7, 7), 4),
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


@pytest.mark.parametrize("op", [ew.power, ew.arctan2])
def test_two_arguments(op, vector_width):
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -2, 3, 10, 0.5, -0.5]
    points = np.append(edges, _RNG.normal(0, 3, 20))
    a, b = placeholder("a", (len(points), 1)), placeholder("b", points.shape)
    (found,) = compiled([a, b], [op(a, b)])(points, points)
    expected = op(points[:, None], points).eval()
    np.testing.assert_allclose(found, expected, 1e-14)
    assert op is not ew.power or (found[5:11, 7:11] == expected[5:11, 7:11]).all()
