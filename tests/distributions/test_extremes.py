"""Huge parameters, edges of the support and far tails, where the textbook formulas fail."""

import mpmath
import numpy as np
import pytest
import scipy.stats as st
from mpmath import log, mpf
from mpmath import loggamma as lg
from support import compiled, finite_differences

import mixwell as pm
from mixwell.graph import gradient, placeholder


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (lambda: pm.logp(pm.Poisson.dist(3e9), 3_000_000_000), -11.829878),
        (lambda: pm.logp(pm.NegativeBinomial.dist(np.exp(4), 6e16), 39), -5.229910),
        (lambda: pm.logp(pm.Uniform.dist(0, 5), 7), -np.inf),
        (lambda: pm.logp(pm.Censored.dist(pm.Normal.dist(), None, 40), 40), -804.608442),
        (lambda: pm.logcdf(pm.Cauchy.dist(0, 1), -1e16), -37.986091),
        (
            lambda: pm.logp(pm.TruncatedNormal.dist(1.35, 0.01, lower=-20, upper=-1), -15),
            -1308989.935,
        ),
        (
            lambda: pm.logp(pm.Truncated.dist(pm.Normal.dist(1.35, 0.01), -20, -1), -15),
            -1308989.935,
        ),
    ],
)
def test_values_that_other_samplers_got_wrong(expression, expected):
    np.testing.assert_allclose(expression().eval(), expected, 1e-9, 1e-6)


def test_quantiles_at_the_ends_and_their_derivatives():
    levels = [-0.1, 0, 0.5, 1, 1.1]
    expected = [np.nan, 0, np.log(2), np.inf, np.nan]
    np.testing.assert_allclose(pm.icdf(pm.Exponential.dist(), levels).eval(), expected)
    a, q = placeholder("a"), placeholder("q")
    x = pm.icdf(pm.Gamma.dist(a, 2), q)
    found = compiled([a, q], [x, *gradient(x, [a, q])])(2.5, 0.3)

    def exact(a, q):
        return st.gamma(a, scale=0.5).ppf(q)

    slopes = finite_differences(exact, [np.array(2.5), np.array(0.3)])
    np.testing.assert_allclose(found, [exact(2.5, 0.3), *slopes], 1e-8)


def test_many_fixed_rows_are_taken_in_blocks():
    x, cov = np.random.default_rng(0).normal(size=(9000, 120)), np.eye(120) + 1
    expected = st.multivariate_normal(cov=cov).logpdf(x)
    np.testing.assert_allclose(pm.logp(pm.MvNormal.dist(cov=cov), x).eval(), expected)


def test_many_fixed_values_go_through_machine_code():
    x, shapes = np.linspace(-1, 30, 3000)[:, None], np.array([0.5, 7.0])
    dist, exact = pm.Gamma.dist(shapes, 1), st.gamma(shapes)
    np.testing.assert_allclose(pm.logcdf(dist, x).eval(), exact.logcdf(x), 1e-9, 1e-15)
    np.testing.assert_allclose(pm.logccdf(dist, x).eval(), exact.logsf(x), 1e-9)
    np.testing.assert_allclose(dist.icdf(x / 31).eval(), exact.ppf(x / 31), 1e-9)


@pytest.mark.parametrize("family", [pm.Gamma, pm.InverseGamma, pm.Beta])
def test_a_negative_sigma_has_no_density_although_only_its_square_is_used(family):
    with pm.Model() as model:
        family("y", mu=0.5, sigma=pm.Flat("sigma"), observed=0.4)
    assert np.isfinite(model.logp_and_grad({"sigma": 0.1})[0])
    assert model.logp_and_grad({"sigma": -0.1})[0] == -np.inf


def choose(n, k):
    return lg(n + 1) - lg(k + 1) - lg(n - k + 1)


def beta(a, b):
    return lg(a) + lg(b) - lg(a + b)


