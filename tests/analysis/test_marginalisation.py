"""The summed-out model against brute-force enumeration of the original."""

import numpy as np
import pytest
from enumeration import assert_agrees_with_enumeration, log_density, some_value

import mixwell as pm
from mixwell.analysis.marginalisation import marginalised
from mixwell.analysis.switches import without
from mixwell.graph import evaluate, gradient

mw = pm.math


def mixture(r):
    k, n = r.integers(2, 5), r.integers(1, 6)
    w, mu = pm.Dirichlet("w", np.ones(k)), pm.Normal("mu", shape=k)
    sigma, z = pm.LogNormal("sigma", 0, 0.3, shape=k), pm.Categorical("z", w, shape=n)
    pm.Normal("y", mu[z], sigma[z], observed=r.normal(size=n))


def multivariate_mixture(r):
    mu, scale = pm.Normal("mu", shape=(3, 2)), pm.LogNormal("scale", 0, 0.3, shape=3)
    z = pm.Categorical("z", r.dirichlet(np.ones(3), 4))
    cov = scale[z][:, None, None] * np.array([[1, 0.4], [0.4, 2]])
    pm.MvNormal("y", mu[z], cov, observed=r.normal(size=(4, 2)))


def labels_of_groups(r):
    z, slope = pm.Bernoulli("z", pm.Beta("p", 2, 2), shape=4), pm.Normal("slope", shape=(2, 3))
    mean = (r.normal(size=(9, 3)) * slope[z[r.integers(4, size=9)]]).sum(1)
    pm.Normal("y", mean, 1, observed=r.normal(size=9))


def occupancy(r):
    z, p = pm.Bernoulli("z", logit_p=pm.Normal("a") * r.normal(size=5)), pm.Beta("p", 2, 2)
    pm.Bernoulli("y", z[:, None] * p, observed=r.random((5, 3)) < 0.2)


def counts_with_their_own_bounds(r):
    z = pm.Binomial("z", r.integers(2, 6, size=3), pm.Beta("p", 2, 2))
    pm.Binomial("y", z, 0.6, observed=r.integers(3, size=3))


def change_point(r):
    t, y = r.permutation(12) + 1990, r.poisson(2, 12)
    tau, rate = pm.DiscreteUniform("tau", 1988, 2003), pm.Gamma("rate", 3, 1, shape=2)
    forms = [
        lambda: mw.where(tau >= t, rate[0], rate[1]),
        lambda: rate[mw.where(t - tau > 0, 1, 0)],
        lambda: (t < tau) * rate[0] + (t >= tau) * rate[1],
        lambda: (t < tau) * rate[0] + (t > tau) * rate[1] + 0.1,
        lambda: rate[0] + rate[1] * mw.maximum(t - tau, 0),
        lambda: rate[0] + rate[1] * mw.cumsum(t < tau),
    ]
    for number, form in enumerate(forms):
        pm.Poisson(f"y{number}", form(), observed=y)
    pm.Potential("sum", pm.logp(pm.Poisson.dist(forms[0]()), y).sum() / 20)


def two_change_points(r):
    first = pm.DiscreteUniform("first", 0, 5)
    second, mu, t = pm.DiscreteUniform("second", first, 7), pm.Normal("mu", shape=3), np.arange(8)
    pm.Normal("y", mu[(t >= first) + (t >= second)], 1, observed=r.normal(size=8))


def markov_chain(r):
    k, shape = (3, (6,)) if r.random() < 0.5 else (2, (3, 3))
    z = pm.DiscreteMarkovChain("z", pm.Dirichlet("P", np.ones((k, k))), shape=shape)
    pm.Normal("y", pm.Normal("mu", shape=k)[z], 1, observed=r.normal(size=shape))


def panel_of_chains(r):
    z = pm.DiscreteMarkovChain("z", pm.Dirichlet("P", np.ones((2, 2))), shape=(2, 5))
    pm.Poisson("y", pm.Gamma("mu", 3, 1, shape=2)[z], observed=r.poisson(2, (2, 5)))


