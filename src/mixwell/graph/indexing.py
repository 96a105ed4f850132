"""NumPy's indexing, as slices, gathers and scatters."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell.errors import IndexRangeError, ModelError, at_position, first_position, number_text
from mixwell.graph.elementwise import broadcast_shapes, equal, where
from mixwell.graph.interpret import placeholders
from mixwell.graph.node import (
    Node,
    Op,
    Shape,
    as_node,
    constant,
    declared_shape,
    first_kind,
    first_shape,
    label,
    names_in,
    rewrite,
)
from mixwell.graph.shapes import (
    SLICE,
    WHOLE,
    Span,
    arange,
    broadcast_to,
    expand_dims,
    ravel,
    reshape,
    squeeze,
    transpose,
    zeros,
)


def _checked_value(node: Node, index: np.ndarray, size: np.ndarray) -> np.ndarray:
    name, fixed = node.attrs
    n = int(size.item())
    whole = node.args[0].kind != "float"
    if whole and index.size and index.min() >= 0 and index.max() < n:
        return index
    is_array = index.ndim > 1
    outside = (index < (-n if fixed else 0)) | (index >= n) | (index != np.floor(index))
    bad = outside | (is_array & (index == -1))
    if bad.any():
        position = first_position(bad)
        value = index[position]
        if value == n:
            cause = f"is out of range for a length of {n}: indices count from 0, not from 1"
        elif value == -1 and is_array:
            cause = (
                "is refused, because it is pandas's code for a missing category: "
                f"for the last element write {n - 1}"
            )
        elif value != np.floor(value):
            cause = "is not a whole number"
        else:
            cause = f"is out of range for a length of {n}"
        raise IndexRangeError(
            f"the index {number_text(value)}{at_position(position[:-1])} into {name} {cause}"
        )
    return np.where(index < 0, index + n, index)


# An index that is known to lie within a length, or else the evaluation fails. Every gather and
# scatter takes its indices through this, so none can leave its array. The attributes are the
# array's name, for the message, and whether the index is fixed and so may count from the end.
CHECKED_INDEX = Op("checked_index", first_shape, _checked_value, kind="int")


def index_shape(indices: Sequence[Node]) -> Shape:
    return broadcast_shapes(*[index.lengths for index in indices])


def _batched_key(array: np.ndarray, indices: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """A NumPy key that pairs each evaluation's indices with that evaluation's array."""
    trailing = array.shape[len(indices) :]
    spread = [
        i.astype(np.intp).reshape(*i.shape[:-1], *[1] * (len(trailing) - 1), -1) for i in indices
    ]
    return (*spread, *np.ix_(*map(np.arange, trailing)))


def _gather_value(_: Node, x: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    if all(index.shape[-1] == 1 for index in indices):
        return x[tuple(index[..., 0].astype(np.intp) for index in indices)]
    return x[_batched_key(x, indices)]


def _scatter_value(node: Node, values: np.ndarray, *rest: np.ndarray) -> np.ndarray:
    indices = rest[: node.attrs[0]]
    result = np.zeros((*node.lengths, max(array.shape[-1] for array in (values, *indices))))
    if values.size:
        np.add.at(result, _batched_key(result, indices), values)
    return result


def _gather_pullback(node: Node, g: Node, _: Sequence[bool]) -> list[Node]:
    x, *indices = node.args
    return [SCATTER(g, *indices, *x.shape, attrs=(len(indices),))]


def scatter_indices(node: Node) -> tuple[Node, ...]:
    return node.args[1 : 1 + node.attrs[0]]


# x[i, j, ...] for checked index arrays on the leading axes.
GATHER = Op(
    "gather",
    lambda args, _: index_shape(args[1:]) + args[0].lengths[len(args) - 1 :],
    _gather_value,
    _gather_pullback,
    first_kind,
    discards=True,
)
# The reverse: adds values into zeros. The arguments are the values, the indices, whose number is
# the attribute, and the result's lengths.
SCATTER = Op(
    "scatter",
    lambda args, attrs: declared_shape(args[1 + attrs[0] :]),
    _scatter_value,
    lambda node, g, _: [GATHER(g, *scatter_indices(node))],
)


def _checked(x: Node, axis: int, position: Any, name: str) -> Node:
    position = as_node(position)
    fixed = position.value is not None or not placeholders([position])
    checked = CHECKED_INDEX(position, x.shape[axis], attrs=(name, fixed))
    if fixed and checked.resizable:
        checked.eval()
    return checked


def _describe(x: Node) -> str:
    if x.name:
        return repr(x.name)
    names = names_in([x])
    return f"an expression of {names}" if names else f"an array shaped {x.lengths}"


def _expand_key(x: Node, key: Any) -> list[Any]:
    """One entry for each axis of `x`, with None for new axes and Ellipsis as a mere separator."""
    entries: list[Any] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if (
            entry is None
            or entry is Ellipsis
            or isinstance(entry, slice)
            or (entry := as_node(entry)).kind != "bool"
        ):
            entries.append(entry)
        elif entry.value is None or not entry.ndim:
            raise TypeError(
                "a Boolean index must be a fixed array, since it decides the result's length: "
                "use pm.math.where"
            )
        else:
            entries.extend(
                _Masked(n, constant(i))
                for n, i in zip(entry.lengths, np.nonzero(entry.value), strict=True)
            )
    spare = x.ndim - sum(entry is not None and entry is not Ellipsis for entry in entries)
    dots = [i for i, entry in enumerate(entries) if entry is Ellipsis]
    if spare < 0 or len(dots) > 1:
        raise IndexRangeError(f"too many indices for {_describe(x)}, which is shaped {x.lengths}")
    end = dots[0] if dots else len(entries)
    return entries[:end] + [slice(None)] * spare + entries[end:]


class _Masked:
    """The true positions along one axis of a Boolean index."""

    def __init__(self, length: int, positions: Node) -> None:
        self.length, self.positions = length, positions


def _span(part: slice) -> Span | None:
    """The slice in plain integers, or None if it depends on replaceable data."""
    limits = []
    for limit in (part.start, part.stop, part.step):
        if isinstance(limit, Node):
            if placeholders([limit]):
                raise TypeError("a slice can't depend on a random variable: use pm.math.where")
            if limit.resizable:
                return None
            limit = limit.eval()
        limits.append(None if limit is None else operator.index(limit))
    if limits[2] == 0:
        raise ModelError("a slice's step can't be 0")
    return limits[0], limits[1], limits[2]


def _slice_positions(part: slice, n: Any) -> Node:
    """The positions that a forward slice selects, as an expression."""
    if part.step is not None and operator.index(part.step) < 0:
        raise TypeError("a slice that depends on pm.Data can't step backwards")

    def clamped(limit: Any, default: Any) -> Any:
        if limit is None:
            return default
        limit = as_node(limit)
        return where(limit < 0, limit + n, limit).clip(0, n)

    return arange(clamped(part.start, 0), clamped(part.stop, n), part.step or 1)


def _gather_axes(x: Node, indices: dict[int, Node], place: int) -> Node:
    """Index the given axes, and put the indices' own axes at `place` among those that remain."""
    rest = [axis for axis in range(x.ndim) if axis not in indices]
    result = GATHER(transpose(x, [*indices, *rest]), *indices.values())
    count = result.ndim - len(rest)
    others = list(range(count, result.ndim))
    return transpose(result, others[:place] + list(range(count)) + others[place:])


