"""Writes the body of one loop nest: every task that the schedule has fused into it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mixwell.backends import instructions, vectormath
from mixwell.backends.design import Design, tiles
from mixwell.backends.indexed import SELECTED_LENGTH, Runs, Selection, is_row_index, run_starts
from mixwell.backends.ir import INT, Scope, Value
from mixwell.backends.memory import Array
from mixwell.backends.nest import Nest, filled
from mixwell.backends.schedule import Task
from mixwell.graph import Node, Op, Shape
from mixwell.graph import elementwise as ew
from mixwell.graph.indexing import CHECKED_INDEX, GATHER, SCATTER, index_shape, scatter_indices
from mixwell.graph.linalg import MATVEC
from mixwell.graph.reductions import SUM
from mixwell.graph.shapes import PLACE, ranges

if TYPE_CHECKING:
    from mixwell.backends.codegen import Generator

_LOGARITHMS: dict[Op, Callable[..., tuple[Value, Value]]] = {
    ew.softplus: vectormath.softplus_parts,
    ew.logaddexp: lambda a, b: (
        vectormath.at_least(a, b),
        vectormath.softplus_parts(instructions.ON_NUMBERS[ew.gap](a, b))[1],
    ),
}


class FusedLoop:
    """The tasks that share one nest."""

    def __init__(self, generator: Generator, nest: Nest) -> None:
        self.generator, self.nest = generator, nest
        self.builder, self.memory = generator.builder, generator.memory
        self.registers: dict[Node, Value] = {}
        # Products that are used once, so that the addition that uses them can absorb them.
        self.products: dict[Node, tuple[Value, Value]] = {}
        # Likewise, terms of the form a + log(1 + b) in a long loop, in case a sum uses them.
        self.logarithms: dict[Node, tuple[Value, Value]] = {}

    def run(self, group: Sequence[Task]) -> None:
        located, nest = self.generator.located, self.nest
        for task in group:
            node = task.node
            if task.target is not None:
                self._write(task)
            elif task.streams:
                value = self.registers[node] = self._element(task)
                if nest.width == 1:
                    located[node] = value
                elif task.needs_storing:
                    located[node] = stored = self._allocate(node.shape)
                    nest.store(stored, value, padded=True)
            elif node.op is SCATTER:
                self._scatter(node)
            elif node.op is MATVEC:
                located[node] = self._design(node).transposed_times(self.number(node.args[1]))
            else:
                self._reduce(node)

    def operand(self, node: Node) -> Value:
        if node in self.registers:
            return self.registers[node]
        inner = self.nest.axis - (len(self.nest.shape) - node.ndim)
        location = self.generator.locate(
            node, inner if inner >= 0 and node.shape[inner] > 1 else None
        )
        return location if isinstance(location, Value) else self.nest.load(location)

    def number(self, node: Node) -> Value:
        return self.operand(node).as_double()

    def _allocate(
        self, shape: Shape, first: float | None = None, inner: int | None = None
    ) -> Array:
        with self.builder.before_loops(self.nest.level):
            if first is None:
                return self.memory.allocate(shape, inner)
            return filled(self.memory, shape, first, inner)

    def _element(self, task: Task) -> Value:
        node, op = task.node, task.node.op
        if op is GATHER:
            source = self.generator.array(node.args[0])
            if shortcut := self._index_shortcut(source, node.args[1:]):
                return shortcut.gather(source)
            return self.nest.load(*self._indexed(source, node.args[1:]))
        if op is MATVEC:
            return self._design(node).times(self.generator.array(node.args[1]))
        if op is CHECKED_INDEX:
            return self._checked_index(*map(self.number, node.args))
        if op in instructions.ON_CONDITIONS:
            return instructions.ON_CONDITIONS[op](*map(self.operand, node.args))
        if op is ew.add or op is ew.subtract:
            return self._sum_of(node.args[0], node.args[1], op is ew.subtract)
        args = [self.number(arg) for arg in node.args]
        if op in instructions.IN_SCIPY:
            function = self.memory.scipy_function(
                "special.cython_special", instructions.IN_SCIPY[op]
            )
            return instructions.call_cython(function, args)
        if (op is ew.multiply or op is ew.square) and len(task.users) == 1:
            self.products[node] = args[0], args[-1]
        if op in _LOGARITHMS and len(task.users) == 1 and self.nest.width > self.memory.lanes:
            self.logarithms[node] = _LOGARITHMS[op](*args)
        return instructions.ON_NUMBERS[op](*args)

    def _sum_of(self, left: Node, right: Node, subtract: bool) -> Value:
        if right in self.products:
            a, b = self.products[right]
            return self.builder.fma(-a if subtract else a, b, self.number(left))
        other = self.number(right)
        if left in self.products:
            a, b = self.products[left]
            return self.builder.fma(a, b, -other if subtract else other)
        return self.number(left) - other if subtract else self.number(left) + other

    def _checked_index(self, index: Value, length: Value) -> Value:
        valid = (
            (index >= 0.0) & (index < length) & index.equals(self.builder.intrinsic("floor", index))
        )
        failed = self.nest.masked(~valid, 0).folded(Value.__or__)
        flag = self.generator.status()
        self.builder.store(failed.select(1.0, self.builder.reload(flag)), flag)
        return valid.select(index, 0.0)

    def _design(self, node: Node) -> Design:
        matrix, width = node.args[0], self.nest.width
        tiled = self.generator.once(
            ("tiles", matrix),
            lambda: self.memory.pointer_to(tiles(matrix.value, width)),  # type: ignore[arg-type]
        )
        return Design(self.nest, tiled, matrix.shape[1])

    def _index_shortcut(self, array: Array, indices: tuple[Node, ...]) -> Runs | Selection | None:
        if not is_row_index(indices, array, self.nest):
            return None
        (index,), (length,) = indices, array.shape
        if length <= SELECTED_LENGTH:
            return Selection(self.nest, self.number(index), length)

        def lay_out() -> Array | None:
            starts = run_starts(np.asarray(index.value))
            return None if starts is None else self.memory.constant(starts, inline=False)

        offsets = self.generator.once(("runs", index), lay_out)
        return offsets and Runs(self.nest, offsets)

    def _fixed_offsets(self, indices: Sequence[Node], strides: Shape) -> tuple[Array, str]:
        """Fixed indices as one array of offsets over the nest's shape, and its element type."""
        nest, trailing = self.nest, len(self.nest.shape) - len(index_shape(indices))

        def lay_out() -> tuple[Array, str]:
            offsets = np.asarray(sum(i.value * s for i, s in zip(indices, strides, strict=True)))  # type: ignore[operator, misc]
            narrow = np.abs(offsets).max() < 2**31
            offsets = offsets.astype(np.int32 if narrow else np.int64)
            offsets = offsets.reshape(offsets.shape + (1,) * trailing)
            inner = nest.axis if nest.shape and offsets.shape[nest.axis] > 1 else None
            return self.memory.constant(offsets, inner).broadcast(
                nest.shape
            ), "i32" if narrow else INT

        return self.generator.once((*indices, strides, nest.shape), lay_out)

    def _indexed(self, array: Array, indices: Sequence[Node]) -> tuple[Array, Value]:
        """The array's unindexed axes as a view over the nest's shape, and the indices' offset."""
        nest, count = self.nest, len(indices)
        leading = len(nest.shape) - (len(array.shape) - count)
        rest = array.view(nest.shape, (0,) * leading + array.strides[count:])
        if all(index.value is not None for index in indices):
            offsets, element = self._fixed_offsets(indices, array.strides[:count])
            width = nest.width if nest.lane_stride(offsets) else 1
            offset = self.builder.load(
                nest.first_lane(offsets, element), width, element, fixed=True
            )
            return rest, offset if element == INT else offset.cast("sext", INT)
        offset = self.builder.literal(0, INT)
        for index, stride in zip(indices, array.strides, strict=False):
            if leading == len(nest.shape):
                position = self.number(index)
            else:
                source = self.generator.array(index).broadcast(nest.shape[:leading])
                position = nest.load(
                    source.view(nest.shape, source.strides + (0,) * (len(nest.shape) - leading))
                )
            offset = offset + position.cast("fptosi", INT) * self.memory.integer(stride)
        return rest, offset

    def _scatter(self, node: Node) -> None:
        builder, nest = self.builder, self.nest
        result = self.generator.located[node] = self._allocate(node.shape, 0.0)
        if shortcut := self._index_shortcut(result, scatter_indices(node)):
            shortcut.scatter(result, self.number(node.args[0]))
            return
        values = nest.masked(self.number(node.args[0]), 0.0)
        at, width = nest.addresses(*self._indexed(result, scatter_indices(node)))
        if at.width > 1:
            # Lanes may share an element, so they take turns.
            for lane in range(width):
                builder.store(builder.reload(at.lane(lane)) + values.lane(lane), at.lane(lane))
        else:
            values = values if width > 1 else values.folded(Value.__add__)
            builder.store(builder.reload(at, width) + values, at)

    def _reduce(self, node: Node) -> None:
        nest, axes, terms = self.nest, node.attrs, node.args[0]
        identity = 0.0 if node.op is SUM else -math.inf
        combine = Value.__add__ if node.op is SUM else instructions.maximum
        across_lanes = nest.axis in axes

        def step(total: Value) -> list[Value]:
            if node.op is SUM and terms in self.products:
                return [self.builder.fma(*self.products[terms], total)]
            return [combine(total, self.number(terms))]

        loops: list[Scope] = []
        for axis, loop in reversed(nest.loops.items()):
            if axis not in axes:
                break
            loops.insert(0, loop)
        if node.op is SUM and node.size == 1 and terms in self.logarithms:
            self._sum_of_logarithms(node, loops, *self.logarithms[terms])
            return
        if node.size == 1:
            located = self.generator.located
            nest.running(
                loops, [identity], step, lambda total: located.update({node: total.folded(combine)})
            )
            return

        kept = [axis for axis in range(terms.ndim) if axis not in axes]
        revisited = sum(axis in axes for axis in nest.loops) > len(loops)
        result = self.generator.located[node] = self._allocate(
            node.shape,
            identity if revisited else None,
            None if across_lanes else kept.index(nest.axis),
        )
        strides = dict(zip(kept, result.strides, strict=True))
        target = result.view(nest.shape, tuple(strides.get(axis, 0) for axis in range(terms.ndim)))

        def finish(total: Value) -> None:
            total, at = total.folded(combine) if across_lanes else total, nest.first_lane(target)
            self.builder.store(
                combine(self.builder.reload(at, total.width), total) if revisited else total, at
            )

        if loops or across_lanes:
            nest.running(loops, [identity], step, finish)
        else:
            at = nest.first_lane(target)
            old = (
                self.builder.reload(at, nest.width)
                if revisited
                else self.builder.literal(identity, width=nest.width)
            )
            self.builder.store(step(old)[0], at)

    def _sum_of_logarithms(
        self, node: Node, loops: list[Scope], plain: Value, small: Value
    ) -> None:
        """Σ plain + log(1 + small), with one logarithm of a running product instead of one a row."""
        huge = 2.0**500

        def step(total: Value, excess: Value) -> list[Value]:
            # The product less 1, which keeps its digits where every term is tiny.
            excess = self.builder.fma(excess, small + 1.0, small)
            overflowing, total = excess > huge, total + plain
            return [
                overflowing.select(total + math.log(huge), total),
                overflowing.select(excess * (1 / huge) - 1.0, excess),
            ]

        def finish(total: Value, excess: Value) -> None:
            self.generator.located[node] = (total + vectormath.log1p(excess)).folded(Value.__add__)

        self.nest.running(loops, [0.0, 0.0], step, finish)

    def _write(self, task: Task) -> None:
        value, owner = self.operand(task.node), task.target
        if isinstance(owner, Array):
            self.nest.store(owner, value)
            return
        assert owner is not None
        located = self.generator.located
        if owner not in located:
            located[owner] = self._allocate(owner.shape, 0.0 if owner.op is PLACE else None)
        part = located[owner].sliced(ranges(task.spans, owner.shape))  # type: ignore[union-attr]
        if owner.op is PLACE:
            self.nest.combine(part, value, Value.__add__)
        else:
            self.nest.store(part, value)
