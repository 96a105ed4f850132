"""Draws that stay in a checkpoint's files, and are read when they are asked for."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# The most that is mapped or copied at a time.
BLOCK_BYTES = 2**25
ALL = slice(None)


class OpenFile(io.FileIO):
    """Open for as long as a trace reads from it, which it can even if the file has been deleted."""

    def __del__(self) -> None:
        self.close()


@dataclass(frozen=True)
class DiskRows:
    """Stands for an array shaped (chain, draw, column): a file of rows of doubles for each chain."""

    files: Sequence[OpenFile]
    length: int
    width: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.files), self.length, self.width

    def read(
        self, chains: slice = ALL, draws: slice = ALL, columns: slice | np.ndarray = ALL
    ) -> np.ndarray:
        """A copy of a part. The slice of draws runs forwards."""
        files, wanted = self.files[chains], range(self.length)[draws]
        result = np.empty((len(files), len(wanted), len(np.arange(self.width)[columns])))
        if not result.size:
            return result
        step = max(1, BLOCK_BYTES // (8 * self.width * wanted.step))
        for file, part in zip(files, result, strict=True):
            for at in range(0, len(wanted), step):
                some = wanted[at : at + step]
                shape = (some[-1] + 1 - some[0], self.width)
                mapped = np.memmap(file, np.float64, "r", 8 * self.width * some[0], shape)
                part[at : at + step] = mapped[:: some.step, columns]
        return result


@dataclass(frozen=True)
class DeferredRows:
    """Rows in memory whose variables are to be copied out only when they are used."""

    array: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def read(self, chains: slice, draws: slice, columns: np.ndarray) -> np.ndarray:
        return self.array[chains, draws][:, :, columns]


def variable(rows: Any, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
    """Some columns as one array of a trace: a view if they are floats in memory."""
    if not isinstance(rows, np.ndarray):
        from mixwell.sampling.deferred import deferred

        return deferred(rows, offset, shape, dtype)
    columns = rows[:, :, offset : offset + math.prod(shape)]
    return columns.reshape(*rows.shape[:2], *shape).astype(dtype, copy=False)


def column_blocks(
    rows: np.ndarray | DiskRows, columns: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """All the draws of the given columns, or of all, in arrays that fit in memory."""
    chains, length, width = rows.shape
    step = max(1, 2 * BLOCK_BYTES // (8 * chains * length))
    for at in range(0, max(width, 1) if columns is None else len(columns), step):
        some = slice(at, at + step) if columns is None else columns[at : at + step]
        yield rows.read(columns=some) if isinstance(rows, DiskRows) else rows[:, :, some]
