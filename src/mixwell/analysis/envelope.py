"""An order for the rows of a sparse symmetric matrix in which its Cholesky factor stays sparse."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import mixwell.math as mw
from mixwell.graph import Node, constant
from mixwell.graph.indexing import GATHER

# Below this many multiplications, a better order isn't worth the search.
_CHEAP = 20_000


class Envelope:
    """Each row of the lower triangle, from its first entry that isn't 0. The factor fills no more."""

    def __init__(self, order: np.ndarray, edges: np.ndarray) -> None:
        self.order, self.rank, rows = order, np.argsort(order), np.arange(order.size)
        ends, self.firsts = self.rank[edges], rows.copy()
        np.minimum.at(self.firsts, ends.max(1), ends.min(1))
        lengths = rows - self.firsts + 1
        starts = lengths.cumsum() - lengths
        self.bases, self.size = starts - self.firsts, int(lengths.sum())
        # At least the multiplications of a factorisation.
        self.cost = float(np.minimum(starts - starts[self.firsts], lengths**2).sum() + self.size)

    def place(self, i: Node, j: Node) -> Node:
        """Where the entry of two elements is stored."""
        i, j = (GATHER(constant(self.rank), x) for x in (i, j))
        return GATHER(constant(self.bases), mw.maximum(i, j)) + mw.minimum(i, j)


def _orders(size: int, edges: np.ndarray) -> Iterator[np.ndarray]:
    """Reverse Cuthill–McKee orders, with more and more of the best connected elements put last."""
    from scipy.sparse import csgraph, csr_array

    degrees = np.bincount(edges.ravel(), minlength=size)
    levels = np.unique(degrees)[::-1]
    gaps = levels[1:][levels[:-1] > 1.5 * levels[1:]]
    for limit in dict.fromkeys([levels[0], *gaps[:4], *np.quantile(degrees, [0.9, 0.5])]):
        hub = degrees > limit
        i, j = edges[~hub[edges].any(1)].T.astype(np.int32)
        order = csgraph.reverse_cuthill_mckee(csr_array((np.ones(i.size), (i, j)), (size, size)))
        yield order[np.argsort((degrees * hub)[order], kind="stable")].astype(np.int64)


def narrow_envelope(size: int, edges: np.ndarray) -> Envelope:
    """`edges` has a row for each pair of elements whose entry may be other than 0."""
    best = Envelope(np.arange(size), edges)
    if best.cost < _CHEAP + 10 * size or 4 * len(edges) > size**2:
        return best
    return min(
        [best, *[Envelope(order, edges) for order in _orders(size, edges)]], key=lambda e: e.cost
    )
