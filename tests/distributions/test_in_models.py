"""Families whose call does more than make one variable, and the errors that bad input gets."""

import numpy as np
import pytest
import scipy.stats as st
from support import assert_mean, assert_sd, finite_differences

import mixwell as pm

PATH = np.eye(4, k=1) + np.eye(4, k=-1)


def posterior(**options):
    return pm.sample(random_seed=1, progressbar=False, **options).posterior


def test_lkj_cholesky_cov_returns_and_records_its_parts():
    with pm.Model():
        chol, corr, stds = pm.LKJCholeskyCov("c", n=3, eta=2, sd_dist=pm.Uniform.dist(1, [2, 3, 4]))
        pm.Deterministic("error", chol @ chol.T - stds * corr * stds[:, None])
        draws = posterior()
    assert abs(draws["error"]).max() < 1e-12
    assert_mean(draws["c_stds"], [1.5, 2, 2.5])
    assert_sd(draws["c_corr"][..., 2, :2], 6**-0.5)


def test_wishart_bartlett_gives_the_factor():
    scale = np.array([[2.0, 0.5], [0.5, 1.0]])
    with pm.Model():
        pm.WishartBartlett(
            "L", np.linalg.cholesky(scale), 4, is_cholesky=True, return_cholesky=True
        )
        factor = posterior()["L"].values
    assert_mean(factor @ factor.mT, 4 * scale)


def test_ordered_logistic_records_probabilities():
    with pm.Model():
        pm.OrderedLogistic("y", pm.Normal("eta") * np.ones(3), [-1, 1], observed=[0, 2, 2])
        draws = posterior(draws=500)
    first = draws["y_probs"].values[..., 0, 0]
    np.testing.assert_allclose(first, st.logistic.cdf(-1 - draws["eta"].values))


def test_an_angle_passes_through_pi():
    with pm.Model():
        pm.VonMises("y", pm.VonMises("angle", 0, 1e-9), 50, observed=[3.0, -3.0])
        angle = posterior()["angle"].values
    assert_mean(angle > 0, 0.5)


def test_icar_leaves_the_prior_of_its_scale_alone():
    with pm.Model():
        sigma = pm.LogNormal("sigma", 0, 0.2)
        pm.ICAR("phi", PATH, sigma)
        draws = posterior()
    assert_mean(np.log(draws["sigma"]), 0)
    assert_sd(draws["phi"].values.mean(-1), 0.001)


@pytest.mark.parametrize("reduce", [lambda x: x, pm.math.sum], ids=["by row", "summed"])
def test_custom_logp_with_a_design_matrix_and_a_closure(reduce):
    X, y = np.arange(10.0).reshape(5, 2) / 9, np.arange(5.0)
    with pm.Model() as model:
        beta, shift = pm.Flat("beta", shape=2), pm.Flat("shift")
        weights = pm.Data("weights", np.ones(5))

        def logp(value, X, beta):
            return reduce(-weights * (value - X @ beta - shift) ** 2)

        pm.CustomDist("y", X, beta, logp=logp, observed=y)
        pm.set_data({"weights": 2 * np.ones(5)})
    value, slopes = model.logp_and_grad({"beta": [1.0, 2.0], "shift": 0.5})
    residual = y - X @ [1, 2] - 0.5
    np.testing.assert_allclose(
        [value, slopes["shift"]], [-2 * residual @ residual, 4 * residual.sum()]
    )


def test_custom_closure_over_a_transformed_variable():
    with pm.Model():
        rate = pm.Gamma("rate", 2, 1)
        pm.DensityDist("y", logp=lambda y: pm.math.log(rate) - rate * y, observed=[1.0, 2.0])
        assert_mean(posterior()["rate"], 1)


