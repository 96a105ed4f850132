"""`pm.Gibbs` against exact answers, and what it says of bad input."""

import itertools

import numpy as np
import pytest
from scipy import special, stats
from support import assert_mean, assert_sd, invariance_p_value

import mixwell as pm
from mixwell.sampling.plan import Plan

QUIET = {"random_seed": 1, "progressbar": False}
UNCHECKED = QUIET | {"compute_convergence_checks": False}


def test_normal_mean_with_a_slope():
    with pm.Model():
        pm.Normal("y", pm.Normal("b", 0, 1) * np.array([1, 2]), 1, observed=[1, 4])
        trace = pm.sample(step=pm.Gibbs(), **QUIET)
        assert np.allclose(pm.rao_blackwell(trace)["b"], 1.5)
    assert_mean(trace.posterior["b"], 1.5)
    assert_sd(trace.posterior["b"], 6**-0.5)


def test_a_block_is_independent_at_a_correlation_that_stalls_single_sites():
    with pm.Model():
        pm.MvNormal("x", [1, -1], [[1, 0.999], [0.999, 1]])
        blocked = pm.sample(step=pm.Gibbs(), **QUIET).posterior["x"]
        plain = pm.sample(step=pm.Gibbs(blocks=False), **UNCHECKED).posterior["x"]
    assert_sd(blocked, 1)
    assert pm.ess(blocked.values).min() > 3000 > 100 > pm.ess(plain.values).max()


def test_a_sparse_block_of_crossed_and_serial_effects_is_exact():
    rng, n = np.random.default_rng(0), 900
    g, t, x = rng.integers(0, 120, n), rng.integers(0, 30, n), rng.normal(size=n)
    y = rng.normal(size=n)
    with pm.Model():
        c, a, b = pm.Flat("c"), pm.Normal("a", 0, 1, shape=120), pm.Normal("b", 0, 1, shape=120)
        walk = pm.Normal("walk", 0, 2, shape=30)
        pm.Normal("steps", walk[1:] - walk[:-1], 0.5, observed=np.zeros(29))
        pm.Normal("y", c + a[g] + b[g] * x + walk[t], 1, observed=y)
        posterior = pm.sample(500, pm.Gibbs(), tune=1, **UNCHECKED).posterior
    design = np.column_stack(
        [np.ones(n), np.eye(120)[g], np.eye(120)[g] * x[:, None], np.eye(30)[t]]
    )
    precision = design.T @ design + np.diag([0] + [1] * 240 + [0.25] * 30)
    precision[-30:, -30:] += 4 * np.diff(np.eye(30)) @ np.diff(np.eye(30)).T
    draws = np.concatenate([posterior[v].values.reshape(4, 500, -1) for v in posterior], -1)
    white = (draws - np.linalg.solve(precision, design.T @ y)) @ np.linalg.cholesky(precision)
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-4
    assert abs(white.mean((0, 1))).max() < 5 / 2000**0.5


def test_far_from_the_origin_and_extreme_scales():
    r = np.random.default_rng(0)
    z, e = r.normal(size=(100, 2)), r.normal(size=100)
    with pm.Model():
        pm.Normal("far", pm.Normal("mu", 0, 1e10), pm.HalfNormal("sigma", 5), observed=1e9 + e)
        beta = pm.Normal("beta", 0, [1e9, 1e-8])
        pm.Normal("y", z * [1e-8, 1e9] @ beta, 1, observed=z @ [1, 2] + e)
        posterior = pm.sample(step=pm.Gibbs(), **QUIET).posterior
    assert_mean(posterior["mu"] - 1e9, e.mean())
    assert_mean(posterior["sigma"], 1.135)
    assert_mean(posterior["beta"], [9.065e7, 2.154e-9])


@pytest.mark.parametrize("collapse", [None, "w", ["w", "T", "mu"]])
def test_mixture_agrees_with_enumeration_on_eight_points(collapse):
    y = np.random.default_rng(2).normal(size=(8, 2)) + 1.5 * (np.arange(8) % 2)[:, None]

    def log_evidence(points):
        n, total = len(points), points.sum(0)
        spread = 3 * np.eye(2) + points.T @ points - np.outer(total, total) / (n + 0.5)
        wishart = special.multigammaln((4 + n) / 2, 2) - (4 + n) / 2 * np.linalg.slogdet(spread)[1]
        return wishart - np.log(n + 0.5) + special.gammaln(n + 0.8)

    labels = np.array([*itertools.product([0, 1], repeat=8)])
    p = special.softmax([log_evidence(y[z == 0]) + log_evidence(y[z == 1]) for z in labels])
    with pm.Model():
        z = pm.Categorical("z", pm.Dirichlet("w", [0.8, 0.8]), shape=8)
        T = pm.Wishart("T", 4, np.eye(2) / 3, shape=(2, 2, 2))
        pm.MvNormal("y", pm.MvNormal("mu", 0, tau=0.5 * T)[z], tau=T[z], observed=y)
        z = pm.sample(10_000, pm.Gibbs(collapse=collapse), **UNCHECKED).posterior["z"].values
    assert_mean(z[..., 1:] == z[..., :1], p @ (labels[:, 1:] == labels[:, :1]))


