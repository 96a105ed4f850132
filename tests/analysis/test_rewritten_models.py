"""A random regression or hierarchy has the same density and gradient with each rewrite on and off."""

# A row of a table is one line, however long.
# ruff: noqa: E501

import numpy as np
from hypothesis import given, note
from hypothesis import strategies as st

import mixwell as pm
from mixwell.analysis.switches import without
from mixwell.backends import Port, padded_zeros
from mixwell.sampling.plan import Plan

mw = pm.math


class Design:
    """Data, and the ways to use it. Each term and effect makes its own unknowns."""

    def __init__(self, rows, groups, distinct, seed):
        rng = self.rng = np.random.default_rng(seed)
        self.n, self.k, self.names = rows, groups, (f"v{i}" for i in range(99))
        self.X = rng.normal(size=(distinct or rows, 3))[rng.integers(distinct or rows, size=rows)]
        self.x, self.small = self.X[:, 0], rng.integers(2, size=rows)
        # The groups differ in size, and some may have no rows.
        self.group = (rng.random(rows) ** 2 * groups).astype(int)

    def free(self, *shape):
        return pm.Normal(next(self.names), shape=shape)

    def scale(self, *shape):
        return pm.LogNormal(next(self.names), 0, 0.5, shape=shape)

    def effect(self, family, *args, shape=None, **keywords):
        return family(next(self.names), *args, shape=shape or self.k, **keywords)

    def cov(self, n):
        return mw.exp(-np.square(np.arange(n) - np.arange(n)[:, None]) / self.scale()) + np.eye(n)

    def times_itself(self):
        a = self.free(self.k)[self.group]
        return a * a[::-1] / 2

    def twice(self):
        z, scale = self.free(self.k), self.scale()
        return (scale * z)[self.group] + z[self.group] * self.x


# fmt: off
TERMS = {
    "intercept": lambda d: d.free(),
    "offset": lambda d: d.X[:, 1],
    "slope": lambda d: -d.x * d.free() / 2,
    "shifted slope": lambda d: (d.x - d.free()) / d.scale(),
    "matrix": lambda d: d.X @ d.free(3),
    "collinear": lambda d: mw.dot(d.free(4), np.vstack([d.X.T, 2 * d.x])),
    "summed": lambda d: (d.X * d.free(1, 3)).sum(1),
    "column": lambda d: (d.X @ d.free(3, 2))[:, 1],
    "data": lambda d: pm.Data(next(d.names), d.x) * d.free(),
    "switch": lambda d: mw.where(d.small, d.free(), d.x * d.free()),
    "curve": lambda d: mw.tanh(d.x * d.free()),
    "centred": lambda d: (lambda term: term - term.mean())(d.free(d.k)[d.group]),
    "running": lambda d: mw.cumsum(d.free(2)[d.small]) / d.n,
    "reversed": lambda d: d.times_itself(),
    "table": lambda d: d.free(d.k, 2)[d.group, d.small] * d.x,
    "table rows": lambda d: (d.X * d.free(d.k, 3)[d.group]).sum(1),
    "fixed column": lambda d: d.free(2, d.k)[1, d.group],
    "normal effect": lambda d: d.effect(pm.Normal, d.free(), d.scale())[d.group],
    "heavy effect": lambda d: d.effect(pm.StudentT, 2 + d.scale(), sigma=d.scale(d.k))[d.group] * d.x,
    "Laplace effect": lambda d: d.effect(pm.Laplace, d.free(d.k), d.scale())[d.group],
    "positive effect": lambda d: d.effect(pm.LogNormal, d.free() - 1, d.scale() / 3)[d.group],
    "nested effect": lambda d: d.effect(pm.Normal, 0, mw.exp(d.effect(pm.Normal, 0, d.scale()) / 4))[d.group],
    "scaled effect": lambda d: (d.free(d.k) * d.scale(d.k) * d.scale())[d.group],
    "scaled after": lambda d: d.free(d.k)[d.group] * d.scale(),
    "signed scale": lambda d: (d.free(d.k) * d.free())[d.group],
    "used twice": lambda d: d.twice(),
    "zero sum": lambda d: d.effect(pm.ZeroSumNormal, d.scale(), shape=d.k + 1)[d.group],
    "walk": lambda d: d.effect(pm.GaussianRandomWalk, d.free() / 9, d.scale() / 3, init_dist=pm.Normal.dist(d.free()))[d.group],
    "process": lambda d: d.effect(pm.MvNormal, d.free(), d.cov(d.k))[d.group],
    "whitened process": lambda d: (mw.cholesky(d.cov(d.k)) @ d.free(d.k))[d.group],
    "correlated rows": lambda d: (d.effect(pm.MvNormal, d.free(3), d.cov(3), shape=(d.k, 3))[d.group] * d.X).sum(1),
}
LIKELIHOODS = {
    "normal": lambda d, eta: pm.Normal("y", eta, d.scale(), observed=d.rng.normal(size=d.n)),
    "weighted": lambda d, eta: pm.Normal("y", eta, d.scale() * (1 + d.small), observed=d.small + d.x),
    "precision": lambda d, eta: pm.Normal("y", eta, tau=d.scale() * (1 + d.small), observed=d.x),
    "a scale by group": lambda d, eta: pm.Normal("y", eta, d.scale(2)[d.small], observed=d.rng.normal(size=d.n)),
    "column": lambda d, eta: pm.Normal("y", mw.shape_padright(eta), 2, observed=d.X[:, 2:]),
    "columns": lambda d, eta: pm.Normal("y", mw.shape_padright(eta), d.scale(3), observed=d.X),
    "missing": lambda d, eta: pm.Normal("y", eta, 2, observed=np.where(np.arange(d.n) % 29 == 3, np.nan, d.x)),
    "log-normal": lambda d, eta: pm.LogNormal("y", eta, d.scale(), observed=d.rng.gamma(2, size=d.n)),
    "Student": lambda d, eta: pm.StudentT("y", 1 + d.scale(), eta, observed=d.small),
    "Bernoulli": lambda d, eta: pm.Bernoulli("y", logit_p=eta, observed=d.rng.integers(2, size=d.n)),
    "probit": lambda d, eta: pm.Bernoulli("y", mw.invprobit(eta), observed=d.small),
    "binomial": lambda d, eta: pm.Binomial("y", d.small + d.rng.integers(3, size=d.n), 0.9 * mw.sigmoid(eta), observed=d.small),
    "Poisson": lambda d, eta: pm.Poisson("y", mw.exp(eta / 3), observed=d.rng.poisson(2, d.n)),
    "exposure": lambda d, eta: pm.Poisson("y", d.small * mw.softplus(eta), observed=d.small * d.rng.poisson(2, d.n)),
    "negative binomial": lambda d, eta: pm.NegativeBinomial("y", mw.softplus(eta), d.scale(), observed=d.small),
    "ordinal": lambda d, eta: pm.OrderedLogistic("y", eta, d.scale() * np.array([-1, 1]), observed=2 * d.small),
    "categorical": lambda d, eta: pm.Categorical("y", logit_p=mw.shape_padright(eta) * d.free(3), observed=d.small),
    "censored": lambda d, eta: pm.Censored("y", pm.Gamma.dist(d.scale(), mw.softplus(eta)), None, 2, observed=1 + d.small),
    "mixture": lambda d, eta: pm.NormalMixture("y", np.full(4, 0.25), mw.shape_padright(eta) * d.free(4), observed=d.small),
    "vectors": lambda d, eta: pm.MvNormal("y", mw.shape_padright(eta), d.cov(3), observed=d.X),
    "potential": lambda d, eta: pm.Potential("y", -((eta - d.small) ** 2)),
}
# fmt: on


