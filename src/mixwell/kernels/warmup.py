"""The schedule of a Hamiltonian kernel's warm-up.

The chain first climbs towards the posterior, and fits a diagonal metric at every draw. Windows of
growing length follow, each ending in new coordinates and a new metric. Without a set length, they
go on until the chain mixes well. A last window tunes the step.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mixwell.kernels import dynamics, metric, nuts, shortcut
from mixwell.kernels.climb import climb
from mixwell.kernels.metric import Metric
from mixwell.kernels.state import State
from mixwell.native import padded

STARTING, APPROACHING, FITTING, FINISHING = range(4)
_FIRST_WINDOW, _LAST_WINDOW, _LONGEST = 30, 40, 1000
# What a warm-up without a set length usually takes, for the progress display.
TYPICAL_LENGTH = 200
# Trees are kept shallow until there is a metric: more draws teach more than longer ones.
_EARLY_DEPTHS = 5, 7
# The effective draws that the last window of fitting must hold.
_ENOUGH_DRAWS = 15
# A step is divided if its energy error exceeds the tolerance, at most this many times.
_TOLERANCE, _HALVINGS = 1.5, 10

# Below this many instructions, plain trajectories cost less than compiling, and give better draws.
_DEAR_GRADIENT = 25_000
# From this many dimensions on, they overshoot to half a turn, which is poor for the tails.
_MANY = 20
# From this many on, they take 15 steps and more.
_VERY_MANY = 500
# The misfit, for each dimension, of a normal that is close.
_CLOSE_FIT = 0.006

# Given the state, a window's draws and their gradients, it changes the coordinates of all three.
Recentre = Callable[[State, np.ndarray, np.ndarray], None]


def new_state(size: int, max_depth: int, target_accept: float) -> State:
    stride = padded(size)
    state = State(
        dynamics.RECORD,
        size,
        **dict.fromkeys(["centre", "scale", "gradient", "buffer"], size),
        **dict.fromkeys(["directions", "weights", "mixing", "history"], 0),
        points=dynamics.POINTS * dynamics.point_size(stride),
        stack=nuts.stack_size(stride, max_depth),
        moments=4 * stride,
    )
    state.scale, state.step, state.adapting = 1.0, size**-0.25, 1
    state.max_depth = state.depth_limit = max_depth
    state.target_accept, state.tolerance = target_accept, _TOLERANCE
    return state


def _open_window(state: State, stage: int, length: int) -> None:
    state.stage, state.window_end = stage, state.iteration + length
    # History is capped so that a very large model's warm-up needs less memory than its trace.
    capacity = min(length, max(100, 20_000_000 // state.size)) if stage != FINISHING else 0
    state.history_count, state.history_capacity = 0, capacity
    state.allocate("history", capacity * (2 * state.size + 1))
    state.refined_steps = state.unresolved_steps = state.gradients_in_window = 0


def _start(state: State) -> None:
    # The density grows without bound down the neck of a funnel, but only by about one unit for
    # each dimension and step. Gains far above that are safe to take.
    found = climb(state, worthwhile=20.0 * state.size + 30, patience=10, iterations=2000)
    scale = np.sqrt(found.variance)
    state.scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)
    state.needs_step_search = state.fits_scale = 1
    state.depth_limit = _EARLY_DEPTHS[0]


def _least_independent_share(series: np.ndarray) -> float:
    """ESS per draw of the slowest column, as if each were autoregressive."""
    centred = series - series.mean(0)
    lagged = np.einsum("ij,ij->j", centred[1:], centred[:-1])
    worst = (lagged / np.einsum("ij,ij->j", centred, centred)).max()
    return (1 - worst) / (1 + worst) if np.isfinite(worst) else 0.0


@dataclass
class _Findings:
    """What a window has shown."""

    enough: bool = False
    nearly_normal: bool = False
    independent_share: float = 0.0
    misfit: float = np.inf


def _refit(state: State, work: float, recentre: Recentre | None) -> _Findings:
    size, old, approaching = state.size, Metric.of(state), state.stage == APPROACHING
    whole = state.history.reshape(-1, 2 * size + 1)[: state.history_count]
    history = whole[len(whole) // 3 :] if approaching else whole
    if len(history) < 10:
        return _Findings()
    steps_per_draw = state.gradients_in_window / len(whole)
    draws, gradients = history[:, :size], history[:, size:-1]
    if old.stretch.size:
        gradients[:] = old.mixed(gradients * old.scale, -1) / old.scale
    if recentre:
        recentre(state, draws, gradients)
    new = metric.fit(draws, gradients, work, old)
    new.install(state)
    state.needs_step_search, state.step_age = 1, 0

    share = _least_independent_share(np.column_stack([draws, history[:, -1]]))
    # Long trajectories may be for want of a full matrix, which a longer window could give.
    wants_more = steps_per_draw > 50 and len(history) < metric.draws_for_matrix(size) < _LONGEST / 2
    mixed = state.iteration > 3 * _FIRST_WINDOW and len(history) * share >= _ENOUGH_DRAWS
    explored = share > 0.05 if len(history) >= metric.draws_for_matrix(size) else mixed
    if nearly_normal := new.centre_if_normal is not None and explored:
        state.centre = new.centre_if_normal
    return _Findings(nearly_normal or (mixed and not wants_more), nearly_normal, share, new.misfit)


def _rotate_if_it_pays(state: State, work: float, misfit: float) -> None:
    """Rotating saves gradients, but a skewed tail that the normal misses is then explored slowly."""
    close = misfit < _CLOSE_FIT * state.size
    saves_much = work > 4 * _DEAR_GRADIENT or state.size >= _VERY_MANY
    if saves_much or (close and (work > _DEAR_GRADIENT or state.size >= _MANY)):
        state.rotates, state.step, state.depth_limit = 1, dynamics.LONGEST_ROTATION, 1
        state.needs_step_search = 0


def steer(
    state: State, tune: int | None, work: float, recentre: Recentre | None, may_rotate: bool
) -> None:
    """Begin the next window of warm-up, or end it. Call when `iteration` reaches `window_end`.

    `work` is the cost of a gradient, in instructions.
    """
    # Dividing steps doesn't help at a wall, where the density drops to zero.
    at_a_wall = state.unresolved_steps > 2 + state.refined_steps / 2
    state.max_halvings = 0 if state.stage == STARTING else 2 if at_a_wall else _HALVINGS
    if state.stage == FINISHING or tune == 0:
        state.needs_step_search |= tune == 0
        state.adapting = 0
        state.allocate("history", 0)
        return
    if state.stage == STARTING:
        _start(state)
        is_tall = work > max(_DEAR_GRADIENT, 1000 * state.size) and state.size <= 300
        if is_tall and may_rotate and tune is None and not recentre:
            with np.errstate(all="ignore"):
                fitted = shortcut.fit_normal(state, work)
            if fitted:
                state.fits_scale, state.max_halvings, state.depth_limit = (
                    0,
                    _HALVINGS,
                    state.max_depth,
                )
                _rotate_if_it_pays(state, work, fitted.misfit)
                _open_window(state, FINISHING, _LAST_WINDOW)
                return
        first = _FIRST_WINDOW if tune is None else min(tune // 3, max(_FIRST_WINDOW, tune // 12))
        _open_window(state, APPROACHING, first)
        return

    with np.errstate(all="ignore"):
        found = _refit(state, work, recentre)
    if state.stage == APPROACHING:
        for_matrix = metric.draws_for_matrix(state.size)
        length = max(_FIRST_WINDOW, for_matrix if for_matrix <= 3 * _FIRST_WINDOW else 0)
        state.fits_scale, state.depth_limit = 0, _EARLY_DEPTHS[1]
    else:
        length, state.depth_limit = 2 * state.history_capacity, state.max_depth
    if tune is None:
        # The step must suit the whole posterior, which a slow chain takes longer to visit.
        last = max(
            _LAST_WINDOW, 0 if found.nearly_normal else int(20 / max(found.independent_share, 0.1))
        )
        left = 0 if found.enough else _LONGEST - state.iteration
    else:
        last = min(tune - state.iteration, max(_LAST_WINDOW, tune // 6))
        left = tune - last - state.iteration
    if left >= 15:
        _open_window(state, FITTING, left if left < 2 * length else length)
        return
    # A slow chain that keeps meeting stiff places has probably not met the stiffest yet.
    if state.refined_steps > 0.03 * state.history_count and found.independent_share < 0.2:
        state.target_accept = max(state.target_accept, 0.9)
    state.depth_limit = state.max_depth
    if found.nearly_normal and may_rotate:
        _rotate_if_it_pays(state, work, found.misfit)
    _open_window(state, FINISHING, last if tune is None else tune - state.iteration)
