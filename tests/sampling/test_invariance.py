"""Each kernel leaves its target invariant, and the test can tell when one doesn't."""

import ctypes
import itertools

import numpy as np
import pytest
from support import invariance_p_value

import mixwell as pm
from mixwell.kernels.metric import Metric
from mixwell.sampling.plan import Plan

COUNT = 6000
PASSES, FAILS = 1e-4, 1e-8


def constrained_model():
    """Every transform, a bound that is a variable, and a funnel. With no data, it is its prior."""
    with pm.Model() as model:
        scale = pm.Gamma("scale", 3, 2)
        pm.Uniform("below", -1, scale)
        pm.Normal("effects", 1, scale, shape=2)
        pm.Dirichlet("shares", [2.0, 1.0, 4.0])
        pm.Normal("pair", 0, 1, shape=2, transform=pm.distributions.transforms.ordered)
    return model


def constrained_draws(rng):
    scale = rng.gamma(3, 1 / 2, COUNT)
    return {
        "scale": scale,
        "below": rng.uniform(-1, scale),
        "effects": rng.normal(1, scale[:, None], (COUNT, 2)),
        "shares": rng.dirichlet([2, 1, 4], COUNT),
        "pair": np.sort(rng.normal(size=(COUNT, 2))),
    }


STEPS = {
    "NUTS": lambda: [pm.NUTS()],
    "HMC": lambda: [pm.HamiltonianMC()],
    "Metropolis": lambda: [pm.Metropolis()],
    "Metropolis+NUTS": lambda: [pm.Metropolis(["scale"]), pm.NUTS()],
    "overlapping": lambda: [pm.HamiltonianMC(["scale", "effects"]), pm.NUTS(["scale", "below"])],
}


@pytest.mark.parametrize("steps", STEPS)
def test_kernel_is_invariant(steps):
    plan = Plan(constrained_model().freeze(), STEPS[steps]())
    assert invariance_p_value(plan, constrained_draws) > PASSES


@pytest.mark.parametrize("steps", STEPS)
def test_dropping_the_jacobian_fails(steps):
    plan = Plan(constrained_model().freeze(), STEPS[steps]())
    wrong = [u.block.target(u.step.uses_gradient, jacobian=False) for u in plan.updates]

    def drop_jacobian(chain):
        for target, state in zip(wrong, chain.kernels, strict=True):
            assert target.scratch_size <= plan.scratch_size
            state.target = target.entry.ctypes.data

    assert invariance_p_value(plan, constrained_draws, prepare=drop_jacobian) < FAILS


@pytest.mark.parametrize("tolerance", [0.05, 0.5])
def test_nuts_is_invariant_when_many_steps_are_divided(tolerance):
    def coarsen(chain):
        (state,) = chain.kernels
        state.step, state.tolerance, state.max_halvings = 2 * state.step, tolerance, 4

    plan = Plan(constrained_model().freeze())
    assert invariance_p_value(plan, constrained_draws, prepare=coarsen) > PASSES


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("rank", [0, 2, 8])
def test_nuts_is_invariant_when_it_rotates_about_any_normal(depth, rank):
    def rotate(chain):
        (state,), rng = chain.kernels, np.random.default_rng(0)
        directions = np.linalg.qr(rng.normal(size=(8, 8)))[0][:rank]
        Metric(state.scale.copy(), directions, rng.uniform(0.7, 1.3, rank)).install(state)
        state.rotates, state.centre, state.step, state.depth_limit = 1, 0.2, 1.2 / depth, depth

    plan = Plan(constrained_model().freeze())
    assert invariance_p_value(plan, constrained_draws, prepare=rotate) > PASSES


@pytest.mark.parametrize("hastings", [True, False])
def test_asymmetric_proposal_needs_its_hastings_term(hastings):
    def stretch(rng, x):
        new = x * np.exp(0.8 * rng.normal())
        return new, np.log(new / x) * hastings

    with pm.Model() as model:
        pm.Gamma("x", 3, 2)
    plan = Plan(model.freeze(), [pm.Metropolis(proposal=stretch)])
    p = invariance_p_value(plan, lambda rng: {"x": rng.gamma(3, 1 / 2, COUNT)})
    assert p > PASSES if hastings else p < FAILS


@pytest.mark.parametrize("kernel", [pm.NUTS, pm.HamiltonianMC, pm.Metropolis])
@pytest.mark.parametrize("refreshed", [True, False])
def test_kernel_needs_its_cache_refreshed_after_another_has_moved(kernel, refreshed):
    with pm.Model() as model:
        pm.Normal("b", pm.Normal("a", 0, 1), 1)
    plan = Plan(model.freeze(), [pm.NUTS("a"), kernel("b")])
    transitions = 10

    def exact(rng):
        # The bias is slight, and takes more draws to see.
        a = rng.normal(size=5 * COUNT)
        return {"a": a, "b": rng.normal(a)}

    def keep_stale(chain):
        # The driver marks a kernel stale and then calls `enter`. This one takes the mark away
        # again, except when the chain has just been put at a new point.
        state, calls = chain.kernels[1], itertools.count()

        @ctypes.CFUNCTYPE(ctypes.c_int32)
        def unmark():
            state.stale = next(calls) % transitions == 0
            return 0

        chain.kept = unmark, np.array([ctypes.cast(unmark, ctypes.c_void_p).value, 0])
        state.enter = chain.kept[1].ctypes.data

    p = invariance_p_value(plan, exact, transitions, prepare=None if refreshed else keep_stale)
    assert p > PASSES if refreshed else p < FAILS


@pytest.mark.parametrize("kernel", [pm.NUTS, pm.Metropolis])
def test_kernel_is_invariant_at_a_lower_inverse_temperature(kernel):
    counts, beta = np.array([3, 0, 7, 5]), 0.3
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", 2, 1), observed=counts)

    def exact(rng):
        return {"rate": rng.gamma(2 + beta * counts.sum(), 1 / (1 + beta * len(counts)), COUNT)}

    plan = Plan(model.freeze(), [kernel()], tempered=True)
    assert invariance_p_value(plan, exact, beta=beta) > PASSES


def test_random_walk_on_whole_numbers_is_invariant():
    with pm.Model() as model:
        pm.Binomial("kept", pm.Poisson("n", 6), 0.4)

    def exact(rng):
        n = rng.poisson(6, COUNT)
        return {"n": n, "kept": rng.binomial(n, 0.4)}

    assert invariance_p_value(Plan(model.freeze(), [pm.Metropolis()]), exact, 10) > PASSES
