"""Sums over a change point in time proportional to the rows, rather than to their square.

Where the point enters only through comparisons such as `year < point`, each row has one log
density before the point passes it and one after, and running sums give every total at once.
"""

import numpy as np

import mixwell.math as mw
from mixwell.analysis.dependence import REARRANGING, Dependence, summed_into
from mixwell.graph import Node, Substitution, ancestors, constant, placeholder, placeholders
from mixwell.graph import elementwise as ew


def _direction(node: Node, point: Node) -> int | None:
    """1 or -1 if every element rises or falls with the point, 0 if it is fixed, or else None."""
    if node.value is not None or node is point:
        return int(node is point)
    op, args = node.op, node.args
    if op in (*REARRANGING, ew.to_float) and all(x.value is not None for x in args[1:]):
        return _direction(args[0], point)
    if op in (ew.multiply, ew.divide) and args[1].value is not None and (args[1].value > 0).all():
        return _direction(args[0], point)
    if op not in (ew.add, ew.subtract, ew.negative, ew.less, ew.less_equal):
        return None
    signs = [1, 1] if op is ew.add else [1, -1] if op is ew.subtract else [-1, 1]
    found = [_direction(arg, point) for arg in args]
    directions = {sign * d for sign, d in zip(signs, found, strict=False) if d}
    return directions.pop() if None not in found and len(directions) == 1 else None


def _by_row(node: Node, point: Node, values: np.ndarray) -> np.ndarray:
    """A node that has a `_direction`, with the point at another value for each element."""
    if node.value is not None:
        return node.value
    if node is point:
        return values
    if node.op in REARRANGING:
        return _by_row(node.args[0], point, values)
    return node.op.value(node, *[_by_row(arg, point, values) for arg in node.args])


def _is_plain(test: Node) -> bool:
    """Whether only single elements are rearranged on the way, so that `_by_row` may skip that."""
    inner = ancestors([test], stop=lambda node: node.value is not None)
    return all(n.args[0].size == 1 for n in inner if n.op in REARRANGING and n.value is None)


def running_totals(terms: Node, point: Node, lowest: float, count: int) -> Node | None:
    """The sum of the terms at each of `count` values of the point, or None if not of that form."""
    comparisons = [n for n in ancestors([terms]) if n.op in (ew.less, ew.less_equal)]
    tests = [n for n in comparisons if n.size > 1 and _direction(n, point) and _is_plain(n)]
    fixed = Substitution({test: placeholder("test", test.shape, "bool") for test in tests})
    if not tests or point in placeholders([fixed(terms)]):
        return None
    sides: tuple[dict[Node, Node], ...] = ({}, {})
    crossings = []
    for test in tests:
        after = _direction(test, point) == 1
        # By bisection, the first value of the point that has passed each row.
        low, high = np.zeros(test.shape, int), np.full(test.shape, count)
        while (unsettled := low < high).any():
            middle = (low + high) // 2
            passed = _by_row(test, point, lowest + middle) == after
            low, high = (
                np.where(unsettled & ~passed, middle + 1, low),
                np.where(unsettled & passed, middle, high),
            )
        for side, value in zip(sides, (not after, after), strict=True):
            side[test] = mw.broadcast_to(value, test.shape)
        crossings.append(low)
    rows = np.broadcast_shapes(*[test.shape for test in tests])
    if any(
        test.shape != rows or (c != crossings[0]).any()
        for test, c in zip(tests, crossings, strict=True)
    ):
        return None
    # Each term must use the comparisons of one row only.
    row = placeholder("row", rows, "bool")
    marked = {test: mw.eq(row, number) for number, test in enumerate(tests)}
    reads = Dependence(row)(Substitution(marked)(terms))
    if reads is None or reads.width > 1 or reads.elements.value is None:
        return None
    crossing = constant(crossings[0].ravel()[reads.elements.value[..., 0].astype(int)])
    before, after_crossing = (
        summed_into(Substitution(side)(terms), crossing, count + 1, terms.shape) for side in sides
    )
    return mw.cumsum(after_crossing[:-1]) + mw.flip(mw.cumsum(mw.flip(before[1:])))
