"""Variable selection against least squares on every subset."""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import SIGMAS

import mixwell as pm


def regression(rows, columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X[:, 1] = X[:, 0] + 0.02 * rng.normal(size=rows)
    return X, 3 + X[:, 0] + 0.4 * X[:, 2] + rng.normal(size=rows)


def brute_force(X, y, g, prior):
    (n, p), logs = X.shape, {}
    for subset in itertools.product([False, True], repeat=p):
        design = np.column_stack([np.ones(n), X[:, subset]])
        if np.linalg.matrix_rank(design) == design.shape[1]:
            unexplained = np.var(y - design @ np.linalg.lstsq(design, y)[0]) / np.var(y)
            logs[subset] = (
                (n - design.shape[1]) / 2 * np.log1p(g)
                - (n - 1) / 2 * np.log1p(g * unexplained)
                + np.log(np.where(subset, prior, 1 - prior)).sum()
            )
    chances = np.exp(list(logs.values()) - np.logaddexp.reduce(list(logs.values())))
    best = tuple(np.flatnonzero(list(logs)[chances.argmax()]))
    return chances @ np.array(list(logs)), best, chances.max()


@pytest.mark.parametrize("method", ["enumerate", "sample"])
@pytest.mark.parametrize("rows, duplicate", [(60, False), (60, True), (6, False)])
def test_inclusion_matches_brute_force(method, rows, duplicate):
    X, y = regression(rows, 8, 1)
    X[:, 7] = X[:, 2] if duplicate else X[:, 7] * 1e9
    prior = np.linspace(0.2, 0.6, 8)
    expected, best, chance = brute_force(X / X.std(0), y, 25.0, prior)
    found = pm.select_variables(X, y, g=25, prior_inclusion=prior, method=method, random_seed=1)
    assert (np.abs(found.inclusion - expected) <= SIGMAS * found.error + 1e-8).all()
    assert found.error.max() < 0.005
    assert found.models[best] == pytest.approx(chance, abs=0.02 if method == "sample" else 1e-8)


def test_errors_are_neither_too_small_nor_inflated():
    X, y = regression(80, 12, 2)
    exact = pm.select_variables(X, y).inclusion
    runs = [
        pm.select_variables(X, y, method="sample", draws=2000, random_seed=s) for s in range(40)
    ]
    assert 0.7 < np.std([(run.inclusion - exact) / run.error for run in runs]) < 1.4


def test_twins_whose_bayes_factors_overflow():
    rng = np.random.default_rng(5)
    X = rng.normal(size=(5000, 10))
    X[:, 1] = X[:, 0] + 0.002 * rng.normal(size=5000)
    y = 5 * X[:, 0] + 3 * X[:, 2] + rng.normal(size=5000)
    found = pm.select_variables(X, y, method="sample", random_seed=5)
    exact = pm.select_variables(X, y).inclusion
    assert (np.abs(found.inclusion - exact) <= SIGMAS * found.error + 1e-8).all()
    assert found.error.max() < 0.005 and str(found).split()[:3] == ["inclusion", "error", "2"]


def test_more_columns_than_rows():
    rng = np.random.default_rng(3)
    X = pd.DataFrame(rng.normal(size=(80, 200))).add_prefix("gene")
    y = 2 * X.gene5 - 2 * X.gene77 + rng.normal(size=80)
    found = pm.select_variables(X, y, prior_inclusion=0.01, random_seed=3)
    assert found.method == "sample" and found.names[77] == "gene77"
    assert found.inclusion[[5, 77]].min() > 0.99 and np.median(found.inclusion) < 0.01


def test_bad_input_is_named():
    X, y = regression(20, 4, 4)
    for arguments, options, message in [
        ((np.column_stack([np.ones(20), X]), y), {}, "column 0 of X is constant"),
        ((X, y[:, None]), {}, r"\(20, 4\) and \(20, 1\)"),
        ((np.where(X[3, 1] == X, np.nan, X), y), {}, r"X has .* at position \(3, 1\)"),
        ((pd.DataFrame(X), pd.Series(y)[::-1]), {}, "another order"),
        ((X, y), {"prior_inclusion": 1}, "prior_inclusion"),
        ((X, y), {"g": 0}, "g must be positive"),
    ]:
        with pytest.raises(ValueError, match=message):
            pm.select_variables(*arguments, **options)