def multinomial(x, n, p):
    return lg(n + 1) + sum(k * log(q) - lg(k + 1) for k, q in zip(x, p, strict=True))


EXACT = {
    "Poisson": lambda x, mu: x * log(mu) - mu - lg(x + 1),
    "Binomial": lambda x, n, p: choose(n, x) + x * log(p) + (n - x) * log(1 - p),
    "NegativeBinomial": lambda x, mu, a: (
        choose(x + a - 1, x) + a * log(a / (a + mu)) + x * log(mu / (a + mu))
    ),
    "BetaBinomial": lambda x, a, b, n: choose(n, x) + beta(x + a, n - x + b) - beta(a, b),
    "HyperGeometric": lambda x, N, k, n: choose(k, x) + choose(N - k, n - x) - choose(N, n),
    "Multinomial": multinomial,
    "DirichletMultinomial": lambda x, n, a: choose(n, x[0]) + beta(*(x + a)) - beta(*a),
    "Dirichlet": lambda x, a: (a[0] - 1) * log(x[0]) + (a[1] - 1) * log(x[1]) - beta(*a),
    "Gamma": lambda x, a, b: a * log(b) + (a - 1) * log(x) - b * x - lg(a),
    "InverseGamma": lambda x, a, b: a * log(b) - (a + 1) * log(x) - b / x - lg(a),
    "Beta": lambda x, a, b: (a - 1) * log(x) + (b - 1) * log(1 - x) - beta(a, b),
    "StudentT": lambda x, nu: -(nu + 1) / 2 * log(1 + x**2 / nu) - log(nu) / 2 - beta(nu / 2, 0.5),
    "Pareto": lambda x, a, m: log(a / m) - (a + 1) * log(x / m),
}
HUGE = [
    ("Poisson", 10**15 + 10**7, [1e15]),
    ("Binomial", 2**48 + 10**7, [2**50, 0.25]),
    ("Binomial", 3, [10**15, 2e-15]),
    ("NegativeBinomial", 39, [50.0, 1e300]),
    ("NegativeBinomial", 10**14, [1.1e14, 3.0]),
    ("NegativeBinomial", 10**14, [1e14, 1e16]),
    ("BetaBinomial", 7, [3e16, 6e16, 20]),
    ("BetaBinomial", 3 * 10**13, [3.0, 6.0, 10**14]),
    ("HyperGeometric", 4, [10**15, 3 * 10**14, 10]),
    ("HyperGeometric", 3 * 10**12, [10**15, 3 * 10**14, 10**13]),
    ("Multinomial", [2**48, 3 * 2**48], [2**50, [0.25, 0.75]]),
    ("DirichletMultinomial", [7, 13], [20, [3e16, 6e16]]),
    ("DirichletMultinomial", [3 * 10**13, 7 * 10**13], [10**14, [3.0, 6.0]]),
    ("Dirichlet", [0.25, 0.75], [[1e15, 3e15]]),
    ("Gamma", 2.0, [1e15, 5e14]),
    ("InverseGamma", 2.0, [1e15, 2e15]),
    ("Beta", 0.25, [1e15, 3e15]),
    ("Beta", 1e-15, [2.0, 3e15]),
    ("StudentT", 1.5, [1e17]),
    ("Pareto", 7.0, [1e15, 7.0]),
]


@pytest.mark.parametrize(("family", "x", "parameters"), HUGE, ids=[row[0] for row in HUGE])
def test_huge_numbers_do_not_cancel(family, x, parameters):
    """As constants; and as variables, where the family has a limit that a chain can drift to."""
    with mpmath.workdps(330):
        exact = float(
            EXACT[family](*[np.vectorize(mpf)(np.array(v, float))[()] for v in (x, *parameters)])
        )
    dist = getattr(pm, family).dist
    np.testing.assert_allclose(pm.logp(dist(*parameters), x).eval(), exact, 0, 1e-6)
    leaves = {
        i: placeholder("p", np.shape(p))
        for i, p in enumerate(parameters)
        if np.array(p).dtype == float
    }
    if leaves and family not in ("Gamma", "InverseGamma", "Beta", "Dirichlet"):
        total = pm.logp(dist(*[leaves.get(i, p) for i, p in enumerate(parameters)]), x)
        inputs = list(leaves.values())
        found, *slopes = compiled(inputs, [total, *gradient(total, inputs)])(
            *[parameters[i] for i in leaves]
        )
        np.testing.assert_allclose(found, exact, 0, 1e-6)
        assert all(np.isfinite(slope).all() for slope in slopes)


