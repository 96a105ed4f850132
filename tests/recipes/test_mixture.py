import itertools
from functools import cache

import numpy as np
import pytest
from scipy.special import gammaln, multigammaln, softmax

import mixwell as pm

X = np.random.default_rng(0).normal(size=(8, 2)) + np.repeat([[0, 0], [2.5, 1]], 4, 0)
MEAN, KAPPA, NU, SCALE = np.array([1.0, 0.2]), 0.3, 5.0, np.array([[2.0, 0.6], [0.6, 1.0]])
PRIOR = {"mean": MEAN, "kappa": KAPPA, "nu": NU, "scale": SCALE, "concentration": 0.8}


@cache
def posterior_of_cluster(rows):
    """The log evidence of some rows, and their component's expected mean and covariance."""
    x, n = X[list(rows)], len(rows)
    centre = x.mean(0) if n else MEAN
    scale = SCALE + (x - centre).T @ (x - centre)
    scale = scale + KAPPA * n / (KAPPA + n) * np.outer(centre - MEAN, centre - MEAN)
    log_evidence = (
        multigammaln((NU + n) / 2, 2)
        - multigammaln(NU / 2, 2)
        + (NU * np.linalg.slogdet(SCALE)[1] - (NU + n) * np.linalg.slogdet(scale)[1]) / 2
        + np.log(KAPPA / (KAPPA + n))
        - n * np.log(np.pi)
    )
    return log_evidence, (KAPPA * MEAN + n * centre) / (KAPPA + n), scale / (NU + n - 3)


def labellings(k):
    if k:
        return list(itertools.product(range(k), repeat=8))
    partitions = [(0,)]
    for _ in range(7):
        partitions = [(*z, label) for z in partitions for label in range(max(z) + 2)]
    return partitions


def assert_mean(draws, exact):
    assert np.all(abs(draws.mean((0, 1)) - exact) <= 4.5 * pm.mcse(draws.astype(float)) + 1e-9)


@pytest.mark.parametrize(
    ("k", "collapsed", "proposals"),
    [(2, True, 1), (2, False, 1), (3, True, 1), (3, False, 1), (3, False, 10), (None, True, 1)],
)
def test_agrees_with_enumeration(k, collapsed, proposals, monkeypatch):
    """With many proposals, it is mostly splits and merges that are tested."""
    monkeypatch.setattr("mixwell.recipes.mixture._PROPOSALS", proposals)
    z, logs, first = np.array(labellings(k)), [], []
    for labels in z:
        clusters = [tuple(np.flatnonzero(labels == j)) for j in range(k or labels.max() + 1)]
        counts = np.array([len(rows) for rows in clusters])
        prior = gammaln(counts + 0.8) if k else gammaln(counts) + np.log(0.8)
        logs.append(prior.sum() + sum(posterior_of_cluster(rows)[0] for rows in clusters))
        weight = (counts[labels[0]] + 0.8) / (8 + 0.8 * k) if k else counts[labels[0]] / 8.8
        first.append((weight, *posterior_of_cluster(clusters[labels[0]])[1:]))
    p = softmax(logs)
    trace = pm.GaussianMixture(k, **PRIOR).sample(X, 10_000, collapsed, random_seed=1)
    drawn = trace.posterior["z"].values
    together = drawn[..., :, None] == drawn[..., None, :]
    exact = np.tensordot(p, z[:, :, None] == z[:, None, :], 1)
    assert_mean(together[..., 0, 1:], exact[0, 1:])
    assert_mean(together[..., 7, :7], exact[7, :7])
    assert np.allclose(pm.coclustering(trace, "z"), together.mean((0, 1)))
    chain, draw = np.indices(drawn.shape[:2])
    for name, expected in zip(
        ["weights", "means", "covariances"], zip(*first, strict=True), strict=True
    ):
        own = trace.posterior[name].values[chain, draw, drawn[..., 0]]
        assert_mean(own, np.tensordot(p, np.array(expected), 1))


