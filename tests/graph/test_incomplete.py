import itertools

import mpmath
import numpy as np
import pytest
from scipy import special
from support import compiled

import mixwell.math as mw
from mixwell.graph import gradient, placeholder
from mixwell.graph.incomplete import log_beta_tails, log_gamma_tails

SHAPES = [1e-3, 0.1, 0.5, 1.0, 2.5, 30.0, 1e3, 1e6]
# Distances from the centre, in standard deviations of the logarithm or of the log odds.
DISTANCES = [-30, -6, -1, -1e-3, 1e-3, 1, 6, 30]


def evaluated(tails, points):
    """Both tails by NumPy and as machine code."""
    columns = np.transpose(points)
    leaves = [placeholder("argument", column.shape) for column in columns]
    return [[x.eval() for x in tails(*columns)], compiled(leaves, tails(*leaves))(*columns)]


def test_gamma_tails_at_every_scale():
    points = [(a, a * np.exp(z / np.sqrt(a + 0.1))) for a in SHAPES for z in DISTANCES]
    points += [(a, x) for a in SHAPES[:6] for x in (1e-300, 1.0, 5.0, 1e10)]

    def exact(a, x):
        a, x = mpmath.mpf(a), mpmath.mpf(x)
        if x > a:
            upper = mpmath.gammainc(a, x, regularized=True)
            return mpmath.log1p(-upper), mpmath.log(upper)
        series = mpmath.hyp1f1(1, a + 1, x, maxterms=10**6)
        lower = series * x**a * mpmath.exp(-x) / mpmath.gamma(a + 1)
        return mpmath.log(lower), mpmath.log1p(-lower)

    with mpmath.workdps(30):
        expected = np.array([exact(*point) for point in points], float).T
    for found in evaluated(log_gamma_tails, points):
        np.testing.assert_allclose(found, expected, 1e-9, 1e-300)


def test_beta_tails_at_every_scale():
    points = [
        (a, b, np.log(a / b) + z * np.sqrt(1 / (a + 0.1) + 1 / (b + 0.1)))
        for a, b in itertools.product(SHAPES, SHAPES)
        for z in DISTANCES
    ]
    a, b, log_odds = np.transpose(points)
    # SciPy is given whichever of x and 1 - x keeps its digits.
    left, near = log_odds < 0, special.expit(-abs(log_odds))
    tails = np.array(
        [
            f(np.where(left, a, b), np.where(left, b, a), near)
            for f in (special.betainc, special.betaincc)
        ]
    )
    expected = np.where(left, tails, tails[::-1])
    for found in evaluated(log_beta_tails, points):
        np.testing.assert_allclose(np.exp(found), expected, 1e-8, 1e-290)


@pytest.mark.parametrize("point", [(0.3, 0.2), (0.3, 4.0), (5.0, 5.0), (40.0, 3.0), (2.0, 900.0)])
def test_first_and_second_derivatives_in_the_shape(point):
    a, x = placeholder("a"), point[1]
    upper = log_gamma_tails(a, x)[1]
    (first,) = gradient(upper, [a])
    found = compiled([a], [first, *gradient(first, [a])])(point[0])
    with mpmath.workdps(30):
        expected = [
            mpmath.diff(lambda a: mpmath.log(mpmath.gammainc(a, x, regularized=True)), point[0], n)
            for n in (1, 2)
        ]
    np.testing.assert_allclose(found, np.array(expected, float), 1e-8)


def test_ends_of_the_range():
    x = np.array([0.0, 0.4, 1.0, np.inf])
    np.testing.assert_allclose(mw.gammainc(2.5, x).eval(), special.gammainc(2.5, x))
    np.testing.assert_allclose(mw.gammaincc(2.5, x).eval(), special.gammaincc(2.5, x))
    np.testing.assert_allclose(mw.betainc(2, 3, x[:3]).eval(), special.betainc(2, 3, x[:3]))
