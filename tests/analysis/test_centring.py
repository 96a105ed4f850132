import numpy as np
import pytest
import scipy.stats
from support import assert_mean, assert_sd

import mixwell as pm
from mixwell.analysis.switches import without
from mixwell.backends import Port, padded_zeros
from mixwell.sampling.plan import Plan

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def random_hierarchy(rng):
    with pm.Model() as model:
        early = pm.Normal("early", shape=4)
        top, scales = pm.Normal("top"), pm.HalfNormal("scales", shape=2)
        middle = rng.choice(
            [
                lambda: pm.Normal("middle", top, scales, shape=(3, 2)),
                lambda: pm.StudentT("middle", 3 + scales[1], top, sigma=scales[0], shape=(3, 2)),
                lambda: pm.Cauchy("middle", rng.normal(size=(3, 1)) * top, scales),
                lambda: pm.LogNormal("middle", top, tau=scales[0], shape=(3, 2)),
            ]
        )()
        low = pm.Normal("low", middle[:, 0], pm.math.exp(middle[:, 1] / 3))
        cov = scales[0] * np.eye(3) + pm.math.exp(
            -(np.subtract.outer(*[np.arange(3)] * 2) ** 2) / scales[1]
        )
        curves = pm.MvNormal("curve", top, cov) + pm.math.cholesky(cov) @ pm.Normal("z", shape=3)
        rows = pm.MvNormal("rows", low, cov, shape=(2, 3)).sum(0)
        walk = pm.GaussianRandomWalk(
            "walk", top, scales[0], init_dist=pm.Normal.dist(1, 2), shape=3
        )
        sparse = pm.Normal("sparse", shape=2) * scales * 2.0 * scales[0]
        balanced = pm.ZeroSumNormal("balanced", scales[:, None], shape=(2, 3))[0]
        bounded = (
            pm.Beta("shares", scales[0], 1 + scales[1], shape=3)
            + pm.Gamma("rates", scales[0], scales[1], shape=3)
            + pm.TruncatedNormal("above", top, scales[0], lower=0, shape=3)
            + pm.TruncatedNormal("below", top, scales[0], upper=scales[1], shape=3)
            + pm.TruncatedNormal("between", low, scales[1], lower=-1, upper=2)
        )
        mean = (low + curves + rows + walk + balanced + bounded + sparse[0])[
            rng.integers(3, size=9)
        ]
        mean = mean + scales[1] * early[rng.integers(4, size=9)]
        pm.Normal("y", mean, 1, observed=rng.normal(size=9))
    return model


@pytest.mark.parametrize("seed", range(12))
def test_any_centring_describes_the_same_density(seed):
    rng = np.random.default_rng(seed)
    joint = random_hierarchy(rng).freeze()
    (centred,), (plain,) = (Plan(without(joint, off)).updates for off in ((), "centring"))
    found = {effect.unknown.name for effect in centred.block.effects}
    assert found == {u.name for u in joint.unknowns} - {"top", "scales"}
    size = plain.block.size
    settings = padded_zeros(Port.size(centred.block.settings))
    settings[:] = rng.uniform(0, 1, settings.size)
    position, other, values, slopes, density = (padded_zeros(2 * size) for _ in range(5))

    def plain_position(w):
        position[:size] = w
        centred.block.leave(position, values, settings)
        plain.block.enter()(other, values)
        return other[:size].copy()

    w = rng.normal(0, 0.5, size)
    jacobian = [(plain_position(w + d) - plain_position(w - d)) / 2e-6 for d in 1e-6 * np.eye(size)]
    plain_position(w)
    centred.target(position, values, settings, slopes)
    plain.target(other, values, density, slopes)
    assert settings[1] == pytest.approx(density[1] + np.linalg.slogdet(jacobian)[1], abs=1e-7)
    assert settings[2] == pytest.approx(density[2], rel=1e-12)
    centred.block.enter()(other, values, settings)
    np.testing.assert_allclose(other[:size], w, atol=1e-12)


