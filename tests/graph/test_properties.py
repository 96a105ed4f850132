"""Whatever is rewritten, a graph means what NumPy means: interpreted, compiled and differentiated."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from graph.programs import LENGTHS, MIXWELL, NUMPY, random_program
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support import compiled

import mixwell.math as mw
from mixwell.graph import Substitution, as_node, evaluate, evaluate_batch, gradient, placeholder
from mixwell.graph.interpret import frozen
from mixwell.graph.node import OPS, data, replace_data
from mixwell.graph.triangles import cholesky_factor

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0]
seeds = st.integers(0, 2**32)


def share_of_examples(share):
    return settings(max_examples=int(share * settings().max_examples))


def numbers(rng, shape, special):
    """Small enough for NumPy's plain formulas to keep nine digits."""
    values = rng.uniform(-3, 3, shape)
    return np.where(rng.random(shape) < 0.4 * special, rng.choice(SPECIAL, shape), values)


def plainly(program, arrays):
    with np.errstate(all="ignore"):
        return np.asarray(program(NUMPY, *arrays), float)


def assert_same_values(program, arrays, finds_limits=False):
    """As variables, as constants, and as data that has since been replaced."""
    expected, leaves = plainly(program, arrays), [placeholder("x", x.shape) for x in arrays]
    result = as_node(program(MIXWELL, *leaves))
    found = [
        result.eval(dict(zip(leaves, arrays, strict=True))),
        compiled(leaves, [result])(*arrays)[0],
        as_node(program(MIXWELL, *map(as_node, arrays))).eval(),
    ]
    replaceable = [data("x", np.ones(x.shape)) for x in arrays]
    of_data = as_node(program(MIXWELL, *replaceable))
    for leaf, array in zip(replaceable, arrays, strict=True):
        replace_data(leaf, as_node(array))
    found += [of_data.eval(), Substitution(visit=frozen)(of_data).eval()]
    for values in found:
        assert values.shape == expected.shape
        if finds_limits and not all(np.isfinite(x).all() for x in arrays):
            values = np.where(np.isnan(expected), np.nan, values)
        np.testing.assert_allclose(values, expected, 1e-9, 1e-11)


def assert_same_slope(program, arrays, rng):
    """Of the elements that are finite, and along a random direction. The rest must do no harm."""
    directions, step = [rng.normal(size=x.shape) for x in arrays], 1e-6
    moved = [
        plainly(program, [x + k * step * d for x, d in zip(arrays, directions, strict=True)])
        for k in (1, -1, 100, -100)
    ]
    with np.errstate(all="ignore"):
        slopes, coarse = (moved[0] - moved[1]) / (2 * step), (moved[2] - moved[3]) / (200 * step)
        # Differences say nothing beside a pole, a kink or a jump.
        smooth = abs(slopes - coarse) < 1e-5 * (1 + abs(slopes))
    weights = rng.normal(size=smooth.shape) / (1 + abs(np.where(smooth, slopes, 0)))
    leaves = [placeholder("x", x.shape) for x in arrays]
    total = mw.sum(mw.where(smooth, weights * as_node(program(MIXWELL, *leaves)), 0.0))
    outputs = gradient(total, leaves)
    point = dict(zip(leaves, arrays, strict=True))
    for found in (evaluate(outputs, point), compiled(leaves, outputs)(*arrays)):
        slope = sum((g * d).sum() for g, d in zip(found, directions, strict=True))
        assert slope == pytest.approx((weights * slopes)[smooth].sum(), rel=1e-5, abs=1e-5)


def from_factor(m, x):
    square = m.ravel(m.tanh(x + np.zeros((4, *[1] * x.ndim))))[:4].reshape(2, 2)
    plain = np.tril(np.ones((2, 2)), -1) * square + np.eye(2) * m.exp(square)
    factor = plain if m is NUMPY else cholesky_factor(square)
    return m.cholesky(factor @ factor.T)


