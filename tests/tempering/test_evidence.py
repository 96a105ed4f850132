import itertools
from contextlib import nullcontext

import numpy as np
import pytest
from known_evidence import (
    coin,
    eight_schools,
    hierarchy,
    overfitted_mixture,
    regression,
    separate_clusters,
    two_modes,
)
from scipy import integrate, special, stats
from support import SIGMAS

import mixwell as pm

METHODS = ["auto", "smc", "ais", "stepping_stone", "bridge", "chib"]


def assert_covers(found, truth, most_error=0.15):
    assert found.error < most_error
    assert abs(found.value - truth) < SIGMAS * found.error + 1e-4, f"{found}, expected {truth}"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "build", [coin, lambda: coin(360, 500), lambda: regression(5), eight_schools]
)
def test_exact_values(build, method):
    model, truth = build()
    assert_covers(pm.evidence(model=model, method=method, random_seed=1), truth)


@pytest.mark.parametrize("method", METHODS)
def test_errors_are_neither_too_small_nor_inflated(method):
    model, truth = regression(3, 20)
    found = [pm.evidence(model=model, method=method, draws=250, random_seed=s) for s in range(25)]
    rms = np.sqrt(np.mean([((x.value - truth) / x.error) ** 2 for x in found]))
    # The RMS of 25 standard normals has sd 0.14.
    assert 0.5 < rms < 1.65


@pytest.mark.parametrize("method", ["auto", "smc", "ais", "stepping_stone"])
def test_both_modes_count(method):
    model, truth, _ = two_modes(narrow=0.6)
    assert_covers(pm.evidence(model=model, method=method, random_seed=2), truth)


