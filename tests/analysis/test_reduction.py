"""Data reduction fires however a predictor is spelt, and changes nothing, constants included."""

import numpy as np
import pytest

import mixwell as pm
from mixwell.analysis.switches import without
from mixwell.backends import padded_zeros
from mixwell.sampling.target import Block, Layout

mw = pm.math


def target_at(model, disable):
    layout = Layout(without(model.freeze(), disable))
    block = Block(layout, layout.joint.unknowns)
    function = block.target(with_gradient=True)
    position, density, slopes = padded_zeros(block.size), padded_zeros(3), padded_zeros(block.size)
    position[:] = np.random.default_rng(0).normal(0, 0.5, block.size)
    function(position, padded_zeros(layout.size), density, slopes)
    return np.concatenate([density, slopes]), " ".join(block.notes)


def assert_exact(model, expected_note):
    reduced, notes = target_at(model, ())
    plain, no_notes = target_at(model, "reduction")
    assert not no_notes
    assert expected_note in notes if expected_note else not notes
    assert np.isfinite(plain).all()
    np.testing.assert_allclose(reduced, plain, rtol=1e-10, atol=1e-12 * abs(plain).max())


class Regression:
    """Random data, and unknowns for a predictor to choose from."""

    def __init__(self, seed, discrete):
        rng = self.rng = np.random.default_rng(seed)
        n = self.n = int(rng.integers(1500, 2500))
        self.X = rng.integers(2, size=(n, 3)) * 1.0 if discrete else rng.normal(size=(n, 3))
        self.x = self.X[:, 0]
        # The groups differ in size, and the last has no rows.
        self.group = (rng.random(n) ** 2 * 19).astype(int)
        self.small = rng.integers(3, size=n)
        self.b, self.a = pm.Normal("b", shape=3), pm.Normal("a", shape=20)
        self.c, self.table = pm.Normal("c"), pm.Normal("table", shape=(20, 3))


