"""Inversion, rejection, importance sampling, expectations and burn-in."""

import math

import numpy as np
import pytest
from scipy import signal, stats
from support import SIGMAS

import mixwell as pm

BETA, WIDE = stats.beta(2, 6), stats.norm(0.5, 0.5)


def two_modes(x):
    return np.logaddexp(np.log(0.3) - (x + 20) ** 2 / 2, np.log(0.7) - (x - 3000) ** 2 / 2)


@pytest.mark.parametrize(
    "given, cdf",
    [
        ({"ppf": lambda u: -math.log(1 - u)}, stats.expon.cdf),
        ({"cdf": lambda x: 1 - math.exp(-x)}, stats.expon.cdf),
        ({"cdf": stats.cauchy.cdf}, stats.cauchy.cdf),
        ({"cdf": stats.norm(1e6, 1e-2).cdf}, stats.norm(1e6, 1e-2).cdf),
        ({"cdf": lambda x: x**0.5, "support": (0, 1)}, lambda x: x**0.5),
        ({"cdf": stats.norm.cdf, "support": (1, 2)}, stats.truncnorm(1, 2).cdf),
        ({"density": BETA}, BETA.cdf),
        ({"density": pm.Beta.dist(0.5, 0.5)}, stats.beta(0.5, 0.5).cdf),
        ({"density": pm.Cauchy.dist(0, 1)}, stats.cauchy.cdf),
        ({"density": lambda x: math.log(x) + 5 * math.log(1 - x), "support": (0, 1)}, BETA.cdf),
        ({"density": lambda x: 900 - x - math.exp(-x)}, stats.gumbel_r.cdf),
        ({"density": lambda x: 0.0 if 2 < x < 3 else -math.inf}, stats.uniform(2, 1).cdf),
        ({"density": stats.norm(), "support": (40, None)}, stats.truncnorm(40, np.inf).cdf),
        (
            {"density": two_modes},
            lambda x: 0.3 * stats.norm.cdf(x + 20) + 0.7 * stats.norm.cdf(x - 3000),
        ),
    ],
)
def test_each_draw_is_the_quantile_of_its_uniform(given, cdf):
    levels = pm.inverse_transform(20000, ppf=lambda u: u, random_seed=1)
    assert stats.kstest(levels, "uniform").pvalue > 1e-4
    draws = pm.inverse_transform(20000, random_seed=1, **given)
    assert np.abs(cdf(draws) - levels).max() < 2e-6 and draws.flags.writeable


@pytest.mark.parametrize(
    "given",
    [
        {"density": pm.Poisson.dist(3)},
        {"density": stats.poisson(3)},
        {"cdf": stats.poisson(3).cdf},
        {"cdf": stats.poisson(3).cdf, "support": (0, np.inf)},
    ],
)
def test_whole_numbers_are_inverted_exactly(given):
    expected = pm.inverse_transform((50, 40), ppf=stats.poisson(3).ppf, random_seed=2)
    np.testing.assert_array_equal(pm.inverse_transform((50, 40), random_seed=2, **given), expected)


def test_many_draws_are_as_exact_as_few():
    levels = pm.inverse_transform(200_000, ppf=lambda u: u, random_seed=2)
    counts = pm.inverse_transform(200_000, cdf=stats.poisson(300).cdf, random_seed=2)
    np.testing.assert_array_equal(counts, stats.poisson(300).ppf(levels))
    x = pm.inverse_transform(200_000, density=two_modes, random_seed=2)
    reached = 0.3 * stats.norm.cdf(x + 20) + 0.7 * stats.norm.cdf(x - 3000)
    assert np.abs(reached - levels).max() < 2e-6


