"""Where compiled code finds its arrays: the table of data, and the scratch space.

Data, and lengths that aren't small, go into the table rather than the code. So the code depends
on the graph alone, and serves again when only the data has changed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from mixwell.backends.ir import DOUBLE, INT, POINTER, Builder, Value
from mixwell.graph import Shape
from mixwell.native.blas import scipy_address

# Lengths up to this are compiled in, and constants up to this size lie in the table itself.
SMALL = 32
# Loads are never masked, so every buffer can be read this many elements past its end.
SLACK = 32
# From this length on, a loop takes two registers at a time, to hide the latency of its arithmetic.
LONG = 128


def padded_zeros(size: int, dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line and have slack after them, as compiled code requires."""
    raw: np.ndarray = np.zeros(size + SLACK + 16, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + size]


def round_up(n: int, multiple: int) -> int:
    return -(-n // multiple) * multiple


def contiguous_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(slots=True)
class Array:
    """Element i is at `pointer + offset + i · strides`, counting in elements."""

    pointer: Value
    offset: int
    shape: Shape
    strides: Shape

    def view(self, shape: Shape, strides: Shape, offset: int = 0) -> Array:
        return Array(self.pointer, self.offset + offset, shape, strides)

    def broadcast(self, shape: Shape) -> Array:
        if shape == self.shape:
            return self
        own = tuple(s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True))
        return self.view(shape, (0,) * (len(shape) - len(own)) + own)

    def sliced(self, selected: list[range]) -> Array:
        pairs = list(zip(selected, self.strides, strict=True))
        return self.view(
            tuple(map(len, selected)),
            tuple(r.step * stride for r, stride in pairs),
            sum(r.start * stride for r, stride in pairs),
        )

    def transposed(self, axes: Shape) -> Array:
        return self.view(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes))

    def reshaped(self, shape: Shape) -> Array | None:
        """A view with another shape, or None if that takes a copy."""
        own = [(n, s) for n, s in zip(self.shape, self.strides, strict=True) if n > 1]
        lengths, strides = tuple(n for n, _ in own), tuple(s for _, s in own)
        if lengths == tuple(n for n in shape if n > 1):
            remaining = iter(strides)
            return self.view(shape, tuple(next(remaining) if n > 1 else 0 for n in shape))
        if strides == contiguous_strides(lengths):
            return self.view(shape, contiguous_strides(shape))
        return None


