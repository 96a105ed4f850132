"""On random models, whatever is taken for conjugate has exactly the model's own density."""

from contextlib import suppress

import numpy as np
import pytest
from enumeration import log_density
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mixwell as pm
import mixwell.math as mw
from mixwell.analysis.blanket import Blankets, Sites
from mixwell.analysis.collapsing import conditional_of
from mixwell.analysis.conjugacy import (
    BetaConditional,
    DirichletConditional,
    WishartConditional,
    wishart_conditional,
)
from mixwell.analysis.gaussian import Gaussian
from mixwell.analysis.linear import NotLinearError
from mixwell.graph import evaluate

MASK, FIXED = np.array([True, False, True]), np.array([0.5, 2.0, 1.0])
# Each takes the expression so far, the unknown, labels that are unknown too, and a normal vector.
CHANGES = [
    lambda e, x, z, w: e * FIXED,
    lambda e, x, z, w: e / 3,
    lambda e, x, z, w: e + 0.2,
    lambda e, x, z, w: 1 - e,
    lambda e, x, z, w: 1 / e,
    lambda e, x, z, w: e**0.5,
    lambda e, x, z, w: e * x,
    lambda e, x, z, w: e + x[::-1],
    lambda e, x, z, w: e[z],
    lambda e, x, z, w: e[[2, 2, 0]],
    lambda e, x, z, w: e * (z > 0),
    lambda e, x, z, w: mw.where(MASK, e, 0.4),
    lambda e, x, z, w: mw.where(z > 0, e, x[0]),
    lambda e, x, z, w: mw.where(z > 1, 0.3, e),
    lambda e, x, z, w: mw.where(x > 0.5, e, 0.3),
    lambda e, x, z, w: mw.concatenate([e[1:], [0.3]]),
    lambda e, x, z, w: mw.set_at(np.full(3, 0.6), [2, 0], e[:2]),
    lambda e, x, z, w: mw.add_at(np.zeros(3), [1, 1, 0], e),
    lambda e, x, z, w: e.mean() * np.ones(3),
    lambda e, x, z, w: np.tri(3) / 3 @ e,
    lambda e, x, z, w: mw.exp(mw.log(e) - 1),
    lambda e, x, z, w: e * w,
    lambda e, x, z, w: e + w[z],
    lambda e, x, z, w: (e[:, None] * np.tri(3)).T[1],
    lambda e, x, z, w: mw.cumsum(e),
]
OF_MEANS = [
    lambda name, e, w: pm.Normal(name, e, FIXED, observed=[1, 0, 2]),
    lambda name, e, w: pm.Normal(name, e - w, w[0], observed=[[1, 0, 2], [0, 1, 1]]),
    lambda name, e, w: pm.MvNormal(name, e + w, np.eye(3) + 0.5, observed=[1, 0, 2]),
    lambda name, e, w: pm.Potential(name, w[1] * pm.logp(pm.Normal.dist(e, 1), FIXED)),
]
OF_RATES = [
    lambda name, e, w: pm.Normal(name, 0.3, tau=e, observed=[1, 0, 2]),
    lambda name, e, w: pm.Poisson(name, e, observed=[1, 0, 2]),
    lambda name, e, w: pm.Gamma(name, 2, e, observed=[1, 3, 2]),
]
OF_SCALES = [
    lambda name, e, w: pm.Normal(name, w, e, observed=[1, 0, 2]),
    lambda name, e, w: pm.Normal(name, 0.3, e**0.5, observed=[1, 0, 2]),
    lambda name, e, w: pm.Exponential(name, scale=e, observed=[1, 3, 2]),
]
OF_CHANCES = [
    lambda name, e, w: pm.Bernoulli(name, e, observed=[1, 1, 1]),
    lambda name, e, w: pm.Potential(name, mw.log(e) @ FIXED),
    lambda name, e, w: pm.Binomial(name, 3, e, observed=[1, 0, 2]),
    lambda name, e, w: pm.NegativeBinomial(name, n=2, p=e, observed=[1, 0, 2]),
]
# Each with the children that are most often conjugate to it.
PRIORS = {
    "normal": (lambda: pm.Normal("x", 0.5, FIXED), OF_MEANS),
    "half-normal": (lambda: pm.HalfNormal("x", FIXED), OF_MEANS),
    "gamma": (lambda: pm.Gamma("x", 2, FIXED), OF_RATES),
    "inverse gamma": (lambda: pm.InverseGamma("x", 2, FIXED), OF_SCALES),
    "beta": (lambda: pm.Beta("x", 2, FIXED), OF_CHANCES),
    "Dirichlet": (lambda: pm.Dirichlet("x", FIXED), OF_CHANCES[:2]),
}