def both(m, x, y):
    return m.stack(m.broadcast_arrays(x, y))


# For each rule, programs that fire it. They take a module, two variables and a constant, all of
# which broadcast together.
# fmt: off
PROGRAMS = {
    "defer_broadcasting": [
        lambda m, x, y, c: m.sin(m.broadcast_to(x, (2, *(x + y).shape))) * y,
        lambda m, x, y, c: m.where(m.broadcast_to(x, (2, *(x + y + c).shape)) > c, x, y),
    ],
    "log_of_exponential": [
        lambda m, x, y, c: m.log(m.exp(x)),
        lambda m, x, y, c: m.log(m.expit(x)),
        lambda m, x, y, c: m.log(m.exp(x) * abs(y)),
        lambda m, x, y, c: m.log(abs(y) / m.exp(x)),
        lambda m, x, y, c: m.log(m.sqrt(x)),
        lambda m, x, y, c: m.log(m.sum(m.exp(both(m, x, y)), axis=0)),
        lambda m, x, y, c: m.log(m.sum(m.exp(x[None] + y))),
        lambda m, x, y, c: m.log(m.exp(x) + m.exp(y)),
    ],
    "log_through_rearrangement": [
        lambda m, x, y, c: m.log(m.exp(both(m, x, y))[[1, 1, 0]].T),
        lambda m, x, y, c: m.log(m.expit(both(m, x, y)).reshape(-1)[::-2]),
    ],
    "log_near_one": [lambda m, x, y, c: m.log(x + 1) + m.log(1 + y), lambda m, x, y, c: m.log(1 - x)],
    "log1p_of_exponential": [lambda m, x, y, c: m.log1p(m.exp(x)) + m.log1p(-m.expit(y))],
    "log_of_probit": [lambda m, x, y, c: m.log(m.invprobit(x))],
    "log_of_probit_complement": [lambda m, x, y, c: m.log(1 - m.invprobit(x))],
    "complement": [
        lambda m, x, y, c: 1 - m.expit(x),
        lambda m, x, y, c: (1 - m.exp(x)) * (m.exp(y) - 1),
    ],
    "spelt_out_sigmoid": [
        lambda m, x, y, c: 1 / (1 + m.exp(-x)),
        lambda m, x, y, c: m.exp(x) / (m.exp(x) + 1),
    ],
    "add_identity": [lambda m, x, y, c: (0 + x) + -(y + 0.0), lambda m, x, y, c: -x + y],
    "subtract_identity": [lambda m, x, y, c: (0 - x) * (y - 0), lambda m, x, y, c: x - -y],
    "double_negative": [lambda m, x, y, c: m.negative(-x)],
    "multiply_identity": [
        lambda m, x, y, c: x * x + 1 * y + x * -1,
        lambda m, x, y, c: -x * c + y * -x,
        lambda m, x, y, c: 1 * (x > 0) + -1 * (y > 0) * -x,
    ],
    "divide_identity": [lambda m, x, y, c: x / 1 + (y > 0) / 1],
    "simple_power": [
        *[lambda m, x, y, c, n=n: x**n for n in (0, 1, 2, 3, 4, 5, 6, -1, -2, -3, -4)],
        lambda m, x, y, c: abs(x) ** 0.5 + abs(y) ** -0.5,
        # Exponents are finite: NumPy makes 1 of 1 ** NaN, where the rule keeps the NaN.
        lambda m, x, y, c: m.exp(x) ** m.where(abs(y) < 9, y, 0) * m.exp(y) ** np.where(abs(c) < 9, c, 0),
        lambda m, x, y, c: (2 + np.sin(np.nan_to_num(c))) ** x,
        lambda m, x, y, c: x**2 + m.floor(2 ** m.where(y > 0, 3, 1)) + 10 ** m.where(x > 0, 2, 3) % 10,
    ],
    "known_weights": [
        lambda m, x, y, c: m.weighted(np.zeros(c.shape), x) + m.weighted(np.ones(c.shape), y),
        lambda m, x, y, c: m.weighted(2, x) + m.weighted(np.isfinite(c), y),
    ],
    "known_condition": [lambda m, x, y, c: m.where(c != 9, x, y) + m.where(c == 9, x, y > 0)],
    "always_true": [lambda m, x, y, c: m.logical_and(True, x > 0) * y + m.logical_and(y, True)],
    "needless_broadcast": [
        lambda m, x, y, c: m.broadcast_to(m.broadcast_to(x, (2, *x.shape)), (3, 2, *x.shape)),
    ],
    "needless_reshape": [
        lambda m, x, y, c: m.ravel(m.ravel(both(m, x, y))[None]),
        lambda m, x, y, c: m.broadcast_to(m.sum(x), (2, 3)).reshape(3, 2),
    ],
    "needless_transpose": [lambda m, x, y, c: m.moveaxis(both(m, x, y)[None].T, 0, -1) + x.T.T.sum()],
    "needless_slice": [
        lambda m, x, y, c: both(m, x, y)[1] * both(m, x, y)[:9] + both(m, x, y)[-2:-1][..., ::1],
        lambda m, x, y, c: m.broadcast_to(m.sum(x), (4, 3))[1:, ::-2],
    ],
    "pick_slice": [lambda m, x, y, c: m.sin(both(m, x, y))[-1]],
    "single_part": [lambda m, x, y, c: m.concatenate([x[None][:0], x[None]])],
    "reduction_of_single_elements": [
        lambda m, x, y, c: m.sum(x[None], 0) + m.max(y[None], 0) + m.logsumexp(x[..., None], -1),
    ],
    "cumsum_of_one": [lambda m, x, y, c: m.cumsum(x[None], 0) + m.cumsum(y[None] > 0, 0)],
    "sum_of_copies": [
        lambda m, x, y, c: m.sum(m.broadcast_to(x, (3, *(x + y).shape)), axis=-1),
        lambda m, x, y, c: m.sum(m.broadcast_to(x > 0, (3, *(x + y).shape))),
    ],
    "factor_out_of_sum": [lambda m, x, y, c: m.sum(-both(m, x, y), 0) + m.sum(both(m, x, y) * 2.5, -1).sum()],
    "transposed_matrix": [lambda m, x, y, c: m.stack([m.ravel(x), m.ravel(m.sin(x))]).T @ np.array([1, 2])],
    "sort_by_comparison": [lambda m, x, y, c: m.sort(m.ravel(both(m, x, y))[:20])],
    "search_by_bisection": [
        lambda m, x, y, c: m.searchsorted([-1, 0, 0, 1, 2], x) + 9 * m.searchsorted([0, 1], y, "right"),
    ],
    "own_factor": [lambda m, x, y, c: from_factor(m, m.sum(m.where(abs(x) < 9, x, 0)))],
}
# fmt: on
# Those that no program over plain arrays reaches. `test_rules_for_lengths` has them.
ABOUT_LENGTHS = {"fit_body", "known_length", "no_steps"}
# These give the limit where the plain formula divides infinity by itself.
FIND_LIMITS = {"spelt_out_sigmoid"}
CASES = [(rule, i) for rule, programs in PROGRAMS.items() for i in range(len(programs))]


