"""The warm-up of the gradient-free kernel, which fits a Student t to the target.

Moves along the axes find each coordinate's scale. Newton's method, on differences taken at those
scales, then finds the mode and the correlations if the target is roughly quadratic. Windows of
growing length correct that fit from the draws, until it has settled. Where moves stay slow, they
also look for bends.
"""

import math

import numpy as np

from mixwell.kernels import bends
from mixwell.kernels.gradient_free import install, installed, log_densities, whitened
from mixwell.kernels.state import State
from mixwell.results import series

_SWEEPS, _MOST_AXIS_WINDOWS = 12, 25
# A round of Newton's method takes size² points.
_NEWTON_SIZE, _NEWTON_ROUNDS = 150, 30
_TRANSITIONS, _MOST_WINDOWS, _MOST_RECORDS = 20, 10, 4000


def _quadratic(
    state: State, centre: np.ndarray, factor: np.ndarray, logp: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Slope and curvature in whitened coordinates, over one standard deviation if there is room."""
    first, second = np.triu_indices(state.size, 1)
    for step in (1.0, 0.1, 0.01):
        up, down = (log_densities(state, centre + sign * step * factor) - logp for sign in (1, -1))
        if not np.isfinite(up + down).all():
            continue
        pairs = step * (factor[first] + factor[second])
        both = sum(log_densities(state, centre + sign * pairs) - logp for sign in (1, -1))
        if np.isfinite(both).all():
            bend = np.diag(-(up + down))
            bend[first, second] = bend[second, first] = -0.5 * (
                both + bend[first, first] + bend[second, second]
            )
            return (up - down) / (2 * step), bend / step**2
    return None


def _newton(state: State) -> None:
    """Install the quadratic fit if two rounds agree on it, and bring the chain in from far away."""
    _, factor = installed(state)
    here, idle = state.position.copy(), 0
    logp = log_densities(state, here[None])[0]
    for _ in range(_NEWTON_ROUNDS):
        if idle == 7 or (found := _quadratic(state, here, factor, logp)) is None:
            return
        curvatures, axes = np.linalg.eigh(found[1])
        agrees = curvatures.min() > 0.25 and curvatures.max() < 4
        whitening = axes / np.sqrt(np.abs(curvatures).clip(1e-6))
        factor = whitening.T @ factor
        trials = here + 0.5 ** np.arange(12)[:, None] * (found[0] @ whitening @ factor)
        heights = log_densities(state, trials)
        best = int(heights.argmax())
        gain = heights[best] - logp
        if gain > 0:
            here, logp = trials[best], heights[best]
        # A typical point lies about size / 2 below the mode. Smaller gains may lead down a funnel,
        # so the chain itself doesn't follow them.
        if gain > state.size + 8:
            state.position = here
        elif agrees and gain < 1:
            install(state, here, factor)
            state.reach, state.freedom = 2.0, 10.0 + state.size
            return
        else:
            idle += 1


def _share(signal: float, noise: float) -> float:
    """How much of a measured change to believe, after James and Stein."""
    return max(0.0, 1.0 - 1.2 * noise / signal) if signal > 0 else 0.0


def _bend(state: State, points: np.ndarray, effective: np.ndarray) -> None:
    """Take better bends if there are any. The coordinates that they change are fitted afresh."""
    old = state.bends.reshape(-1, bends.WIDTH)
    if (new := bends.improved(old, points, effective)) is None:
        return
    changed = np.isin(np.arange(state.size), [*old[:, 0], *new[:, 0]])
    state.allocate("bends", new.size)[:], state.bend_count = new.ravel(), len(new)
    straight, (centre, factor) = bends.straightened(points, new), installed(state)
    fresh = np.diag(straight.std(0))
    fresh[np.ix_(~changed, ~changed)] = np.linalg.qr(factor[:, ~changed], "r")
    install(state, np.where(changed, straight.mean(0), centre), fresh)


def _refit(state: State) -> tuple[float, bool]:
    """Move the fit towards the window. Gives its moves per independent draw, and if that's final."""
    size, count = state.size, state.history_count
    history = state.history.reshape(-1, size + 1)[:count]
    white = whitened(state, history[:, :size])
    spreads = np.abs(white - white.mean(0))
    ess = series.mixing(np.column_stack([white, history[:, size], spreads])[None]).ess
    # A constant has no ESS. That is bad news of a coordinate, but not of a uniform density.
    ess[:size] = np.nan_to_num(ess[:size], nan=1.0)
    least, typical = np.nanmin(ess), np.median(ess[:size])
    moves_per_draw = count * state.history_every / least
    if 1 < size <= _NEWTON_SIZE and (state.bend_count or moves_per_draw > 10 + size):
        _bend(state, history[:, :size], ess[:size])
        white = whitened(state, history[:, :size])
    centre, factor = installed(state)
    mean = white.mean(0)
    centred = white - mean
    early, late = (half.T @ half / len(half) for half in np.array_split(centred, 2))
    covariance = (early + late) / 2
    if np.isfinite(np.square(covariance).sum()):
        # The size and the shape are judged apart, since the size is known far better.
        overall = max(np.trace(covariance) / size, 1e-12)
        change, noise = covariance / overall - np.eye(size), (early - late) / (2 * overall)
        weight = _share(np.square(change).sum(), np.square(noise).sum())
        shape = np.eye(size) + min(weight, typical / (typical + size / 2)) * change
        root = np.linalg.cholesky(shape).T
        shift = mean * _share(float(mean @ mean), overall * size / typical)
        radii = np.log(np.square((white - shift) @ np.linalg.inv(root)).sum(1) + 1e-300)
        state.freedom, scale = _tails(radii, size)
        scale = max(scale, 0.03)
        install(state, centre + shift @ factor, scale * root @ factor)
        state.stride_length /= scale
        stretch = np.linalg.svd(scale * root, compute_uv=False)
        settled = bool(stretch.min() > 0.6 and stretch.max() < 1.5 and shift @ shift < 1)
    else:
        settled = False
    return moves_per_draw, settled and least > (
        600 if state.bend_count else 60
    ) and typical > 8 * size


def _tails(log_radii: np.ndarray, size: int) -> tuple[float, float]:
    """Degrees of freedom and scale of a t whose log squared radius has that variance and mean."""
    from scipy.special import digamma, polygamma

    excess = log_radii.var() - polygamma(1, size / 2)
    # Tails that are too light make the chain stick, whereas too heavy ones cost little.
    freedom = float(np.clip(1.5 / max(excess, 1e-9), 2.0, 8.0 + 2 * size))
    expected = digamma(size / 2) - digamma(freedom / 2) + math.log(freedom)
    return freedom, math.exp(0.5 * (log_radii.mean() - expected))


def _open_window(state: State, transitions: int, moves: int, recorded: bool) -> None:
    state.window_end = state.iteration + transitions
    state.moves, state.moves_made = -(-moves // transitions), 0
    state.history_every = -(-moves // max(_MOST_RECORDS, 20 * state.size))
    state.history_count, state.history_capacity = 0, recorded * moves // state.history_every
    state.allocate("history", state.history_capacity * (state.size + 1))
    state.windows += 1


def _scales_found(state: State) -> bool:
    """After a window along the axes, install their scales, and say whether those have settled."""
    scales = state.axis_steps / 4
    change = np.abs(np.log(scales / np.diag(installed(state)[1])))
    install(state, state.position, np.diag(scales))
    return bool(change.max() < 2.5) or state.windows >= _MOST_AXIS_WINDOWS


def steer(state: State, tune: int | None) -> None:
    """Begin the next window of warm-up, or end it. Call when `iteration` reaches `window_end`."""
    size, left = state.size, math.inf if tune is None else tune - state.iteration
    moves_per_draw, finished = 4.0 * size, left <= 0
    with np.errstate(all="ignore"):
        if not finished and (not state.windows or (state.along_axes and not _scales_found(state))):
            state.along_axes = 1
            _open_window(state, 1, _SWEEPS * size, recorded=False)
            return
        if state.along_axes:
            _scales_found(state)
            if size <= _NEWTON_SIZE:
                _newton(state)
            state.along_axes = state.windows = 0
            state.stale = 1
        elif state.history_count:
            moves_per_draw, settled = _refit(state)
            finished = finished or settled or state.windows >= _MOST_WINDOWS
    if finished:
        state.moves = min(math.ceil(0.7 * moves_per_draw), 60 + 20 * size)
        state.adapting = state.history_count = state.history_capacity = 0
        state.allocate("history", 0)
    else:
        transitions = _TRANSITIONS if tune is None else min(left, max(1, tune // _MOST_WINDOWS))
        moves = int((100 + 15 * size) * 1.7**state.windows)
        _open_window(state, int(transitions), moves, recorded=True)
