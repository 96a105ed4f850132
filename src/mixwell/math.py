"""Functions of model variables, under NumPy's names and those of `pytensor.tensor`."""

import math as _math
from types import SimpleNamespace
from typing import Any

import numpy as _np

from mixwell.errors import suggestion as _suggestion
from mixwell.graph.assembly import (
    atleast_1d,
    atleast_2d,
    block_diag,
    broadcast_arrays,
    column_stack,
    fill,
    fill_diagonal,
    full_like,
    hstack,
    kron,
    kronecker,
    linspace,
    repeat,
    roll,
    shape_padleft,
    shape_padright,
    tile,
    vstack,
)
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
    i0e,
    i1e,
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
    to_int,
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
from mixwell.graph.matrices import (
    cho_solve,
    det,
    einsum,
    expm,
    matrix_power,
    norm,
    slogdet,
    tensordot,
)
from mixwell.graph.node import Node, as_node, constant
from mixwell.graph.operators import Operators
from mixwell.graph.ordering import (
    argmax,
    argmin,
    argsort,
    interp,
    searchsorted,
    sort,
    take_along_axis,
    unique,
)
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
from mixwell.graph.special import (
    betaln,
    erfcinv,
    erfinv,
    gamma,
    i0,
    i1,
    invprobit,
    log1mexp,
    log_ndtr,
    logdiffexp,
    polygamma,
)
from mixwell.graph.subtensor import inc_subtensor, remembered_index, set_subtensor
from mixwell.graph.triangles import expand_packed_triangular

pi, e, inf, nan, newaxis = _math.pi, _math.e, _np.inf, _np.nan, None
abs, pow, round, mod, sqr, sgn, neg = absolute, power, rint, remainder, square, sign, negative
switch, cast, flatten, matrix_inverse = where, astype, ravel, inv
invlogit = expit = sigmoid
log1pexp, psi, probit = softplus, digamma, ndtri
eq, neq, lt, le, gt, ge = equal, not_equal, less, less_equal, greater, greater_equal
and_, or_ = logical_and, logical_or
true_div, true_divide, int_div, mul, sub = divide, divide, floor_divide, multiply, subtract
invert, trunc = logical_not, to_int
linalg = nlinalg = slinalg = SimpleNamespace(
    **{f.__name__: f for f in (block_diag, cho_solve, cholesky, det, expm, inv, kron, norm)},
    **{f.__name__: f for f in (matrix_power, slogdet, solve, solve_triangular, trace)},
    matrix_inverse=inv,
)
nnet = SimpleNamespace(
    softmax=lambda x, axis=-1: softmax(x, axis), sigmoid=sigmoid, softplus=softplus
)
special = SimpleNamespace(softmax=softmax, log_softmax=log_softmax, betaln=betaln, logit=logit)
extra_ops = SimpleNamespace(
    cumsum=cumsum, cumprod=cumprod, repeat=repeat, searchsorted=searchsorted
)


def log2(x: Any) -> Node:
    return log(x) / _math.log(2)


def log10(x: Any) -> Node:
    return log(x) / _math.log(10)


def reciprocal(x: Any) -> Node:
    return divide(1.0, x)


def exp2(x: Any) -> Node:
    return power(2.0, x)


def hypot(a: Any, b: Any) -> Node:
    return sqrt(square(a) + square(b))


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Node:
    return equal(a, b) | (isfinite(b) & (absolute(subtract(a, b)) <= atol + rtol * absolute(b)))


def diff(x: Any, n: int = 1, axis: int = -1) -> Node:
    x = moveaxis(x, axis, 0)
    for _ in range(n):
        x = x[1:] - x[:-1]
    return moveaxis(x, 0, axis)


def deg2rad(x: Any) -> Node:
    return multiply(x, pi / 180)


def rad2deg(x: Any) -> Node:
    return multiply(x, 180 / pi)


def as_tensor_variable(x: Any, name: str | None = None, dtype: Any = None) -> Node:
    """`x` as an expression. Only `pm.Data` and `pm.Deterministic` keep a name."""
    return as_node(x) if dtype is None else astype(x, dtype)


as_tensor = stacklists = as_tensor_variable


def shape(x: Any) -> tuple[Any, ...]:
    return as_node(x).shape


_INTERNAL = {
    "Any",
    "Node",
    "Operators",
    "SimpleNamespace",
    "as_node",
    "remembered_index",
    "to_int",
    "weighted",
}
__all__ = sorted(name for name in globals() if name[0] != "_" and name not in _INTERNAL)

# So that np.log10(variable) and its kin find these too.
Operators.functions.update(
    (name, function)
    for name, function in globals().items()
    if callable(function) and name not in Operators.functions
)
Operators.functions["index"] = remembered_index


def __getattr__(name: str) -> Any:
    raise AttributeError(f"mixwell.math has no {name!r}. {_suggestion(name, __all__)}")
