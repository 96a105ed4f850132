"""Users' numbers, in whatever container, as float64 arrays."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from mixwell.errors import ModelError

_KINDS: dict[str, Literal["float", "int", "bool"]] = {
    "f": "float",
    "i": "int",
    "u": "int",
    "b": "bool",
}


def float_array(value: Any) -> tuple[np.ndarray, Literal["float", "int", "bool"]]:
    """The numbers as float64 with NaN for what is missing, and the kind that they were."""
    if isinstance(value, np.ma.MaskedArray):
        array, kind = float_array(value.data)
        return np.where(np.ma.getmaskarray(value), np.nan, array), kind
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ModelError("expected a rectangular array, but the rows differ in length") from error
    if array.dtype == object:
        for element in array.flat:
            if not (isinstance(element, int | float | np.number | np.bool_) or _missing(element)):
                raise TypeError(f"expected numbers, got {element!r}")
        return np.where(pd.isna(array), np.nan, array).astype(np.float64), "float"
    if array.dtype.kind not in _KINDS:
        example = f" such as {array.flat[0].item()!r}" if array.size else ""
        raise TypeError(f"expected real numbers, got {array.dtype} values{example}")
    return array.astype(np.float64, copy=False), _KINDS[array.dtype.kind]


def _missing(element: Any) -> bool:
    return element is None or element is pd.NA
