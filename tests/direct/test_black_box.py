"""A user's function inside a graph: values, gradients and exceptions, in Python and in Numba."""

import traceback

import numba
import numpy as np
import pytest
from scipy import stats

import mixwell as pm
from mixwell.backends import Function, Port
from mixwell.graph import evaluate_batch, placeholder
from mixwell.model.plain import (
    as_distribution,
    black_box,
    draws_of,
    lacks_gradient,
    log_density_function,
    model_of,
)

DATA = np.linspace(-1.0, 2.0, 50)


def loglike(theta, scale, k, data):
    return -np.sum((data - theta[k] - theta[0] ** 2) ** 2) * scale


def slopes(theta, scale, k, data):
    residuals = data - theta[k] - theta[0] ** 2
    of_theta = np.zeros(3)
    of_theta[k] += 2 * scale * residuals.sum()
    of_theta[0] += 4 * scale * theta[0] * residuals.sum()
    return of_theta, -np.sum(residuals**2)


def both(*args):
    return loglike(*args), slopes(*args)


def model_with(function, grad):
    with pm.Model() as model:
        theta, scale = pm.Normal("theta", 0, 1, shape=3), pm.HalfNormal("scale", 1)
        k = pm.Binomial("k", 2, 0.5)
        pm.Potential("y", black_box(function, theta, scale, k, DATA, grad=grad))
    return model


@pytest.mark.parametrize("form", ["separate", "together", "differences", "numba"])
def test_value_and_gradient_match_the_same_model_written_out(form):
    function, grad = {
        "separate": (loglike, slopes),
        "together": (both, True),
        "differences": (loglike, None),
        "numba": (numba.njit(loglike), numba.njit(slopes)),
    }[form]
    with pm.Model() as plain:
        theta, scale = pm.Normal("theta", 0, 1, shape=3), pm.HalfNormal("scale", 1)
        k = pm.Binomial("k", 2, 0.5)
        pm.Potential("y", -((DATA - theta[k] - theta[0] ** 2) ** 2) * scale)
    model, point = model_with(function, grad), {"theta": [0.3, -1, 2], "scale": 0.7, "k": 1}
    (value, gradient), expected = model.logp_and_grad(point), plain.logp_and_grad(point)
    assert value == pytest.approx(expected[0], rel=1e-12)
    for name in ("theta", "scale"):
        np.testing.assert_allclose(gradient[name], expected[1][name], rtol=1e-7)
    assert model.logp_and_grad(point | {"k": 3})[0] == -np.inf
    assert lacks_gradient(model.freeze()) == (set() if grad else {"theta", "scale", "k"})


def test_numba_is_called_without_python():
    x = placeholder("x", (3,))
    for function, python in ((np.sum, True), (numba.njit(lambda x: x.sum()), False)):
        compiled = Function(Port(reads=[(x, 0)]), Port(writes=[(black_box(function, x), 0)]))
        assert compiled.calls_python == python


@pytest.mark.parametrize("wrap", [lambda f: f, numba.njit])
def test_an_exception_reaches_the_caller(wrap):
    def fragile(x):
        if x[0] > 1:
            raise KeyError("too far")
        return -(x @ x)

    model = model_of(wrap(fragile), (2,))
    assert model.logp_and_grad({"x": [0.5, 1]})[0] == -1.25
    with pytest.raises(KeyError, match="too far") as caught:
        model.logp_and_grad({"x": [2, 1]})
    if wrap is not numba.njit:
        assert traceback.extract_tb(caught.tb)[-1].name == "fragile"


@pytest.mark.parametrize("wrap", [lambda f: f, numba.njit])
def test_a_gradient_of_the_wrong_length_is_refused(wrap):
    model = model_of(wrap(lambda x: -x.sum()), (3,), grad=wrap(lambda x: np.ones(4)))
    with pytest.raises(ValueError, match=r"shaped \(3,\), but gave shape \(4,\)"):
        model.logp_and_grad({"x": 0.0})


def test_an_array_result_inside_a_scan():
    with pm.Model() as model:
        a = pm.Normal("a", 0, 1, shape=2)
        path = pm.scan(lambda c, x: black_box(np.sin, c + x, shape=2), a, np.arange(3.0))
        pm.Potential("end", path[-1, 0])
    value, gradient = model.logp_and_grad({"a": [0.2, 0.4]})
    first = np.sin(0.2)
    second = np.sin(first + 1)
    assert value == pytest.approx(np.sin(second + 2) + stats.norm.logpdf([0.2, 0.4]).sum())
    chain = np.cos(0.2) * np.cos(first + 1) * np.cos(second + 2)
    np.testing.assert_allclose(gradient["a"], [chain - 0.2, -0.4], rtol=1e-7)
    assert lacks_gradient(model.freeze()) == {"a"}


@pytest.mark.parametrize(
    "function, most_calls",
    [
        (lambda x: -np.sum(x**2, axis=-1), 20),
        (lambda x: -np.sum(x**2), 1020),
        (lambda x: -(x[0] ** 2) - x[1] ** 2, 1020),
    ],
)
def test_batches_use_one_call_only_where_that_is_right(function, most_calls):
    calls, x = [], placeholder("x", (2,))
    points = np.random.default_rng(0).normal(size=(1000, 2))
    node = black_box(lambda x: calls.append(1) or function(x), x)
    np.testing.assert_allclose(evaluate_batch([node], {x: points}, 1000)[0], -(points**2).sum(1))
    assert len(calls) <= most_calls


@pytest.mark.parametrize(
    "frozen",
    [
        stats.norm([0, 1], 2),
        stats.uniform(1, 3),
        stats.gamma(3, 1, 2),
        stats.laplace([0, 1, 2]),
        stats.poisson(4),
        stats.multivariate_normal([0, 1], [[2, 1], [1, 2]]),
        stats.multivariate_t([0, 1], [[2, 1], [1, 2]], df=5),
        stats.matrix_normal(np.zeros((2, 3))),
    ],
)
def test_scipy_distributions_keep_their_densities(frozen):
    distribution = as_distribution(frozen)
    points = draws_of(distribution, np.random.default_rng(0), 50)
    expected = (frozen.logpmf if distribution.is_discrete else frozen.logpdf)(points)
    expected = expected.reshape(50, -1).sum(1)
    np.testing.assert_allclose(log_density_function(frozen, points.shape[1:])(points), expected)
    value, _ = model_of(frozen).logp_and_grad({"x": points[0]})
    assert value == pytest.approx(expected[0])
