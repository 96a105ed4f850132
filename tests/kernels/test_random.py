"""The compiled variate routines against SciPy's distribution functions."""

import numpy as np
import pytest
from scipy import stats

from mixwell.kernels import bulk, random
from mixwell.native import EntryPoint, doubles

COUNT = 40_000
GAMMA, LOG_GAMMA, BETA, TRUNCATED, BELOW, CATEGORICAL = range(6)


@EntryPoint
def _fill(generator, kind, parameters, out):
    p = doubles(parameters)
    for i in range(COUNT):
        if kind == GAMMA:
            x = random.gamma(generator, p[0])
        elif kind == LOG_GAMMA:
            x = random.log_gamma(generator, p[0])
        elif kind == BETA:
            x = random.beta(generator, p[0], p[1])
        elif kind == TRUNCATED:
            x = random.truncated_normal(generator, p[0], p[1])
        elif kind == BELOW:
            x = random.below(generator, int(p[0]))
        else:
            for j in range(4):
                p[4 + j] = p[j]
            x = random.categorical_from_logs(generator, parameters + 32, 4)
        doubles(out)[i] = x
    return 0


def draws(kind, *parameters):
    out, padded = np.zeros(COUNT), np.array([*parameters, 0, 0, 0, 0], float)
    _fill(random.new_state(np.random.SeedSequence(1)), kind, padded, out)
    return out


BOUNDS = [(-np.inf, np.inf), (0, np.inf), (-0.1, 1.2), (0.5, 1.8), (1, 2.5), (40, np.inf)]
BOUNDS += [(-np.inf, -3), (-30.01, -30), (-2, 0.3)]


@pytest.mark.parametrize(
    ("kind", "parameters", "family"),
    [
        *[(GAMMA, (a,), stats.gamma) for a in (0.2, 1, 7.5, 1e6)],
        *[(LOG_GAMMA, (a,), stats.loggamma) for a in (1e-3, 3)],
        *[(BETA, ab, stats.beta) for ab in ((0.3, 0.5), (0.4, 6), (20, 3))],
        *[(TRUNCATED, limits, stats.truncnorm) for limits in BOUNDS],
        (BELOW, (3 * 2**30,), lambda n: stats.uniform(0, n)),
        (BELOW, (3 * 2**61,), lambda n: stats.uniform(0, n)),
    ],
)
def test_variates_follow_their_law(kind, parameters, family):
    assert stats.kstest(draws(kind, *parameters), family(*parameters).cdf).pvalue > 1e-4


def test_categories_without_weight_are_never_drawn():
    counts = np.bincount(draws(CATEGORICAL, np.nan, 900, 900 + np.log(3), -np.inf).astype(int))
    assert len(counts) == 3
    assert counts[0] == 0
    assert stats.binomtest(int(counts[1]), COUNT, 0.25).pvalue > 1e-4
    assert (draws(CATEGORICAL, *[-np.inf] * 4) == -1).all()


@EntryPoint
def _normals_one_by_one(generator, out, count):
    for i in range(count):
        doubles(out)[i] = random.normal(generator)
    return 0


def test_normals_in_bulk_are_those_made_one_by_one():
    states = [random.new_state(np.random.SeedSequence(1)) for _ in range(2)]
    together, singly = np.zeros((2, COUNT))
    bulk.fill_normal(states[0], together, COUNT)
    _normals_one_by_one(states[1], singly, COUNT)
    assert (together == singly).all() and (states[0] == states[1]).all()
    assert stats.kstest(together, "norm").pvalue > 1e-4
