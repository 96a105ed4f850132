"""Which elements of an unknown each element of an expression reads.

Two elements that no term of the log density reads together are conditionally independent, and so
can be updated in one pass. The answer may name elements that are not read, but never misses one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.graph import Node, Shape, ancestors, constant
from mixwell.graph import elementwise as ew
from mixwell.graph.indexing import CHECKED_INDEX, GATHER, SCATTER, scatter_indices
from mixwell.graph.linalg import CHOLESKY, LOGDET, MATMUL, MATVEC, SOLVE, SOLVE_TRIANGULAR
from mixwell.graph.reductions import CUMSUM, LOGSUMEXP, MAX, SUM
from mixwell.graph.shapes import (
    BROADCAST,
    CONCATENATE,
    PLACE,
    RESHAPE,
    SLICE,
    TRANSPOSE,
    WHOLE,
    joined_places,
    slices,
)

REARRANGING = (RESHAPE, BROADCAST, TRANSPOSE, SLICE, GATHER)
ASSEMBLING = (CONCATENATE, PLACE, SCATTER)
NOTHING = -1


def too_wide(rows: int, width: int) -> bool:
    """Whether a table of this size costs more than it can save."""
    return width > 16 and rows * width > 2_000_000


def numbered(shape: Shape, first: int = 0) -> Node:
    return constant(first + np.arange(np.prod(shape, dtype=int)).reshape(shape))


def numbered_together(leaves: Sequence[Node]) -> dict[Node, Reads]:
    """What each leaf reads, which is itself, with their elements numbered in one sequence."""
    firsts = accumulate([leaf.size for leaf in leaves], initial=0)
    return {x: Reads(numbered((*x.shape, 1), n)) for x, n in zip(leaves, firsts, strict=False)}


def unpacked(vector: Any, leaves: Sequence[Node]) -> dict[Node, Any]:
    """Each leaf's part of an array or an expression that holds them in that sequence."""
    ends = accumulate(leaf.size for leaf in leaves)
    return {x: vector[n - x.size : n].reshape(x.shape) for x, n in zip(leaves, ends, strict=True)}


def compact(array: Node) -> Node:
    """The same array for broadcasting, with length 1 along each axis but the last where it is level."""
    if array.value is None:
        source = array.args[0] if array.op is BROADCAST else array
        return padded_axes(source, array.ndim) if source.shape[-1:] == array.shape[-1:] else array
    values = array.value
    for axis in range(values.ndim - 1):
        if values.shape[axis] > 1 and (values == (first := values.take([0], axis))).all():
            values = first
    return constant(values, array.kind)


def padded_axes(array: Node, ndim: int) -> Node:
    return array if array.ndim == ndim else array.reshape((1,) * (ndim - array.ndim) + array.shape)


def anonymous(node: Node) -> Node:
    """An index without the name of its array, so that `mu[z]` and `sigma[z]` share it."""
    if node.op is not CHECKED_INDEX:
        return node
    return CHECKED_INDEX(*node.args, attrs=("an array", *node.attrs[1:]))


def gathered(array: Node, indices: Sequence[Node]) -> Node:
    if array.ndim == 1 and array is numbered(array.shape):
        return anonymous(indices[0])
    return GATHER(array, *map(anonymous, indices))


def alike(node: Node, array: Node) -> Node:
    """Rearrange an array, which broadcasts to the node's argument, as the node does."""
    array = mw.broadcast_to(array, node.args[0].shape)
    if node.op is GATHER:
        return gathered(array, node.args[1:])
    return node.op(array, *node.args[1:], attrs=node.attrs)


def rearranged(node: Node, table: Node) -> Node:
    """Do to a table, shaped like the node's argument plus a last axis, what the node does."""
    width = table.shape[-1]
    if node.op is BROADCAST:
        return padded_axes(table, node.ndim + 1)
    if table.size == width:
        return table.reshape((1,) * node.ndim + (width,))
    if width == 1:
        return compact(alike(node, table[..., 0])[..., None])
    table = mw.broadcast_to(table, (*node.args[0].shape, width))
    if node.op is RESHAPE:
        return compact(table.reshape((*node.shape, width)))
    more = {TRANSPOSE: (node.ndim,), SLICE: (WHOLE,), GATHER: ()}[node.op]
    return compact(node.op(table, *map(anonymous, node.args[1:]), attrs=node.attrs + more))


