"""The bottleneck of a finite chain: the set of states that is hardest to leave."""

from typing import Any

import numpy as np

_ENUMERATED = 26
_HALF = 0.5 + 1e-12


def conductance(matrix: Any, law: np.ndarray) -> tuple[float, float]:
    """The least ratio found of a set's outflow to its mass, and a lower bound on the least of all.

    `matrix` is sparse and irreducible, and `law` is its stationary law.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import depth_first_order

    if len(law) == 1:
        return 1.0, 1.0
    moves = sparse.triu(matrix, 1) + sparse.tril(matrix, -1)
    # As much flows into a set as out of it, so the flow may be taken as symmetric.
    flow = sparse.diags_array(law) @ moves
    flow, links = ((flow + flow.T) / 2).tocsr(), (moves + moves.T).tocsr()
    degrees = np.diff(links.indptr)
    if degrees.max() <= 2:
        order = depth_first_order(links, int(degrees.argmin()))[0]
        exact = _of_arcs(flow[order, np.roll(order, 1)] / (1 + (len(law) == 2)), law[order])
    elif len(law) <= _ENUMERATED:
        exact = _of_all_sets(flow.toarray(), law)
    else:
        return _by_sweep(flow, law)
    return exact, exact


def _least_ratio(outflows: np.ndarray, masses: np.ndarray) -> float:
    # Masses near underflow have lost their digits.
    allowed = (masses > 1e-290) & (masses <= _HALF)
    return float((outflows[allowed] / masses[allowed]).min(initial=np.inf))


def _of_arcs(entering: np.ndarray, law: np.ndarray) -> float:
    """On a ring, or a line, the best set is an arc. `entering` is the flow from the state before."""
    size, entering, law = len(law), np.tile(entering, 2), np.tile(law, 2)
    return min(
        _least_ratio(entering[i] + entering[i + 1 : i + size], law[i : i + size - 1].cumsum())
        for i in range(size)
    )


def _of_all_sets(flow: np.ndarray, law: np.ndarray) -> float:
    """A set joins a subset of the first half of the states to one of the second."""
    first, second = slice(len(law) // 2), slice(len(law) // 2, len(law))
    a, b = (
        (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(float)
        for n in (len(law[first]), len(law[second]))
    )
    within_a = (a @ flow[first, first] * (1 - a)).sum(1)
    within_b = (b @ flow[second, second] * (1 - b)).sum(1)
    # Only sums of flows are taken, since a difference would lose a narrow bottleneck to rounding.
    left = np.column_stack([a @ flow[first, second], (1 - a) @ flow[first, second], within_a])
    right = np.column_stack([1 - b, b, np.ones(len(b))]).T
    mass_a, mass_b = a @ law[first], b @ law[second]
    return min(
        _least_ratio(left[i : i + 64] @ right + within_b, mass_a[i : i + 64, None] + mass_b)
        for i in range(0, len(a), 64)
    )


def _by_sweep(flow: Any, law: np.ndarray) -> tuple[float, float]:
    """The best cut along each of the slowest eigenvectors, and Cheeger's bound from the slowest."""
    from scipy import sparse
    from scipy.sparse.linalg import eigsh

    size, scale = len(law), sparse.diags_array(1 / np.sqrt(law.clip(1e-300)))
    laplacian = scale @ (sparse.diags_array(flow.sum(1)) - flow) @ scale
    values, vectors = eigsh(laplacian, 6, sigma=-1e-9, v0=np.random.default_rng(0).random(size))
    edges, best = sparse.triu(flow).tocoo(), _least_ratio(flow.sum(1), law)
    for vector in (*(scale @ vectors).T, *(scale @ -vectors).T, np.arange(size), -np.arange(size)):
        order = np.argsort(vector)
        ranks = np.sort(np.argsort(order)[[edges.row, edges.col]], axis=0)
        opened, closed = (np.bincount(rank, edges.data, size) for rank in ranks)
        outflows = (opened - closed).cumsum()
        best = min(best, _least_ratio(outflows[outflows > 0], law[order].cumsum()[outflows > 0]))
    return best, max(0.0, np.sort(values)[1] / 2)
