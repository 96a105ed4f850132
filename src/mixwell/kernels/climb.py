"""Uphill by L-BFGS, to find a mode or to bring a chain in from far away.

It is compiled, since a chain's start is part of every fit, and it rescales each coordinate as it
goes, since a model's variables may differ in size by many orders of magnitude.
"""

import math
from typing import Any

from mixwell.kernels.state import LINKS, State, evaluate, record_type
from mixwell.native import EntryPoint, add_scaled, copy, dot, doubles, padded, record_at, routine

_RECORD = record_type(
    integers="variance vectors steps changes products iterations patience converged",
    numbers="worthwhile",
)
_record_of = record_at(_RECORD)
_MEMORY = 12
_ROUNDING = 1e-15


@routine
def _direction(k: Any, result: int, gradient: int, pairs: int) -> None:
    """The two-loop recursion, over a diagonal that is fitted to the remembered pairs."""
    n, variance, products = k.stride, doubles(k.variance), doubles(k.products)
    remembered = min(pairs, _MEMORY)
    copy(result, gradient, n)
    for age in range(remembered):
        slot = (pairs - 1 - age) % _MEMORY
        products[_MEMORY + slot] = dot(k.steps + 8 * n * slot, result, n) / products[slot]
        add_scaled(result, result, -products[_MEMORY + slot], k.changes + 8 * n * slot, n)
    for i in range(k.size):
        doubles(result)[i] *= variance[i]
    for age in range(remembered - 1, -1, -1):
        slot = (pairs - 1 - age) % _MEMORY
        excess = (
            products[_MEMORY + slot] - dot(k.changes + 8 * n * slot, result, n) / products[slot]
        )
        add_scaled(result, result, excess, k.steps + 8 * n * slot, n)


@routine
def _rescale(k: Any, pairs: int) -> None:
    """Each variance becomes the ratio of how far its coordinate moved to how far its gradient did."""
    n, variance, steps, changes = (
        k.stride,
        doubles(k.variance),
        doubles(k.steps),
        doubles(k.changes),
    )
    products, newest, curvature = doubles(k.products), (pairs - 1) % _MEMORY, 0.0
    for i in range(k.size):
        moved = changed = 0.0
        for slot in range(min(pairs, _MEMORY)):
            moved += steps[slot * n + i] ** 2 / products[slot]
            changed += changes[slot * n + i] ** 2 / products[slot]
        ratio = math.sqrt(moved) / math.sqrt(changed)
        if 0 < ratio < math.inf:
            variance[i] = ratio
        curvature += variance[i] * changes[newest * n + i] ** 2
    for i in range(k.size):
        variance[i] *= products[newest] / curvature


@routine
def _scale_by_gradients(k: Any, pairs: int) -> None:
    """For a new start: a coordinate that is too wide to have moved shows in how little its slope did."""
    changes, products = doubles(k.changes), doubles(k.products)
    for i in range(k.size):
        curvature = 0.0
        for slot in range(min(pairs, _MEMORY)):
            curvature = max(curvature, changes[slot * k.stride + i] ** 2 / products[slot])
        if 0 < 1 / curvature < math.inf:
            doubles(k.variance)[i] = 1 / curvature


@EntryPoint
def _climb(address: int) -> int:
    k = _record_of(address)
    n = k.stride
    x, gradient, direction = k.vectors, k.vectors + 8 * n, k.vectors + 16 * n
    trial, trial_gradient = k.vectors + 24 * n, k.vectors + 32 * n
    copy(x, k.position, n)
    k.logp = logp = evaluate(k, x, gradient)
    pairs = idle = 0
    for i in range(k.size):
        reach = max(abs(doubles(x)[i]), 1.0)
        doubles(k.variance)[i] = reach * min(reach, 1 / abs(doubles(gradient)[i]))
    for _ in range(k.iterations):
        _direction(k, direction, gradient, pairs)
        # A line search by bisection, for the weak Wolfe conditions.
        slope, length, short, long, found = dot(gradient, direction, n), 1.0, 0.0, math.inf, False
        for attempt in range(80):
            # A gain that small would be lost in the rounding of the density.
            if not length * slope > _ROUNDING * abs(logp):
                break
            add_scaled(trial, x, length, direction, n)
            trial_logp = evaluate(k, trial, trial_gradient)
            new_slope = dot(trial_gradient, direction, n)
            if not (trial_logp > logp + 1e-4 * length * slope and abs(new_slope) < math.inf):
                long = length
            elif new_slope > 0.9 * slope and attempt < 40:
                short = length
            else:
                found = True
                break
            length = (
                4 * length if long == math.inf else 0.5 * (short + long) if short else 0.2 * long
            )
        if not found:
            if not pairs or k.status:
                k.converged = 1
                break
            _scale_by_gradients(k, pairs)
            pairs = 0
            continue
        logp = trial_logp
        if new_slope < slope:
            slot = pairs % _MEMORY
            add_scaled(k.steps + 8 * n * slot, trial, -1.0, x, n)
            add_scaled(k.changes + 8 * n * slot, gradient, -1.0, trial_gradient, n)
            doubles(k.products)[slot] = length * (slope - new_slope)
            pairs += 1
            _rescale(k, pairs)
        x, trial, gradient, trial_gradient = trial, x, trial_gradient, gradient
        idle += 1
        if logp - k.logp > k.worthwhile:
            copy(k.position, x, n)
            k.logp, idle = logp, 0
        if idle >= k.patience:
            k.converged = 1
            break
    return 0


def climb(kernel: State, worthwhile: float, patience: int, iterations: int) -> State:
    """Move a kernel's position uphill for as long as that pays.

    It stops after `patience` iterations that together gained less than `worthwhile`, and undoes
    those. Returns the optimiser's state, with a rough `variance` of each coordinate.
    """
    n = padded(kernel.size)
    state = State(
        _RECORD,
        kernel.size,
        variance=kernel.size,
        vectors=5 * n,
        steps=_MEMORY * n,
        changes=_MEMORY * n,
        products=2 * _MEMORY,
    )
    state.allocate("density", kernel.density.size)
    for name in (*LINKS, "position", "density"):
        setattr(state, name, getattr(kernel, name))
    state.worthwhile, state.patience, state.iterations = worthwhile, patience, iterations
    _climb(state.record)
    kernel.position, kernel.status, kernel.stale = state.position, state.status, 1
    return state