def test_many_labels_in_one_pass_have_their_exact_probabilities():
    y, p = np.linspace(-3, 3, 100), np.array([0.2, 0.0, 0.5, 0.3])
    with pm.Model():
        pm.Normal("y", pm.Categorical("z", p, shape=100) - 1.5, 2, observed=y)
        trace = pm.sample(step=pm.CategoricalGibbsMetropolis(), **UNCHECKED)
        smoothed = pm.rao_blackwell(trace, "z")
    exact = p * stats.norm.pdf(y[:, None], np.arange(4) - 1.5, 2)
    exact /= exact.sum(1, keepdims=True)
    assert not (trace["z"] == 1).any()
    assert_mean(trace.posterior["z"], exact @ np.arange(4))
    assert np.allclose(smoothed["z_probabilities"], exact)


def test_a_lattice_written_as_a_potential():
    with pm.Model():
        spins = 2 * pm.Bernoulli("x", 0.5, shape=(4, 4)) - 1
        wrapped = [3, 0, 1, 2]
        bonds = pm.math.sum(spins * spins[wrapped]) + pm.math.sum(spins * spins[:, wrapped])
        pm.Potential("coupling", 0.4 * bonds)
        pm.Deterministic("energy", -bonds / 16)
        trace = pm.sample(5000, pm.BinaryGibbsMetropolis(), **UNCHECKED)
    assert_mean(trace.posterior["energy"], -1.379116)


def test_collapsed_eight_schools():
    with pm.Model():
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal(
            "y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12]
        )
        trace = pm.sample(2000, pm.Gibbs(collapse=theta), **QUIET)
        smoothed = pm.rao_blackwell(trace, "theta").posterior["theta"].values
    assert_mean(trace.posterior["mu"], 4.3968)
    assert_mean(trace.posterior["tau"], 3.5977)
    assert_mean(trace.posterior["tau"] < 1, 0.1999)
    assert_mean(smoothed - trace.posterior["theta"].values, 0)
    assert (pm.mcse(smoothed) < pm.mcse(trace.posterior["theta"].values)).all()


def test_conditional_means_of_each_family():
    y = np.array([[0.5, 1.0], [-1.0, 0.2], [0.3, -2.0]])
    with pm.Model():
        pm.Binomial("k", 10, pm.Beta("p", 1, 1), observed=7)
        pm.Poisson("n", 2 * pm.Gamma("rate", 2, 1), observed=[3, 4])
        pm.Multinomial("m", 5, pm.Dirichlet("w", [1, 1, 1]), observed=[4, 1, 0])
        pm.Normal("r", 0, pm.InverseGamma("v", 3, 2) ** 0.5, observed=[1, 3])
        pm.MvNormal("y", 0, tau=pm.Wishart("T", 3, np.eye(2)), observed=y)
        trace = pm.sample(step=pm.Gibbs(), **QUIET)
        smoothed = pm.rao_blackwell(trace)
    exact = {"p": 2 / 3, "rate": 9 / 5, "w": np.array([5, 2, 1]) / 8, "v": 7 / 3}
    for name, mean in (exact | {"T": 6 * np.linalg.inv(np.eye(2) + y.T @ y)}).items():
        assert np.allclose(smoothed[name], mean)
        assert_mean(trace.posterior[name], mean)


def test_partly_missing_rows_are_imputed_in_the_same_block_as_their_mean():
    cov, y = np.array([[1, 0.8], [0.8, 1]]), np.array([[1.0, np.nan], [np.nan, 3], [2, 2]])
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0, 1, shape=2), cov, observed=y)
        trace = pm.sample(step=pm.Gibbs(), **QUIET)
    assert "4 elements jointly" in Plan(model.freeze(), [pm.Gibbs()]).describe()[-1]
    joint = np.kron(np.eye(3), cov) + np.kron(np.ones((3, 3)), np.eye(2))
    seen = ~np.isnan(y.ravel())
    mean = joint[~seen][:, seen] @ np.linalg.solve(joint[seen][:, seen], y.ravel()[seen])
    assert_mean(trace.posterior["y_unobserved"], mean)


