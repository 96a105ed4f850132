"""The No-U-Turn sampler (Hoffman and Gelman 2014), multinomial as in Betancourt 2017.

A step that is too coarse for where it is gets divided, with the check that WALNUTS makes
(Bou-Rabee et al., arXiv 2506.18746). So a stiff region is entered and sampled, where plain NUTS
would diverge and leave it out.
"""

import math
from typing import Any

from mixwell.kernels import adaptation
from mixwell.kernels.dynamics import (
    DIVERGENCE,
    POINTS,
    begin,
    energy,
    finish,
    leapfrog,
    momentum,
    point,
    record_of,
)
from mixwell.kernels.random import uniform
from mixwell.native import LANES, EntryPoint, copy, load, routine, splat, store, total


def stack_size(stride: int, max_depth: int) -> int:
    """The tree's summed momentum, then the first, last and summed momenta of each open subtree."""
    return stride * (1 + 3 * (max_depth + 1))


@routine
def _integrate(k: Any, start: int, end: int, step: float, halvings: int) -> float:
    """Cover a step in 2^halvings parts, and return the size of the energy error."""
    parts, source = 1 << halvings, start
    for _ in range(parts):
        leapfrog(k, source, end, step / parts)
        k.n_steps += 1
        source = end
        if energy(end) == math.inf:
            return math.inf
    return abs(energy(end) - energy(start))


@routine
def _refine(k: Any, start: int, end: int, step: float) -> bool:
    """Halve the step until its error is tolerable. False if the way back would differ.

    The way back would stop at the first division that it found tolerable, so no coarser one may be.
    """
    halvings, error = 0, math.inf
    while halvings < k.max_halvings and not error <= k.tolerance:
        halvings += 1
        error = _integrate(k, start, end, step, halvings)
    k.refined_steps += 1
    k.was_refined = error <= k.tolerance
    k.unresolved_steps += not error <= k.tolerance
    if error > DIVERGENCE:
        return True
    for coarser in range(halvings):
        if _integrate(k, end, point(k, POINTS - 1), -step, coarser) <= k.tolerance:
            return False
    return True


@routine
def _open_pair(entry: int, first: int, last: int, stride: int) -> bool:
    """Start a subtree from two momenta, and say whether it has turned."""
    at_first, at_last = splat(0.0), splat(0.0)
    for i in range(0, stride, LANES):
        a, b = load(first, i), load(last, i)
        both = a + b
        store(entry, i, a)
        store(entry, stride + i, b)
        store(entry, 2 * stride + i, both)
        at_first += both * a
        at_last += both * b
    return total(at_first) <= 0 or total(at_last) <= 0


@routine
def _join(older: tuple[int, int, int], newer: tuple[int, int, int], stride: int) -> bool:
    """Add the newer span's momentum to the older one's sum, and say whether the whole has turned.

    Each span is its first, last and summed momenta. As in Stan, each half is also tested together
    with the adjoining point of the other, which catches turns that the two ends would hide.
    """
    a = b = c = d = e = f = splat(0.0)
    for i in range(0, stride, LANES):
        first, inner_old, old = load(older[0], i), load(older[1], i), load(older[2], i)
        inner_new, last, new = load(newer[0], i), load(newer[1], i), load(newer[2], i)
        whole, longer_old, longer_new = old + new, old + inner_new, new + inner_old
        store(older[2], i, whole)
        a, b = a + whole * first, b + whole * last
        c, d = c + longer_old * first, d + longer_old * inner_new
        e, f = e + longer_new * inner_old, f + longer_new * last
    return min(total(a), total(b), total(c), total(d), total(e), total(f)) <= 0


@routine
def _span(k: Any, level: int) -> tuple[int, int, int]:
    entry = k.stack + 8 * k.stride * (1 + 3 * level)
    return entry, entry + 8 * k.stride, entry + 16 * k.stride


@routine
def _spare_point(k: Any, a: int, b: int, c: int, d: int, e: int) -> int:
    number = 0
    while True:
        at = point(k, number)
        if at != a and at != b and at != c and at != d and at != e:
            return at
        number += 1


@EntryPoint
def transition(address: int) -> int:
    k = record_of(address)
    adaptation.prepare(k)
    chosen = near = far = begin(k)
    stride, initial, step = k.stride, energy(chosen), k.step
    copy(k.stack, momentum(k, chosen), stride)
    k.n_steps = 0.0
    weight, acceptance, leaves, depth, growing = 1.0, 0.0, 0, 0, True

    while growing and depth < min(k.max_depth, k.depth_limit):
        if uniform(k.generator) < 0.5:
            near, far, step = far, near, -step
        # The new half. Picking from it one point at a time is the same as picking at the end.
        latest = candidate = near
        new_weight, open_spans = 0.0, 0
        for leaf in range(1 << depth):
            previous, latest = latest, _spare_point(k, near, far, chosen, candidate, latest)
            coarse = _integrate(k, previous, latest, step, 0)
            leaves += 1
            # The cap matters only far from the posterior, where it keeps the weights finite.
            leaf_weight = math.exp(min(initial - energy(latest), 600.0))
            acceptance += min(leaf_weight, 1.0)
            if k.max_halvings and not coarse <= k.tolerance:
                growing = _refine(k, previous, latest, step)
                leaf_weight = math.exp(min(initial - energy(latest), 600.0))
            if not energy(latest) - initial <= DIVERGENCE:
                k.diverging, growing = 1.0, False
            if not growing:
                break
            new_weight += leaf_weight
            if uniform(k.generator) * new_weight <= leaf_weight:
                candidate = latest
            if leaf & 1:
                entry = _span(k, open_spans)[0]
                growing = not _open_pair(entry, momentum(k, previous), momentum(k, latest), stride)
                open_spans += 1
                pairs = leaf >> 1
                while growing and pairs & 1:
                    open_spans -= 1
                    older, newer = _span(k, open_spans - 1), _span(k, open_spans)
                    growing = not _join(older, newer, stride)
                    copy(older[1], newer[1], stride)
                    pairs >>= 1
                if not growing:
                    break
        if not growing:
            break
        if uniform(k.generator) * weight < new_weight:
            chosen = candidate
        weight += new_weight
        single = momentum(k, latest)
        half = _span(k, 0) if depth else (single, single, single)
        growing = not _join((momentum(k, far), momentum(k, near), k.stack), half, stride)
        near = latest
        depth += 1

    k.tree_depth, k.reached_max_treedepth = depth, growing and depth == k.max_depth
    k.acceptance_rate = acceptance / leaves
    finish(k, chosen)
    adaptation.learn(k)
    return 0
