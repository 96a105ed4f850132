"""Births and deaths against exact posteriors of the count."""

import itertools

import numpy as np
import pytest
from scipy import special, stats
from support import assert_mean

import mixwell as pm


def test_change_points_match_enumeration():
    y = np.array([1, 2, 0, 1, 5, 6, 4, 2, 1])

    def loglike(position, rate, first):
        rates = np.append(first, rate)[np.searchsorted(position, np.arange(9))]
        return y @ np.log(rates) - rates.sum()

    # Each gap between neighbours gets a change point alike, and the rates are conjugate.
    evidence = np.zeros(4)
    for count in range(4):
        for cuts in itertools.product(range(1, 9), repeat=count):
            parts = np.split(y, sorted(cuts))
            logs = [
                special.gammaln(2 + p.sum()) - (2 + p.sum()) * np.log(1 + len(p)) for p in parts
            ]
            evidence[count] += np.exp(sum(logs)) / 8**count * stats.binom.pmf(count, 3, 0.4)
    rate = pm.Gamma.dist(2, 1)
    trace = pm.sample_birth_death(
        loglike,
        {"position": stats.uniform(0, 8), "rate": rate},
        pm.Binomial.dist(3, 0.4),
        1500,
        shared={"first": rate},
        tune=100,
        random_seed=1,
    )
    counts = trace.posterior["count"].values
    assert_mean(counts[..., None] == np.arange(1, 4), evidence[1:] / evidence.sum())
    np.testing.assert_array_equal(np.isfinite(trace["position"]).sum(1), trace["count"])


def test_a_tilted_poisson_process_of_whole_marks():
    trace = pm.sample_birth_death(
        lambda mark: np.log(0.5) * mark.sum(),
        {"mark": pm.Poisson.dist(2)},
        pm.Poisson.dist(4),
        tune=100,
        random_seed=2,
    )
    assert_mean(trace.posterior["count"], 4 * np.exp(-1))
    assert_mean(np.nansum(trace.posterior["mark"], -1), 4 * np.exp(-1))


def test_bad_input_is_named():
    marks = {"mark": pm.Normal.dist()}
    with pytest.raises(ValueError, match="count must be a distribution of one whole number"):
        pm.sample_birth_death(lambda mark: 0.0, marks, pm.Normal.dist())
    with pytest.raises(TypeError, match="must return one number"):
        pm.sample_birth_death(lambda mark: mark, marks, pm.Poisson.dist(2))
    with pytest.raises(ValueError, match="'count' is taken"):
        pm.sample_birth_death(lambda count: 0.0, {"count": pm.Normal.dist()}, pm.Poisson.dist(2))