@pytest.mark.parametrize(("k", "d"), [(3, 1), (3, 3), (None, 2)])
def test_finds_clusters_far_from_the_origin_and_relabels_them(k, d):
    rng = np.random.default_rng(1)
    truth = rng.choice(3, 300, p=[0.2, 0.3, 0.5])
    data = 1e8 + 1e3 * (8 * truth[:, None] + rng.normal(size=(300, d)))
    trace = pm.GaussianMixture(k).sample(data[:, 0] if d == 1 else data, random_seed=2)
    largest_first = np.median(trace["means"], 0)[:3]
    assert np.allclose((largest_first - 1e8) / 8e3, [[2], [1], [0]], atol=0.08)
    assert np.allclose(trace["weights"].sum(1), 1)
    assert abs(pm.coclustering(trace) - (truth[:, None] == truth)).mean() < 0.03
    aligned = pm.relabel(trace)
    weights, means = (np.median(aligned[name], 0) for name in ("weights", "means"))
    assert np.allclose((means[-3:] - 1e8) / 8e3, np.arange(3)[:, None], atol=0.08)
    shares = (aligned["z"][..., None] == np.arange(len(weights))).mean((0, 1))
    assert np.allclose(aligned["weights"].mean(0), shares, atol=0.01)
    # A Dirichlet process rightly gives some of the weight to small further clusters.
    if k:
        assert np.allclose(weights, np.bincount(truth) / 300, atol=0.03)
        assert (aligned["z"] == truth).mean() > 0.97


@pytest.mark.parametrize(
    ("d", "apart", "sds"), [(1, 1000, [1, 1]), (1, 60, [10, 0.1]), (20, 4, [1, 1])]
)
def test_the_default_prior_follows_the_spread_within_clusters(d, apart, sds):
    second = (np.arange(100) >= 60)[:, None]
    data = np.random.default_rng(0).normal(
        apart * second, np.where(second, sds[1], sds[0]), (100, d)
    )
    trace = pm.GaussianMixture(2).sample(
        data, 100, tune=50, compute_convergence_checks=False, random_seed=1
    )
    assert abs(pm.coclustering(trace) - (second == second.T)).mean() < 0.02
    variances = np.median(trace["covariances"], 0)[:2].trace(axis1=1, axis2=2)
    assert np.allclose(
        variances, [data[:60].var(0).sum(), data[60:].var(0).sum()], rtol=0.15, atol=0
    )


def test_long_clusters_side_by_side_are_told_apart():
    second = np.arange(500) >= 300
    data = np.random.default_rng(0).normal(np.outer(second, [0, 8])) @ [[10, 10], [-0.3, 0.3]]
    trace = pm.GaussianMixture(2).sample(
        data, 20, tune=20, compute_convergence_checks=False, random_seed=1
    )
    assert (trace["z"] == second).mean() > 0.99


def test_a_small_far_cluster_is_found():
    data = np.random.default_rng(0).normal(np.repeat([0, 9, 25], [3000, 2000, 4]))
    trace = pm.GaussianMixture(3).sample(
        data, 20, tune=100, compute_convergence_checks=False, random_seed=1
    )
    assert np.allclose(np.median(trace.posterior["means"], 1)[..., 0], [0, 9, 25], atol=2)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pm.GaussianMixture(0), "k"),
        (lambda: pm.GaussianMixture(2, concentraton=1), "concentration"),
        (lambda: pm.GaussianMixture(2).sample([1.0, np.nan]), "position 1"),
        (lambda: pm.GaussianMixture(2, nu=0.5).sample(X), "nu"),
        (lambda: pm.GaussianMixture(2, scale=[[1, 2], [2, 1]]).sample(X), "positive definite"),
        (lambda: pm.GaussianMixture(None).sample(X, collapsed=False), "collapsed"),
    ],
)
def test_bad_input(make, words):
    with pytest.raises((ValueError, TypeError), match=words):
        make()
