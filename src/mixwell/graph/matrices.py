"""Functions of matrices that are written through the products and factorisations of `linalg`."""

import math
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph import elementwise as ew
from mixwell.graph import reductions
from mixwell.graph.linalg import eye, inv, logdet, solve_triangular
from mixwell.graph.node import Node, as_node
from mixwell.graph.shapes import as_axes, broadcast_to, dimshuffle


def cho_solve(factor_and_lower: tuple[Any, bool], b: Any) -> Node:
    """The x for which a @ x = b, given the Cholesky factor of `a` and whether it is the lower one."""
    factor, lower = factor_and_lower
    factor = as_node(factor) if lower else as_node(factor).mT
    return solve_triangular(factor, solve_triangular(factor, b, lower=True), lower=True, trans=1)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Node:
    """The sum of products over `axes`: a number of the innermost ones, or a pair of lists."""
    a, b = as_node(a), as_node(b)
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    first, second = as_axes(first, a.ndim), as_axes(second, b.ndim)
    if [a.lengths[i] for i in first] != [b.lengths[i] for i in second]:
        raise ModelError(f"arrays shaped {a.lengths} and {b.lengths} don't match along {axes}")
    left = [i for i in range(a.ndim) if i not in first]
    right = [i for i in range(b.ndim) if i not in second]
    size = math.prod(a.shape[i] for i in first)
    rows = a.transpose([*left, *first]).reshape(-1, size)
    product = rows @ b.transpose([*second, *right]).reshape(size, -1)
    return product.reshape([*[a.shape[i] for i in left], *[b.shape[i] for i in right]])


def einsum(subscripts: str, *operands: Any) -> Node:
    """Sums of products over named axes, such as "ij,ij->i". An operand names each axis once."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms, arrays = given.split(","), [as_node(x) for x in operands]
    letters = sorted(set("".join(terms)))
    wanted = wanted if arrow else "".join(x for x in letters if given.count(x) == 1)
    named = [len(set(term)) if term.isalpha() else 0 for term in terms]
    if not named == [*map(len, terms)] == [x.ndim for x in arrays] or set(wanted) - set(letters):
        raise ModelError(
            f"einsum needs a letter of its own for each axis, and no '...': got {subscripts!r} "
            f"for shapes {[x.lengths for x in arrays]}"
        )
    total = as_node(1)
    for i, (term, x) in enumerate(zip(terms, arrays, strict=True)):
        total = total * dimshuffle(x, [term.index(a) if a in term else "x" for a in letters])
        # An axis is summed as soon as nothing needs it, which keeps the products small.
        needed = wanted + "".join(terms[i + 1 :])
        done = [axis for axis, letter in enumerate(letters) if letter not in needed]
        total = reductions.sum(total, done, keepdims=True)
    return dimshuffle(total, [letters.index(letter) for letter in wanted])


def matrix_power(x: Any, n: int) -> Node:
    """A square matrix to a fixed, whole power."""
    x = as_node(x) if n >= 0 else inv(x)
    if abs(n) < 2:
        return x if n else broadcast_to(eye(x.shape[-1]), x.shape)
    half = matrix_power(x, abs(n) // 2)
    return half @ half @ x if n % 2 else half @ half


def _determinant_sign(x: Node) -> Node:
    """Each of Householder's reflections puts the sign of its pivot into the determinant."""
    sign = as_node(1.0)
    for _ in range(x.lengths[-1]):
        column = x[..., :1]
        pivot = ew.where(column[..., :1, :] < 0, -1.0, 1.0)
        sign, length = sign * pivot[..., 0, 0], norm(column, axis=-2, keepdims=True)
        normal = column + ew.where(np.eye(x.lengths[-1], 1), pivot * length, 0.0)
        normal = normal / norm(normal, axis=-2, keepdims=True)
        x = (x - 2.0 * normal * (normal.mT @ x))[..., 1:, 1:]
    return sign


def slogdet(x: Any) -> tuple[Node, Node]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    x = as_node(x)
    if x.value is not None and x.ndim > 1 and x.lengths[-1] == x.lengths[-2]:
        sign, magnitude = np.linalg.slogdet(x.value)
        return as_node(sign), as_node(magnitude)
    magnitude = logdet(x)
    return ew.where(magnitude > -np.inf, _determinant_sign(x), 0.0), magnitude


def det(x: Any) -> Node:
    sign, magnitude = slogdet(x)
    return sign * ew.exp(magnitude)


def norm(x: Any, ord: float | None = None, axis: Any = None, keepdims: bool = False) -> Node:
    """A norm of vectors, or by default the root of the sum of all the squares."""
    x = as_node(x)
    if ord is None:
        return ew.sqrt(reductions.sum(ew.square(x), axis, keepdims))
    if x.ndim > 1 and not isinstance(axis, int):
        raise TypeError(
            "the only norm of a matrix is Frobenius's: leave out `ord`, or give an axis"
        )
    if abs(ord) == np.inf:
        return (reductions.max if ord > 0 else reductions.min)(abs(x), axis, keepdims)
    return reductions.sum(abs(x) ** ord, axis, keepdims) ** (1 / ord)


def expm(x: Any) -> Node:
    """The matrix exponential, by scaling and squaring, for norms up to a million."""
    small, identity = as_node(x) * 2.0**-26, eye(as_node(x).shape[-1])
    series = identity + small / 7
    for k in range(6, 1, -1):
        series = identity + small @ series / k
    # Squaring exp(x) - 1 keeps the digits that adding the identity would lose.
    excess = small @ series
    for _ in range(26):
        excess = 2.0 * excess + excess @ excess
    return identity + excess
