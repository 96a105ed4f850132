"""The value of an expression at all the iterations of its loops at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import mixwell.math as mw
from mixwell.errors import ModelError
from mixwell.graph import Node, Shape, constant


@dataclass(frozen=True, eq=False)
class Rows:
    """Iterations of a nest of loops, however ragged, laid end to end."""

    count: int
    counters: dict[str, np.ndarray]

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(len(rows), {name: x[rows] for name, x in self.counters.items()})

    def nest(self, counter: str, firsts: Any, lengths: np.ndarray) -> Rows:
        """With an inner loop, which in each row counts `lengths` numbers from `firsts`."""
        inner = self.take(outer := np.arange(self.count).repeat(lengths))
        shifts = firsts - (lengths.cumsum() - lengths)
        inner.counters[counter] = np.arange(inner.count) + shifts[outer]
        return inner

    def describe(self, row: int) -> str:
        named = [f"{name} = {x[row]}" for name, x in self.counters.items() if name[0].isalpha()]
        return f" (where {', '.join(named)})" if named else ""


ONCE = Rows(1, {})


class Value(NamedTuple):
    """One value has `rank` axes. The node has a first axis for the rows too, unless they share it."""

    node: Node
    rank: int = 0

    @property
    def varies(self) -> bool:
        return self.node.ndim > self.rank

    @property
    def shape(self) -> Shape:
        return self.node.lengths[self.varies :]

    def reshaped(self, shape: Sequence[int]) -> Value:
        return Value(self.node.reshape((*self.node.lengths[: self.varies], *shape)), len(shape))

    def squeezed(self) -> Value:
        """JAGS drops every axis of length 1."""
        return self.reshaped([n for n in self.shape if n != 1]) if 1 in self.shape else self

    def of_rank(self, rank: int) -> Value:
        """A single number also serves as a vector or a matrix."""
        if self.rank == rank:
            return self
        if self.rank:
            wanted = ("a single number", "a vector", "a matrix")[rank]
            raise ModelError(f"expected {wanted}, got an array shaped {self.shape}")
        return self.reshaped((1,) * rank)

    def flat(self) -> Value:
        """As a vector, with the first index changing fastest."""
        lead = int(self.varies)
        node = mw.transpose(self.node, [*range(lead), *range(self.node.ndim)[lead:][::-1]])
        return Value(node, self.rank).reshaped([int(np.prod(self.shape))])

    def spread(self, count: int) -> Node:
        return self.node if self.varies else mw.broadcast_to(self.node, (count, *self.shape))

    def arranged(self, batch: Shape) -> Node:
        return self.node.reshape((*batch, *self.shape)) if self.varies else self.node

    def take(self, rows: np.ndarray) -> Value:
        return Value(take_rows(self.node, rows), self.rank) if self.varies else self


def numbers(array: Any) -> Node:
    """A constant, known as whole if it is."""
    array = np.asarray(array, float)
    whole = (array == np.floor(array)).all() and (np.abs(array) < 2**31).all()
    return constant(array, "int" if whole else "float")


def take_rows(node: Node, rows: np.ndarray) -> Node:
    """`node[rows]`, by a slice where one will do."""
    first = int(rows.flat[0])
    if np.array_equal(rows.ravel(), np.arange(first, first + rows.size)):
        part = node if rows.size == node.lengths[0] else node[first : first + rows.size]
        return part.reshape((*rows.shape, *node.lengths[1:]))
    return node[rows]


def pick(node: Node, positions: np.ndarray) -> Node:
    """`node.flat[positions]`, in the form that shows analysis the most: whole rows stay whole."""
    for rank in range(min(node.ndim, positions.ndim), 0, -1):
        tail = node.lengths[-rank:]
        if positions.shape[-rank:] == tail and (size := int(np.prod(tail))) > 1:
            grouped = positions.reshape(-1, size)
            rows = grouped[:, 0] // size
            if np.array_equal(grouped, rows[:, None] * size + np.arange(size)):
                lead = positions.shape[:-rank]
                if node.size == size:
                    return mw.broadcast_to(node.reshape(tail), positions.shape)
                return take_rows(node.reshape((-1, *tail)), rows.reshape(lead))
    if node.size == 1:
        return mw.broadcast_to(node.reshape(()), positions.shape)
    return take_rows(node.reshape(-1), positions)


def distinct(columns: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct combination, and the combination of each row."""
    firsts, key = np.zeros(1, int), np.zeros(count, int)
    for column in columns:
        if (column != column[0]).any():
            codes = np.unique(column, return_inverse=True)[1]
            _, firsts, key = np.unique(key * count + codes, return_index=True, return_inverse=True)
    return firsts, key


def alike(columns: Sequence[np.ndarray], count: int) -> Iterator[np.ndarray]:
    """The groups of rows that agree in every column."""
    if count:
        key = distinct(columns, count)[1]
        yield from np.split(np.argsort(key, kind="stable"), np.bincount(key).cumsum()[:-1])


def joined(pieces: Sequence[Node], groups: Sequence[np.ndarray]) -> Node:
    """One array from its pieces, given the rows that each piece holds."""
    return take_rows(mw.concatenate(pieces), np.argsort(np.concatenate(groups)))
