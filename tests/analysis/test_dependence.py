"""What an expression is said to read, against what changes when each element is changed."""

import numpy as np
import pytest

import mixwell as pm
import mixwell.math as mw
from mixwell.analysis.dependence import Dependence, independent_classes
from mixwell.graph import placeholder

x, z = placeholder("x", (4, 3)), placeholder("z", (5,), "int")
MATRIX = np.array([[1.0, 0, 0, 0], [0, 0, 2, 1], [0, 0, 0, 0]])
SPREAD = np.array([[2.0, 0, 0], [1, 3, 0], [1, 1, 1]])

EXACT = {
    "neighbours": x[1:] - x[:-1],
    "rows": mw.logsumexp(x, 1) * x[:, 0],
    "transposed": x.T.reshape(2, 6)[::-1] + x[0, 1],
    "gathered": mw.exp(x)[[3, 3, 0]],
    "chosen by another unknown": mw.log(x)[z] * x[z],
    "joined": mw.concatenate([x[:, :1], np.ones((4, 2)), x[::-1] * x], 1),
    "set": mw.set_at(np.zeros(6), [4, 1, 2], x[2]),
    "added": mw.add_at(np.zeros(3), [1, 1, 0, 1], x[:, 0]),
    "sparse product": MATRIX @ x[:, 1],
    "product": x @ SPREAD.T @ SPREAD,
    "fixed branch": mw.where(np.array([True, False, True]), x[0], x[1]),
}
GENEROUS = {
    "solved": mw.solve_triangular(SPREAD, x.T, lower=True),
    "own index": x[(x[:, 0] > 1.5).astype(int)],
    "chosen and fixed": x[z] - x[0],
    "running": mw.cumsum(x, 0),
    "loop": pm.scan(lambda carry, row: carry * row, np.ones(3), x),
    "determinant": mw.logdet(x.reshape(3, 2, 2)),
    "scattered by another unknown": mw.add_at(np.zeros(4), z[:4], x[:, 0]),
}


@pytest.mark.parametrize("name", [*EXACT, *GENEROUS])
def test_reads_cover_every_element_that_matters(name):
    node = (EXACT | GENEROUS)[name]
    point = {x: np.random.default_rng(0).uniform(1, 2, (4, 3)), z: np.array([2, 0, 0, 3, 1])}
    table = Dependence(x)(node).elements.eval(point)
    for element in range(12):
        moved = point[x].copy()
        moved.flat[element] = 3.1 - moved.flat[element]
        changed = node.eval(point | {x: moved}) != node.eval(point)
        listed = np.broadcast_to((table == element).sum(-1), node.shape)
        assert listed.max() <= 1
        assert (listed == changed).all() if name in EXACT else (listed >= changed).all()


def test_a_lattice_takes_two_classes():
    sites = np.arange(36).reshape(6, 6)
    edges = [np.stack([sites, np.roll(sites, 1, axis)], -1).reshape(-1, 2) for axis in (0, 1)]
    black, white = independent_classes(36, edges)
    assert sorted([*black, *white]) == list(range(36))
    assert all((np.isin(pairs, black).sum(1) == 1).all() for pairs in edges)
