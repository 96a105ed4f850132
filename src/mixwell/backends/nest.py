"""A nest of loops over one shape, with the innermost taking a vector at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from mixwell.backends.ir import DOUBLE, INT, Scope, Value
from mixwell.backends.memory import SMALL, Array, Memory
from mixwell.graph import Shape


class Nest:
    """The current position in the loops. The last vector may run past the end: `mask` is then
    false in the spare lanes, which hold rubbish that must reach no result.
    """

    def __init__(self, memory: Memory, shape: Shape) -> None:
        self.memory, self.builder, self.shape = memory, memory.builder, shape
        self.level = self.builder.depth
        self.axis = memory.vector_axis(shape)
        self.width = memory.width(shape[self.axis]) if shape else 1
        # The axes that need a loop, outermost first.
        self.loops: dict[int, Scope] = {}
        self.mask: Value | None = None

    @contextmanager
    def opened(self) -> Iterator[Nest]:
        builder, memory = self.builder, self.memory
        with ExitStack() as stack:
            for axis, n in enumerate(self.shape):
                if n > 1 and axis != self.axis:
                    self.loops[axis] = stack.enter_context(builder.loop(memory.integer(n)))
            if self.width > 1:
                n = self.shape[self.axis]
                left = memory.integer(n)
                if n > self.width:
                    self.loops[self.axis] = stack.enter_context(builder.loop(left, self.width))
                    left = left - self.loops[self.axis].counter
                if n % self.width or n > SMALL:
                    self.mask = builder.lane_numbers(self.width) < left
            yield self

    def position(self, axis: int) -> Value:
        return self.loops[axis].counter if axis in self.loops else self.builder.literal(0, INT)

    def masked(self, value: Value, otherwise: Value | float) -> Value:
        value = self.builder.splat(value, self.width)
        return value if self.mask is None else self.mask.select(value, otherwise)

    def first_lane(self, array: Array, element: str = DOUBLE) -> Value:
        """The address of the element that the first lane stands for."""
        at = self.memory.start(array, element)
        for axis, loop in self.loops.items():
            if stride := array.strides[axis]:
                at = self.builder.address(at, loop.counter * self.memory.integer(stride), element)
        return at

    def lane_stride(self, array: Array) -> int:
        return array.strides[self.axis] if self.width > 1 else 0

    def addresses(self, array: Array, extra: Value | None = None) -> tuple[Value, int]:
        """One address and the number of elements to take from it, or an address for each lane.

        `extra` is a further offset, for each lane or for all.
        """
        at, stride = self.first_lane(array), self.lane_stride(array)
        if extra is not None and extra.width == 1:
            at, extra = self.builder.address(at, extra), None
        if extra is None and stride in (0, 1):
            return at, self.width if stride else 1
        if stride:
            spread = self.builder.lane_numbers(self.width) * self.memory.integer(stride)
            extra = spread if extra is None else extra + spread
        assert extra is not None
        return self.builder.address(at, self.masked(extra, 0)), self.width

    def load(self, array: Array, extra: Value | None = None) -> Value:
        """The current elements: a scalar where they are the same in every lane."""
        return self.builder.load(*self.addresses(array.broadcast(self.shape), extra))

    def store(self, array: Array, value: Value, padded: bool = False) -> None:
        """Write the current elements. Into a `padded` array, spare lanes may be written too."""
        at, width = self.addresses(array)
        mask = None if padded and at.width == 1 else self.mask
        self.builder.store(self.builder.splat(value.as_double(), width), at, mask)

    def combine(
        self,
        array: Array,
        value: Value,
        operation: Callable[[Value, Value], Value],
        padded: bool = False,
    ) -> None:
        """Update the current elements, each of which belongs to one lane."""
        old = self.builder.reload(*self.addresses(array))
        self.store(array, operation(old, value.as_double()), padded)

    def running(
        self,
        loops: list[Scope],
        first: list[float],
        step: Callable[..., list[Value]],
        finish: Callable[..., None],
        masked: bool = True,
    ) -> None:
        """Keep vectors in registers through the innermost `loops`, then hand them to `finish`.

        Spare lanes keep their old values, unless `masked` is off because `step` sees to that.
        """
        current = self.builder.matched(*first, width=self.width)
        chain = []
        for loop in loops:
            current = [loop.carry(value) for value in current]
            chain.append(current)
        following = step(*current)
        if masked:
            following = [self.masked(new, old) for new, old in zip(following, current, strict=True)]
        for loop, carried in zip(reversed(loops), reversed(chain), strict=True):
            for old, new in zip(carried, following, strict=True):
                loop.update(old, new)
            following = carried
        if loops:
            loops[0].afterwards.append(lambda: finish(*following))
        else:
            finish(*following)


def fill(memory: Memory, pointer: Value, size: int, number: float) -> None:
    """Set scratch space whose size is a whole number of vectors, or less than one."""
    builder, width = memory.builder, min(memory.lanes, size & -size)
    value = builder.literal(number, width=width)
    if size <= min(SMALL, 4 * width):
        for offset in range(0, size, width):
            builder.store(value, builder.address(pointer, offset))
    else:
        with builder.loop(memory.integer(size), width) as loop:
            builder.store(value, builder.address(pointer, loop.counter))


def filled(memory: Memory, shape: Shape, number: float, inner: int | None = None) -> Array:
    array = memory.allocate(shape, inner)
    fill(memory, array.pointer, memory.extent(array), number)
    return array


def copy(memory: Memory, source: Array | Value, target: Array) -> Array:
    with Nest(memory, target.shape).opened() as nest:
        nest.store(target, source if isinstance(source, Value) else nest.load(source))
    return target
