"""`pm.sample_density`, black boxes in models, and the gradient-free kernel."""

import traceback

import numba
import numpy as np
import pytest
from scipy import stats
from support import assert_mean, assert_sd, invariance_p_value

import mixwell as pm
from mixwell.sampling.plan import Plan

COV = np.array([[1.0, 1.9], [1.9, 4.0]])
MEAN, PRECISION = np.array([1.0, -1.0]), np.linalg.inv(COV)


def logp(x):
    return -0.5 * ((x - MEAN) * (PRECISION * (x - MEAN)).sum(1)).sum()


def grad(x):
    return -(PRECISION * (x - MEAN)).sum(1)


def many_only(x):
    return -0.5 * np.einsum("ni,ij,nj->n", x - MEAN, PRECISION, x - MEAN)


@pytest.mark.parametrize(
    "target, options, kernel_statistic",
    [
        (logp, {}, "n_steps"),
        (logp, {"grad": grad}, "tree_depth"),
        (lambda x: (logp(x), grad(x)), {"grad": True}, "tree_depth"),
        (many_only, {}, "n_steps"),
        (many_only, {"vectorized": True}, "n_steps"),
        (numba.njit(logp), {"grad": numba.njit(grad)}, "tree_depth"),
        (stats.multivariate_normal(MEAN, COV), {}, "tree_depth"),
    ],
)
def test_every_form_of_target_has_the_right_moments(target, options, kernel_statistic):
    trace = pm.sample_density(target, [0, 0], 2000, random_seed=1, **options)
    assert list(trace.posterior) == ["x"] and trace["x"].shape == (8000, 2)
    assert kernel_statistic in trace.sample_stats
    assert ("tree_depth" in trace.sample_stats) == (kernel_statistic == "tree_depth")
    assert_mean(trace.posterior["x"], MEAN)
    assert_sd(trace.posterior["x"], [1, 2])


def test_a_skewed_target_with_a_boundary_and_a_scalar_start():
    trace = pm.sample_density(lambda x: 2 * np.log(x) - x, 0.5, 4000, random_seed=2)
    assert trace["x"].shape == (16000,)
    assert_mean(trace.posterior["x"], 3)
    assert_sd(trace.posterior["x"], 3**0.5)


def test_scales_far_apart_and_a_distant_start():
    scales, centre = np.array([1e-8, 1.0, 1e8]), np.array([3e-8, 1e6, 0.0])
    trace = pm.sample_density(
        lambda x: -0.5 * np.sum(((x - centre) / scales) ** 2), np.zeros(3), random_seed=3
    )
    assert_mean(trace.posterior["x"], centre)
    assert_sd(trace.posterior["x"], scales)


def rosenbrock(x):
    return -(100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2) / 20


def funnel(x):
    return -(x[0] ** 2) / 18 - 0.5 * (x[1:] @ x[1:]) * np.exp(-x[0]) - 0.5 * (len(x) - 1) * x[0]


@pytest.mark.parametrize("target, size, mean, sd", [(rosenbrock, 2, 1, 10**0.5), (funnel, 6, 0, 3)])
def test_a_curved_ridge_and_a_funnel_without_a_gradient(target, size, mean, sd):
    first = pm.sample_density(target, np.zeros(size), random_seed=7).posterior["x"][..., 0]
    assert_mean(first, mean)
    assert_sd(first, sd)


@pytest.mark.parametrize("pull", [0.3, 0.8])
def test_the_gradient_free_kernel_is_invariant_under_bends_that_fit_badly(pull):
    with pm.Model() as model:
        pm.Normal("x", shape=3)

    def bend(chain):
        (state,) = chain.kernels
        state.allocate("bends", 12)[:] = [2, 0, 0.3, 1.2, 1, -0.2, 0.9, 0.1, 0.4, pull, 0.6, 0.7]
        state.bend_count = 1

    plan = Plan(model.freeze(), [pm.GradientFree()])
    exact = lambda rng: {"x": rng.normal(size=(6000, 3))}  # noqa: E731
    assert invariance_p_value(plan, exact, prepare=bend) > 1e-4


@pytest.mark.parametrize("beta", [1.0, 0.3])
def test_the_gradient_free_kernel_is_invariant(beta):
    with pm.Model() as model:
        rate = pm.Gamma("rate", 0.7, 1.0)
        pm.StudentT("t", nu=3, mu=rate, sigma=1.0, shape=2)
        pm.Poisson("y", rate, observed=2)

    def exact(rng):
        rate = rng.gamma(0.7 + 2 * beta, 1 / (1 + beta), 6000)
        return {"rate": rate, "t": rate[:, None] + rng.standard_t(3, (6000, 2))}

    plan = Plan(model.freeze(), [pm.GradientFree()], tempered=True)
    assert invariance_p_value(plan, exact, beta=beta) > 1e-4


def test_a_black_box_likelihood_gives_the_conjugate_posterior():
    counts = np.array([3, 5, 4, 6])
    with pm.Model():
        rate, other = pm.Gamma("rate", 2, 1), pm.Normal("other", 1, 2)
        pm.Potential("y", pm.black_box(lambda r, y: y.sum() * np.log(r) - len(y) * r, rate, counts))
        trace = pm.sample(2000, random_seed=4)
        mode = pm.find_MAP()
    assert_mean(trace.posterior["rate"], 4.0)
    assert_sd(trace.posterior["rate"], 20**0.5 / 5)
    assert_sd(trace.posterior[other.name], 2)
    assert mode["rate"] == pytest.approx(19 / 5, rel=1e-5)


@pytest.mark.parametrize("calls_before", [0, 300, 5000])
def test_an_exception_arrives_with_its_own_traceback(calls_before):
    calls = []

    def tired(x):
        calls.append(x)
        if len(calls) > calls_before:
            raise ValueError("enough")
        return -0.5 * np.sum(x**2, axis=-1)

    with pytest.raises(ValueError, match=r"^enough$") as caught:
        pm.sample_density(tired, np.zeros(2), random_seed=5)
    assert traceback.extract_tb(caught.tb)[-1].name == "tired"
    assert len(calls) <= calls_before + 2


def test_a_seed_fixes_the_draws_and_the_function_may_spoil_its_argument():
    def spoiling(x):
        value, x[:] = logp(x), np.nan
        return value

    first, second = (pm.sample_density(f, [0, 0], random_seed=6)["x"] for f in (logp, spoiling))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    "target, initial, options, message",
    [
        (lambda x: -(x**2), [0, 0], {}, "must return one number"),
        (lambda x: None, [0, 0], {}, "must return real numbers"),
        (lambda x: -np.inf, [0, 0], {}, "starting point"),
        (logp, [0, np.nan], {}, "initial"),
        (logp, [0, 0], {"gard": grad}, "Did you mean 'grad'"),
        (logp, [0, 0], {"grad": lambda x: -grad(x)}, "not the gradient of logp"),
        (3.0, [0, 0], {}, "must be a frozen SciPy distribution"),
        (stats.norm().pdf, 0.0, {}, "logpdf"),
        (stats.norm, 0.0, {}, "needs its parameters"),
    ],
)
def test_bad_input_is_named(target, initial, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pm.sample_density(target, initial, **options)
