import numpy as np
import pytest
from scipy import stats

import mixwell as pm
from mixwell.sampling.forward import NoExactDrawsError, draw_prior

ORDERED = pm.distributions.transforms.ordered


def prior_of(model, count=20_000):
    drawn = draw_prior(model.freeze(), count, np.random.default_rng(0))
    return {node.name: value for node, value in drawn.values.items()}, drawn


def test_a_hierarchy_is_drawn_parent_first():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mu", 1, 3), 4, shape=2)
    values, drawn = prior_of(model)
    assert stats.kstest(values["x"][:, 1], stats.norm(1, 5).cdf).pvalue > 1e-4
    assert stats.kstest(values["x"][:, 0] - values["mu"], stats.norm(0, 4).cdf).pvalue > 1e-4
    assert drawn.log_mass == drawn.log_mass_error == 0


@pytest.mark.parametrize("mu", [0.0, [1.0, -1.0]])
def test_an_ordered_pair_follows_the_constrained_law(mu):
    with pm.Model() as model:
        pm.Normal("x", mu, 1, shape=2, transform=ORDERED)
    values, drawn = prior_of(model)
    gap = stats.norm(np.diff(np.broadcast_to(mu, 2))[0], np.sqrt(2))
    law = stats.truncnorm(-gap.mean() / gap.std(), np.inf, gap.mean(), gap.std())
    assert stats.kstest(np.diff(values["x"])[:, 0], law.cdf).pvalue > 1e-4
    assert drawn.log_mass == pytest.approx(gap.logsf(0), abs=4 * drawn.log_mass_error + 1e-12)


def test_draws_with_invalid_parameters_are_rejected_with_their_parents():
    with pm.Model() as model:
        pm.Poisson("k", pm.Normal("rate", 0, 1))
    values, drawn = prior_of(model)
    assert stats.kstest(values["rate"], stats.halfnorm.cdf).pvalue > 1e-4
    assert drawn.invalid == ["k"]


def test_what_cannot_be_drawn_is_named():
    with pm.Model() as flat:
        pm.Flat("a")
    with pm.Model() as unlikely:
        pm.Normal("b", [30.0, -30.0], 1, transform=ORDERED)
    for model, name in ((flat, "'a'"), (unlikely, "'b'")):
        with pytest.raises(NoExactDrawsError, match=name):
            prior_of(model)
