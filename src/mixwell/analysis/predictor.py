"""Reads a predictor as fixed columns times coefficients, however it was spelt.

A coefficient may be any expression of the unknowns. Only the dependence on the row is linear.
"""

from dataclasses import dataclass, field

import numpy as np

import mixwell.math as mw
from mixwell.graph import Node, constant
from mixwell.graph import elementwise as ew
from mixwell.graph.indexing import GATHER
from mixwell.graph.linalg import MATMUL, MATVEC
from mixwell.graph.reductions import SUM
from mixwell.graph.shapes import BROADCAST, RESHAPE

# Beyond this many visits, the expression is a long recurrence and no regression.
_PATIENCE = 2000


@dataclass
class Term:
    """weights[i] × matrix[i] · coefficients, or weights[i] × coefficients[index[i]].

    Without a matrix or an index, there is one coefficient.
    """

    coefficients: Node
    weights: np.ndarray
    matrix: np.ndarray | None = None
    index: np.ndarray | None = None

    def columns(self, rows: slice, count: int) -> np.ndarray:
        """Those rows of the term's part of the design matrix."""
        weights = np.broadcast_to(self.weights, count)[rows, None]
        if self.index is not None:
            return weights * (self.index[rows, None] == np.arange(self.coefficients.size))
        return weights if self.matrix is None else weights * self.matrix[rows]


@dataclass
class Predictor:
    offset: np.ndarray = field(default_factory=lambda: np.zeros(()))
    terms: list[Term] = field(default_factory=list)


def _scaling(node: Node) -> tuple[Node, Node] | None:
    """What is scaled and by what, if the scale is fixed or is the same for all rows."""
    if node.op is ew.multiply:
        pairs = [node.args, node.args[::-1]]
    else:
        pairs = [(node.args[0], 1.0 / node.args[1])] if node.op is ew.divide else []
    return next(((x, s) for x, s in pairs if s.size == 1 or s.value is not None), None)


def _as_product(node: Node) -> tuple[np.ndarray, Node] | None:
    """A fixed matrix and a vector, if the node is their product."""
    op, args = node.op, node.args
    if op is MATVEC and args[0].value is not None:
        return (args[0].value if node.attrs[0] else args[0].value.T), args[1]
    if op is MATMUL and node.shape[1:] == (1,) and args[0].value is not None:
        return args[0].value, mw.ravel(args[1])
    return None


def _columns_of_sum(node: Node) -> Node | None:
    """`(X * b).sum(1)` as a product, and `(X * b[group]).sum(1)` as a sum of columns."""
    if node.op is not SUM or node.attrs != (1,) or node.args[0].op is not ew.multiply:
        return None
    for fixed, other in (node.args[0].args, node.args[0].args[::-1]):
        if fixed.value is not None and fixed.shape == node.args[0].shape and fixed.ndim == 2:
            if other.shape in (fixed.shape[1:], (1, fixed.shape[1])):
                return mw.dot(fixed, mw.ravel(other))
            if other.op is GATHER and len(other.args) == 2 and other.shape == fixed.shape:
                table, index = other.args
                if table.ndim == 2:
                    columns = range(fixed.shape[1])
                    return sum(
                        (fixed[:, k] * GATHER(table[:, k], index) for k in columns), constant(0.0)
                    )
    return None


def _gathered(node: Node, count: int) -> tuple[Node, np.ndarray] | None:
    """A vector and a fixed index into it, if the node takes one element for each row."""
    if node.op is not GATHER or any(index.value is None for index in node.args[1:]):
        return None
    table, *indices = node.args
    if table.size != np.prod(table.shape[: len(indices)]):
        return None
    positions = [np.broadcast_to(np.ravel(i.value), count).astype(np.intp) for i in indices]  # type: ignore[arg-type]
    return mw.ravel(table), np.ravel_multi_index(positions, table.shape[: len(indices)])


def predictor(mean: Node, count: int) -> Predictor | None:
    """The terms of an expression with an element for each of `count` rows, or one for all."""
    found = Predictor()
    pending = [(mean, np.ones(()), constant(1.0))]
    for _ in range(_PATIENCE):
        if not pending:
            return found
        # Each stands for weights × factor × node: fixed weights, and one factor for all rows.
        node, weights, factor = pending.pop()
        op, args = node.op, node.args
        if node.size not in (1, count) or max(node.shape, default=1) != node.size:
            return None
        if node.value is not None:
            weights = weights * np.squeeze(node.value)
            if factor.equals(1):
                found.offset = found.offset + weights
            else:
                found.terms.append(Term(mw.ravel(factor), weights))
        elif node.size == 1:
            found.terms.append(Term(mw.ravel(factor * node), weights))
        elif op is ew.add or op is ew.subtract:
            pending += [
                (args[1], weights if op is ew.add else -weights, factor),
                (args[0], weights, factor),
            ]
        elif op in (BROADCAST, RESHAPE, ew.to_float, ew.negative):
            pending.append((args[0], -weights if op is ew.negative else weights, factor))
        elif scaling := _scaling(node):
            rest, scale = scaling
            if scale.value is not None:
                pending.append((rest, weights * np.squeeze(scale.value), factor))
            else:
                pending.append((rest, weights, factor * scale.reshape(())))
        elif product := _as_product(node):
            found.terms.append(Term(factor * product[1], weights, matrix=product[0]))
        elif gathered := _gathered(node, count):
            found.terms.append(Term(factor * gathered[0], weights, index=gathered[1]))
        elif (columns := _columns_of_sum(node)) is not None:
            pending.append((columns, weights, factor))
        else:
            return None
    return None
