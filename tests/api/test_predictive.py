import numpy as np
import pytest
import xarray as xr
from scipy import stats

import mixwell as pm

ORDERED = pm.distributions.transforms.ordered


def follows(draws, law):
    return stats.kstest(np.ravel(draws), law.cdf).pvalue > 1e-4


def posterior(count=2000, **values):
    """A trace of two chains that stand still at the given values."""
    return xr.Dataset(
        {
            name: (
                ("chain", "draw", *[f"{name}{i}" for i in range(np.ndim(x))]),
                np.broadcast_to(x, (2, count // 2, *np.shape(x))),
            )
            for name, x in values.items()
        }
    )


def regression(rows=5, y_as_data=False, dims=None):
    with pm.Model() as model:
        x = pm.Data("x", np.arange(rows) * 1.0, dims=dims)
        y = pm.Data("y_data", np.zeros(rows), dims=dims) if y_as_data else np.zeros(rows)
        mu = pm.Deterministic("mu", pm.Normal("b") * x, dims=dims)
        pm.Normal("y", mu, 0.5, observed=y, dims=dims)
    return model


def test_the_posterior_predictive_of_a_conjugate_model():
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[1.0, 2.0, 3.0])
        trace = pm.sample(2000, thin=5, random_seed=0)
        assert (
            pm.sample_posterior_predictive(trace, extend_inferencedata=True, random_seed=0) is trace
        )
    assert trace.posterior_predictive["y"].shape == (4, 2000, 3)
    assert follows(trace["y"][:, 0], stats.norm(1.5, np.sqrt(1.25)))
    # Each prediction belongs to its own draw.
    assert follows(trace["y"][:, 1] - trace["mu"], stats.norm)


def test_the_prior_predictive_draws_observed_parents_too():
    with pm.Model(coords={"side": ["left", "right"]}):
        first = pm.Normal("first", pm.Normal("mu", 0, 2), 2, observed=[50.0, 50.0], dims="side")
        pm.Normal("second", first, 1, observed=[0.0, 0.0])
        pm.Poisson("k", 3, observed=1)
        prior = pm.sample_prior_predictive(5000, random_seed=0)
    assert set(prior.children) == {"prior", "prior_predictive", "observed_data"}
    assert follows(prior.prior_predictive["second"][..., 0], stats.norm(0, 3))
    assert prior.prior_predictive["first"].sel(side="left").shape == (1, 5000)
    assert prior["k"].dtype == np.int64


@pytest.mark.parametrize("y_as_data", [False, True])
@pytest.mark.parametrize("dims", [None, "row"])
@pytest.mark.parametrize("new", [[10.0], [10.0, 20.0], list(range(10, 19)), []])
def test_predictions_take_the_length_of_new_data(new, dims, y_as_data):
    with regression(5, y_as_data, dims):
        pm.set_data({"x": new})
        made = pm.sample_posterior_predictive(
            posterior(b=2.0), var_names=["y", "mu"], random_seed=0
        )
    assert made["y"].shape == (2000, len(new))
    np.testing.assert_allclose(made["mu"][0], 2 * np.array(new))
    assert not new or follows(made["y"] - made["mu"], stats.norm(0, 0.5))


def test_predictions_have_new_labels_and_a_group_of_their_own():
    with regression(dims="row") as model:
        trace = pm.sample(random_seed=0)
        pm.set_data({"x": [1.0, 2.0]}, coords={"row": ["a", "b"]})
    pm.sample_posterior_predictive(trace, model, predictions=True, extend_inferencedata=True)
    assert list(trace.predictions["row"].values) == ["a", "b"]
    assert trace.predictions_constant_data["x"].shape == (2,)
    assert trace.constant_data["x"].shape == (5,)


def test_a_latent_variable_per_row_is_redrawn_when_the_rows_change():
    with pm.Model():
        x = pm.Data("x", [1.0, 2.0], dims="row")
        pm.Normal("y", pm.Normal("z", pm.Normal("b") * x, 3, dims="row"), 4, observed=[0.0, 0.0])
        trace = posterior(b=1.0, z=[100.0, 100.0])
        assert follows(
            pm.sample_posterior_predictive(trace, random_seed=0)["y"], stats.norm(100, 4)
        )
        pm.set_data({"x": [7.0, 7.0, 7.0]})
        with pytest.warns(UserWarning, match="'z' is shaped"):
            made = pm.sample_posterior_predictive(trace, random_seed=0)
        assert follows(made["y"], stats.norm(7, 5))


def test_new_variables_are_drawn_and_sample_vars_are_redrawn():
    with pm.Model():
        mu = pm.Normal("mu")
        pm.Normal("old", mu, 1)
        pm.Normal("new", mu, 2)
        made = pm.sample_posterior_predictive(
            posterior(mu=5.0, old=0.0),
            var_names=["mu", "old", "new"],
            sample_vars="old",
            random_seed=0,
        )
    assert (made["mu"] == 5).all()
    assert follows(made["old"], stats.norm(5, 1)) and follows(made["new"], stats.norm(5, 2))


def test_a_recorded_deterministic_stands_in_for_its_unrecorded_parents():
    with regression():
        made = pm.sample_posterior_predictive(posterior(mu=np.full(5, 9.0)), random_seed=0)
    assert follows(made["y"], stats.norm(9, 0.5))


def test_selections_and_points_serve_as_traces():
    with regression():
        trace = pm.sample(100, random_seed=0, compute_convergence_checks=False)
        thinned = pm.sample_posterior_predictive(trace.sel(draw=slice(None, None, 10)))
        assert list(thinned.posterior_predictive["draw"].values) == list(range(0, 100, 10))
        stacked = trace.posterior.to_dataset().stack(sample=("chain", "draw"))
        made = pm.sample_posterior_predictive(stacked, var_names="mu")
        np.testing.assert_allclose(made["mu"], trace["mu"])
        assert pm.sample_posterior_predictive([pm.find_MAP()] * 3)["y"].shape == (3, 5)
        np.testing.assert_allclose(pm.compute_deterministics(trace)["mu"], trace.posterior["mu"])


def test_large_predictions_are_independent_across_chunks_and_fixed_by_the_seed():
    with regression(3000):
        runs = [
            pm.sample_posterior_predictive(posterior(400, b=0.0), random_seed=seed)["y"]
            for seed in (1, 1, 2)
        ]
    assert (runs[0] == runs[1]).all() and (runs[0] != runs[2]).all()
    assert len(np.unique(runs[0])) == runs[0].size
    assert follows(runs[0][:, ::10], stats.norm(0, 0.5))


def test_bad_new_data_is_named():
    with pm.Model():
        x, g = pm.Data("x", [1.0, 2.0]), pm.Data("g", [0, 1])
        pm.Poisson("y", pm.HalfNormal("b", shape=2)[g] * x, observed=[1, 2])
        for data, message in (
            ({"x": [1.0, -1.0]}, "'y'.*mu.*position 1"),
            ({"x": [1.0, np.nan]}, "'y'.*missing value.*position 1"),
            ({"x": [1.0, 1.0], "g": [1, 2]}, "'y'.*index 2 at position 1"),
        ):
            pm.set_data(data)
            with pytest.raises(ValueError, match=message):
                pm.sample_posterior_predictive(posterior(b=[1.0, 1.0]))
        with pytest.raises(ValueError, match="another model"):
            pm.sample_posterior_predictive(posterior(c=1.0))


@pytest.mark.parametrize("gap", [-2.0, -12.0])
def test_prior_draws_of_an_ordered_pair_follow_the_constrained_law(gap):
    """The second is too unlikely for rejection."""
    with pm.Model():
        x = pm.Normal("x", [0.0, gap], 1, transform=ORDERED)
        pm.Normal("y", x[1] - x[0], 1e-9, observed=0.0)
        drawn = pm.sample_prior_predictive(1000, random_seed=0)
    law = stats.truncnorm(-gap / np.sqrt(2), np.inf, gap, np.sqrt(2))
    assert follows(np.diff(drawn["x"]), law) and follows(drawn["y"], law)
    assert follows(np.diff(pm.draw(x, 1000, random_seed=0)), law)


def test_a_redrawn_variable_keeps_its_constraint():
    with pm.Model():
        pm.Normal("x", pm.Normal("mu", shape=2), 1, transform=ORDERED)
        made = pm.sample_posterior_predictive(
            posterior(mu=[1.0, 0.0]), var_names="x", random_seed=0
        )
    assert follows(np.diff(made["x"]), stats.truncnorm(1 / np.sqrt(2), np.inf, -1, np.sqrt(2)))


def test_draw_takes_distributions_variables_and_expressions():
    assert pm.draw(pm.Normal.dist(shape=3)).shape == (3,)
    assert follows(pm.draw(pm.Gamma.dist(2, 4), 2000, random_seed=0), stats.gamma(2, scale=0.25))
    with pm.Model():
        a = pm.Normal("a")
    first, second = pm.draw([a, 2 * a], 10)
    np.testing.assert_allclose(2 * first, second)


def test_potentials_and_improper_priors_are_not_passed_over():
    with pm.Model():
        pm.Potential("pull", -(pm.Normal("a") ** 2))
        with pytest.warns(UserWarning, match="'pull'"):
            pm.sample_prior_predictive()
        pm.Flat("b")
        with pytest.raises(ValueError, match=r"'b'.*improper"), pytest.warns(UserWarning):
            pm.sample_prior_predictive()


def test_a_variable_with_missing_values_is_predicted_whole():
    with pm.Model():
        x = pm.Data("x", [1.0, 2.0, 3.0])
        pm.Normal("y", pm.Normal("b") * x, 1, observed=[1.0, np.nan, 3.0])
        trace = posterior(b=1.0, y_unobserved=[0.0])
        made, prior = (
            pm.sample_posterior_predictive(trace, random_seed=0),
            pm.sample_prior_predictive(),
        )
        np.testing.assert_array_equal(made["y"][:, [0, 2]], made["y_observed"])
        np.testing.assert_array_equal(prior["y"][:, [1]], prior["y_unobserved"])
        assert follows(made["y"][:, 1], stats.norm(2))
        pm.set_data({"x": [5.0, 5.0]})
        assert follows(pm.sample_posterior_predictive(trace, random_seed=0)["y"], stats.norm(5))


@pytest.mark.parametrize("mean", [0.0, 0.3, 19.9, 20.0, 300.0, 1e7])
def test_many_poisson_draws_have_the_right_masses(mean):
    counts = pm.draw(pm.Poisson.dist(mean, shape=1100), 1000, random_seed=0).ravel()
    edges = np.unique(stats.poisson.ppf(np.linspace(1e-4, 1 - 1e-4, 200), mean))
    shares, exact = (
        np.searchsorted(np.sort(counts), edges, "right") / counts.size,
        stats.poisson.cdf(edges, mean),
    )
    assert (np.abs(shares - exact) <= 5 * np.sqrt(exact * (1 - exact) / counts.size)).all()


def test_large_predictions_pair_each_row_and_draw_with_its_own_parameters():
    x = np.linspace(-1, 1, 1200).reshape(600, 2)
    with pm.Model():
        b = pm.Normal("b")
        pm.MvNormal("vector", b * x, 1e-6 * np.eye(2), observed=x)
        pm.Bernoulli("sign", logit_p=1e12 * b * x, observed=x > 0)
        pm.Normal("scalar", b * x, 1e-3, observed=x)
        drawn = pm.sample_prior_predictive(1000, random_seed=0)
    mean = drawn["b"][:, None, None] * x
    assert (drawn["sign"] == (mean > 0)).all()
    for name in ("vector", "scalar"):
        assert follows((drawn[name] - mean)[::7], stats.norm(0, 1e-3))


def test_prior_draws_with_invalid_parameters_are_replaced():
    with pm.Model(), pytest.warns(UserWarning, match="'y' invalid parameters"):
        pm.Normal("y", 0, pm.Normal("s"), observed=1.0)
        assert follows(pm.sample_prior_predictive(2000, random_seed=0)["s"], stats.halfnorm)


def test_counts_beyond_any_integer_type_come_as_floats():
    assert pm.draw(pm.Poisson.dist(1e30), 3) == pytest.approx(1e30)


def test_a_seed_gives_the_same_large_predictions_on_any_number_of_cores(monkeypatch):
    runs = []
    for cores in (1, 2, 5):
        monkeypatch.setattr("mixwell.sampling.predictive.available_cores", lambda n=cores: n)
        with regression(3000):
            runs.append(pm.sample_posterior_predictive(posterior(400, b=1.0), random_seed=1)["y"])
    assert (runs[0] == runs[1]).all() and (runs[0] == runs[2]).all()


def test_large_draws_that_are_made_in_place_reach_their_children_unchanged():
    with pm.Model():
        parent = pm.Normal("parent", 3, 2, shape=1500)
        pm.Deterministic("doubled", 2 * parent)
        pm.Normal("child", parent, 1e-3)
        parts = [pm.Normal.dist(-50, 1), pm.Normal.dist(50, 1)]
        pm.Mixture("mixed", [0.5, 0.5], parts, shape=1500)
        drawn = pm.sample_prior_predictive(800, random_seed=0)
    assert (drawn["doubled"] == 2 * drawn["parent"]).all()
    assert follows(drawn["parent"][::7], stats.norm(3, 2))
    assert follows((drawn["child"] - drawn["parent"])[::7], stats.norm(0, 1e-3))
    assert follows(abs(drawn["mixed"][::7]), stats.norm(50, 1))
    assert stats.binomtest((drawn["mixed"] > 0).sum(), drawn["mixed"].size).pvalue > 1e-4
