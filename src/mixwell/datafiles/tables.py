"""From the cells of a CSV file or a sheet to named columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest

import numpy as np

from mixwell.datafiles.cells import Cell, column_of, is_number, is_text, marks_shown
from mixwell.datafiles.entries import Entry
from mixwell.datafiles.grid import Grid, Row
from mixwell.errors import ModelError

# The header is among this many rows, not counting empty ones.
TOP_ROWS = 50
# The delimiter, and which columns hold numbers, are judged by this many.
SAMPLED_ROWS = 200
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|mean|average)\W*", re.I)


def _possible_headers(rows: Sequence[Row]) -> list[Row]:
    """Of the first rows that aren't empty, those that could be the header, the likeliest first.

    They have text above numbers. The likeliest is the fullest, then the last, above the data.
    """
    top = rows[:TOP_ROWS]
    sample = zip_longest(*[row.cells for row in rows[len(top) // 2 :]], fillvalue="")
    numeric = {i for i, column in enumerate(sample) if any(map(is_number, column))}
    if not numeric:
        return [max(top, key=lambda row: row.filled)] if top else []
    found: list[Row] = []
    above = None
    for row in top:
        cells = [cell for i, cell in enumerate(row.cells) if i in numeric]
        texts = sum(map(is_text, cells))
        if texts and (not found or texts > sum(map(is_number, cells))):
            found.append(row)
        elif found and above is None and any(map(is_number, cells)):
            above = len(found)
    likeliest = sorted(found[:above], key=lambda row: (row.filled, row.line))[-1:]
    return likeliest + [row for row in found if row not in likeliest]


@dataclass(eq=False)
class Table:
    """What lies below one row of a grid, if that is the header."""

    origin: str
    grid: Grid
    header: Row
    # None for a sheet.
    delimiter: str | None

    def _at(self, line: int) -> str:
        return f"{self.origin}, {'line' if self.delimiter else 'row'} {line}"

    def _after_gaps(self, rows: np.ndarray) -> np.ndarray:
        """The positions of the rows that have an empty line before them."""
        return 1 + np.flatnonzero(np.diff(self.grid.lines[rows]) > 1)

    def _without_notes(self, rows: np.ndarray) -> np.ndarray:
        """Lone texts at the end are notes, if an empty row sets them off."""
        end = len(rows)
        while end > 1 and (last := self.grid.row(rows[end - 1])).filled == 1:
            if not any(map(is_text, last.cells)):
                break
            end -= 1
        gaps = self._after_gaps(rows)
        return rows[: gaps[gaps >= end].min(initial=len(rows))]

    @cached_property
    def body(self) -> np.ndarray:
        """The grid's rows that hold data."""
        rows = np.flatnonzero(self.grid.lines > self.header.line)
        filled = self.grid.filled[rows]
        if self.header.filled > 1 or (filled[:TOP_ROWS] > 1).any():
            return self._without_notes(rows[filled > 0])
        return rows

    def _is_ragged(self, row: Row) -> bool:
        """Remarks may stand under an empty header cell, but digits there were cut off a number."""
        names = self.header.width
        if len(row.cells) < names or row.width > len(self.header.cells):
            return True
        return self.delimiter == "," and str(row.cells[names]).isdigit()

    @cached_property
    def fault(self) -> str | None:
        """What would make every column wrong."""
        grid, rows, names = self.grid, self.body, self.header.width
        if not len(rows):
            return f"{self._at(self.header.line)}: there is no data below the header"
        uneven = rows[(grid.counts[rows] < names) | (grid.widths[rows] > names)]
        for row in filter(self._is_ragged, map(grid.row, uneven)) if self.delimiter else ():
            return (
                f"{self._at(row.line)}: the row has {len(row.cells)} cell(s), but the header on line "
                f"{self.header.line} ends at cell {names}. Each column needs a name and a cell in every "
                f"row, and a cell with {self.delimiter!r} in it needs quotes"
            )
        is_one_column = self.header.filled == 1 and (grid.filled[rows] <= 1).all()
        for position in self._after_gaps(rows) if is_one_column else ():
            return (
                f"{self._at(grid.lines[rows[position - 1]] + 1)}: in a table of one column, an empty "
                "row could be a missing value or just a gap. Write NA there, or delete the row"
            )
        last = grid.row(rows[-1])
        for column, cell in enumerate(last.cells):
            if TOTAL.fullmatch(str(cell)) and cell not in grid.column(column, rows[:-1]):
                return (
                    f"{self._at(last.line)}: the row {cell!r} seems to sum up the others. "
                    "Delete it, or give it another label if it is data"
                )
        return None

    @property
    def names(self) -> dict[int, str]:
        return {i: x for i, x in enumerate(self.header.cells) if isinstance(x, str) and x}

    @property
    def usual_mark(self) -> str:
        return "," if self.delimiter == ";" else "."

    @cached_property
    def _marks(self) -> set[str]:
        return marks_shown(x for i in self.body[: 2 * TOP_ROWS] for x in self.grid.row(i).cells)

    def values(
        self, column: int, cells: Sequence[Cell], lines: np.ndarray, numbers_only: bool
    ) -> np.ndarray:
        def place(row: int) -> str:
            return f"{self._at(lines[row])}, column {self.names[column]!r}"

        return column_of(cells, place, self.usual_mark, lambda: self._marks, numbers_only)

    def read(self, column: int, numbers_only: bool) -> np.ndarray:
        if self.fault:
            raise ModelError(self.fault)
        cells = self.grid.column(column, self.body)
        return self.values(column, cells, self.grid.lines[self.body], numbers_only)


def tables_in(origin: str, grid: Grid, delimiter: str | None) -> list[Table]:
    """One for each row that could be the header, the likeliest first."""
    top = [grid.row(i) for i in np.flatnonzero(grid.filled)[:SAMPLED_ROWS]]
    return [Table(origin, grid, header, delimiter) for header in _possible_headers(top)]


def columns_of(tables: Sequence[Table]) -> list[Entry]:
    """An entry for each named column.

    Where titles or units leave doubt about which row is the header, the model's names settle it:
    the other rows that could be name spare entries.
    """
    entries: list[Entry] = []
    for rank, table in enumerate(tables):
        seen = {entry.name for entry in entries}
        entries += [
            Entry(name, table.origin, partial(table.read, column), len(table.body), spare=rank > 0)
            for column, name in table.names.items()
            if name not in seen
        ]
    return entries
