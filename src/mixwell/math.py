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
from mixwell.graph.incomplete import betainc, gammainc, gammaincc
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
from mixwell.graph.special import betaln, invprobit, log1mexp, log_ndtr, logdiffexp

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


# So that np.log10(variable) and its kin find these too.
Operators.functions.update(
    {f.__name__: f for f in (log2, log10, reciprocal, diff, betaln, log_ndtr)}
)
