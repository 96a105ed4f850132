"""Summing out small irregular networks one element at a time."""

import numpy as np
import pytest
from enumeration import assert_agrees_with_enumeration
from support import assert_mean

import mixwell as pm
from mixwell.analysis.marginalisation import marginalised

NETWORK = """model {
    q ~ dunif(0, 1); for (i in 1:3) { founder[i] ~ dbin(q, 2); g[i] <- founder[i] + 1 }
    for (i in 4:n) { g[i] ~ dcat(P[g[of[i,1]], g[of[i,2]],]) }
    sick ~ dbern(ifelse(g[n] == 3, 0.9, q / 10))
    for (i in 1:n) { y[i] ~ dnorm(g[i] + sick * (i == 2), 1) } }"""


def family(n, seed, walls):
    r = np.random.default_rng(seed)
    table = r.dirichlet(np.ones(3), (3, 3))
    table[0, 0, 2] = table[2, 2, 0] = table[0, 2, :2] = 0.0 if walls else 0.1
    of = [r.choice(np.arange(max(i - 4, 0), max(i, 2)), 2, replace=False) + 1 for i in range(n)]
    return {"n": n, "of": of, "P": table, "y": r.normal(2, 1, n)}


@pytest.mark.parametrize("seed", range(4))
def test_a_pedigree_agrees_with_enumeration(seed):
    joint = pm.from_bugs(NETWORK, family(8, seed, walls=seed % 2)).freeze()
    summed = marginalised(joint)
    assert "one element at a time" in summed.notes[0]
    assert_agrees_with_enumeration(joint, summed, np.random.default_rng(seed))


def test_a_tree_with_far_too_many_combinations_to_list():
    """Each node copies its parent nine times in ten, and one leaf is seen."""
    model = pm.from_bugs(
        """model { z[1] ~ dbern(0.5); for (i in 2:63) { z[i] ~ dbern(0.1 + 0.8 * z[trunc(i / 2)]) }
        y ~ dbern(z[63]) }""",
        {"y": 1},
    )
    assert "one element at a time" in marginalised(model.freeze()).notes[0]
    z = pm.sample(model=model, random_seed=1, progressbar=False).posterior["z"].values
    assert_mean(z[..., [30, 0, 31]], 0.5 + 0.5 * 0.8 ** np.array([1, 5, 10]))


def test_a_dense_network_is_left_to_gibbs():
    with pm.Model() as model:
        z, strength = pm.Bernoulli("z", 0.5, shape=40), pm.Normal("strength")
        pairs = np.random.default_rng(0).integers(40, size=(2, 300))
        pm.Potential("edges", strength * z[pairs[0]] * z[pairs[1]])
    assert "too many combinations" in marginalised(model.freeze()).notes[0]
