"""The JAX back end, on whatever device JAX has."""

import importlib
import pkgutil

import jax
import numpy as np
import pytest
import scipy.stats
from graph.programs import MIXWELL, random_program
from support import assert_mean, assert_sd

import mixwell as pm
from mixwell.backends.xla import LOWERINGS, STRUCTURAL, Lowered
from mixwell.graph import as_node, evaluate, gradient, placeholder
from mixwell.graph.node import OPS

for module in pkgutil.walk_packages(pm.__path__, "mixwell."):
    if module.name != "mixwell.__main__":
        importlib.import_module(module.name)
# As they are now, before any test has defined one of its own.
OPERATIONS = dict(OPS)


def on_jax(outputs, point):
    lowered = Lowered(outputs, list(point))
    with jax.enable_x64():
        return jax.device_get(jax.jit(lowered)(lowered.data(), *point.values()))


def test_every_operation_has_a_lowering():
    assert OPERATIONS.keys() == LOWERINGS.keys() | STRUCTURAL


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_elementwise_operations_agree_with_numpy():
    values = np.array([-np.inf, -30.5, -2.5, -0.3, 0.0, 1e-9, 0.7, 1.0, 3.0, 26.0, 700.0, np.inf])
    point = {placeholder("a", (12, 1)): values[:, None], placeholder("b", (12,)): values}
    arguments = {1: [*point][1:], 2: [*point], 3: [*point, 2.5]}
    nodes = {
        name: op(*arguments[op.elementwise]).astype(float)
        for name, op in OPERATIONS.items()
        if op.elementwise
    }
    # Only derivatives of digamma use it.
    nodes["zeta"] = OPERATIONS["zeta"](2.0, abs([*point][1]) + 0.1)
    outputs = list(nodes.values())
    for name, got, exact in zip(
        nodes, on_jax(outputs, point), evaluate(outputs, point), strict=True
    ):
        # At infinity, and at a pole, any result that isn't finite rejects the point.
        usable = np.isfinite(exact) & (np.isfinite(values) | (name not in ("zeta", "digamma")))
        np.testing.assert_allclose(got[usable], exact[usable], 1e-12, 1e-300, err_msg=name)
        assert not np.isfinite(got[~np.isfinite(exact)]).any(), name


@pytest.mark.parametrize("seed", range(15))
def test_random_programs_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    point = {placeholder("x", shape): rng.normal(size=shape) for shape in [(), (3,), (9, 3), (9,)]}
    total, last = random_program(seed, MIXWELL, list(point))
    outputs = [as_node(total), last, *gradient(total, list(point))]
    for got, exact in zip(on_jax(outputs, point), evaluate(outputs, point), strict=True):
        np.testing.assert_allclose(got, exact, rtol=1e-9, atol=1e-11)


def test_to_jax_is_the_joint_density():
    y = np.array([0.0, 1.0, 2.5])
    with pm.Model() as model:
        mu, sd = pm.Normal("mu", 1, 2, shape=3), pm.HalfNormal("sd", 3)
        pm.Normal("y", mu, sd, observed=y)
        pm.Potential("untaken", pm.math.where(y > 0, mu * pm.math.log(sd * y), 0))
    logp, point = model.to_jax(), {"mu": np.array([0.1, 0.2, 0.3]), "sd": 0.7}
    value, slopes = jax.jit(jax.value_and_grad(logp))(point)
    exact = scipy.stats.norm.logpdf([point["mu"], y], [[1] * 3, point["mu"]], [[2], [0.7]]).sum()
    exact += scipy.stats.halfnorm.logpdf(0.7, 0, 3) + point["mu"][1:] @ np.log(0.7 * y[1:])
    assert value == pytest.approx(exact, rel=1e-13)
    for name, slope in model.logp_and_grad(point)[1].items():
        np.testing.assert_allclose(slopes[name], slope, rtol=1e-12)
    both = jax.vmap(logp)({"mu": np.stack([point["mu"]] * 2), "sd": np.array([0.7, -1.0])})
    np.testing.assert_allclose(both, [exact, -np.inf])
    with pytest.raises(ValueError, match="'mu' is shaped"):
        logp({"mu": 0.0, "sd": 1.0})
    jax.config.update("jax_enable_x64", False)


def test_a_python_function_is_called_in_float64():
    from mixwell.graph.calls import call

    x = placeholder("x", (2,))
    (got,) = on_jax([call(lambda v: v[0] - v[1], [x])], {x: np.array([1 + 2.0**-40, 1.0])})
    assert got == 2.0**-40


def test_the_posterior_is_right_and_the_trace_the_same():
    with pm.Model(coords={"kind": list("abc")}):
        pm.Poisson("counts", pm.Gamma("rate", 2, 1), observed=np.tile([3, 5], 50))
        shares = pm.Dirichlet("shares", [1.0, 2.0, 5.0], dims="kind")
        pm.Deterministic("most", shares[2] > 0.5)
        pm.Normal("far", 1e9, 1e-2)
        pm.Normal("wide", 0, 1e6)
        trace = pm.sample(chains=8, device="jax", random_seed=1)
        usual = pm.sample(chains=8, random_seed=1)
    assert not jax.config.jax_enable_x64
    for name, law in {
        "rate": scipy.stats.gamma(402, scale=1 / 101),
        "far": scipy.stats.norm(1e9, 1e-2),
        "wide": scipy.stats.norm(0, 1e6),
    }.items():
        assert_mean(trace.posterior[name].values, law.mean())
        assert_sd(trace.posterior[name].values, law.std())
    assert_mean(trace.posterior["shares"].values, np.array([1, 2, 5]) / 8)
    assert_mean(trace.posterior["most"].values, scipy.stats.beta(5, 3).sf(0.5))
    for title, group in usual.children.items():
        layout = [{k: (v.sizes, v.dtype) for k, v in g.items()} for g in (trace[title], group)]
        assert layout[0] == layout[1]


def test_a_checkpoint_extends_a_run_on_a_device(line, tmp_path, assert_same_draws):
    options = {"model": line(), "tune": 60, "thin": 3, "device": "jax", "random_seed": 1}
    options["compute_convergence_checks"] = False
    pm.sample(10, checkpoint=tmp_path, **options)
    assert_same_draws(pm.sample(300, checkpoint=tmp_path, **options), pm.sample(300, **options))


def test_thinning_on_a_device_hides_no_divergence():
    with pm.Model():
        pm.Potential("wall", pm.math.where(pm.Normal("x") > -1.5, 0, -np.inf))
        options = {"tune": 60, "device": "jax", "random_seed": 1}
        options["compute_convergence_checks"] = False
        every, thinned = pm.sample(300, **options), pm.sample(100, thin=3, **options)
    diverging = every.sample_stats["diverging"].values
    assert 0 < diverging.mean() < 0.5
    np.testing.assert_array_equal(
        thinned.sample_stats["diverging"], diverging.reshape(4, 100, 3).any(2)
    )


def test_what_a_device_cannot_do_is_refused(line):
    with pytest.raises(ValueError, match="'k' is discrete"):
        pm.sample(model=line(discrete=True), device="jax")
    with pytest.raises(ValueError, match="no other `step`"):
        pm.sample(model=line(), step=pm.Metropolis(), device="jax")


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_an_error(line):
    with pytest.raises(ValueError, match="no GPU"):
        pm.sample(model=line(), device="gpu")
