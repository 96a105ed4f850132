"""The convention that every kernel follows.

A kernel is a C function of the address of one record. The record starts with `COMMON`, holds the
kernel's scalars, and points to its arrays. Everything that the next transition depends on is in
that record and those arrays, so copying them copies the kernel.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.backends import padded_zeros
from mixwell.native import call, doubles, integers, padded, record_at, routine

# Why a chain has stopped.
RUNNING, BAD_INDEX, CALLBACK_FAILED, ABORTED, IMPROPER = range(5)

# Addresses that belong to the process, and are filled in whenever a chain is set up.
LINKS = (
    "transition",  # the kernel's entry point
    # Each of these three is the `entry` of a compiled function, or 0.
    "target",  # (position, values, density, gradient): the log density and, if asked for, gradient
    "enter",  # (position, values): values to position
    "leave",  # (position, values): position to values
    "values",  # every unknown of the model, in its own units
    "scratch",
    "generator",
    "abort",
    "callback",
    "program",  # a table of the kernel's own, which all chains share
    "workspace",  # holds nothing from one transition to the next
)
COMMON = [
    *[(name, np.int64) for name in LINKS],
    ("position", np.int64),  # this kernel's variables, in free coordinates
    ("density", np.int64),  # the target's total, reference part and remainder; then its settings
    ("size", np.int64),
    ("stride", np.int64),  # `size`, padded to whole vectors
    ("status", np.int64),
    ("stale", np.int64),  # set when the cached density or gradient no longer holds
    ("adapting", np.int64),
    ("thinned_out", np.int64),  # set if the last transition came after warm-up, and wasn't stored
    ("statistic_count", np.int64),
    ("logp", np.float64),
]
_COMMON_RECORD = np.dtype(COMMON, align=True)
# A kernel's statistics follow the common fields.
STATISTICS_OFFSET = _COMMON_RECORD.itemsize
common_at = record_at(_COMMON_RECORD)


def record_type(statistics: Sequence[str] = (), integers: str = "", numbers: str = "") -> np.dtype:
    """A kernel's record. Its `integers` include the address of each of its arrays, by name."""
    return np.dtype(
        COMMON
        + [(name, np.float64) for name in (*statistics, *numbers.split())]
        + [(name, np.int64) for name in integers.split()],
        align=True,
    )


class State:
    """A record and its arrays of doubles. Both are read and written as attributes."""

    arrays: dict[str, np.ndarray]
    record: np.ndarray

    def __init__(self, dtype: np.dtype, size: int, **lengths: int) -> None:
        vars(self).update(record=np.zeros(1, dtype), arrays={})
        self.size, self.stride, self.stale = size, padded(size), 1
        for name, length in {"position": size, "density": 3, **lengths}.items():
            self.allocate(name, length)

    def allocate(self, name: str, length: int) -> np.ndarray:
        array = self.arrays[name] = padded_zeros(length)
        self.record[name] = array.ctypes.data
        return array

    def reserve_workspace(self, length: int) -> None:
        """An array that snapshots leave out."""
        array = vars(self)["_workspace"] = padded_zeros(length)
        self.workspace = array.ctypes.data

    def linked(self, name: str, length: int) -> np.ndarray:
        """A view of the doubles that one of the `LINKS` points to."""
        return np.ctypeslib.as_array((ctypes.c_double * length).from_address(getattr(self, name)))

    def __getattr__(self, name: str) -> Any:
        return self.arrays[name] if name in self.arrays else self.record[name].item()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.arrays:
            self.arrays[name][:] = value
        else:
            self.record[name] = value

    def snapshot(self) -> dict[str, np.ndarray]:
        """Copies of everything but the addresses."""
        names = [
            n for n in self.record.dtype.names or () if n not in LINKS and n not in self.arrays
        ]
        scalars = {name: np.array(self.record[name][0]) for name in names}
        return scalars | {name: array.copy() for name, array in self.arrays.items()}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        for name, saved in snapshot.items():
            if saved.ndim and saved.size != self.arrays[name].size:
                self.allocate(name, saved.size)
            setattr(self, name, saved)


@routine
def run(k: Any, function: int, position: int, gradient: int) -> int:
    entry = integers(function)
    return call(entry[0], (position, k.values, k.density, gradient, entry[1], k.scratch))


@routine
def evaluate(k: Any, position: int, gradient: int) -> float:
    """The log density, or -inf if that isn't finite or the chain has to stop."""
    if integers(k.abort)[0]:
        k.status = ABORTED
    if k.status:
        return -math.inf
    status = run(k, k.target, position, gradient)
    logp = doubles(k.density)[0]
    # An index may be anything at a point that a prior has already ruled out.
    if status and (status != BAD_INDEX or logp != -math.inf):
        k.status = status
        # The point is kept so that the error can be explained.
        for i in range(k.size):
            doubles(k.position)[i] = doubles(position)[i]
        return -math.inf
    return logp if logp < math.inf else -math.inf
