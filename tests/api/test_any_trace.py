"""What follows sampling works from a trace of any origin, or says why not."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import mixwell as pm

SITES = ["north", "east", "south"]
ROWS = pd.DataFrame({"site": SITES * 4, "y": np.tile([-10.0, 0.0, 10.0], 4) + np.arange(12) / 10})


def sites_model(rows=ROWS, sites=SITES):
    with pm.Model(coords={"site": sites}) as model:
        site = pm.Data("index", pd.Index(sites).get_indexer(rows["site"]))
        a = pm.Normal("a", pm.Normal("centre", 0, 5), 8, dims="site")
        pm.Normal("y", pm.Deterministic("mu", a[site]), 1, observed=rows["y"].to_numpy())
    return model


@pytest.fixture(scope="module")
def fit():
    return pm.sample(500, model=sites_model(), random_seed=0)


def is_standard(z):
    return stats.kstest(np.ravel(z), stats.norm.cdf).pvalue > 1e-5


def reloaded(trace, folder):
    trace.save(folder / "fit.nc")
    return pm.load(folder / "fit.nc")


def stacked(trace):
    return trace.posterior.to_dataset().stack(sample=("chain", "draw"))


def foreign(trace):
    """The groups alone, as another library writes them."""
    return {title: x.to_dataset().drop_attrs() for title, x in trace.children.items()}


ORIGINS = {
    "file": reloaded,
    "thinned": lambda trace, _: trace.sel(draw=slice(100, None, 3)),
    "one chain": lambda trace, _: trace.sel(chain=2),
    "two chains": lambda trace, _: trace.sel(chain=[3, 1]),
    "group": lambda trace, _: trace.posterior,
    "transposed": lambda trace, _: trace.posterior.to_dataset().transpose(..., "draw", "chain"),
    "stacked": lambda trace, _: stacked(trace),
    "sorted labels": lambda trace, _: trace.posterior.to_dataset().sortby("site"),
    "plain tree": lambda trace, _: xr.DataTree.from_dict(foreign(trace)),
    "mapping of groups": lambda trace, _: foreign(trace),
    "var_names": lambda *_: pm.sample(500, var_names=["a"], model=sites_model(), random_seed=0),
    "checkpoint": lambda _, folder: pm.sample(
        500, checkpoint=folder / "run", model=sites_model(), random_seed=0
    ),
    "tempering": lambda *_: pm.sample(
        1000, pm.ParallelTempering(), model=sites_model(), random_seed=0
    ),
    "smc": lambda *_: pm.sample_smc(500, model=sites_model(), random_seed=0),
    "ais": lambda *_: pm.sample_ais(500, model=sites_model(), random_seed=0),
    "jump": lambda *_: pm.sample_rj(
        {"one": sites_model(), "two": sites_model()}, 1000, random_seed=0
    ).traces["one"],
}


@pytest.mark.parametrize("origin", ORIGINS)
def test_the_whole_workflow(origin, fit, tmp_path):
    trace = ORIGINS[origin](fit, tmp_path)
    # The model is built again, and numbers its sites in another order.
    with sites_model(sites=SITES[::-1]):
        mu = pm.compute_deterministics(trace)["mu"].values
        made = pm.sample_posterior_predictive(trace, random_seed=0).posterior_predictive["y"]
        terms = pm.compute_log_likelihood(trace, extend_inferencedata=False)["y"]
    means = pm.summary(trace, "a")["mean"][[f"a[{site}]" for site in ROWS["site"]]]
    np.testing.assert_allclose(mu.mean((0, 1)), means)
    np.testing.assert_allclose(terms, stats.norm.logpdf(ROWS["y"], mu))
    assert is_standard(made.values - mu)
    # Four rows of a site, or three, outweigh its prior.
    others = (ROWS.groupby("site")["y"].transform("sum") - ROWS["y"]) / 3
    exact = stats.norm.logpdf(ROWS["y"], others, np.sqrt(4 / 3))
    np.testing.assert_allclose(pm.loo(trace, model=sites_model()).elpd_i, exact, atol=0.2)
    assert len(pm.plot_forest(trace, "a")[0].get_yticklabels()) == 3
    assert len(pm.plot_trace(trace, "a")) == 1


def test_a_new_group_is_drawn_and_the_old_ones_keep_their_draws(fit):
    new = pd.DataFrame({"site": ["west", "south"], "y": 0.0})
    with sites_model(new, ["south", "west"]):
        made = pm.sample_posterior_predictive(fit, var_names=["mu", "y"], random_seed=0)
        with pytest.raises(ValueError, match="'a' has labels"):
            pm.compute_deterministics(fit)
    np.testing.assert_array_equal(made["mu"][:, 1], fit["a"][:, 2])
    assert is_standard((made["mu"][:, 0] - fit["centre"]) / 8)
    assert is_standard(made["y"] - made["mu"])


def test_set_data_adds_a_group_or_says_why_it_cannot(fit):
    longer = {"site": [*SITES, "west"]}
    with sites_model(), pytest.raises(ValueError, match="'a' has a fixed length along 'site'"):
        pm.set_data({}, coords=longer)
    with pm.Model(coords={"site": SITES}):
        pm.Normal("a", pm.Data("level", [0, 0, 0], dims="site"), 2, dims="site")
        pm.set_data({"level": [0, 0, 0, 50]}, coords=longer)
        made = pm.sample_posterior_predictive(fit, var_names="a", random_seed=0)
    np.testing.assert_array_equal(made["a"][:, :3], fit["a"])
    assert is_standard((made["a"][:, 3] - 50) / 2)


def test_groups_that_are_all_new_are_drawn_with_a_warning_unless_frozen(fit):
    with sites_model() as model:
        model.set_dim("site", 3, ["x", "y", "z"])
        with pytest.warns(UserWarning, match="'a' has labels that the trace lacks"):
            made = pm.sample_posterior_predictive(fit, var_names="a", random_seed=0)
        frozen = pm.sample_posterior_predictive(fit, var_names="a", freeze_vars="a")
    assert is_standard((made["a"] - fit["centre"][:, None]) / 8)
    np.testing.assert_array_equal(frozen["a"], fit["a"])


def test_what_was_cut_from_a_trace_is_not_drawn_from_its_prior(fit):
    with sites_model():
        for cut in (
            fit.posterior.to_dataset()[["centre"]],
            fit.sel(site=["north"]),
            pm.sample(500, var_names=["centre"], random_seed=0),
        ):
            with pytest.raises(ValueError, match="'a' is needed"):
                pm.sample_posterior_predictive(cut)
        with pytest.warns(UserWarning, match="'a' is not in the trace"):
            pm.sample_posterior_predictive(foreign(fit)["posterior"][["centre"]])
        with pytest.raises(ValueError, match=r"'a' is shaped \(3,\), but \(2000, 3\)"):
            pm.sample_posterior_predictive({"centre": 0.0, "a": fit["a"]})


def test_a_recorded_deterministic_does_not_stand_in_for_other_rows():
    def line(x, y, replaceable=False):
        with pm.Model() as model:
            mu = pm.Deterministic("mu", pm.Normal("b") * (pm.Data("x", x) if replaceable else x))
            pm.Normal("y", mu, observed=y)
        return model

    trace = pm.sample(model=line([1, 2], [0, 1]), var_names=["mu"], random_seed=0)
    replaced = line([1, 2], [0, 1], replaceable=True)
    replaced.set_data("x", [5, 6])
    for model in (line([5, 6], [0, 0]), replaced):
        with pytest.raises(ValueError, match="'b' is needed"):
            pm.sample_posterior_predictive(trace, model)


def test_data_that_the_fit_has_not_seen(fit):
    with sites_model():
        pm.set_data({"index": [2, 2]})
        merged = pm.compute_deterministics(fit, merge_dataset=True)
        np.testing.assert_array_equal(merged["mu"][..., 0], merged["a"][..., 2])
        with pytest.raises(ValueError, match=r"resized 'index' from \(12,\) to \(2,\)"):
            pm.loo(fit)
        pm.set_data({"index": np.zeros(12, int)})
        with pytest.raises(ValueError, match="'index' is not what the trace was fitted to"):
            pm.loo(fit)


def test_pymc_s_and_arviz_s_keywords(fit):
    trace = fit.copy()
    with sites_model():
        pm.Deterministic("twice", 2 * pm.modelcontext(None)["a"], dims="site")
        assert pm.compute_deterministics(trace, extend_dataset=True, backend="numba") is trace
        made = pm.sample_posterior_predictive(stacked(fit), sample_dims=["sample"])
    np.testing.assert_array_equal(trace["twice"], 2 * fit["a"])
    assert made["y"].shape == (2000, 12) and "unknowns" in trace.posterior.attrs
    table = pm.summary(trace, ["e", "~wi"], filter_vars="like", ci_prob=0.5)
    assert list(table.index) == ["centre"]
    np.testing.assert_array_equal(table.iloc[0, 2:4], pm.hdi(fit["centre"], prob=0.5))


def test_compare_notices_other_data(fit):
    other = sites_model(ROWS.assign(y=ROWS["y"] / 2))
    traces = {
        "whole": pm.compute_log_likelihood(fit.copy(), model=sites_model()),
        "half": pm.sample(model=other, idata_kwargs={"log_likelihood": True}, random_seed=0),
    }
    with pytest.warns(UserWarning, match="'whole' and 'half' have other data"):
        pm.compare(traces)


def test_compare_pairs_variables_by_name():
    traces, data = {}, {"u": [0.1, 0.3], "v": [2.0, -1.5]}
    for order in ("uv", "vu"):
        with pm.Model():
            mu = pm.Normal("mu", 0, 0.1)
            for name in order:
                pm.Normal(name, mu, 1, observed=data[name])
            traces[order] = pm.compute_log_likelihood(pm.sample(random_seed=0))
    assert pm.compare(traces)["dse"].max() < 0.01


@pytest.mark.parametrize("by_dims", [False, True])
def test_as_many_new_rows_do_not_inherit_the_old_ones_effects_in_silence(by_dims):
    with pm.Model():
        x = pm.Data("x", [1.0, 2.0], dims="row")
        effect = pm.Normal("effect", **({"dims": "row"} if by_dims else {"shape": x.shape[0]}))
        pm.Normal("y", x + effect, observed=[0.0, 0.0])
        trace = pm.sample(random_seed=0)
        pm.set_data({"x": [3.0, 4.0]})
        with pytest.warns(UserWarning, match="'effect' keeps its draws"):
            pm.sample_posterior_predictive(trace)


def test_labels_that_a_file_keeps_as_text_still_match(tmp_path):
    days = pd.date_range("2020", periods=3, tz="UTC")
    with pm.Model(coords={"day": days}) as model:
        pm.Deterministic("copy", pm.Normal("a", dims="day"), dims="day")
        trace = reloaded(pm.sample(random_seed=0), tmp_path)
        model.set_dim("day", 3, days[::-1])
        np.testing.assert_array_equal(
            pm.compute_deterministics(trace)["copy"][0], trace["a"][:1000, ::-1]
        )


def test_loo_sums_out_the_labels_of_single_observations():
    y, mu = np.array([-20.0, -21, -19, -20.5, -19.5, 20, 21]), np.array([-20.0, 20.0])
    with pm.Model():
        z = pm.Bernoulli("z", pm.Beta("w", 5, 5), shape=7)
        pm.Normal("y", pm.math.as_tensor(mu)[z], 1, observed=y)
        trace = pm.compute_log_likelihood(pm.sample(random_seed=0))
        assert pm.loo(trace.posterior).elpd == pytest.approx(pm.loo(trace).elpd)
    labels, terms = (y > 0).astype(int), stats.norm.logpdf(y[:, None], mu)
    np.testing.assert_allclose(trace.log_likelihood["y"][0, 0], terms[range(7), labels])
    exact = terms[range(7), labels] + np.log((5 + np.bincount(labels)[labels] - 1) / 16)
    error = pm.mcse(trace)["w"].item() / 0.3
    np.testing.assert_allclose(pm.loo(trace).elpd_i, exact, atol=5 * error)


def test_loo_of_discrete_unknowns_and_of_rows_that_say_nothing():
    n, y, p = np.array([0, 5, 6, 4]), np.array([0, 2, 3, 2]), np.array([0.4, 0.5, 0.6])
    with pm.Model(), warnings.catch_warnings(action="ignore"):
        pm.Binomial("y", n, pm.math.as_tensor(p)[pm.DiscreteUniform("k", 0, 2)], observed=y)
        found = pm.loo(pm.sample(random_seed=0))
    terms = stats.binom.logpmf(y, n, p[:, None])
    exact = logsumexp(terms.sum(1)) - logsumexp(terms.sum(1, keepdims=True) - terms, 0)
    # The weights vary by less than a fifth, over 4,000 independent draws.
    np.testing.assert_allclose(found.elpd_i, exact, atol=5 * 0.2 / np.sqrt(4000))
    assert (found.pareto_k < 0.7).all()


def test_a_large_variable_is_summarised_in_slabs(monkeypatch):
    draws = np.random.default_rng(0).normal(size=(2, 50, 5, 7))
    dims = ("chain", "draw", "row", "column")
    data = xr.Dataset({"s": (dims[:2], draws[..., 0, 0]), "x": (dims, draws)})
    whole = pm.summary(data)
    for numbers in (150, 1500):
        monkeypatch.setattr("mixwell.results.trace._SLAB_NUMBERS", numbers)
        pd.testing.assert_frame_equal(pm.summary(data), whole)
    np.testing.assert_allclose(pm.hdi(data)["x"], pm.hdi(draws))


def test_divergences_follow_a_selection_of_draws(fit):
    trace = fit.copy(deep=True)
    trace.sample_stats["diverging"].values[1, [200, 201]] = True
    trace["posterior"] = pm.Trace(trace.posterior.to_dataset().sel(draw=slice(0, None, 2)))
    assert list(pm.plot_trace(trace, "centre")[0, 1].lines[-1].get_xdata()) == [200]
    plt.gcf().canvas.draw()
