"""Plain `pm.sample()` on models with discrete unknowns, against exact posteriors."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln, gammaln, softmax
from support import assert_mean

import mixwell as pm


def draws(trace, name):
    return trace.posterior[name].values


def explained(capsys, **options):
    pm.explain(**options)
    return capsys.readouterr().out


@pytest.mark.parametrize("disable", [(), "marginalisation"])
@pytest.mark.parametrize("missing", [[], [3, 22]])
def test_a_change_point(disable, missing, capsys):
    y, t = np.random.default_rng(0).poisson(np.repeat([5.0, 1.2], [12, 18])), np.arange(30)
    seen = ~np.isin(t, missing)
    before = t < t[:, None]
    totals, counts = (np.array([before @ x, ~before @ x]) + 1 for x in (y * seen, 1 * seen))
    p = softmax((gammaln(totals) - totals * np.log(counts)).sum(0))
    rates = np.where(before, *(totals / counts)[..., None])
    with pm.Model():
        tau, rate = pm.DiscreteUniform("tau", 0, 29), pm.Exponential("rate", 1, shape=2)
        mean = pm.Deterministic("mean", pm.math.where(t < tau, rate[0], rate[1]))
        pm.Poisson("y", mean, observed=np.where(seen, y, np.nan))
        text = explained(capsys, disable=disable)
        trace = pm.sample(4000, disable=disable, random_seed=1)
    assert ("Gibbs moves tau" if disable else "tau summed out") in text
    assert trace["tau"].dtype.kind == "i"
    assert_mean(draws(trace, "tau"), p @ t)
    assert_mean(draws(trace, "mean"), p @ rates)
    assert np.array_equal(
        trace["mean"], np.where(t < trace["tau"][:, None], *trace["rate"].T[..., None])
    )
    if missing:
        assert_mean(draws(trace, "y_unobserved"), p @ rates[:, missing])


def test_a_hidden_markov_model():
    y = np.array([0.1, -0.4, 1.9, 1.2, 2.3, 0.8, -0.2, 0.3, 1.7])
    z = np.array(list(itertools.product([0, 1], repeat=len(y))))
    moves = (2 * z[:, :-1] + z[:, 1:])[..., None] == np.arange(4)
    counts = moves.sum(1).reshape(-1, 2, 2) + 1
    p = softmax(betaln(*counts.T).sum(0) + stats.norm.logpdf(y, 2 * z).sum(1))
    with pm.Model():
        states = pm.DiscreteMarkovChain("z", pm.Dirichlet("P", np.ones((2, 2))), shape=len(y))
        pm.Normal("y", 2 * states, 1, observed=y)
        trace = pm.sample(2000, random_seed=2)
        again = pm.sample(2000, random_seed=2, cores=1, var_names=["z"])
    assert_mean(draws(trace, "z"), p @ z)
    assert_mean(draws(trace, "P"), np.tensordot(p, counts / counts.sum(-1, keepdims=True), 1))
    assert np.array_equal(trace["z"], again["z"])


def test_a_long_chain_is_summed_out(capsys):
    with pm.Model():
        states = pm.DiscreteMarkovChain("z", pm.Dirichlet("P", np.ones((3, 3))), shape=10_000)
        pm.Normal("y", states, 1, observed=np.zeros(10_000))
        text = explained(capsys)
    assert "z summed out by the forward algorithm, over 10000 steps with 3 states" in text
    assert "NUTS moves P" in text and "Gibbs" not in text


def test_a_model_with_nothing_continuous_gets_exact_draws(capsys):
    with pm.Model():
        rain = pm.Bernoulli("rain", 0.2)
        sprinkler = pm.Bernoulli("sprinkler", pm.math.where(rain, 0.01, 0.4))
        wet = pm.math.constant([[0.0, 0.8], [0.9, 0.99]])
        pm.Bernoulli("wet", wet[sprinkler, rain], observed=1)
        assert "exact and independent" in explained(capsys)
        trace = pm.sample(5000, random_seed=3)
    assert list(trace.posterior) == ["rain", "sprinkler"]
    assert_mean(draws(trace, "rain"), 0.16038 / 0.44838)


def test_a_prior_that_depends_on_a_label():
    y = np.array([0.2, 2.5, -1.4])
    slab, spike = (stats.norm.pdf(y, 0, np.hypot(s, 1)) for s in (2, 0.5))
    p = 0.3 * slab / (0.3 * slab + 0.7 * spike)
    with pm.Model():
        b = pm.Normal("b", 0, pm.math.where(pm.Bernoulli("z", 0.3, shape=3), 2.0, 0.5))
        pm.Normal("y", b, 1, observed=y)
        trace = pm.sample(4000, random_seed=4)
    assert_mean(draws(trace, "z"), p)
    assert_mean(draws(trace, "b"), y * (0.8 * p + 0.2 * (1 - p)))


def test_unbounded_counts():
    """Each site's unseen animals are Poisson, and the prior alone would rarely reach the counts."""
    y = np.random.default_rng(1).poisson(14, 40)
    with pm.Model():
        rate = pm.Gamma("rate", 2, 0.5)
        pm.Binomial("y", pm.Poisson("n", rate, shape=40), 0.7, observed=y)
        trace = pm.sample(2000, random_seed=5)
    mean = (2 + y.sum()) / (0.5 + 0.7 * 40)
    assert_mean(draws(trace, "rate"), mean)
    assert_mean(draws(trace, "n"), y + 0.3 * mean)


