"""Functions of model variables, under NumPy's names and those of `pytensor.tensor`."""

import math as _math
from types import SimpleNamespace
from typing import Any

import numpy as _np

from mixwell.graph.elementwise import (
    absolute,
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    astype,
    ceil,
    clip,
    cos,
    cosh,
    digamma,
    divide,
    equal,
    erf,
    erfc,
    erfcx,
    exp,
    expm1,
    floor,
    floor_divide,
    gammaln,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logit,
    maximum,
    minimum,
    multiply,
    ndtri,
    negative,
    not_equal,
    power,
    remainder,
    rint,
    sigmoid,
    sign,
    sin,
    sinh,
    softplus,
    sqrt,
    square,
    stop_gradient,
    subtract,
    tan,
    tanh,
    weighted,
    where,
    xlog1py,
    xlogy,
)
from mixwell.graph.indexing import add_at, diagonal, set_at, take
from mixwell.graph.linalg import (
    cholesky,
    diag,
    dot,
    eye,
    inv,
    logdet,
    matmul,
    outer,
    solve,
    solve_triangular,
    trace,
    tril,
    triu,
)
from mixwell.graph.node import Node, as_node, constant
from mixwell.graph.operators import Operators
from mixwell.graph.reductions import (
    all,
    any,
    cumprod,
    cumsum,
    flip,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    prod,
    softmax,
    std,
    sum,
    var,
)
from mixwell.graph.shapes import (
    arange,
    broadcast_to,
    concatenate,
    expand_dims,
    full,
    moveaxis,
    ones,
    ones_like,
    ravel,
    reshape,
    squeeze,
    stack,
    swapaxes,
    transpose,
    zeros,
    zeros_like,
)

pi, e, inf, nan, newaxis = _np.pi, _np.e, _np.inf, _np.nan, None
abs, pow, round, mod, sqr, sgn, neg = absolute, power, rint, remainder, square, sign, negative
switch, cast, flatten, matrix_inverse = where, astype, ravel, inv
invlogit = expit = sigmoid
log1pexp, psi, probit = softplus, digamma, ndtri
eq, neq, lt, le, gt, ge = equal, not_equal, less, less_equal, greater, greater_equal
and_, or_ = logical_and, logical_or
as_tensor = as_tensor_variable = as_node
linalg = SimpleNamespace(cholesky=cholesky, solve=solve, solve_triangular=solve_triangular, inv=inv)


def log2(x: Any) -> Node:
    return log(x) / _math.log(2)


def log10(x: Any) -> Node:
    return log(x) / _math.log(10)


def reciprocal(x: Any) -> Node:
    return divide(1.0, x)


def diff(x: Any, axis: int = -1) -> Node:
    x = moveaxis(x, axis, 0)
    return moveaxis(x[1:] - x[:-1], 0, axis)


def log1mexp(x: Any) -> Node:
    """log(1 - exp(x)) for x ≤ 0, by whichever form keeps its digits (Mächler 2012)."""
    x = as_node(x)
    return where(x > -_math.log(2), log(-expm1(x)), log1p(-exp(x)))


def logdiffexp(a: Any, b: Any) -> Node:
    """log(exp(a) - exp(b)) for a ≥ b."""
    return where(equal(b, -inf), a, add(a, log1mexp(subtract(b, a))))


def betaln(a: Any, b: Any) -> Node:
    return gammaln(a) + gammaln(b) - gammaln(add(a, b))


def invprobit(x: Any) -> Node:
    """The standard normal distribution function."""
    return 0.5 * erfc(multiply(x, -_math.sqrt(0.5)))


def log_ndtr(x: Any) -> Node:
    """The logarithm of the standard normal distribution function, accurate in both tails."""
    scaled = multiply(x, _math.sqrt(0.5))
    left = log(0.5 * erfcx(absolute(scaled))) - square(scaled)
    return where(scaled < -0.5, left, log1p(-0.5 * erfc(scaled)))


# So that np.log10(variable) and its kin find these too.
Operators.functions.update(
    {f.__name__: f for f in (log2, log10, reciprocal, diff, betaln, log_ndtr)}
)
