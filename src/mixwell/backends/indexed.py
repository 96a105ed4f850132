"""Reading and adding at fixed indices, in a long loop over rows, without a trip to memory per lane.

A gather or scatter costs several times all the arithmetic of a typical row. Two patterns avoid it.
"""

import numpy as np

from mixwell.backends.ir import DOUBLE, INT, Value
from mixwell.backends.memory import LONG, Array
from mixwell.backends.nest import Nest
from mixwell.graph import Node

# Data reduction sorts rows so that each run of this many shares its index.
RUN = 8
# An array up to this length stays in registers, and lanes choose from it by masks.
SELECTED_LENGTH = 8


class Runs:
    """An index that is the same throughout each run: one load or one addition serves the run."""

    def __init__(self, nest: Nest, offsets: Array) -> None:
        builder, self.nest, self.length = nest.builder, nest, min(RUN, nest.width)
        first = nest.position(0) >> (RUN.bit_length() - 1)
        self.offsets = [
            builder.load(builder.address(offsets.pointer, first + run), element=INT, fixed=True)
            for run in range(nest.width // self.length)
        ]

    def _addresses(self, array: Array) -> list[Value]:
        memory = self.nest.memory
        return [memory.start(memory.row(array, offset)) for offset in self.offsets]

    def gather(self, array: Array) -> Value:
        builder, width = self.nest.builder, self.nest.width
        first, *others = map(builder.load, self._addresses(array))
        for run, value in enumerate(others, start=1):
            first = (builder.lane_numbers(width) < run * self.length).select(first, value)
        return first

    def scatter(self, array: Array, values: Value) -> None:
        builder, values = self.nest.builder, self.nest.masked(values, 0.0)
        for run, at in enumerate(self._addresses(array)):
            lanes = values.shuffled(range(run * self.length, (run + 1) * self.length))
            builder.store(builder.reload(at) + lanes.folded(Value.__add__), at)


class Selection:
    """An index into a short array: a mask for each element picks the lanes that refer to it."""

    def __init__(self, nest: Nest, index: Value, length: int) -> None:
        assert index.element == DOUBLE
        self.nest, self.masks = nest, [index.equals(float(i)) for i in range(length)]

    def _addresses(self, array: Array) -> list[Value]:
        memory = self.nest.memory
        return [
            memory.start(array.view((), (), i * array.strides[0])) for i in range(len(self.masks))
        ]

    def gather(self, array: Array) -> Value:
        result, *others = map(self.nest.builder.load, self._addresses(array))
        for mask, value in zip(self.masks[1:], others, strict=True):
            result = mask.select(value, result)
        return result

    def scatter(self, array: Array, values: Value) -> None:
        nest, values = self.nest, self.nest.masked(values, 0.0)

        def step(*sums: Value) -> list[Value]:
            return [
                mask.select(total + values, total)
                for mask, total in zip(self.masks, sums, strict=True)
            ]

        def finish(*sums: Value) -> None:
            for total, at in zip(sums, self._addresses(array), strict=True):
                nest.builder.store(total.folded(Value.__add__), at)

        nest.running([*nest.loops.values()], [0.0] * len(self.masks), step, finish, masked=False)


def is_row_index(indices: tuple[Node, ...], array: Array, nest: Nest) -> bool:
    return (
        len(array.shape) == len(nest.shape) == 1
        and nest.shape[0] >= LONG
        and indices[0].value is not None
        and indices[0].shape == nest.shape
    )


def run_starts(index: np.ndarray) -> np.ndarray | None:
    """The index of each run, if it is the same throughout every run."""
    if len(index) % RUN or (index.reshape(-1, RUN) != index[::RUN, None]).any():
        return None
    return index[::RUN].astype(np.int64)