def left_to_right_chain(r):
    a = pm.Beta("a", 2, 2)
    P = mw.stack([mw.stack([a, 1 - a, 0]), mw.stack([0, a, 1 - a]), np.array([0, 0, 1.0])])
    z = pm.DiscreteMarkovChain("z", P, init_dist=pm.Categorical.dist([1, 0, 0]), shape=6)
    # So sharp that states which matter in the end underflow on the way.
    pm.Normal("y", z, 0.02, observed=r.normal([0, 1, 1, 0, 0, 0.501], 1e-4))


def survival(r):
    """The dead stay dead, and aren't seen."""
    alive, p = pm.Beta("alive", 2, 2), pm.Beta("p", 2, 2)
    P = mw.stack([np.array([1.0, 0]), mw.stack([1 - alive, alive])])
    z = pm.DiscreteMarkovChain("z", P, init_dist=pm.Categorical.dist([0, 1]), shape=(2, 5))
    pm.Bernoulli("y", z * p, observed=r.random((2, 5)) < 0.3)


def chain_by_a_potential(r):
    z, P = pm.DiscreteUniform("z", 0, 2, shape=6), pm.Dirichlet("P", np.ones((3, 3)))
    pm.Potential("moves", mw.log(P[z[:-1], z[1:]]).sum() + 0.3 * z[0])
    pm.Potential("again", pm.logp(pm.Categorical.dist(P[z[:-1]]), z[1:]))
    pm.Normal("y", z, 1, observed=r.normal(size=6))


def chain_with_covariates(r):
    z, b = pm.Bernoulli("z", 0.4, shape=9), pm.Normal("b", shape=2)
    moves = pm.Bernoulli.dist(logit_p=b[z[:-1]] * r.normal(size=8))
    pm.Potential("moves", pm.logp(moves, z[1:]).sum())
    pm.Normal("y", mw.concatenate([[0], z[:-1]]) * b[0] + z, 1, observed=r.normal(size=9))


def chain_in_a_loop(r):
    P, mu = pm.Dirichlet("P", np.ones((3, 3))), pm.Normal("mu", shape=3)
    z = [pm.Categorical("z0", [0.2, 0.3, 0.5])]
    for t in range(1, 6):
        z.append(pm.Categorical(f"z{t}", P[z[-1]]))
    pm.Normal("y", mu[mw.stack(z)], 1, observed=r.normal(size=6))


def second_order_chain(r):
    z, b = pm.Bernoulli("z", 0.5, shape=11), pm.Normal("b", shape=3)
    pm.Normal("y", b[0] * z[2:] + b[1] * z[1:-1] + b[2] * z[:-2], 1, observed=r.normal(size=9))


def chain_with_outliers(r):
    z = pm.DiscreteMarkovChain("z", pm.Dirichlet("P", np.ones((2, 2))), shape=5)
    pm.Normal("y", z, 1 + 3 * pm.Bernoulli("outlier", 0.2, shape=5), observed=r.normal(size=5))


def random_graph(r):
    z, b = pm.DiscreteUniform("z", -1, r.integers(0, 2, size=8)), pm.Normal("b", shape=7)
    pm.Potential("edges", b * z[r.integers(8, size=7)] * z[r.integers(8, size=7)])


def inclusion(r):
    z, b = pm.Bernoulli("z", 0.3, shape=5), pm.Normal("b", shape=5)
    pm.Normal("y", r.normal(size=(7, 5)) @ (z * b), 1, observed=r.normal(size=7))


def spike_and_slab(r):
    z = pm.Bernoulli("z", pm.Beta("p", 2, 2), shape=4)
    pm.Normal("y", pm.Normal("b", 0, mw.where(z, 2.0, 0.3)), 1, observed=r.normal(size=4))


def missing_outcomes(r):
    x = pm.Bernoulli("x", pm.Beta("p", 2, 2), observed=[1, np.nan, 0, np.nan, np.nan, 1])
    pm.Normal("y", pm.Normal("b") * x, 1, observed=r.normal(size=6))


