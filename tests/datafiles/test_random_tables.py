"""A random table, written in a random dialect, reads back as it was."""

import csv
import io
import json
import math

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell.datafiles import entries_of, formats, regular
from mixwell.datafiles.entries import NamedData
from mixwell.errors import ModelError

NAMES = st.sampled_from(["x", "y", "Body mass", "größe", "a;b", "n.1", "rate, %"])
WORDS = st.sampled_from(["north", "São Paulo", "a, b", "c;d", '5" nail', "x|y", None])
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**6), 10**6)


@st.composite
def tables(draw):
    """Columns by name. The first is complete, since a row with nothing in it is not data."""
    first, *others = draw(st.lists(NAMES, min_size=2, max_size=4, unique=True))
    rows = draw(st.integers(1, 8))
    table = {first: draw(st.lists(NUMBERS, min_size=rows, max_size=rows))}
    for name in others:
        cells = draw(st.sampled_from([NUMBERS | st.none(), WORDS]))
        table[name] = draw(st.lists(cells, min_size=rows, max_size=rows))
    return table


@st.composite
def csv_files(draw):
    table = draw(tables())
    delimiter, mark = draw(st.sampled_from([",.", ";,", "\t.", "|."]))
    missing, file = draw(st.sampled_from(["", "NA"])), io.StringIO()
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    file.write(draw(st.sampled_from(["", "Trial 7\n\n", "# a remark\n", f"sep={delimiter}\n"])))

    def spelled(x):
        return missing if x is None else x if isinstance(x, str) else repr(x).replace(".", mark)

    writer = csv.writer(file, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows([table, *[map(spelled, row) for row in zip(*table.values(), strict=True)]])
    file.write(draw(st.sampled_from(["", ending, delimiter * (len(table) - 1) + ending])))
    return table, file.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def read(path, as_large=False):
    """By name, each column's cells, with None for a missing one; or why it is refused."""

    def cells(entry):
        try:
            return [None if x != x else x for x in entry.read(False).tolist()]
        except ModelError as error:
            return str(error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formats, "_LARGE", 0 if as_large else math.inf)
        try:
            return {entry.name: cells(entry) for entry in entries_of(path) if not entry.spare}
        except ModelError as error:
            return str(error)


def nearly(table):
    """Workbooks keep 16 digits, and pandas before version 3.1 about as many."""
    return {
        name: [pytest.approx(x, rel=1e-15, abs=1e-300) if type(x) is float else x for x in cells]
        for name, cells in table.items()
    }


@given(csv_files())
def test_csv(folder, saved):
    table, contents = saved
    (path := folder / "data.csv").write_bytes(contents)
    assert read(path) == table
    assert read(path, as_large=True) == nearly(table)


CELLS = st.sampled_from([
    "1", "2", "3", "1.5", "1,5", '"1,5"', "1.234", "1e3", "1_0", "-inf", "TRUE", "NA", "nan", "n/a",
    "", " ", " 7 ", "a", '"', '"a\nb"', "Total", "# b", "1 000", "0x1", "1d3", "Infinity", "+.5",
])  # fmt: skip
ROWS = st.lists(CELLS, min_size=2, max_size=2) | st.lists(CELLS, max_size=3)


@given(st.lists(ROWS, max_size=3), st.sampled_from(",;\t"), st.sampled_from(["xy", "x"]))
def test_a_large_file_is_read_or_refused_as_a_small_one_is(folder, rows, delimiter, names):
    rows = [names, *["12"[: len(names)]] * 10, *rows]
    (path := folder / "data.csv").write_text("\n".join(map(delimiter.join, rows)), "utf-8")
    assert read(path, as_large=True) == read(path)


def test_a_large_file_with_a_row_of_units(folder):
    (path := folder / "data.csv").write_text("x,y\ncm,kg\n" + "1.5,2\n" * 200_000)
    with pytest.raises(ModelError, match="line 2, column 'x': 'cm' is not a number"):
        NamedData(entries_of(path))["x"]


def test_pandas_reads_a_large_file_from_r(folder, monkeypatch):
    monkeypatch.setattr(regular.Table, "read", pytest.fail)
    rows = [f'"{i}","a, b",{i / 8},{"NA" if i % 2 else i}' for i in range(50_000)]
    (path := folder / "data.csv").write_text("\n".join(['"","site","x","y"', *rows, ""]))
    site, x, y = (entry.read(False) for entry in entries_of(path))
    assert set(site) == {"a, b"} and np.array_equal(x, np.arange(50_000) / 8)
    assert np.isnan(y[1::2]).all() and np.array_equal(y[::2], np.arange(0, 50_000, 2))


@given(tables(), st.booleans())
def test_json(folder, table, by_row):
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    (path := folder / "data.json").write_text(json.dumps(rows if by_row else table))
    assert read(path) == table


@settings(max_examples=settings.default.max_examples // 3)
@given(tables(), st.integers(0, 2), st.booleans())
def test_xlsx(folder, table, margin, titled):
    table = {
        name: [x if isinstance(x, str | None) or abs(x) < 1e300 else 1.0 for x in cells]
        for name, cells in table.items()
    }
    book = openpyxl.Workbook()
    for row in [*[["Trial"], []] * titled, table, *zip(*table.values(), strict=True)]:
        book.active.append([*[None] * margin, *row])
    book.save(path := folder / "data.xlsx")
    assert read(path) == nearly(table)
