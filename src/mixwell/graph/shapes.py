"""Operations that rearrange an array's elements."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph.elementwise import add, broadcast_shapes, common_kind
from mixwell.graph.node import Node, Op, Shape, as_lengths, as_node, declared_shape, first_kind

# A slice as (start, stop, step).
Span = tuple[int | None, int | None, int | None]
WHOLE: Span = (None, None, None)


def as_shape(shape: Any) -> tuple[Any, ...]:
    """A length, or a sequence of lengths, as a tuple."""
    if type(shape) is tuple:
        return shape
    if isinstance(shape, Node):
        return tuple(shape[i] for i in range(shape.lengths[0])) if shape.ndim else (shape,)
    return tuple(shape) if np.iterable(shape) else (shape,)


def as_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ModelError(f"there is no axis {axis} in an array with {ndim} dimensions")
    return int(axis) % ndim


def as_axes(axis: int | Sequence[int] | None, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(as_axis(a, ndim) for a in as_shape(axis))
    if len(set(axes)) < len(axes):
        raise ModelError(f"an axis is repeated in {axis}")
    return axes


def _reshaped(args: Sequence[Node], _: Any) -> Shape:
    wanted, size = as_lengths(args[1:]), math.prod(args[0].lengths)
    known = math.prod(n for n in wanted if n != -1)
    shape = tuple(size // max(known, 1) if n == -1 else n for n in wanted)
    if math.prod(shape) != size or wanted.count(-1) > 1 or min(shape, default=0) < 0:
        raise ModelError(f"an array shaped {args[0].lengths} can't be reshaped to {wanted}")
    return shape


def _broadcast(args: Sequence[Node], _: Any) -> Shape:
    shape = declared_shape(args[1:])
    if broadcast_shapes(args[0].lengths, shape) != shape:
        raise ModelError(f"an array shaped {args[0].lengths} can't be broadcast to {shape}")
    return shape


RESHAPE = Op(
    "reshape",
    _reshaped,
    lambda node, x, *_: x.reshape(*node.lengths, x.shape[-1]),
    lambda node, g, _: [reshape(g, node.args[0].shape)],
    first_kind,
)
# The gradient sums every adjoint down to its argument's shape, so there is nothing to do here.
BROADCAST = Op(
    "broadcast",
    _broadcast,
    lambda node, x, *_: np.broadcast_to(x, (*node.lengths, x.shape[-1])),
    lambda node, g, _: [g],
    first_kind,
    folds=False,
)
TRANSPOSE = Op(
    "transpose",
    lambda args, axes: tuple(args[0].lengths[axis] for axis in axes),
    lambda node, x: x.transpose(*node.attrs, -1),
    lambda node, g, _: [transpose(g, np.argsort(node.attrs).tolist())],
    first_kind,
)


def slices(spans: Sequence[Span]) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in spans)


def ranges(spans: Sequence[Span], shape: Shape) -> list[range]:
    """The positions that each span selects along its axis."""
    return [range(n)[part] for part, n in zip(slices(spans), shape, strict=True)]


def _place_value(node: Node, *pieces: np.ndarray) -> np.ndarray:
    shape, places = node.attrs
    result = np.zeros((*shape, max(piece.shape[-1] for piece in pieces)))
    for piece, spans in zip(pieces, places, strict=True):
        result[slices(spans)] += piece
    return result


def _take_places(places: Sequence[Sequence[Span]], g: Node, wanted: Sequence[bool]) -> list[Any]:
    return [
        SLICE(g, attrs=tuple(spans)) if want else None
        for spans, want in zip(places, wanted, strict=True)
    ]


SLICE = Op(
    "slice",
    lambda args, spans: tuple(map(len, ranges(spans, args[0].lengths))),
    lambda node, x: x[slices(node.attrs)],
    lambda node, g, _: [PLACE(g, attrs=(node.args[0].shape, (node.attrs,)))],
    first_kind,
    discards=True,
)
# Adds each argument to its own slice of an array of zeros. Its attributes are the shape and
# the slices.
PLACE: Op = Op(
    "place",
    lambda _, attrs: attrs[0],
    _place_value,
    lambda node, g, wanted: _take_places(node.attrs[1], g, wanted),
)


def _concatenated(args: Sequence[Node], attrs: tuple[int]) -> Shape:
    (axis,), first = attrs, args[0].lengths
    for arg in args:
        shape = arg.lengths
        if len(shape) != len(first) or any(n != first[a] for a, n in enumerate(shape) if a != axis):
            raise ModelError(f"arrays shaped {first} and {shape} can't be joined on axis {axis}")
    return (*first[:axis], sum(arg.lengths[axis] for arg in args), *first[axis + 1 :])


def _concatenate_value(node: Node, *parts: np.ndarray) -> np.ndarray:
    batch = max(part.shape[-1] for part in parts)
    return np.concatenate(
        [np.broadcast_to(part, (*part.shape[:-1], batch)) for part in parts], node.attrs[0]
    )


def joined_places(node: Node) -> list[tuple[Span, ...]]:
    """The slice of a concatenation that each argument fills."""
    (axis,), start, places = node.attrs, 0, []
    for arg in node.args:
        span = (start, start + arg.lengths[axis], None)
        places.append(tuple(span if a == axis else WHOLE for a in range(node.ndim)))
        start += arg.lengths[axis]
    return places


CONCATENATE = Op(
    "concatenate",
    _concatenated,
    _concatenate_value,
    lambda node, g, wanted: _take_places(joined_places(node), g, wanted),
    common_kind,
)
ARANGE = Op(
    "arange",
    lambda args, _: (len(np.arange(*[arg.eval().item() for arg in args])),),
    lambda _, *limits: np.arange(*[limit.item() for limit in limits])[:, None],
    kind=common_kind,
)


def _to_shape(op: Op, x: Any, shape: Any) -> Node:
    """Most calls change nothing, which is cheaper to see here than in a rule."""
    x, shape = as_node(x), as_shape(shape)
    return x if not x.resizable and x.lengths == shape else op(x, *shape)


def reshape(x: Any, shape: Any) -> Node:
    return _to_shape(RESHAPE, x, shape)


def ravel(x: Any) -> Node:
    return reshape(x, -1)


def broadcast_to(x: Any, shape: Any) -> Node:
    return _to_shape(BROADCAST, x, shape)


def transpose(x: Any, axes: Sequence[int] | None = None) -> Node:
    x = as_node(x)
    order = as_axes(axes, x.ndim)[:: -1 if axes is None else 1]
    if len(order) != x.ndim:
        raise ModelError(f"axes {axes} don't match an array with {x.ndim} dimensions")
    return TRANSPOSE(x, attrs=order)


def swapaxes(x: Any, first: int, second: int) -> Node:
    x = as_node(x)
    order = list(range(x.ndim))
    first, second = as_axis(first, x.ndim), as_axis(second, x.ndim)
    order[first], order[second] = second, first
    return transpose(x, order)


def moveaxis(x: Any, source: int, destination: int) -> Node:
    x = as_node(x)
    order = list(range(x.ndim))
    order.insert(as_axis(destination, x.ndim), order.pop(as_axis(source, x.ndim)))
    return transpose(x, order)


def dimshuffle(x: Node, *pattern: Any) -> Node:
    """PyTensor's way to reorder axes: "x" adds one, and one of length 1 may be left out."""
    pattern = as_shape(pattern[0]) if len(pattern) == 1 and pattern[0] != "x" else pattern
    kept = [axis for axis in pattern if axis != "x"]
    x = transpose(x, [*kept, *[axis for axis in range(x.ndim) if axis not in kept]])
    new = [position for position, axis in enumerate(pattern) if axis == "x"]
    return expand_dims(squeeze(x, range(len(kept), x.ndim)), new)


