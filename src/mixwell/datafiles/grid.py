"""The cells of a CSV file or a sheet, before it is known which of them are the table."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mixwell.datafiles.cells import Cell


class Row(NamedTuple):
    line: int
    cells: Sequence[Cell]
    # How many cells aren't empty.
    filled: int
    # Up to the last cell that isn't empty.
    width: int


class Grid:
    """Rows of at least one cell, laid end to end, so that whole columns are checked as arrays.

    `lines`, `counts`, `filled` and `widths` have an element for each row.
    """

    def __init__(self, rows: Iterable[tuple[int, Iterable[Cell]]]) -> None:
        cells: list[Cell] = []
        lines, starts = [], []
        for line, row in rows:
            lines.append(line)
            starts.append(len(cells))
            cells += row
        self._cells = np.fromiter(cells, object, len(cells))
        self.lines, self._starts = np.array(lines, int), np.array(starts, int)
        self.counts = np.diff(self._starts, append=len(cells))
        is_filled = self._cells != ""
        self.filled = np.add.reduceat(is_filled, self._starts, dtype=int)
        ends = np.maximum.reduceat(is_filled * np.arange(1, len(cells) + 1), self._starts)
        self.widths = np.maximum(ends - self._starts, 0)

    def row(self, index: int) -> Row:
        cells = self._cells[self._starts[index] :][: self.counts[index]].tolist()
        return Row(int(self.lines[index]), cells, int(self.filled[index]), int(self.widths[index]))

    def column(self, index: int, rows: np.ndarray) -> list[Cell]:
        """Its cells in some rows. A row that ends too soon has an empty one."""
        cells = self._cells.take(self._starts[rows] + index, mode="clip")
        cells[self.counts[rows] <= index] = ""
        return cells.tolist()
