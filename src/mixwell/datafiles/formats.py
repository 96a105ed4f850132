"""JSON, CSV and xlsx files."""

import csv
import io
import itertools
import json
import re
import statistics
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mixwell.datafiles.cells import Cell, column_of, is_number, is_text
from mixwell.datafiles.entries import Entry
from mixwell.datafiles.grid import Grid
from mixwell.datafiles.tables import SAMPLED_ROWS, Table, columns_of, tables_in
from mixwell.errors import ModelError

MOST_BYTES = 200_000_000
MOST_CELLS = 20_000_000
MOST_AXES = 32
# Characters of CSV that repay importing pandas.
_LARGE = 1_000_000
# The top rows are looked for within this many.
_SAMPLE = 1_000_000
_NO_HEADER = "has no table: it needs a row of names, with the data below it"


def _check_size(what: object, size: int) -> None:
    if size > MOST_BYTES:
        raise ModelError(f"{what} is larger than the limit of {MOST_BYTES // 10**6} MB")


def _check_cells(what: object, count: int) -> None:
    if count > MOST_CELLS:
        raise ModelError(f"{what} has more than the limit of {MOST_CELLS:,} cells")


def _contents(path: Path) -> bytes:
    with path.open("rb") as file:
        contents = file.read(MOST_BYTES + 1)
    _check_size(path, len(contents))
    return contents


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"{name!r} is given twice")
    return found


def _json_value(path: Path, name: str, value: Any, numbers_only: bool) -> Any:
    if not isinstance(value, list) and not numbers_only:
        return value
    first, depth = value, 0
    while isinstance(first, list) and first:
        first, depth = first[0], depth + 1
    if depth > MOST_AXES:
        raise ModelError(f"{path}: {name!r} is nested more than the limit of {MOST_AXES} deep")
    array = np.array(value, object)
    kinds = set(map(type, array.flat))
    if list in kinds:
        raise ModelError(f"{path}: the rows of {name!r} differ in length")
    if dict in kinds and not numbers_only:
        return value
    if kinds <= {int, float, bool} and (numbers := np.array(value)).dtype != object:
        return numbers
    if kinds <= {int, float, type(None)}:
        with suppress(OverflowError):
            return np.array(value, float)
    cells: list[Cell] = [
        x if isinstance(x, float) else "" if x is None else str(x).strip() for x in array.flat
    ]
    values = column_of(cells, lambda i: f"{path}, item {i + 1} of {name!r}", ".", set, numbers_only)
    return values.reshape(array.shape)


def read_json(path: Path) -> list[Entry]:
    """An object of values by name, or a list of such objects with one for each row."""
    text = _contents(path)
    try:
        contents = json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ModelError(f"{path} is nested more than the limit of {MOST_AXES} deep") from None
    except ValueError as error:
        raise ModelError(f"{path}: {error}") from None
    rows = None
    if isinstance(contents, list) and contents and all(isinstance(x, dict) for x in contents):
        rows, names = len(contents), dict.fromkeys(itertools.chain.from_iterable(contents))
        _check_cells(path, rows * len(names))
        contents = {name: [row.get(name) for row in contents] for name in names}
    if not isinstance(contents, dict):
        raise ModelError(f'{path} must hold one object of values by name, such as {{"y": [1, 2]}}')
    return [
        Entry(name, str(path), partial(_json_value, path, name, value), rows)
        for name, value in contents.items()
    ]


def _csv_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, Iterator[str]]]:
    """Each row's first line, and its cells."""
    # A line of spaces is no row. `""` alone is one: programs write that for a missing value.
    lines = io.StringIO(re.sub(r"\n[^\S\n]+$", "\n", text, flags=re.M))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for fields in reader:
            if fields and not (fields[0].startswith("# ") and not any(fields[1:])):
                if reader.line_num > start and _runs_on(fields, delimiter):
                    raise csv.Error("a quote opens here, and takes in the rows below")
                yield start, map(str.strip, fields)
            start = reader.line_num + 1
    except csv.Error as error:
        raise ModelError(f"{path}, line {start}: {error}") from None


def _runs_on(fields: list[str], delimiter: str) -> bool:
    """Whether a cell of several lines holds what looks like a whole row."""
    lines = [line for field in fields for line in field.split("\n")[1:]]
    return any(
        line.count(delimiter) >= max(len(fields) - 1, 1) and re.search(r"\d", line)
        for line in lines
    )


