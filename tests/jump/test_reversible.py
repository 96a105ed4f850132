"""Reversible jump against exact evidences."""

import numpy as np
import pytest
from scipy import special, stats
from support import SIGMAS, assert_mean

import mixwell as pm

COUNTS = np.array([3, 9])


def assert_probabilities(result, log_evidences, precision=0.1):
    expected = np.array(log_evidences) - special.logsumexp(log_evidences)
    for found, plain, log in zip(
        result.log_probabilities.values(), result.probabilities.values(), expected, strict=True
    ):
        assert abs(found.value - log) <= SIGMAS * found.error + 1e-12 and found.error < precision
        assert abs(plain.value - np.exp(log)) <= SIGMAS * plain.error + 1e-12


def polynomials():
    rng = np.random.default_rng(1)
    x = rng.normal(size=30)
    y, models, logs = 1 + 1.5 * x + 0.2 * x**2 + rng.normal(size=30), {}, []
    for terms in range(5):
        design = np.vander(x, terms, increasing=True)
        with pm.Model() as models[terms]:
            pm.Normal(
                "y", design @ pm.Normal("b", 0, 1, shape=terms) if terms else 0, 1, observed=y
            )
        logs.append(stats.multivariate_normal(cov=np.eye(30) + design @ design.T).logpdf(y))
    return models, logs, x, y


def test_nested_regressions_from_an_empty_model_up():
    models, logs, x, y = polynomials()
    prior = [5, 4, 3, 2, 1]
    result = pm.sample_rj(models, prior=dict(enumerate(prior)), random_seed=1)
    assert_probabilities(result, logs + np.log(prior))
    assert result.probabilities[0].value < 1e-9
    design = np.vander(x, 2, increasing=True)
    mean = np.linalg.solve(np.eye(2) + design.T @ design, design.T @ y)
    assert_mean(result.traces[2].posterior["b"], mean)
    assert sum(trace.sample_stats.sizes["draw"] for trace in result.traces.values()) == 8000


def one_rate_or_two():
    with pm.Model() as one:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=COUNTS)
        pm.Normal("spare", 0, 1)
    with pm.Model() as two:
        pm.Normal("spare", 0, 2)
        pm.Poisson("y", pm.Gamma("rates", 2, 0.5, shape=2), observed=COUNTS)
    logs = [
        stats.nbinom.logpmf(12, 2, 0.2) + stats.binom.logpmf(3, 12, 0.5),
        stats.nbinom.logpmf(COUNTS, 2, 1 / 3).sum(),
    ]
    return {"one": one, "two": two}, logs


def split(point, u):
    return {"rates": [point["rate"] * np.exp(u), point["rate"] * np.exp(-u)]}


def merge(point, _):
    first, second = point["rates"][0], point["rates"][1]
    return {"rate": np.sqrt(first * second)}, np.log(first / second) / 2


def test_a_written_jump_gets_its_jacobian():
    models, logs = one_rate_or_two()
    jump = pm.Jump("one", "two", split, merge, u=pm.Normal.dist(0, 0.7))
    assert_probabilities(pm.sample_rj(models, jumps=[jump], random_seed=2), logs)


def test_a_written_jump_onto_a_simplex_beside_an_automatic_one():
    y, models = np.array([6, 2, 3]), {}
    with pm.Model() as models["even"]:
        pm.Multinomial("y", 11, np.full(3, 1 / 3), observed=y)
    with pm.Model() as models["free"]:
        pm.Multinomial("y", 11, pm.Dirichlet("p", np.ones(3)), observed=y)
    with pm.Model() as models["tight"]:
        pm.Multinomial("y", 11, pm.Dirichlet("p", np.full(3, 5.0)), observed=y)
    jump = pm.Jump(
        "even",
        "free",
        lambda _, u: {"p": [u[0], (1 - u[0]) * u[1], (1 - u[0]) * (1 - u[1])]},
        lambda point, _: ({}, [point["p"][0], point["p"][1] / (1 - point["p"][0])]),
        u=pm.Beta.dist(2, 2, shape=2),
    )
    logs = [stats.multinomial.logpmf(y, 11, [1 / 3] * 3)]
    logs += [stats.dirichlet_multinomial.logpmf(y, [a] * 3, 11) for a in (1, 5)]
    assert_probabilities(pm.sample_rj(models, jumps=jump, random_seed=3), logs)


def test_discrete_unknowns_ordered_priors_and_several_modes():
    models = {}
    with pm.Model() as models["count"]:
        pm.Normal("y", pm.Poisson("k", 3), 1, observed=4.5)
    with pm.Model() as models["label"]:
        pm.Normal("y", pm.Normal("mu", 4 * pm.Bernoulli("z", 0.3), 1), 1, observed=4.5)
    with pm.Model() as models["ordered"]:
        x = pm.Normal("x", 1, 1, shape=3, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", x.sum(), 1, observed=4.5)
    with pm.Model() as models["signs"]:
        x = pm.Normal("x", 0, 10, shape=3)
        pm.Normal("z", abs(x), 0.5, observed=[10, 10, 10])
    logs = [
        np.log(stats.poisson.pmf(range(50), 3) @ stats.norm.pdf(4.5, range(50))),
        np.log(stats.norm.pdf(4.5, [0, 4], 2**0.5) @ [0.7, 0.3]),
        stats.norm.logpdf(4.5, 3, 2),
        3 * np.log(2 * stats.norm.pdf(10, 0, 100.25**0.5)),
    ]
    result = pm.sample_rj(models, random_seed=4)
    assert_probabilities(result, logs)
    assert result.traces["label"]["z"].dtype.kind == "i"


def test_errors_are_neither_too_small_nor_inflated():
    models, logs = one_rate_or_two()
    runs = [pm.sample_rj(models, 250, random_seed=seed).probabilities["one"] for seed in range(40)]
    z = [(run.value - special.softmax(logs)[0]) / run.error for run in runs]
    assert 0.55 < np.sqrt(np.mean(np.square(z))) < 1.55


@pytest.mark.parametrize(
    "forward, backward, message",
    [
        (split, lambda p, _: ({"rate": p["rates"].mean()}, merge(p, _)[1]), "aren't inverses"),
        (split, lambda p, _: merge(p, _)[0], "way back's random numbers"),
        (lambda p, u: {"rates": p["rate"] + u}, merge, r"shaped \(2,\)"),
        (lambda p, u: {"ratez": u}, merge, "Did you mean 'rates'"),
    ],
)
def test_a_wrong_jump_is_refused(forward, backward, message):
    jump = pm.Jump("one", "two", forward, backward, u=pm.Normal.dist())
    with pytest.raises((TypeError, ValueError), match=message):
        pm.sample_rj(one_rate_or_two()[0], jumps=jump, random_seed=5)


def test_an_improper_prior_and_a_bad_prior_over_models_are_refused():
    models, _ = one_rate_or_two()
    with pytest.raises(ValueError, match="no entry for 'two'"):
        pm.sample_rj(models, prior={"one": 1})
    with pm.Model() as models["flat"]:
        pm.Poisson("y", pm.math.exp(pm.Flat("log_rate")), observed=COUNTS)
    with pytest.raises(ValueError, match="'flat': 'log_rate' has an improper prior"):
        pm.sample_rj(models)