@contextmanager
def rules_that_fire():
    fired = set()

    def watched(rule, *args):
        if (result := rule(*args)) is not None:
            fired.add(rule.__name__)
        return result

    with pytest.MonkeyPatch.context() as patch:
        for op in OPS.values():
            patch.setattr(op, "rules", [partial(watched, rule) for rule in op.rules])
        yield fired


def test_every_rule_has_a_program():
    rules = {rule.__name__ for op in OPS.values() for rule in op.rules}
    assert rules == PROGRAMS.keys() | ABOUT_LENGTHS


@pytest.mark.parametrize(("rule", "number"), CASES)
def test_each_program_fires_its_rule(rule, number):
    with rules_that_fire() as fired:
        PROGRAMS[rule][number](MIXWELL, placeholder("x", (3,)), placeholder("y", (3,)), np.ones(3))
    assert rule in fired


def test_rules_for_lengths():
    xs, rate = data("xs", np.ones((2, 3))), placeholder("rate")
    stacked = MIXWELL.scan(lambda carry, x: rate * carry + x, mw.zeros(xs.shape[1]), xs)
    replace_data(xs, as_node(np.ones((2, 1))))
    with rules_that_fire() as fired:
        assert Substitution(visit=frozen)(stacked).eval({rate: 2}).tolist() == [[1], [3]]
        nothing = MIXWELL.scan(lambda carry, x: rate * carry + x, rate, np.ones(0))
    assert fired >= ABOUT_LENGTHS and nothing.shape == (0,)


