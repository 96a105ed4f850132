import numpy as np
import pytest
from support import assert_mean

import mixwell as pm


def test_the_mode_is_in_the_variables_own_units_without_a_jacobian():
    with pm.Model():
        rate = pm.Gamma("rate", 3, 2)
        pm.Dirichlet("shares", [2.0, 3.0, 5.0])
        pm.Normal("effect", 1, 2)
        pm.Deterministic("wait", 1 / rate)
        pm.Poisson("y", rate, observed=[4, 6])
        mode = pm.find_MAP()
    assert mode["rate"] == pytest.approx(3, rel=1e-7) and mode["wait"] == pytest.approx(1 / 3)
    np.testing.assert_allclose(mode["shares"], np.array([1, 2, 4]) / 7, rtol=1e-6)


def test_a_curved_valley():
    with pm.Model():
        x = pm.Flat("x", shape=20)
        pm.Potential("rosenbrock", -(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))
        np.testing.assert_allclose(pm.find_MAP()["x"], 1, atol=1e-6)


def test_start_chooses_the_mode():
    with pm.Model():
        pm.NormalMixture("x", [0.3, 0.7], [-5, 5], 1)
        assert pm.find_MAP({"x": -4})["x"] == pytest.approx(-5)
        assert pm.find_MAP()["x"] == pytest.approx(5)


def test_a_mode_on_the_boundary_can_start_a_chain():
    with pm.Model():
        pm.Binomial("y", 10, pm.Uniform("p"), observed=10)
        mode = pm.find_MAP()
        assert mode["p"] == pytest.approx(1, abs=1e-9)
        assert_mean(pm.sample(start=mode, random_seed=1).posterior["p"], 11 / 12)


def test_a_density_without_a_maximum_is_reported():
    with pm.Model(), pytest.warns(pm.ConvergenceWarning, match="no maximum.*'spread'"):
        effects = pm.Normal("effects", 0, pm.HalfNormal("spread"), shape=8)
        pm.Normal("y", effects, 10, observed=np.arange(8))
        pm.find_MAP()


def test_discrete_unknowns_are_included():
    with pm.Model():
        which = pm.Categorical("which", [0.2, 0.5, 0.3])
        pm.Normal("y", pm.Normal("x", pm.math.constant([-4.0, 0, 4])[which], 1), 1, observed=5.0)
        mode = pm.find_MAP()
        with pytest.raises(pm.ModelError, match="'which' is discrete"):
            pm.find_MAP({"x": 0})
    assert mode["which"] == 2 and mode["x"] == pytest.approx(4.5, abs=1e-5)


def test_replicates_in_a_bugs_model_leave_the_mode_alone():
    text = """model { tau ~ dgamma(2, 1)
        for (i in 1:2) { y[i] ~ dnorm(0, tau); again[i] ~ dnorm(0, tau) } }"""
    mode = pm.find_MAP(model=pm.from_bugs(text, {"y": [1.0, -1.0]}))
    assert mode["tau"] == pytest.approx(1.0)
