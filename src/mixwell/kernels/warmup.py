"""The schedule of a Hamiltonian kernel's warm-up.

The chain first climbs towards the posterior, and fits a diagonal metric at every draw. Windows of
growing length follow, each ending in new coordinates and a new metric. Without a set length, they
go on until the chain mixes well. A last window tunes the step.
"""

import os
from collections.abc import Callable

import numpy as np

from mixwell.kernels import dynamics, metric, nuts
from mixwell.kernels.climb import climb
from mixwell.kernels.metric import Metric
from mixwell.kernels.state import State
from mixwell.native import padded

STARTING, APPROACHING, FITTING, FINISHING = range(4)
FIRST_WINDOW, LAST_WINDOW, LONGEST = 30, 50, 1000
# What a warm-up without a set length usually takes, for the progress display.
TYPICAL_LENGTH = 200

# Given the state, a window's draws and their gradients, it says whether it changed coordinates.
Recentre = Callable[[State, np.ndarray, np.ndarray], bool]


def P(k: str, d: float) -> int:  # noqa: N802
    return type(d)(os.environ.get(k, d))  # type: ignore


def new_state(size: int, max_depth: int, target_accept: float) -> State:
    stride = padded(size)
    state = State(
        dynamics.RECORD,
        size,
        **dict.fromkeys(["scale", "gradient", "buffer"], size),
        **dict.fromkeys(["directions", "weights", "mixing", "history"], 0),
        points=dynamics.POINTS * dynamics.point_size(stride),
        stack=nuts.stack_size(stride, max_depth),
        moments=4 * stride,
    )
    state.scale, state.step, state.adapting = 1.0, size**-0.25, 1
    state.max_depth = state.depth_limit = max_depth
    state.target_accept, state.tolerance = P("ACC", target_accept), P("TOL", 3.0)
    state.penalty = P("PEN", 0.5)
    return state


def _open_window(state: State, stage: int, length: int) -> None:
    state.stage, state.window_end = stage, state.iteration + length
    # History is capped so that a very large model's warm-up needs less memory than its trace.
    capacity = min(length, max(100, 20_000_000 // state.size)) if stage != FINISHING else 0
    state.history_count, state.history_capacity = 0, capacity
    state.allocate("history", capacity * (2 * state.size + 1))
    state.divergences = state.refined_steps = state.unresolved_steps = 0


def _start(state: State) -> None:
    # The density grows without bound down the neck of a funnel, but only by about one unit for
    # each dimension and step. Gains far above that are safe to take.
    found = climb(state, worthwhile=20.0 * state.size + 30, patience=10, iterations=2000)
    scale = np.sqrt(found.variance)
    state.scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)
    state.needs_step_search = state.fits_scale = 1
    state.depth_limit = P("D0", 5)


def _least_independent_share(series: np.ndarray) -> float:
    """ESS per draw of the slowest column, as if each were autoregressive."""
    centred = series - series.mean(0)
    lagged = np.einsum("ij,ij->j", centred[1:], centred[:-1])
    worst = (lagged / np.einsum("ij,ij->j", centred, centred)).max()
    return (1 - worst) / (1 + worst) if np.isfinite(worst) else 0.0


def _refit(state: State, work: float, recentre: Recentre | None) -> bool:
    """Fit coordinates and a metric to the window, and say whether warm-up has done enough."""
    size, old = state.size, Metric.of(state)
    history = state.history.reshape(-1, 2 * size + 1)[: state.history_count]
    if state.stage == APPROACHING:
        history = history[len(history) // 3 :]
    if len(history) < 10:
        return False
    draws, gradients = history[:, :size], history[:, size:-1]
    if old.stretch.size:
        gradients[:] = old.mixed(gradients * old.scale, -1) / old.scale
    moved = bool(recentre and recentre(state, draws, gradients))
    metric.fit(draws, gradients, work, old).install(state)
    state.needs_step_search, state.step_age = 1, 0
    if os.environ.get("V"):
        print(
            state.iteration,
            moved,
            state.rank,
            state.step,
            state.gradient_count,
            _least_independent_share(draws),
            state.refined_steps,
            state.divergences,
        )
    share = min(_least_independent_share(draws), _least_independent_share(history[:, -1:]))
    state.share = share
    return len(history) * share >= P("ESS", 10.0)


def steer(state: State, tune: int | None, work: float, recentre: Recentre | None) -> None:
    """Begin the next window of warm-up, or end it. Call when `iteration` reaches `window_end`."""
    if state.stage == FINISHING or tune == 0:
        state.needs_step_search |= tune == 0
        state.adapting = 0
        state.allocate("history", 0)
        state.depth_limit = P("CAP", state.depth_limit)
        return
    if state.stage == STARTING:
        _start(state)
        first = P("W0", FIRST_WINDOW)
        _open_window(
            state, APPROACHING, first if tune is None else min(tune // 3, max(first, tune // 12))
        )
        return
    with np.errstate(all="ignore"):
        enough = _refit(state, work, recentre)
    early = state.stage == APPROACHING
    length = P("W1", FIRST_WINDOW) if early else 2 * state.history_capacity
    state.fits_scale, state.max_halvings = 0, P("HALV", 6)
    state.depth_limit = P("D1", 7) if early else state.max_depth
    if tune is None:
        last = int(np.clip(P("WLE", 20.0) / max(state.share, 0.01), P("WL", 40), 200))
        left = 0 if enough and state.iteration >= P("MINW", 100) else LONGEST - state.iteration
    else:
        last = min(tune - state.iteration, max(LAST_WINDOW, tune // 8))
        left = tune - last - state.iteration
    if left >= 15:
        _open_window(state, FITTING, left if left < 2 * length else length)
    else:
        state.depth_limit = state.max_depth
        _open_window(state, FINISHING, last if tune is None else tune - state.iteration)
