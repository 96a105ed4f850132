"""From the rows of a CSV file or a sheet to named columns."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mixwell.datafiles.cells import Cell, column_of, is_number, is_text, marks_shown
from mixwell.datafiles.entries import Entry
from mixwell.errors import ModelError

# The header is among this many rows, not counting empty ones.
TOP_ROWS = 50
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|mean|average)\W*", re.I)


class Row(NamedTuple):
    line: int
    cells: Sequence[Cell]

    def cell(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def width(self) -> int:
        """Up to the last cell that isn't empty."""
        width = len(self.cells)
        while width and self.cells[width - 1] == "":
            width -= 1
        return width


def headers_in(rows: Sequence[Row]) -> list[Row]:
    """The rows that could be the header, the likeliest first.

    They have text above numbers. The likeliest is the fullest, then the last, above the data.
    """
    top = rows[:TOP_ROWS]
    sample = rows[len(top) // 2 :]
    numeric = {i for row in sample for i, cell in enumerate(row.cells) if is_number(cell)}
    if not numeric:
        return [max(top, key=lambda row: row.filled)] if any(row.filled for row in top) else []
    found: list[Row] = []
    above = None
    for row in top:
        cells = [cell for i, cell in enumerate(row.cells) if i in numeric]
        if sum(map(is_text, cells)) > (sum(map(is_number, cells)) if found else 0):
            found.append(row)
        elif found and above is None and any(map(is_number, cells)):
            above = len(found)
    likeliest = sorted(found[:above], key=lambda row: (row.filled, row.line))[-1:]
    return likeliest + [row for row in found if row not in likeliest]


@dataclass(eq=False)
class _Table:
    origin: str
    header: Row
    below: Sequence[Row]
    # None for a sheet.
    delimiter: str | None

    def _at(self, row: Row) -> str:
        return f"{self.origin}, {'line' if self.delimiter else 'row'} {row.line}"

    @cached_property
    def _columns(self) -> list[Sequence[Cell]]:
        names = self.header.width
        padded = (x if len(x) == names else (*x, *[""] * names)[:names] for _, x in self.body)
        return list(zip(*padded, strict=True))

    def _without_notes(self, rows: list[Row]) -> list[Row]:
        """Lone texts at the end are notes, if an empty row sets them off."""
        end = len(rows)
        while end > 1 and rows[end - 1].filled == 1 and any(map(is_text, rows[end - 1].cells)):
            end -= 1
        gaps = [i for i in range(end, len(rows)) if rows[i].line > rows[i - 1].line + 1]
        return rows[: gaps[0]] if gaps else rows

    @cached_property
    def body(self) -> list[Row]:
        start = self.header.line
        rows = [row for row in self.below if row.line > start]
        if self.header.filled > 1 or any(row.filled > 1 for row in rows[:TOP_ROWS]):
            return self._without_notes([row for row in rows if row.filled])
        return rows

    @cached_property
    def fault(self) -> str | None:
        """What would make every column wrong."""
        rows, names = self.body, self.header.width
        if not rows:
            return f"{self._at(self.header)}: there is no data below the header"
        for row in rows if self.delimiter else ():
            if len(row.cells) < names or (len(row.cells) > names and self._overflows(row)):
                return (
                    f"{self._at(row)}: the row has {len(row.cells)} cell(s), but the header on line "
                    f"{self.header.line} ends at cell {names}. Each column needs a name and a cell in every "
                    f"row, and a cell with {self.delimiter!r} in it needs quotes"
                )
        if self.header.filled == 1 and all(row.filled <= 1 for row in rows):
            for row, following in itertools.pairwise(rows):
                if following.line > row.line + 1:
                    return (
                        f"{self._at(Row(row.line + 1, ()))}: in a table of one column, an empty row "
                        "could be a missing value or just a gap. Write NA there, or delete the row"
                    )
        for column, cell in enumerate(rows[-1].cells):
            is_total = isinstance(cell, str) and _TOTAL.fullmatch(cell)
            if is_total and all(row.cell(column) != cell for row in rows[:-1]):
                return (
                    f"{self._at(rows[-1])}: the row {cell!r} seems to sum up the others. "
                    "Delete it, or give it another label if it is data"
                )
        return None

    def _overflows(self, row: Row) -> bool:
        """Remarks may stand under an empty header cell, but digits there were cut off a number."""
        extra = str(row.cell(self.header.width))
        return row.width > len(self.header.cells) or (self.delimiter == "," and extra.isdigit())

    @cached_property
    def marks(self) -> set[str]:
        return marks_shown(cell for row in self.body[:10_000] for cell in row.cells)

    def read(self, column: int, numbers_only: bool) -> np.ndarray:
        if self.fault:
            raise ModelError(self.fault)
        return column_of(
            self._columns[column],
            lambda i: f"{self._at(self.body[i])}, column {self.header.cells[column]!r}",
            "," if self.delimiter == ";" else ".",
            lambda: self.marks,
            numbers_only,
        )


def columns_of(origin: str, rows: Sequence[Row], delimiter: str | None) -> list[Entry]:
    """An entry for each named column. `rows` leaves out lines with nothing on them.

    Where titles or units leave doubt about which row is the header, the model's names settle it:
    the other rows that could be name spare entries.
    """
    entries: list[Entry] = []
    seen: set[str] = set()
    top = list(itertools.islice((row for row in rows if row.filled), 4 * TOP_ROWS))
    for rank, header in enumerate(headers_in(top)):
        table = _Table(origin, header, rows, delimiter)
        names = {i: x for i, x in enumerate(header.cells) if isinstance(x, str) and x}
        length = len(rows) if rank else len(table.body)
        entries += [
            Entry(name, origin, partial(table.read, column), length, spare=rank > 0)
            for column, name in names.items()
            if name not in seen
        ]
        seen.update(names.values())
    return entries
