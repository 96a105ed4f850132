"""Metropolis with each kind of proposal, the adaptive walk, and slice sampling."""

import numpy as np
import pytest
from scipy import stats
from support import assert_mean, assert_sd, invariance_p_value

import mixwell as pm
from mixwell.sampling.plan import Plan

QUIET = {"random_seed": 1, "progressbar": False}


@pytest.mark.parametrize("kernel", [pm.AdaptiveMetropolis, pm.Slice, pm.Gibbs])
def test_kernel_is_invariant_under_every_transform(kernel):
    with pm.Model() as model:
        top = pm.Gamma("top", 3, 2)
        pm.Normal("pair", pm.Uniform("below", -1, top), top, shape=2)
        pm.Dirichlet("shares", [2.0, 1.0, 4.0])
        pm.Normal("sorted", 0, 1, shape=2, transform=pm.distributions.transforms.ordered)
        pm.Wishart("matrix", 4, np.eye(2))

    def exact(rng):
        prior = pm.sample_prior_predictive(6000, model=model, random_seed=rng).prior
        return {name: prior[name].values[0] for name in prior}

    assert invariance_p_value(Plan(model.freeze(), [kernel()]), exact) > 1e-4


@pytest.mark.parametrize("kernel", [pm.Metropolis, pm.AdaptiveMetropolis])
def test_tuning_reaches_the_band_of_good_acceptance_rates(kernel):
    with pm.Model():
        pm.MvNormal("x", [1, -1], [[1, 1.5], [1.5, 4]], shape=(1, 2))
        trace = pm.sample(5000, kernel(), **QUIET)
    assert trace["x"].shape == (20_000, 1, 2)
    assert 0.25 < trace.sample_stats["acceptance_rate"].mean() < 0.4
    assert_mean(trace.posterior["x"], [[1, -1]])
    assert_sd(trace.posterior["x"], [[1, 2]])


def test_adaptive_walk_learns_a_narrow_ridge_of_mixed_scales():
    scales = np.logspace(-4, 4, 8)
    with pm.Model():
        standard = pm.Normal("x", 0, 100 * scales) / scales
        pm.Potential("ridge", pm.logp(pm.MvNormal.dist(0, 0.999 + 0.001 * np.eye(8)), standard))
        trace = pm.sample(2000, pm.AdaptiveMetropolis(), **QUIET)
    precision = np.linalg.inv(0.999 + 0.001 * np.eye(8)) + np.eye(8) / 100**2
    assert_sd(trace.posterior["x"], scales * np.sqrt(np.diag(np.linalg.inv(precision))))
    assert pm.ess(trace.posterior["x"].values).min() > 1200


def step_of(size):
    return lambda rng, x: (x + size * rng.normal(), 0.0)


@pytest.mark.parametrize(
    "proposal",
    [
        stats.norm(1, 3),
        pm.Exponential.dist(0.4),
        [(3, step_of(1.0)), (1, pm.Gamma.dist(2, 1))],
        [step_of(0.1), step_of(3.0)],
    ],
)
def test_independence_and_mixture_proposals(proposal):
    with pm.Model():
        pm.Gamma("x", 3, 2)
        step = pm.Metropolis(proposal=proposal)
        trace = pm.sample(2000, step, tune=50, chains=2, compute_convergence_checks=False, **QUIET)
    assert_mean(trace.posterior["x"], 1.5)
    assert_sd(trace.posterior["x"], 0.75**0.5)


def test_draws_that_a_proposal_has_in_stock_survive_a_checkpoint(tmp_path):
    options = QUIET | {"tune": 10, "chains": 2, "compute_convergence_checks": False}
    with pm.Model():
        pm.Gamma("x", 3, 2, shape=2)
        step = pm.Metropolis(proposal=[pm.Exponential.dist(0.4), pm.Gamma.dist(2, 1)])
        whole = pm.sample(700, step, **options)
        pm.sample(100, step, checkpoint=tmp_path / "run", **options)
        assert (
            pm.sample(700, step, checkpoint=tmp_path / "run", **options)["x"] == whole["x"]
        ).all()


@pytest.mark.parametrize(
    ("proposal", "words"),
    [
        (lambda rng, x: x + 1, "a proposal returns"),
        ("normal", "must be a function"),
        ([(0, step_of(1))], "must be positive"),
        (stats.poisson(3), "both be discrete"),
    ],
)
def test_bad_proposals_are_explained(proposal, words):
    with pm.Model(), pytest.raises((TypeError, ValueError), match=words):
        pm.Normal("x")
        pm.sample(10, pm.Metropolis(proposal=proposal), **QUIET)


def test_a_proposal_must_give_every_element():
    with pm.Model(), pytest.raises(ValueError, match=r"'x' is shaped \(2,\), but the proposal"):
        pm.Normal("x", shape=2)
        pm.sample(10, pm.Metropolis(proposal=lambda rng, x: (rng.normal(), 0)), **QUIET)


def test_a_walk_crosses_impossible_values():
    with pm.Model():
        pm.Categorical("x", [0.7, 0, 0, 0, 0, 0.3])
        trace = pm.sample(step=pm.Metropolis(), thin=200, **QUIET)
    assert_mean(trace.posterior["x"], 1.5)


def test_slice_finds_extreme_scales_and_large_counts():
    with pm.Model():
        pm.Normal("x", [1e9, 0], [1e7, 1e-9])
        pm.Poisson("n", [0.3, 4e6])
        trace = pm.sample(step=pm.Slice(), **QUIET)
    assert_sd(trace.posterior["x"], [1e7, 1e-9])
    assert_mean(trace.posterior["n"], [0.3, 4e6])
    assert_sd(trace.posterior["n"], [0.3**0.5, 2e3])


def test_slice_keeps_the_mass_that_rounds_to_a_bound():
    with pm.Model():
        pm.Deterministic("high", pm.Beta("p", 0.02, 0.01) > 0.5)
        trace = pm.sample(3000, pm.Slice(), compute_convergence_checks=False, **QUIET)
    assert_mean(trace.posterior["high"], stats.beta(0.02, 0.01).sf(0.5))
