import time

import numpy as np
import pytest
from support import assert_mean, assert_sd

import mixwell as pm
from mixwell.sampling import collect, store

UNCHECKED = {"random_seed": 1, "compute_convergence_checks": False}


@pytest.mark.parametrize("wanted", [500, 9000])
def test_until_ess_is_reached_without_going_far_past(line, wanted):
    table = pm.summary(pm.sample(model=line(), until_ess=wanted, random_seed=1))
    assert wanted <= table[["ess_bulk", "ess_tail"]].min(axis=None) < 10 * wanted
    assert table.r_hat.max() < 1.01


def test_until_ess_gives_the_draws_of_a_fixed_run_whatever_the_cores(line, assert_same_draws):
    model = line(discrete=True)
    trace = pm.sample(model=model, until_ess=3000, cores=1, random_seed=1)
    assert_same_draws(pm.sample(model=model, until_ess=3000, cores=3, random_seed=1), trace)
    assert_same_draws(pm.sample(trace.posterior.sizes["draw"], model=model, random_seed=1), trace)


def test_constants_do_not_hold_a_run_up():
    with pm.Model():
        x = pm.Normal("x", shape=20)
        pm.Deterministic("padded", pm.math.concatenate([[0.0], x]))
        pm.Deterministic("never", x[0] > 100)
        trace = pm.sample(until_ess=1000, random_seed=1)
    assert trace.posterior.attrs["stopped_by"] == "until_ess"


def test_a_stuck_variable_is_not_taken_for_a_constant():
    with pm.Model(), pytest.warns(pm.ConvergenceWarning) as caught:
        pm.Normal("x")
        stuck = pm.Metropolis(pm.Normal("stuck"), proposal=lambda rng, x: (x, 0.0))
        starts = [{"stuck": 0.5}] * 4
        trace = pm.sample(step=stuck, until_ess=100, max_draws=500, initvals=starts, random_seed=1)
    assert trace.posterior.sizes["draw"] == 500
    assert "max_draws" in str(caught[0].message) and "'stuck'" in str(caught[0].message)


def slow_pair():
    """`k` and `x` can each move only by about 3, and the law of `k` is Poisson(400)."""
    with pm.Model() as model:
        pm.Normal("x", pm.Poisson("k", 400), 3)
    return model


def test_slow_chains_are_run_on_and_thinned(tmp_path, assert_same_draws):
    options = {"model": slow_pair(), "random_seed": 1}
    trace = pm.sample(**options)
    thin = trace.posterior.attrs["thin"]
    assert thin > 5 and trace.posterior.sizes["draw"] == 1000
    assert_mean(trace.posterior["k"], 400)
    assert_sd(trace.posterior["k"], 20)
    assert trace.posterior.equals(pm.sample(thin=thin, **options).posterior)
    for _ in range(2):
        assert_same_draws(pm.sample(checkpoint=tmp_path, cores=1, **options), trace)


@pytest.mark.parametrize("options", [{"step": pm.NUTS()}, {"draws": 200}])
def test_but_not_under_chosen_kernels_or_for_few_draws(options):
    with pytest.warns(pm.ConvergenceWarning):
        trace = pm.sample(model=slow_pair(), random_seed=1, **options)
    assert trace.posterior.attrs["thin"] == 1


def test_max_seconds_keeps_every_chain_and_the_first_draws(line, assert_same_draws):
    model = line()
    pm.sample(model=model, **UNCHECKED)
    trace = pm.sample(10**12, model=model, max_seconds=1.0, cores=1, thin=20, **UNCHECKED)
    assert trace.posterior.attrs["stopped_by"] == "max_seconds"
    assert_same_draws(trace.isel(draw=slice(5)), pm.sample(5, model=model, thin=20, **UNCHECKED))


def test_max_seconds_within_warm_up_is_an_error(line):
    with pytest.raises(pm.SamplingError, match="during warm-up"):
        pm.sample(model=line(), step=pm.Metropolis(), tune=10**12, max_seconds=0.1)


def test_thinning_keeps_the_same_transitions_however_slices_fall(line):
    model = line(discrete=True)
    every, thinned = (pm.sample(6000 // n, thin=n, model=model, **UNCHECKED) for n in (1, 1000))
    np.testing.assert_array_equal(thinned.posterior["s"], every.posterior["s"][:, 999::1000])


def test_a_trace_that_cannot_fit_is_refused(line):
    with pytest.raises(MemoryError, match="checkpoint="):
        pm.sample(10**12, model=line())


def test_a_run_that_outgrows_memory_returns_what_it_has(line, monkeypatch):
    monkeypatch.setattr(store, "_SURELY_FITS", 0)
    monkeypatch.setattr(store, "available_memory", lambda: 2_000_000)
    with pytest.warns(pm.ConvergenceWarning, match="limit: memory"):
        trace = pm.sample(model=line(), until_ess=1e9, random_seed=1)
    assert trace.posterior.sizes["draw"] >= 1000


@pytest.mark.parametrize("saved", [False, True])
def test_ctrl_c_returns_the_draws_so_far(
    saved, press_ctrl_c, tmp_path, monkeypatch, assert_same_draws
):
    monkeypatch.setattr(collect, "BLOCK_BYTES", 0)
    calls = [0]

    def proposal(rng, x):
        calls[0] += 1
        if calls[0] == 500:
            press_ctrl_c()
        time.sleep(1e-4 * (calls[0] < 1000))
        return x + rng.normal(), 0.0

    with pm.Model():
        options = {"step": pm.Metropolis(pm.Normal("x"), proposal), "tune": 0, "chains": 2}
        options |= UNCHECKED
        path = tmp_path if saved else None
        with pytest.warns(UserWarning, match="Interrupted"):
            trace = pm.sample(10**5, checkpoint=path, **options)
        count = trace.posterior.sizes["draw"]
        whole = pm.sample(count + 500, **options)
        assert_same_draws(trace, whole.isel(draw=slice(count)))
        assert_same_draws(pm.sample(count + 500, checkpoint=path, **options), whole)


@pytest.mark.parametrize(
    "options",
    [
        {"until_ess": 0},
        {"until_ess": "many"},
        {"until_ess": np.nan},
        {"max_seconds": -1},
        {"max_draws": 10},
        {"device": "tpu"},
        {"executor": 4},
        {"checkpoint": True},
    ],
)
def test_bad_options_are_named(line, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        pm.sample(model=line(), **options)


def test_a_tempering_that_is_cut_off_leaves_the_run_before_it(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("mixwell.tempering.job.TemperedJob.pilot", interrupted)
    with pm.Model(), pytest.warns(UserWarning, match="before parallel tempering"):
        pm.Normal("y", abs(pm.Normal("m", 0, 10)), observed=20.0)
        trace = pm.sample(initvals=[{"m": -20}, {"m": 20}], random_seed=1)
    assert trace["m"].shape == (4000,) and trace.posterior.attrs["stopped_by"] == "interrupt"


def test_the_depth_given_to_sample_reaches_a_chosen_nuts(line):
    trace = pm.sample(50, pm.NUTS(), max_treedepth=1, model=line(), **UNCHECKED)
    assert trace.sample_stats["tree_depth"].max() == 1