def into_last_axis(table: Node, axes: Sequence[int]) -> Node:
    """Fold some axes of a table into its last one, and leave them with length 1."""
    kept = [axis for axis in range(table.ndim - 1) if axis not in axes]
    shape = [1 if axis in axes else n for axis, n in enumerate(table.shape[:-1])]
    return mw.transpose(table, [*kept, *axes, table.ndim - 1]).reshape((*shape, -1))


class Assembly:
    """Where the elements of some arguments land in a concatenation, a placement or a fixed scatter."""

    def __init__(self, node: Node, used: Sequence[int]) -> None:
        self.node, self.parts = node, [node.args[number] for number in used]
        positions = np.arange(node.size).reshape(node.shape)
        if node.op is SCATTER:
            key = tuple(index.value.astype(int) for index in scatter_indices(node))  # type: ignore[union-attr]
            targets = [positions[key]]
        else:
            places = node.attrs[1] if node.op is PLACE else joined_places(node)
            targets = [positions[slices(places[number])] for number in used]
        self._targets = np.concatenate([np.ravel(target) for target in targets])
        self._counts = np.bincount(self._targets, minlength=node.size)
        # The most elements that are added up in one place.
        self.depth = int(self._counts.max())

    @staticmethod
    def is_fixed(node: Node) -> bool:
        return node.op is not SCATTER or all(i.value is not None for i in scatter_indices(node))

    def __call__(self, tables: Sequence[Node], blank: int) -> Node:
        """The node's table from those of the arguments, with `blank` where there is nothing."""
        width, order = max(t.shape[-1] for t in tables), np.argsort(self._targets, kind="stable")
        rows = []
        for part, table in zip(self.parts, tables, strict=True):
            flat = mw.broadcast_to(table, (*part.shape, table.shape[-1])).reshape(part.size, -1)
            rows.append(
                mw.concatenate([flat, np.full((part.size, width - flat.shape[1]), blank)], 1)
            )
        sources, ranked = np.full((self.node.size, self.depth), order.size), self._targets[order]
        sources[ranked, np.arange(order.size) - (self._counts.cumsum() - self._counts)[ranked]] = (
            order
        )
        whole = mw.concatenate([*rows, np.full((1, width), blank)])
        return compact(whole[sources].reshape((*self.node.shape, -1)))


@dataclass(frozen=True, eq=False)
class Reads:
    """`elements` broadcasts to an expression's shape plus a last axis, along which it lists the
    numbers of the elements that are read, padded with `NOTHING`.

    Where it depends on other unknowns, as for `mu[z]`, `candidates` are all that it could name.
    """

    elements: Node
    candidates: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.elements.shape[-1]

    @property
    def is_fixed(self) -> bool:
        return self.elements.value is not None

    @cached_property
    def possible(self) -> np.ndarray:
        if self.elements.value is None:
            assert self.candidates is not None
            return self.candidates
        found = np.unique(self.elements.value).astype(int)
        return found[found != NOTHING]

    def becomes(self, elements: Node) -> Reads:
        return Reads(elements, self.possible if elements.value is None else None)


def possible(parts: Iterable[Reads]) -> np.ndarray:
    return np.unique(np.concatenate([part.possible for part in parts]))


def _everything(parts: Iterable[Reads], ndim: int) -> Reads:
    found = possible(parts)
    return Reads(padded_axes(constant(found if found.size else [NOTHING]), ndim + 1))


def _tidied(reads: Reads) -> Reads:
    """Each element is listed once. A choice that is made at run time is of one element only."""
    values = reads.elements.value
    if reads.width == 1:
        return reads
    if values is None:
        return _everything([reads], reads.elements.ndim - 1)
    values = np.sort(values, -1)
    values[..., 1:][values[..., 1:] == values[..., :-1]] = NOTHING
    width = max(int((values != NOTHING).sum(-1).max()), 1)
    return Reads(compact(constant(np.sort(values, -1)[..., -width:], "int")))


