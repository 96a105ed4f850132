"""Metropolis–Hastings moves around a fitted Student t, for densities that have no gradient.

The position is `centre` + `factor` × `white`, with any `bends` applied. Most moves are
Crank–Nicolson steps that leave the t invariant (Karamanis et al. 2022, arXiv 2207.05652): with a
good fit they are nearly independent draws, and with a poor one they shrink to a random walk. The
rest are random-walk steps of widely varying length, which don't depend on the fit's centre or tails.
"""

import math
from typing import Any

import numpy as np

from mixwell.kernels import bends
from mixwell.kernels.random import gamma, normal, uniform
from mixwell.kernels.state import State, evaluate, record_type
from mixwell.native import (
    EntryPoint,
    add_scaled,
    assign,
    copy,
    dot,
    doubles,
    padded,
    record_at,
    routine,
)

STATISTICS = {"lp": float, "acceptance_rate": float, "n_steps": int}
_RECORD = record_type(
    list(STATISTICS),
    integers="centre factor inverse white trial trial_white axis_steps history bends bend_count "
    "moves along_axes moves_made history_every history_count history_capacity "
    "iteration window_end windows",
    numbers="freedom reach stride_length log_jacobian",
)
_record_of = record_at(_RECORD)
_WALK_SHARE, _SQUEEZE_SHARE = 0.15, 0.2


def new_state(size: int) -> State:
    """Rows of `factor` are the directions that the elements of `white` stand for."""
    vectors = dict.fromkeys(["centre", "white", "trial", "trial_white", "axis_steps"], size)
    square = size * padded(size)
    state = State(_RECORD, size, factor=square, inverse=square, history=0, bends=0, **vectors)
    install(state, np.zeros(size), np.eye(size))
    state.axis_steps, state.freedom, state.moves, state.adapting = 1.0, 5.0, size, 1
    state.reach = state.stride_length = 2.0 / math.sqrt(size)
    return state


def installed(state: State) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the factor, such that the straight position is centre + white @ factor."""
    return state.centre.copy(), state.factor.reshape(state.size, -1)[:, : state.size].copy()


def whitened(state: State, points: np.ndarray) -> np.ndarray:
    inverse = state.inverse.reshape(state.size, -1)[:, : state.size]
    return (bends.straightened(points, state.bends) - state.centre) @ inverse


def install(state: State, centre: np.ndarray, factor: np.ndarray) -> None:
    state.centre, state.stale = centre, 1
    # Coordinates may differ in size by any number of orders of magnitude.
    scales = np.abs(factor).max(0)
    for rows, matrix in (
        (state.factor, factor),
        (state.inverse, np.linalg.inv(factor / scales) / scales[:, None]),
    ):
        rows.reshape(state.size, -1)[:, : state.size] = matrix


@routine
def _decide(k: Any, log_correction: float) -> float:
    """Bend `trial` and move to it, or not. Returns the probability that there was of moving."""
    log_jacobian = bends.apply(k.bends, k.bend_count, k.trial, False)
    logp = evaluate(k, k.trial, 0)
    log_ratio = logp - k.logp + log_jacobian - k.log_jacobian + log_correction
    probability = math.exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0
    if uniform(k.generator) < probability:
        k.logp, k.log_jacobian = logp, log_jacobian
        copy(k.position, k.trial, k.stride)
        copy(k.white, k.trial_white, k.stride)
    return probability


@routine
def _move_along_axis(k: Any) -> float:
    """For the start of warm-up, where each coordinate's scale has to be found quickly."""
    axis, steps = k.moves_made % k.size, doubles(k.axis_steps)
    copy(k.trial, k.position, k.stride)
    doubles(k.trial)[axis] += steps[axis] * normal(k.generator)
    probability = _decide(k, 0.0)
    steps[axis] *= math.exp(1.5 * (probability - 0.3))
    return probability