@pytest.mark.parametrize("kind", ["change point", "labels", "NormalMixture"])
def test_every_component_finds_the_data_under_a_vague_prior(kind):
    late = np.arange(100) >= 35
    y = np.random.default_rng(0).normal(20 + 6 * late)
    with pm.Model():
        mu, sigma = pm.Normal("mu", 0, 100, shape=2), pm.HalfNormal("sigma", 5)
        if kind == "NormalMixture":
            pm.NormalMixture("y", [0.5, 0.5], mu, sigma, observed=y)
        elif kind == "labels":
            pm.Normal("y", mu[pm.Bernoulli("z", 0.5, shape=100)], sigma, observed=y)
        else:
            pm.Normal(
                "y", mu[1 * (np.arange(100) >= pm.DiscreteUniform("k", 0, 99))], sigma, observed=y
            )
        trace = pm.sample(50, pm.NUTS(), chains=20, compute_convergence_checks=False, random_seed=1)
    # With one component left out, sigma is about 3. From plain starts, a third of chains stay there.
    assert (draws(trace, "sigma").mean(1) < 1.5).sum() >= 18


def test_gibbs_starts_a_capture_history_and_draws_a_long_change_point_by_running_sums(capsys):
    seen = np.random.default_rng(0).random((6, 40)) < 0.3
    with pm.Model():
        alive, t = np.ones(40), np.arange(20_000)
        for number, row in enumerate(seen):
            alive = pm.Bernoulli(f"alive{number}", 0.5 * alive)
            pm.Bernoulli(f"seen{number}", 0.3 * alive, observed=row)
        pm.Normal("y", 9 * (t < pm.DiscreteUniform("k", 0, 19_999)), 1, observed=9 * (t < 777))
        assert "k: exact draw over 20000 values, by running" in explained(capsys, step=pm.Gibbs())
        trace = pm.sample(5, pm.Gibbs(), tune=0, compute_convergence_checks=False, random_seed=1)
    assert (trace["k"] == 777).all() and trace["alive0"][:, seen.any(0)].all()


def test_a_lattice_is_left_to_gibbs(capsys):
    with pm.Model():
        z = pm.Bernoulli("z", 0.5, shape=(20, 20))
        agreeing = pm.math.eq(z[1:], z[:-1]).sum() + pm.math.eq(z[:, 1:], z[:, :-1]).sum()
        pm.Potential("smooth", 0.5 * agreeing)
        pm.Normal("y", z, pm.HalfNormal("sigma"), observed=np.eye(20))
        text = explained(capsys)
    assert "leaves z" in text and "Gibbs moves z" in text and "NUTS moves sigma" in text


def test_a_step_that_is_given_keeps_the_labels(capsys):
    with pm.Model():
        z = pm.Bernoulli("z", 0.5, shape=3)
        pm.Normal("y", z * pm.Normal("b"), 1, observed=[0, 1, 2])
        assert "Metropolis moves z" in explained(capsys, step=pm.Metropolis([z]))
        assert "z summed out" in explained(capsys, step=pm.NUTS())
        with pytest.raises(ValueError, match="can't move the discrete variable 'z'"):
            pm.sample(step=pm.NUTS([z]))


def test_label_switching_is_named_and_undone():
    truth = np.arange(90) % 3
    y = np.random.default_rng(2).normal(6.0 * truth - 6)
    starts = [{"mu": order} for order in itertools.permutations([-6, 0, 6])]
    with pm.Model(), pytest.warns(pm.ConvergenceWarning) as caught:
        z = pm.Categorical("z", pm.Dirichlet("w", np.full(3, 5.0)), shape=90)
        pm.Normal("y", pm.Normal("mu", 0, 5, shape=3)[z], 1, observed=y)
        trace = pm.sample(initvals=starts, random_seed=6)
    assert [str(warning.message)[:15] for warning in caught] == ["Label switching"]
    for aligned in (pm.relabel(trace), pm.relabel(trace, "mu")):
        assert not aligned.posterior.attrs["problems"] and trace.posterior.attrs["problems"]
        order = aligned["mu"].mean(0).argsort()
        assert pm.rhat(draws(aligned, "mu")).max() < 1.01
        assert (order.argsort()[aligned["z"]] == truth).mean() > 0.98
