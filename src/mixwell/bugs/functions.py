"""The operators and functions, with JAGS's meaning."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.bugs.distributions import DISTRIBUTIONS, distribution_of
from mixwell.bugs.source import MOST_CELLS
from mixwell.bugs.values import Value, numbers
from mixwell.errors import ModelError, suggestion
from mixwell.graph import Node, ancestors, constant
from mixwell.graph import elementwise as ew
from mixwell.graph.scan import scan

_SINGULAR = {ew.log, ew.log1p, ew.divide, ew.power, ew.sqrt, ew.gammaln, ew.ndtri}
_EQUALITY_TOLERANCE = 16 * np.finfo(float).eps
_BISECTIONS = 70


def _may_be_zero(x: Node) -> bool:
    if x.value is not None:
        return not x.value.all()
    return x.kind != "float"


def _may_not_be_finite(x: Node) -> bool:
    if x.value is not None:
        return not np.isfinite(x.value).all()
    return any(node.op in _SINGULAR for node in ancestors([x], stop=lambda n: n.op is ew.exp))


def _times(a: Node, b: Node) -> Node:
    """Zero times anything is zero. A plain product is kept where it can be, since analysis knows it."""
    if a.value is not None and b.value is not None:
        return mw.where(mw.eq(a, 0) | mw.eq(b, 0), 0, a * b)
    for zero, other in ((a, b), (b, a)):
        if _may_be_zero(zero) and _may_not_be_finite(other):
            return mw.weighted(zero, other)
    return a * b


def _equals(a: Node, b: Node) -> Node:
    if a.kind != "float" and b.kind != "float":
        return mw.eq(a, b)
    return mw.eq(a, b) | (abs(a - b) < _EQUALITY_TOLERANCE)


def rounded(x: Node) -> Node:
    """Halves go up."""
    return mw.to_int(mw.floor(x + 0.5))


def _unary(function: Callable[[Node], Node]) -> Callable[[Node], Node]:
    return lambda x: function(x)


def _binary(function: Callable[[Node, Node], Node]) -> Callable[[Node, Node], Node]:
    return lambda a, b: function(a, b)


_TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
ELEMENTWISE: dict[str, Callable[..., Node]] = {
    "+": lambda *terms: reduce(mw.add, terms),
    "-": _unary(mw.negative),
    "*": _times,
    "/": _binary(mw.divide),
    **dict.fromkeys(["^", "**", "pow"], _binary(mw.power)),
    "<": _binary(mw.lt),
    "<=": _binary(mw.le),
    ">": _binary(mw.gt),
    ">=": _binary(mw.ge),
    "==": _binary(mw.eq),
    "!=": _binary(mw.neq),
    "&&": lambda a, b: mw.neq(a, 0) & mw.neq(b, 0),
    "||": lambda a, b: mw.neq(a, 0) | mw.neq(b, 0),
    **{
        name: _unary(getattr(mw, name))
        for name in ("abs", "exp", "log", "sqrt", "logit", "probit", "trunc", *_TRIGONOMETRIC)
    },
    **{
        a + name: _unary(getattr(mw, f"arc{name}")) for name in _TRIGONOMETRIC for a in ("a", "arc")
    },
    "ilogit": _unary(mw.sigmoid),
    "phi": _unary(mw.invprobit),
    "cloglog": lambda p: mw.log(-mw.log1p(-p)),
    "icloglog": lambda x: -mw.expm1(-mw.exp(x)),
    "loggam": _unary(mw.gammaln),
    "logfact": lambda x: mw.gammaln(x + 1.0),
    "step": lambda x: x >= 0,
    "equals": _equals,
    "ifelse": lambda test, a, b: mw.where(test if test.kind == "bool" else mw.neq(test, 0), a, b),
    "round": rounded,
}


def _elementwise(function: Callable[..., Node], values: Sequence[Value]) -> Value:
    shapes = list(dict.fromkeys(value.shape for value in values if value.rank))
    if len(shapes) > 1:
        raise ModelError(f"arrays shaped {shapes[0]} and {shapes[1]} don't fit together")
    rank = len(shapes[0]) if shapes else 0
    nodes = [x.reshaped((1,) * rank).node if x.varies and x.rank < rank else x.node for x in values]
    return Value(function(*nodes), rank)


def _reducing(reduction: Callable[..., Node], combine: Any) -> Callable[..., Value]:
    def reduced(first: Value, *others: Value) -> Value:
        each = [
            reduction(x.node, range(-x.rank, 0)) if x.rank else x.node for x in (first, *others)
        ]
        return Value(reduce(combine, each))

    return reduced


total = _reducing(mw.sum, mw.add)


def _sd(x: Value) -> Value:
    node = x.flat().node
    squares = mw.sum(mw.square(node - mw.mean(node, -1, keepdims=True)), -1)
    return Value(mw.sqrt(squares / (node.lengths[-1] - 1)))


def _inner_product(a: Value, b: Value) -> Value:
    a, b = a.flat(), b.flat()
    if a.shape != b.shape:
        raise ModelError(f"vectors of lengths {a.shape[0]} and {b.shape[0]} can't be multiplied")
    if a.varies and b.varies:
        return Value(mw.sum(a.node * b.node, -1))
    return Value(b.node @ a.node if b.varies else a.node @ b.node)


def _matrix_product(a: Value, b: Value) -> Value:
    if max(a.rank, b.rank) > 2:
        raise ModelError(f"%*% needs vectors or matrices, got shapes {a.shape} and {b.shape}")
    a, b = a.of_rank(a.rank or 1), b.of_rank(b.rank or 1)
    if a.shape[-1] != b.shape[0]:
        raise ModelError(f"arrays shaped {a.shape} and {b.shape} can't be multiplied")
    rank = a.rank + b.rank - 2
    if not rank:
        return _inner_product(a, b)
    if not b.varies:
        return Value(a.node @ b.node, rank)
    left = a if a.rank == 2 else a.reshaped((1, *a.shape))
    right = b if b.rank == 2 else b.reshaped((*b.shape, 1))
    return Value(left.node @ right.node, 2)


def _interpolate(x: Value, knots: Value, heights: Value) -> Value:
    """The first height, and the part of each rise that lies before x."""
    at, xs, ys = x.of_rank(0).node[..., None], knots.of_rank(1).node, heights.of_rank(1).node
    if knots.shape != heights.shape:
        raise ModelError(f"it has {knots.shape[0]} positions, but {heights.shape[0]} values")
    covered = mw.clip((at - xs[..., :-1]) / mw.diff(xs), 0.0, 1.0)
    return Value(ys[..., 0] + mw.sum(covered * mw.diff(ys), -1))


def _join(first: Value, *others: Value) -> Value:
    parts = [x.flat() for x in (first, *others)]
    count = next((x.node.lengths[0] for x in parts if x.varies), None)
    return Value(mw.concatenate([x.spread(count) if count else x.node for x in parts], -1), 1)


def _repeat(x: Value, times: Value) -> Value:
    x, counts = x.flat(), times.node.value
    if counts is None or (times.varies and (counts != counts[0]).any()):
        raise ModelError("the number of repeats must be fixed, and the same in every iteration")
    counts, positions = counts[0] if times.varies else counts, np.arange(x.shape[0])
    if (counts < 0).any() or (counts % 1).any() or counts.shape not in ((), x.shape):
        raise ModelError("the repeats must be one whole number, or one for each element")
    if not 0 < np.broadcast_to(counts, x.shape).sum() <= MOST_CELLS:
        raise ModelError(f"the result must have between 1 and {MOST_CELLS:,} elements")
    chosen = (
        positions.repeat(counts.astype(int)) if counts.ndim else np.tile(positions, int(counts))
    )
    return Value(x.node[..., chosen], 1)


def _at(x: Value, position: Value) -> Node:
    here = mw.eq(position.of_rank(0).node[..., None], 1 + np.arange(x.shape[0]))
    return mw.sum(mw.where(here, x.node, 0), -1)


def _sort(x: Value) -> Value:
    return Value(mw.sort(x.of_rank(1).node), 1)


def _rank(x: Value, position: Value | None = None) -> Value:
    """With a position, WinBUGS's: how many elements are at most the one there."""
    x = x.of_rank(1)
    if position is None:
        return Value(mw.argsort(mw.argsort(x.node)) + 1, 1)
    return Value(mw.sum(x.node <= _at(x, position)[..., None], -1))