@routine
def _whiten_trial(k: Any) -> float:
    """Straighten `trial`, and set `trial_white` to match. Returns the bends' log Jacobian."""
    log_jacobian = bends.apply(k.bends, k.bend_count, k.trial, True)
    for i in range(k.size):
        doubles(k.trial_white)[i] = 0.0
    for i in range(k.size):
        away = doubles(k.trial)[i] - doubles(k.centre)[i]
        add_scaled(k.trial_white, k.trial_white, away, k.inverse + 8 * i * k.stride, k.stride)
    return log_jacobian


@routine
def _squeeze(k: Any) -> float:
    """A walk along a funnel, which reaches further into its neck than the fit does."""
    chosen, shift = int(uniform(k.generator) * k.bend_count), normal(k.generator)
    copy(k.trial, k.position, k.stride)
    log_jacobian = bends.squeeze(k.bends, k.bend_count, k.trial, chosen, shift)
    return _decide(k, log_jacobian + k.log_jacobian - _whiten_trial(k))


@routine
def _move(k: Any) -> float:
    if k.bend_count and uniform(k.generator) < _SQUEEZE_SHARE:
        return _squeeze(k)
    walks, jitter = uniform(k.generator) < _WALK_SHARE, normal(k.generator)
    exponent, spread = 0.5 * (k.freedom + k.size), k.freedom + dot(k.white, k.white, k.stride)
    fresh = k.reach * math.exp(0.5 * jitter)
    if walks:
        kept, noise = 1.0, k.stride_length * math.exp(1.2 * jitter)
    elif fresh > 1.5:
        # An independent draw, which unlike a full step forgets how far out the chain is.
        kept, noise = 0.0, math.sqrt(0.5 * k.freedom / gamma(k.generator, 0.5 * k.freedom))
    else:
        fresh = min(1.0, fresh)
        kept = math.sqrt(1.0 - fresh * fresh)
        noise = fresh * math.sqrt(0.5 * spread / gamma(k.generator, exponent))
    for i in range(k.size):
        doubles(k.trial_white)[i] = kept * doubles(k.white)[i] + noise * normal(k.generator)
    copy(k.trial, k.centre, k.stride)
    for i in range(k.size):
        along = doubles(k.trial_white)[i]
        add_scaled(k.trial, k.trial, along, k.factor + 8 * i * k.stride, k.stride)
    new_spread = k.freedom + dot(k.trial_white, k.trial_white, k.stride)
    probability = _decide(k, 0.0 if walks else exponent * math.log(new_spread / spread))
    if k.adapting:
        gain = max(0.01, min(1.0, 10.0 / (k.moves_made + 1)))
        if walks:
            k.stride_length *= math.exp(3 * gain * (probability - 0.3))
        else:
            k.reach = min(4.0, k.reach * math.exp(gain * (probability - 0.27)))
    return probability


@EntryPoint
def transition(address: int) -> int:
    """Make `moves` moves. While adapting, tune their lengths and record where they lead."""
    k = _record_of(address)
    if k.stale:
        k.logp, k.stale = evaluate(k, k.position, 0), 0
        copy(k.trial, k.position, k.stride)
        k.log_jacobian = _whiten_trial(k)
        copy(k.white, k.trial_white, k.stride)
    total = 0.0
    for _ in range(k.moves):
        total += _move_along_axis(k) if k.along_axes else _move(k)
        if k.status:
            return 0
        k.moves_made += k.adapting
        if k.history_count < k.history_capacity and k.moves_made % k.history_every == 0:
            row = k.history + 8 * k.history_count * (k.size + 1)
            doubles(assign(row, k.position, k.size))[0] = k.logp
            k.history_count += 1
    k.iteration += k.adapting
    k.lp, k.acceptance_rate, k.n_steps = k.logp, total / k.moves, k.moves
    return 0


@EntryPoint
def _evaluate_rows(address: int, rows: int, results: int, count: int) -> int:
    k = _record_of(address)
    for row in range(count):
        assign(k.trial, rows + 8 * row * k.size, k.size)
        doubles(results)[row] = evaluate(k, k.trial, 0)
    return 0


def log_densities(state: State, points: np.ndarray) -> np.ndarray:
    """The target at each row."""
    results = np.empty(len(points))
    _evaluate_rows(state.record, np.ascontiguousarray(points), results, len(points))
    return results