def index(x: Any, key: Any) -> Node:
    """`x[key]`, as NumPy means it."""
    x = as_node(x)
    entries = _expand_key(x, key)
    advanced = [i for i, entry in enumerate(entries) if isinstance(entry, Node | _Masked)]
    adjacent = advanced and advanced[-1] - advanced[0] == len(advanced) - 1
    place = sum(entry is not Ellipsis for entry in entries[: advanced[0]]) if adjacent else 0
    entries = [entry for entry in entries if entry is not Ellipsis]
    name = _describe(x) if x.name or not _plainly_inside(x, entries) else ""

    if new_axes := [axis for axis, entry in enumerate(entries) if entry is None]:
        x = expand_dims(x, new_axes)
    spans, indices = [WHOLE] * x.ndim, {}
    for axis, entry in enumerate(entries):
        if isinstance(entry, _Masked):
            if entry.length != x.lengths[axis]:
                raise IndexRangeError(
                    f"a Boolean index of length {entry.length} doesn't fit {name}, "
                    f"whose length is {x.lengths[axis]}"
                )
            entry = entry.positions
        if isinstance(entry, Node):
            indices[axis] = _checked(x, axis, entry, name)
        elif isinstance(entry, slice):
            if span := _span(entry):
                spans[axis] = span
            else:
                positions = _checked(x, axis, _slice_positions(entry, x.shape[axis]), name)
                x = _gather_axes(x, {axis: positions}, axis)
    x = SLICE(x, attrs=tuple(spans))
    return _gather_axes(x, indices, place) if indices else x