PREDICTORS = {
    "matrix": lambda r: r.X @ r.b,
    "transposed": lambda r: mw.dot(r.b, r.X.T) - r.c,
    "by element": lambda r: r.b[0] + r.b[1] * r.x - r.X[:, 1] * r.b[2] / 3,
    "summed": lambda r: (r.X * r.b).sum(axis=1) + r.X[:, 2],
    "column": lambda r: (r.X @ r.b[:, None]).ravel(),
    "constant": lambda r: r.c,
    "nonlinear coefficients": lambda r: mw.exp(r.c) * (r.x - r.b[0]) / (2 + r.b[1] ** 2),
    "group": lambda r: r.a[r.group],
    "slopes": lambda r: r.c + r.a[r.group] + (r.b[0] + mw.tanh(r.a)[r.group]) * r.x,
    "crossed": lambda r: r.c * r.a[r.group] + r.b[r.small] + r.X @ r.b,
    "table": lambda r: r.table[r.group, r.small] + r.c * r.x,
    "table columns": lambda r: r.table[r.group, 0] + r.table[r.group, 1] * r.x,
    "table rows": lambda r: (r.X * r.table[r.group]).sum(1),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spelling", PREDICTORS)
def test_gaussian_likelihood_is_factored(spelling, seed):
    with pm.Model() as model:
        r = Regression(seed, discrete=seed == 2)
        scale = pm.HalfNormal("scale")
        sigma = [scale, scale * r.rng.uniform(0.5, 2, r.n), r.rng.uniform(0.5, 2, r.n)][seed]
        family = pm.LogNormal if seed == 1 else pm.Normal
        family("y", PREDICTORS[spelling](r), sigma, observed=r.rng.gamma(2, size=r.n))
    assert_exact(model, "QR")


LIKELIHOODS = {
    "Bernoulli": lambda r, eta: pm.Bernoulli(
        "y", logit_p=eta, observed=r.rng.integers(2, size=r.n)
    ),
    "probit": lambda r, eta: pm.Bernoulli("y", mw.invprobit(eta / 9), observed=r.small > 0),
    "Binomial": lambda r, eta: pm.Binomial(
        "y", r.small + r.rng.integers(4, size=r.n), mw.sigmoid(eta), observed=r.small
    ),
    "Poisson": lambda r, eta: pm.Poisson("y", mw.exp(eta), observed=r.rng.poisson(3, r.n)),
    "Normal": lambda r, eta: pm.Normal(
        "y", mw.tanh(eta), mw.exp(r.b)[r.small], observed=r.rng.normal(size=r.n)
    ),
    "StudentT": lambda r, eta: pm.StudentT("y", 4, eta, observed=r.small),
    "Categorical": lambda r, eta: pm.Categorical(
        "y", logit_p=(eta + np.zeros(r.n))[:, None] * r.b, observed=r.small
    ),
    "Potential": lambda r, eta: pm.Potential("y", -mw.abs(eta - r.small)),
}


@pytest.mark.parametrize("spelling", ["matrix", "constant", "slopes", "crossed", "table rows"])
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_equal_rows_are_merged(likelihood, spelling):
    with pm.Model() as model:
        r = Regression(len(likelihood), discrete=True)
        LIKELIHOODS[likelihood](r, PREDICTORS[spelling](r))
    assert_exact(model, "merged")


@pytest.mark.parametrize("likelihood", sorted(LIKELIHOODS.keys() - {"Categorical"}))
def test_rows_are_sorted_by_group(likelihood, vector_width):
    with pm.Model() as model:
        r = Regression(1, discrete=False)
        LIKELIHOODS[likelihood](r, PREDICTORS["crossed"](r))
    assert_exact(model, "sorted into 20 groups")


@pytest.mark.parametrize(
    "mean",
    [
        lambda r: mw.tanh(r.X @ r.b),
        lambda r: mw.cumsum(r.b[r.small]) * r.b[r.small],
        lambda r: pm.Normal("own", shape=r.n),
        lambda r: pm.scan(lambda carry, x: 0.5 * carry + r.c * x, 0.0, r.small),
    ],
)
def test_rows_that_cannot_be_reduced_are_left(mean):
    with pm.Model() as model:
        r = Regression(0, discrete=False)
        pm.Normal("y", mean(r), 1, observed=r.small)
    assert_exact(model, "")


def test_a_mean_over_all_rows_is_still_taken_over_all_rows():
    with pm.Model() as model:
        r = Regression(0, discrete=True)
        eta = r.a[r.group]
        pm.Poisson("y", mw.exp(eta - eta.mean()), observed=r.small)
    assert_exact(model, "merged")


def test_factoring_keeps_the_digits_that_normal_equations_lose():
    rng = np.random.default_rng(0)
    x = 1e6 + rng.normal(size=500)
    y = 2 * x + 1e-3 * rng.normal(size=500)
    with pm.Model() as model:
        mean = 1e-3 * pm.Flat("intercept") + (2 + 1e-9 * pm.Flat("slope")) * x
        pm.Normal("y", mean, 1e-3, observed=y)
    (reduced, notes), (plain, _) = (target_at(model, off) for off in ((), "reduction"))
    assert "QR" in notes
    # Each residual is good to 1e-16 × 2e6 / 1e-3. X'X would be wrong by thousands.
    assert reduced[0] == pytest.approx(plain[0], abs=1e-3)


def test_explain_says_what_was_done(capsys):
    with pm.Model():
        r = Regression(0, discrete=False)
        effects = pm.Normal("effects", r.c, pm.HalfNormal("spread"), shape=20)
        pm.Normal("y", effects[r.group] + r.X @ r.b, 1, observed=r.x)
        pm.explain()
        explained = capsys.readouterr().out
        pm.explain(disable=["reduction", "centring"])
    assert f"reduction of y: {r.n} rows replaced by a QR factor" in explained
    assert "centring: chosen in warm-up for each element of effects" in explained
    assert "NUTS moves b (3,), a (20,), c" in explained
    assert "Rewrites:\n  none" in capsys.readouterr().out
