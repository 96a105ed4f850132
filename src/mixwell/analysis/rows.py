"""Finds the rows of data that an expression is made from, so that they can be merged or reordered."""

from collections.abc import Sequence

import numpy as np

from mixwell.graph import Node, ancestors, constant
from mixwell.graph.indexing import GATHER
from mixwell.graph.linalg import MATMUL, MATVEC
from mixwell.graph.reductions import CUMSUM, LOGSUMEXP, MAX, SUM
from mixwell.graph.shapes import BROADCAST, CONCATENATE, RESHAPE, SLICE, WHOLE


def _row_arguments(node: Node) -> Sequence[bool] | None:
    """Which arguments row i of the node takes just row i of, or None if it mixes rows."""
    op, args, rows = node.op, node.args, node.shape[0]
    if op.elementwise or op is BROADCAST:
        return [arg.ndim == node.ndim and arg.shape[0] == rows for arg in args]
    if op is GATHER:
        rank = max(index.ndim for index in args[1:])
        if any(index.ndim == rank > 0 and index.shape[0] == rows for index in args[1:]):
            return [False, *[index.ndim == rank and index.shape[0] == rows for index in args[1:]]]
    elif op is CONCATENATE:
        if node.attrs[0]:
            return [True] * len(args)
    elif (
        (op is MATVEC and node.attrs[0] == 1)
        or (op is MATMUL and node.ndim == 2)
        or (op in (SUM, MAX, LOGSUMEXP, CUMSUM) and 0 not in node.attrs)
        or (op is SLICE and node.attrs[0] == WHOLE)
        or (op is RESHAPE and args[0].shape[:1] == (rows,))
    ):
        return [True, *[False] * (len(args) - 1)]
    return None


class Rows:
    """Expressions whose row i depends on the unknowns, and otherwise only on row i of constants.

    `keys` are those constants, `groups` the ones that index an array, with that array's length.
    `separable` is False if some row has an unknown of its own, or depends on other rows.
    """

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.keys: list[Node] = []
        self.groups: dict[Node, int] = {}
        self.separable = True
        self._by_row: dict[Node, Sequence[bool]] = {}
        pending, seen = list(outputs), set(outputs)
        while pending and self.separable:
            node = pending.pop()
            if node.value is not None and not node.args:
                self.keys.append(node)
            elif (by_row := _row_arguments(node)) is None:
                self.separable = False
            else:
                self._by_row[node] = by_row
                for arg, follows in zip(node.args, by_row, strict=True):
                    if follows and arg not in seen:
                        seen.add(arg)
                        pending.append(arg)
                if node.op is GATHER and node.args[1].value is not None and node.args[1].ndim == 1:
                    self.groups[node.args[1]] = node.args[0].shape[0]
        self.keys = list(dict.fromkeys(self.keys))

    def shared(self) -> list[Node]:
        """What all the rows depend on alike."""
        pairs = (zip(node.args, by_row, strict=True) for node, by_row in self._by_row.items())
        return list(dict.fromkeys(arg for pair in pairs for arg, follows in pair if not follows))

    def selected(self, outputs: Sequence[Node], rows: np.ndarray | range) -> list[Node]:
        """The outputs for those rows alone."""
        part = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        new = {key: constant(key.value[part], key.kind) for key in self.keys}  # type: ignore[index]
        for node in ancestors(outputs, stop=lambda node: node not in self._by_row):
            if node in self._by_row:
                by_row = self._by_row[node]
                args = [
                    new[a] if follows else a for a, follows in zip(node.args, by_row, strict=True)
                ]
                if node.op is RESHAPE or node.op is BROADCAST:
                    args[1:] = map(constant, (len(rows), *node.shape[1:]))
                new[node] = node.op(*args, attrs=node.attrs)
        return [new[node] for node in outputs]


def _fingerprints(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Equal for equal rows, and almost never otherwise."""
    result = np.zeros(len(columns[0]), np.uint64)
    for block in columns:
        for column in block.reshape(len(block), -1).T:
            result ^= column.view(np.uint64)
            result ^= result >> np.uint64(32)
            result *= np.uint64(0x9E3779B97F4A7C15)
    return result


def equal_rows(columns: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """One row of each kind and the kind of each row, or None if too few are alike to matter."""
    if not columns:
        return np.zeros(1, np.intp), np.zeros(count, np.intp)
    # If a fair share of the rows have a twin, a sample of this size holds dozens of twins.
    if (size := int(16 * count**0.5)) < count // 2:
        sample = np.random.default_rng(0).choice(count, size, replace=False)
        if len(np.unique(_fingerprints([column[sample] for column in columns]))) > size - 8:
            return None
    prints, kinds = np.unique(_fingerprints(columns), return_inverse=True)
    first = np.empty(len(prints), np.intp)
    first[kinds] = np.arange(count)
    twins = first[kinds]
    if len(first) > 0.75 * count or not all(np.array_equal(x[twins], x) for x in columns):
        return None
    return first, kinds
