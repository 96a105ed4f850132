"""Quantiles of any distribution that has a distribution function."""

from collections.abc import Callable

import mixwell.math as mw
from mixwell.graph import Node, placeholder
from mixwell.graph.scan import loop

_LARGEST = 1e300
# One step finds the sign, 11 the binary exponent, and 53 the digits.
_STEPS = 65


def _between(low: Node, high: Node) -> Node:
    """Halfway in the exponent until the ends are close, and then halfway in the digits."""
    a, b = (mw.maximum(abs(end), 1 / _LARGEST) for end in (low, high))
    far = mw.sign(low + high) * mw.sqrt(a) * mw.sqrt(b)
    return mw.where(high - low <= mw.minimum(a, b), 0.5 * (low + high), far)


def least_reaching(rising: Callable[[Node], Node], level: Node) -> Node:
    """For each element, the least x at which a function reaches the level. It has no gradient."""
    if 0 in level.lengths:
        return level
    low, high = (placeholder("an end", level.shape) for _ in range(2))
    middle = _between(low, high)
    value = rising(middle)
    # A formula that overflows does so far out, where the sign says which side that is.
    reached = mw.where(mw.isnan(value), middle > 0, value >= level)
    ends, _ = loop(
        {low: mw.full(level.shape, -_LARGEST), high: mw.full(level.shape, _LARGEST)},
        {placeholder("a step"): mw.zeros(_STEPS)},
        [mw.where(reached, low, middle), mw.where(reached, middle, high)],
        [],
    )
    return mw.stop_gradient(ends[1])