def families(likely):
    child = st.sampled_from(10 * likely + OF_MEANS + OF_RATES + OF_SCALES + OF_CHANCES)
    changes = st.lists(st.sampled_from(CHANGES), max_size=3)
    return st.lists(st.tuples(child, changes), min_size=1, max_size=2)


def joint_of(prior, children):
    with pm.Model() as model:
        x, z = PRIORS[prior][0](), pm.Categorical("z", np.ones(3) / 3, shape=3)
        w = pm.Normal("w", 0, 1, shape=3)
        for number, (child, changes) in enumerate(children):
            expression = x
            for change in changes:
                expression = change(expression, x, z, w)
            child(f"y{number}", expression, w)
    return model.freeze()


def some_point(joint, prior, rng, reach):
    x, z, w = (unknown.node for unknown in joint.unknowns)
    value = rng.uniform(0.01, min(reach, 0.99) if prior == "beta" else reach, 3)
    return {
        x: value / value.sum() if prior == "Dirichlet" else value,
        z: rng.integers(3, size=3),
        w: rng.uniform(0.1, 0.3, 3),
    }


def claimed(conditional, point, at):
    """The conditional's normalised log density at one point, from its parameters at another."""
    values = [at[unknown.node] for unknown in conditional.unknowns]
    if isinstance(conditional, Gaussian):
        n, x = conditional.size, np.concatenate(values)
        lower = conditional.precision(lambda i, j: n * mw.maximum(i, j) + mw.minimum(i, j), n * n)
        lower, *means = evaluate([lower.reshape(n, n), *conditional.means()], point)
        precision, away = lower + np.tril(lower, -1).T, x - np.concatenate(means)
        return 0.5 * (np.linalg.slogdet(precision)[1] - away @ precision @ away)
    x, totals = values[0], evaluate(conditional.totals, point)
    if isinstance(conditional, WishartConditional):
        (freedom, weight, first, _), total = totals, 0.0
        for k, spread in enumerate(np.linalg.inv(conditional.inverse_scale.eval(point))):
            total += stats.wishart(freedom[k], spread).logpdf(x[k])
            for mean in values[1:]:
                centre = conditional.centre.eval(point) + first[k] / weight[k]
                total += stats.multivariate_normal.logpdf(
                    mean[k], centre, np.linalg.inv(weight[k] * x[k])
                )
        return total
    if isinstance(conditional, BetaConditional):
        return stats.beta(*totals[0].reshape(-1, 2).T).logpdf(x).sum()
    if isinstance(conditional, DirichletConditional):
        return stats.dirichlet(totals[0]).logpdf(x) if totals[0].min() > 0 else np.nan
    power = conditional.exponent
    return stats.gengamma.logpdf(x, totals[0], power, scale=totals[1] ** (-1 / power)).sum()


def assert_exact(joint, conditional, valid, others):
    """The joint is the conditional times the marginal, which doesn't read the unknowns.

    `valid` points have a finite density. The unknowns are also tried at their values in `others`.
    """
    own = [unknown.node for unknown in conditional.unknowns]
    absorbed = {factor.name for factor in conditional.factors}
    terms = Blankets(joint).terms(f for f in joint.all_factors() if f.name not in absorbed)
    if isinstance(conditional, Gaussian) and conditional.limits:
        # A truncated normal has no marginal, which is a constant at any one point.
        valid = valid[:1]
    else:
        terms += conditional.marginal()
    marginal = sum(mw.sum(term.log()) for term in terms)
    density, gaps = log_density(joint)[0], []
    for point in valid:
        for other in [point, *others]:
            at = point | {leaf: other[leaf] for leaf in own}
            # An improper conditional has no normalised density, and stops a chain.
            with np.errstate(all="ignore"):
                if np.isfinite(conditional_part := claimed(conditional, point, at)):
                    gaps.append(density.eval(at) - conditional_part - marginal.eval(point))
    assert np.allclose(gaps, gaps[:1], rtol=1e-9, atol=1e-7)
    return bool(gaps)


