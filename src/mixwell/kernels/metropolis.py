"""Metropolis–Hastings: a tuned random walk, one that learns its covariance, or the user's proposal."""

import math
from typing import Any

from mixwell.kernels.random import bits, normal, uniform
from mixwell.kernels.state import evaluate, record_type
from mixwell.native import EntryPoint, call, copy, doubles, record_at, routine, words

STATISTICS = {"lp": float, "acceptance_rate": float}
RECORD = record_type(
    list(STATISTICS),
    integers="scale discrete proposal seed stock iteration window_end mean factor pilot learnt",
    numbers="stretch",
)
_record_of = record_at(RECORD)
# The middle of the band of acceptance rates, 25% to 40%, in which a random walk does well.
TARGET_ACCEPT = 0.33


@routine
def _refresh(k: Any) -> None:
    if k.stale:
        k.logp, k.stale = evaluate(k, k.position, 0), 0


@routine
def _decide(k: Any, proposed: int, log_correction: float) -> tuple[bool, float]:
    """Whether to accept the position at an address, and the probability of that."""
    logp = evaluate(k, proposed, 0)
    log_ratio = logp - k.logp + log_correction
    probability = math.exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0
    accepted = uniform(k.generator) < probability
    if accepted:
        k.logp = logp
    return accepted, probability


@routine
def _walk_each(k: Any) -> None:
    """Move each coordinate in turn by a normal step; a discrete one by a whole step other than 0.

    While adapting, each scale is tuned towards `TARGET_ACCEPT`.
    """
    x, scale, discrete = doubles(k.position), doubles(k.scale), doubles(k.discrete)
    gain, rate = min(2.0, 20.0 / (k.iteration + 1)), 0.0
    for i in range(k.size):
        old, step = x[i], scale[i] * normal(k.generator)
        if discrete[i]:
            # A long step now and then crosses values that are impossible.
            reach = 10.0 if uniform(k.generator) < 0.1 else 1.0
            step = math.copysign(math.floor(reach * abs(step)) + 1.0, step)
        x[i] += step
        accepted, probability = _decide(k, k.position, 0.0)
        if k.status:
            return
        if not accepted:
            x[i] = old
        rate += probability
        if k.adapting:
            # A floor keeps whole steps of more than 1 possible.
            scale[i] = max(
                scale[i] * math.exp(gain * (probability - TARGET_ACCEPT)), 0.5 * discrete[i]
            )
    k.lp, k.acceptance_rate = k.logp, rate / k.size


@EntryPoint
def random_walk(address: int) -> int:
    k = _record_of(address)
    _refresh(k)
    k.iteration += k.adapting
    _walk_each(k)
    return 0


@routine
def _learn(k: Any, probability: float) -> None:
    """Mix the position into the mean and the covariance, whose Cholesky factor lies by columns.

    Weights grow with the square of the count, so the way in from the start is forgotten.
    """
    n, x, mean, away = k.size, doubles(k.position), doubles(k.mean), doubles(k.proposal)
    k.learnt += 1
    gain = 3.0 / (k.learnt + 30.0 * n * n + 30.0)
    k.stretch *= math.exp((probability - 0.27 - 0.1 / n) / (k.learnt + 10.0) ** 0.6)
    for i in range(n):
        away[i] = math.sqrt(gain) * (x[i] - mean[i])
        mean[i] += gain * (x[i] - mean[i])
    kept = math.sqrt(1 - gain)
    for j in range(n):
        column = doubles(k.factor + 8 * j * n)
        length = math.hypot(column[j], away[j])
        cosine, sine = column[j] / length, away[j] / length
        for i in range(j, n):
            entry = column[i]
            column[i] = kept * (cosine * entry + sine * away[i])
            away[i] = cosine * away[i] - sine * entry


@EntryPoint
def adaptive_walk(address: int) -> int:
    """As many joint normal steps as there are coordinates (Haario, Saksman and Tamminen 2001).

    The first `pilot` transitions move one coordinate at a time, to find scales of any size.
    """
    k = _record_of(address)
    _refresh(k)
    k.iteration += k.adapting
    n, x, proposal, rate = k.size, doubles(k.position), doubles(k.proposal), 0.0
    if k.adapting and k.iteration <= k.pilot:
        _walk_each(k)
        for i in range(n):
            doubles(k.mean)[i], doubles(k.factor)[i * n + i] = x[i], doubles(k.scale)[i] / 3.5
        return 0
    for _ in range(n):
        copy(k.proposal, k.position, k.stride)
        for j in range(n):
            step, column = k.stretch * normal(k.generator), doubles(k.factor + 8 * j * n)
            for i in range(j, n):
                proposal[i] += step * column[i]
        accepted, probability = _decide(k, k.proposal, 0.0)
        if k.status:
            return 0
        if accepted:
            copy(k.position, k.proposal, k.stride)
        if k.adapting:
            _learn(k, probability)
        rate += probability
    k.lp, k.acceptance_rate = k.logp, rate / n
    return 0


@EntryPoint
def hastings(address: int) -> int:
    """One move by `callback`, which fills `proposal` with a position and then its Hastings term.

    The callback takes its randomness from the four words of `seed`.
    """
    k = _record_of(address)
    _refresh(k)
    for i in range(4):
        words(k.seed)[i] = bits(k.generator)
    k.status = k.status or call(k.callback, (address,))
    accepted, k.acceptance_rate = _decide(k, k.proposal, doubles(k.proposal)[k.stride])
    if accepted:
        copy(k.position, k.proposal, k.stride)
    k.lp = k.logp
    return 0
