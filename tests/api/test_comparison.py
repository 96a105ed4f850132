import numpy as np
import pytest
from scipy import stats

import mixwell as pm

RNG = np.random.default_rng(0)


def points(count, **shapes):
    return [
        {name: RNG.uniform(0.5, 1, shape) for name, shape in shapes.items()} for _ in range(count)
    ]


@pytest.mark.parametrize(("rows", "columns"), [(7, 2), (3001, 3), (3001, 50)])
def test_the_log_likelihood_matches_scipy_by_every_route(rows, columns):
    X, g = RNG.normal(size=(rows, columns)) / columns, RNG.integers(4, size=rows)
    y, k = RNG.normal(size=rows), RNG.poisson(2, rows)
    with pm.Model(coords={"row": range(rows)}):
        mu = X @ pm.Normal("b", shape=columns) + pm.Normal("a", shape=4)[g]
        pm.Normal("y", mu, pm.HalfNormal("s"), observed=y, dims="row")
        pm.Poisson("k", np.exp(mu), observed=k)
        draws = points(360, b=columns, a=4, s=())
        terms = pm.compute_log_likelihood(draws, extend_inferencedata=False)
    assert terms["y"].dims == ("chain", "draw", "row")
    for i in (0, 200, 359):
        mu = X @ draws[i]["b"] + draws[i]["a"][g]
        np.testing.assert_allclose(
            terms["y"][0, i], stats.norm.logpdf(y, mu, draws[i]["s"]), atol=1e-11
        )
        np.testing.assert_allclose(
            terms["k"][0, i], stats.poisson.logpmf(k, np.exp(mu)), atol=1e-11
        )


def test_a_vector_is_one_observation_and_a_missing_value_is_none():
    y = RNG.normal(size=(4, 2))
    with pm.Model(coords={"row": range(4), "column": ["a", "b"]}):
        mu = pm.Normal("mu", shape=2)
        pm.MvNormal("y", mu, np.eye(2), observed=y, dims=("row", "column"))
        pm.Normal("z", mu, 1, observed=[np.nan, 1.0])
        terms = pm.compute_log_likelihood([{"mu": [0, 0]}], extend_inferencedata=False)
    assert terms["y"].dims == ("chain", "draw", "row")
    np.testing.assert_allclose(terms["y"][0, 0], stats.norm.logpdf(y).sum(1))
    np.testing.assert_allclose(terms["z_observed"][0, 0], [stats.norm.logpdf(1)])


def mean_model(y, sd, parts=1):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, sd)
        pm.Deterministic("constant", 0 * pm.math.ones(2))
        for number, part in enumerate(np.split(y, parts)):
            pm.Normal(f"y{number}", mu, 1, observed=part)
        return model, pm.sample(random_seed=0)


@pytest.mark.parametrize("parts", [1, 2])
def test_loo_matches_exact_cross_validation(parts):
    y = np.random.default_rng(1).normal(1, 1, 30)
    model, trace = mean_model(y, 1, parts)
    exact = stats.norm.logpdf(y, (y.sum() - y) / 30, np.sqrt(1 + 1 / 30))
    # The Monte Carlo error of a term is about its residual times the error of the mean.
    error = (np.abs(y - y.mean()) + 0.3) * pm.mcse(trace)["mu"].item()
    assert (np.abs(pm.loo(trace, model=model).elpd_i.values - exact) < 5 * error).all()
    with pytest.raises(ValueError, match="compute_log_likelihood"):
        pm.loo(trace)


def test_compare_prefers_the_model_that_fits():
    y = np.random.default_rng(1).normal(1, 1, 30)
    fits = {"tight": mean_model(y, 0.01), "wide": mean_model(y, 3)}
    table = pm.compare({k: pm.compute_log_likelihood(t, model=m) for k, (m, t) in fits.items()})
    assert list(table.index) == ["wide", "tight"]
    assert table["weight"].sum() == pytest.approx(1) and table["weight"]["wide"] > 0.8


def test_arviz_accepts_a_trace():
    import arviz_stats as az

    with pm.Model(coords={"group": ["a", "b"]}):
        pm.Normal("y", pm.Normal("mu", dims="group"), 1, observed=RNG.normal(size=(20, 2)))
        trace = pm.compute_log_likelihood(pm.sample(random_seed=0))
    theirs, ours = az.summary(trace, round_to="none"), pm.summary(trace)
    # Its table has other conventions for the sd and for where the tails begin.
    for column in ("mean", "ess_bulk", "r_hat", "mcse_mean"):
        np.testing.assert_allclose(theirs[column], ours[column], rtol=1e-6)
    assert az.loo(trace).elpd == pytest.approx(pm.loo(trace).elpd)
