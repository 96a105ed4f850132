"""Where a plausible reading of BUGS gives a different answer from JAGS's, with no error."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import assert_mean, assert_sd

import mixwell as pm

MU = "mu ~ dnorm(0, 1);"


def draws(body, data=None, name="x", count=2000):
    model = pm.from_bugs(f"model {{ {body} }}", data)
    trace = pm.sample(
        count, model=model, random_seed=1, progressbar=False, compute_convergence_checks=False
    )
    return trace.posterior[name].values


def value(expression):
    return pm.from_bugs(f"model {{ x <- {expression} }}")["x"].eval()


def posterior_mean(likelihood, low=-9, high=9, prior=stats.norm.pdf):
    def moment(k):
        return integrate.quad(lambda x: x**k * prior(x) * likelihood(x), low, high)[0]

    return moment(1) / moment(0)


@pytest.mark.parametrize(
    ("law", "sd"),
    [("dnorm(0,4)", 0.5), ("dlogis(0,4)", np.pi / 3**0.5 / 4), ("ddexp(0,4)", 2**0.5 / 4)],
)
def test_precisions_and_inverse_scales(law, sd):
    assert_sd(draws(f"x ~ {law}"), sd)


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        ("dgamma(2,4)", 0.5),
        ("dweib(2,4)", special.gamma(1.5) / 2),
        ("dnegbin(0.2,3)", 12),
        ("dpois(1) T(1,2)", 4 / 3),
    ],
)
def test_rates_failures_and_inclusive_bounds(law, mean):
    assert_mean(draws(f"x ~ {law}"), mean)


def test_the_wishart_takes_the_inverse_of_its_scale():
    assert_mean(draws("x ~ dwish(R, 5)", {"R": np.diag([4, 1])}), np.diag([1.25, 5]))


def test_array_order(tmp_path):
    """R fills the first index fastest, and WinBUGS the last."""
    for text, expected in [
        ("y <- structure(c(1,2,3,4,5,6), .Dim = c(2,3))", [9, 12]),
        ("list(y = structure(.Data = c(1,2,3,4,5,6), .Dim = c(2,3)))", [6, 15]),
    ]:
        (tmp_path / "data").write_text(text)
        model = pm.from_bugs("model { for (i in 1:2) { x[i] <- sum(y[i,]) } }", tmp_path / "data")
        assert model["x"].eval().tolist() == expected


def test_truncation_renormalises():
    expected = posterior_mean(lambda mu: stats.norm.pdf(0.5 - mu) / stats.norm.cdf(mu))
    assert expected == pytest.approx(-0.27, abs=0.02)
    assert_mean(draws(MU + "y ~ dnorm(mu, 1) T(0,)", {"y": 0.5}, "mu"), expected)


@pytest.mark.parametrize("form", ["; above ~ dinterval(y, 1)", "C(1,)", "I(1,)", "T(1,)"])
def test_censoring_differs_from_truncation(form):
    expected = 0 if form[0] == "T" else posterior_mean(lambda mu: stats.norm.sf(1 - mu))
    assert_mean(
        draws(MU + f"y ~ dnorm(mu, 1) {form}", {"above": 1} if "above" in form else {}, "mu"),
        expected,
    )


def test_a_value_on_a_cutpoint_is_below_it():
    assert pm.from_bugs("model { x ~ dinterval(1, c(1, 2)) }")["x"].eval() == 0


def test_weights_are_normalised():
    expected = posterior_mean(lambda a: a / (a + 1), 0, 10, prior=lambda a: 1)
    assert_mean(draws("x ~ dunif(0, 10); y ~ dcat(c(x, 1))", {"y": 1}), expected)


@pytest.mark.parametrize(("offset", "high"), [(10, 9), (-0.5, 1)])
def test_a_negative_rate_means_zero_density(offset, high):
    def likelihood(mu):
        return np.exp(-((2 - mu) ** 2) / 2)

    # The far side of the gap, beyond 3, holds a thousandth of the mass.
    body = "mu ~ dnorm(0, 1) T(,3); zero ~ dpois((2 - mu)^2 / 2 + C)"
    expected = posterior_mean(likelihood, high=min(high, 3))
    assert_mean(draws(body, {"zero": 0, "C": offset}, "mu", 5000), expected)


def test_a_probability_above_one_means_zero_density():
    expected = posterior_mean(np.exp, high=np.log(2))
    assert_mean(draws(MU + "one ~ dbern(exp(mu) / 2)", {"one": 1}, "mu", 5000), expected)


def test_the_colon_binds_tightly():
    model = pm.from_bugs("model { for (i in 1:m+1) { x[i] <- i } }", {"m": 3})
    np.testing.assert_array_equal(model["x"].eval(), [np.nan, 2, 3, 4])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0 * log(0)", 0),
        ("round(c(2.5, -2.5))", [3, -2]),
        ("step(0)", 1),
        ("equals(0.1 + 0.2, 0.3)", 1),
        ("0.1 + 0.2 == 0.3", 0),
        ("sd(c(1, 2, 3))", 1),
        ("rank(c(5, 5, 1))", [2, 3, 1]),
        ("-2^2", -4),
        ("2^3^2", 512),
    ],
)
def test_values(expression, expected):
    assert value(expression).tolist() == expected


def test_zero_annihilates_at_run_time_too():
    model = pm.from_bugs("model { z ~ dbern(0.5); x <- z * log(z) }")
    assert model["x"].eval({model["z"]: 0}) == 0


def test_degenerate_counts():
    assert_mean(draws("x ~ dbern(0.5); y ~ dpois(x)", {"y": 0}), 1 / (1 + np.e))


def test_an_unused_invalid_node_constrains_nothing():
    mu = draws(MU + "root <- sqrt(mu); y ~ dnorm(mu, 1)", {"y": 0}, "mu")
    assert_mean(mu, 0)
    assert_sd(mu, 0.5**0.5)


def test_an_invalid_value_in_an_untaken_branch_is_harmless():
    expected = posterior_mean(lambda mu: stats.norm.pdf(1 - max(mu, 0) ** 0.5))
    assert_mean(draws(MU + "y ~ dnorm(ifelse(mu > 0, sqrt(mu), 0), 1)", {"y": 1}, "mu"), expected)


def test_deviance_omits_priors():
    model = pm.from_bugs("model { mu ~ dnorm(3, 1); y ~ dnorm(mu, 1) }", {"y": 1})
    assert model["deviance"].eval({model["mu"]: 0}) == pytest.approx(2.838, abs=5e-4)


def test_dic_of_a_normal_mean():
    y = np.array([0.3, -1.2, 0.8, 2.0])
    model = pm.from_bugs("model { mu ~ dflat(); for (i in 1:4) { y[i] ~ dnorm(mu, 1) } }", {"y": y})
    trace = pm.sample(10_000, model=model, var_names=["deviance"], random_seed=1)
    least = -2 * stats.norm.logpdf(y, y.mean()).sum()
    assert_mean(trace.posterior["deviance"], least + 1)
    assert_sd(trace.posterior["deviance"], 2**0.5)
    deviance = trace["deviance"]
    assert pm.dic(trace).dic == pytest.approx(deviance.mean() + deviance.var() / 2, rel=1e-4)


@pytest.mark.parametrize(
    ("body", "data", "message"),
    [
        ("m ~ dgamma(1, 1); y ~ dpois(m)", {"y": 1.5}, "whole number.*1.5"),
        ("p ~ ddirch(c(1, 1)); y ~ dmulti(p, 5)", {"y": [1, 2]}, "sum to n"),
    ],
)
def test_impossible_data_is_refused_under_conjugate_priors(body, data, message):
    with pytest.raises(ValueError, match=message):
        pm.from_bugs(f"model {{ {body} }}", data)
