"""The joints that other methods are built on."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
from support import assert_mean, assert_sd, finite_differences

import mixwell as pm
from mixwell.analysis.switches import without
from mixwell.distributions.bounded import Flat
from mixwell.graph import placeholder
from mixwell.model import Factor, Unknown
from mixwell.sampling.chain import Chain, Schedule
from mixwell.sampling.plan import Plan
from mixwell.sampling.start import place_chains


def test_an_array_that_is_part_observed_and_tied_to_itself():
    """A random walk seen at three times is a Brownian bridge between them."""
    seen = np.array([0.0, np.nan, np.nan, np.nan, 4.0, np.nan, 2.0, np.nan])
    with pm.Model() as model:
        gaps = model.add_unknown(Unknown("gaps", placeholder("gaps", (5,)), Flat.dist()))
        walk = pm.math.set_at(np.nan_to_num(seen), np.isnan(seen), gaps)
        model.add_factor(Factor("steps", pm.Normal.dist(walk[:-1], 1), walk[1:]))
        trace = pm.sample(4000, random_seed=1)
    assert_mean(trace.posterior["gaps"], [1, 2, 3, 3, 2])
    assert_sd(trace.posterior["gaps"], np.sqrt([0.75, 1, 0.75, 0.5, 1]))


@pytest.mark.parametrize("disable", [(), "reduction"])
def test_one_compiled_model_runs_on_data_of_two_lengths(disable):
    rng, addresses = np.random.default_rng(0), set()
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(3)), pm.Data("y", np.zeros(3))
        slope = pm.Normal("slope", 0, 1)
        pm.Normal("fit", slope * (x - x.sum() / x.shape[0]), 3, observed=y)
    for rows in (200, 5003):
        xs = rng.normal(size=rows)
        ys = xs + 3 * rng.normal(size=rows)
        pm.set_data({"x": xs, "y": ys}, model)
        trace = pm.sample(model=model, random_seed=rows, disable=disable)
        xs -= xs.mean()
        precision = 1 + xs @ xs / 9
        assert_mean(trace.posterior["slope"], xs @ ys / 9 / precision)
        assert_sd(trace.posterior["slope"], precision**-0.5)
        target = Plan(without(model.freeze(), disable)).updates[0].target
        target.optimise()
        addresses.add(int(target.entry[0]))
    assert len(addresses) == 1


def test_two_kernels_in_one_plan():
    """The bound of one kernel's variable is moved by the other."""
    with pm.Model():
        top = pm.Gamma("top", 2, 1)
        below = pm.Uniform("below", 0, top)
        trace = pm.sample(10_000, [pm.Metropolis(top), pm.NUTS(below)], random_seed=1)
    assert_mean(trace.posterior["below"], 1)
    assert_sd(trace.posterior["below"], 1)
    assert_mean(trace.posterior["top"], 2)


def hierarchy():
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mean"), pm.HalfNormal("spread"), shape=6)
        pm.Normal("y", effects, pm.Gamma("noise", 5, 5), observed=np.arange(6.0))
    return model


@pytest.mark.parametrize("steps", [list, lambda: [pm.Metropolis("noise")]])
@pytest.mark.parametrize("stop_after", [7, 45, 111, 10**9])
def test_a_chain_that_is_stopped_and_copied_goes_on_to_the_same_draws(steps, stop_after):
    def new_chain(seed):
        plan = Plan(hierarchy().freeze(), steps())
        chain = Chain(plan, Schedule(200, plan.default_tune(), 2), np.random.SeedSequence(seed))
        place_chains([chain], None, np.random.default_rng(seed))
        columns = sum(len(update.step.statistics) for update in plan.updates)
        return chain, np.zeros((200, 9)), np.zeros((200, columns))

    whole, *expected = new_chain(1)
    while not whole.finished:
        whole.advance(10**6, *expected)

    first, *draws = new_chain(1)
    while first.completed < stop_after and first.drawn < 77:
        first.advance(min(13, stop_after - first.completed), *draws)
    second = new_chain(2)[0]
    second.restore(first.snapshot())
    del first
    while not second.finished:
        second.advance(5, *draws)
    assert expected[0].all()
    np.testing.assert_array_equal(draws[0], expected[0])
    np.testing.assert_array_equal(draws[1], expected[1])


def draws_of(model, **options):
    return (
        pm.sample(300, model=model, compute_convergence_checks=False, **options)
        .posterior["effects"]
        .values
    )


def test_a_seed_fixes_the_draws_for_any_cores_and_from_any_thread():
    model = hierarchy()
    expected = draws_of(model, random_seed=5, cores=1)
    with ThreadPoolExecutor(3) as pool:
        for got in pool.map(lambda cores: draws_of(model, random_seed=5, cores=cores), [1, 2, 4]):
            np.testing.assert_array_equal(got, expected)


def test_streams_are_independent():
    model = hierarchy()
    generator = np.random.Generator(np.random.MT19937(1))
    runs = [
        draws_of(model),
        draws_of(model),
        draws_of(model, random_seed=generator),
        draws_of(model, random_seed=generator),
    ]
    assert len(np.unique([run[:, 0, 0] for run in runs])) == 16


def test_thinning_keeps_every_third_draw():
    model = hierarchy()
    thinned = pm.sample(100, thin=3, model=model, random_seed=1, compute_convergence_checks=False)
    np.testing.assert_array_equal(
        thinned.posterior["effects"], draws_of(model, random_seed=1)[:, 2::3]
    )


def test_logp_and_grad_has_every_constant_and_no_jacobian():
    point = {"mean": 0.3, "spread": 0.7, "effects": np.linspace(0, 2, 6), "noise": 1.2}

    def by_scipy(mean, spread, effects, noise):
        norm = scipy.stats.norm.logpdf
        priors = (
            norm(mean)
            + scipy.stats.halfnorm.logpdf(spread)
            + scipy.stats.gamma.logpdf(noise, 5, scale=0.2)
        )
        return priors + (norm(effects, mean, spread) + norm(np.arange(6), effects, noise)).sum()

    model, arrays = hierarchy(), [np.array(value) for value in point.values()]
    value, slopes = model.logp_and_grad(point)
    assert value == pytest.approx(by_scipy(*arrays), rel=1e-13)
    for name, expected in zip(point, finite_differences(by_scipy, arrays), strict=True):
        np.testing.assert_allclose(slopes[name], expected, atol=1e-8)
    assert model.logp_and_grad(point | {"spread": -1})[0] == -np.inf


def test_an_exception_in_a_proposal_reaches_the_user():
    with pytest.raises(ZeroDivisionError), hierarchy():
        pm.sample(step=pm.Metropolis("noise", proposal=lambda rng, x: 1 // 0))


@pytest.mark.parametrize("step", [pm.NUTS, pm.HamiltonianMC])
def test_thinning_hides_no_divergence(step):
    with pm.Model():
        pm.Potential("wall", pm.math.where(pm.Normal("x") > -1.5, 0, -np.inf))
        options = {"step": step(), "random_seed": 1, "compute_convergence_checks": False}
        every, thinned = pm.sample(500, **options), pm.sample(100, thin=5, **options)
    diverging = every.sample_stats["diverging"].values
    assert 0 < diverging.mean() < 0.5
    np.testing.assert_array_equal(
        thinned.sample_stats["diverging"], diverging.reshape(4, 100, 5).any(2)
    )
