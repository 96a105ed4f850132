"""The graph under a spin system, in the form that its kernels read."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell.graph.arrays import float_array
from mixwell.sampling.steps import check_count


@dataclass(frozen=True)
class Graph:
    """Site i, which users know as `order[i]`, has the `neighbours` from `first[i]` to `first[i + 1]`.

    `weights` has one number for each of those, or a single one for all.
    """

    shape: tuple[int, ...]
    order: np.ndarray
    first: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray
    is_lattice: bool = False

    @property
    def size(self) -> int:
        return len(self.order)

    @property
    def edge_count(self) -> int:
        return len(self.neighbours) // 2

    def sums_by_site(self, per_weight: np.ndarray) -> np.ndarray:
        degrees = np.diff(self.first)
        if per_weight.size == 1:
            return degrees * per_weight
        return np.bincount(np.arange(self.size).repeat(degrees), per_weight, self.size)


def graph_of(shape: Any, periodic: bool) -> Graph:
    """A lattice from its lengths, or any graph from its adjacency matrix."""
    if np.ndim(shape) == 2:
        return _from_adjacency(shape)
    lengths = tuple(shape) if np.iterable(shape) else (shape,)
    lengths = tuple(check_count("each length of shape", n, 1) for n in lengths)
    if not lengths or math.prod(lengths) >= 2**31:
        raise ValueError(f"shape must have at least one length and under 2³¹ sites, got {shape}")
    return _lattice(lengths, periodic)


def _lattice(shape: tuple[int, ...], periodic: bool) -> Graph:
    """The sites of one colour of the checkerboard come first, so that they can move together."""
    black = np.zeros(shape, bool)
    for positions in np.indices(shape, sparse=True):
        black ^= positions % 2 == 1
    order = np.concatenate([np.flatnonzero(~black), np.flatnonzero(black)])
    numbers = np.empty(shape, np.int32)
    numbers.reshape(-1)[order] = np.arange(len(order), dtype=np.int32)
    sides = [(axis, step) for axis, n in enumerate(shape) if n > 1 for step in (1, -1)]
    table = np.empty((len(order), len(sides)), np.int32)
    for column, (axis, step) in enumerate(sides):
        beside = np.roll(numbers, step, axis)
        if not periodic:
            np.moveaxis(beside, axis, 0)[min(step, 0)] = -1
        table[:, column] = beside.reshape(-1)[order]
    if periodic:
        first, neighbours = np.arange(len(order) + 1) * len(sides), table.reshape(-1)
    else:
        first, neighbours = np.append(0, (table >= 0).sum(1).cumsum()), table[table >= 0]
    return Graph(shape, order, first, neighbours, np.ones(1), is_lattice=True)


def _from_adjacency(adjacency: Any) -> Graph:
    from scipy import sparse

    dense = not sparse.issparse(adjacency)
    matrix = sparse.csr_array(float_array(adjacency)[0] if dense else adjacency, dtype=float).copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    size = matrix.shape[0]
    if matrix.shape != (size, size) or not size:
        raise ValueError(f"an adjacency matrix must be square, got shape {matrix.shape}")
    if not np.isfinite(matrix.data).all() or (matrix != matrix.T).nnz or matrix.diagonal().any():
        raise ValueError("an adjacency matrix must be finite and symmetric, with a zero diagonal")
    weights = matrix.data if len(np.unique(matrix.data)) > 1 else np.append(matrix.data, 1.0)[:1]
    first, neighbours = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return Graph((size,), np.arange(size), first, neighbours, weights)
