"""Restates the operations that have no machine code of their own through those that do."""

import math
from collections.abc import Iterable

import numpy as np

from mixwell.backends.matrices import is_small
from mixwell.graph import Node, Substitution
from mixwell.graph import elementwise as ew
from mixwell.graph.interpret import frozen
from mixwell.graph.linalg import MATMUL, MATVEC, SOLVE_TRIANGULAR
from mixwell.graph.reductions import CUMSUM, LOGSUMEXP, accumulate, expand_logsumexp, sum
from mixwell.graph.shapes import expand_dims, squeeze

# Products of matrices with more multiplications than this go to BLAS.
BLAS_WORK = 20_000


def _is_design_matrix(matrix: Node) -> bool:
    """Fixed and tall, so that it pays to tile it by rows and join the loop over them."""
    return not matrix.args and matrix.value is not None and matrix.shape[0] >= matrix.shape[1] > 0


def _lower(node: Node) -> Node:
    op, args = node.op, node.args
    if node.value is not None:
        return frozen(node)
    if op is LOGSUMEXP:
        return expand_logsumexp(args[0], node.attrs)
    if op is CUMSUM:
        return accumulate(ew.add, 0.0, args[0], node.attrs[0])
    if op is SOLVE_TRIANGULAR and args[0].value is not None and node.ndim == 2:
        inverse = op(args[0], np.eye(node.shape[0]), attrs=node.attrs)
        return _lower(MATMUL(inverse, args[1]))
    if op is MATMUL and node.ndim == 2 and node.shape[1] == 1:
        return expand_dims(_lower(MATVEC(args[0], squeeze(args[1], 1), attrs=(1,))), 1)
    if op is MATVEC and not _is_design_matrix(args[0]):
        (axis,) = node.attrs
        return sum(args[0] * expand_dims(args[1], 1 - axis), axis)
    if (
        op is MATMUL
        and not is_small(node)
        and math.prod(node.shape[-2:]) * args[0].shape[-1] <= BLAS_WORK
    ):
        return sum(expand_dims(args[0], -1) * expand_dims(args[1], -3), -2)
    return frozen(node)


def lowering(inputs: Iterable[Node]) -> Substitution:
    return Substitution({node: node for node in inputs}, _lower)
