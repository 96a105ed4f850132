"""A BUGS model serves every function as a Python model does, against closed forms and quadrature."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import SIGMAS, assert_mean, assert_sd

import mixwell as pm

QUIET = {"random_seed": 1, "progressbar": False}
MU = "mu ~ dnorm(0, 1);"
REPLICATES = "for (i in 1:200) { again[i] ~ dpois(exp(mu)); near[i] ~ dnorm(mu, exp(mu)) }"
normal = stats.norm


def built(body, **data):
    return pm.from_bugs(f"model {{ {body} }}", data)


def log_integral(likelihood):
    return np.log(integrate.quad(lambda mu: normal.pdf(mu) * likelihood(mu), -9, 9)[0])


def walk_evidence(y):
    steps = np.arange(1, len(y) + 1)
    return stats.multivariate_normal.logpdf(y, cov=np.minimum.outer(steps, steps) + np.eye(len(y)))


EVIDENCES = {
    "truncated data": (
        MU + "y ~ dnorm(mu, 1) T(0,)", {"y": 0.5},
        log_integral(lambda mu: normal.pdf(0.5 - mu) / normal.cdf(mu)),
    ),
    "a truncated prior": (
        "mu ~ dnorm(0, 1) I(0,); y ~ dnorm(mu, 1)", {"y": 1},
        normal.logpdf(1, 0, 2**0.5) + np.log(2 * normal.cdf(0.5**0.5)),
    ),
    "a truncated flat prior": (
        "mu ~ dflat() T(-20, 20); y ~ dnorm(mu, 1)", {"y": 1}, -np.log(40),
    ),
    "dinterval": (
        MU + "for (i in 1:3) { y[i] ~ dnorm(mu, 1); c[i] ~ dinterval(y[i], c(0, 1)) }",
        {"y": [0.4, None, None], "c": [1, 2, 0]},
        log_integral(lambda mu: normal.pdf(0.4 - mu) * normal.sf(1 - mu) * normal.cdf(-mu)),
    ),
    "the zeros trick": (
        MU + "zero ~ dpois((1 - mu)^2 / 2 + 10)", {"zero": 0},
        log_integral(lambda mu: np.exp(-((1 - mu) ** 2) / 2)) - 10,
    ),
    "a total": (MU + "b ~ dnorm(1, 1); y ~ dsum(mu, b)", {"y": 3}, normal.logpdf(2, 0, 2**0.5)),
    "a walk": (
        """x[1] ~ dnorm(0, 1); for (t in 2:4) { x[t] ~ dnorm(x[t-1], 1) }
        for (t in 1:4) { y[t] ~ dnorm(x[t], 1) }""",
        {"y": [1, 2, 0, 3]}, walk_evidence([1, 2, 0, 3]),
    ),
    "a hidden chain": (
        """p ~ dunif(0, 1); z[1] ~ dbern(p); for (t in 2:4) { z[t] ~ dbern(p * z[t-1]) }
        y ~ dbern(0.5 * z[4])""",
        {"y": 1}, np.log(0.5 / 5),
    ),
    "replicates": (MU + "y ~ dnorm(mu, 1);" + REPLICATES, {"y": 1}, normal.logpdf(1, 0, 2**0.5)),
}  # fmt: skip


@pytest.mark.parametrize(
    ("case", "method"),
    [(case, "auto") for case in EVIDENCES]
    + [
        (case, method)
        for case in ("dinterval", "a walk")
        for method in ("smc", "ais", "stepping_stone", "bridge", "chib")
    ],
)
def test_evidence_keeps_every_constant(case, method):
    body, data, exact = EVIDENCES[case]
    found = pm.evidence(model=built(body, **data), method=method, **QUIET)
    assert found.error < 0.1
    assert abs(found.value - exact) < SIGMAS * found.error + 1e-9


@pytest.mark.parametrize("prior", ["dflat()", "dflat() T(0,)"])
def test_evidence_refuses_an_improper_prior(prior):
    with pytest.raises(ValueError, match="'mu' has an improper prior"):
        pm.evidence(model=built(f"mu ~ {prior}; y ~ dnorm(mu, 1)", y=1))


def test_evidence_refuses_an_improper_term_of_an_observed_sum():
    with pytest.raises(ValueError, match="'mu' has an improper prior"):
        pm.evidence(model=built("mu ~ dflat(); e ~ dnorm(0, 1); y ~ dsum(mu, e)", y=1))


def test_tempering_refuses_unbounded_counts_that_depend_on_each_other():
    model = built(
        "m ~ dexp(1); n[1] <- 1; for (t in 2:4) { n[t] ~ dpois(m + n[t-1]) }; y ~ dpois(n[4])", y=3
    )
    with pytest.raises(ValueError, match=r"elements of 'n\(2:4\)' depend on each other"):
        pm.sample_smc(model=model, **QUIET)


@pytest.mark.parametrize(
    "sampler",
    [
        lambda **k: pm.sample(step=pm.ParallelTempering(), **k),
        lambda **k: pm.sample(step=pm.Gibbs(), **k),
        pm.sample_smc,
        lambda **k: pm.sample(executor=ThreadPoolExecutor(1), **k),
    ],
)
def test_every_sampler_draws_replicates_afterwards(sampler):
    draws = sampler(model=built(MU + "y ~ dnorm(mu, 1);" + REPLICATES, y=1), **QUIET).posterior
    assert_mean(draws["mu"], 0.5)
    assert_mean(draws["again"][..., 0], np.exp(0.75))


def test_replicates_do_not_move_the_mode():
    model = built(MU + "y ~ dnorm(mu, 1);" + REPLICATES, y=1)
    assert pm.find_MAP(model=model)["mu"] == pytest.approx(0.5, abs=1e-5)


def test_explain_names_the_replicates(capsys):
    pm.explain(built(MU + "y ~ dnorm(mu, 1);" + REPLICATES, y=1))
    assert "NUTS moves mu\n" in (printed := capsys.readouterr().out)
    assert "no data depends on again, near" in printed


def test_jumps_between_models():
    models = {"free": built(MU + "y ~ dnorm(mu, 1);" + REPLICATES, y=2)}
    models["walk"] = built(
        "x[1] ~ dnorm(0, 1); for (t in 2:3) { x[t] ~ dnorm(x[t-1], 1) }; y ~ dnorm(x[3], 1)", y=2
    )
    found = pm.sample_rj(models, 2000, **QUIET)
    exact = special.softmax(normal.logpdf(2, 0, np.sqrt([2, 4])))[0]
    share = found.probabilities["free"]
    assert abs(share.value - exact) < SIGMAS * share.error
    assert set(found.traces["walk"].posterior) == {"x"}


PIECES = """b[1] <- 0; b[2] ~ dnorm(0, 1); b[3] ~ dnorm(5, 1)
    for (i in 1:2) { y[i,1] ~ dnorm(b[i], 1); for (j in 2:3) { y[i,j] ~ dnorm(b[j], 4) } }"""
TABLE = np.array([[0.1, 0.4, 5.5], [-0.5, 0.9, 4.0]])


def test_arrays_are_whole_in_traces_predictions_and_likelihoods():
    model = built(PIECES, y=TABLE)
    trace = pm.sample(model=model, initvals={"b": [np.nan, 1, 4]}, **QUIET)
    assert list(pm.summary(trace).index) == ["b[1]", "b[2]", "b[3]"]
    b, sd = trace.posterior["b"].values, np.array([1, 0.5, 0.5])
    means = b[..., [[0, 1, 2], [1, 1, 2]]]
    terms = pm.compute_log_likelihood(trace, model=model).log_likelihood["y"]
    np.testing.assert_allclose(terms, normal.logpdf(TABLE, means, sd))
    again = pm.sample_posterior_predictive(trace, model, **QUIET)
    assert_sd(again.posterior_predictive["y"] - means, sd)
    np.testing.assert_array_equal(again.observed_data["y"], TABLE)
    assert pm.dic(trace, model=model).mean_deviance == pytest.approx(-12 * terms.mean())
    bridge, smc = (pm.evidence(trace, method=m, model=model, **QUIET) for m in ("bridge", "smc"))
    assert abs(bridge.value - smc.value) < SIGMAS * np.hypot(bridge.error, smc.error)


def test_a_checkpoint_resumes_a_model_that_is_built_again(tmp_path):
    model = built(PIECES, y=(data := np.where(TABLE < 0, np.nan, TABLE)))
    options = {"compute_convergence_checks": False, **QUIET}
    pm.sample(50, model=model, checkpoint=tmp_path, **options)
    resumed = pm.sample(100, model=built(PIECES, y=data), checkpoint=tmp_path, **options)
    np.testing.assert_array_equal(resumed["y"], pm.sample(100, model=model, **options)["y"])


@pytest.mark.parametrize("form", ["; over[i] ~ dinterval(t[i], c[i])", "I(c[i] * over[i],)"])
def test_censored_rows_count_in_the_likelihood_and_are_predicted_uncensored(form):
    limit, t = np.array([2, 1, 3, 0.5]), np.array([0.3, np.nan, 1.2, np.nan])
    model = built(
        f"rate ~ dgamma(3, 3); for (i in 1:4) {{ t[i] ~ dexp(rate) {form} }}",
        t=t, c=limit, over=np.isnan(t),
    )  # fmt: skip
    trace = pm.sample(model=model, **QUIET)
    rate = trace.posterior["rate"].values[..., None]
    assert (trace["t"][:, [1, 3]] > limit[[1, 3]]).all()
    terms = pm.compute_log_likelihood(trace, model=model).log_likelihood["t"]
    np.testing.assert_allclose(terms, np.where(np.isnan(t), -rate * limit, np.log(rate) - rate * t))
    again = pm.sample_posterior_predictive(trace, model, **QUIET).posterior_predictive
    assert_mean(again["t"] * rate, 1)
    prior = pm.sample_prior_predictive(4000, model, **QUIET)
    assert_mean(prior.prior_predictive["t"] * prior.prior["rate"], 1)


def test_the_prior_of_a_series_owes_nothing_to_its_data():
    model = built(
        """x[1] ~ dnorm(0, 1); y[1] ~ dnorm(0, 1); h[1] <- 0
        for (t in 2:20) { x[t] ~ dnorm(x[t-1], 1); h[t] <- h[t-1] + y[t-1] - h[t-1]
            y[t] ~ dnorm(h[t], 1) }""",
        y=np.full(20, 100.0),
    )
    drawn = pm.sample_prior_predictive(3000, model, **QUIET)
    for series in (drawn.prior["x"], drawn.prior_predictive["y"]):
        assert_mean(series, 0)
        assert_sd(series, np.sqrt(np.arange(1, 21)))


def test_the_prior_of_counts_that_give_their_own_total():
    model = built("p ~ ddirch(c(1, 3)); y ~ dmulti(p, n); n <- sum(y)", y=[7, 1])
    assert_mean(pm.sample_prior_predictive(3000, model, **QUIET).prior_predictive["y"], [2, 6])


def test_a_prior_that_bounds_reweight_is_refused():
    with pytest.raises(ValueError, match=r"(?s)can't be drawn forwards.*write T\(,\)"):
        pm.sample_prior_predictive(model=built(MU + "above ~ dnorm(0, 1) I(mu,)"))