def test_every_move_holds_at_a_lower_inverse_temperature():
    beta, count = 0.3, 6000
    with pm.Model() as model:
        pm.Poisson("n", pm.Gamma("rate", 2, 1), observed=[3, 9])
        pm.Binomial("k", 10, pm.Beta("p", 1, 1), observed=9)
        pm.Normal("y", pm.Normal("x", 0, 1, shape=2).sum(), 1, observed=4)
        pm.Normal("u", pm.Bernoulli("z", 0.5), 0.5, observed=1)
        pm.MvNormal("v", 0, tau=pm.Wishart("T", 3, np.eye(2)), observed=[3, 1])
        pm.Normal("r", 0, pm.HalfNormal("s", 1), observed=[3, 1, 2, 2])
        pm.Binomial("c", 12, logit_p=pm.Normal("b", 0, 1), observed=12)

    def on_grid(rng, grid, prior, log_likelihood):
        return rng.choice(
            grid, count, p=special.softmax(prior.logpdf(grid) + beta * log_likelihood(grid))
        )

    def exact(rng):
        cov, grid = np.linalg.inv(np.eye(2) + beta), np.linspace(-8, 8, 100_000)
        spread = np.linalg.inv(np.eye(2) + beta * np.outer([3, 1], [3, 1]))
        return {
            "rate": rng.gamma(2 + 12 * beta, 1 / (1 + 2 * beta), count),
            "p": rng.beta(1 + 9 * beta, 1 + beta, count),
            "x": rng.multivariate_normal(cov @ [4 * beta, 4 * beta], cov, count),
            "z": rng.random(count) < special.expit(2 * beta),
            "T": stats.wishart(3 + beta, spread).rvs(count, rng),
            "s": on_grid(rng, abs(grid), stats.norm, lambda s: -4 * np.log(s) - 9 / s**2),
            "b": on_grid(rng, grid, stats.norm, lambda b: 12 * special.log_expit(b)),
        }

    plan = Plan(model.freeze(), [pm.Gibbs(collapse="p")], tempered=True)
    assert invariance_p_value(plan, exact, beta=beta) > 1e-4
    assert invariance_p_value(plan, exact, beta=0.6) < 1e-8


def test_any_mix_of_kernels_and_a_resumed_run_give_the_same_draws(tmp_path):
    with pm.Model():
        a, b, c = (pm.Normal(name, 0, 1) for name in "abc")
        pm.Normal("y", a + b + c + pm.Normal("d", 0, 1) + pm.Normal("e", 0, 1), 1, observed=6)
        steps = [pm.Gibbs(a), pm.Slice(b), pm.Metropolis(c), pm.AdaptiveMetropolis("d")]
        whole = pm.sample(4000, steps, **QUIET)
        pm.sample(100, steps, checkpoint=tmp_path / "run", cores=1, **UNCHECKED)
        resumed = pm.sample(4000, steps, checkpoint=tmp_path / "run", **QUIET)
    for name in "abcde":
        assert_mean(whole.posterior[name], 1)
        assert_sd(whole.posterior[name], (5 / 6) ** 0.5)
        assert (whole[name] == resumed[name]).all()


def test_an_index_may_be_out_of_range_only_where_the_model_rules_it_out():
    table = pm.math.as_tensor([0.0, 1.0, 2.0])
    with pm.Model():
        pm.Normal("y", table[pm.DiscreteUniform("k", [0, 1], [2, 2])], 1, observed=[1, 1])
        pm.Normal("u", table[pm.Truncated("n", pm.Poisson.dist(1), upper=2)], 1, observed=1)
        assert pm.sample(200, pm.Slice(), **UNCHECKED)["k"].max() == 2
    with pm.Model(), pytest.raises(IndexError, match=r"'y'.*out of range"):
        pm.Normal("y", table[pm.Binomial("k", 3, 0.01, shape=2)], 1, observed=[1, 1])
        pm.sample(step=pm.Gibbs(), **QUIET)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"collapse": "s"}, "'s' can't be collapsed"),
        ({"collapse": "m"}, "Did you mean 'mu'"),
        ({"blocks": [["mu", "s"]]}, "'mu', 's' can't be drawn as a block"),
        ({"blocks": [["mu"]], "collapse": "mu"}, "more than once"),
        ({"colapse": "mu"}, "Did you mean 'collapse'"),
        ({}, "unseen.*improper"),
    ],
)
def test_bad_input_is_explained(options, words):
    with pm.Model(), pytest.raises((TypeError, ValueError), match=words):
        pm.Flat("unseen")
        pm.Normal("y", pm.Normal("mu"), pm.HalfCauchy("s", 1), observed=[1, 2])
        pm.sample(step=pm.Gibbs(**options), **QUIET)


def test_many_labels_in_two_passes_have_their_exact_probabilities():
    pairs, rng = 300, np.random.default_rng(0)
    p = rng.dirichlet(np.full(3, 8.0), 2 * pairs)
    with pm.Model():
        z = pm.Categorical("z", p)
        pm.Potential("agreement", 0.8 * pm.math.eq(z[::2], z[1::2]))
        options = {"progressbar": False, "compute_convergence_checks": False}
        drawn = pm.sample(500, pm.Gibbs(), thin=4, random_seed=1, **options)["z"]
    joint = p[::2, :, None] * p[1::2, None, :] * np.exp(0.8 * np.eye(3))
    expected = len(drawn) * joint.reshape(pairs, 9) / joint.sum((1, 2))[:, None]
    counts = ((3 * drawn[:, ::2] + drawn[:, 1::2])[..., None] == np.arange(9)).sum(0)
    assert stats.chi2(8 * pairs).sf(((counts - expected) ** 2 / expected).sum()) > 1e-4