@pytest.mark.parametrize(
    "functions",
    [
        {"dist": lambda mu, size: mu + pm.Normal.dist(0, 0.01, size=size)},
        {
            "logp": lambda x, mu: pm.logp(pm.Normal.dist(mu, 0.01), x),
            "random": lambda mu, rng, size: rng.normal(mu, 0.01, size),
        },
    ],
    ids=["dist", "random"],
)
def test_custom_predictions_follow_new_data(functions):
    with pm.Model():
        x = pm.Data("x", [1.0, 2.0])
        pm.CustomDist("y", pm.Normal("b", 0, 5) * x, observed=[3.0, 6.0], **functions)
        trace = pm.sample(random_seed=1, progressbar=False)
        pm.set_data({"x": [1.0, 2.0, 3.0]})
        predicted = pm.sample_posterior_predictive(trace, random_seed=1, progressbar=False)
    assert_mean(predicted.posterior_predictive["y"], [3, 6, 9])


def test_a_series_takes_its_length_from_data_or_dims():
    y = np.array([0.0, 1.0, 3.0])
    with pm.Model(coords={"t": range(5)}) as model:
        pm.GaussianRandomWalk("y", sigma=pm.HalfFlat("s"), init_dist=pm.Flat.dist(), observed=y)
        value = model.logp_and_grad({"s": 2.0})[0]
        assert (
            pm.AR("z", [0.5, 0.1], dims="t").shape == pm.ZeroSumNormal("u", dims="t").shape == (5,)
        )
    np.testing.assert_allclose(value, st.norm(0, 2).logpdf([1, 2]).sum())


def test_rounded_probabilities_are_rescaled():
    np.testing.assert_allclose(pm.logp(pm.Categorical.dist([0.33] * 3), 0).eval(), -np.log(3))


@pytest.mark.parametrize(
    "build",
    [
        lambda: pm.Censored("x", pm.Normal.dist(), 0, None),
        lambda: pm.HurdleGamma("x", 0.5, 2, 2),
    ],
)
def test_point_masses_are_not_left_out_silently(build):
    with pm.Model(), pytest.raises(ValueError, match=r"'x'.*point mass"):
        pm.Normal("y", build(), observed=0.1)
        posterior()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: pm.Multinomial("x", 5, [0.5, 0.5], observed=[[2, 3], [1, 2]]),
            "sum to n.*position",
        ),
        (lambda: pm.Geometric("x", 0.5, observed=[1, 0]), "1 or more.*position 1"),
        (lambda: pm.Truncated("x", pm.Normal.dist(), 0, 1, observed=[0.5, 2]), "position 1"),
        (lambda: pm.Truncated("x", pm.Exponential.dist(), upper=-1), "bounds"),
        (lambda: pm.Truncated("x", pm.Normal("n"), 0), "without a name"),
        (lambda: pm.Censored("x", pm.Normal.dist(), None, 1, observed=[0, 2]), "position 1"),
        (lambda: pm.Mixture("x", [0.5, 0.5], pm.Normal.dist([0, 1, 2])), "2 weights, but 3"),
        (
            lambda: pm.Mixture("x", [0.5, 0.5], [pm.Normal.dist(), pm.Poisson.dist(1)]),
            "all discrete",
        ),
        (lambda: pm.Truncated("x", pm.Flat.dist(), 0), "log CDF"),
        (lambda: pm.Poisson("x", 1, observed=20 + 4e-15), "has 20.000000000000004"),
        (lambda: pm.Binomial("x", 1234567, 0.5, observed=1234568), "and 1234567, but"),
        (lambda: pm.Categorical("x", [0.5, 0.6]), "sum to 1"),
        (lambda: pm.OrderedLogistic("x", 0, [1, 0]), "cutpoints"),
        (lambda: pm.OrderedLogistic("x", 0, [0, 1], observed=[1, 2, 3]), "between 0 and 2"),
        (lambda: pm.NegativeBinomial("x", mu=1, alpha=1, p=0.5), "exactly one of mu, p"),
        (lambda: pm.ZeroInflatedPoisson("x", 0.5, -1), "mu must be"),
        (lambda: pm.Wishart("x", 1, np.eye(3)), "nu to exceed"),
        (lambda: pm.ICAR("x", np.tri(3)), "symmetric"),
        (lambda: pm.GaussianRandomWalk("x"), "length"),
        (lambda: pm.GaussianRandomWalk("x", steps=3, observed=np.zeros(3)), r"\(3,\).*\(4,\)"),
        (lambda: pm.ZeroSumNormal("x", [1, 2], shape=2), "can't vary"),
        (lambda: pm.CustomDist("x", dist=lambda size: pm.math.sin(pm.Normal.dist())), "inverted"),
        (lambda: pm.Normal("x", pm.Normal.dist()), "distribution"),
        (lambda: pm.Weibull("x", 1, bta=2), "'beta'"),
    ],
)
def test_bad_input(build, message):
    with pm.Model(), pytest.raises((ValueError, TypeError), match=f"'x'.*{message}"):
        build()