@st.composite
def shapes_that_broadcast(draw):
    whole = [draw(st.sampled_from(lengths)) for lengths in ([0, 2, 2, 3, 3, 9], [0, *LENGTHS])]
    whole = draw(st.permutations(whole))
    patterns = st.sampled_from([(1, 1), (1, 1), (0, 1), (1, 0), (1,), (0,), ()])
    return [
        tuple(n if kept else 1 for n, kept in zip(whole[2 - len(pattern) :], pattern, strict=True))
        for pattern in (draw(patterns) for _ in range(3))
    ]


@pytest.mark.parametrize(("rule", "number"), CASES)
@share_of_examples(0.15)
@given(shapes=shapes_that_broadcast(), seed=seeds)
def test_a_rule_changes_neither_value_nor_gradient(rule, number, shapes, seed):
    for special in (True, False):
        rng = np.random.default_rng(seed)
        *arrays, c = (numbers(rng, shape, special) for shape in shapes)
        program = partial(PROGRAMS[rule][number], c=c)
        assert_same_values(program, arrays, rule in FIND_LIMITS)
    assert_same_slope(program, arrays, rng)


def keys(shape):
    """Slices, integers, new axes and an ellipsis, with some entries turned into arrays."""

    @st.composite
    def mixed(draw):
        count = draw(st.sampled_from([0, 1, 3, 9]))
        entries = [
            draw(
                st.slices(n) | st.integers(-n, n - 1) | index_arrays(n, count)
                if n
                else st.slices(n)
            )
            for n in shape
        ]
        for extra in draw(st.lists(st.none(), max_size=1)):
            entries.insert(draw(st.integers(0, len(entries))), extra)
        return tuple(entries)

    def index_arrays(n, count):
        return npst.arrays(int, st.sampled_from([(count,), (2, 1)]), elements=st.integers(0, n - 1))

    masks = [npst.arrays(bool, shape[:ndim]) for ndim in range(1, len(shape) + 1)]
    return st.one_of(npst.basic_indices(shape, allow_newaxis=True), mixed(), *masks)


