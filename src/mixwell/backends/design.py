"""Products with a fixed, tall matrix, as part of the loop over its rows.

The matrix is stored in tiles of one vector of rows by all columns. X @ b reads a tile, and the
gradient X.T @ g finds it still in the cache, so the matrix crosses the memory bus once.
"""

from collections.abc import Callable

import numpy as np

from mixwell.backends.ir import INT, Value
from mixwell.backends.memory import SMALL, Array, padded_zeros, round_up
from mixwell.backends.nest import Nest, fill


def tiles(matrix: np.ndarray, width: int) -> np.ndarray:
    rows, columns = matrix.shape
    buffer = padded_zeros(round_up(rows, width) * columns)
    tiled, whole = buffer.reshape(-1, columns, width), rows // width
    tiled[:whole] = matrix[: whole * width].reshape(whole, width, columns).transpose(0, 2, 1)
    tiled[whole:, :, : rows % width] = matrix[whole * width :].T
    return buffer


class Design:
    """The current tile of a matrix."""

    def __init__(self, nest: Nest, tiled: Value, columns: int) -> None:
        self.nest, self.columns = nest, columns
        self.tile = nest.builder.address(tiled, nest.position(0) * nest.memory.integer(columns))

    def _column(self, number: Value) -> Value:
        builder, width = self.nest.builder, self.nest.width
        # Read afresh, since holding a tile in registers between its two uses would spill it.
        return builder.reload(builder.address(self.tile, number * width), width)

    def _each_column(self, step: Callable[[Value, Value], Value], first: Value) -> Value:
        """Fold over the columns, in a loop unless they are few."""
        builder = self.nest.builder
        if self.columns <= SMALL // 4:
            for number in range(self.columns):
                first = step(builder.literal(number, INT), first)
            return first
        with builder.loop(self.nest.memory.integer(self.columns)) as loop:
            current = loop.carry(first)
            loop.update(current, step(loop.counter, current))
        return current

    def times(self, vector: Array) -> Value:
        builder, memory = self.nest.builder, self.nest.memory

        def step(number: Value, total: Value) -> Value:
            weight = builder.load(memory.start(memory.row(vector, number)))
            return builder.fma(self._column(number), weight, total)

        return self._each_column(step, builder.literal(0.0, width=self.nest.width))

    def transposed_times(self, weights: Value) -> Array:
        """Each column keeps a vector of partial sums, which are added up after the loop."""
        nest, builder, memory, width = (
            self.nest,
            self.nest.builder,
            self.nest.memory,
            self.nest.width,
        )
        with builder.before_loops(nest.level):
            partial, result = memory.reserve(self.columns * width), memory.allocate((self.columns,))
            fill(memory, partial, self.columns * width, 0.0)
        weights = nest.masked(weights, 0.0)

        def step(number: Value, unused: Value) -> Value:
            at = builder.address(partial, number * width)
            builder.store(builder.fma(self._column(number), weights, builder.reload(at, width)), at)
            return unused

        def finish() -> None:
            with builder.loop(memory.integer(self.columns)) as loop:
                sums = builder.reload(builder.address(partial, loop.counter * width), width)
                builder.store(
                    sums.folded(Value.__add__), builder.address(result.pointer, loop.counter)
                )

        self._each_column(step, builder.literal(0, INT))
        if nest.loops:
            nest.loops[0].afterwards.append(finish)
        else:
            finish()
        return result
