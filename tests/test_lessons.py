"""The examples show what they say they show, and the checks find what the manual says they do."""

import numpy as np
import pytest
from sklearn.datasets import make_regression
from support import SIGMAS, assert_mean, run_example

import mixwell as pm


def assert_estimate(estimate, exact):
    assert abs(estimate.value - exact) < SIGMAS * estimate.error, estimate


@pytest.mark.parametrize(
    ("heads", "tosses", "exact"), [(7, 10, -7.185387), (360, 500, -299.467097)]
)
def test_evidence_of_the_coins(heads, tosses, exact):
    with pm.Model():
        pm.Bernoulli("y", pm.Beta("theta", 1, 1), observed=np.arange(tosses) < heads)
        assert_estimate(pm.evidence(random_seed=1), exact)


def test_evidence_of_the_regression():
    X, y = make_regression(100, 1, noise=20, random_state=1)
    with pm.Model():
        line = pm.Normal("w", 0, sd=50) * X[:, 0] + pm.Normal("b", 0, sd=50)
        pm.Normal("y", line, pm.HalfCauchy("esd", 5), observed=y)
        assert_estimate(pm.evidence(random_seed=1), -443.6379)


def test_gibbs_and_nuts_agree_on_a_hundred_schools_and_the_small_ones_shrink_most():
    found = run_example("hundred_schools")
    first, second = pm.summary(found["gibbs"]), pm.summary(found["nuts"])
    for column in ("mean", "sd"):
        error = np.hypot(first[f"mcse_{column}"], second[f"mcse_{column}"])
        # One more standard error allows for there being 205 of them.
        assert (abs(first[column] - second[column]) < (SIGMAS + 1) * error).all()

    moved = abs(found["own"] - found["pooled"])
    small, large = moved[found["pupils"] < 15], moved[found["pupils"] > 45]
    assert (small.mean(0) > 2 * large.mean(0)).all()


def test_a_step_can_be_too_small_or_too_large():
    def run(size):
        with pm.Model():
            pm.NormalMixture("x", [0.3, 0.7], [-20, 20], 10)
            step = pm.Metropolis(scaling=size, tune=False)
            return pm.sample(5000, step, compute_convergence_checks=False, random_seed=1)

    small, right, large = (run(size).posterior["x"].values for size in (1, 50, 2000))
    assert_mean(right, 8)
    assert pm.ess(right) > 5 * max(pm.ess(small), pm.ess(large))


def test_a_funnel_without_centring_has_a_low_e_bfmi():
    with pm.Model(), pytest.warns(pm.ConvergenceWarning) as warned:
        pm.Normal("effects", 0, pm.LogNormal("scale", 0, 1), shape=100)
        trace = pm.sample(step=pm.NUTS(), disable="centring", random_seed=1)
    energy = trace.sample_stats["energy"].values
    expected = np.square(np.diff(energy)).mean(1) / energy.var(1, ddof=1)
    assert trace.sample_stats.attrs["e_bfmi"] == pytest.approx(expected)
    assert any("E-BFMI" in str(w.message) and "'scale'" in str(w.message) for w in warned)


def test_trajectories_that_are_cut_short_are_reported():
    with pm.Model(), pytest.warns(pm.ConvergenceWarning) as warned:
        pm.Normal("y", pm.Normal("x") ** 2, 0.05)
        trace = pm.sample(step=pm.NUTS(max_treedepth=2), disable="centring", random_seed=1)
    assert trace.sample_stats["tree_depth"].max() == 2
    assert any("greatest tree depth" in str(w.message) for w in warned)