@pytest.mark.parametrize("disable", [(), "centring"])
def test_eight_schools_written_centred(disable):
    with pm.Model():
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", pm.Normal("theta", mu, tau, shape=8), ERRORS, observed=EFFECTS)
        trace = pm.sample(
            50_000 if disable else 10_000,
            disable=disable,
            random_seed=1,
            compute_convergence_checks=not disable,
        )
    assert_mean(trace.posterior["mu"], 4.3968)
    assert_mean(trace.posterior["tau"], 3.5977)
    assert_mean(trace.posterior["tau"] < 1, 0.1999)
    # Left centred, the neck has no end: a step in 1,024 parts reaches down to a tau near 0.001.
    diverged_at = trace.posterior["tau"].values[trace.sample_stats["diverging"].values]
    assert (diverged_at < 0.01).all() if disable else not diverged_at.size


def test_neals_funnel():
    with pm.Model():
        log_variance = pm.Normal("log_variance", 0, 3)
        pm.Normal("x", 0, pm.math.exp(log_variance / 2), shape=9)
        trace = pm.sample(5000, random_seed=1, var_names=["log_variance"])
    assert_mean(trace.posterior["log_variance"], 0)
    assert_sd(trace.posterior["log_variance"], 3)
    assert not trace.sample_stats["diverging"].any()


@pytest.mark.parametrize("written_centred", [True, False])
def test_groups_with_much_and_with_no_data_mix_alike(written_centred):
    """Neither plain form suits both kinds of group. The scale's posterior is known by quadrature."""
    rng = np.random.default_rng(3)
    errors = np.repeat([0.01, 30.0], [10, 100])
    y = rng.normal(size=110) + errors * rng.normal(size=110)
    with pm.Model():
        scale = pm.HalfNormal("scale", 2)
        if written_centred:
            effects = pm.Normal("effects", 0, scale, shape=110)
        else:
            effects = scale * pm.Normal("z", shape=110)
        pm.Normal("y", effects, errors, observed=y)
        trace = pm.sample(random_seed=1)
    grid = np.linspace(0.01, 8, 4000)[:, None]
    variance = grid**2 + errors**2
    logs = -0.5 * (y**2 / variance + np.log(variance)).sum(1) - grid[:, 0] ** 2 / 8
    assert_mean(trace.posterior["scale"], np.average(grid[:, 0], weights=np.exp(logs - logs.max())))
    assert pm.ess(trace.posterior["scale"].values) > 1000


@pytest.mark.parametrize("written_centred", [True, False])
def test_latent_gaussian_process(written_centred):
    """With normal noise the process integrates out, which gives the truth by quadrature."""
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 25)
    y, distances = np.sin(x) + 0.2 * rng.normal(size=25), np.subtract.outer(x, x) ** 2
    with pm.Model():
        length = pm.LogNormal("length", 0, 0.7)
        cov = pm.math.exp(-distances / (2 * length**2)) + 1e-6 * np.eye(25)
        z = pm.Normal("z", shape=25) if not written_centred else None
        f = pm.MvNormal("f", 0, cov) if z is None else pm.math.cholesky(cov) @ z
        pm.Normal("y", f, 0.2, observed=y)
        trace = pm.sample(random_seed=1)
    grid = np.exp(np.linspace(-2.5, 2.5, 400))
    logs = [
        scipy.stats.multivariate_normal(
            cov=np.exp(-distances / (2 * g**2)) + 0.040001 * np.eye(25)
        ).logpdf(y)
        for g in grid
    ] - 0.5 * (np.log(grid) / 0.7) ** 2
    assert_mean(trace.posterior["length"], np.average(grid, weights=np.exp(logs - logs.max())))
    assert pm.ess(trace.posterior["length"].values) > 1000


