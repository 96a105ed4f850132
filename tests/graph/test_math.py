"""The functions of pm.math that are written through others, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from scipy import special
from support import compiled, finite_differences

import mixwell as pm
import mixwell.math as mw
from mixwell.graph import evaluate_batch, gradient, placeholder

MATRIX = np.array([[0.2, 0.9, -0.4], [0.7, -0.1, 0.3], [-0.6, 0.5, 0.8]])
KNOTS = np.array([-0.55, -0.2, 0.25, 0.4, 0.75])

# Each takes a module with NumPy's names and a 3 × 3 matrix.
LIKE_NUMPY = {
    "sort": lambda m, x: m.sort(x, axis=0),
    "argsort": lambda m, x: m.argsort(x),
    "argmax": lambda m, x: m.argmax(x, axis=1, keepdims=True) + m.argmin(x),
    "take_along_axis": lambda m, x: m.take_along_axis(x, np.array([[2], [0], [1]]), axis=1),
    "searchsorted": lambda m, x: m.searchsorted(KNOTS, x),
    "interp": lambda m, x: m.interp(x, KNOTS, KNOTS**2),
    "interp in its points": lambda m, x: m.interp(KNOTS, m.sort(x[0]), x[1]),
    "tile": lambda m, x: m.tile(x, (2, 1, 3)) + m.tile(x[0], 3),
    "repeat": lambda m, x: m.repeat(x, 2, axis=0) + m.repeat(x, [1, 0, 2], axis=1)[0],
    "roll": lambda m, x: m.roll(x, 2) + m.roll(x, -1, axis=0),
    "kron": lambda m, x: m.kron(x[:2], x[0]),
    "stacks": lambda m, x: m.vstack([m.hstack([x[0], x[1, 0]]), m.column_stack([x, x[0]])]),
    "linspace": lambda m, x: m.linspace(x[0], x[1, 1], 4) + m.linspace(0, x[0], 4, endpoint=False),
    "diff": lambda m, x: m.diff(x, 2, axis=0),
    "hypot": lambda m, x: m.hypot(x, m.exp2(x[0])) + m.i0(x) + m.isclose(x / x, [1, 1 + 1e-7, 1.1]),
    "broadcasting": lambda m, x: (
        m.broadcast_arrays(x[0], x)[0] + m.full_like(m.atleast_2d(x[0]), 2)
    ),
    "tensordot": lambda m, x: (
        m.tensordot(m.stack([x, x * x]), m.deg2rad(x), ([1], [1])) + m.tensordot(x, x)
    ),
    "einsum": lambda m, x: (
        m.einsum("ij,kj,k->ji", x, x, x[0]) + m.einsum("ja,j", x, x[1]) + m.einsum("ij->", x)
    ),
    "matrix_power": lambda m, x: sum(m.linalg.matrix_power(x, n) for n in (-2, 0, 1, 7)),
    "eye": lambda m, x: m.eye(2, 3, 1) @ x,
    "det": lambda m, x: m.linalg.det(x) + 2 * m.linalg.det(-x[:2, :2]) + 4 * m.linalg.det(-x),
    "norm": lambda m, x: m.linalg.norm(x) + m.linalg.norm(x, 1, 0) + m.linalg.norm(x[0], np.inf),
}
PAIRS = {name: (lambda x, f=f: f(mw, x), lambda x, f=f: f(np, x)) for name, f in LIKE_NUMPY.items()}
PAIRS |= {
    "erfinv": (
        lambda x: mw.erfinv(x) + mw.erfinv(x * 1e-12) * 1e12,
        lambda x: special.erfinv(x) + special.erfinv(x * 1e-12) * 1e12,
    ),
    "erfcinv": (lambda x: mw.erfcinv(1 + x), lambda x: special.erfcinv(1 + x)),
    "gamma": (lambda x: mw.gamma(3 * x), lambda x: special.gamma(3 * x)),
    "polygamma": (lambda x: mw.polygamma(2, x + 1), lambda x: special.polygamma(2, x + 1)),
    "fill_diagonal": (lambda x: mw.fill_diagonal(x, 1), lambda x: np.where(np.eye(3), 1, x)),
    "i1": (lambda x: mw.i1(9 * x), lambda x: special.i1(9 * x)),
    "expm": (lambda x: mw.expm(5 * x), lambda x: scipy.linalg.expm(5 * x)),
    "block_diag": (lambda x: mw.block_diag(x[:2], x), lambda x: scipy.linalg.block_diag(x[:2], x)),
    "cho_solve": (
        lambda x: mw.cho_solve((mw.cholesky(x @ x.T), True), x[0]),
        lambda x: np.linalg.solve(x @ x.T, x[0]),
    ),
    "NumPy's own on a variable": (
        lambda x: np.tile(np.sort(x), 2),
        lambda x: np.tile(np.sort(x), 2),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_value_and_gradient(name):
    ours, theirs = PAIRS[name]
    x, expected = placeholder("x", (3, 3)), theirs(MATRIX)
    weights = np.random.default_rng(0).normal(size=np.shape(expected))
    found, slopes = compiled([x], [ours(x), *gradient(mw.sum(ours(x) * weights), [x])])(MATRIX)
    with pm.Model():
        of_data = ours(pm.Data("x", np.eye(3) + MATRIX.T / 20 - 0.5))
        pm.set_data({"x": MATRIX})
    for value in (found, ours(mw.constant(MATRIX)).eval(), of_data.eval()):
        assert value.shape == np.shape(expected)
        np.testing.assert_allclose(value, expected, 1e-11, 1e-13)
    (differences,) = finite_differences(lambda x: np.sum(theirs(x) * weights), [MATRIX + 0], 1e-4)
    np.testing.assert_allclose(slopes, differences, 1e-6, 1e-7)


def test_sorting_is_stable():
    x = placeholder("x", (5,))
    (order,) = compiled([x], [mw.argsort(x)])(np.array([2.0, 1, 2, 1, 0]))
    assert order.tolist() == [4, 1, 3, 0, 2]


def test_singular_determinant():
    assert mw.det(np.ones((3, 3))).eval() == 0


def test_set_subtensor_tells_equal_elements_apart():
    a, x = placeholder("a"), mw.zeros(4)
    for t in range(1, 4):
        x = mw.set_subtensor(x[t], a * x[t - 1] + 1)
    x = mw.inc_subtensor(x[[0, 0, 3]], 10)
    assert x.eval({a: 2.0}).tolist() == [20, 1, 3, 17]
    with pytest.raises(TypeError, match="set_at"):
        mw.set_subtensor(np.zeros(3)[1:], a)


@pytest.mark.parametrize(
    "start",
    [
        lambda a: mw.full((3, 2), a),
        lambda a: mw.as_tensor(np.ones((3, 2))),
        lambda a: mw.stack([a] * 3),
    ],
)
def test_set_subtensor_when_its_new_value_is_an_equal_part(start):
    a = placeholder("a")
    x = start(a)
    for changed in (mw.set_subtensor(x[1], 5 * x[0]), x[1].inc(4 * x[2])):
        assert changed.eval({a: 1.0}).reshape(3, -1)[:, 0].tolist() == [1, 5, 1]


def test_the_equals_sign_compares_elements():
    z, w = placeholder("z", (3,), "int"), placeholder("w", (), "int")
    point = {z: [0, 1, 2], w: 2}
    assert mw.switch(z == 0, 5, 7).eval(point).tolist() == [5, 7, 7]
    assert (2.0 * (z != w) + np.where(w == z, 10, 0)).eval(point).tolist() == [2, 2, 10]
    assert mw.sum([w == 2, (z == 1)[1]]).eval(point) == 2 and (z == w).shape == (3,)
    assert z in [w, z] and z not in [w]
    with pytest.raises(TypeError, match=r"pm\.math\.where"):
        bool(w == 2)


def test_a_third_argument_is_refused_where_numpy_would_write_to_it():
    with pytest.raises(TypeError, match=r"maximum takes the arguments \(a, b\)"):
        mw.maximum(placeholder("x"), 0, 1)


def test_dimshuffle():
    x = mw.as_tensor(MATRIX[:2, None])
    np.testing.assert_array_equal(
        x.dimshuffle(2, "x", 0).eval(), MATRIX[:2].T[:, None], strict=True
    )


def test_a_long_scan_is_evaluated_for_each_of_a_batch_and_folded():
    rates, xs, rate = np.array([0.5, 0.9]), np.sin(np.arange(2000)), placeholder("rate")
    expected = [scipy.signal.lfilter([1], [1, -r], xs) for r in rates]
    (found,) = evaluate_batch([pm.scan(lambda c, x: rate * c + x, 0, xs)], {rate: rates}, 2)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(
        pm.scan(lambda c, x: 0.5 * c + x, 0, xs).value, expected[0], atol=1e-12
    )
    with pytest.raises(IndexError, match="index 1999"):
        pm.scan(lambda c, i: c + mw.as_tensor(xs[1:])[i], 0, np.arange(2000))


def test_packed_triangles():
    packed = np.arange(1.0, 7)
    assert mw.expand_packed_triangular(3, packed).eval().tolist() == [
        [1, 0, 0],
        [2, 3, 0],
        [4, 5, 6],
    ]
    upper = mw.expand_packed_triangular(3, packed, lower=False)
    assert upper.eval().tolist() == [[1, 2, 3], [0, 4, 5], [0, 0, 6]]
    assert mw.expand_packed_triangular(3, packed, diagonal_only=True).eval().tolist() == [1, 3, 6]


def test_a_missing_name_suggests_the_nearest():
    with pytest.raises(AttributeError, match="'logsumexp'"):
        mw.log_sum_exp  # noqa: B018


def test_second_derivatives_behind_where():
    """At x = 1 the adjoint of the logarithm is 0 by coincidence; at 0 and -1 it is discarded."""
    x = placeholder("x", (3,))
    (first,) = gradient(mw.sum(mw.where(x > 0, mw.log(mw.sqrt(x) * x) ** 2, x**2)), [x])
    (second,) = compiled([x], gradient(mw.sum(first), [x]))(np.array([1.0, 0.0, -1.0]))
    np.testing.assert_allclose(second, [4.5, 2, 2])
