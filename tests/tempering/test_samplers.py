import time
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pytest
from known_evidence import coin, eight_schools, hierarchy, two_modes, two_modes_function
from scipy import special, stats
from support import SIGMAS, assert_mean, assert_sd

import mixwell as pm


def tempered(draws=1000, **options):
    return pm.sample(draws, pm.ParallelTempering(), **options)


SAMPLERS = [tempered, pm.sample_smc, pm.sample_ais]


def in_narrow_mode(trace):
    return trace.posterior["x"].values.sum(-1) < 0


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("prior_sd", [20.0, None])
def test_unequal_modes_in_ten_dimensions(sampler, prior_sd):
    model, _, weight = two_modes(prior_sd=prior_sd)
    trace = sampler(model=model, random_seed=1)
    assert_mean(in_narrow_mode(trace), weight)
    assert abs(in_narrow_mode(trace).mean() - weight) < 0.03


def test_unequal_modes_of_a_plain_function():
    start = np.full(10, 20 / np.sqrt(10))
    trace = pm.sample_density(
        two_modes_function(), start, step=pm.ParallelTempering(), random_seed=2
    )
    assert_mean(in_narrow_mode(trace), 0.3)
    found = pm.evidence(trace)
    assert abs(found.value) < SIGMAS * found.error < 0.1


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_funnel(sampler):
    posterior = sampler(2000, model=eight_schools()[0], random_seed=3).posterior
    assert_mean(posterior["mu"], 4.3968)
    assert_mean(posterior["tau"], 3.5977)
    assert_mean(posterior["tau"] < 1, 0.1999)


def test_the_neck_of_a_large_funnel():
    model, _, narrow = hierarchy(30)
    assert_mean(tempered(model=model, random_seed=13).posterior["tau"] < 0.1, narrow)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("disable", [(), "marginalisation"])
def test_a_discrete_unknown_that_picks_the_mode(sampler, disable):
    with pm.Model() as model:
        k = pm.Bernoulli("k", 0.4)
        x = pm.Normal("x", 0, 5)
        pm.Normal("y", x * (3 * k - 1), 0.1, observed=6.0)
    odds = (
        0.4 / 0.6 * stats.norm(0, np.hypot(10, 0.1)).pdf(6) / stats.norm(0, np.hypot(5, 0.1)).pdf(6)
    )
    # Unless k is summed out, a ladder changes it only about once in 20 scans.
    thin = {"thin": 5} if sampler is tempered else {}
    trace = sampler(4000, model=model, disable=disable, random_seed=4, **thin)
    assert trace["k"].dtype.kind == "i"
    assert (trace["k"] == (trace["x"] > 0)).all()
    assert abs(trace["k"].mean() - odds / (1 + odds)) < 0.05


@pytest.mark.parametrize("temperatures", [None, 6, [1, 3, 10, 100, 1000]])
def test_a_ladder_that_is_tuned_counted_or_given(temperatures):
    with pm.Model() as model:
        x = pm.Normal("x", 0, 50)
        modes = pm.NormalMixture.dist([0.3, 0.7], [-20, 20], 1)
        pm.Potential("modes", pm.logp(modes, x))
    trace = pm.sample(1000, pm.ParallelTempering(temperatures), model=model, random_seed=5)
    assert_mean(trace.posterior["x"] < 0, 0.3)
    assert_sd(abs(trace.posterior["x"]), 1.0)
    assert trace.ladder["round_trips"].min() > 10
    if isinstance(temperatures, list):
        np.testing.assert_allclose(trace.ladder["beta"][0], [0, 0.001, 0.01, 0.1, 1 / 3, 1])
    elif temperatures:
        assert trace.ladder.sizes["rung"] == 7
        assert np.ptp(trace.ladder["swap_rejection"].mean("chain").values) < 0.15


@pytest.mark.parametrize("sampler", [pm.sample_smc, pm.sample_ais])
def test_from_coin_flips_to_an_ising_model(sampler):
    with pm.Model():
        spins = 2 * pm.Bernoulli("up", 0.5, shape=(4, 4)) - 1
        neighbours = spins[[1, 2, 3, 0]] + spins[:, [1, 2, 3, 0]]
        pm.Potential("coupling", 0.4 * (spins * neighbours).sum() + 16 * np.log(2))
        trace = sampler(random_seed=6)
    found = pm.evidence(trace)
    assert abs(found.value - 14.561093) < SIGMAS * found.error < 0.6
    weights = trace.sample_stats["log_weights"].values
    assert special.logsumexp(weights) - np.log(weights.size) == pytest.approx(found.value)


def test_a_function_of_bits_from_a_discrete_reference():
    flips = pm.Bernoulli.dist(0.5, shape=2)
    trace = pm.sample_ais(200, target=lambda x: 2.0 * x[0] * x[1], reference=flips, random_seed=6)
    found = pm.evidence(trace)
    assert abs(found.value - np.log(3 + np.e**2)) < SIGMAS * found.error < 0.2