def valid_points(joint, prior, rng):
    density, points = log_density(joint)[0], [some_point(joint, prior, rng, 0.3) for _ in range(3)]
    return [point for point in points if np.isfinite(density.eval(point))]


@pytest.mark.parametrize("prior", PRIORS)
def test_a_conditional_that_is_found_is_exact(prior):
    found = []

    @given(families(PRIORS[prior][1]))
    def check(children):
        joint, rng = joint_of(prior, children), np.random.default_rng(0)
        blankets, (x, _, w) = Blankets(joint), joint.unknowns
        conditionals = [conditional_of(blankets, x)]
        with suppress(NotLinearError):
            conditionals.append(Gaussian(blankets, [x, w]))
        for conditional in filter(None, conditionals):
            others = [some_point(joint, prior, rng, 5) for _ in range(2)]
            found.append(assert_exact(joint, conditional, valid_points(joint, prior, rng), others))

    check()
    assert sum(found) > 5


@given(families([]), st.integers(0, 2))
def test_each_element_of_a_class_has_its_own_density(children, number):
    joint, rng = joint_of("gamma", children), np.random.default_rng(0)
    blankets, unknown, density = Blankets(joint), joint.unknowns[number], log_density(joint)[0]
    leaf, sites = unknown.node, Sites(unknown.node, blankets.terms(blankets.factors([unknown])))
    for point in valid_points(joint, "gamma", rng)[:1]:
        other = some_point(joint, "gamma", rng, 0.5)[leaf]

        def change(node, moved, point=point, other=other):
            value = np.where(np.isin(range(3), moved), other, point[leaf])
            return np.nan_to_num(
                node.eval(point | {leaf: value}) - node.eval(point), nan=-np.inf, neginf=-np.inf
            )

        for members in sites.classes:
            alone = [change(density, element) for element in members]
            assert np.allclose(change(sites.density, members)[members], alone)


# Each gives the keywords of a normal child, from precisions, means, labels and a positive number.
MATRIX_CHILDREN = [
    lambda T, mu, z, c: {"mu": mu[z], "tau": T[z]},
    lambda T, mu, z, c: {"mu": mu[z], "cov": c * mw.inv(T)[z]},
    lambda T, mu, z, c: {"mu": mu[z], "cov": mw.inv(T[z] * FIXED[:, None, None]) / c},
    lambda T, mu, z, c: {"mu": mu[0], "tau": T[0] / c},
    lambda T, mu, z, c: {"mu": mu[1 - z], "tau": T[z]},
    lambda T, mu, z, c: {"mu": c * mu[z], "tau": T[::-1][z]},
    lambda T, mu, z, c: {"mu": mu[z], "cov": T[z]},
    lambda T, mu, z, c: {"mu": mu[z], "tau": T[z] + np.eye(2)},
    lambda T, mu, z, c: {"mu": T[z, 0], "tau": T[z]},
    lambda T, mu, z, c: {"mu": mu[z], "tau": T[z] * T[0, 0, 0]},
]


def test_a_wishart_conditional_that_is_found_is_exact():
    found = []

    @given(st.lists(st.sampled_from(MATRIX_CHILDREN), min_size=1, max_size=2), st.booleans())
    def check(children, with_mean):
        rng = np.random.default_rng(0)
        with pm.Model() as model:
            c, z = pm.Gamma("c", 2, 1), pm.Bernoulli("z", 0.4, shape=3)
            T = pm.Wishart("T", 3 + c, c * (np.eye(2) + 0.3), shape=(2, 2, 2))
            mu = pm.MvNormal("mu", c * np.eye(2), tau=c * T)
            for number, child in enumerate(children):
                pm.MvNormal(f"y{number}", **child(T, mu, z, c), observed=rng.normal(size=(3, 2)))
        joint = model.freeze()
        prior = pm.sample_prior_predictive(3, model, ["c", "z", "T", "mu"], random_seed=0).prior
        points = [{u.node: prior[u.name].values[0, i] for u in joint.unknowns} for i in range(3)]
        if conditional := wishart_conditional(Blankets(joint), *joint.unknowns[2 : 3 + with_mean]):
            found.append(assert_exact(joint, conditional, points[:2], points[2:]))

    check()
    assert sum(found) > 5
