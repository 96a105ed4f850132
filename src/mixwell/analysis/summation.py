"""The exact sum of a density over some finite unknowns together, by the method that suits it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from mixwell.analysis.blanket import Term, support_ranges
from mixwell.analysis.buckets import MOST_ELEMENTS, Buckets
from mixwell.analysis.dependence import unpacked
from mixwell.analysis.elimination import Elimination
from mixwell.analysis.tables import IntractableError
from mixwell.errors import IndexRangeError
from mixwell.graph import Node, Substitution, as_node, placeholder
from mixwell.model import Unknown

# Up to this many combinations of a layer's elements are simply listed.
_FEW_CASES = 200

# The least and the greatest value of each element.
Limits = tuple[np.ndarray, np.ndarray]
Method = Callable[[Node, np.ndarray, np.ndarray, Sequence[Term]], Elimination | Buckets]


def finite_limits(unknowns: Sequence[Unknown]) -> dict[Node, Limits]:
    """Of the discrete unknowns that have both."""
    ranges, found = support_ranges(unknowns), {}
    for unknown in unknowns:
        node, support = unknown.node, unknown.prior.support
        if unknown.is_discrete and node.size and np.isfinite(ranges[node]).all():
            fixed = as_node(support.lower).value, as_node(support.upper).value
            low, high = (
                np.broadcast_to(overall if own is None else own, node.shape)
                for own, overall in zip(fixed, ranges[node], strict=True)
            )
            if (high - low < 2**31).all() and (low <= high).all():
                found[node] = np.ceil(low), np.floor(high)
    return found


def _best_method(
    leaf: Node, lowest: np.ndarray, counts: np.ndarray, density: Sequence[Term]
) -> Elimination | Buckets:
    """Layers suit what repeats, and buckets a small network that has no such pattern."""
    if 1 < leaf.size <= MOST_ELEMENTS:
        with suppress(IntractableError):
            return Elimination(leaf, lowest, counts, density, _FEW_CASES)
        with suppress(IntractableError):
            return Buckets(leaf, lowest, counts, density)
    return Elimination(leaf, lowest, counts, density)


class Summation:
    """Raises `IntractableError` if the sum over the leaves in `limits` would cost too much."""

    def __init__(
        self, limits: Mapping[Node, Limits], density: Sequence[Term], method: Method = _best_method
    ) -> None:
        self.leaves = list(limits)
        low, high = (np.concatenate(ends, None) for ends in zip(*limits.values(), strict=True))
        joined = placeholder("summed out", low.shape, "int")
        in_joined = Substitution(unpacked(joined, self.leaves))
        terms = [term.map(in_joined) for term in density]
        try:
            self.method = method(joined, low, (high - low + 1).astype(int), terms)
        except IndexRangeError:
            raise IntractableError("an index is out of range at some of its values") from None
        self.noise = placeholder("noise", (self.method.noise_size,))

    def drawn(self) -> dict[Node, Node]:
        """An exact draw of each leaf, if `noise` holds independent uniform variates."""
        return unpacked(self.method.draw(self.noise), self.leaves)
