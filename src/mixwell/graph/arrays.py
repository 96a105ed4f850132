"""Users' numbers, in whatever container, as float64 arrays."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from mixwell.errors import ModelError, at_position

Kind = Literal["float", "int", "bool"]
_KINDS: dict[str, Kind] = {"f": "float", "i": "int", "u": "int", "b": "bool"}

# Converting drops a table's row labels. Whoever wants to compare them first listens here.
row_listener: ContextVar[Callable[[np.ndarray, Kind, Any], None] | None] = ContextVar(
    "row_listener", default=None
)


def float_array(value: Any) -> tuple[np.ndarray, Kind]:
    """The numbers as float64 with NaN for what is missing, and the kind that they were."""
    if isinstance(value, np.ma.MaskedArray):
        array, kind = float_array(value.data)
        return np.where(np.ma.getmaskarray(value), np.nan, array), kind
    try:
        array = value.toarray() if hasattr(type(value), "toarray") else np.asarray(value)
    except ValueError as error:
        raise ModelError("expected a rectangular array, but the rows differ in length") from error
    if array.dtype == object:
        array = _from_objects(array)
    if array.dtype.kind not in _KINDS:
        example = f" such as {array.flat[0].item()!r}" if array.size else ""
        hint = _LABELS_HINT if array.dtype.kind in "US" else ""
        raise TypeError(f"expected real numbers, got {array.dtype} values{example}{hint}")
    array, kind = array.astype(np.float64, copy=False), _KINDS[array.dtype.kind]
    # pandas is slow to import, and whoever has one of its tables has imported it.
    pd = sys.modules.get("pandas")
    if pd and isinstance(value, pd.Series | pd.DataFrame) and (listener := row_listener.get()):
        listener(array, kind, value.index)
    return array, kind


_LABELS_HINT = ". To number categories, use pd.factorize(labels) or labels.cat.codes"


def _from_objects(array: np.ndarray) -> np.ndarray:
    """In the narrowest type that holds every element."""
    import pandas as pd

    types = set(map(type, array.flat))
    for kind in types - {type(None), type(pd.NA), type(np.ma.masked)}:
        if not issubclass(kind, Real | Decimal | np.bool_):
            position, element = next(x for x in np.ndenumerate(array) if type(x[1]) is kind)
            hint = _LABELS_HINT if isinstance(element, str) else ""
            raise TypeError(f"expected numbers, got {element!r}{at_position(position)}{hint}")
    if all(issubclass(kind, bool | np.bool_) for kind in types):
        return array.astype(bool)
    numbers = np.where(pd.isna(array), np.nan, array).astype(np.float64)
    whole = all(issubclass(kind, Integral | np.bool_) for kind in types)
    return numbers.astype(np.int64) if whole and np.abs(numbers).max() < 2**63 else numbers