def _plainly_inside(x: Node, entries: Sequence[Any]) -> bool:
    """Whether no index can fail, which saves a model built in a loop a search for x's name."""
    if x.resizable:
        return False
    return all(
        isinstance(entry, slice)
        or (
            isinstance(entry, Node)
            and entry.kind == "int"
            and entry.value is not None
            and not entry.ndim
            and -n <= entry.value < n
        )
        for entry, n in zip([e for e in entries if e is not None], x.lengths, strict=True)
    )


@rewrite(GATHER)
def pick_slice(x: Node, *indices: Node) -> Node | None:
    """Fixed scalar indices need no gather."""
    if any(i.ndim or i.value is None for i in indices):
        return None
    spans = [(int(i.value), int(i.value) + 1, None) for i in indices]  # type: ignore[arg-type]
    sliced = SLICE(x, attrs=(*spans, *[WHOLE] * (x.ndim - len(spans))))
    return squeeze(sliced, range(len(spans)))


def _flat_positions(x: Node, key: Any) -> Node:
    positions = reshape(arange(x.size), x.shape)
    return index(label(positions, attrs=x.attrs[:1]) if x.name else positions, key)


def add_at(x: Any, key: Any, values: Any) -> Node:
    """`x` with `values` added at `x[key]`. Repeated indices add up."""
    x = as_node(x)
    positions = _flat_positions(x, key)
    added = SCATTER(broadcast_to(values, positions.shape), positions, x.size, attrs=(1,))
    return x + reshape(added, x.shape)


def set_at(x: Any, key: Any, values: Any) -> Node:
    """`x` with `x[key]` replaced by `values`."""
    x = as_node(x)
    blank = zeros(x.shape)
    counts = add_at(blank, key, 1.0)
    if counts.value is not None and (counts.value > 1).any():
        position = first_position(counts.value > 1)
        raise ModelError(f"the element{at_position(position)} of {_describe(x)} is set twice")
    return where(equal(counts, 0), x, add_at(blank, key, values))


def take(x: Any, indices: Any, axis: int | None = None) -> Node:
    x = ravel(x) if axis is None else as_node(x)
    return index(x, (slice(None),) * ((axis or 0) % x.ndim) + (indices,))


def diagonal(x: Any) -> Node:
    """The diagonal of the last two axes."""
    x = as_node(x)
    if x.ndim < 2 or x.lengths[-1] != x.lengths[-2]:
        raise ModelError(f"a diagonal needs a square matrix, got shape {x.lengths}")
    positions = arange(x.shape[-1])
    return index(x, (..., positions, positions))