def _divides(rows: list[list[str]], delimiter: str) -> bool:
    if not rows or statistics.median_high(map(len, rows[len(rows) // 2 :])) == 1:
        return False
    # Under a single name, commas divide numbers and not columns.
    names = [row for row in rows if any(is_text(x.strip()) for x in row)]
    return delimiter != "," or not names or max(map(len, names)) > 1


def _delimiter(text: str) -> str:
    """Of those that divide most rows, the one that gives the most numbers.

    Commas lose a tie, since they may be decimal marks.
    """
    lines, numbers = text[:_SAMPLE].splitlines()[:SAMPLED_ROWS], {}
    for delimiter in "\t;|,":
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip()]
        if _divides(rows, delimiter):
            numbers[delimiter] = sum(is_number(x.strip()) for row in rows[-10:] for x in row)
    return max(numbers, key=numbers.__getitem__, default="\t")


def read_csv(path: Path) -> list[Entry]:
    contents = _contents(path)
    # This reads a byte-order mark. Bytes that aren't UTF-8 are refused if their column is used.
    text = io.TextIOWrapper(io.BytesIO(contents), json.detect_encoding(contents), "replace").read()
    if "\0" in text:
        raise ModelError(f"{path} is not plain text. If it is a workbook, name it .xlsx")
    if declared := re.match(r'"?sep=(.)"?(?=\n)', text):
        text = text[declared.end() :]
    try:
        delimiter = declared[1] if declared else _delimiter(text)
    except csv.Error as error:
        raise ModelError(f"{path}: {error}") from None
    if len(text) > MOST_CELLS:
        _check_cells(path, text.count(delimiter) + text.count("\n"))

    def tables(part: str, most: int | None = None) -> list[Table]:
        rows = itertools.islice(_csv_rows(path, part, delimiter), most)
        return tables_in(str(path), Grid(rows), delimiter)

    checked = cache(lambda: columns_of(tables(text)))
    if len(text) > _LARGE and (top := tables(text[:_SAMPLE], SAMPLED_ROWS)):
        from mixwell.datafiles.regular import regular_columns

        if regular := regular_columns(top[0], text):
            return regular + [
                replace(entry, read=partial(lambda i, strict: checked()[i].read(strict), i))
                for i, entry in enumerate(columns_of(top))
                if entry.spare
            ]
    entries = checked()
    if not entries:
        raise ModelError(f"{path} {_NO_HEADER}")
    return entries


def _cell(cell: Any) -> Cell:
    value = cell.value
    if isinstance(value, int | float):
        return float(value)
    return "" if value is None else str(value).strip()


def _sheet_rows(origin: str, sheet: Any, formulas: Any) -> Grid:
    rows, unsaved, count = {}, set(), 0
    # The size that a sheet states is often wrong.
    sheet.reset_dimensions()
    for line, cells in enumerate(sheet.iter_rows(), 1):
        _check_cells(origin, count := count + len(cells) + 1)
        rows[line] = list(map(_cell, cells))
        unsaved |= {
            (line, cell.column)
            for cell in cells
            if cell.value is None and cell.data_type == "n" and hasattr(cell, "column")
        }
    if unsaved:
        # A formula whose value was never computed would pass for a missing value.
        formulas.reset_dimensions()
        for cell in itertools.chain.from_iterable(formulas.iter_rows()):
            if cell.data_type == "f" and (cell.row, cell.column) in unsaved:
                rows[cell.row][cell.column - 1] = "a formula with no saved value"
    return Grid((line, cells) for line, cells in rows.items() if cells.count("") < len(cells))


def read_xlsx(path: Path) -> list[Entry]:
    """The columns of every visible sheet. A formula gives the value that was saved with it."""
    import openpyxl

    file, sheets = io.BytesIO(_contents(path)), {}
    try:
        with zipfile.ZipFile(file) as archive:
            _check_size(f"{path}, unpacked,", sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as values,
            closing(openpyxl.load_workbook(file, read_only=True)) as formulas,
        ):
            for sheet in values.worksheets:
                if sheet.sheet_state == "visible":
                    origin = f"{path}, sheet {sheet.title!r}"
                    sheets[origin] = _sheet_rows(origin, sheet, formulas[sheet.title])
    except ModelError:
        raise
    # A damaged workbook can raise nearly anything in openpyxl.
    except Exception as error:
        raise ModelError(
            f"{path} is not an xlsx workbook, or is damaged or has a password: {error}"
        ) from None
    entries = [
        entry
        for origin, grid in sheets.items()
        for entry in columns_of(tables_in(origin, grid, None))
    ]
    if not entries:
        raise ModelError(f"{path} {_NO_HEADER}")
    return entries
