"""Metropolis–Hastings: a tuned random walk, or the user's own proposal."""

import math
from typing import Any

from mixwell.kernels.random import bits, normal, uniform
from mixwell.kernels.state import evaluate, record_type
from mixwell.native import EntryPoint, call, copy, doubles, record_at, routine, words

STATISTICS = {"lp": float, "acceptance_rate": float}
RECORD = record_type(list(STATISTICS), integers="scale discrete proposal seed iteration window_end")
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


@EntryPoint
def random_walk(address: int) -> int:
    """Move each coordinate in turn by a normal step; a discrete one by a whole step other than 0.

    While adapting, each scale is tuned towards `TARGET_ACCEPT`.
    """
    k = _record_of(address)
    _refresh(k)
    x, scale, discrete = doubles(k.position), doubles(k.scale), doubles(k.discrete)
    k.iteration += k.adapting
    gain, rate = min(2.0, 20.0 / (k.iteration + 1)), 0.0
    for i in range(k.size):
        old, step = x[i], scale[i] * normal(k.generator)
        x[i] += math.copysign(math.floor(abs(step)) + 1.0, step) if discrete[i] else step
        accepted, probability = _decide(k, k.position, 0.0)
        if k.status:
            return 0
        if not accepted:
            x[i] = old
        rate += probability
        if k.adapting:
            # A floor keeps steps of 2 possible, which a support with gaps needs.
            scale[i] = max(
                scale[i] * math.exp(gain * (probability - TARGET_ACCEPT)), 0.5 * discrete[i]
            )
    k.lp, k.acceptance_rate = k.logp, rate / k.size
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
