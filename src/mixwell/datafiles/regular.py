"""A large CSV file whose rows are all alike, which pandas reads ten times as fast as `Grid` fills."""

import io
import re
from functools import partial

import numpy as np
import pandas as pd

from mixwell.datafiles.cells import whole_if_possible
from mixwell.datafiles.entries import Entry
from mixwell.datafiles.tables import TOTAL, Table


def _frame(table: Table, text: str) -> pd.DataFrame | None:
    """The rows below the header, unless there is something in them to skip or to refuse."""
    header, delimiter = table.header, str(table.delimiter)
    body = text.encode().split(b"\n", header.line)[-1]
    has_comment = b"# " in body and re.search(rb"^ *# ", body, re.M)
    if has_comment or header.width < len(header.cells):
        return None
    # One last line break ends the last row, and makes no empty one.
    body = body.rstrip(b"\n") if body.endswith(b"\n\n") else body
    try:
        frame = pd.read_csv(
            io.BytesIO(body),
            sep=delimiter,
            decimal=table.usual_mark,
            header=None,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=["", "NA"],
            low_memory=False,
        )
    except ValueError:
        return None
    is_missing = frame.isna()
    if frame.shape != (body.count(b"\n", 0, -1) + 1, header.width) or is_missing.all(axis=1).any():
        return None
    # pandas fills a short row up with missing values.
    may_be_short = is_missing.iloc[:, -1].any()
    unquoted = re.sub(b'"[^"]*"', b"", body) if may_be_short else b""
    if may_be_short and unquoted.count(delimiter.encode()) < frame.size - len(frame):
        return None
    return None if any(TOTAL.fullmatch(str(cell).strip()) for cell in frame.iloc[-1]) else frame


def regular_columns(table: Table, text: str) -> list[Entry] | None:
    """The entries that a table would give if its grid, which holds the top rows, held all of them."""
    if (frame := _frame(table, text)) is None:
        return None
    lines = table.header.line + 1 + np.arange(len(frame))

    def read(column: int, numbers_only: bool) -> np.ndarray:
        if (values := frame[column]).dtype.kind in "iuf":
            return whole_if_possible(values.to_numpy(float, copy=True))
        cells = [str(cell).strip() for cell in values.to_numpy(object, na_value="")]
        return table.values(column, cells, lines, numbers_only)

    return [Entry(x, table.origin, partial(read, i), len(frame)) for i, x in table.names.items()]
