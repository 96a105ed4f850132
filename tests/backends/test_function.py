"""What compiled code promises beyond the right value."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from support import compiled, finite_differences

import mixwell as pm
import mixwell.math as mw
from mixwell.backends import padded_zeros
from mixwell.graph import evaluate, gradient, placeholder


def assert_matches_interpreter(inputs, output, arrays, rtol=1e-10):
    outputs = [output, *gradient(output, inputs)]
    expected = evaluate(outputs, dict(zip(inputs, arrays, strict=True)))
    for got, want in zip(compiled(inputs, outputs)(*arrays), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=rtol, atol=1e-12)


@pytest.mark.parametrize("bad", [-1.0, 5.0, 1e18, -1e300, 2.5, np.nan, np.inf])
@pytest.mark.parametrize("count", [1, 3, 20, 200])
def test_an_index_out_of_range_is_reported_and_touches_nothing(bad, count, vector_width):
    table, index = placeholder("table", (5, 3)), placeholder("index", (count,), "int")
    total = mw.sum(table[index] ** 2) + mw.sum(mw.add_at(table[:, 0], index, 1.0) ** 2)
    run, positions = (
        compiled([table, index], [total, *gradient(total, [table])]),
        np.full(count, 4.0),
    )
    run(np.ones((5, 3)), positions)
    assert run.status == 0
    positions[-1] = bad
    assert np.isfinite(run(np.ones((5, 3)), positions)[1]).all()
    assert run.status == 1


def test_buffers_that_are_too_small_are_refused():
    x = placeholder("x", (10,))
    with pytest.raises(ValueError, match="must hold"):
        compiled([x], [2 * x]).function(padded_zeros(10), padded_zeros(9))


def test_code_depends_on_the_graph_and_not_on_the_data():
    def text(rows):
        rng, b = np.random.default_rng(rows), placeholder("b", (40,))
        eta = rng.normal(size=(rows, 40)) @ b + b[rng.integers(40, size=rows)] + rng.normal()
        total = mw.sum(mw.softplus(eta))
        return compiled([b], [total, *gradient(total, [b])]).function.text

    assert text(300) == text(70_001)


@pytest.mark.parametrize("length", [1, 3, 8, 9, 50])
@pytest.mark.parametrize("runs", [False, True])
def test_indexed_rows(length, runs, vector_width):
    rng, table = np.random.default_rng(length), placeholder("table", (length,))
    index = rng.integers(length, size=41).repeat(8) if runs else rng.integers(length, size=333)
    total = mw.sum(mw.sin(table[::-1][index] * rng.normal(size=len(index))))
    assert_matches_interpreter([table], total, [rng.normal(size=length)])


@pytest.mark.parametrize("order", [1, 2, 8, 9, 64, 65, 90])
def test_linear_algebra_on_both_sides_of_the_switch_to_lapack(order, vector_width):
    rng = np.random.default_rng(order)
    a, b = placeholder("a", (order, order)), placeholder("b", (order, 11))
    arrays = [rng.normal(size=a.shape), rng.normal(size=b.shape)]
    matrix = a @ a.T + order * np.eye(order)
    factor = mw.cholesky(matrix)
    results = [
        factor,
        mw.solve_triangular(factor, b, lower=True),
        mw.solve(matrix, b),
        mw.logdet(matrix),
    ]
    plain = arrays[0] @ arrays[0].T + order * np.eye(order)
    lower = np.linalg.cholesky(plain)
    expected = [lower, scipy.linalg.solve_triangular(lower, arrays[1], lower=True),
                np.linalg.solve(plain, arrays[1]), np.linalg.slogdet(plain)[1]]  # fmt: skip
    for got, want in zip(compiled([a, b], results)(*arrays), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-11)
    assert_matches_interpreter([a, b], sum(mw.sum(mw.sin(x)) for x in results), arrays, 1e-8)


@pytest.mark.parametrize("order", [1, 5, 70])
def test_a_failed_factorisation_gives_nan(order):
    a = placeholder("a", (order, order))
    matrix = np.diag([1.0] * (order - 1) + [0.0])
    outputs = [mw.cholesky(a), mw.solve(a, np.ones(order))]
    for results in (compiled([a], outputs)(matrix), evaluate(outputs, {a: matrix})):
        assert all(np.isnan(result).all() for result in results)


def test_scan_with_tuples_closures_and_a_scan_inside():
    xs, rate, matrix = placeholder("xs", (7, 3)), placeholder("rate"), placeholder("matrix", (3, 3))

    def step(carry, x):
        (level, vector), (row, weight) = carry, x
        inner = pm.scan(lambda total, item: rate * total + item * level, 0.0, vector)
        return mw.tanh(inner[-1] + weight), mw.sin(matrix @ vector[::-1] + row)

    levels, vectors = pm.scan(step, (rate, np.ones(3)), (xs, np.arange(7) / 7))
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=x.shape) for x in (xs, rate, matrix)]

    def by_hand(xs, rate, matrix):
        level, vector, total = rate, np.ones(3), 0.0
        for t, row in enumerate(xs):
            inner = level * np.polyval(vector, rate)
            level, vector = np.tanh(inner + t / 7), np.sin(matrix @ vector[::-1] + row)
            total += level * vector.sum()
        return total

    total = mw.sum(levels[:, None] * vectors)
    value, *slopes = compiled([xs, rate, matrix], [total, *gradient(total, [xs, rate, matrix])])(
        *arrays
    )
    assert value == pytest.approx(by_hand(*arrays), rel=1e-12)
    for got, want in zip(slopes, finite_differences(by_hand, arrays), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-8)


@pytest.mark.parametrize("centre", [-300.0, 0.0, 300.0])
@pytest.mark.parametrize("rows", [129, 50_001])
def test_sum_of_softplus_through_a_running_product(rows, centre, vector_width):
    x, leaf = centre + np.random.default_rng(rows).normal(size=rows), placeholder("x", (rows,))
    run_sums = compiled([leaf], [mw.sum(mw.softplus(leaf)), mw.sum(mw.logaddexp(leaf, centre))])
    expected = [np.logaddexp(0, x).sum(), np.logaddexp(centre, x).sum()]
    np.testing.assert_allclose(run_sums(x), expected, rtol=1e-13)
    x[-1] = np.nan
    assert np.isnan(run_sums(x)).all()


@pytest.mark.skipif(sys.platform != "linux", reason="it arranges Linux's address space")
def test_code_links_when_the_free_pages_are_gigabytes_apart():
    program = """
import ctypes, mmap, mixwell as pm
def density():
    with pm.Model() as model:
        pm.LogNormal("x", shape=9)
        if ballast:
            pm.Potential("more", pm.math.erfc(model["x"]))
    return model.logp_and_grad({"x": 1})[0]
ballast = None
density()
libc, size = ctypes.CDLL(None), ctypes.c_size_t
libc.mmap.restype = size
def reserve(length):
    return libc.mmap(None, size(length), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, size(0))
ballast = reserve(8 << 30)
while reserve(mmap.PAGESIZE) > ballast:
    pass
libc.munmap(size(ballast + (7 << 30)), size(mmap.PAGESIZE))
print(density())
"""
    value = float(subprocess.check_output([sys.executable, "-c", program]))
    assert value == pytest.approx(9 * (scipy.special.erfc(1) - np.log(2 * np.pi) / 2))