def recurrence(r):
    z, a = pm.Categorical("z", [0.2, 0.5, 0.3]), pm.Normal("a", 0, 0.5, shape=3)
    mean = pm.scan(lambda x, u: a[z] * x + u, 0.0, r.normal(size=5))
    pm.Normal("y", mean, 1, observed=r.normal(size=5))


MODELS = [
    mixture, multivariate_mixture, labels_of_groups, occupancy, counts_with_their_own_bounds,
    change_point, two_change_points, markov_chain, panel_of_chains, left_to_right_chain, survival,
    chain_by_a_potential, chain_with_covariates, chain_in_a_loop, second_order_chain,
    chain_with_outliers, random_graph, inclusion, spike_and_slab, missing_outcomes, recurrence,
]  # fmt: skip


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("build", MODELS)
def test_density_gradient_and_draws_agree_with_enumeration(build, seed):
    r = np.random.default_rng(seed)
    with pm.Model() as model:
        build(r)
    joint = model.freeze()
    summed = marginalised(joint)
    assert not any(unknown.is_discrete for unknown in summed.unknowns), summed.notes
    assert_agrees_with_enumeration(joint, summed, r)


def test_a_change_point_takes_running_sums_and_alike_links_share_a_table():
    with pm.Model() as model:
        tau, mu = pm.DiscreteUniform("tau", 0, 50_000), pm.Normal("mu", shape=2)
        pm.Normal(
            "y", mw.where(np.arange(50_000) < tau, mu[0], mu[1]), 1, observed=np.zeros(50_000)
        )
        z = pm.DiscreteMarkovChain("z", pm.Dirichlet("P", np.ones((20, 20))), shape=2000)
        pm.Normal("x", z, 1, observed=np.zeros(2000))
    summed = marginalised(model.freeze())
    assert not any(u.is_discrete for u in summed.unknowns), summed.notes


def test_labels_go_where_the_scalar_that_ties_them_has_too_many_values():
    with pm.Model() as model:
        z, shift = pm.Bernoulli("z", 0.5, shape=3000), pm.DiscreteUniform("shift", 0, 500)
        pm.Normal("y", z * shift, pm.HalfNormal("sigma"), observed=np.arange(3000))
    summed = marginalised(model.freeze())
    assert [u.name for u in summed.unknowns] == [
        "shift",
        "sigma",
    ] and "leaves shift" in summed.notes[1]


def test_priors_can_be_kept_and_the_pass_switched_off():
    with pm.Model() as model:
        spike_and_slab(np.random.default_rng(0))
    joint = model.freeze()
    assert marginalised(joint, keep_priors=True).unknowns == joint.unknowns
    assert marginalised(without(joint, "marginalisation")).unknowns == joint.unknowns


def test_a_chain_refuses_second_derivatives():
    with pm.Model() as model:
        panel_of_chains(np.random.default_rng(0))
    summed = marginalised(model.freeze())
    nodes = [unknown.node for unknown in summed.unknowns]
    slope = gradient(summed.factors[0].total(), nodes)[1]
    with pytest.raises(ValueError, match="no second derivatives"):
        gradient(slope[0], nodes)


@pytest.mark.parametrize("build", [survival, left_to_right_chain, chain_with_covariates])
def test_a_chain_is_the_same_in_jax(build):
    xla, r = pytest.importorskip("mixwell.backends.xla"), np.random.default_rng(0)
    with pm.Model() as model:
        build(r)
    summed = marginalised(model.freeze())
    point = {unknown.node: some_value(unknown, r) for unknown in summed.unknowns}
    total = log_density(summed)[1]
    outputs = [total, *gradient(total, [*point]), summed.outputs["z"]]
    point |= {noise: r.random(noise.size) for noise in summed.noise}
    lowered = xla.Lowered(outputs, [*point])
    with xla.jax.enable_x64():
        found = xla.jax.jit(lowered)(lowered.data(), *point.values())
    for ours, expected in zip(found, evaluate(outputs, point), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-8)
