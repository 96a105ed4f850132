"""Products with a fixed, tall matrix, as part of the loop over its rows.

The matrix is stored in tiles of one vector of rows by all columns. X @ b reads a tile, and the
gradient X.T @ g finds it still in the cache, so the matrix crosses the memory bus once.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from mixwell.backends.ir import INT, Value
from mixwell.backends.memory import LONG, Array, padded_zeros, round_up
from mixwell.backends.nest import Nest, fill

_CHAINS = 4
# In elements. A prefetch past the end of the matrix does nothing.
_PREFETCH_DISTANCE = 1024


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
        self._is_large = nest.shape[0] >= LONG
        self.tile = nest.builder.address(tiled, nest.position(0) * nest.memory.integer(columns))

    def _column(self, number: Value, line: int) -> Value:
        """One column of the tile. Each of the two passes also asks for half of a later tile, so
        that memory stays busy while the rows' arithmetic is done.
        """
        builder, width = self.nest.builder, self.nest.width
        at = builder.address(self.tile, number * width)
        if self._is_large and 8 * line < width:
            ahead = builder.address(at, _PREFETCH_DISTANCE + 8 * line)
            for_reading = [builder.literal(code, "i32") for code in (0, 3, 1)]
            builder.effect(builder.call_text("llvm.prefetch.p0", "void", [ahead, *for_reading]))
        # Read afresh, since holding a tile in registers between its two uses would spill it.
        return builder.reload(at, width)

    def _each_column(self, step: Callable[[Value, Value], Value], first: Value) -> list[Value]:
        """Fold over the columns in several chains, which don't wait for each other."""
        builder, chains = self.nest.builder, [first] * min(_CHAINS, -(-self.columns // 4))
        looped = self.columns - self.columns % _CHAINS if self.columns > 2 * _CHAINS else 0
        if looped:
            with builder.loop(self.nest.memory.integer(looped), _CHAINS) as loop:
                chains = [loop.carry(first) for _ in range(_CHAINS)]
                for number, chain in enumerate(chains):
                    loop.update(chain, step(loop.counter + number, chain))
        for number in range(looped, self.columns):
            turn = number % len(chains)
            chains[turn] = step(self.nest.memory.integer(number), chains[turn])
        return chains

    def times(self, vector: Array) -> Value:
        builder, memory = self.nest.builder, self.nest.memory

        def step(number: Value, total: Value) -> Value:
            weight = builder.load(memory.start(memory.row(vector, number)))
            return builder.fma(self._column(number, 0), weight, total)

        return reduce(
            Value.__add__, self._each_column(step, builder.literal(0.0, width=self.nest.width))
        )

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
            builder.store(
                builder.fma(self._column(number, 1), weights, builder.reload(at, width)), at
            )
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
