"""Finite chains against closed forms and brute force."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from support import SIGMAS

import mixwell as pm


def walk(n, up=0.5):
    stay = np.zeros(n)
    stay[[0, -1]] = 1 - up, up
    return sparse.diags_array(
        [np.full(n - 1, 1 - up), stay, np.full(n - 1, up)], offsets=[-1, 0, 1]
    )


def random_chain(n, seed):
    T = np.random.default_rng(seed).random((n, n)) ** 6
    return T / T.sum(1, keepdims=True)


@pytest.mark.parametrize("T", [walk(21), walk(21).toarray().tolist()])
def test_the_textbook_walk(T):
    chain = pm.MarkovChain(T)
    np.testing.assert_allclose(chain.stationary, 1 / 21)
    assert chain.is_reversible and chain.is_ergodic
    assert chain.spectral_gap == pytest.approx(0.0111692, abs=1e-7)
    assert chain.conductance == pytest.approx(0.05)
    assert chain.mixing_time(0.25) == 84


@pytest.mark.parametrize("n", [2, 3, 9])
def test_a_random_chain_against_brute_force(n):
    T = random_chain(n, n)
    chain, law = pm.MarkovChain(T), np.linalg.matrix_power(T, 2**16)[0]
    np.testing.assert_allclose(chain.stationary, law)
    assert chain.is_reversible == (n == 2)
    assert chain.spectral_gap == pytest.approx(1 - np.sort(abs(np.linalg.eigvals(T)))[-2])
    sets = [np.array(s) for s in itertools.product([False, True], repeat=n)]
    ratios = [law[s] @ T[s][:, ~s].sum(1) / law[s].sum() for s in sets if 0 < law[s].sum() <= 0.5]
    assert chain.conductance == pytest.approx(min(ratios))
    t = chain.mixing_time(1e-3)
    before, at = (abs(np.linalg.matrix_power(T, s) - law).sum(1).max() / 2 for s in (t - 1, t))
    assert before > 1e-3 >= at
    np.testing.assert_allclose(chain.distribution(1, 3), (T @ T @ T)[1])
    np.testing.assert_allclose(chain.distribution(law[::-1], 10**15), law)


def test_a_path_has_the_transition_frequencies():
    T = random_chain(4, 1)
    path = pm.MarkovChain(T).simulate(200000, 2, random_seed=1)
    counts = np.bincount(4 * path[:-1] + path[1:], minlength=16).reshape(4, 4)
    expected = counts.sum(1, keepdims=True) * T
    assert len(path) == 200000 and path[0] == 2
    assert (abs(counts - expected) < SIGMAS * np.sqrt(expected) + 3).all()


def test_periodic_and_reducible_chains_say_so():
    cycle = pm.MarkovChain(np.roll(np.eye(3), 1, 1))
    assert (cycle.period, cycle.is_ergodic, cycle.is_reversible) == (3, False, False)
    assert cycle.spectral_gap == 0 and cycle.mixing_time() == np.inf
    np.testing.assert_allclose(cycle.stationary, 1 / 3)
    ruin = pm.MarkovChain([[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]])
    assert not ruin.is_irreducible and not ruin.is_ergodic and ruin.conductance == 0
    np.testing.assert_array_equal(ruin.stationary_laws, [[1, 0, 0], [0, 0, 1]])
    with pytest.raises(ValueError, match="reducible"):
        _ = ruin.stationary
    absorbing = pm.MarkovChain([[0.5, 0.5], [0, 1]])
    assert absorbing.stationary.tolist() == [0, 1] and absorbing.mixing_time(0.1) == 4


def test_large_sparse_chains():
    n = 20000
    assert pm.MarkovChain(walk(n)).spectral_gap == pytest.approx(1 - np.cos(np.pi / n), rel=1e-5)
    drift = pm.MarkovChain(walk(n, 1 / 3))
    assert drift.is_reversible
    np.testing.assert_allclose(drift.stationary[:900], 0.5 ** np.arange(1, 901), rtol=1e-9)
    ahead = np.random.default_rng(0).uniform(0.2, 0.9, n)
    ring = sparse.diags_array([ahead[-1:], 1 - ahead, ahead[:-1]], offsets=[1 - n, 0, 1])
    np.testing.assert_allclose(pm.MarkovChain(ring).stationary, 1 / ahead / (1 / ahead).sum())


def test_a_bound_on_the_conductance_is_called_one():
    T = 0.99 * np.kron(np.eye(2), np.full((20, 20), 1 / 20)) + 0.01 * random_chain(40, 2)
    chain = pm.MarkovChain(T)
    with pytest.warns(UserWarning, match="only be bounded"):
        assert chain.spectral_gap / 2 <= chain.conductance < 0.01


@pytest.mark.parametrize(
    "T, message",
    [
        ([[0.5, 0.5]], "square"),
        ([[0.9, 0.5], [0.1, 0.5]], "transpose"),
        ([[1.5, -0.5], [0, 1]], r"T\[0, 1\] is -0.5"),
        ([[np.nan, 1], [0, 1]], "nan"),
    ],
)
def test_bad_matrices_are_refused(T, message):
    with pytest.raises(ValueError, match=message):
        pm.MarkovChain(T)
