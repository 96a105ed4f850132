"""Ordinary inputs on which other samplers have gone wrong, with default settings."""

import tracemalloc

import numpy as np
import pytest
import scipy.stats
from support import assert_mean, assert_sd

import mixwell as pm

_rng = np.random.default_rng(0)
Z, NOISE = _rng.normal(size=(100, 2)), _rng.normal(size=100)
OPTIONS = [{"random_seed": seed, "disable": ["reduction"] * (seed % 2)} for seed in range(6)]


@pytest.mark.parametrize("options", OPTIONS)
def test_far_from_the_origin(options):
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 1e10), pm.HalfNormal("sigma", 5), observed=1e9 + NOISE)
        posterior = pm.sample(**options).posterior
    grid = np.linspace(0.6, 2, 2000)
    weights = grid**-99 * np.exp(-50 * NOISE.var() / grid**2 - grid**2 / 50)
    assert_mean(posterior["mu"] - 1e9, NOISE.mean())
    assert_sd(posterior["mu"] - 1e9, np.sqrt(np.average(grid**2, weights=weights) / 100))
    assert_mean(posterior["sigma"], np.average(grid, weights=weights))


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("flat", [False, True])
def test_extreme_scales(options, flat):
    units, y, prior = np.array([1e-8, 1e9]), Z @ [1, 2] + NOISE, np.array([1e9, 1e-8])
    with pm.Model():
        b = pm.Flat("b", shape=2) if flat else pm.Normal("b", 0, prior)
        pm.Normal("y", (Z * units) @ b, 1, observed=y)
        draws, mode = pm.sample(**options).posterior["b"] * units, pm.find_MAP()["b"] * units
    covariance = np.linalg.inv(Z.T @ Z + np.diag((prior * units) ** -2) * (not flat))
    assert_mean(draws, covariance @ Z.T @ y)
    assert_sd(draws, np.sqrt(covariance.diagonal()))
    np.testing.assert_allclose(mode, covariance @ Z.T @ y, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_vague_priors_and_large_predictors(seed):
    rng = np.random.default_rng(1)
    year = np.arange(1950.0, 2020)
    counts = rng.poisson(np.exp(3 + 0.02 * (year - 1985)))
    with pm.Model():
        a, b = pm.Normal("a", 0, 1000), pm.Normal("b", 0, 1000)
        pm.Poisson("y", pm.math.exp(a + b * year), observed=counts)
        pm.Normal("z", 0, tau=pm.Gamma("precision", 0.001, 0.001), observed=1000 * NOISE)
        posterior = pm.sample(random_seed=seed).posterior
    # With flat priors, the total rate is a gamma variable whatever the slope.
    total = np.exp(posterior["a"].values[..., None] + posterior["b"].values[..., None] * year).sum(
        -1
    )
    assert_mean(total, counts.sum())
    assert_sd(total, counts.sum() ** 0.5)
    assert_mean(posterior["precision"], 50.001 / (0.001 + 0.5e6 * NOISE @ NOISE))


def test_a_model_built_in_a_loop():
    path, y = 0.0, []
    for noise in np.random.default_rng(2).normal(size=1000):
        y.append((path := 0.5 * path + 1) + noise)
    with pm.Model():
        a, x = pm.Uniform("a", 0, 0.9), 0.0
        for t, value in enumerate(y):
            pm.Normal(f"y{t}", x := a * x + 1, 1, observed=value)
        trace = pm.sample(random_seed=1)
    grid = np.linspace(0.45, 0.55, 1000)
    paths = (1 - grid[:, None] ** np.arange(1, 1001)) / (1 - grid[:, None])
    logs = -0.5 * ((paths - y) ** 2).sum(1)
    assert_mean(trace.posterior["a"], np.average(grid, weights=np.exp(logs - logs.max())))


def test_nothing_to_learn_from_gives_the_prior():
    with pm.Model():
        a, b = pm.Normal("a", 3, 2, shape=3), pm.Normal("b", 1, 1, shape=2)
        pm.Normal("no_rows", np.zeros((0, 2)) @ b + a[np.zeros(0, int)], 1, observed=np.zeros(0))
        pm.Normal("one_group", a[np.zeros(100, int)], 1, observed=NOISE)
        posterior = pm.sample(random_seed=1).posterior
    assert_mean(posterior["b"], 1)
    assert_mean(posterior["a"][..., 1:], 3)
    assert_sd(posterior["a"][..., 1:], 2)


def test_a_start_is_found_under_a_hard_constraint():
    with pm.Model():
        x = pm.Normal("x", 0, 1)
        pm.Potential("far_side", pm.math.where(x > 6, 0, -np.inf))
        trace = pm.sample(5000, pm.Metropolis(), random_seed=1)
    assert_mean(trace.posterior["x"], scipy.stats.truncnorm(6, np.inf).mean())


def test_chains_start_apart_and_a_list_of_starts_is_kept():
    with pm.Model():
        pm.Normal("x", 0, 100)
        options = {
            "tune": 0,
            "step": pm.Metropolis(scaling=1e-9),
            "compute_convergence_checks": False,
        }
        assert pm.sample(1, chains=16, random_seed=1, **options)["x"].std() > 30
        given = pm.sample(1, initvals=[{"x": value} for value in range(4)], **options)["x"]
        jittered = pm.sample(1, start={"x": 50}, **options)["x"]
    np.testing.assert_allclose(given, range(4), atol=1e-7)
    assert np.ptp(jittered) > 1e-3 and abs(jittered - 50).max() <= 1.001


def test_warm_up_is_short_for_an_easy_posterior_and_longer_for_a_hard_one():
    def length(size, correlation):
        with pm.Model():
            pm.MvNormal("x", 0, correlation ** abs(np.subtract.outer(*[np.arange(size)] * 2)))
            trace = pm.sample(random_seed=1)
        assert_sd(trace.posterior["x"][..., ::20], 1)
        return trace.posterior.attrs["tuning_steps"], trace.sample_stats["n_steps"].mean()

    (easy, _), (hard, steps) = length(3, 0.5), length(150, 0.999)
    assert easy <= 120 and hard >= 250 and steps < 20


def test_a_large_hierarchy_needs_no_square_matrix():
    rng, size = np.random.default_rng(0), 20_000
    y = 2 + np.sqrt(2) * rng.normal(size=size)
    with pm.Model():
        effects = pm.Normal("effects", pm.Flat("mean"), pm.HalfFlat("spread"), shape=size)
        pm.Normal("y", effects, 1, observed=y)
        tracemalloc.start()
        trace = pm.sample(
            400,
            chains=2,
            var_names=["mean", "spread"],
            random_seed=1,
            compute_convergence_checks=False,
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 * size**2 / 4
    assert_mean(trace.posterior["mean"], y.mean())
    assert_mean(trace.posterior["spread"] ** 2 + 1, y.var() * size / (size - 4))


def test_tall_data_takes_about_one_gradient_for_each_draw():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    y = rng.poisson(np.exp(-4 + 0.5 * x))
    with pm.Model():
        a, b = pm.Flat("a"), pm.Flat("b")
        pm.Poisson("y", pm.math.exp(a + b * x), observed=y)
        trace = pm.sample(5000, random_seed=1)
    assert trace.sample_stats["n_steps"].mean() < 1.2
    # With a integrated out, b's density is a power of the total rate.
    grid = np.linspace(0.1, 0.9, 200)
    logs = grid * (x @ y) - y.sum() * np.log(np.exp(np.outer(grid, x)).sum(1))
    weights = np.exp(logs - logs.max())
    mean = np.average(grid, weights=weights)
    assert_mean(trace.posterior["b"], mean)
    assert_sd(trace.posterior["b"], np.average((grid - mean) ** 2, weights=weights) ** 0.5)


@pytest.mark.filterwarnings("ignore:The chains mixed well")
@pytest.mark.parametrize("seed", range(8))
def test_four_chains_do_not_all_start_in_the_heavier_mode(seed):
    """Independent draws from the prior would, one time in four."""
    with pm.Model():
        pm.NormalMixture("x", [0.3, 0.7], [-20, 20], 1)
        assert_mean(pm.sample(random_seed=seed).posterior["x"] > 0, 0.7)


def test_chains_start_in_both_of_two_sharp_modes():
    """Four independent starts would all be on one side for 8 of these seeds, and 2 or fewer for 1%."""
    with pm.Model():
        pm.Normal("y", abs(pm.Normal("m", 0, 10)), 0.4, observed=21.0)
        options = {"step": pm.NUTS(), "tune": 0, "compute_convergence_checks": False}
        signs = [np.sign(pm.sample(1, random_seed=seed, **options)["m"]) for seed in range(64)]
    assert sum(abs(chains.sum()) == 4 for chains in signs) <= 2
