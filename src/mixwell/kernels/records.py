"""Records for kernels that are no step of a plan, and so have no `State`."""

from typing import Any

import numpy as np


def record_of(integers: str, numbers: str = "") -> np.dtype:
    """A record's type, from the names of its fields. Its `integers` include addresses."""
    whole = [(name, np.int64) for name in integers.split()]
    return np.dtype(whole + [(name, np.float64) for name in numbers.split()], align=True)


class Record:
    """What a kernel finds at `address`. An array is stored as its address, and is kept alive."""

    def __init__(self, dtype: np.dtype, **fields: Any) -> None:
        self._record, self._arrays = np.zeros(1, dtype), dict[str, np.ndarray]()
        self.address = self._record.ctypes.data
        self.set(**fields)

    def set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._arrays[name] = np.ascontiguousarray(value)
                value = self._arrays[name].ctypes.data
            self._record[name] = value

    def __getitem__(self, name: str) -> Any:
        return self._arrays[name] if name in self._arrays else self._record[name].item()