@pytest.mark.parametrize(
    ("build", "x", "expected"),
    [
        (lambda a: pm.Poisson.dist(0 * a), 0, 0.0),
        (lambda a: pm.NegativeBinomial.dist(0.0, a), 0, 0.0),
        (lambda a: pm.Binomial.dist(0, a / 4), 0, 0.0),
        (lambda a: pm.Weibull.dist(1.0, a), 0.0, -np.log(2)),
        (lambda a: pm.Gamma.dist(1.0, a), 0.0, np.log(2)),
        (lambda a: pm.Beta.dist(1.0, a), 0.0, np.log(2)),
        (lambda a: pm.Kumaraswamy.dist(1.0, a), 0.0, np.log(2)),
        (lambda a: pm.Triangular.dist(0.0, a, 0.0), 0.0, 0.0),
        (lambda a: pm.ZeroInflatedPoisson.dist(1.0, a), 0, -2.0),
        (lambda a: pm.ZeroInflatedPoisson.dist(0.0, a), 0, 0.0),
        (lambda a: pm.HurdleGamma.dist(0.5, a, a), 0.0, -np.log(2)),
        (lambda a: pm.HurdleLogNormal.dist(0.5, a, a), 0.0, -np.log(2)),
        (lambda a: pm.Multinomial.dist(2, [0.0, a / 4, 1 - a / 4]), [0, 1, 1], -np.log(2)),
        (
            lambda a: pm.Mixture.dist([0.0, 1.0], [pm.Normal.dist(a), pm.Exponential.dist(a)]),
            0.0,
            np.log(2),
        ),
        (
            lambda a: pm.Mixture.dist([0.5, 0.5], [pm.LogNormal.dist(a), pm.Laplace.dist(0, a)]),
            -2.0,
            -1 - np.log(8),
        ),
        (lambda a: pm.OrderedLogistic.dist(400 * a, [0.0, 1.0]), 0, -800.0),
        (lambda a: pm.OrderedProbit.dist(-20 * a, [-1.0, 0.0], a / 2), 2, -804.608442),
        (lambda a: pm.Bernoulli.dist(pm.math.invprobit(-20 * a)), 1, -804.608442),
        (lambda a: pm.Bernoulli.dist(pm.math.invprobit(20 * a)), 0, -804.608442),
        (lambda a: pm.Categorical.dist(logit_p=[0.0, 400 * a]), 0, -800.0),
        (
            lambda a: pm.Censored.dist(pm.Weibull.dist(a, 1), [0, 0], [np.inf, 40]),
            [1, 40],
            [np.log(2) - 1, -1600],
        ),
        (
            lambda a: pm.Truncated.dist(pm.Gamma.dist(1, a), [0, 1], [np.inf, np.inf]),
            [1, 1],
            np.log(2) - [2, 0],
        ),
        (
            lambda a: pm.TruncatedNormal.dist(0, a, lower=[-np.inf, 0]),
            [0, 0],
            -np.log([8 * np.pi, 2 * np.pi]) / 2,
        ),
    ],
)
def test_edges_have_a_value_and_a_gradient(build, x, expected):
    a = placeholder("a")
    log_density = pm.logp(build(a), x)
    found, slope = compiled([a], [log_density, *gradient(log_density.sum(), [a])])(2.0)
    np.testing.assert_allclose(found, expected, 1e-9, 1e-12)
    assert np.isfinite(slope)
