"""Random programs of smooth steps, written for either of two modules: `NUMPY` or `MIXWELL`."""

from types import SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.special

import mixwell.math as mw
from mixwell.graph.scan import scan

LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 127, 129]


def numpy_scan(step, carry, xs):
    results = []
    for x in xs:
        results.append(carry := step(carry, x))
    return np.reshape(results, (len(xs), *np.shape(carry)))


def numpy_add_at(x, key, values):
    x = np.array(x)
    np.add.at(x, key, values)
    return x


NUMPY = SimpleNamespace(
    **{name: getattr(np, name) for name in dir(np) if hasattr(mw, name)},
    **{
        name: getattr(scipy.special, name)
        for name in ["expit", "logsumexp", "gammaln", "erfc", "softmax", "log_ndtr"]
    },
    cholesky=np.linalg.cholesky,
    solve=np.linalg.solve,
    solve_triangular=scipy.linalg.solve_triangular,
    logdet=lambda x: np.linalg.slogdet(x)[1],
    scan=numpy_scan,
    add_at=numpy_add_at,
    as_tensor=np.asarray,
    invprobit=scipy.special.ndtr,
    weighted=lambda w, x: np.where(w == 0, 0.0, w * x),
)
MIXWELL = SimpleNamespace(**vars(mw), scan=scan)


def fitting(rng, pool, x):
    """An array of the pool that broadcasts with x, without making it huge."""
    for i in rng.permutation(len(pool)):
        try:
            if np.prod(np.broadcast_shapes(pool[i].shape, x.shape)) <= 3000:
                return pool[i]
        except ValueError:
            continue
    return x


def unary(m, rng, pool, x):
    return rng.choice([
        lambda: m.tanh(x), lambda: m.exp(m.sin(x)), lambda: m.log(1 + x**2), lambda: -x,
        lambda: m.log(m.expit(x)), lambda: m.gammaln(1.5 + m.cos(x)), lambda: m.erfc(x),
        lambda: m.sqrt(2 + x * x), lambda: m.expm1(m.expit(x)), lambda: 1 - m.expit(x),
        lambda: (2 + m.sin(x)) ** -1.7, lambda: 1 / (1 + m.exp(-m.arctan(x))),
    ])()  # fmt: skip


def binary(m, rng, pool, x):
    y = fitting(rng, pool, x) if rng.random() < 0.7 else rng.normal(size=x.shape)
    return rng.choice([
        lambda: x + y, lambda: x - 0.5 * y, lambda: m.tanh(x * y), lambda: x / (2 + y**2),
        lambda: m.where(x > 0.123 + y, x, 2 * y), lambda: m.logaddexp(x, y),
        lambda: m.maximum(x, y + 0.321),
    ])()  # fmt: skip


def reduction(m, rng, pool, x):
    axes = tuple(axis for axis in range(x.ndim) if rng.random() < 0.6)
    function = rng.choice([m.mean, m.max, m.logsumexp, m.min]) if axes else m.sum
    return function(x, axis=axes, keepdims=bool(rng.integers(2)))


def indexing(m, rng, pool, x):
    count, key = rng.choice(LENGTHS[:11]), []
    for n in x.shape:
        start = rng.integers(n)
        options = [
            slice(None), slice(start, None), slice(None, None, -1), slice(start, None, 2),
            int(start) - n, rng.integers(n, size=count), rng.integers(n, size=(2, 1)),
        ]  # fmt: skip
        key += [options[rng.integers(len(options))]] + [None] * (rng.random() < 0.1)
    return x[tuple(key)]


def computed_index(m, rng, pool, x):
    if not x.ndim or x.shape[0] < 2:
        return x
    y = pool[rng.integers(len(pool))]
    return x[m.where(y > 0.0123, x.shape[0] - 1, 0)] if x.size * y.size < 9000 else x


def rearrange(m, rng, pool, x):
    axis = int(rng.integers(x.ndim + 1))
    return rng.choice([
        lambda: m.transpose(x, rng.permutation(x.ndim).tolist()), lambda: x.reshape(-1),
        lambda: x.reshape(x.shape[::-1]), lambda: m.stack([x, m.sin(x), x], axis),
        lambda: m.concatenate([x[None], rng.normal(size=(2, *x.shape))]).T,
        lambda: m.broadcast_to(x, (3, *x.shape)),
    ])()  # fmt: skip


def along_axis(m, rng, pool, x):
    x = x if x.ndim else x[None]
    axis, rate = int(rng.integers(x.ndim)), m.tanh(m.mean(pool[rng.integers(len(pool))]))
    start = m.mean(fitting(rng, pool, x)) * np.ones(x.shape[1:])
    return rng.choice([
        lambda: m.cumsum(x, axis) / x.shape[axis], lambda: m.softmax(x, axis=axis),
        lambda: m.scan(lambda carry, step: 0.5 * rate * carry + m.sin(step + m.mean(carry)), start, x),
        lambda: m.add_at(x, rng.integers(x.shape[0], size=9), rate),
        lambda: m.prod(1 + m.sin(x) / (1 + x.shape[axis]), axis=axis),
    ])()  # fmt: skip


def product(m, rng, pool, x):
    x = x if x.ndim else x[None]
    n, other = x.shape[-1], rng.choice(LENGTHS)
    fixed = rng.normal(size=(n, other)) / np.sqrt(n)
    return rng.choice([
        lambda: m.dot(x, fixed), lambda: m.dot(fixed.T, x.reshape(-1, n)[0]),
        lambda: m.matmul(x, m.swapaxes(x, -1, -2 if x.ndim > 1 else -1)) / n if x.size < 60 * n else x,
    ])()  # fmt: skip


def factorisation(m, rng, pool, x):
    rows = m.sin(x.reshape(x.shape[-1] if x.ndim else 1, -1))[:70]
    n = rows.shape[0]
    matrix = m.matmul(rows, rows.T) / rows.shape[1] + np.eye(n) * np.sqrt(n)
    right, lower = rows[:, : rng.integers(1, 12)], bool(rng.integers(2))
    return rng.choice([
        lambda: m.cholesky(matrix), lambda: m.solve(matrix, right), lambda: m.logdet(matrix) / n,
        lambda: m.solve_triangular(matrix, right, lower=lower),
        lambda: m.solve_triangular(matrix, right[:, 0], lower=lower, trans=1),
        lambda: m.cholesky(m.stack([matrix, 2 * matrix])) if n < 20 else x,
    ])()  # fmt: skip


STEPS = [unary, binary, binary, binary, reduction, indexing, indexing, computed_index, rearrange,
         along_axis, product, factorisation]  # fmt: skip


def random_program(seed, m, inputs):
    rng, pool, total = np.random.default_rng(seed), list(inputs), 0.0
    for _ in range(10):
        x = pool[-1 - min(rng.geometric(0.4) - 1, len(pool) - 1)]
        result = m.as_tensor(rng.choice(STEPS)(m, rng, pool, x))
        if result.size <= 6000 and result.ndim <= 4:
            pool.append(result)
            total = total + m.mean(m.sin(result) * rng.normal(size=result.shape))
    return total, pool[-1]
