"""Products and factorisations of matrices. Leading axes are a stack of matrices, as in NumPy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph import reductions
from mixwell.graph.elementwise import broadcast_shapes, equal, where
from mixwell.graph.indexing import diagonal
from mixwell.graph.node import Node, Op, Shape, as_node
from mixwell.graph.shapes import arange, broadcast_to, expand_dims, ravel, squeeze
from mixwell.native.blas import scipy_module


def _on_matrices(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Lets a NumPy function of stacked matrices take the trailing batch axis."""

    def value(node: Node, *arrays: np.ndarray) -> np.ndarray:
        if len(arrays) == 2 and arrays[0].shape[-1] == 1:
            # One matrix serves the whole batch, whose members become further columns.
            right = arrays[1].reshape(*arrays[1].shape[:-2], -1)
            return function(arrays[0][..., 0], right, *node.attrs).reshape(*node.lengths, -1)
        result = function(*[np.moveaxis(array, -1, -3) for array in arrays], *node.attrs)
        return np.moveaxis(result, node.ndim - 2, -1)

    return value


def _or_nan(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Gives NaN for each matrix of a stack that LAPACK refuses, so that its point is rejected."""

    def value(*arrays: np.ndarray) -> np.ndarray:
        try:
            return function(*arrays)
        except np.linalg.LinAlgError:
            if arrays[0].ndim == 2:
                return np.full(arrays[-1].shape, np.nan)
            stack = np.broadcast_shapes(*[array.shape[:-2] for array in arrays])
            arrays = tuple(np.broadcast_to(x, stack + x.shape[-2:]) for x in arrays)
            return np.stack([value(*matrices) for matrices in zip(*arrays, strict=True)])

    return value


def _square(args: Sequence[Node], _: Any) -> Shape:
    shape = args[0].lengths
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ModelError(f"expected a square matrix, got shape {shape}")
    return shape


def _product(args: Sequence[Node], _: Any) -> Shape:
    a, b = args[0].lengths, args[1].lengths
    if a[-1] != b[-2]:
        raise ModelError(f"matrices shaped {a} and {b} can't be multiplied")
    return (*broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])


def _solution(args: Sequence[Node], _: Any) -> Shape:
    if _square(args, _)[-1] != args[1].lengths[-2]:
        raise ModelError(
            f"a system shaped {args[0].lengths} can't be solved for {args[1].lengths[-2]} rows"
        )
    return _product(args, _)


def _matvec(args: Sequence[Node], attrs: tuple[int]) -> Shape:
    (axis,), matrix, vector = attrs, args[0].lengths, args[1].lengths
    if matrix[axis] != vector[0]:
        first, second = (matrix, vector) if axis else (vector, matrix)
        raise ModelError(f"arrays shaped {first} and {second} can't be multiplied")
    return (matrix[1 - axis],)


def _matvec_value(node: Node, matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    if not node.attrs[0]:
        matrix = matrix.swapaxes(0, 1)
    if matrix.shape[-1] == 1:
        return matrix[..., 0] @ vector
    return np.einsum("ij...,j...->i...", matrix, vector)


def _matvec_pullback(node: Node, g: Node, wanted: Sequence[bool]) -> list[Node | None]:
    (matrix, vector), (axis,) = node.args, node.attrs
    return [
        expand_dims(g, axis) * expand_dims(vector, 1 - axis) if wanted[0] else None,
        MATVEC(matrix, g, attrs=(1 - axis,)) if wanted[1] else None,
    ]


def _cholesky_pullback(node: Node, g: Node, _: Sequence[bool]) -> list[Node]:
    """Murray 2016, arXiv 1602.07527, folded onto the lower triangle, which is all that is read."""
    n = node.lengths[-1]
    halved_triangle = np.tri(n) - np.eye(n) / 2
    inner = halved_triangle * matmul(node.mT, tril(g))
    half = SOLVE_TRIANGULAR(node.mT, inner, attrs=(False,))
    whole = SOLVE_TRIANGULAR(node.mT, half.mT, attrs=(False,))
    return [(whole + whole.mT) * halved_triangle]


def _solve_pullback(node: Node, g: Node, wanted: Sequence[bool]) -> list[Node | None]:
    right = node.op(node.args[0].mT, g, attrs=tuple(not lower for lower in node.attrs))
    if not wanted[0]:
        return [None, right]
    matrix = -matmul(right, node.mT)
    for lower in node.attrs:
        matrix = tril(matrix) if lower else triu(matrix)
    return [matrix, right]


def _solve_triangular_value(matrix: np.ndarray, right: np.ndarray, lower: bool) -> np.ndarray:
    if matrix.ndim == right.ndim == 2 and matrix.size * (len(matrix) + right.shape[1]) > 1e6:
        # Only a large system repays the import.
        solver = partial(scipy_module("linalg").solve_triangular, lower=lower, check_finite=False)
        return _or_nan(solver)(matrix, right)
    # LU with pivoting leaves an upper triangle as it is, so this is plain back substitution.
    if lower:
        flipped = matrix[..., ::-1, ::-1], right[..., ::-1, :]
        return _solve_triangular_value(*flipped, False)[..., ::-1, :]
    return _or_nan(np.linalg.solve)(np.triu(matrix), right)


# A matrix times a vector, summed over the axis of the matrix that is the attribute.
MATVEC = Op("matvec", _matvec, _matvec_value, _matvec_pullback)
MATMUL = Op(
    "matmul",
    _product,
    _on_matrices(np.matmul),
    lambda node, g, wanted: [
        matmul(g, node.args[1].mT) if wanted[0] else None,
        matmul(node.args[0].mT, g) if wanted[1] else None,
    ],
)
CHOLESKY = Op("cholesky", _square, _on_matrices(_or_nan(np.linalg.cholesky)), _cholesky_pullback)
SOLVE = Op("solve", _solution, _on_matrices(_or_nan(np.linalg.solve)), _solve_pullback)
SOLVE_TRIANGULAR = Op(
    "solve_triangular", _solution, _on_matrices(_solve_triangular_value), _solve_pullback
)
LOGDET = Op(
    "logdet",
    lambda args, _: _square(args, _)[:-2],
    lambda _, x: np.linalg.slogdet(np.moveaxis(x, -1, -3))[1],
    lambda node, g, _: [expand_dims(g, (-1, -2)) * inv(node.args[0]).mT],
)


def matmul(a: Any, b: Any) -> Node:
    a, b = as_node(a), as_node(b)
    if not (a.ndim and b.ndim):
        raise ModelError("`@` needs vectors or matrices: multiply by a scalar with `*`")
    if a.ndim == b.ndim == 1:
        if a.lengths != b.lengths:
            raise ModelError(f"vectors shaped {a.lengths} and {b.lengths} can't be multiplied")
        return reductions.sum(a * b)
    if b.ndim == 1:
        return MATVEC(a, b, attrs=(1,)) if a.ndim == 2 else squeeze(MATMUL(a, b[:, None]), -1)
    if a.ndim == 1:
        return MATVEC(b, a, attrs=(0,)) if b.ndim == 2 else squeeze(MATMUL(a[None], b), -2)
    return MATMUL(a, b)


def dot(a: Any, b: Any) -> Node:
    """NumPy's `dot`: the sum over the last axis of `a` and the last but one of `b`."""
    a, b = as_node(a), as_node(b)
    if not (a.ndim and b.ndim):
        return a * b
    if a.ndim > 1 and b.ndim > 2:
        return squeeze(matmul(expand_dims(a, range(-b.ndim, -1)), b), -2)
    return matmul(a, b)


def outer(a: Any, b: Any) -> Node:
    return ravel(a)[:, None] * ravel(b)


def eye(n: Any, m: Any = None, k: int = 0) -> Node:
    return where(equal(arange(n)[:, None] + k, arange(n if m is None else m)), 1.0, 0.0)


def tril(x: Any, k: int = 0) -> Node:
    x = as_node(x)
    return where(arange(x.shape[-2])[:, None] + k >= arange(x.shape[-1]), x, 0)


def triu(x: Any, k: int = 0) -> Node:
    x = as_node(x)
    return where(arange(x.shape[-2])[:, None] + k <= arange(x.shape[-1]), x, 0)


def diag(x: Any) -> Node:
    """A vector as a diagonal matrix, or the diagonal of a matrix."""
    x = as_node(x)
    return where(eye(x.shape[0]), x, 0) if x.ndim == 1 else diagonal(x)


def trace(x: Any) -> Node:
    return reductions.sum(diagonal(x), -1)


def cholesky(x: Any, lower: bool = True) -> Node:
    """The Cholesky factor, from one triangle of `x`; it holds NaN unless x is positive definite."""
    return CHOLESKY(x) if lower else CHOLESKY(as_node(x).mT).mT


def _solve(op: Op, matrix: Any, right: Any, attrs: tuple[bool, ...]) -> Node:
    right = as_node(right)
    if right.ndim == 0:
        raise ModelError("the right side of a linear system can't be a scalar")
    if right.ndim == 1:
        return squeeze(op(matrix, right[:, None], attrs=attrs), -1)
    return op(matrix, right, attrs=attrs)


def solve(a: Any, b: Any, *, assume_a: str = "gen") -> Node:
    """The x for which a @ x = b. `assume_a` is "gen", "sym" or "pos", and changes nothing."""
    if assume_a not in ("gen", "sym", "pos"):
        raise ModelError(f"assume_a must be 'gen', 'sym' or 'pos', got {assume_a!r}")
    return _solve(SOLVE, a, b, ())


def solve_triangular(a: Any, b: Any, *, lower: bool = False, trans: int | str = 0) -> Node:
    """The x for which a @ x = b, or a.T @ x = b with `trans`, reading one triangle of `a`."""
    if trans in (0, "N"):
        return _solve(SOLVE_TRIANGULAR, a, b, (bool(lower),))
    return _solve(SOLVE_TRIANGULAR, as_node(a).mT, b, (not lower,))


def inv(x: Any) -> Node:
    x = as_node(x)
    return SOLVE(x, broadcast_to(eye(x.shape[-1]), x.shape))


def logdet(x: Any) -> Node:
    """The logarithm of the determinant's absolute value."""
    return LOGDET(x)
