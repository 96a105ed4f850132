"""A model's arrays, and which statement defines each of their cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mixwell.bugs.syntax import Statement
from mixwell.bugs.values import Rows, Value
from mixwell.errors import ModelError
from mixwell.graph import Node, Shape
from mixwell.graph.arrays import float_array


@dataclass(frozen=True, eq=False)
class Relation:
    """Iterations of a statement in which every array has the same shape."""

    statement: Statement
    rows: Rows
    # The positions that it defines in its flattened array, with the rows on the first axis.
    cells: np.ndarray
    # For a random statement whose cells follow from others: what gives some rows their values.
    formula: Callable[[Relation], Value] | None = None

    @property
    def name(self) -> str:
        return self.statement.target.name

    @property
    def shape(self) -> Shape:
        return self.cells.shape[1:]

    def take(self, rows: np.ndarray) -> Relation:
        return replace(self, rows=self.rows.take(rows), cells=self.cells[rows])

    def without(self, rows: np.ndarray) -> Relation:
        return self.take(np.delete(np.arange(self.rows.count), rows))


# What gives cells their values: an expression, or a relation that is computed when it is read.
Origin = Node | Relation


@dataclass(eq=False)
class Array:
    """Each cell is data, or is element `slot` of its `owner` among the `origins`, or is a hole."""

    name: str
    shape: Shape
    # Flattened, with NaN where there is none.
    data: np.ndarray
    relations: list[Relation] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.owner, self.slot = np.full(self.size, -1), np.zeros(self.size, int)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def assign(self, cells: np.ndarray, origin: Origin) -> None:
        self.owner[cells.ravel()], self.slot[cells.ravel()] = (
            len(self.origins),
            np.arange(cells.size),
        )
        self.origins.append(origin)

    def observed(self) -> np.ndarray:
        """In its own shape: the data of the cells that random statements define, and else NaN."""
        seen = np.full(self.size, np.nan)
        for relation in self.relations:
            if relation.statement.is_random:
                seen[relation.cells] = self.data[relation.cells]
        return seen.reshape(self.shape)

    def label(self, cell: int) -> str:
        return label(self.name, [i + 1 for i in np.unravel_index(cell, self.shape)])

    def label_of_all(self, cells: np.ndarray) -> str:
        """The smallest block that holds them, as in 'beta(2:4,1)'. Brackets would clash with
        the labels of elements in a summary."""
        if cells.size == self.size:
            return self.name
        spans = [(i.min() + 1, i.max() + 1) for i in np.unravel_index(cells.ravel(), self.shape)]
        block = ",".join(f"{a}:{b}" if a < b else f"{a}" for a, b in spans)
        return f"{self.name}({block})"


def as_numbers(name: str, value: Any) -> np.ndarray:
    try:
        return float_array(value)[0]
    except (ValueError, TypeError) as error:
        raise ModelError(f"the data for {name} must be numbers: {error}") from None


def label(name: str, indices: Sequence[object]) -> str:
    return f"{name}[{','.join(map(str, indices))}]" if indices else name


def cells_at(shape: Shape, indices: Sequence[np.ndarray]) -> np.ndarray:
    """Flat positions, shaped (row, index along axis 0, along axis 1, …).

    Each of `indices` counts from 0, and is shaped (row, index); its first length may be 1.
    """
    cells = np.zeros(1, int)
    for axis, (length, index) in enumerate(zip(shape, indices, strict=True)):
        cells = cells[..., None] * length + index.reshape(len(index), *[1] * axis, -1)
    return cells


def squeezed(cells: np.ndarray) -> np.ndarray:
    return cells.reshape(len(cells), *[n for n in cells.shape[1:] if n != 1])