def steps(shape):
    """Operations that suit an array of that shape, each as a function of a module and the array."""

    def with_drawn(function, *arguments):
        return st.tuples(*arguments).map(lambda drawn: lambda m, x: function(m, x, *drawn))

    def reduce(m, x, name, axes, keepdims):
        return getattr(m, name)(x, axis=axes, keepdims=keepdims)

    axes, ndim = npst.valid_tuple_axes(len(shape)), len(shape)
    # SciPy's logsumexp makes a vector of a scalar.
    reductions = ["sum", "prod"] + ["mean", "max", "min", "logsumexp"] * (min(shape, default=0) > 0)
    options = [
        with_drawn(lambda m, x, key: x[key], keys(shape)),
        with_drawn(lambda m, x, key: m.add_at(x, key, 2 * x[key]), keys(shape)),
        with_drawn(reduce, st.sampled_from(reductions), axes, st.booleans()),
        with_drawn(lambda m, x, order: m.transpose(x, order), st.permutations(range(ndim))),
        with_drawn(lambda m, x, new: m.reshape(x, new), st.permutations([*shape, 1])),
        with_drawn(lambda m, x, axis: m.stack([x, -x], axis), st.integers(-ndim - 1, ndim)),
        with_drawn(
            lambda m, x, n: m.broadcast_to(x, [n, *[3 if own == 1 else own for own in shape]]),
            st.integers(0, 2),
        ),
        st.sampled_from([lambda m, x: m.ravel(x), lambda m, x: m.squeeze(x), lambda m, x: 2 * -x]),
    ]
    if ndim:
        along = st.integers(-ndim, ndim - 1)
        options += [
            with_drawn(lambda m, x, axis: m.concatenate([x, m.sin(x), x], axis), along),
            with_drawn(
                lambda m, x, name, axis: getattr(m, name)(x, axis),
                st.sampled_from(["cumsum", "cumprod", "flip"]),
                along,
            ),
        ]
    return st.one_of(options)


@share_of_examples(4)
@given(
    st.lists(st.sampled_from([0, 1, 1, 2, 2, 3, 3, 4, 7, 8, 9, 17]), max_size=3), seeds, st.data()
)
def test_chains_of_rearrangements_and_reductions(shape, seed, source):
    chain, rng = [], np.random.default_rng(seed)

    def program(m, x):
        for step in chain:
            x = m.as_tensor(step(m, x))
        return x

    # Small numbers keep a product of many of them in range.
    x = numbers(rng, shape, special=False) / 3
    while len(chain) < 4 and (result := plainly(program, [x])).size < 500 and result.ndim < 5:
        chain.append(source.draw(steps(result.shape)))
    assert_same_values(program, [np.where(rng.random(shape) < 0.2, rng.choice(SPECIAL, shape), x)])
    assert_same_slope(program, [np.asarray(x)], rng)


@pytest.mark.parametrize("n", LENGTHS)
@share_of_examples(0.17)
@given(seed=seeds, without=st.sampled_from(["", "avx512"]))
def test_random_programs(n, seed, without):
    rng = np.random.default_rng([seed, n])
    k = rng.choice(LENGTHS[:11])
    arrays = [rng.normal(size=shape) for shape in [(), (k,), (n, k), (n,)]]
    inputs = [placeholder(f"x{i}", array.shape) for i, array in enumerate(arrays)]
    total, last = random_program(seed + n, MIXWELL, inputs)
    outputs = [as_node(total), last, *gradient(total, inputs)]

    interpreted = evaluate(outputs, dict(zip(inputs, arrays, strict=True)))
    for got, expected in zip(interpreted, random_program(seed + n, NUMPY, arrays), strict=False):
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-11)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIXWELL_DISABLE_CPU_FEATURES", without)
        quick = compiled(inputs, outputs)(*arrays)
        optimised = compiled(inputs, outputs, True)(*arrays) if seed % 3 == 0 else quick
    for got, better, expected in zip(quick, optimised, interpreted, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-11)
        np.testing.assert_array_equal(better, got)

    # The step's truncation and rounding errors are both near 1e-10.
    directions, step = [rng.normal(size=array.shape) for array in arrays], 1e-6
    moved = [
        [x + sign * step * d for x, d in zip(arrays, directions, strict=True)] for sign in (1, -1)
    ]
    ahead, behind = (random_program(seed + n, NUMPY, point)[0] for point in moved)
    slope = sum((g * d).sum() for g, d in zip(quick[2:], directions, strict=True))
    assert slope == pytest.approx((ahead - behind) / (2 * step), rel=1e-6, abs=1e-7)

    batch = {leaf: np.stack(pair) for leaf, *pair in zip(inputs, *moved, strict=True)}
    np.testing.assert_allclose(evaluate_batch([total], batch, 2)[0], [ahead, behind], atol=1e-10)
