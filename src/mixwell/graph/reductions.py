"""Operations that combine the elements along an axis."""

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph import elementwise as ew
from mixwell.graph.node import Node, Op, Shape, as_node, first_kind, first_shape
from mixwell.graph.scan import scan
from mixwell.graph.shapes import (
    SLICE,
    WHOLE,
    as_axes,
    as_axis,
    broadcast_to,
    concatenate,
    expand_dims,
    moveaxis,
    ones,
    ravel,
    reshape,
    transpose,
)

Axes = int | Sequence[int] | None


def _reduced(args: Sequence[Node], axes: tuple[int, ...]) -> Shape:
    return tuple(n for axis, n in enumerate(args[0].lengths) if axis not in axes)


def _nonempty_reduced(args: Sequence[Node], axes: tuple[int, ...]) -> Shape:
    if builtins.any(args[0].lengths[axis] == 0 for axis in axes):
        raise ModelError("an empty array has no largest or smallest element")
    return _reduced(args, axes)


def _spread(g: Node, node: Node) -> Node:
    """A reduction's adjoint, lined up with the array that was reduced."""
    return expand_dims(g, node.attrs) if g.ndim else g


def _max_pullback(node: Node, g: Node, _: Sequence[bool]) -> list[Node]:
    winners = ew.equal(node.args[0], _spread(node, node))
    return [ew.where(winners, _spread(g / sum(winners, node.attrs), node), 0.0)]


def _shifted_exponentials(x: Node, axes: tuple[int, ...]) -> tuple[Node, Node]:
    """exp(x - shift) and the shift, which keeps the largest term from overflowing."""
    largest = ew.stop_gradient(max(x, axes))
    shift = ew.where(ew.isfinite(largest), largest, 0.0)
    return ew.exp(x - expand_dims(shift, axes)), shift


def expand_logsumexp(x: Node, axes: tuple[int, ...]) -> Node:
    terms, shift = _shifted_exponentials(x, axes)
    # The conversion does nothing but hide the sum from the rewrite that would undo all this.
    return ew.log(ew.to_float(sum(terms, axes))) + shift


def _logsumexp_pullback(node: Node, g: Node, _: Sequence[bool]) -> list[Node]:
    terms = _shifted_exponentials(node.args[0], node.attrs)[0]
    return [ew.weighted(terms, _spread(g / sum(terms, node.attrs), node))]


SUM = Op(
    "sum",
    _reduced,
    lambda node, x: x.sum(node.attrs),
    lambda node, g, _: [broadcast_to(_spread(g, node), node.args[0].shape)],
    ew.arithmetic_kind,
)
MAX = Op(
    "max",
    _nonempty_reduced,
    lambda node, x: x.max(node.attrs),
    _max_pullback,
    first_kind,
    discards=True,
)
LOGSUMEXP = Op(
    "logsumexp",
    _reduced,
    lambda node, x: np.logaddexp.reduce(x, node.attrs, initial=-np.inf),
    _logsumexp_pullback,
    discards=True,
)
CUMSUM = Op(
    "cumsum",
    first_shape,
    lambda node, x: x.cumsum(node.attrs[0]),
    lambda node, g, _: [flip(cumsum(flip(g, node.attrs), node.attrs[0]), node.attrs)],
    ew.arithmetic_kind,
)


def _reduce(op: Op, x: Any, axis: Axes, keepdims: bool) -> Node:
    x = as_node(x)
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    result = op(x, attrs=axes)
    return expand_dims(result, axes) if keepdims else result


def sum(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return _reduce(SUM, x, axis, keepdims)


def max(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return _reduce(MAX, x, axis, keepdims)


def min(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return -max(ew.negative(x), axis, keepdims)


def logsumexp(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return _reduce(LOGSUMEXP, x, axis, keepdims)


def any(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return sum(ew.astype(x, bool), axis, keepdims) > 0


def all(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return ew.equal(sum(ew.logical_not(x), axis, keepdims), 0)


def _count(x: Node, axis: Axes) -> Any:
    return math.prod(x.shape[a] for a in as_axes(axis, x.ndim))


def mean(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    x = as_node(x)
    return sum(x, axis, keepdims) / _count(x, axis)


def var(x: Any, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Node:
    x = as_node(x)
    return sum(ew.square(x - mean(x, axis, True)), axis, keepdims) / (_count(x, axis) - ddof)


def std(x: Any, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Node:
    return ew.sqrt(var(x, axis, ddof, keepdims))


def log_softmax(x: Any, axis: Axes = None) -> Node:
    return as_node(x) - logsumexp(x, axis, keepdims=True)


def softmax(x: Any, axis: Axes = None) -> Node:
    """Written through its logarithm, which a likelihood then takes back without underflow."""
    return ew.exp(log_softmax(x, axis))


def flip(x: Any, axis: Axes = None) -> Node:
    x = as_node(x)
    axes = as_axes(axis, x.ndim)
    return SLICE(x, attrs=tuple((None, None, -1) if a in axes else WHOLE for a in range(x.ndim)))


def cumsum(x: Any, axis: int | None = None) -> Node:
    x = ravel(x) if axis is None else as_node(x)
    return CUMSUM(x, attrs=(as_axis(axis or 0, x.ndim),))


def accumulate(op: Op, identity: float, x: Node, axis: int) -> Node:
    """Every partial result of combining the elements along an axis, as a loop."""
    x = moveaxis(x, axis, 0)
    return moveaxis(scan(op, identity * ones(x.shape[1:]), x), 0, axis)


def cumprod(x: Any, axis: int | None = None) -> Node:
    return accumulate(ew.multiply, 1.0, ravel(x) if axis is None else as_node(x), axis or 0)


def prod(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    """By plain multiplications, whose gradient is right where an element is zero."""
    x = as_node(x)
    axes = as_axes(axis, x.ndim)
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = [x.shape[a] for a in kept]
    factors = reshape(transpose(x, [*axes, *kept]), (_count(x, axes), *shape))
    if factors.resizable:
        result = cumprod(concatenate([ones((1, *shape)), factors]), 0)[-1]
    else:
        # In halves, since analysis can't see which elements a scan reads.
        result = ones(shape)
        while length := factors.lengths[0]:
            result = result * factors[-1] if length % 2 else result
            factors = factors[: length // 2] * factors[length // 2 : length - length % 2]
    return expand_dims(result, axes) if keepdims else result


def sum_to(x: Node, shape: Shape) -> Node:
    """Undo broadcasting from `shape`, by summing over the axes that it stretched."""
    if x.lengths == shape:
        return x
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(sum(x, [a for a, n in enumerate(padded) if n != x.lengths[a]]), shape)
