import numpy as np
import pytest

import mixwell as pm
from mixwell.api.pymc_names import _LACKING, lacking


@pytest.mark.parametrize(("origin", "scale"), [(0, 1), (1e9, 1), (0, 1e-9), (0, 1e9)])
def test_the_hessian_of_a_normal_sample_at_any_scale(origin, scale):
    y = origin + scale * np.random.default_rng(0).normal(size=50)
    with pm.Model():
        mu, sigma = pm.Flat("mu"), pm.HalfFlat("sigma")
        pm.Normal("y", mu, sigma, observed=y)
        m, s = origin + 0.3 * scale, 1.2 * scale
        found = pm.find_hessian({"mu": m, "sigma": s})
        assert pm.find_hessian({"mu": m, "sigma": s}, [sigma]).item() == pytest.approx(found[1, 1])
    cross = 2 * (y - m).sum() / s**3
    exact = [[50 / s**2, cross], [cross, 3 * ((y - m) ** 2).sum() / s**4 - 50 / s**2]]
    np.testing.assert_allclose(found, exact, rtol=1e-7)


def test_the_hessian_near_and_on_the_edge_of_the_support():
    with pm.Model():
        pm.Binomial("k", 9, pm.Uniform("p"), observed=6)
        for p in (2 / 3, 1 - 1e-9):
            assert pm.find_hessian({"p": p}).item() == pytest.approx(
                6 / p**2 + 3 / (1 - p) ** 2, 1e-6
            )
    with pm.Model(), pytest.raises(ValueError, match=r"'s'.*edge"):
        pm.HalfNormal("s")
        pm.find_hessian({"s": 0.0})


def small_model():
    with pm.Model(coords={"row": range(3)}) as model:
        x = pm.Data("x", [1.0, 2.0, 3.0], dims="row")
        mu = pm.Deterministic("mu", pm.Normal("<b>", 0, 10) * x, dims="row")
        pm.Normal("y", mu, pm.HalfNormal("s:1"), observed=[1, 2, 3], dims="row")
    return model


def test_a_model_describes_itself():
    model = small_model()
    assert [" ".join(line.split()) for line in repr(model).splitlines()] == [
        "x = Data row (3)",
        "<b> ~ Normal(mu=0, sigma=10)",
        "mu = f(<b>, x) row (3)",
        "s:1 ~ HalfNormal(sigma=1)",
        "y ~ Normal(mu=mu, sigma=s:1) observed, row (3)",
    ]
    assert "&lt;b&gt;" in model._repr_html_() and "<b>" not in model._repr_html_()


def test_the_diagram_has_an_arrow_from_each_parent():
    source = pm.model_to_graphviz(small_model()).source
    arrows = {line.strip() for line in source.splitlines() if "->" in line}
    assert arrows == {"n0 -> n2", "n1 -> n2", "n2 -> n4", "n3 -> n4"}
    assert "HalfNormal" not in pm.model_to_graphviz(small_model(), var_names=["mu"]).source


def test_a_name_of_pymc_that_is_lacking_is_told_from_a_typo():
    assert "PyMC's 'ADVI' is not in mixwell" in lacking("ADVI")
    assert lacking("Nromal") is None


def test_no_name_that_is_said_to_be_lacking_exists():
    assert [
        name for names in _LACKING.values() for name in names.split() if hasattr(pm, name)
    ] == []
