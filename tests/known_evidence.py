"""Models whose log evidence is known exactly. Each function returns the model and that number."""

import itertools

import numpy as np
from scipy import special, stats

import mixwell as pm


def coin(heads=7, tosses=10):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=np.arange(tosses) < heads)
    return model, special.betaln(heads + 1, tosses - heads + 1)


def regression(size=10, rows=100):
    """Normal–inverse-gamma, so that the data are marginally Student t. `size` counts the variance."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, size - 1))
    y = X @ rng.normal(size=size - 1) + rng.normal(size=rows)
    with pm.Model() as model:
        sigma = pm.math.sqrt(pm.InverseGamma("variance", 3, 2))
        slopes = pm.Normal("slopes", 0, 5 * sigma, shape=size - 1)
        pm.Normal("y", X @ slopes, sigma, observed=y)
    scatter = 2 / 3 * (25 * X @ X.T + np.eye(rows))
    return model, stats.multivariate_t(np.zeros(rows), scatter, df=6).logpdf(y)


def eight_schools():
    effects, errors = [28.0, 8, -3, 7, -1, 1, 18, 12], [15.0, 10, 16, 11, 9, 11, 10, 18]
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", mu, tau, shape=8)
        pm.Normal("y", theta, np.array(errors), observed=effects)
    return model, -31.3113


def two_modes(size=10, narrow=0.3, prior_sd=20.0):
    """A mode of sd 1 at negative x, and one of sd 1.5 that lies 40 away. The prior is flat if None.

    Also returns the posterior probability of the narrow mode.
    """
    centre = np.full(size, 20 / np.sqrt(size))
    parts = [(narrow, -centre, 1.0), (1 - narrow, centre, 1.5)]
    with pm.Model() as model:
        x = pm.Normal("x", 0, prior_sd, shape=size) if prior_sd else pm.Flat("x", shape=size)
        terms = [np.log(w) + pm.logp(pm.Normal.dist(m, s), x).sum() for w, m, s in parts]
        pm.Potential("modes", pm.math.logaddexp(*terms))
    masses = [
        w * (stats.norm(0, np.hypot(prior_sd, s)).pdf(m).prod() if prior_sd else 1)
        for w, m, s in parts
    ]
    return model, np.log(sum(masses)), masses[0] / sum(masses)


def two_modes_function(size=10, narrow=0.3):
    """The same likelihood as a plain function, which integrates to 1."""
    centre = np.full(size, 20 / np.sqrt(size))
    heights = np.log([narrow, (1 - narrow) / 1.5**size]) - size / 2 * np.log(2 * np.pi)

    def log_density(x):
        near, far = x + centre, x - centre
        return np.logaddexp(heights[0] - near @ near / 2, heights[1] - far @ far / 4.5)

    return log_density


def hierarchy(groups=60):
    """Normal effects that the data hardly tell apart, so that much of the mass is in a funnel's neck.

    Also returns the posterior probability that their scale is below 0.1.
    """
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 2, groups)
    y = 1 + errors * rng.normal(size=groups)
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 2), shape=groups)
        pm.Normal("y", theta, errors, observed=y)
    taus, step = np.arange(0.005, 4, 0.01), 0.01
    logs = [stats.multivariate_normal(cov=25 + np.diag(errors**2 + t**2)).logpdf(y) for t in taus]
    logs += stats.halfcauchy(0, 2).logpdf(taus)
    return model, special.logsumexp(logs) + np.log(step), special.softmax(logs)[taus < 0.1].sum()


def _cluster(y, sd=20.0):
    """The log evidence of unit-variance points around one unknown mean."""
    n = len(y)
    squares = y @ y - y.sum() ** 2 / (n + sd**-2)
    return -0.5 * (n * np.log(2 * np.pi) + np.log1p(n * sd**2) + squares)


def _mixture_of(y, count, **options):
    with pm.Model() as model:
        means = pm.Normal("mu", 0, 20, shape=count, **options)
        pm.NormalMixture("y", pm.Dirichlet("w", np.ones(count)), means, 1, observed=y)
    return model


def _log_chance_of_sizes(sizes):
    count = len(sizes)
    return special.gammaln([count, *np.add(sizes, 1)]).sum() - special.gammaln(count + sum(sizes))


def separate_clusters(count, size=20):
    """A mixture whose clusters are so far apart that only the k! labellings of one partition count."""
    rng = np.random.default_rng(2)
    clusters = [14.0 * (j - count / 2) + rng.normal(size=size + j) for j in range(count)]
    partition = sum(map(_cluster, clusters)) + _log_chance_of_sizes([len(y) for y in clusters])
    return _mixture_of(np.concatenate(clusters), count), partition + special.gammaln(count + 1)


def overfitted_mixture(ordered=False):
    """Three components for two clusters, with the sum over every labelling of the points."""
    y = np.array([-4.2, -3.1, -3.8, -5.0, 3.5, 4.3, 2.9])
    terms = [
        sum(_cluster(y[z == j]) for j in range(3)) + _log_chance_of_sizes(np.bincount(z, None, 3))
        for z in map(np.array, itertools.product(range(3), repeat=len(y)))
    ]
    options = {"transform": pm.distributions.transforms.ordered} if ordered else {}
    return _mixture_of(y, 3, **options), special.logsumexp(terms)