def _transpose(x: Value) -> Value:
    return Value(x.node.mT, 2) if x.rank == 2 else x.reshaped((1, *x.of_rank(1).shape))


def _of_matrix(function: Callable[[Node], Node], rank: int) -> Callable[[Value], Value]:
    return lambda x: Value(function(x.of_rank(2).node), rank)


# These give one number, whatever the lengths of their arguments.
REDUCING: dict[str, Callable[..., Value]] = {
    "sum": total,
    "prod": _reducing(mw.prod, _times),
    "min": _reducing(mw.min, mw.minimum),
    "max": _reducing(mw.max, mw.maximum),
    "mean": lambda x: Value(mw.mean(x.flat().node, -1)),
    "sd": _sd,
    "inprod": _inner_product,
    "logdet": _of_matrix(mw.logdet, 0),
    "interp.lin": _interpolate,
    "length": lambda x: Value(numbers(np.prod(x.shape))),
    "ranked": lambda x, position: Value(_at(_sort(x).of_rank(1), position)),
}
_ON_ARRAYS: dict[str, Callable[..., Value]] = {
    **REDUCING,
    "%*%": _matrix_product,
    "c": _join,
    "rep": _repeat,
    "sort": _sort,
    "rank": _rank,
    "order": lambda x: Value(mw.argsort(x.of_rank(1).node) + 1, 1),
    "t": _transpose,
    "inverse": _of_matrix(mw.inv, 2),
    "mexp": _of_matrix(mw.linalg.expm, 2),
    "dim": lambda x: Value(numbers(x.shape or (1,)), 1),
}


