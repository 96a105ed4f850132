import re

import numpy as np
import pytest
import scipy.signal
import xarray as xr
from arviz_stats.base import array_stats as arviz

import mixwell as pm
from mixwell.results.checks import find_problems
from mixwell.results.weights import smooth


def autoregression(coefficient, shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[:, 0] /= np.sqrt(1 - coefficient**2)
    return scipy.signal.lfilter([1], [1, -coefficient], noise, axis=1)


SERIES = {
    "independent": autoregression(0, (4, 1000, 3)),
    "antithetic": autoregression(-0.8, (4, 500, 3)),
    "slow, of odd length": autoregression(0.9, (3, 777, 3)),
    "too slow for direct sums": autoregression(0.999, (2, 4000, 3)),
    "apart": autoregression(0.3, (4, 200, 3)) + np.arange(4)[:, None, None],
    "heavy tails far away": 1e6 + np.exp(3 * autoregression(0.5, (4, 400, 3))),
    "ties": np.round(autoregression(0.7, (4, 600, 3))),
    "short": autoregression(0.2, (4, 12, 3)),
}


@pytest.mark.parametrize("name", SERIES)
def test_agreement_with_arviz(name):
    draws = SERIES[name]
    columns = np.moveaxis(draws, 2, 0)
    pairs = [
        (pm.ess(draws, method="tail"), arviz.ess(columns, method="tail", prob=(0.05, 0.95))),
        *[(pm.ess(draws, method=m), arviz.ess(columns, method=m)) for m in ("bulk", "mean", "sd")],
        (pm.mcse(draws), arviz.mcse(columns, method="mean")),
        *[(pm.rhat(draws, method=m), arviz.rhat(columns, method=m)) for m in ("rank", "split")],
        (pm.hdi(draws, 0.9), arviz.hdi(columns, 0.9, axis=(-2, -1))),
        (pm.autocorr(draws), arviz.autocorr(draws, axis=1)),
    ]
    for got, expected in pairs:
        np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("coefficient", [0.0, 0.5, 0.9])
def test_ess_of_an_autoregression(coefficient):
    ratios = pm.ess(autoregression(coefficient, (4, 20_000, 20))) / 80_000
    ratios /= (1 - coefficient) / (1 + coefficient)
    # Geyer's truncation errs low by up to a percent.
    assert ratios.mean() == pytest.approx(1, abs=0.01 + 4 * ratios.std() / np.sqrt(20))


@pytest.mark.parametrize("coefficient", [-0.7, 0.7])
def test_mcse_of_the_sd_matches_its_spread_over_replications(coefficient):
    draws = autoregression(coefficient, (4, 1000, 400))
    ratio = draws.std((0, 1)).std() / pm.mcse(draws, method="sd").mean()
    assert ratio == pytest.approx(1, abs=4.5 / np.sqrt(2 * 400))


@pytest.mark.parametrize("value", [0.1, 1e9 + 0.1, np.nan])
def test_equal_draws_have_no_ess(value):
    draws = np.full((4, 500), value)
    for method in ("bulk", "tail", "mean", "sd"):
        assert np.isnan(pm.ess(draws, method=method))
    assert np.isnan(pm.rhat(draws))


@pytest.fixture(scope="module")
def trace():
    with pm.Model(coords={"side": ["left", "right"]}):
        x = pm.Normal("x", dims="side")
        pm.Deterministic("positive", x > 0)
        pm.Normal("y", x.sum(), observed=[1.0, 2.0])
        return pm.sample(random_seed=1)


def test_trace_is_a_tree_that_also_pools_draws(trace):
    assert isinstance(trace, xr.DataTree) and isinstance(trace.posterior["x"], xr.DataArray)
    assert trace.posterior["x"].dims == ("chain", "draw", "side")
    np.testing.assert_array_equal(trace["x"], trace.posterior["x"].values.reshape(4000, 2))
    np.testing.assert_array_equal(trace["positive"], trace["x"] > 0, strict=True)
    np.testing.assert_array_equal(trace["observed_data"]["y"], [1, 2])
    assert list(trace.posterior[["positive"]]) == ["positive"]
    assert {"diverging", "tree_depth", "energy"} <= set(trace.sample_stats.data_vars)
    assert (trace.sample_stats.attrs["e_bfmi"] > 0.5).all()
    with pytest.raises(KeyError, match="'positive'"):
        trace["postive"]


def test_summary(trace):
    table = pm.summary(trace, hdi_prob=0.9)
    assert list(table.index) == ["x[left]", "x[right]", "positive[0]", "positive[1]"]
    assert (
        " ".join(table.columns)
        == "mean sd hdi_5% hdi_95% mcse_mean mcse_sd ess_bulk ess_tail r_hat"
    )
    np.testing.assert_allclose(table["mean"][:2], trace["x"].mean(0))
    np.testing.assert_allclose(table["ess_bulk"][:2], pm.ess(trace)["x"])
    np.testing.assert_allclose(table[["hdi_5%", "hdi_95%"]][:2], pm.hdi(trace, 0.9)["x"])


@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda x: x + np.arange(4)[:, None], "R-hat is .* for column 17"),
        (lambda x: x * np.array([1, 1, 1, 4])[:, None], "R-hat is .* for column 17"),
        (lambda x: autoregression(0.95, x.shape), "sample size is only .* for column 17.*`draws`"),
        (lambda x: 1e200 * (x + np.arange(4)[:, None]), "R-hat is .* for column 17"),
        (lambda x: 0 * x, "column 17 never moved"),
    ],
)
def test_checks_find_the_one_bad_column(spoil, finding):
    draws = autoregression(0.2, (4, 1000, 300))
    assert not find_problems(draws, {}, "column {}".format, {17})
    draws[:, :, 17] = spoil(draws[:, :, 17])
    assert re.search(finding, " ".join(find_problems(draws, {}, "column {}".format, {17})))


def test_divergences_are_traced_to_a_variable():
    with pm.Model(), pytest.warns(pm.ConvergenceWarning, match="diverged.*'walled'.*bound"):
        pm.Normal("free", shape=3)
        pm.Potential("wall", pm.math.where(pm.Normal("walled") > -1.5, 0, -np.inf))
        pm.sample(random_seed=1)


def test_a_summary_prints_every_column_with_few_digits(trace):
    heading, row = (line.split() for line in repr(pm.summary(trace)).splitlines()[:2])
    assert heading == list(pm.summary(trace).columns) and max(map(len, row[1:])) <= 7
    assert "..." not in repr(pm.summary(trace).head())


@pytest.mark.parametrize("statistic", [pm.hdi, pm.ess, pm.rhat, pm.mcse, pm.autocorr])
def test_pooled_draws_are_not_taken_for_chains(trace, statistic):
    with pytest.raises(ValueError, match="4000 chains of 2 draws"):
        statistic(trace["x"])


def test_draws_with_some_nan_have_no_statistics():
    draws = autoregression(0, (4, 100))
    draws[0, :3] = np.nan
    assert pm.summary(xr.DataArray(draws, dims=("chain", "draw"))).isna().all(axis=None)


@pytest.mark.parametrize("spread", [0.1, 1.0, 4.0])
def test_smoothed_weights_agree_with_arviz(spread):
    logs = spread * np.random.default_rng(0).normal(size=(5, 1000))
    expected, shapes = arviz.psislw(-logs, r_eff=0.7, axis=-1)
    np.testing.assert_allclose(smooth(logs, 0.7), shapes, atol=0.03)
    np.testing.assert_allclose(np.exp(logs), np.exp(expected), rtol=0.05)
