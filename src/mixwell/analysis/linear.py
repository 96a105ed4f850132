"""The slopes of an expression that is linear in some unknowns, kept as sparse as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import mixwell.math as mw
from mixwell.analysis.dependence import (
    ASSEMBLING,
    NOTHING,
    REARRANGING,
    Assembly,
    Reads,
    compact,
    into_last_axis,
    numbered_together,
    padded_axes,
    possible,
    products,
    propagated,
    rearranged,
)
from mixwell.graph import Node, constant
from mixwell.graph import elementwise as ew
from mixwell.graph.linalg import MATMUL, MATVEC
from mixwell.graph.reductions import CUMSUM, SUM
from mixwell.graph.shapes import BROADCAST

# The most numbers that one table of slopes, or of their products, may hold.
LARGEST_TABLE = 30_000_000


class NotLinearError(Exception):
    """The expression isn't linear in the unknowns, or its slopes would take too much memory."""


def check_size(count: int) -> None:
    if count > LARGEST_TABLE:
        raise NotLinearError


def scalar_and_array(x: Node, depth: int = 4) -> tuple[Node, Node]:
    """Two factors of x, so that the array is more likely to be fixed."""
    x = x.args[0] if x.op is BROADCAST else x
    if x.size == 1:
        return x.reshape(()), constant(1.0)
    if depth and x.op in (ew.multiply, ew.divide, ew.sqrt):
        scalars, arrays = zip(*[scalar_and_array(arg, depth - 1) for arg in x.args], strict=True)
        # Under a root, two negative factors would each give NaN.
        if x.op is ew.sqrt:
            return mw.sqrt(abs(scalars[0])), mw.sqrt(abs(arrays[0]))
        return x.op(*scalars), x.op(*arrays)
    return constant(1.0), x


@dataclass(frozen=True, eq=False)
class Slopes:
    """`scale` × Σ `values` × the elements that are read, summed along the last axis."""

    reads: Reads
    values: Node
    scale: Node

    def times(self, factor: Node) -> Slopes:
        scalar, array = scalar_and_array(factor)
        values = self.values if array.equals(1) else self.values * array[..., None]
        return Slopes(self.reads, values, self.scale * scalar)

    def changed(self, change: Callable[[Node], Node]) -> Slopes:
        return Slopes(
            self.reads.becomes(change(self.reads.elements)), change(self.values), self.scale
        )


def _gathered(parts: Sequence[Slopes], ndim: int) -> list[Slopes]:
    """Slopes of the same elements are added."""
    found: dict[Node, Slopes] = {}
    for part in parts:
        part = part.changed(lambda table: padded_axes(table, ndim + 1))
        if earlier := found.get(part.reads.elements):
            values = earlier.scale * earlier.values + part.scale * part.values
            part = Slopes(part.reads, values, constant(1.0))
        found[part.reads.elements] = part
    return list(found.values())


def _side_by_side(tables: Sequence[Node], shape: Sequence[int]) -> Node:
    return mw.concatenate([mw.broadcast_to(t, (*shape, t.shape[-1])) for t in tables], -1)


def _summed(part: Slopes, node: Node) -> Slopes:
    """Along an axis on which the elements differ, they are listed; on any other, slopes are added."""
    shape, elements = node.args[0].shape, part.reads.elements
    listed = [axis for axis in node.attrs if elements.shape[axis] > 1]
    added = [axis for axis in node.attrs if axis not in listed]
    spread = [shape[a] if a in node.attrs else n for a, n in enumerate(part.values.shape[:-1])]
    values = mw.sum(mw.broadcast_to(part.values, (*spread, part.reads.width)), added, keepdims=True)
    return replace(part, values=values).changed(
        lambda table: compact(mw.squeeze(into_last_axis(table, listed), node.attrs))
    )


class Linear:
    """Called with an expression, gives its slopes: none if it doesn't depend on the leaves.

    The leaves' elements are numbered in one sequence.
    """

    def __init__(self, leaves: Sequence[Node]) -> None:
        self.size = sum(leaf.size for leaf in leaves)
        self._known = {
            leaf: [Slopes(reads, mw.ones((1,) * (leaf.ndim + 1)), constant(1.0))]
            for leaf, reads in numbered_together(leaves).items()
        }

    def __call__(self, output: Node) -> list[Slopes]:
        def through(node: Node, parts: list[list[Slopes]]) -> list[Slopes]:
            return _gathered(self._through(node, parts), node.ndim)

        return propagated(self._known, through, [], output)

    def _through(self, node: Node, parts: list[list[Slopes]]) -> list[Slopes]:
        op, args = node.op, node.args
        used = [number for number, part in enumerate(parts) if part]
        check_size(node.size * sum(slopes.reads.width for part in parts for slopes in part))
        if op is ew.add or op is ew.to_float:
            return [slopes for part in parts for slopes in part]
        if op is ew.subtract or op is ew.negative:
            negated = [slopes.times(constant(-1.0)) for slopes in parts[-1]]
            return negated if op is ew.negative else parts[0] + negated
        if op is ew.multiply and len(used) == 1:
            return [slopes.times(args[1 - used[0]]) for slopes in parts[used[0]]]
        if op is ew.divide and used == [0]:
            return [slopes.times(1.0 / args[1]) for slopes in parts[0]]
        if op is ew.where and 0 not in used:
            taken = mw.astype(args[0], bool)[..., None]
            return [self._only(s, taken if i == 1 else ~taken) for i in used for s in parts[i]]
        if op in REARRANGING and used == [0]:
            return [slopes.changed(lambda table: rearranged(node, table)) for slopes in parts[0]]
        if op is SUM:
            return [_summed(slopes, node) for slopes in parts[0]]
        if op is CUMSUM:
            (axis,), n = node.attrs, node.shape[node.attrs[0]]
            check_size(node.size * n)
            ones = mw.tril(mw.ones((n, n)))
            return self(
                mw.moveaxis(
                    mw.sum(mw.moveaxis(args[0], axis, -1)[..., None, :] * ones, -1), -1, axis
                )
            )
        if op is MATVEC or op is MATMUL:
            return self(products(node))
        if op in ASSEMBLING and Assembly.is_fixed(node):
            assembly = Assembly(node, used)
            check_size(
                node.size * assembly.depth * max(sum(s.reads.width for s in p) for p in parts)
            )
            elements = [
                _side_by_side([s.reads.elements for s in parts[i]], args[i].shape) for i in used
            ]
            values = [
                _side_by_side([s.scale * s.values for s in parts[i]], args[i].shape) for i in used
            ]
            reads = Reads(
                assembly(elements, NOTHING), possible(s.reads for part in parts for s in part)
            )
            return [Slopes(reads, assembly(values, 0), constant(1.0))]
        raise NotLinearError

    @staticmethod
    def _only(slopes: Slopes, taken: Node) -> Slopes:
        reads = slopes.reads
        if taken.value is not None:
            reads = reads.becomes(compact(mw.where(taken, reads.elements, NOTHING)))
        return Slopes(reads, mw.where(taken, slopes.values, 0.0), slopes.scale)
