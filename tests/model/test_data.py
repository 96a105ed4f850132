"""Every container of data, missing values, and the mistakes that data invites."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats

import mixwell as pm

CONTAINERS = {
    "list": list,
    "strided": lambda x: np.repeat(x[::-1], 2)[::-2],
    "big-endian": lambda x: np.array(x, ">f8"),
    "objects": lambda x: np.array(x, object),
    "decimals": lambda x: [Decimal(n) for n in x],
    "masked": np.ma.array,
    "series": pd.Series,
    "xarray": xr.DataArray,
    "polars": pl.Series,
    **{t: lambda x, t=t: np.array(x, t) for t in ("uint8", "int16", "float16", "float32")},
    **{t: lambda x, t=t: pd.Series(x, dtype=t) for t in ("Int64", "UInt8", "Float32", "category")},
}
BOOLEANS = [
    lambda x: np.array(x, bool),
    lambda x: pd.Series(x, dtype="boolean"),
    lambda x: pd.Series([bool(n) for n in x], dtype=object),
    lambda x: pl.Series(x).cast(pl.Boolean),
]


@pytest.mark.parametrize("replaceable", [False, True])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_density(container, replaceable):
    x, g, y = [1, 2, 200], [1, 0, 1], [3, 0, 250]
    given = dict(zip("xgy", map(CONTAINERS[container], (x, g, y)), strict=True))
    with pm.Model() as model:
        if replaceable:
            given = {name: pm.Data(name, value) for name, value in given.items()}
        rate = pm.Flat("a", shape=2)[given["g"]] + pm.Flat("b") * given["x"]
        pm.Poisson("counts", rate, observed=given["y"])
    exact = stats.poisson.logpmf(y, np.array([1, 2])[g] + 1.5 * np.array(x)).sum()
    assert model.logp_and_grad({"a": [1, 2], "b": 1.5})[0] == pytest.approx(exact)


@pytest.mark.parametrize("container", BOOLEANS)
def test_booleans_are_data_and_masks(container):
    with pm.Model() as model:
        p = pm.Flat("p", shape=3)
        pm.Bernoulli("y", p, observed=container([1, 0, 1]))
        pm.Potential("chosen", p[container([0, 1, 1])])
    assert model.logp_and_grad({"p": [0.2, 0.3, 0.4]})[0] == pytest.approx(np.log(0.056) + 0.7)


@pytest.mark.parametrize("container", ["list", "strided", "series", "Int64", "category"])
def test_a_container_may_come_first_in_arithmetic(container):
    with pm.Model():
        b = pm.Flat("b")
    np.testing.assert_allclose((CONTAINERS[container]([1, 2]) * b).eval({b: 3.0}), [3, 6])


@pytest.mark.parametrize("container", ["xarray", "polars", "masked"])
def test_a_container_that_cannot_come_first_gets_advice(container):
    with pytest.raises((TypeError, AttributeError), match="as_tensor"), pm.Model():
        CONTAINERS[container]([1, 2]) * pm.Flat("b")


def test_tables_are_matrices():
    table = {"a": [1.0, 2.0], "b": [True, False]}
    for X in (pd.DataFrame(table), pl.DataFrame(table), np.asfortranarray([[1, 1], [2, 0]])):
        np.testing.assert_allclose(pm.math.dot(X, [1.0, 10.0]).eval(), [11, 2])


def test_an_xarray_is_matched_to_dims_by_name():
    y = xr.DataArray([[1.0, 2.0], [3.0, 4.0]], dims=("b", "a"))
    with pm.Model() as model:
        pm.Normal("y", observed=y, dims=("a", "b"))
        x = pm.Data("x", y, dims=("a", "b"))
        np.testing.assert_array_equal(x.eval(), y.values.T)
        pm.set_data({"x": 2 * y})
        np.testing.assert_array_equal(x.eval(), 2 * y.values.T)
    np.testing.assert_array_equal(model.freeze().observed["y"].value, y.values.T)


@pytest.mark.parametrize(
    "make",
    [
        lambda: [1.0, np.nan, 3.0],
        lambda: [1, None, 3],
        lambda: [1, pd.NA, 3],
        lambda: pd.Series([1, None, 3], dtype="Int64"),
        lambda: pd.Series([1, None, 3], dtype="category"),
        lambda: pl.Series([1, None, 3]),
        lambda: np.ma.masked_equal([1, -99, 3], -99),
        lambda: pm.Data("data", [1.0, np.nan, 3.0]),
    ],
)
def test_every_kind_of_missing_value_is_an_unknown(make):
    with pm.Model() as model:
        pm.Poisson("y", pm.Flat("rate"), observed=make())
    logp, _ = model.logp_and_grad({"rate": 2.0, "y_unobserved": [5]})
    assert logp == pytest.approx(stats.poisson.logpmf([1, 5, 3], 2).sum())


def test_a_missing_predictor_is_imputed_from_its_outcome():
    with pm.Model(coords={"row": ["a", "b"]}):
        x = pm.Normal("x", 0, 1, observed=[0.5, None], dims="row")
        pm.Normal("y", x, 1, observed=[0.0, 2.0])
        trace = pm.sample(random_seed=0)
    assert (trace["x"][:, 0] == 0.5).all()
    row = pm.summary(trace, "x").loc["x[b]"]
    assert abs(row["mean"] - 1) < 5 * row["mcse_mean"]
    assert abs(row["sd"] - 0.5**0.5) < 5 * row["mcse_sd"]


def test_a_missing_element_of_a_vector_has_its_conditional_law():
    with pm.Model():
        pm.MvNormal("y", [0, 0], [[1, 0.6], [0.6, 1]], observed=[[2.0, np.nan], [0.0, 1.0]])
        row = pm.summary(pm.sample(random_seed=0)).loc["y[0, 1]"]
        assert pm.sample_prior_predictive(10)["y"].shape == (10, 2, 2)
    assert abs(row["mean"] - 1.2) < 5 * row["mcse_mean"]
    assert abs(row["sd"] - 0.8) < 5 * row["mcse_sd"]


def test_missing_values_that_move_are_refused():
    with pm.Model() as model:
        pm.Normal("y", observed=pm.Data("data", [1.0, np.nan]))
        pm.set_data({"data": [1.0, 2.0]})
    with pytest.raises(ValueError, match=r"'y'.*moved"):
        model.freeze()


def test_a_missing_value_in_a_predictor_is_refused_unless_the_model_steps_around_it():
    x = np.array([1.0, 2.0, np.nan])
    with pm.Model() as model:
        b = pm.Normal("b")
        with pytest.raises(ValueError, match=r"'y'.*missing value.*position 2"):
            pm.Normal("y", b * x, 1, observed=[1, 2, 3])
        pm.Normal("y", pm.math.where(np.isnan(x), b, b * x), 1, observed=[1, 2, 3])
        assert np.isfinite(model.logp_and_grad({"b": 1.0})[0])
        pm.Normal("z", b * pm.Data("x", x), 1, observed=[1, 2, 3])
        with pytest.raises(ValueError, match=r"'z'.*missing value.*position 2"):
            pm.sample()


@pytest.mark.parametrize("replaceable", [False, True])
def test_series_in_different_orders_are_refused(replaceable):
    x = pd.Series([1.0, 2.0, 3.0], list("abc"))
    y = pd.Series([5.0, 6.0, 4.0], list("bca"))

    def build(y):
        with pm.Model() as model:
            predictor = pm.Data("x", x) if replaceable else x
            pm.Normal("y", predictor * pm.Normal("b"), 1, observed=y)
        return model.freeze()

    with pytest.raises(ValueError, match=r"'y'.*another order"):
        build(y)
    for fine in (y.reindex(x.index), y.to_numpy(), y.reset_index(drop=True)):
        build(fine)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: pm.Normal("y", pm.Flat("m", shape=3), observed=np.ones((3, 1))),
            r"\(3, 1\).*\(3,\)",
        ),
        (lambda: pm.Normal("y", shape=3, observed=np.ones(4)), r"\(3,\).*\(4,\)"),
        (lambda: pm.Normal("y", 0, 1, obsreved=[1]), "'observed'"),
        (lambda: pm.Poisson("y", 1, observed=[2.0, 2.7]), "2.7 at position 1"),
        (lambda: pm.Poisson("y", 1, observed=[None, 2, -1]), "-1 at position 2"),
        (lambda: pm.Poisson("y", 1, observed=pm.Data("d", [2, -1])), "-1 at position 1"),
        (lambda: pm.Normal("y", observed=[1, np.inf]), "inf at position 1"),
        (lambda: pm.Normal("y", observed=pd.Series(["u", "v"], dtype="category")), "cat.codes"),
        (lambda: pm.Normal("a", shape=2)[np.array([1, 2])], "position 1.*count from 0"),
        (lambda: pm.Normal("a", shape=2)[np.array([0, -1])], "missing category"),
        (lambda: bool(pm.Normal("a") > 0), "pm.math.where"),
        (lambda: pm.Normal("a", dims="gruop"), "Did you mean 'group'"),
        (lambda: pm.Normal("y", observed=[1, 2, 3], dims="group"), r"\(3,\).*\(2,\)"),
        (lambda: pm.Normal("a", dims=("group", "group")), "repeat"),
    ],
)
def test_mistakes_are_named(build, message):
    with pm.Model(coords={"group": [0, 1]}), pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize("replaceable", [False, True])
@pytest.mark.parametrize("rows", [0, 3])
def test_a_group_without_rows_keeps_its_prior(rows, replaceable):
    g, y = np.zeros(rows, int), np.ones(rows)
    with pm.Model():
        if replaceable:
            g, y = pm.Data("g", g), pm.Data("data", y)
        pm.Normal("y", pm.Normal("a", 3, 2, shape=2)[g], 1, observed=y)
        trace = pm.sample(random_seed=0)
        assert pm.sample_posterior_predictive(trace, var_names="y")["y"].shape == (4000, rows)
    row = pm.summary(trace).loc["a[1]"]
    assert abs(row["mean"] - 3) < 5 * row["mcse_mean"] and abs(row["sd"] - 2) < 5 * row["mcse_sd"]


def test_variables_follow_a_dimension_that_data_resizes():
    with pm.Model(coords={"row": ["a", "b"]}) as model:
        pm.Data("x", [1.0, 2.0], dims="row")
        pm.Data("w", [1.0, 2.0], dims="row")
        pm.Normal("z", dims="row")
        pm.Normal("free", shape=(2, 4), dims=(None, "new"))
        with pytest.raises(ValueError, match="'w' has length 1 along 'row'"):
            pm.set_data({"x": [1, 2, 3], "w": [1]})
        assert model["x"].get_value().shape == (2,)
        pm.set_data({"w": [1, 2, 3]}, coords={"row": list("uvw")})
        prior = pm.sample_prior_predictive(5).prior
    assert list(prior["z"]["row"].values) == list("uvw")
    assert prior["free"].dims[2:] == ("free_dim_0", "new")


def test_a_shared_variable_changes_the_density():
    x = pm.shared(np.array([1.0]))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("m"), observed=x)
    for values in ([1.0], [2.0, 3.0]):
        x.set_value(values)
        assert model.logp_and_grad({"m": 0})[0] == pytest.approx(stats.norm.logpdf(values).sum())