def _merged(parts: Sequence[Reads], ndim: int) -> Reads:
    distinct = {padded_axes(part.elements, ndim + 1): part for part in parts}
    if len(distinct) == 1:
        return parts[0].becomes(*distinct)
    shape = np.broadcast_shapes(*[table.shape[:-1] for table in distinct])
    width = sum(table.shape[-1] for table in distinct)
    if too_wide(np.prod(shape, dtype=int), width) or not all(part.is_fixed for part in parts):
        return _everything(parts, ndim)
    tables = [mw.broadcast_to(table, (*shape, table.shape[-1])) for table in distinct]
    return _tidied(Reads(mw.concatenate(tables, -1)))


def _pooled(reads: Reads, axes: Iterable[int]) -> Reads:
    """What is read anywhere along some axes."""
    ndim = reads.elements.ndim - 1
    return _tidied(reads.becomes(into_last_axis(reads.elements, [axis % ndim for axis in axes])))


def _masked(reads: Reads, used: np.ndarray) -> Reads:
    if too_wide(used.size, reads.width) or not reads.is_fixed:
        return reads
    return _tidied(Reads(compact(mw.where(used[..., None], reads.elements, NOTHING))))


def products(node: Node) -> Node:
    """A product of matrices as a sum of element-wise products."""
    a, b = node.args
    if node.op is MATVEC:
        return mw.sum(a * mw.expand_dims(b, 1 - node.attrs[0]), node.attrs[0])
    return mw.sum(mw.expand_dims(a, -1) * mw.expand_dims(b, -3), -2)


def propagated[Finding](
    known: dict[Node, Finding],
    through: Callable[[Node, list[Finding]], Finding],
    nothing: Finding,
    output: Node,
) -> Finding:
    """Carry findings forward from the leaves in `known`, which keeps those made on the way.

    `through` gives a node's from its arguments', unless all of those are `nothing`, which is false.
    """
    if output not in known:
        for node in ancestors([output], stop=known.__contains__):
            if node not in known:
                parts = [known[arg] for arg in node.args]
                known[node] = through(node, parts) if any(parts) else nothing
    return known[output]


def depending_on(leaves: Iterable[Node]) -> Callable[[Node], bool]:
    """A test of whether an expression depends on any of the leaves at all."""
    return partial(propagated, dict.fromkeys(leaves, True), lambda *_: True, False)


class Dependence:
    """Called with an expression, gives what it reads of the leaves, or None if it reads none.

    The leaves' elements are numbered in one sequence.
    """

    def __init__(self, *leaves: Node) -> None:
        self.size = sum(leaf.size for leaf in leaves)
        self._known: dict[Node, Reads | None] = {**numbered_together(leaves)}

    def __call__(self, output: Node) -> Reads | None:
        return propagated(self._known, self._through, None, output)

    def _through(self, node: Node, parts: list[Reads | None]) -> Reads | None:
        op, present = node.op, [part for part in parts if part]
        if self.size == 1:
            return present[0].becomes(constant(np.zeros((1,) * (node.ndim + 1), int)))
        if op.elementwise or op is CHECKED_INDEX:
            return _merged(self._used(node, parts), node.ndim)
        if op is GATHER and any(parts[1:]):
            return self._chosen(node, parts)
        if op in REARRANGING and not too_wide(node.size, present[0].width):
            return _tidied(present[0].becomes(rearranged(node, present[0].elements)))
        if op in (SUM, MAX, LOGSUMEXP, CUMSUM):
            pooled = _pooled(present[0], node.attrs)
            kept = pooled.elements if op is CUMSUM else mw.squeeze(pooled.elements, node.attrs)
            return pooled.becomes(kept)
        if op is MATVEC:
            return self(products(node))
        if op in (MATMUL, SOLVE, SOLVE_TRIANGULAR, CHOLESKY):
            mixed = [(-1,) if op is MATMUL else (-2, -1), (-2,)]
            return _merged(
                [_pooled(p, a) for p, a in zip(parts, mixed, strict=False) if p], node.ndim
            )
        if op is LOGDET:
            pooled = _pooled(present[0], (-2, -1))
            return pooled.becomes(mw.squeeze(pooled.elements, (-3, -2)))
        if op in ASSEMBLING and Assembly.is_fixed(node):
            assembly = Assembly(node, [number for number, part in enumerate(parts) if part])
            if not too_wide(node.size, assembly.depth * max(part.width for part in present)):
                table = assembly([part.elements for part in present], NOTHING)
                return _tidied(Reads(table, possible(present)))
        return _everything(present, node.ndim)

    def _used(self, node: Node, parts: list[Reads | None]) -> list[Reads]:
        """Leave out a branch that is never taken, and the zeros of a sparse fixed factor."""
        parts = list(parts)
        if node.op is ew.where and (test := node.args[0].value) is not None:
            parts[1:] = [
                p and _masked(p, (test != 0) == taken)
                for p, taken in ((parts[1], True), (parts[2], False))
            ]
        elif node.op is ew.multiply:
            for number, other in enumerate(node.args[::-1]):
                if other.value is not None and np.count_nonzero(other.value) < other.size / 2:
                    parts[number] = _masked(parts[number], other.value != 0)  # type: ignore[arg-type]
        return [part for part in parts if part]

    def _chosen(self, node: Node, parts: list[Reads | None]) -> Reads:
        """A gather whose indices depend on the leaf may read any row of its source."""
        count, found = len(parts) - 1, []
        trailing = node.args[0].ndim - count
        if source := parts[0]:
            pooled = _pooled(source, range(count))
            found.append(pooled.becomes(mw.squeeze(pooled.elements, range(count))))
        for part in filter(None, parts[1:]):
            shape = (*part.elements.shape[:-1], *[1] * trailing, part.width)
            found.append(part.becomes(part.elements.reshape(shape)))
        return _merged(found, node.ndim)


