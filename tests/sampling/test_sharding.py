"""The sizes at which data counts as large are lowered, so that a few thousand rows do."""

import numpy as np
import pytest
from support import assert_mean, assert_sd

import mixwell as pm
from mixwell.analysis.switches import without
from mixwell.backends import padded_zeros
from mixwell.sampling import sharding
from mixwell.sampling.plan import Plan

ROWS = 3001


@pytest.fixture(autouse=True)
def small_caches(monkeypatch):
    monkeypatch.setattr(sharding, "LARGE_BYTES", 20_000)
    monkeypatch.setattr(sharding, "SHARD_BYTES", 16_000)


def regression(kind):
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(ROWS, 3)), rng.integers(40, size=ROWS)
    with pm.Model() as model:
        eta = pm.Normal("alpha") + X @ pm.Normal("beta", shape=3)
        if kind == "logistic":
            pm.Bernoulli("y", logit_p=eta, observed=rng.integers(2, size=ROWS))
        elif kind == "groups":
            effects = pm.Normal("effects", 0, pm.HalfNormal("spread"), shape=40)
            pm.Poisson("y", np.exp(eta + effects[group]), observed=rng.poisson(2, ROWS))
        elif kind == "a condition on each row":
            pm.Gamma("y", 2, 4 + eta, observed=rng.gamma(2, size=ROWS))
        elif kind == "classes":
            logits = X @ pm.Normal("weights", shape=(3, 4)) + eta[:, None] * np.arange(4)
            pm.Categorical("y", logit_p=logits, observed=rng.integers(4, size=ROWS))
        else:
            # The unused element has no finite derivative, and must not poison the others.
            roots = pm.math.sqrt(pm.math.stack([pm.HalfNormal("s"), 0.0 * pm.Normal("unused")]))
            scale = roots[np.zeros(ROWS, int)] * rng.uniform(1, 2, ROWS)
            pm.StudentT("y", nu=4, mu=eta, sigma=scale, observed=rng.normal(size=ROWS))
    return model


@pytest.mark.parametrize("tempered", [False, True])
@pytest.mark.parametrize(
    "kind", ["logistic", "groups", "a condition on each row", "classes", "an unused element"]
)
def test_shards_add_up_to_the_whole(kind, tempered):
    joint, rng = regression(kind).freeze(), np.random.default_rng(1)
    cut, whole = (Plan(without(joint, off), tempered=tempered) for off in ((), "sharding"))
    assert len(cut.updates[0].block.passes) == 1 and not whole.updates[0].block.passes
    # Far out, the rate of the gamma is negative in some rows.
    for spread in (0.2, 3.0):
        position, values = padded_zeros(64), padded_zeros(64)
        position[:], values[:] = rng.normal(0, spread, 64), 0.3
        found = []
        for plan in (cut, whole):
            density, slopes = padded_zeros(200), padded_zeros(64)
            plan.updates[0].target(position, values, density, slopes)
            found.append([*density[:3], *(slopes if np.isfinite(density[0]) else [])])
        assert np.isfinite(found[0]).all() or spread > 1
        np.testing.assert_allclose(*found, rtol=1e-10)


def test_a_posterior_by_shards_is_right_and_the_same_on_any_cores(capsys):
    rng = np.random.default_rng(0)
    exposure = rng.uniform(1, 2, ROWS)
    y = rng.poisson(3 * exposure)
    with pm.Model():
        pm.Poisson("y", pm.Gamma("rate", 2, 1) * exposure, observed=y)
        pm.explain()
        one, three = (pm.sample(400, cores=cores, random_seed=1) for cores in (1, 3))
        mode = pm.find_MAP()
    assert "sharding of y" in capsys.readouterr().out
    np.testing.assert_array_equal(one["rate"], three["rate"])
    shape, rate = 2 + y.sum(), 1 + exposure.sum()
    assert_mean(one.posterior["rate"], shape / rate)
    assert_sd(one.posterior["rate"], np.sqrt(shape) / rate)
    assert mode["rate"] == pytest.approx((shape - 1) / rate)
