"""An expression at many values of some discrete unknowns, as one expression with one more axis.

A table has the shape of its expression plus a last axis, which runs over the cases. It has length
1 along any other axis on which it is level, so `mu[z]` at each of k labels is only `mu` again.
"""

from collections.abc import Mapping

import numpy as np

import mixwell.math as mw
from mixwell.analysis.dependence import REARRANGING, compact, padded_axes, products, rearranged
from mixwell.graph import Node, Substitution, ancestors, constant
from mixwell.graph.indexing import CHECKED_INDEX, GATHER, SCATTER
from mixwell.graph.linalg import CHOLESKY, LOGDET, MATMUL, MATVEC, SOLVE, SOLVE_TRIANGULAR
from mixwell.graph.reductions import CUMSUM, LOGSUMEXP, MAX, SUM
from mixwell.graph.scan import SCAN
from mixwell.graph.shapes import CONCATENATE, RESHAPE

# A table is worth its cost at every gradient if it is small, or has few cases for each element.
_SMALL_TABLE, _FEW_CASES = 200_000, 100
# Tables of constants are computed once, so only memory limits them.
_LARGEST_CONSTANT = 30_000_000
# An operation that has no table is written out for each of up to this many cases.
_MOST_COPIES = 16


class IntractableError(Exception):
    """Enumeration is impossible here, or would cost more than it gains. The message says why."""


class _NoTableError(IntractableError):
    pass


def check_cost(cases: float, elements: int) -> None:
    if cases > _FEW_CASES and cases * elements > _SMALL_TABLE:
        raise IntractableError("there are too many combinations")


def check_memory(cases: int, elements: int) -> None:
    if cases * elements > _LARGEST_CONSTANT:
        raise IntractableError("there are too many combinations")


class Tables:
    """Called with an expression, gives its table. `cases` has the values of the nodes that vary."""

    def __init__(self, cases: Mapping[Node, np.ndarray]) -> None:
        self.cases = cases
        self.count = max(values.shape[-1] for values in cases.values())
        self._varies: dict[Node, bool] = dict.fromkeys(cases, True)
        # Of what depends on the cases alone.
        self._numbers: dict[Node, np.ndarray] = dict(cases)
        self._tables: dict[Node, Node] = {}

    def __call__(self, output: Node) -> Node:
        try:
            for node in self.varying(output):
                if node not in self._numbers and node not in self._tables:
                    table = self._tables[node] = self._through(node)
                    check_cost(table.size / node.size, node.size)
        except _NoTableError:
            if self.count > _MOST_COPIES:
                raise
            return self._written_out(output)
        table = self._table(output)
        return mw.broadcast_to(table, (*table.shape[:-1], self.count))

    def _written_out(self, output: Node) -> Node:
        copies = [
            Substitution({x: constant(v[..., case], x.kind) for x, v in self.cases.items()})(output)
            for case in range(self.count)
        ]
        return mw.stack(copies, -1)

    def varying(self, output: Node) -> list[Node]:
        """What lies between the output and the nodes whose tables are constants, those included."""
        varies, numbers = self._varies, self._numbers
        for node in ancestors([output], stop=varies.__contains__):
            if node in varies:
                continue
            varies[node] = any(varies[arg] for arg in node.args)
            given = [numbers.get(x) if x.value is None else x.value[..., None] for x in node.args]
            if varies[node] and all(x is not None for x in given) and node.op is not SCAN:
                check_memory(self.count, node.size)
                with np.errstate(all="ignore"):
                    numbers[node] = node.op.value(node, *given)
        order = ancestors([output], stop=lambda node: node in numbers or not varies[node])
        return [node for node in order if varies[node]]

    def numbers(self, node: Node) -> np.ndarray | None:
        """The whole table of a node found `varying`, if it depends on the cases alone."""
        found = self._numbers.get(node)
        return None if found is None else np.broadcast_to(found, (*node.shape, self.count))

    def _table(self, node: Node) -> Node:
        if not self._varies[node]:
            return mw.expand_dims(node, -1)
        if node not in self._tables:
            self._tables[node] = compact(constant(self._numbers[node], node.kind))
        return self._tables[node]

    def _whole(self, node: Node, axes: tuple[int, ...] | range | None = None) -> Node:
        """The table at its full length along some axes; by default all, the cases too."""
        table, full = self._table(node), (*node.shape, self.count)
        shape = [full[a] if axes is None or a in axes else n for a, n in enumerate(table.shape)]
        return mw.broadcast_to(table, shape)

    def _through(self, node: Node) -> Node:
        op, args = node.op, node.args
        varies = [self._varies[arg] for arg in args]
        if op.elementwise or op is CHECKED_INDEX:
            parts = [
                self._table(arg) if arg.ndim or own else arg
                for arg, own in zip(args, varies, strict=True)
            ]
            return padded_axes(op(*parts, attrs=node.attrs), node.ndim + 1)
        if op is GATHER and any(varies[1:]):
            return self._gathered(node, varies[0])
        if op in REARRANGING:
            return rearranged(node, self._table(args[0]))
        if op in (SUM, MAX, LOGSUMEXP, CUMSUM):
            return op(self._whole(args[0], node.attrs), attrs=node.attrs)
        if op is CONCATENATE:
            return op(*map(self._whole, args), attrs=node.attrs)
        if op is SCATTER and not any(varies[1:]):
            return op(self._whole(args[0]), *args[1:], self.count, attrs=node.attrs)
        if op is MATVEC:
            return self(products(node))
        if op in (MATMUL, SOLVE, SOLVE_TRIANGULAR, CHOLESKY, LOGDET):
            matrices = [self._whole(arg, range(arg.ndim - 2, arg.ndim)) for arg in args]
            result = op(*[mw.moveaxis(x, -1, -3) for x in matrices], attrs=node.attrs)
            return result if op is LOGDET else mw.moveaxis(result, -3, -1)
        raise _NoTableError(f"{op.name} can't be enumerated over")

    def _gathered(self, node: Node, source_varies: bool) -> Node:
        source, *indices = node.args
        count, tables = len(indices), [*map(self._table, indices)]
        if source_varies:
            source = mw.moveaxis(self._whole(source), -1, count)
            tables.append(mw.arange(self.count))
        trailing = node.args[0].ndim - count
        return padded_axes(mw.moveaxis(GATHER(source, *tables), -1 - trailing, -1), node.ndim + 1)


def keeps_rows(output: Node, varying: list[Node], constants: list[Node]) -> bool:
    """Whether each element of the output uses the `constants` at its own position only."""
    rows, among = output.shape, set(varying)
    for node in varying:
        if node.shape[: len(rows)] != rows:
            return False
        if node in constants:
            continue
        own = [arg for arg in node.args if arg in among]
        if node.op.elementwise or node.op is CHECKED_INDEX:
            fine = all(arg.ndim == node.ndim for arg in own)
        elif node.op is GATHER:
            depth = max(index.ndim for index in node.args[1:])
            fine = node.args[0] not in among and all(arg.ndim == depth for arg in own)
        elif node.op in (SUM, MAX, LOGSUMEXP):
            fine = min(node.attrs) >= len(rows)
        else:
            fine = node.op is RESHAPE
        if not fine:
            return False
    return True
