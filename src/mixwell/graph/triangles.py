"""Triangular matrices, and their rows packed into a vector."""

import math
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph import elementwise as ew
from mixwell.graph.linalg import CHOLESKY, MATMUL
from mixwell.graph.node import Node, as_node, rewrite
from mixwell.graph.shapes import zeros


def triangle_side(count: int) -> int:
    """The number of rows of a triangle with this many elements."""
    return math.isqrt(2 * count)


def packed_diagonal(n: int) -> np.ndarray:
    """Where the diagonal lies among the packed rows of a lower triangle."""
    return np.arange(1, n + 1).cumsum() - 1


def pack_triangle(matrix: Node, offset: int = 0) -> Node:
    """The rows of a matrix, on and below the diagonal `offset`, one after another."""
    return matrix[(..., *np.tril_indices(matrix.lengths[-1], offset))]


def unpack_triangle(packed: Node, n: int, offset: int = 0) -> Node:
    """A matrix with the packed rows on and below the diagonal `offset`; the rest is arbitrary."""
    rows, columns = np.tril_indices(n, offset)
    if packed.lengths[-1:] != rows.shape:
        raise ModelError(
            f"a triangle with {n} rows has {len(rows)} elements, got shape {packed.lengths}"
        )
    if not len(rows):
        return zeros((*packed.shape[:-1], n, n))
    positions = np.zeros((n, n), int)
    positions[rows, columns] = range(len(rows))
    return packed[..., positions]


def expand_packed_triangular(
    n: int, packed: Any, lower: bool = True, diagonal_only: bool = False
) -> Node:
    """The n × n triangular matrix whose rows are packed in a vector, or only its diagonal."""
    packed = as_node(packed)
    if lower:
        matrix = ew.where(np.tri(n), unpack_triangle(packed, n), 0.0)
    else:
        matrix = expand_packed_triangular(n, packed[..., ::-1])[..., ::-1, ::-1]
    return matrix.diagonal() if diagonal_only else matrix


def cholesky_factor(square: Node) -> Node:
    """The lower triangle, with the exponential of the diagonal. `own_factor` knows this form."""
    n = square.lengths[-1]
    diagonal = ew.where(np.eye(n), ew.exp(square.diagonal())[..., None], 0.0)
    return ew.where(np.tri(n, k=-1), square, diagonal)


@rewrite(CHOLESKY)
def own_factor(x: Node) -> Node | None:
    """A matrix that was made from its factor needn't be factorised, which could fail by rounding."""
    if x.op is not MATMUL or x.args[0].op is not ew.where or x.args[1] is not x.args[0].mT:
        return None
    factor = x.args[0]
    square = factor.args[1]
    is_square = square.lengths[-2:] == x.lengths[-2:]
    return factor if is_square and factor is cholesky_factor(square) else None
