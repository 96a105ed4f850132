"""Exact draws from normal conditionals, and of the latent numbers that make probit and logit normal.

A move's function gives the gradient of the log density at the current values, and then the
precision. The draw is a step from there, so its accuracy doesn't depend on where the origin is.
"""

import math

from mixwell.kernels.random import exponential, normal, truncated_normal, uniform
from mixwell.kernels.sites import CLASSES
from mixwell.kernels.state import IMPROPER
from mixwell.kernels.sweep import move_type, must_stop, parameters, sweep_at
from mixwell.native import (
    LANES,
    EntryPoint,
    dot,
    doubles,
    integers,
    record_at,
    routine,
)

# `places` are the elements' offsets in the values.
SITES = move_type(f"{CLASSES} places truncated")
# Row i of the precision's lower triangle starts at column `firsts[i]`, and has column j at
# `bases[i] + j`. It is that of element `order[i]`.
BLOCK = move_type("spare places order firsts bases")
LATENT = move_type("spare is_probit")
_sites_at, _block_at, _latent_at = record_at(SITES), record_at(BLOCK), record_at(LATENT)


@EntryPoint
def draw_sites(address: int, move: int) -> int:
    """One class of independent elements at a time. If `truncated`, lower and upper bounds follow."""
    k, m = sweep_at(address), _sites_at(move)
    x, n = doubles(k.values), m.size
    for number in range(m.class_count):
        p = parameters(k, m, k.workspace + 8 * m.spare)
        if must_stop(k):
            return 0
        for j in range(integers(m.starts)[number], integers(m.starts)[number + 1]):
            i = integers(m.members)[j]
            at, scale = integers(m.places)[i], 1 / math.sqrt(p[n + i])
            mean = x[at] + p[i] / p[n + i]
            if not m.truncated:
                drawn = mean + scale * normal(k.generator)
            else:
                lower, upper = p[2 * n + i], p[3 * n + i]
                if p[n + i] == 0:
                    drawn = lower + (upper - lower) * uniform(k.generator)
                else:
                    z = truncated_normal(
                        k.generator, (lower - mean) / scale, (upper - mean) / scale
                    )
                    drawn = min(max(mean + scale * z, lower), upper) if z == z else z
            if not abs(drawn) < math.inf:
                k.status = IMPROPER
                return 0
            x[at] = drawn
    return 0


@routine
def _inner(a: int, b: int, count: int) -> float:
    whole = count - count % LANES
    total = dot(a, b, whole) if whole else 0.0
    for i in range(whole, count):
        total += doubles(a)[i] * doubles(b)[i]
    return total


@EntryPoint
def draw_block(address: int, move: int) -> int:
    """All elements at once, by a Cholesky factor within the precision's envelope.

    An element whose pivot is lost to rounding stays where it is. That depends on the precision
    alone, so the others are still an exact draw given it.
    """
    k, m = sweep_at(address), _block_at(move)
    n, firsts, bases, order = m.size, integers(m.firsts), integers(m.bases), integers(m.order)
    steps = k.workspace + 8 * m.spare
    step, slopes, factor = doubles(steps), parameters(k, m, steps + 8 * n), steps + 16 * n
    for i in range(n):
        first, row = firsts[i], factor + 8 * bases[i]
        if i - first > 64 and must_stop(k):
            return 0
        # Diagonal entries hold their reciprocals.
        for j in range(first, i):
            other, start = factor + 8 * bases[j], max(first, firsts[j])
            shared = _inner(row + 8 * start, other + 8 * start, j - start)
            doubles(row)[j] = (doubles(row)[j] - shared) * doubles(other)[j]
        diagonal = doubles(row)[i]
        pivot = diagonal - _inner(row + 8 * first, row + 8 * first, i - first)
        doubles(row)[i] = 1 / math.sqrt(pivot) if pivot > 1e-13 * diagonal else 0.0
        step[i] = (
            slopes[order[i]] - _inner(row + 8 * first, steps + 8 * first, i - first)
        ) * doubles(row)[i]
        if not (0 < diagonal < math.inf and pivot > -1e-3 * diagonal and abs(step[i]) < math.inf):
            k.status = k.status or IMPROPER
            return 0
    for i in range(n):
        step[i] += normal(k.generator)
    for i in range(n - 1, -1, -1):
        entries = doubles(factor + 8 * bases[i])
        solved = step[i] * entries[i]
        doubles(k.values)[integers(m.places)[order[i]]] += solved
        for j in range(firsts[i], i):
            step[j] -= solved * entries[j]
    return 0


# Where the two series for the Jacobi density meet.
_JOIN = 0.64


@routine
def _left_proposal(generator: int, z: float) -> float:
    """An inverse Gaussian variate with mean 1 / z and shape 1, given that it is below `_JOIN`."""
    while True:
        if z * _JOIN < 1:
            x = truncated_normal(generator, _JOIN**-0.5, math.inf) ** -2
            if 0.5 * z * z * x < exponential(generator):
                return x
        else:
            half = 0.5 * normal(generator) ** 2 / z
            ratio = 1 + half + math.sqrt(half * (2 + half))
            x = ratio / z if uniform(generator) * (1 + ratio) < 1 else 1 / (ratio * z)
            if x < _JOIN:
                return x


@routine
def polya_gamma(generator: int, count: int, tilt: float) -> float:
    """PG(count, tilt), as a sum of exact PG(1, tilt) variates (Polson, Scott and Windle 2013)."""
    z, total, right = 0.5 * abs(tilt), 0.0, 0.0
    if not z < math.inf:
        return math.nan
    rate = 0.125 * math.pi**2 + 0.5 * z * z
    if z < 25:
        growth, root = math.exp(z), math.sqrt(2 * _JOIN)
        left = (
            math.erfc((1 - _JOIN * z) / root) / growth + math.erfc((1 + _JOIN * z) / root) * growth
        )
        right = 0.5 * math.pi / rate * math.exp(-rate * _JOIN)
        right /= right + left
    while count > 0:
        if uniform(generator) < right:
            x = _JOIN + exponential(generator) / rate
        else:
            x = _left_proposal(generator, z)
        # The partial sums of the density over its first term bound it from below and above in turn.
        u, decay = uniform(generator), 2 / x if x < _JOIN else 0.5 * math.pi**2 * x
        accepted, bound, n = u < 0.994, 1.0, 0
        while not accepted and u <= bound:
            bound -= (2 * n + 3) * math.exp(-decay * (n + 1) * (n + 2))
            accepted, n = u <= bound, n + 2
            bound += (2 * n + 1) * math.exp(-decay * n * (n + 1))
        if accepted:
            total, count = total + x, count - 1
    return 0.25 * total


@EntryPoint
def draw_latent(address: int, move: int) -> int:
    """Into the workspace at `offset`. The function gives the predictors, successes and trials."""
    k, m = sweep_at(address), _latent_at(move)
    latent, p = doubles(k.workspace + 8 * m.offset), parameters(k, m, k.workspace + 8 * m.spare)
    for i in range(m.size):
        predictor, successes, trials = p[i], p[m.size + i], int(p[2 * m.size + i])
        if m.is_probit:
            latent[i] = trials * predictor
            for trial in range(trials):
                sign = 1.0 if trial < successes else -1.0
                latent[i] += sign * truncated_normal(k.generator, -sign * predictor, math.inf)
        else:
            latent[i] = polya_gamma(k.generator, trials, predictor)
    return 0
