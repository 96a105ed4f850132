"""What the form of an expression proves about the range of its values."""

from collections.abc import Mapping
from math import inf

from mixwell.graph import elementwise as ew
from mixwell.graph.indexing import GATHER
from mixwell.graph.node import Node, label
from mixwell.graph.reductions import CUMSUM, MAX, SUM
from mixwell.graph.shapes import BROADCAST, CONCATENATE, RESHAPE, SLICE, TRANSPOSE

Range = tuple[float, float]
ANYTHING: Range = (-inf, inf)

_FIXED = {
    **dict.fromkeys([ew.exp, ew.softplus, ew.square, ew.sqrt, ew.absolute], (0.0, inf)),
    ew.sigmoid: (0.0, 1.0),
    ew.erfc: (0.0, 2.0),
}
_REARRANGING = {RESHAPE, BROADCAST, TRANSPOSE, SLICE, GATHER, MAX, label, ew.to_float}


def bounds(node: Node, known: Mapping[Node, Range] | None = None, depth: int = 6) -> Range:
    """A closed interval that holds every element that is not NaN.

    Looks only `depth` operations deep, so that it costs little in a graph of any size.
    """
    op = node.op
    if node.value is not None:
        values = node.value
        return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if known and node in known:
        return known[node]
    if node.kind == "bool":
        return 0.0, 1.0
    if op in _FIXED or not depth:
        return _FIXED.get(op, ANYTHING)

    def of(arg: Node) -> Range:
        return bounds(arg, known, depth - 1)

    if op in _REARRANGING:
        return of(node.args[0])
    if op is ew.negative:
        low, high = of(node.args[0])
        return -high, -low
    if op is SUM or op is CUMSUM:
        return (0.0, inf) if of(node.args[0])[0] >= 0 else ANYTHING
    if op is CONCATENATE or op is ew.where:
        parts = [of(arg) for arg in node.args[op is ew.where :]]
        return min(low for low, _ in parts), max(high for _, high in parts)
    if op in (ew.add, ew.subtract, ew.multiply, ew.divide, ew.maximum, ew.minimum):
        (a, b), (c, d) = map(of, node.args)
        if op is ew.add:
            return a + c, b + d
        if op is ew.subtract:
            return a - d, b - c
        if op is ew.maximum or op is ew.minimum:
            pick = max if op is ew.maximum else min
            return pick(a, c), pick(b, d)
        if a >= 0 and c >= 0:
            return (a * c, b * d if b and d else 0.0) if op is ew.multiply else (0.0, inf)
    return ANYTHING