def _quantile(distribution: Any, p: Node) -> Node:
    """By bisection on a scale that reaches all numbers, and one Newton step for the gradient."""
    start = mw.zeros(mw.add(p, mw.zeros(distribution.shape)).shape)

    def halve(low: Node, width: Node) -> Node:
        short = distribution.logcdf(mw.sinh(low + width)) < mw.log(p)
        return mw.where(short, low + width, low)

    widths = 512.0 * 0.5 ** np.arange(_BISECTIONS)
    x = mw.sinh(mw.stop_gradient(scan(halve, start - 512.0, widths)[-1]))
    if all(node.value is not None for node in (p, *distribution.nodes())):
        x = constant(x.eval())
    if distribution.is_discrete:
        return rounded(x)
    density = mw.stop_gradient(mw.exp(distribution.logp(x)))
    return x + mw.where(density > 0, (p - mw.exp(distribution.logcdf(x))) / density, 0.0)


_OF_DISTRIBUTIONS: dict[str, Callable[[Any, Node], Node]] = {
    "logdensity.": lambda distribution, x: distribution.logp(x),
    "d": lambda distribution, x: mw.exp(distribution.logp(x)),
    "p": lambda distribution, x: mw.exp(distribution.logcdf(x)),
    "q": _quantile,
}


@cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


def apply(name: str, values: Sequence[Value]) -> Value:
    if function := ELEMENTWISE.get(name) or _ON_ARRAYS.get(name):
        try:
            _signature(function).bind(*values)
        except TypeError:
            raise ModelError(f"{name} can't take {len(values)} argument(s)") from None
        if name in ELEMENTWISE:
            return _elementwise(ELEMENTWISE[name], [x.squeezed() for x in values])
        # A row stays a matrix for %*% only, where a column times a row is no inner product.
        result: Any = function(*(values if name == "%*%" else [x.squeezed() for x in values]))
        return result if name == "t" else result.squeezed()
    for prefix, of in _OF_DISTRIBUTIONS.items():
        family = "d" + name.removeprefix(prefix)
        if name.startswith(prefix) and family in DISTRIBUTIONS:
            x = values[0].of_rank(DISTRIBUTIONS[family].rank)
            return Value(of(distribution_of(family, values[1:]), x.node))
    if name == "cut":
        raise ModelError(
            "cut is not supported: it defines no joint distribution, and WinBUGS's answer "
            "depends on its sampler. Fit the two parts of the model one after the other"
        )
    known = [name for name in (*ELEMENTWISE, *_ON_ARRAYS) if name[0].isalpha()]
    raise ModelError(f"there is no function {name!r}. {suggestion(name, known)}")