def _ordered(means):
    y = np.array([-1.0, 0.5, 2.0])
    with pm.Model() as model:
        x = pm.Normal("x", means, 2, shape=3, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", x, 1, observed=y)

    def chance_of_order(mean, sd):
        mean = np.broadcast_to(mean, 3)
        low, middle, high = (stats.norm(m, sd) for m in mean)
        reach = mean[1] - 12 * sd, mean[1] + 12 * sd
        inner = lambda t: low.cdf(t) * middle.pdf(t) * high.sf(t)  # noqa: E731
        return np.log(integrate.quad(inner, *reach, epsabs=0)[0])

    free = stats.norm(means, np.sqrt(5)).logpdf(y).sum()
    after = chance_of_order((means / 4 + y) / 1.25, 1.25**-0.5)
    return model, free + after - chance_of_order(means, 2)


@pytest.mark.parametrize("method", ["auto", "smc", "bridge"])
@pytest.mark.parametrize("means", [0.0, np.array([1.0, 0, -2]), np.array([8.0, 0, -8])])
def test_an_ordered_prior_is_normalised(means, method):
    model, truth = _ordered(means)
    assert_covers(pm.evidence(model=model, method=method, random_seed=3), truth)


@pytest.mark.parametrize("method", ["auto", "smc", "bridge"])
def test_a_prior_whose_draws_underflow(method):
    y = np.array([0.3, -1.2, 2.0, 0.7])
    with pm.Model() as model:
        pm.Normal("y", 0, tau=pm.Gamma("tau", 0.001, 0.001), observed=y)
    truth = stats.multivariate_t(np.zeros(4), np.eye(4), df=0.002).logpdf(y)
    assert_covers(pm.evidence(model=model, method=method, random_seed=4), truth)


@pytest.mark.parametrize("method", ["auto", "ais", "stepping_stone", "chib"])
def test_a_potential_that_rules_out_part_of_the_prior(method):
    with pm.Model() as model:
        x = pm.Normal("x", 0, 1)
        pm.Potential("cut", pm.math.where(x > 1, 2.0, -np.inf))
    found = pm.evidence(model=model, method=method, random_seed=5)
    assert_covers(found, 2 + stats.norm.logsf(1))


@pytest.mark.parametrize("method", METHODS)
def test_discrete_and_continuous_unknowns(method):
    with pm.Model() as model:
        n = pm.Poisson("n", 20)
        pm.Binomial("y", n, pm.Beta("p", 4, 4), observed=9)
    counts = np.arange(9, 200)
    truth = np.log(stats.poisson(20).pmf(counts) @ stats.betabinom(counts, 4, 4).pmf(9))
    assert_covers(pm.evidence(model=model, method=method, random_seed=6), truth)


@pytest.mark.parametrize("method", ["auto", "smc"])
def test_every_labelling_of_a_mixture_counts(method):
    y = np.array([-6.2, -5.1, -5.8, 5.5, 6.3, 4.9])
    with pm.Model() as model:
        z = pm.Categorical("z", [0.5, 0.5], shape=6)
        pm.Normal("y", pm.Normal("mu", 0, 5, shape=2)[z], 1, observed=y)
    terms = [
        stats.multivariate_normal(cov=25 * np.equal.outer(z, z) + np.eye(6)).logpdf(y)
        for z in itertools.product((0, 1), repeat=6)
    ]
    truth = special.logsumexp(terms) - 6 * np.log(2)
    assert_covers(pm.evidence(model=model, method=method, random_seed=7), truth)


@pytest.mark.parametrize("method", ["auto", "bridge", "chib"])
@pytest.mark.parametrize("count, labellings", [(2, 1), (3, 3), (6, 1)])
def test_a_trace_in_few_of_the_labellings(count, labellings, method):
    model, truth = separate_clusters(count)
    means = 14.0 * (np.arange(count) - count / 2)
    starts = [{"mu": np.roll(means, i), "w": np.full(count, 1 / count)} for i in range(labellings)]
    options = {"model": model, "random_seed": 13}
    trace = pm.sample(500, pm.NUTS(), initvals=starts, compute_convergence_checks=False, **options)
    assert_covers(pm.evidence(trace, method=method, **options), truth)


@pytest.mark.parametrize("method", ["auto", "bridge"])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_mixture_with_a_component_to_spare(ordered, method):
    model, truth = overfitted_mixture(ordered)
    assert_covers(pm.evidence(model, method=method, random_seed=14), truth)


def test_reversible_jump_keeps_a_mixtures_own_order():
    models = {ordered: overfitted_mixture(ordered)[0] for ordered in (False, True)}
    found = pm.sample_rj(models, 1000, random_seed=22)
    assert_covers(found.probabilities[True], 0.5)
    assert (np.diff(found.traces[True]["mu"]) > 0).all()


def test_reversible_jump_counts_every_labelling():
    (mixture, log_mixture), (other, log_other) = separate_clusters(4), coin()
    found = pm.sample_rj({"mixture": mixture, "other": other}, 500, random_seed=15)
    assert_covers(found.log_probabilities["mixture"], log_mixture - log_other)
    assert len({tuple(order) for order in found.traces["mixture"]["mu"].argsort()}) == 24


@pytest.mark.parametrize("method", ["auto", "bridge", "chib"])
@pytest.mark.parametrize("spare", [0, 55])
def test_a_trace_that_missed_a_mode(method, spare):
    """With spare unknowns the model is too large for a pilot run to be the first resort."""
    model, truth, _ = two_modes(2, narrow=0.5)
    pm.Normal("spare", shape=spare, model=model)
    options = {"model": model, "random_seed": 16, "draws": 300}
    trace = pm.sample(step=pm.NUTS(), initvals={"x": [14, 14]}, **options | {"draws": 1000})
    with nullcontext() if method == "auto" else pytest.warns(match="missed a mode"):
        assert_covers(pm.evidence(trace, method=method, **options), truth)


@pytest.mark.parametrize("method", ["auto", "chib"])
def test_a_large_hierarchy(method):
    model, truth, _ = hierarchy()
    assert_covers(pm.evidence(model, method=method, random_seed=17), truth, most_error=0.05)


def test_chib_from_gibbs_output_with_latent_labels():
    model, truth = separate_clusters(3)
    y = model.freeze().observed["y"].eval()
    with pm.Model():
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=len(y))
        pm.Normal("y", pm.Normal("mu", 0, 20, shape=3)[z], 1, observed=y)
        start = {"mu": [-21, -7, 7], "w": np.full(3, 1 / 3)}
        trace = pm.sample(step=pm.Gibbs(), initvals=start, random_seed=18)
        assert_covers(pm.evidence(trace, method="chib", random_seed=18), truth)


@pytest.mark.parametrize("method", ["auto", "smc", "stepping_stone"])
def test_a_bugs_model_with_predictions(method):
    text = "model { p ~ dbeta(1, 1)  y ~ dbin(p, 10)  for (i in 1:300) { again[i] ~ dbin(p, 10) } }"
    model = pm.from_bugs(text, {"y": 7})
    assert_covers(pm.evidence(model, method=method, random_seed=19), -np.log(11))
    assert pm.sample_smc(100, model=model, random_seed=19)["again"].shape == (400, 300)


