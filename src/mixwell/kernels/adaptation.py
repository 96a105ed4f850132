"""The part of a Hamiltonian kernel's warm-up that runs at every draw. `warmup.py` steers it."""

import math
from typing import Any

from mixwell.kernels.dynamics import (
    LONGEST_ROTATION,
    begin,
    energy,
    force,
    leapfrog,
    point,
    position,
    record_of,
)
from mixwell.kernels.state import evaluate
from mixwell.native import EntryPoint, doubles, routine


@routine
def prepare(k: Any) -> None:
    """After a change of metric, find the order of magnitude of the step by doubling or halving."""
    if not k.needs_step_search:
        return
    k.needs_step_search = 0
    start = begin(k)
    end, factor = point(k, 1 if k.current == 0 else 0), 0.0
    for _ in range(200):
        leapfrog(k, start, end, k.step)
        wanted = 2.0 if abs(energy(end) - energy(start)) < 0.5 else 0.5
        if wanted != factor and factor:
            k.step *= min(wanted, 1.0)
            return
        factor = wanted
        k.step *= factor


@routine
def _fit_scale(k: Any, x: Any, gradient: Any) -> None:
    """Set each scale to (var x / var gradient)^¼, with a memory of the last third of the draws.

    That is exact for independent normals however little the chain has moved, so it works from
    the first draws on (Seyboldt, Carlson and Carpenter, arXiv 2603.18845).
    """
    scale, moments, n = doubles(k.scale), doubles(k.moments), k.stride
    share = min(1.0, 3.0 / (k.iteration + 2))
    for i in range(k.size):
        moved, changed = x[i] - moments[i], gradient[i] - moments[n + i]
        moments[i] += share * moved
        moments[n + i] += share * changed
        moments[2 * n + i] = (1 - share) * (moments[2 * n + i] + share * moved * moved)
        moments[3 * n + i] = (1 - share) * (moments[3 * n + i] + share * changed * changed)
        if k.iteration >= 3:
            ratio = math.sqrt(moments[2 * n + i]) / math.sqrt(moments[3 * n + i])
            if 0 < ratio < math.inf:
                scale[i] = min(max(math.sqrt(ratio), 0.1 * scale[i]), 10 * scale[i])


@routine
def learn(k: Any) -> None:
    """Tune the step by stochastic approximation, and note the draw and its gradient."""
    if not k.adapting or k.status:
        return
    k.iteration += 1
    k.step_age += 1
    gain = 0.6 if k.fits_scale else 2.5 / (k.step_age + 3)
    # Dividing steps is a costly rescue. Where it is needed often, a smaller step does better.
    k.step *= math.exp(gain * (k.acceptance_rate - 0.5 * k.was_refined - k.target_accept))
    k.was_refined = 0
    if k.rotates:
        # Left alone, NUTS would go on to half a turn: more work, and no more about the tails.
        k.step = min(k.step, LONGEST_ROTATION)
        k.depth_limit = 1 + int(max(math.log2(1.15 / k.step) + 1, 0.0))
    if k.acceptance_rate > 0.5 + 0.5 * max(k.target_accept, 0.96) and k.fits_scale:
        k.step *= 1.3

    at = point(k, k.current)
    x, pushed, scale, gradient = (
        doubles(position(at)),
        doubles(force(k, at)),
        doubles(k.scale),
        doubles(k.buffer),
    )
    for i in range(k.size):
        gradient[i] = pushed[i] / scale[i]
    if k.history_count < k.history_capacity:
        row = doubles(k.history + 8 * k.history_count * (2 * k.size + 1))
        for i in range(k.size):
            row[i], row[k.size + i] = x[i], gradient[i]
        row[2 * k.size] = k.logp
        k.history_count += 1
    if k.fits_scale:
        _fit_scale(k, x, gradient)
        for i in range(k.size):
            pushed[i] = gradient[i] * scale[i]


@EntryPoint
def refresh_history(address: int) -> int:
    """Evaluate the window's densities and gradients again, after a change of coordinates."""
    k = record_of(address)
    for number in range(k.history_count):
        row = doubles(k.history + 8 * number * (2 * k.size + 1))
        for i in range(k.size):
            doubles(k.buffer)[i] = row[i]
        row[2 * k.size] = evaluate(k, k.buffer, k.gradient)
        for i in range(k.size):
            row[k.size + i] = doubles(k.gradient)[i]
    return 0