def independent_classes(size: int, groups: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Split 0 … size - 1 into classes, by greedy colouring, so that none has two of one group.

    Each row of each of the given tables is a group, padded with `NOTHING`.
    """
    tables = [table[(table != NOTHING).sum(1) > 1] for table in groups if table.shape[1] > 1]
    if not any(table.size for table in tables):
        return [np.arange(size)]
    members = np.concatenate([table.ravel() for table in tables]).astype(int)
    widths = np.concatenate([np.full(len(table), table.shape[1]) for table in tables])
    order = np.argsort(members, kind="stable")
    groups_of = np.repeat(np.arange(widths.size), widths)[order].tolist()
    starts = np.searchsorted(members[order], np.arange(size + 1)).tolist()
    # The colours that each group has used, as the bits of an integer.
    taken, colours = [0] * widths.size, np.zeros(size, int)
    for element in range(size):
        own, used = groups_of[starts[element] : starts[element + 1]], 0
        for group in own:
            used |= taken[group]
        lowest_free = ~used & (used + 1)
        for group in own:
            taken[group] |= lowest_free
        colours[element] = lowest_free.bit_length() - 1
    return np.split(np.argsort(colours, kind="stable"), np.bincount(colours).cumsum()[:-1])


def summed_into(values: Node, targets: Node, size: int, shape: Shape | None = None) -> Node:
    """`size` totals of `values`, by the number that `targets` gives each. `NOTHING` is left out.

    Both broadcast to `shape`. Axes of `values` beyond it are kept.
    """
    shape = np.broadcast_shapes(values.shape, targets.shape) if shape is None else shape
    targets = padded_axes(targets, len(shape))
    trailing = values.shape[len(shape) :]
    level = [axis for axis, n in enumerate(targets.shape) if n != shape[axis]]
    if values.value is not None and not values.value.any():
        return mw.zeros((size, *trailing))
    if values.shape != shape + trailing:
        values = mw.broadcast_to(values, shape + trailing)
    if level:
        values = mw.sum(values, level, keepdims=True)
    fixed = targets.value
    if fixed is not None and np.array_equal(fixed.ravel(), np.arange(size)):
        return values.reshape((size, *trailing))
    if size == 1:
        wanted = mw.expand_dims(targets >= 0, range(-len(trailing), 0))
        return mw.sum(mw.where(wanted, values, 0.0), range(len(shape))).reshape((1, *trailing))
    values = values.reshape((targets.size, *trailing))
    if fixed is not None and fixed.min() >= 0:
        return SCATTER(values, targets.ravel(), size, *trailing, attrs=(1,))
    return SCATTER(values, targets.ravel() + 1, size + 1, *trailing, attrs=(1,))[1:]
