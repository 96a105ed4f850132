"""Uphill over whole numbers, one coordinate at a time."""

import math

from mixwell.kernels.state import common_at, evaluate
from mixwell.native import EntryPoint, doubles

_MOST_LISTED = 512


@EntryPoint
def ascend(address: int, lower: int, upper: int) -> int:
    """Give each coordinate of a kernel's position its best value, and count those that changed.

    All values are tried if the bounds leave few. Otherwise steps of every power of two are.
    """
    k = common_at(address)
    x, changed = doubles(k.position), 0
    k.logp = evaluate(k, k.position, 0)
    for i in range(k.size):
        low, high, old = doubles(lower)[i], doubles(upper)[i], x[i]
        best, listed = old, high - low < _MOST_LISTED
        for trial in range(int(high - low) + 1 if listed else 64):
            x[i] = (
                low + trial
                if listed
                else best + (1 - trial % 2 * 2) * math.ldexp(1.0, 31 - trial // 2)
            )
            if low <= x[i] <= high and x[i] != old:
                logp = evaluate(k, k.position, 0)
                if k.status:
                    return 0
                if logp > k.logp + 1e-10:
                    best, k.logp = x[i], logp
        x[i] = best
        changed += best != old
    return changed