def test_between_scipy_densities():
    trace = pm.sample_smc(target=stats.norm(7, 0.1), reference=stats.norm(0, 10), random_seed=7)
    assert_mean(trace.posterior["x"], 7.0)
    assert_sd(trace.posterior["x"], 0.1)


def _stranded(**options):
    model, _, weight = two_modes(3)
    starts = [{"x": np.full(3, side * 11.0)} for side in (-1, -1, -1, 1)]
    with pytest.warns(UserWarning, match="tempering"):
        return pm.sample(initvals=starts, model=model, random_seed=8, **options), weight


def test_plain_sampling_goes_on_with_tempering():
    trace, weight = _stranded()
    assert_mean(in_narrow_mode(trace), weight)
    assert trace.posterior.attrs["tempering"] == "automatic"


def test_it_does_so_under_a_checkpoint_and_a_stopping_rule(tmp_path):
    options = {"until_ess": 3000, "checkpoint": tmp_path / "run"}
    first, again = _stranded(**options)[0], _stranded(**options)[0]
    assert pm.ess(first)["x"].min() >= 3000
    np.testing.assert_array_equal(first["x"], again["x"])


@pytest.mark.parametrize("size, seed", [(1, 0), (1, 1), (3, 2)])
def test_a_plain_function_started_between_two_modes_goes_on_with_tempering(size, seed):
    with pytest.warns(UserWarning, match="went on with parallel tempering"):
        trace = pm.sample_density(two_modes_function(size), np.zeros(size), random_seed=seed)
    assert_mean(in_narrow_mode(trace), 0.3)


def test_max_seconds_cuts_the_pilot_short():
    calls = []

    def slow(x):
        calls.append(time.sleep(0.002))
        return -0.5 * float(x) ** 2

    with pytest.raises(ValueError, match="`max_seconds` ran out"):
        pm.sample_density(slow, 0.0, step=pm.ParallelTempering(), max_seconds=0.2)
    assert len(calls) < 500


def test_relabellings_are_not_tempered():
    y = np.random.default_rng(0).normal(size=60) + np.repeat([-5, 5], 30)
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", 0, 10, shape=2), 1, observed=y)
    with pytest.warns(pm.ConvergenceWarning):
        trace = pm.sample(initvals=[{"mu": [-5, 5]}, {"mu": [5, -5]}], model=model, random_seed=9)
    assert "ladder" not in trace.children


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_fixes_the_draws_wherever_they_are_made(sampler):
    options = {"model": two_modes(2)[0], "random_seed": 10, "compute_convergence_checks": False}
    alone = sampler(300, cores=1, **options)["x"]
    np.testing.assert_array_equal(alone, sampler(300, cores=3, **options)["x"])
    with ThreadPoolExecutor(2) as executor:
        np.testing.assert_array_equal(alone, sampler(300, executor=executor, **options)["x"])


def test_tempering_resumes_from_a_checkpoint(tmp_path):
    options = {"model": eight_schools()[0], "random_seed": 11, "thin": 2}
    options["compute_convergence_checks"] = False
    tempered(130, checkpoint=tmp_path / "run", **options)
    resumed = tempered(400, checkpoint=tmp_path / "run", **options)
    np.testing.assert_array_equal(resumed["tau"], tempered(400, **options)["tau"])


def test_the_ladder_is_saved_and_plotted(tmp_path):
    for sampler in (tempered, pm.sample_smc):
        trace = sampler(model=coin(360, 500)[0], random_seed=12)
        trace.save(tmp_path / "trace.nc")
        loaded = pm.load(tmp_path / "trace.nc")
        assert pm.evidence(loaded) == pm.evidence(trace)
        line = pm.plot_ladder(loaded)[0].lines[0]
        np.testing.assert_array_equal(line.get_ydata(), trace.ladder["beta"][0, 1:])
        plt.close()


def test_an_exception_in_the_target_reaches_the_user():
    def log_density(x):
        if 2.9 < x < 3.1:
            raise KeyError("mine")
        return -50 * (x - 3) ** 2

    with pytest.raises(KeyError, match="mine"):
        pm.sample_smc(target=log_density, reference=stats.norm(0, 100))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="includes 1"):
        pm.ParallelTempering([0.5, 1])
    with pytest.raises(TypeError, match="'temperatures'"):
        pm.ParallelTempering(temperature=3)
    with pytest.raises(ValueError, match="no other step"):
        pm.sample(step=[pm.ParallelTempering(), pm.NUTS()], model=coin()[0])
    with pytest.raises(TypeError, match="needs a `reference`"):
        pm.sample_ais(target=lambda x: -x * x)
    with pytest.raises(ValueError, match="Did you mean 'p'"):
        pm.sample_smc(var_names=["pp"], model=coin()[0])