def expand_dims(x: Any, axis: int | Sequence[int]) -> Node:
    x = as_node(x)
    shape = list(x.shape)
    for new in sorted(as_axes(axis, x.ndim + len(as_shape(axis)))):
        shape.insert(new, 1)
    return reshape(x, shape)


def squeeze(x: Any, axis: int | Sequence[int] | None = None) -> Node:
    x = as_node(x)
    dropped = [a for a in as_axes(axis, x.ndim) if axis is not None or x.lengths[a] == 1]
    return reshape(x, [n for a, n in enumerate(x.shape) if a not in dropped])


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Node:
    parts = [as_node(array) for array in arrays]
    if not parts:
        raise ModelError("there are no arrays to join")
    return CONCATENATE(*parts, attrs=(as_axis(axis, parts[0].ndim),))


def stack(arrays: Sequence[Any], axis: int = 0) -> Node:
    return concatenate([expand_dims(array, axis) for array in arrays], axis)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Node:
    value = as_node(fill_value)
    return broadcast_to(value if dtype is None else value.astype(dtype), shape)


def zeros(shape: Any, dtype: Any = None) -> Node:
    return full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = None) -> Node:
    return full(shape, 1.0, dtype)


def zeros_like(x: Any, dtype: Any = None) -> Node:
    return zeros(as_node(x).shape, dtype)


def ones_like(x: Any, dtype: Any = None) -> Node:
    return ones(as_node(x).shape, dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Node:
    values = ARANGE(0, start, step) if stop is None else ARANGE(start, stop, step)
    return values if dtype is None else values.astype(dtype)


def common_shape(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    """The shape that these broadcast to. Their lengths may be expressions of data."""
    if not any(isinstance(n, Node) for shape in shapes for n in shape):
        return broadcast_shapes((), *map(tuple, shapes))
    return reduce(add, map(zeros, shapes)).shape
