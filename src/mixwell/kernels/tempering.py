"""Moves particles along a path of tempered densities: one at a time, or a ladder of them at once.

A particle is a row of doubles: its coordinates, continuous ones first, then the reference's log
density, the remainder, and a tally that is its log weight or, on a ladder, where it is heading.

A sweep applies the ordinary kernels, and then leaps. A leap is a Crank–Nicolson step that leaves
a mixture of Student t densities invariant (Grumitt et al., arXiv 2407.07781, for one component),
and may land in another component than it left. So it needs no gradient, and crosses between modes.
"""

import math
from typing import Any

import numpy as np

from mixwell.kernels import dynamics
from mixwell.kernels.random import categorical, gamma, normal, uniform
from mixwell.kernels.state import common_at, evaluate, record_type, run
from mixwell.native import (
    LANES,
    EntryPoint,
    assign,
    call,
    dot,
    doubles,
    integers,
    load,
    record_at,
    routine,
    splat,
    store,
)

REFERENCE, REMAINDER, TALLY = -3, -2, -1
RECORD = record_type(
    integers="""
        hamiltonian discrete beta_at sweeps leaps_in_sweep stays continuous span dense components
        weights heights means colouring whitening views buffer proposal
    """,
    numbers="freedom step leaps leap_acceptance paths path_acceptance gradients diverging",
)
_record_of = record_at(RECORD)

LADDER = np.dtype(
    [
        (name, np.int64)
        for name in (
            "walkers",  # the address of each rung's record
            "rungs",
            "particles",
            "betas",
            "rejections",
            "recorder",  # the `entry` of a function (row, values, anything, generator)
            "row_size",
            "round_trips",
            "scans",
        )
    ]
)
_ladder_at = record_at(LADDER)
_RISING, _FALLING = 1.0, 2.0


@routine
def _apply(k: Any, matrices: int, component: int, vector: int, result: int) -> None:
    """A vector times a component's matrix, which is stored as its diagonal unless it is dense."""
    span = k.span
    for i in range(0, span, LANES):
        if k.dense:
            first, sums = component * k.continuous * span + i, splat(0.0)
            for j in range(k.continuous):
                sums += splat(doubles(vector)[j]) * load(matrices, first + j * span)
            store(result, i, sums)
        else:
            store(result, i, load(vector, i) * load(matrices, component * span + i))


@routine
def _look(k: Any, x: int, view: int) -> float:
    """The mixture's log density. A view gets each component's share of it, then x as each sees it."""
    shares, largest = doubles(view), -math.inf
    for c in range(k.components):
        for i in range(k.continuous):
            doubles(k.buffer)[i] = doubles(x)[i] - doubles(k.means)[c * k.continuous + i]
        z = view + 8 * (k.components + c * k.span)
        _apply(k, k.whitening, c, k.buffer, z)
        tail = 0.5 * (k.freedom + k.continuous) * math.log(1 + dot(z, z, k.span) / k.freedom)
        shares[c] = doubles(k.heights)[c] - tail
        largest = max(largest, shares[c])
    if k.components == 1:
        shares[0] = 1.0
        return largest
    whole = 0.0
    for c in range(k.components):
        shares[c] = math.exp(shares[c] - largest)
        whole += shares[c]
    for c in range(k.components):
        shares[c] /= whole
    return largest + math.log(whole)


@routine
def _measure(k: Any, position: int) -> tuple[float, float]:
    """The reference and the remainder, which is -inf wherever either is unusable."""
    evaluate(k, position, 0)
    reference, remainder = doubles(k.density)[1], doubles(k.density)[2]
    if k.status or not abs(reference) < math.inf:
        return 0.0, -math.inf
    return reference, remainder if remainder < math.inf else -math.inf


@routine
def _leap(k: Any, particle: int, beta: float, count: int) -> None:
    """Every other leap stays with its component, and those are what the step is tuned by."""
    parts, generator = doubles(particle + 8 * k.size), k.generator
    here, there = k.views, k.views + 8 * k.components * (1 + k.span)
    log_mixture = _look(k, particle, here)
    assign(k.proposal, particle, k.size)
    for number in range(count):
        source = landing = 0
        if k.components > 1:
            source = landing = categorical(generator, here, k.components, 1.0)
            if number & 1 and not k.stays:
                landing = categorical(generator, k.weights, k.components, 1.0)
        z = here + 8 * (k.components + source * k.span)
        step = min(1.0, k.step * (0.3 + 1.4 * uniform(generator)))
        precision = gamma(generator, 0.5 * (k.freedom + k.continuous))
        noise = step * math.sqrt(0.5 * (k.freedom + dot(z, z, k.span)) / precision)
        kept = math.sqrt(1 - step * step)
        for i in range(k.continuous):
            doubles(k.buffer)[i] = kept * doubles(z)[i] + noise * normal(generator)
        _apply(k, k.colouring, landing, k.buffer, there + 8 * k.components)
        for i in range(k.continuous):
            centre = doubles(k.means)[landing * k.continuous + i]
            doubles(k.proposal)[i] = centre + doubles(there)[k.components + i]
        reference, remainder = _measure(k, k.proposal)
        proposed = _look(k, k.proposal, there)
        log_ratio = reference - parts[0] + beta * (remainder - parts[1]) + log_mixture - proposed
        accepted = log_ratio >= 0 or uniform(generator) < math.exp(log_ratio)
        if source == landing:
            k.leaps += 1
            k.leap_acceptance += accepted
        if accepted:
            assign(particle, k.proposal, k.continuous)
            parts[0], parts[1], log_mixture, here, there = (
                reference,
                remainder,
                proposed,
                there,
                here,
            )


