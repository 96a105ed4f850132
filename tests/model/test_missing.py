"""Missing values where a plain unknown can't stand for them."""

import numpy as np
import pytest
from scipy import stats
from support import assert_mean

import mixwell as pm

COV = np.array([[2.0, 0.6, 0.3], [0.6, 1.0, -0.2], [0.3, -0.2, 1.5]])
FORMS = {"cov": COV, "tau": np.linalg.inv(COV), "chol": np.linalg.cholesky(COV)}


def test_a_missing_censored_value_has_its_point_mass():
    with pm.Model():
        y = pm.Censored("y", pm.Normal.dist(0, 1), upper=0.5, observed=[0.2, None, 0.5])
        pm.Normal("echo", y[1], 1, observed=1.0)
        trace = pm.sample(random_seed=0)
        prior = pm.sample_prior_predictive(random_seed=0)
    atom = stats.norm.sf(0.5) * stats.norm.pdf(0.5)
    rest = stats.norm.pdf(1, 0, np.sqrt(2)) * 0.5
    assert_mean(trace.posterior["y"][..., 1] == 0.5, atom / (atom + rest))
    for draws in (trace, prior):
        np.testing.assert_array_equal(draws["y_unobserved"][:, 0], draws["y"][:, 1])


def test_a_missing_value_behind_a_hurdle():
    with pm.Model():
        pm.HurdleGamma("y", pm.Beta("psi", 1, 1), 3, 2, observed=[0, 1.0, 2.0, None])
        trace = pm.sample(random_seed=0, idata_kwargs={"log_likelihood": True})
    missing = trace.posterior["y"][..., 3]
    assert_mean(missing > 0, 0.6)
    assert_mean(missing, 0.6 * 1.5)
    assert trace.log_likelihood["y_observed"].shape[2:] == (3,)


def test_whole_draws_of_any_vector_may_be_missing():
    with pm.Model():
        p = pm.Dirichlet("p", [1, 1, 1])
        pm.Multinomial("y", 6, p, observed=[[4, 2, 0], [None] * 3])
        trace = pm.sample(2000, random_seed=0)
        with pytest.raises(ValueError, match=r"'z'.*position 1 is partly missing"):
            pm.Multinomial("z", 6, p, observed=[[4, 2, 0], [1, None, None]])
    assert_mean(trace.posterior["y"][:, :, 1], 6 * np.array([5, 3, 1]) / 9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("nu", [None, 4.0])
def test_the_likelihood_of_a_partly_missing_vector_is_its_marginal(form, nu):
    y = np.array([[1, np.nan, 2], [np.nan] * 3, [0.5, 1, -1], [np.nan, 3, np.nan], [0, np.nan, 1]])
    means = np.arange(15.0).reshape(5, 3) / 10
    with pm.Model():
        options = {"mu": pm.Normal("b") * means, form: FORMS[form], "observed": y}
        pm.MvStudentT("y", nu, **options) if nu else pm.MvNormal("y", **options)
        terms = pm.compute_log_likelihood({"b": 2.0}, extend_inferencedata=False)
    exact = [
        stats.multivariate_t.logpdf(row[known], 2 * mu[known], COV[known][:, known], nu or np.inf)
        for row, mu, known in zip(y, means, ~np.isnan(y), strict=True)
        if known.any()
    ]
    np.testing.assert_allclose(terms["y_observed"][0, 0], np.ravel(exact))


def test_a_likelihood_that_cannot_be_had_does_not_cost_the_draws():
    with pm.Model(), pytest.warns(UserWarning, match="no log likelihood.*GaussianRandomWalk"):
        pm.GaussianRandomWalk("y", 0, 1, init_dist=pm.Normal.dist(), observed=[0, None, 2.0])
        trace = pm.sample(random_seed=0, idata_kwargs={"log_likelihood": True})
    assert_mean(trace.posterior["y"][..., 1], 1.0)


def test_the_whole_array_gives_the_values_of_its_gaps():
    with pm.Model() as model:
        pm.Normal("y", observed=[1.0, None])
    assert model.logp_and_grad({"y": [1, 3]})[0] == pytest.approx(stats.norm.logpdf([1, 3]).sum())
