"""Writes the code for a graph, one scheduled group at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from mixwell.backends import calls, matrices
from mixwell.backends.fused import FusedLoop
from mixwell.backends.ir import Value
from mixwell.backends.lowering import lowering
from mixwell.backends.memory import Array, Memory, contiguous_strides
from mixwell.backends.nest import Nest, copy, filled
from mixwell.backends.schedule import schedule
from mixwell.graph import Node
from mixwell.graph.calls import CALL
from mixwell.graph.scan import RESULT, SCAN, step_count
from mixwell.graph.shapes import BROADCAST, CONCATENATE, PLACE, RESHAPE, SLICE, TRANSPOSE, ranges

# A node that has one element, or the same element everywhere, may be just a value.
Location = Array | Value


class Generator:
    """The code of one graph: a whole function's, or the step of a scan inside it."""

    def __init__(
        self, memory: Memory, given: dict[Node, Location], parent: Generator | None = None
    ) -> None:
        self.memory, self.builder = memory, memory.builder
        self.level = self.builder.depth
        self.located = dict(given)
        self.shared: dict[Hashable, Any] = parent.shared if parent else {}
        self.wanted_results: dict[Node, set[int]] = {}
        self.loop_results: dict[Node, dict[int, Location]] = {}

    def run(self, outputs: Sequence[tuple[Node, Array | None]]) -> list[Node]:
        """Write each output that has an array. Returns the nodes under which they are located."""
        lower = lowering(self.located)
        outputs = [(lower(node), target) for node, target in outputs]
        groups = schedule(outputs, self.located)  # type: ignore[arg-type]
        for task, *_ in groups:
            if task.node.op is RESULT:
                self.wanted_results.setdefault(task.node.args[0], set()).add(task.node.attrs[0])
        for group in groups:
            if group[0].domain is None:
                self._step(group[0].node)
            else:
                with Nest(self.memory, group[0].domain).opened() as nest:
                    FusedLoop(self, nest).run(group)
        return [node for node, _ in outputs]

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Something that depends on constants alone, made once for the whole function."""
        if key not in self.shared:
            with self.builder.before_loops(0):
                self.shared[key] = make()
        return self.shared[key]

    def locate(self, node: Node, inner: int | None = None) -> Location:
        """Where a finished node is. A constant is laid out with the axis `inner` contiguous."""
        if node in self.located:
            return self.located[node]
        values = node.value
        if values is None:
            raise KeyError(f"{node!r} is not among the function's inputs")
        if values.size == 1:
            return self.memory.number(values.item())
        return self.once((node, inner), lambda: self.memory.constant(values, inner))

    def array(self, node: Node) -> Array:
        location = self.locate(node)
        if isinstance(location, Array):
            return location
        with self.builder.before_loops(self.level):
            return copy(self.memory, location, self.memory.allocate(())).broadcast(node.shape)

    def scalar(self, location: Location) -> Value:
        if isinstance(location, Value):
            return location.as_double()
        return self.builder.load(self.memory.start(location))

    def status(self) -> Value:
        """The address of a flag that an index out of range sets."""
        return self.once("status", lambda: filled(self.memory, (), 0.0).pointer)

    def _step(self, node: Node) -> None:
        op = node.op
        if op is SCAN:
            self.loop_results[node] = self._scan(node)
        elif op is RESULT:
            self.located[node] = self.loop_results[node.args[0]][node.attrs[0]]
        elif op is CALL:
            self.located[node] = calls.emit(self, node)
        elif op in matrices.ROUTINES:
            self.located[node] = matrices.emit(self.memory, node, [*map(self.array, node.args)])
        elif op is not PLACE and op is not CONCATENATE:
            source = self.locate(node.args[0])
            self.located[node] = source if isinstance(source, Value) else self._view(node, source)

    def _view(self, node: Node, source: Array) -> Array:
        if node.op is BROADCAST:
            return source.broadcast(node.shape)
        if node.op is TRANSPOSE:
            return source.transposed(node.attrs)
        if node.op is SLICE:
            return source.sliced(ranges(node.attrs, source.shape))
        assert node.op is RESHAPE, node.op
        if (view := source.reshaped(node.shape)) is None:
            flat = Array(
                self.memory.reserve(node.size), 0, source.shape, contiguous_strides(source.shape)
            )
            view = copy(self.memory, source, flat).view(node.shape, contiguous_strides(node.shape))
        return view

    def _scan(self, node: Node) -> dict[int, Location]:
        """Scalar carries stay in registers; arrays alternate between two buffers."""
        builder, memory = self.builder, self.memory
        body, backwards = node.attrs
        starts, sequences, fixed = body.split(node.args)
        count, steps = len(starts), step_count(node)
        stacked = dict(enumerate(body.carries + body.outputs, start=count))
        stacks = {
            i: memory.allocate((steps, *x.shape), inner=x.ndim and 1 + memory.vector_axis(x.shape))
            for i, x in stacked.items()
            if i in self.wanted_results[node]
        }
        firsts: list[list[Any]] = [
            [self.scalar(self.locate(x))]
            if x.size == 1
            else [copy(memory, self.locate(x), memory.allocate(x.shape)), memory.allocate(x.shape)]
            for x in starts
            if x.size
        ]
        moving = [i for i, x in enumerate(starts) if x.size]
        arrays = [self.array(x) if x.size else None for x in sequences]
        given = {leaf: self.locate(x) for leaf, x in zip(body.fixed, fixed, strict=True)}
        outer_floor = builder.memory_floor

        with builder.loop(memory.integer(steps)) as loop:
            builder.memory_floor = loop.level
            t = memory.integer(steps - 1) - loop.counter if backwards else loop.counter
            given.update(
                (leaf, memory.row(x, t)) for leaf, x in zip(body.elements, arrays, strict=True) if x
            )
            outputs: list[tuple[Node, Array | None]] = []
            for i, (first, *spare) in zip(moving, firsts, strict=True):
                following = None
                if isinstance(first, Value):
                    given[body.carries[i]] = loop.carry(first)
                else:
                    current, following = (
                        Array(loop.carry(x.pointer), 0, x.shape, x.strides) for x in (first, *spare)
                    )
                    loop.update(current.pointer, following.pointer)
                    loop.update(following.pointer, current.pointer)
                    given[body.carries[i]] = current
                outputs.append((body.updates[i], following))
            outputs += [(stacked[i], memory.row(stack, t)) for i, stack in stacks.items()]
            step = Generator(memory, given, self)
            for i, update in zip(moving, step.run(outputs), strict=False):
                if isinstance(carried := given[body.carries[i]], Value):
                    loop.update(carried, step.scalar(step.locate(update)))
            builder.memory_floor = outer_floor
        return {i: given[body.carries[i]] for i in moving} | stacks