@st.composite
def joints(draw, rows):
    # Lengths on both sides of each threshold, and equal lengths, which let axes be mistaken.
    n = draw(st.sampled_from(rows))
    groups = draw(st.sampled_from([1, 2, 3, 8, 9, 20, min(n, 48)]))
    design = Design(n, groups, draw(st.sampled_from([0, 1, 4])), draw(st.integers(0, 2**32)))
    terms = draw(st.lists(st.sampled_from(sorted(TERMS)), min_size=1, max_size=3))
    likelihood = draw(st.sampled_from(sorted(LIKELIHOODS)))
    note(f"{likelihood} of {terms}, with {n} rows in {groups} groups")
    with pm.Model() as model:
        LIKELIHOODS[likelihood](design, sum(TERMS[term](design) for term in terms) + design.free())
    return model.freeze()


class Target:
    """The one block of a continuous model, at some settings of its centring."""

    def __init__(self, joint, disable, rng):
        (update,) = Plan(without(joint, disable)).updates
        self.block, self._target, self._enter = update.block, update.target, update.block.enter()
        self.size = self.block.size
        self._density = padded_zeros(3 + Port.size(self.block.settings))
        self._density[:] = rng.uniform(0, 1, self._density.size)

    def _padded(self, array):
        buffer = padded_zeros(max(self.size, self.block.layout.size))
        buffer[: len(array)] = array
        return buffer

    def __call__(self, position):
        """The log density, its prior part, its likelihood, and the gradient."""
        slopes = self._padded([])
        self._target(self._padded(position), self._padded([]), self._density, slopes)
        return self._density[:3].copy(), slopes[: self.size]

    def values(self, position):
        values = self._padded([])
        self.block.leave(self._padded(position), values, self._density)
        return values

    def position(self, values):
        position = self._padded([])
        self._enter(position, values, self._density)
        return position[: self.size]


@given(joints([47, 48, 130, 257, 1001]))
def test_reduction_changes_nothing(joint):
    rng = np.random.default_rng(0)
    reduced, plain = (Target(joint, ["centring", *off], rng) for off in ([], ["reduction"]))
    position = rng.normal(0, 0.5, plain.size)
    for found, expected in zip(reduced(position), plain(position), strict=True):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(found, expected, 1e-9, 1e-11 * abs(expected).max())


@given(joints([3, 20, 130]))
def test_centring_changes_only_the_coordinates(joint):
    rng = np.random.default_rng(0)
    centred, plain = (Target(joint, off, rng) for off in ([], ["centring"]))
    w, direction = rng.normal(0, 0.5, (2, plain.size))
    np.testing.assert_allclose(centred.position(centred.values(w)), w, atol=1e-9)

    def as_written(w):
        return plain.position(centred.values(w))

    jacobian = [(as_written(w + d) - as_written(w - d)) / 2e-6 for d in 1e-6 * np.eye(len(w))]
    (found, slopes), log_jacobian = centred(w), np.linalg.slogdet(jacobian)[1]
    expected = plain(as_written(w))[0] + [log_jacobian, log_jacobian, 0]
    np.testing.assert_allclose(found, expected, 1e-9, 1e-6)
    ahead, behind = (centred(w + step * direction)[0][0] for step in (1e-6, -1e-6))
    scale = abs(slopes) @ abs(direction) + abs(found[0])
    np.testing.assert_allclose(slopes @ direction, (ahead - behind) / 2e-6, 0, 1e-6 * scale)
