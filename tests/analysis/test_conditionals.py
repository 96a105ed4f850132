"""On random models, whatever is taken for conjugate has exactly the model's own density."""

import numpy as np
import pytest

import mixwell as pm
import mixwell.math as mw
from mixwell.analysis.blanket import Blankets
from mixwell.analysis.collapsing import conditional_of
from mixwell.analysis.conjugacy import BetaConditional
from mixwell.analysis.gaussian import Gaussian
from mixwell.graph import evaluate
from mixwell.model.joint import guarded

MASK, FIXED = np.array([True, False, True]), np.array([0.5, 2.0, 1.0])
# Each takes the expression so far, the unknown, and labels that are unknown too.
CHANGES = [
    lambda e, x, z: e * FIXED,
    lambda e, x, z: e / 3,
    lambda e, x, z: e + 0.2,
    lambda e, x, z: 1 - e,
    lambda e, x, z: 1 / e,
    lambda e, x, z: e**0.5,
    lambda e, x, z: e * x,
    lambda e, x, z: e + x[::-1],
    lambda e, x, z: e[z],
    lambda e, x, z: e[[2, 2, 0]],
    lambda e, x, z: e * (z > 0),
    lambda e, x, z: mw.where(MASK, e, 0.4),
    lambda e, x, z: mw.where(z > 0, e, x[0]),
    lambda e, x, z: mw.where(z > 1, 0.3, e),
    lambda e, x, z: mw.where(x > 0.5, e, 0.3),
    lambda e, x, z: mw.concatenate([e[1:], [0.3]]),
    lambda e, x, z: mw.set_at(np.full(3, 0.6), [2, 0], e[:2]),
    lambda e, x, z: mw.add_at(np.zeros(3), [1, 1, 0], e),
    lambda e, x, z: e.mean() * np.ones(3),
    lambda e, x, z: np.tri(3) / 3 @ e,
    lambda e, x, z: mw.exp(mw.log(e) - 1),
]
CHILDREN = [
    lambda e: pm.Normal("y", e, FIXED, observed=[1, 0, 2]),
    lambda e: pm.Normal("y", 0.3, e, observed=[1, 0, 2]),
    lambda e: pm.Normal("y", 0.3, tau=e, observed=[1, 0, 2]),
    lambda e: pm.Normal("y", 0.3, e**0.5, observed=[1, 0, 2]),
    lambda e: pm.Exponential("y", scale=e, observed=[1, 3, 2]),
    lambda e: pm.MvNormal("y", e, np.eye(3) + 0.5, observed=[1, 0, 2]),
    lambda e: pm.Poisson("y", e, observed=[1, 0, 2]),
    lambda e: pm.Gamma("y", 2, e, observed=[1, 3, 2]),
    lambda e: pm.Bernoulli("y", e, observed=[1, 1, 1]),
    lambda e: pm.Binomial("y", 3, e, observed=[1, 0, 2]),
]
PRIORS = {
    "normal": lambda: pm.Normal("x", 0.5, FIXED),
    "gamma": lambda: pm.Gamma("x", 2, FIXED),
    "inverse gamma": lambda: pm.InverseGamma("x", 2, FIXED),
    "beta": lambda: pm.Beta("x", 2, FIXED),
}


def claimed(conditional, point, x):
    """The conditional's log density at x, up to a constant, from its parameters at the point."""
    if isinstance(conditional, Gaussian):
        lower = conditional.precision(lambda i, j: 3 * mw.maximum(i, j) + mw.minimum(i, j), 9)
        slope, lower = evaluate([conditional.gradient, lower.reshape(3, 3)], point)
        step = x - point[conditional.leaves[0]]
        return slope @ step - 0.5 * step @ (lower + np.tril(lower, -1).T) @ step
    totals = evaluate(conditional.totals, point)
    if isinstance(conditional, BetaConditional):
        return (totals[0] - 1) @ np.log(np.column_stack([x, 1 - x])).ravel()
    return (totals[0] * conditional.exponent - 1) @ np.log(x) - totals[1] @ x**conditional.exponent


@pytest.mark.parametrize("prior", PRIORS)
def test_a_conditional_that_is_found_is_exact(prior):
    rng, found = np.random.default_rng(0), 0
    for _ in range(200):
        with pm.Model() as model:
            expression = x = PRIORS[prior]()
            z = pm.Categorical("z", np.ones(3) / 3, shape=3)
            for change in rng.choice(CHANGES, rng.integers(1, 4)):
                expression = change(expression, x, z)
            rng.choice(CHILDREN)(expression)
        joint = model.freeze()
        if not (conditional := conditional_of(Blankets(joint), joint.unknowns[0])):
            continue
        density = sum(guarded(f.total(), f.conditions()) for f in joint.all_factors())
        x, z = (unknown.node for unknown in joint.unknowns)
        point = {x: rng.uniform(0.1, 0.3, 3), z: rng.permutation([2, 0, 2])}
        if not np.isfinite(density.eval(point)):
            continue
        found += 1
        tried = np.array([point[x], *rng.uniform(0.01, 0.99 if prior == "beta" else 5, (4, 3))])
        gaps = [density.eval(point | {x: at}) - claimed(conditional, point, at) for at in tried]
        assert np.allclose(gaps, gaps[0], rtol=0, atol=1e-7)
    assert found > 5
