"""Arrays of a trace that xarray reads from their rows only when they are used."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from mixwell.sampling.ondisk import ALL, DeferredRows, DiskRows


class _Variable(BackendArray):
    def __init__(
        self, rows: DiskRows | DeferredRows, offset: int, shape: tuple[int, ...], dtype: Any
    ) -> None:
        self.rows, self.shape, self.dtype = rows, (*rows.shape[:2], *shape), np.dtype(dtype)
        self.columns = offset + np.arange(math.prod(shape)).reshape(shape)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        chains, draws = (k if isinstance(k, slice) else slice(k, k + 1) for k in key[:2])
        columns = self.columns[key[2:]]
        part = self.rows.read(chains, draws, columns.ravel())
        kept = [n for n, k in zip(part.shape, key[:2], strict=False) if isinstance(k, slice)]
        return part.reshape((*kept, *columns.shape)).astype(self.dtype, copy=False)

    def __deepcopy__(self, _: Any) -> _Variable:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Open files can't be pickled, so the values go."""
        return indexing.as_indexable, (self._read((ALL,) * len(self.shape)),)


def deferred(rows: DiskRows | DeferredRows, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
    return indexing.LazilyIndexedArray(_Variable(rows, offset, shape, dtype))
