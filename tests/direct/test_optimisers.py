"""Simulated annealing and the search for modes."""

import numpy as np
import pytest
from scipy import optimize, stats

import mixwell as pm


def rastrigin(x):
    return 10 * len(x) + np.sum(x * x - 10 * np.cos(2 * np.pi * x))


@pytest.mark.parametrize(
    "schedule", ["exponential", "linear", "logarithmic", lambda k, t: t * 0.999**k]
)
def test_rastrigin_under_each_schedule(schedule):
    result = pm.anneal(
        rastrigin, [4, -3, 2], bounds=(-5.12, 5.12), schedule=schedule, random_seed=1
    )
    assert isinstance(result, optimize.OptimizeResult)
    assert result.fun == rastrigin(result.x) < 1e-8


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_first_temperature_follows_the_scale_of_the_function(scale):
    plain, scaled = (
        pm.anneal(lambda x, s=s: s * rastrigin(x), [4, 4], random_seed=2) for s in (1, scale)
    )
    assert scaled.temperature == pytest.approx(scale * plain.temperature)
    np.testing.assert_allclose(scaled.x, 0, atol=1e-4)


@pytest.mark.parametrize(
    "f, x0, bounds, expected",
    [
        (optimize.rosen, np.zeros(4), None, np.ones(4)),
        (lambda x: -np.exp(-(x**2)) - 2 * np.exp(-((x - 7) ** 2)), 0.0, None, 7.0),
        (lambda x: x[0] + x[1], [1, 1], optimize.Bounds([0, -1], [2, np.inf]), [0, -1]),
        (lambda x: x[0] - np.log(x[0]), [-1.0], [(None, 5)], [1.0]),
    ],
)
def test_valleys_plateaus_edges_and_undefined_regions(f, x0, bounds, expected):
    np.testing.assert_allclose(
        pm.anneal(f, x0, bounds=bounds, random_seed=3).x, expected, atol=1e-3
    )


def test_a_tour_of_cities_on_a_circle_with_a_move_that_works_in_place():
    cities = np.exp(2j * np.pi * np.arange(30) / 30)

    def reverse(rng, tour):
        i, j = sorted(rng.integers(31, size=2))
        tour[i:j] = tour[i:j][::-1]
        return tour

    def length(tour):
        return np.abs(np.diff(cities[tour + tour[:1]])).sum()

    start = np.random.default_rng(4).permutation(30).tolist()
    before = list(start)
    result = pm.anneal(length, start, neighbor=reverse, steps=15000, random_seed=4)
    assert start == before and sorted(result.x) == list(range(30))
    assert result.fun == length(result.x) == pytest.approx(60 * np.sin(np.pi / 30))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"bounds": (2, 3)}, "outside the bounds"),
        ({"bounds": [(0, 1)] * 3}, "each of the 2"),
        ({"schedule": "exponental"}, "Did you mean 'exponential'"),
        ({"schedule": lambda k: 5 - k}, "at step 6"),
        ({"neighbor": lambda rng, x: None}, "returned None"),
        ({"neighbour": None}, "Did you mean 'neighbor'"),
    ],
)
def test_annealing_refuses(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pm.anneal(rastrigin, np.ones(2), **options)


@pytest.mark.parametrize("prior", [lambda: pm.Normal("x", 0, 50), lambda: pm.Flat("x")])
def test_modes_come_best_first_and_serve_as_starts(prior):
    with pm.Model():
        x = prior()
        mixture = pm.NormalMixture.dist([0.2, 0.7, 0.1], [-20, 5, 30], 1)
        pm.Potential("modes", pm.logp(mixture, x))
        pm.Deterministic("twice", 2 * x)
        modes = pm.find_modes(restarts=100, random_seed=5)
        np.testing.assert_allclose([mode["x"] for mode in modes], [5, -20, 30], atol=0.02)
        assert modes[0]["twice"] == 2 * modes[0]["x"]
        trace = pm.sample(
            20, pm.NUTS(), tune=0, chains=3, initvals=modes, compute_convergence_checks=False
        )
    np.testing.assert_allclose(trace.posterior["x"].mean("draw"), [5, -20, 30], atol=5)


def test_the_best_change_point_and_its_rates_match_enumeration():
    y = np.random.default_rng(6).poisson(np.repeat([6, 2], [25, 35]))
    with pm.Model():
        switch, rates = pm.DiscreteUniform("switch", 1, 59), pm.Gamma("rates", 2, 1, shape=2)
        pm.Poisson("y", pm.math.where(np.arange(60) < switch, rates[0], rates[1]), observed=y)
        best = pm.find_modes(restarts=20, random_seed=6)[0]

    def profile(k):
        parts = np.split(y, [k])
        rates = [(part.sum() + 1) / (len(part) + 1) for part in parts]
        fits = [stats.poisson.logpmf(p, r).sum() for p, r in zip(parts, rates, strict=True)]
        return sum(fits) + stats.gamma.logpdf(rates, 2).sum(), k, rates

    _, switch, rates = max(map(profile, range(1, 60)))
    assert best["switch"] == switch
    np.testing.assert_allclose(best["rates"], rates, rtol=1e-5)


def test_one_mode_is_listed_once_and_an_unbounded_count_is_climbed():
    with pm.Model():
        pm.Poisson("count", 5000.5)
        pm.Dirichlet("shares", [2.0, 3.0, 4.0])
        (mode,) = pm.find_modes(restarts=10, random_seed=7)
    assert mode["count"] == 5000
    np.testing.assert_allclose(mode["shares"], np.array([1, 2, 3]) / 6, atol=1e-5)


def test_a_density_without_a_maximum_is_reported():
    with pm.Model():
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, 10, observed=[28, 8, -3, 7, -1, 1, 18, 12])
        with pytest.warns(pm.ConvergenceWarning, match="no maximum"):
            pm.find_modes(10, random_seed=8)