@pytest.mark.parametrize("kind", ["walk", "zero sum", "rows"])
def test_structured_effects_with_little_data(kind):
    """Again the effect integrates out, leaving normal data with covariance scale² × shape + 1."""
    n, lower = 60, np.array([[1.0, 0], [0.6, 0.8]])
    shape = {
        "walk": 0.01 * np.minimum.outer(np.arange(n), np.arange(n)),
        "zero sum": np.eye(n) - 1 / n,
        "rows": np.kron(np.eye(n // 2), lower @ lower.T),
    }[kind]
    fixed = np.eye(n) + (kind == "walk")
    y = np.random.default_rng(1).multivariate_normal(np.zeros(n), 0.2 * shape + fixed)
    with pm.Model():
        scale = pm.HalfNormal("scale")
        if kind == "walk":
            x = pm.GaussianRandomWalk("x", 0, 0.1 * scale, init_dist=pm.Normal.dist(), shape=n)
        elif kind == "zero sum":
            x = pm.ZeroSumNormal("x", scale, shape=n)
        else:
            x = pm.MvNormal("x", 0, chol=scale * lower, shape=(n // 2, 2)).ravel()
        pm.Normal("y", x, 1, observed=y)
        trace = pm.sample(random_seed=1)
    grid = np.linspace(0.005, 4.995, 500)
    logs = [
        scipy.stats.multivariate_normal(cov=g**2 * shape + fixed).logpdf(y) for g in grid
    ] - grid**2 / 2
    assert_mean(trace.posterior["scale"], np.average(grid, weights=np.exp(logs - logs.max())))
    assert pm.ess(trace.posterior["scale"].values) > 800


@pytest.mark.parametrize("kind", ["beta", "gamma"])
def test_bounded_effects_with_little_data(kind):
    """They integrate out to beta-binomial and negative binomial counts."""
    rng, grid = np.random.default_rng(2), np.linspace(-2, 9, 1500)[:, None]
    with pm.Model():
        strength = pm.math.exp(pm.Normal("log_strength", 3, 1.2))
        if kind == "beta":
            y = rng.binomial(12, rng.beta(10, 30, 80))
            pm.Binomial("y", 12, pm.Beta("p", strength, 3 * strength, shape=80), observed=y)
            marginal = scipy.stats.betabinom(12, np.exp(grid), 3 * np.exp(grid))
        else:
            y = rng.poisson(2 * rng.gamma(20, 1 / 20, 80))
            pm.Poisson("y", 2 * pm.Gamma("rate", strength, strength, shape=80), observed=y)
            marginal = scipy.stats.nbinom(np.exp(grid), 1 / (1 + 2 * np.exp(-grid)))
        trace = pm.sample(step=pm.NUTS(), random_seed=1)
    logs = marginal.logpmf(y).sum(1) + scipy.stats.norm.logpdf(grid[:, 0], 3, 1.2)
    draws = trace.posterior["log_strength"]
    assert_mean(draws, np.average(grid[:, 0], weights=np.exp(logs - logs.max())))
    assert pm.ess(draws.values) > 1000


def test_a_large_hierarchy_is_integrated_as_the_normal_that_it_nearly_is():
    rng = np.random.default_rng(4)
    y = rng.normal(1 + 2 * rng.normal(size=800))
    with pm.Model():
        effects = pm.Normal("effects", pm.Flat("mean"), pm.HalfFlat("scale"), shape=800)
        pm.Normal("y", effects, 1, observed=y)
        trace = pm.sample(random_seed=1)
    # Plain leapfrog steps would take 15.
    assert trace.sample_stats["n_steps"].mean() < 7
    grid = np.linspace(1.5, 2.5, 2000)
    variance = 1 + grid**2
    logs = -0.5 * (799 * np.log(variance) + 800 * y.var() / variance)
    weights = np.exp(logs - logs.max())
    scale, shrinkage = (np.average(x, weights=weights) for x in (grid, 1 / variance))
    assert_mean(trace.posterior["scale"], scale)
    assert_sd(trace.posterior["scale"], np.average((grid - scale) ** 2, weights=weights) ** 0.5)
    assert_mean(trace.posterior["effects"][..., :5], y[:5] + shrinkage * (y.mean() - y[:5]))
