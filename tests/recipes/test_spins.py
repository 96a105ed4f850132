import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp

import mixwell as pm

METHODS = ["gibbs", "metropolis", "swendsen_wang", "wolff", "auto"]


def assert_mean(draws, exact):
    assert np.all(
        abs(draws.mean((0, 1)) - exact) <= 4.5 * np.nan_to_num(pm.mcse(draws * 1.0)) + 1e-6
    )


def lattice_matrix(shape, periodic):
    numbers, matrix = np.arange(np.prod(shape)).reshape(shape), np.zeros((np.prod(shape),) * 2)
    for position in np.ndindex(shape):
        for axis, n in enumerate(shape):
            if n > 1 and (periodic or position[axis] + 1 < n):
                beside = np.roll(numbers, -1, axis)[position]
                matrix[numbers[position], beside] += 1
    return matrix + matrix.T


def enumerated_ising(matrix, coupling, field):
    x = np.array(list(itertools.product([-1, 1], repeat=len(matrix))))
    logs = coupling * ((x @ matrix) * x).sum(1) / 2 + x @ np.ravel(field)
    return x, np.exp(logs - logsumexp(logs)), logsumexp(logs)


@pytest.mark.parametrize("method", METHODS)
def test_the_exact_values_of_a_small_torus(method):
    plain = pm.Ising((4, 4), 0.4).sample(40_000, method, random_seed=1).posterior
    assert_mean(plain["energy"].values, -1.379116)
    assert_mean(abs(plain["magnetization"].values), 0.764712)
    tilted = pm.Ising((4, 4), 0.3, 0.1).sample(40_000, method, random_seed=2).posterior
    assert_mean(tilted["energy"].values, -1.008816)
    assert_mean(tilted["magnetization"].values, 0.486972)


@pytest.mark.parametrize("method", ["gibbs", "auto"])
def test_onsagers_magnetisation(method):
    trace = pm.Ising((48, 48), 0.5).sample(3000, method, thin=2, random_seed=3)
    assert_mean(abs(trace.posterior["magnetization"].values), 0.911319)


@pytest.mark.parametrize("method", METHODS[:4])
@pytest.mark.parametrize(
    ("shape", "periodic", "coupling"),
    [
        ((3, 4), False, 0.5),
        ((3, 3), True, -0.3),
        ((2, 2, 3), True, 0.15),
        ((9,), True, 0.6),
        ((1, 1), True, 1),
    ],
)
def test_lattices_with_a_field_per_site(method, shape, periodic, coupling):
    field = np.random.default_rng(0).normal(0, 0.4, shape)
    matrix = lattice_matrix(shape, periodic)
    x, p, _ = enumerated_ising(matrix, coupling, field)
    model = pm.Ising(shape, coupling, field, periodic)
    draws = model.sample(10_000, method, keep_spins=True, random_seed=4).posterior
    assert_mean(draws["spins"].values, (p @ x).reshape(shape))
    assert_mean(draws["energy"].values, -p @ ((x @ matrix) * x).sum(1) / 2 / len(matrix))


@pytest.mark.parametrize("method", METHODS)
def test_a_frustrated_graph(method):
    rng = np.random.default_rng(1)
    matrix = np.triu(rng.normal(size=(9, 9)) * (rng.random((9, 9)) < 0.5), 1)
    matrix, field = matrix + matrix.T, rng.normal(0, 0.3, 9)
    x, p, log_z = enumerated_ising(matrix, 0.5, field)
    model = pm.Ising(sparse.csr_array(matrix), 0.5, field)
    spins = model.sample(20_000, method, keep_spins=True, random_seed=5).posterior["spins"].values
    assert_mean(spins[..., :1] * spins, p @ (x[:, :1] * x))
    estimate = model.log_partition(2000, random_seed=6)
    assert abs(estimate.value - log_z) < 5 * estimate.error < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_potts(method):
    field, matrix = (
        np.random.default_rng(2).normal(0, 0.4, (2, 4, 3)),
        lattice_matrix((2, 4), False),
    )
    x = np.array(list(itertools.product(range(3), repeat=8)))
    agreeing = ((x[:, :, None] == x[:, None, :]) * matrix).sum((1, 2)) / 2
    logs = 0.9 * agreeing + field.reshape(8, 3)[np.arange(8), x].sum(1)
    p, model = np.exp(logs - logsumexp(logs)), pm.Potts((2, 4), 0.9, field, False, states=3)
    draws = model.sample(10_000, method, keep_spins=True, random_seed=7).posterior
    assert_mean(draws["energy"].values, -p @ agreeing / 8)
    assert_mean(draws["spins"].values == 2, (p @ (x == 2)).reshape(2, 4))
    estimate = model.log_partition(2000, random_seed=8)
    assert abs(estimate.value - logsumexp(logs)) < 5 * estimate.error < 0.1


@pytest.mark.parametrize("method", ["metropolis", "wolff"])
def test_free_spins_reach_both_parities(method):
    trace = pm.Ising((2, 2), 0.0).sample(5000, method, keep_spins=True, random_seed=9)
    assert_mean(trace.posterior["spins"].values.prod((2, 3)), 0.0)


def test_errors_of_the_partition_function_cover_the_truth():
    estimates = [pm.Ising((4, 4), 0.4).log_partition(300, random_seed=seed) for seed in range(60)]
    scores = np.array([(e.value - 14.561093) / e.error for e in estimates])
    assert abs(scores.mean()) < 0.6 and 0.65 < scores.std() < 1.5


def test_a_seed_fixes_the_draws_whatever_the_cores():
    model = pm.Ising((8, 8), 0.44)
    a, b = (model.sample(2000, cores=cores, random_seed=1)["energy"] for cores in (1, 2))
    assert np.array_equal(a, b) and not np.array_equal(a[:2000], a[2000:4000])


def test_order_that_outlasts_a_first_order_transition_is_reported():
    with pytest.warns(pm.ConvergenceWarning) as caught:
        pm.Potts((16, 16), np.log(1 + 100**0.5) - 0.1, states=100).sample(
            200, "swendsen_wang", random_seed=1
        )
    assert "chains disagree:" in str(caught[0].message)


def test_slow_mixing_is_reported():
    with pytest.warns(pm.ConvergenceWarning):
        pm.Ising((64, 64), 0.4407).sample(300, "gibbs", random_seed=1)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pm.Ising((4, 0), 0.1), "shape"),
        (lambda: pm.Ising((4, 4), np.nan), "coupling"),
        (lambda: pm.Ising((4, 4), 0.1, np.zeros(5)), "field"),
        (lambda: pm.Ising([[0, 1], [0, 0]], 0.1), "symmetric"),
        (lambda: pm.Ising((4, 4), 0.1).sample(10, "wolf"), "wolff"),
        (lambda: pm.Ising((4, 4), 0.1).sample(10, chain=2), "chains"),
        (lambda: pm.Potts((4, 4), -1, states=3).sample(10, "wolff"), "negative"),
    ],
)
def test_bad_input(make, words):
    with pytest.raises((ValueError, TypeError), match=words):
        make()
