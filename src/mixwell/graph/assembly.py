"""Arrays that are assembled from others: repeated, padded, or joined in blocks."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from mixwell.graph import elementwise as ew
from mixwell.graph.indexing import take
from mixwell.graph.node import Node, as_node
from mixwell.graph.shapes import (
    arange,
    as_axis,
    as_shape,
    broadcast_to,
    common_shape,
    concatenate,
    expand_dims,
    full,
    ravel,
    reshape,
    zeros,
)


def shape_padleft(x: Any, n_ones: int = 1) -> Node:
    return expand_dims(x, range(n_ones))


def shape_padright(x: Any, n_ones: int = 1) -> Node:
    return expand_dims(x, range(-n_ones, 0))


def _at_least(x: Any, ndim: int) -> Node:
    x = as_node(x)
    return shape_padleft(x, max(ndim - x.ndim, 0))


def atleast_1d(x: Any) -> Node:
    return _at_least(x, 1)


def atleast_2d(x: Any) -> Node:
    return _at_least(x, 2)


def broadcast_arrays(*arrays: Any) -> list[Node]:
    nodes = [as_node(x) for x in arrays]
    shape = common_shape(*[x.shape for x in nodes])
    return [broadcast_to(x, shape) for x in nodes]


def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Node:
    return full(as_node(x).shape, fill_value, dtype)


def fill(model: Any, value: Any) -> Node:
    """`value`, broadcast against `model`."""
    return broadcast_arrays(model, value)[1]


def fill_diagonal(matrix: Any, value: Any) -> Node:
    """A copy of the matrix with `value` on its diagonal."""
    matrix = as_node(matrix)
    return ew.where(
        ew.equal(arange(matrix.shape[0])[:, None], arange(matrix.shape[1])), value, matrix
    )


def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Node:
    start, stop = broadcast_arrays(start, stop)
    shares = shape_padright(arange(num) / ew.maximum(num - bool(endpoint), 1), start.ndim)
    return start + (stop - start) * shares


def tile(x: Any, reps: Any) -> Node:
    reps = as_shape(reps)
    x = _at_least(x, len(reps))
    pairs = list(zip((1,) * (x.ndim - len(reps)) + reps, x.shape, strict=True))
    copies = broadcast_to(expand_dims(x, range(0, 2 * x.ndim, 2)), sum(pairs, ()))
    return reshape(copies, [times * n for times, n in pairs])


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Node:
    x, repeats = ravel(x) if axis is None else as_node(x), as_node(repeats)
    axis = as_axis(axis or 0, x.ndim)
    if repeats.ndim:
        if repeats.value is None:
            raise TypeError(
                "an array of repeats must be fixed, since it decides the result's length"
            )
        return take(x, np.arange(x.lengths[axis]).repeat(repeats.value.astype(int)), axis)
    before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(x, axis + 1), (*before, n, repeats, *after))
    return reshape(copies, (*before, n * repeats, *after))


def roll(x: Any, shift: Any, axis: int | None = None) -> Node:
    x = as_node(x)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    n = x.shape[as_axis(axis, x.ndim)]
    return take(x, (arange(n) - shift) % n, axis)


def hstack(arrays: Sequence[Any]) -> Node:
    parts = [atleast_1d(x) for x in arrays]
    return concatenate(parts, int(any(x.ndim > 1 for x in parts)))


def vstack(arrays: Sequence[Any]) -> Node:
    return concatenate([atleast_2d(x) for x in arrays])


def column_stack(arrays: Sequence[Any]) -> Node:
    return hstack([x if x.ndim > 1 else x[:, None] for x in map(atleast_1d, arrays)])


def kron(a: Any, b: Any) -> Node:
    a, b = as_node(a), as_node(b)
    a, b = _at_least(a, b.ndim), _at_least(b, a.ndim)
    blocks = expand_dims(a, range(1, 2 * a.ndim, 2)) * expand_dims(b, range(0, 2 * a.ndim, 2))
    return reshape(blocks, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


def kronecker(*matrices: Any) -> Node:
    return reduce(kron, map(as_node, matrices))


def block_diag(*matrices: Any) -> Node:
    blocks = [atleast_2d(x) for x in matrices]
    return vstack(
        [
            hstack([x if i == j else zeros((x.shape[0], y.shape[1])) for j, y in enumerate(blocks)])
            for i, x in enumerate(blocks)
        ]
    )
