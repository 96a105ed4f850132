"""Data by name, from files of any of the formats that mixwell reads."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mixwell.bugs.datafiles import read_bugs_data
from mixwell.datafiles.entries import Entry
from mixwell.datafiles.formats import read_csv, read_json, read_xlsx
from mixwell.errors import ModelError

_READERS = {
    ".json": read_json,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".xlsx": read_xlsx,
    ".xlsm": read_xlsx,
}
_NOT_READ = (".xls", ".xlsb", ".ods", ".numbers", ".rds", ".rda", ".parquet", ".sav", ".dta")


def _entries_in(path: Path) -> list[Entry]:
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        raise ModelError(f"{path}: {suffix} files can't be read. Save it as .csv or .xlsx")
    if suffix in _READERS:
        return _READERS[suffix](path)
    return [Entry.of(name, str(path), x, exact=True) for name, x in read_bugs_data(path).items()]


def entries_of(data: Any) -> list[Entry]:
    """What a dict, a DataFrame, a file or a list of these holds."""
    if data is None:
        return []
    if isinstance(data, str | os.PathLike):
        return _entries_in(Path(data))
    if isinstance(data, list | tuple):
        return [entry for part in data for entry in entries_of(part)]
    if isinstance(data, Mapping):
        return [Entry.of(str(name), "the dict", x, exact=True) for name, x in data.items()]
    if hasattr(data, "columns"):
        return [Entry.of(str(x), "the DataFrame", data[x], rows=len(data)) for x in data.columns]
    raise TypeError(f"`data` must be a dict, a DataFrame, a file or a list of these, got {data!r}")
