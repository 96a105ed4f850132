import numpy as np
import pytest
from support import compiled, finite_differences

import mixwell.math as mw
from mixwell.graph import as_node, evaluate, gradient, placeholder
from mixwell.graph.node import OPS

INDEX = np.array([[2, 0], [1, 1]])
KEYS = [
    np.s_[1], np.s_[-1, ::-2], np.s_[..., 1], np.s_[None, 1:, None], np.s_[INDEX], np.s_[:, INDEX],
    np.s_[INDEX, :, [0, 3]], np.s_[:, INDEX, [0, 3]], np.s_[1, :, [0, 3]], np.s_[:, 1, [0, -2]],
    np.s_[[0, 1], None, [1, 2]], np.s_[:, [0, 1], ..., [1, 2]], np.s_[[True, False, True]], np.s_[5:],
    np.s_[np.arange(12).reshape(3, 4) % 3 == 0], np.s_[..., np.arange(5) > 1], np.s_[()], np.s_[[]],
]  # fmt: skip


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_means_what_numpy_means(key):
    array, leaf = np.arange(60.0).reshape(3, 4, 5), placeholder("x", (3, 4, 5))
    np.testing.assert_array_equal(leaf[key].eval({leaf: array}), array[key], strict=True)
    np.testing.assert_array_equal(compiled([leaf], [leaf[key]])(array)[0], array[key], strict=True)
    counts = np.zeros(array.shape)
    np.add.at(counts, key, 1)
    np.testing.assert_array_equal(
        gradient(mw.sum(leaf[key]), [leaf])[0].eval({leaf: array}), counts
    )


# Integer orders only.
_NOT_BY_DIFFERENCES = {"zeta", "stop_gradient"}


@pytest.mark.parametrize(
    "name", [n for n, op in OPS.items() if op.elementwise and n not in _NOT_BY_DIFFERENCES]
)
@pytest.mark.parametrize("length", [1, 11])
def test_every_elementwise_operation(name, length):
    op, rng = OPS[name], np.random.default_rng(length)
    leaves = [placeholder("x", (length,)) for _ in range(op.elementwise)]
    arrays = [rng.uniform(0.1, 0.9, length) + (name == "arccosh") for _ in leaves]
    total = mw.sum(op(*leaves) * rng.normal(size=length))
    value, *slopes = compiled(leaves, [total, *gradient(total, leaves)])(*arrays)

    def interpreted(*point):
        return evaluate([total], dict(zip(leaves, point, strict=True)))[0]

    assert value == pytest.approx(interpreted(*arrays), rel=1e-13)
    for got, want in zip(slopes, finite_differences(interpreted, arrays), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("expression", "x", "value", "slope"),
    [
        (lambda x: mw.log(mw.sigmoid(x)), -800.0, -800.0, 1.0),
        (lambda x: mw.log(1 - mw.sigmoid(x)), 800.0, -800.0, -1.0),
        (lambda x: np.log(1 / (1 + np.exp(-x))), -800.0, -800.0, 1.0),
        (lambda x: mw.log(mw.exp(x)), 800.0, 800.0, 1.0),
        (lambda x: mw.log(2 / mw.exp(x)), 800.0, np.log(2) - 800, -1.0),
        (lambda x: mw.log(1 + x), 1e-20, 1e-20, 1.0),
        (lambda x: mw.log(1 + mw.exp(x)), 800.0, 800.0, 1.0),
        (lambda x: mw.exp(x) - 1, 1e-20, 1e-20, 1.0),
        (lambda x: mw.log(mw.sum(mw.exp(x + np.zeros(4)))), 800.0, 800 + np.log(4), 1.0),
        (lambda x: mw.log(mw.softmax(x * np.arange(2)))[0], 800.0, -800.0, -1.0),
        (lambda x: mw.logaddexp(mw.log(0 * x), x), 2.0, 2.0, 1.0),
        (lambda x: mw.sum(mw.where(x * np.arange(2) > 0, x * np.log([0, np.e]), 0)), 3.0, 3.0, 1.0),
        (lambda x: mw.where(x > 0, mw.sqrt(x), x), -4.0, -4.0, 1.0),
        (lambda x: mw.log(x * np.arange(3))[1], 2.0, np.log(2), 0.5),
        (lambda x: mw.prod(x * np.arange(2) + [5, 0]), 0.0, 0.0, 5.0),
    ],
)
def test_value_and_gradient_survive_where_the_plain_formula_fails(expression, x, value, slope):
    leaf = placeholder("x")
    with np.errstate(divide="ignore"):
        result = expression(leaf)
    outputs = [result, *gradient(result, [leaf])]
    for got in (compiled([leaf], outputs)(np.array(x)), evaluate(outputs, {leaf: x})):
        np.testing.assert_allclose(got, [value, slope], rtol=1e-14)


@pytest.mark.parametrize("expression", [lambda x: x * 0, lambda x: x / x, lambda x: x - x])
def test_no_rewrite_hides_nan(expression):
    leaf = placeholder("x")
    assert np.isnan(compiled([leaf], [expression(leaf)])(np.array(np.inf))[0])


def test_equal_expressions_are_one_node():
    x, data = placeholder("x", (1000,)), np.arange(1000.0)
    assert mw.exp(x * data) is mw.exp(x * data.copy())
    changed = data.copy()
    changed[7] = 0
    assert x * data is not x * changed


def test_a_constant_is_a_copy():
    index = np.array([0, 1])
    picked = as_node([5.0, 6.0])[index] * placeholder("x")
    index[1] = 10**9
    np.testing.assert_array_equal(picked.eval({picked.args[1]: 1}), [5, 6])


def test_a_deep_graph_needs_no_recursion():
    a = x = placeholder("a")
    for _ in range(5000):
        x = 0.5 * x + a
    value, slope = compiled([a], [x, *gradient(x, [a])])(np.array(3.0))
    assert (value, slope) == pytest.approx((6, 2))
