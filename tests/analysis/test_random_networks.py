"""Summing out, on random small networks of discrete unknowns, against enumeration."""

import numpy as np
from enumeration import assert_agrees_with_enumeration
from hypothesis import given
from hypothesis import strategies as st

import mixwell as pm
import mixwell.math as mw
from mixwell.analysis.marginalisation import marginalised

MOST_STATES = 3000


def fitted(x, size, r):
    """Some of the elements of x, as many as `size`."""
    x = mw.ravel(x)
    return x if x.size in (1, size) else x[r.integers(x.size, size=size)]


# Each gives an expression with values among 0, 1 and 2, from two such vectors of one length.
COMBINATIONS = [
    lambda a, b, r: a,
    lambda a, b, r: a[::-1],
    lambda a, b, r: mw.concatenate([[r.integers(3)], a[:-1]]),
    lambda a, b, r: mw.maximum(a, b),
    lambda a, b, r: (a + b) % 3,
    lambda a, b, r: 2 * (a > b),
    lambda a, b, r: 1 * (r.integers(3, size=a.size) < a[0]),
    lambda a, b, r: mw.where(r.random(a.size) < 0.5, a, b),
    lambda a, b, r: mw.where(a > 0, b, 1),
    lambda a, b, r: mw.constant(r.integers(3, size=(3, 3)))[a, b],
    lambda a, b, r: a[mw.minimum(b, a.size - 1)],
    lambda a, b, r: mw.minimum(mw.cumsum(a), 2),
    lambda a, b, r: mw.max(a) + 0 * b,
    lambda a, b, r: mw.set_at(a, [0], b[-1:]),
    lambda a, b, r: mw.minimum(mw.add_at(np.zeros(a.size), r.integers(a.size, size=a.size), a), 2),
    lambda a, b, r: mw.minimum((r.random((a.size, a.size)) < 0.4) @ a, 2),
]
# Each takes a name, a parent's values, three numbers between 0 and 1, and keywords.
FINITE = [
    lambda name, x, p, **k: pm.Bernoulli(name, p[x], **k),
    lambda name, x, p, **k: pm.Bernoulli(name, p[0] * (x > 0), **k),
    lambda name, x, p, **k: pm.Bernoulli(name, logit_p=x - p[1], **k),
    lambda name, x, p, **k: pm.Categorical(name, mw.softmax(p[:, None] * np.eye(3), -1)[x], **k),
    lambda name, x, p, **k: pm.Binomial(name, x, p[2], **k),
    lambda name, x, p, **k: pm.DiscreteUniform(name, 0, x, **k),
]
CONTINUOUS = [
    lambda name, x, p, **k: pm.Normal(name, p[x], 1 + p[0], **k),
    lambda name, x, p, **k: pm.Exponential(name, p[x] + x, **k),
    lambda name, x, p, **k: pm.Normal(name, mw.sum(x) * p[1] * np.ones(x.size), 1, **k),
    lambda name, x, p, **k: pm.MvNormal(name, p[x], np.eye(x.size) + p[0], **k),
]


@st.composite
def networks(draw):
    r = np.random.default_rng(draw(st.integers(0, 99)))

    def parent():
        size = draw(st.integers(1, 5))
        a, b = (fitted(draw(st.sampled_from(arrays)), size, r) * np.ones(size, int) for _ in "ab")
        return mw.astype(draw(st.sampled_from(COMBINATIONS))(a, b, r), int)

    with pm.Model() as model:
        p, length = pm.Beta("p", 2, 2, shape=3), draw(st.integers(1, 5))
        if length > 1 and draw(st.booleans()):
            moves = mw.stack([p[:2], 1 - p[:2]], -1)
            arrays = [pm.DiscreteMarkovChain("z", moves, shape=length)]
        else:
            arrays = [pm.Categorical("z", p / p.sum(), shape=min(length, 4))]
        for number in range(draw(st.integers(1, 5))):
            name, x = f"x{number}", parent()
            kind = draw(st.sampled_from(["finite", "seen", "measured", "continuous", "potential"]))
            if kind == "finite" and 3 ** sum(a.size for a in [*arrays, x]) <= MOST_STATES:
                arrays.append(draw(st.sampled_from(FINITE))(name, x, p))
            elif kind == "seen":
                draw(st.sampled_from(FINITE))(name, x, p, observed=1 * (r.random(x.size) < 0.3))
            elif kind == "potential":
                allowed = mw.where(x[0] < 2, p[x], -np.inf)
                pm.Potential(name, draw(st.sampled_from([p[x].sum(), -2 * x * p[0], allowed])))
            else:
                observed = None if kind == "continuous" else r.random(x.size)
                draw(st.sampled_from(CONTINUOUS))(name, x, p, observed=observed)
    return model.freeze(), r


@given(networks())
def test_whatever_is_summed_out_agrees_with_enumeration(network):
    joint, r = network
    assert_agrees_with_enumeration(joint, marginalised(joint), r, range(3))