@pytest.mark.parametrize("method", ["auto", "bridge", "stepping_stone"])
def test_a_bugs_mixture_whose_priors_are_too_vague_to_draw_from(method):
    text = """model { for (i in 1:n) { z[i] ~ dcat(w); y[i] ~ dnorm(mu[z[i]], 1) }
        for (j in 1:3) { mu[j] ~ dnorm(0, 1 / 400) }
        w ~ ddirch(ones); tau ~ dgamma(0.001, 0.001); extra ~ dnorm(0, tau) }"""
    mixture, truth = separate_clusters(3)
    y = mixture.freeze().observed["y"].eval()
    model = pm.from_bugs(text, {"n": len(y), "y": y, "ones": np.ones(3), "extra": 1.0})
    found = pm.evidence(model, method=method, random_seed=21)
    assert_covers(found, truth + stats.t(0.002).logpdf(1.0))


@pytest.mark.parametrize("step", ["Gibbs", "Metropolis"])
def test_chib_from_any_samplers_output(step):
    model, truth = regression(4)
    trace = pm.sample(4000, getattr(pm, step)(), model=model, random_seed=8)
    assert_covers(pm.evidence(trace, method="chib", model=model, random_seed=8), truth)


def test_chains_in_different_modes_are_refused_unless_the_method_finds_modes():
    model, truth, _ = two_modes(2)
    starts = [{"x": np.full(2, side * 14.0)} for side in (-1, 1, 1, 1)]
    with pytest.warns(pm.ConvergenceWarning):
        trace = pm.sample(step=pm.NUTS(), initvals=starts, model=model, random_seed=9)
    for method in ("chib", "bridge"):
        with pytest.raises(ValueError, match="chains disagree"):
            pm.evidence(trace, method=method, model=model)
    assert_covers(pm.evidence(trace, model=model, random_seed=9), truth)


def test_the_harmonic_mean_is_right_where_it_can_be_and_warns_elsewhere():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0, 1), 4, observed=1.0)
    found = pm.evidence(model=model, method="harmonic", random_seed=10)
    assert_covers(found, stats.norm(0, np.sqrt(17)).logpdf(1))
    with pytest.warns(pm.ConvergenceWarning, match="Pareto k"):
        pm.evidence(model=regression(5)[0], method="harmonic", random_seed=10)


@pytest.mark.parametrize("method", [*METHODS, "harmonic"])
def test_an_improper_prior_is_refused(method):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("level"), 1, observed=[1.0, 2.0])
    with pytest.raises(ValueError, match="'level' has an improper prior"):
        pm.evidence(model=model, method=method)


@pytest.mark.parametrize("method", ["auto", "bridge"])
def test_the_integral_of_a_plain_function(method):
    def log_density(x):
        return -0.5 * (x @ x + x[0] * x[1])

    trace = pm.sample_density(
        log_density, np.zeros(2), 2000, random_seed=11, compute_convergence_checks=False
    )
    found = pm.evidence(trace, target=log_density, method=method, random_seed=11)
    assert_covers(found, np.log(2 * np.pi) - 0.5 * np.log(0.75))


def test_bayes_factors_and_model_probabilities():
    biased, log_biased = coin()
    with pm.Model() as fair:
        pm.Bernoulli("y", 0.5, observed=np.arange(10) < 7)
    factor = np.exp(log_biased) * 2**10
    assert_covers(pm.bayes_factor(biased, fair, random_seed=12), factor)
    assert_covers(pm.bayes_factor(fair, biased, log=True, random_seed=12), -np.log(factor))
    models, prior = {"biased": biased, "fair": fair}, {"biased": 0.2, "fair": 0.8}
    found = pm.model_probabilities(models, prior=prior, random_seed=12)
    assert_covers(found["biased"], factor / (factor + 4))
    even = pm.model_probabilities({"a": pm.Estimate(-900, 0.3), "b": pm.Estimate(-900, 0.4)})
    assert (even["a"].value, even["a"].error) == pytest.approx((0.5, 0.125))


def test_a_trace_of_other_data_is_refused():
    trace = pm.sample(model=coin(7)[0], random_seed=20)
    with pytest.raises(ValueError, match="other data for 'y'"):
        pm.evidence(trace, method="bridge", model=coin(5)[0])


def test_bad_arguments_are_named():
    model = coin()[0]
    with pytest.raises(ValueError, match="'bridge'"):
        pm.evidence(model=model, method="brige")
    with pytest.raises(TypeError, match="'method'"):
        pm.evidence(model=model, metod="smc")
    with pytest.raises(ValueError, match="no draws of 'p'"):
        pm.evidence(pm.sample(model=regression(3)[0], random_seed=0), method="bridge", model=model)