def test_a_variable_number_of_trials_may_be_continuous():
    with pm.Model() as model:
        pm.Binomial("y", pm.Flat("n"), 0.5, observed=1)
    np.testing.assert_allclose(model.logp_and_grad({"n": 2.5})[0], np.log(2.5 * 0.5**2.5))
    assert model.logp_and_grad({"n": 0.5})[0] == -np.inf


def test_shortcuts_for_many_rows():
    """Censored rows are gathered, and gamma functions of counts are looked up."""
    rng = np.random.default_rng(0)
    x, times, counts = (
        rng.normal(size=200),
        rng.gamma(2, size=200).clip(0.5, 3),
        rng.poisson(3, 200),
    )
    with pm.Model() as model:
        a, mean = pm.HalfFlat("a"), pm.math.exp(pm.Flat("b") * x)
        pm.Censored("times", pm.Gamma.dist(a, 1 / mean), 0.5, 3, observed=times)
        pm.NegativeBinomial("counts", mean, a, observed=counts)

    def exact(a, b):
        gamma, mean = st.gamma(a, scale=np.exp(b * x)), np.exp(b * x)
        ends = [gamma.logcdf(0.5), gamma.logsf(3)]
        censored = np.select([times == 0.5, times == 3], ends, gamma.logpdf(times))
        return np.sum(censored + st.nbinom(a, a / (a + mean)).logpmf(counts))

    value, slopes = model.logp_and_grad({"a": 1.5, "b": 0.3})
    expected = [exact(1.5, 0.3), *finite_differences(exact, [np.array(1.5), np.array(0.3)])]
    np.testing.assert_allclose([value, slopes["a"], slopes["b"]], expected, 1e-7)


def test_unknown_counts_keep_their_total():
    with pm.Model():
        pm.Poisson("y", pm.Multinomial("x", 6, [0.2, 0.3, 0.5])[0] + 1, observed=3)
        counts = posterior(draws=4000, step=pm.Metropolis())["x"].values
    first = np.arange(7)
    weights = st.binom(6, 0.2).pmf(first) * st.poisson(first + 1).pmf(3)
    mean = weights @ first / weights.sum()
    assert (counts.sum(-1) == 6).all()
    assert_mean(counts, [mean, (6 - mean) * 3 / 8, (6 - mean) * 5 / 8])


def test_vague_priors_can_be_drawn_from():
    with pm.Model():
        pm.Normal("y", tau=pm.Gamma("tau", 0.001, 0.001))
        pm.Normal(
            "z", pm.math.logit(pm.Beta("p", 0.001, 0.001)), pm.InverseGamma("s", 0.001, 0.001)
        )
        prior = pm.sample_prior_predictive(random_seed=1).prior
    assert np.isfinite([prior["y"], prior["z"]]).all()


def test_an_improper_part_makes_the_whole_improper():
    assert not pm.GaussianRandomWalk.dist(init_dist=pm.Flat.dist(), steps=2).proper
    assert pm.GaussianRandomWalk.dist(steps=2).proper


def test_an_index_that_is_nearly_whole_is_printed_in_full():
    with pm.Model(), pytest.raises(IndexError, match=r"index 20\.000000000000004 into 'x'"):
        pm.Normal("x", shape=30)[20 + 4e-15]