class Memory:
    """The table and the scratch space of one function, as they grow."""

    def __init__(self, builder: Builder, table: Value, scratch: Value, lanes: int) -> None:
        self.builder = builder
        self.lanes = lanes
        self._table, self._scratch = table, scratch
        self._words: list[int] = []
        self._known: dict[Hashable, Value] = {}
        self.buffers: list[np.ndarray] = []
        # Small temporaries come first, so that their places don't depend on the data's lengths.
        self._small_size = self._large_size = 0
        self._large_slots: list[int] = []

    def width(self, length: int) -> int:
        """How many elements a loop of this length takes at a time."""
        if length >= LONG:
            return 2 * self.lanes
        return min(self.lanes, 1 << (length - 1).bit_length())

    def vector_axis(self, shape: Shape) -> int:
        """The last axis if that fills a register, and otherwise the longest."""
        last = len(shape) - 1
        if last < 1 or shape[last] >= self.lanes:
            return last
        return last - shape[::-1].index(max(shape))

    def _slot(self, words: list[int]) -> Value:
        self._words += words
        return self.builder.address(self._table, len(self._words) - len(words))

    def _word(self, word: int, element: str) -> Value:
        return self.builder.load(self._slot([word]), element=element, fixed=True)

    def _once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self._known:
            floor, self.builder.floor = self.builder.floor, 0
            self._known[key] = make()
            self.builder.floor = floor
        return self._known[key]

    def integer(self, n: int) -> Value:
        if abs(n) <= SMALL:
            return self.builder.literal(n, INT)
        value = self._once((INT, n), lambda: self._word(n, INT))
        self.builder.known_integers[value.text] = n
        return value

    def number(self, x: float) -> Value:
        if not math.isfinite(x) or x in (0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0):
            return self.builder.literal(x)
        return self._once(
            (DOUBLE, x), lambda: self._word(np.float64(x).view(np.int64).item(), DOUBLE)
        )

    def reference(self, argument: int | float | str) -> Value:
        """A pointer to a fixed argument, the way that Fortran takes them."""
        if isinstance(argument, float):
            return self._slot([np.float64(argument).view(np.int64).item()])
        return self._slot([ord(argument) if isinstance(argument, str) else argument])

    def routine(self, address: int) -> Value:
        return self._once((POINTER, address), lambda: self._word(address, POINTER))

    def scipy_function(self, module: str, name: str) -> Value:
        return self.routine(scipy_address(module, name))

    def pointer_to(self, buffer: np.ndarray) -> Value:
        """The address of a buffer from `padded_zeros`, which is kept alive."""
        self.buffers.append(buffer)
        return self._word(buffer.ctypes.data, POINTER)

    def _layout(self, shape: Shape, inner: int | None) -> tuple[Shape, int]:
        """Strides that make one axis contiguous and pad it to whole vectors, and the total size."""
        if not shape:
            return (), 1
        inner = self.vector_axis(shape) if inner is None else inner
        strides, size = [1] * len(shape), round_up(shape[inner], self.width(shape[inner]))
        for axis in reversed(range(len(shape))):
            if axis != inner:
                strides[axis], size = size, size * shape[axis]
        return tuple(strides), size

    def constant(self, values: np.ndarray, inner: int | None = None, inline: bool = True) -> Array:
        """A copy of float64 values, or of int32 or int64 offsets."""
        strides, size = self._layout(values.shape, inner)
        buffer = padded_zeros(size, values.dtype.type)
        byte_strides = [stride * buffer.itemsize for stride in strides]
        np.ndarray(values.shape, values.dtype, buffer, strides=byte_strides)[...] = values
        inline = inline and size <= SMALL and buffer.itemsize == 8
        pointer = self._slot(buffer.view(np.int64).tolist()) if inline else self.pointer_to(buffer)
        return Array(pointer, 0, values.shape, strides)

    def reserve(self, size: int) -> Value:
        """A pointer to scratch space of its own."""
        if size <= SMALL:
            start = round_up(self._small_size, min(self.lanes, self.width(size)))
            self._small_size = start + size
            return self.builder.address(self._scratch, start)
        self._large_slots.append(len(self._words))
        offset = self._word(self._large_size, INT)
        self._large_size += round_up(size, 8)
        return self.builder.address(self._scratch, offset)

    def allocate(self, shape: Shape, inner: int | None = None) -> Array:
        strides, size = self._layout(shape, inner)
        return Array(self.reserve(size), 0, shape, strides)

    def extent(self, array: Array) -> int:
        """The size, with padding, of an array from `allocate`."""
        padded = [
            round_up(n, self.width(n)) if s == 1 else n * s
            for n, s in zip(array.shape, array.strides, strict=True)
        ]
        return max(padded, default=1)

    def start(self, array: Array, element: str = DOUBLE) -> Value:
        return self.builder.address(array.pointer, self.integer(array.offset), element)

    def row(self, array: Array, number: Value) -> Array:
        """array[number]."""
        pointer = self.builder.address(array.pointer, number * self.integer(array.strides[0]))
        return Array(pointer, array.offset, array.shape[1:], array.strides[1:])

    def finish(self) -> tuple[np.ndarray, int]:
        """The table, and the number of doubles of scratch space that the function needs."""
        small = round_up(self._small_size, 8)
        table = padded_zeros(len(self._words), np.int64)
        table[:] = self._words
        table[self._large_slots] += small
        return table, small + self._large_size
