"""Sorting, searching and interpolation.

Compiled code has no sort. Where an array depends on variables, its elements are compared in pairs,
which suits the short vectors that models sort; constants are sorted by NumPy.
"""

from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph import elementwise as ew
from mixwell.graph import reductions
from mixwell.graph.node import Node, Op, as_node, constant, first_shape, rewrite
from mixwell.graph.shapes import arange, as_axis, expand_dims, moveaxis, ravel, zeros

# The order along the last axis. Equal elements keep theirs.
ARGSORT = Op(
    "argsort", first_shape, lambda _, x: x.argsort(-2, kind="stable").astype(float), kind="int"
)


def _precedes(a: Node, b: Node) -> Node:
    """NaN comes last, as in NumPy."""
    return ~(a >= b) & ~ew.isnan(a)


@rewrite(ARGSORT)
def sort_by_comparison(x: Node) -> Node | None:
    if x.value is not None:
        return None
    positions, own, other = arange(x.shape[-1]), x[..., None], x[..., None, :]
    ahead = ew.where(positions < positions[:, None], ~_precedes(own, other), _precedes(other, own))
    here = ew.equal(reductions.sum(ahead, -1)[..., None, :], positions[:, None])
    return reductions.max(ew.where(here, positions, 0), -1)


def _count_below(node: Node, table: np.ndarray, x: np.ndarray) -> np.ndarray:
    side: Any = "right" if node.attrs[0] else "left"
    if table.shape[-1] == 1:
        return np.searchsorted(table[:, 0], x, side).astype(float)
    counts = [np.searchsorted(t, x[..., i % x.shape[-1]], side) for i, t in enumerate(table.T)]
    return np.stack(counts, -1, dtype=float)


# The number of steps depends on the table's length, so this waits as one node until that is fixed.
SEARCH = Op("search", lambda args, _: args[1].lengths, _count_below, kind="int")


@rewrite(SEARCH)
def search_by_bisection(table: Node, x: Node, right: bool) -> Node:
    n, found = table.size, zeros(x.shape, int)
    for bit in reversed(range(n.bit_length())):
        trial = ew.minimum(found + 2**bit, n)
        too_far = x < table[trial - 1] if right else x <= table[trial - 1]
        found = ew.where(too_far, found, trial)
    return found


def searchsorted(a: Any, v: Any, side: str = "left") -> Node:
    """Where each of `v` belongs in the sorted vector `a`."""
    a = as_node(a)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ModelError(f"searchsorted needs a vector and 'left' or 'right', got {a!r}, {side!r}")
    return SEARCH(a, v, attrs=(side == "right",))


def interp(x: Any, xp: Any, fp: Any) -> Node:
    """Linear interpolation through the points (xp, fp), which is flat beyond their ends."""
    xp, fp = as_node(xp), as_node(fp)
    if xp.ndim != 1 or xp.lengths != fp.lengths or xp.lengths[0] < 2:
        raise ModelError(f"interp needs two like vectors of points, got {xp.lengths}, {fp.lengths}")
    x = ew.clip(x, xp[0], xp[-1])
    i = searchsorted(xp[1:-1], x, "right")
    return (fp[i] * (xp[i + 1] - x) + fp[i + 1] * (x - xp[i])) / (xp[i + 1] - xp[i])


def take_along_axis(x: Any, indices: Any, axis: int = -1) -> Node:
    x = as_node(x)
    key = [arange(n).reshape(-1, *[1] * (x.ndim - 1 - a)) for a, n in enumerate(x.shape)]
    key[as_axis(axis, x.ndim)] = as_node(indices)
    return x[tuple(key)]


def argsort(x: Any, axis: int = -1) -> Node:
    return moveaxis(ARGSORT(moveaxis(x, axis, -1)), -1, axis)


def sort(x: Any, axis: int = -1) -> Node:
    return take_along_axis(x, argsort(x, axis), axis)


def argmax(x: Any, axis: int | None = None, keepdims: bool = False) -> Node:
    """The position of the first of the largest elements."""
    x = as_node(x)
    rows = ravel(x) if axis is None else moveaxis(x, axis, -1)
    n, smaller = rows.shape[-1], rows < reductions.max(rows, -1, keepdims=True)
    first = reductions.min(ew.where(smaller, n - 1, arange(n)), -1)
    return expand_dims(first, range(x.ndim) if axis is None else axis) if keepdims else first


def argmin(x: Any, axis: int | None = None, keepdims: bool = False) -> Node:
    return argmax(ew.negative(x), axis, keepdims)


def unique(x: Any) -> Node:
    x = as_node(x)
    if x.value is None:
        raise TypeError("unique needs a fixed array, since it decides the result's length")
    return constant(np.unique(x.value), x.kind)