@pytest.mark.parametrize(
    "given, message",
    [
        ({}, "exactly one"),
        ({"density": lambda x: np.exp(-x * x)}, r"\*log\* density"),
        ({"cdf": np.sin, "support": (0, 3)}, "never fall"),
        ({"ppf": lambda u: np.log(u - 0.5)}, "nan"),
        ({"density": BETA, "support": (1, 0)}, "support"),
        ({"density": BETA, "suport": (0, 1)}, "Did you mean 'support'"),
    ],
)
def test_inversion_refuses(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pm.inverse_transform(100, **given)


@pytest.mark.parametrize("k, rate", [(5, 0.2), (None, 1 / 4.4931)])
def test_rejection_from_the_textbook_envelope(k, rate):
    rng = np.random.Generator(np.random.MT19937(3))
    result = pm.rejection_sample(BETA, WIDE, 20000, k=k, random_seed=rng)
    assert result.draws.shape == (20000,) and result.k == pytest.approx(1 / rate, abs=1e-4)
    assert abs(result.acceptance_rate - rate) < SIGMAS * rate * (0.8 / 20000) ** 0.5
    assert stats.kstest(result.draws, BETA.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    "target, proposal, k",
    [
        (lambda x: -x if x > 0 else -np.inf, stats.norm(), None),
        (lambda x: -0.5 * x @ x, stats.norm(np.zeros(4), 1.5), (2 * np.pi * 2.25) ** 2),
        (lambda x: -0.5 * x * x if x > 1 else -np.inf, stats.laplace(), 2 * np.exp(0.5)),
        (stats.norm(), stats.norm(), 1.0),
        (stats.binom(3, 0.5), pm.DiscreteUniform.dist(0, 3), 1.5),
        (stats.cauchy(), stats.t(2), None),
        (stats.beta(0.5, 2), stats.uniform(), None),
    ],
)
def test_the_least_k_is_found_or_shown_not_to_exist(target, proposal, k):
    if k is None:
        with pytest.raises(ValueError, match="no usable k"):
            pm.rejection_sample(target, proposal, 100, random_seed=4)
    else:
        assert pm.rejection_sample(target, proposal, 100, random_seed=4).k == pytest.approx(k, 1e-5)


def test_rejection_refuses_a_bad_envelope():
    with pytest.raises(ValueError, match="k = 4 is too small"):
        pm.rejection_sample(BETA, WIDE, 10, k=4, random_seed=5)
    with pytest.raises(ValueError, match="must cover the target"):
        pm.rejection_sample(stats.norm(), stats.uniform(), 10, k=1, random_seed=5)
    with pytest.raises(TypeError, match="proposal is drawn from"):
        pm.rejection_sample(BETA, lambda x: 0.0, 10)


def assert_standard(z):
    assert abs(np.mean(z)) < SIGMAS / len(z) ** 0.5
    assert abs(np.std(z) - 1) < SIGMAS / (2 * len(z)) ** 0.5


def test_importance_errors_cover_at_their_stated_rate():
    z = []
    for seed in range(200):
        result = pm.importance_sample(
            lambda x: np.log(x) + 5 * np.log1p(-x) - 1000, WIDE, 2000, random_seed=seed
        )
        mean, log_z = result.expectation(lambda x: x), result.log_normalizer
        z.append(
            [(mean.value - 0.25) / mean.error, (log_z.value + 1000 + np.log(42)) / log_z.error]
        )
    for column in np.transpose(z):
        assert_standard(column)


def test_light_tails_are_flagged_and_harmless_weights_are_not():
    with pytest.warns(pm.ConvergenceWarning, match="Pareto k"):
        light = pm.importance_sample(stats.norm(0, 5), stats.norm(), 100000, random_seed=6)
    assert light.pareto_k > 0.7
    for target, proposal in [(BETA, BETA), (BETA, WIDE), (stats.poisson(3), stats.poisson(4))]:
        assert pm.importance_sample(target, proposal, 5000, random_seed=6).pareto_k < 0.5


def test_vector_expectations_and_resampling():
    target = stats.multivariate_normal([1, -1], [[1, 0.5], [0.5, 1]])
    result = pm.importance_sample(target, pm.Normal.dist(0, 3), 50000, random_seed=7)
    for f, expected in [(lambda x: x, [1, -1]), (lambda x: x[:, 0] * x[:, 1], -0.5)]:
        found = result.expectation(f)
        assert np.all(np.abs(found.value - expected) < SIGMAS * found.error)
    error = (1 / 5000 + 1 / result.ess) ** 0.5
    assert np.abs(result.resample(5000, random_seed=7).mean(0) - [1, -1]).max() < SIGMAS * error


def autoregressive(rng, shape, rho=0.9):
    noise = rng.normal(size=(*shape[:-1], shape[-1] + 200)) * (1 - rho**2) ** 0.5
    return signal.lfilter([1], [1, -rho], noise)[..., 200:]


@pytest.mark.parametrize("shape", [(8000,), (4, 2000)])
def test_expectations_allow_for_autocorrelation(shape):
    rng = np.random.default_rng(8)
    found = [pm.expectation(lambda x: x, autoregressive(rng, shape)) for _ in range(200)]
    assert_standard([estimate.value / estimate.error for estimate in found])


def test_expectations_of_a_trace_and_of_points():
    with pm.Model():
        pm.Normal("b", pm.Normal("a", 1, 1), 1)
        trace = pm.sample(random_seed=9)
    found = pm.expectation(lambda draw: draw["a"] * draw["b"], trace)
    assert found.value == pytest.approx((trace["a"] * trace["b"]).mean())
    assert abs(found.value - 2) < SIGMAS * found.error
    points = np.random.default_rng(9).random((10000, 2))
    area = pm.expectation(lambda x: x[0] ** 2 + x[1] ** 2 < 1, points)
    assert abs(area.value - np.pi / 4) < SIGMAS * area.error
    assert pm.burn_in(trace) < 100


def test_burn_in_removes_a_transient_and_little_else():
    rng = np.random.default_rng(10)
    assert np.mean([pm.burn_in(autoregressive(rng, (4, 2000))) for _ in range(50)]) < 10
    # This falls to one standard deviation at draw 196, and to a hundredth at 426.
    assert (
        196 < pm.burn_in(autoregressive(rng, (4, 2000)) + 50 * np.exp(-np.arange(2000) / 50)) < 426
    )
    with pytest.warns(pm.ConvergenceWarning, match="not settled"):
        pm.burn_in(np.arange(1000.0) + rng.normal(size=1000))
