"""Data files, as a dictionary of arrays by name."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r} is given twice")
        found[name] = value
    return found


def _array(name: str, values: list[Any]) -> np.ndarray:
    try:
        array = np.array(values)
    except ValueError:
        raise ValueError(f"the rows of {name!r} differ in length") from None
    if array.dtype == object and all(isinstance(x, int | float | None) for x in array.flat):
        return array.astype(float)
    return array


def read_json(path: Path) -> dict[str, Any]:
    """An object whose lists become arrays, with null for a missing value."""
    contents = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    if not isinstance(contents, dict):
        raise ValueError('it must hold one object of values by name, such as {"y": [1, 2]}')
    return {k: _array(k, v) if isinstance(v, list) else v for k, v in contents.items()}


# By the file's suffix.
READERS: dict[str, Callable[[Path], dict[str, Any]]] = {".json": read_json}


def read_data(paths: Sequence[Path]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for path in paths:
        if (reader := READERS.get(path.suffix.lower())) is None:
            raise ValueError(f"{path}: a data file's name must end in {' or '.join(READERS)}")
        try:
            data = _without_repeats([*data.items(), *reader(path).items()])
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    return data