@routine
def _lend(k: Any, address: int) -> None:
    """Let an ordinary kernel move the point in `values`."""
    other = common_at(address)
    run(other, other.enter, other.position, 0)
    other.stale = 1
    call(other.transition, (address,))
    k.status = k.status or other.status
    if not k.status:
        run(other, other.leave, other.position, 0)


@routine
def _explore(k: Any, particle: int, beta: float) -> None:
    """Make the walker's sweeps. They leave the density at `beta` invariant."""
    parts = doubles(particle + 8 * k.size)
    if parts[1] == -math.inf:
        return
    doubles(k.values)[k.beta_at] = beta
    lends = k.hamiltonian != 0 or k.discrete != 0
    for _ in range(k.sweeps if lends else 1):
        if lends:
            assign(k.values, particle, k.size)
            if k.discrete:
                _lend(k, k.discrete)
            if k.hamiltonian:
                _lend(k, k.hamiltonian)
                k.paths += 1
                k.path_acceptance += dynamics.record_of(k.hamiltonian).acceptance_rate
                k.gradients += dynamics.record_of(k.hamiltonian).n_steps
                k.diverging = dynamics.record_of(k.hamiltonian).diverging
            assign(particle, k.values, k.size)
            parts[0], parts[1] = _measure(k, k.values)
        if k.continuous:
            _leap(k, particle, beta, k.leaps_in_sweep * (1 if lends else k.sweeps))


@EntryPoint
def anneal(address: int, particles: int, count: int, betas: int, steps: int) -> int:
    """Take each particle from betas[0] to betas[steps], weighing it and then moving it at each.

    With no steps, it only fills in each particle's reference and remainder.
    """
    k, beta = _record_of(address), doubles(betas)
    for number in range(count):
        particle = particles + 8 * number * (k.size + 3)
        parts = doubles(particle + 8 * k.size)
        if not steps:
            assign(k.proposal, particle, k.size)
            parts[0], parts[1] = _measure(k, k.proposal)
        for i in range(steps):
            if beta[i + 1] > beta[i]:
                parts[2] += (beta[i + 1] - beta[i]) * parts[1]
            _explore(k, particle, beta[i + 1])
        if k.status:
            break
    return 0


@EntryPoint
def scan(address: int, count: int, fresh: int, rows: int, statistics: int) -> int:
    """Scans of non-reversible parallel tempering (Syed et al. 2022).

    The rung at β = 0 takes the next of the `fresh` draws, the others make their sweeps, and then
    the even or, in turn, the odd neighbours try to swap. Unless `rows` is 0, each scan stores
    a draw, and as statistics its log density, whether NUTS diverged, and every rung's remainder.
    """
    ladder = _ladder_at(address)
    walkers, beta, rungs = integers(ladder.walkers), doubles(ladder.betas), ladder.rungs
    top, x = _record_of(walkers[rungs - 1]), doubles(ladder.particles)
    width = top.size + 3
    for number in range(count):
        assign(ladder.particles, fresh + 8 * number * width, width - 1)
        for rung in range(1, rungs):
            k = _record_of(walkers[rung])
            _explore(k, ladder.particles + 8 * rung * width, beta[rung])
            if k.status:
                return number
        if rows:
            assign(top.values, ladder.particles + 8 * (rungs - 1) * width, top.size)
            top.status = run(
                top, ladder.recorder, rows + 8 * number * ladder.row_size, top.generator
            )
            if top.status:
                return number
            stored = doubles(statistics + 8 * number * (2 + rungs))
            stored[0] = x[rungs * width + REFERENCE] + x[rungs * width + REMAINDER]
            stored[1] = top.diverging
            for rung in range(rungs):
                stored[2 + rung] = x[(rung + 1) * width + REMAINDER]
        for rung in range(rungs - 1):
            gain = x[(rung + 1) * width + REMAINDER] - x[(rung + 2) * width + REMAINDER]
            chance = math.exp(min((beta[rung + 1] - beta[rung]) * gain, 0.0))
            doubles(ladder.rejections)[rung] += 1 - chance
            if (rung + ladder.scans) & 1 and uniform(top.generator) < chance:
                for i in range(rung * width, (rung + 1) * width):
                    x[i], x[i + width] = x[i + width], x[i]
        ladder.round_trips += x[width + TALLY] == _FALLING
        x[width + TALLY] = _RISING
        if x[rungs * width + TALLY] == _RISING:
            x[rungs * width + TALLY] = _FALLING
        ladder.scans += 1
    return count
