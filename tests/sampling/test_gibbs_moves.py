"""Every kind of Gibbs move is chosen where it should be, keeps its target, and mixes."""

import numpy as np
import pytest
from gibbs_models import CASES
from support import SIGMAS, invariance_p_value

import mixwell as pm
from mixwell.sampling.plan import Plan

COUNT = 4000


def built(build, y=None):
    with pm.Model() as model:
        build(y)
    return model


def forward(model, rng, count=COUNT):
    prior = pm.sample_prior_predictive(count, model=model, random_seed=rng).prior
    return {name: prior[name].values[0] for name in prior}


@pytest.mark.parametrize("name", CASES)
def test_moves_keep_the_joint_law_of_parameters_and_data(name):
    build, options, expected = CASES[name]
    model = built(build)
    plan = Plan(model.freeze(), [pm.Gibbs(**options), pm.Gibbs("y")])
    described = "\n".join(plan.describe())
    assert all(words in described for words in expected), described
    assert invariance_p_value(plan, lambda rng: forward(model, rng), 6, tune=50) > 1e-4


@pytest.mark.parametrize("name", CASES)
def test_posterior_agrees_with_a_random_walk(name):
    """Fixed data take other paths through the analysis. Metropolis knows only the joint density."""
    build, options, _ = CASES[name]
    model = built(build, forward(built(build), 5, 1)["y"][0])
    shared = {
        "model": model,
        "random_seed": 1,
        "progressbar": False,
        "compute_convergence_checks": False,
    }
    gibbs = pm.sample(2000, pm.Gibbs(**options), **shared)
    walk = pm.sample(2000, pm.Metropolis(), thin=8, **shared)
    for variable in gibbs.posterior:
        ours, theirs = (np.arcsinh(trace.posterior[variable].values) for trace in (gibbs, walk))
        moving = theirs.std((0, 1)) > 0.1
        assert (np.asarray(pm.ess(ours, method="mean"))[moving] > 200).all(), variable
        for power in (1, 2):
            a, b = ours**power, theirs**power
            z = (a.mean((0, 1)) - b.mean((0, 1)))[moving] / np.hypot(pm.mcse(a), pm.mcse(b))[moving]
            assert (abs(z) < SIGMAS + 0.5).all(), (variable, z)


@pytest.mark.parametrize("name", ["hierarchy", "pumps", "occupancy", "logit"])
def test_moves_for_another_law_fail(name):
    model = built(CASES[name][0])
    with built(CASES[name][0]) as tilted:
        pm.Potential("tilt", -0.1 * pm.math.square(tilted["y"]).sum())
    plan = Plan(tilted.freeze(), [pm.Gibbs()])
    assert invariance_p_value(plan, lambda rng: forward(model, rng), 6, tune=50) < 1e-8
