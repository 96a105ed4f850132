"""Draws by inverting a distribution function, which is tabulated where it has no known inverse.

SciPy's UNU.RAN would do that, but it stops at the first place where the density is negligible. Of
0.3 N(-8, 1) + 0.7 N(8, 1) it draws from one mode alone, and says nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell.distributions import Distribution
from mixwell.distributions.base import one_of
from mixwell.errors import suggests_keywords
from mixwell.graph import as_node
from mixwell.model.plain import as_distribution, log_density_function
from mixwell.sampling.seeds import RandomSeed, seed_sequence
from mixwell.sampling.steps import check_count

Curve = Callable[[np.ndarray], np.ndarray]

# The error that a table allows itself in each cell, as a probability.
_TOLERANCE = 1e-10
_MOST_CELLS, _KNOTS = 2**22, 2**15
# Distances from a point of interest at which a density is first looked at.
_OFFSETS = np.geomspace(1e-15, 1e15, 2401)


@suggests_keywords
def inverse_transform(
    size: int | tuple[int, ...],
    *,
    ppf: Callable[[Any], Any] | None = None,
    cdf: Callable[[Any], Any] | None = None,
    density: Any = None,
    support: tuple[float | None, float | None] | None = None,
    random_seed: RandomSeed = None,
) -> np.ndarray:
    """Independent draws of one variable, each the quantile of a uniform draw.

    Give one of `ppf`, the quantile function; `cdf`, the distribution function; and `density`: a
    frozen SciPy distribution, a `pm.X.dist(...)`, or a function that gives the *log* density up
    to a constant. `support` is `(lower, upper)`, to which a `cdf` or a `density` is truncated.
    """
    given = one_of(ppf=ppf, cdf=cdf, density=density)
    shape = [
        check_count("size", n, 0) for n in (size if isinstance(size, tuple | list) else [size])
    ]
    lower, upper = _interval(support)
    rng = np.random.default_rng(seed_sequence(random_seed))
    levels = rng.random(shape).ravel()
    # The quantile of 0 may be infinite.
    np.maximum(levels, 2.0**-54, out=levels)
    if given == "ppf":
        draws = _curve(ppf, "ppf")(levels).copy() if levels.size else levels
        if (bad := ~((lower <= draws) & (draws <= upper))).any():
            raise ValueError(
                f"ppf({levels[bad][0]}) is {draws[bad][0]}, which is outside ({lower}, {upper})"
            )
    elif given == "cdf":
        draws = _interpolated(_inverse_of_cdf(_curve(cdf, "cdf"), lower, upper), levels)
    elif (distribution := as_distribution(density)) is None:
        draws = _interpolated(_inverse_of_density(_curve(density, "density"), lower, upper), levels)
    elif distribution.shape != ():
        raise ValueError(
            f"the density must be of one number, but its shape is {distribution.shape}"
        )
    elif support is None and hasattr(density, "ppf"):
        draws = density.ppf(levels).astype(int if distribution.is_discrete else float)
    else:
        draws = _invert_distribution(distribution, lower, upper, levels)
    return draws.reshape(shape)


def _interval(support: Any) -> tuple[float, float]:
    if support is None:
        return -np.inf, np.inf
    if np.shape(support) != (2,):
        raise ValueError(f"support must be a pair (lower, upper), got {support!r}")
    lower = -np.inf if support[0] is None else float(support[0])
    upper = np.inf if support[1] is None else float(support[1])
    if not lower < upper:
        raise ValueError(f"support must have its lower end below its upper end, got {support!r}")
    return lower, upper


def _curve(function: Any, role: str) -> Curve:
    if not callable(function):
        raise TypeError(f"{role} must be a function, got {function!r}")

    def guarded(x: Any) -> Any:
        # The `math` module raises where NumPy gives infinity, far out in a tail.
        try:
            return function(x)
        except OverflowError:
            if role != "density":
                raise
            return -np.inf

    guarded.__name__ = role
    return log_density_function(guarded, ())


def _refined(
    curve: Curve, edges: np.ndarray, too_coarse: Callable[..., np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Points and the curve there. Each cell has a middle, so there is an odd number of them.

    Cells are halved while `too_coarse(widths, left, middle, right)` holds and rounding allows.
    """
    x = np.insert(edges, range(1, len(edges)), edges[:-1] + np.diff(edges) / 2)
    y = curve(x)
    while len(x) < _MOST_CELLS:
        widths = np.diff(x[::2])
        coarse = too_coarse(widths, y[:-1:2], y[1::2], y[2::2])
        halves = np.flatnonzero((coarse & (widths > np.abs(np.spacing(x[1::2])))).repeat(2))
        if not halves.size:
            return x, y
        new = x[halves] + (x[halves + 1] - x[halves]) / 2
        x, y = np.insert(x, halves + 1, new), np.insert(y, halves + 1, curve(new))
    raise ValueError("the function is too rough to tabulate: is it random?")


def _interpolated(quantile: Curve, levels: np.ndarray) -> np.ndarray:
    """Many quantiles, with no search: from evenly spaced ones, wherever the line between them holds.

    They overwrite the levels.
    """
    if levels.size < 3 * _KNOTS:
        return quantile(levels)
    knots = quantile(np.linspace(0, 1, _KNOTS + 1).clip(1e-12, 1 - 1e-12))
    # At an irrational share of the way, no staircase passes for a line.
    share, rises = 0.5**0.5, np.diff(knots)
    misses = quantile((np.arange(_KNOTS) + share) / _KNOTS) - knots[:-1] - share * rises
    rises[np.abs(misses) > 1e-3 * rises] = rises[[0, -1]] = np.nan
    for part in np.array_split(levels, levels.size // _KNOTS):
        scaled = part * _KNOTS
        cell = scaled.astype(np.intp)
        bent = np.flatnonzero(np.isnan(rise := rises[cell]))
        part[:], part[bent] = knots[cell] + (scaled - cell) * rise, quantile(part[bent])
    return levels


def _inverse_of_cdf(cdf: Curve, lower: float, upper: float) -> Curve:
    def at(x: float) -> float:
        return cdf(np.array([x]))[0]

    def end(limit: float, side: int) -> float:
        """The limit itself, or a point beyond which next to nothing lies."""
        if np.isfinite(limit):
            return limit
        for reach in 2.0 ** np.arange(1000):
            x = np.clip(0.0, lower, upper) + side * reach
            if at(x) <= 1e-14 if side < 0 else at(x) >= 1 - 1e-14:
                return x
        raise ValueError(
            f"cdf must tend to {max(side, 0)}, but it is {at(x)} at {x:g}. "
            "If its formula holds only in an interval, give that as `support`"
        )

    low, high = end(lower, -1), end(upper, 1)
    if at(low) > 0:
        # Any mass at the lower end itself belongs to the support.
        low = np.nextafter(low, -np.inf)
    floor, ceiling = np.clip([at(low), at(high)], 0, 1)
    if not ceiling > floor or at(high) > 1 + 1e-6:
        raise ValueError(f"cdf must rise to at most 1, but goes from {at(low)} to {at(high)}")

    def too_coarse(_: Any, left: Any, middle: Any, right: Any) -> np.ndarray:
        bent = np.abs(left + right - 2 * middle) > 100 * _TOLERANCE * (ceiling - floor) + 1e-15
        return bent | (right - left > 1e-3 * (ceiling - floor))

    x, y = _refined(lambda x: cdf(x).clip(0, 1), np.linspace(low, high, 65), too_coarse)
    if (bad := ~(np.diff(y) >= -1e-9)).any():
        raise ValueError(f"cdf must never fall or be NaN, but does so near {x[1:][bad][0]:g}")
    y = np.maximum.accumulate(y)
    # A jump has been narrowed to two neighbouring numbers, of which the upper is the atom.
    width = np.diff(x, prepend=x[0])
    width[width <= 2 * np.abs(np.spacing(x))] = 0.0

    def quantile(levels: np.ndarray) -> np.ndarray:
        wanted = floor + levels * (ceiling - floor)
        right = np.searchsorted(y, wanted).clip(1, len(x) - 1)
        return x[right] - width[right] * (y[right] - wanted) / (y[right] - y[right - 1])

    return quantile


def _inverse_of_density(log_density: Curve, lower: float, upper: float) -> Curve:
    def curve(x: np.ndarray) -> np.ndarray:
        # A pole is left out: the cells next to it shrink until that loses nothing.
        return np.nan_to_num(log_density(x), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    ends = [end for end in (lower, upper) if np.isfinite(end)]
    edges = [centre + side * _OFFSETS for centre in {0.0, *ends} for side in (-1, 1)]
    edges += [np.linspace(lower, upper, 2001)] if len(ends) == 2 else []
    edges += [np.geomspace(1e-300, 1e-15, 286) * side for side in (-1, 1)]
    grid = np.unique(np.concatenate(edges))
    # The ends themselves are avoided, since a formula such as math.log(x) may fail there.
    grid = grid[(lower < grid) & (grid < upper)]

    def too_coarse(widths: Any, *logs: Any) -> np.ndarray:
        if (top := np.max(logs)) == -np.inf:
            raise ValueError("the density is zero wherever it was tried: give its `support`")
        left, middle, right = np.exp(logs - top)
        total = widths @ (left + 4 * middle + right) / 6
        bent = widths * np.abs(left + right - 2 * middle) > 100 * _TOLERANCE * total
        # A narrow mode may hide beside a point that is far below the top but above its neighbours.
        y = np.append(np.column_stack(logs[:2]), logs[2][-1])
        with np.errstate(invalid="ignore"):
            rise, fall = y[1:-1] - y[:-2], y[1:-1] - y[2:]
            excess = np.maximum(rise, fall)
            peaks = np.flatnonzero((np.minimum(rise, fall) >= 0) & (excess > 1) & (excess < np.inf))
        for neighbour in (peaks // 2, (peaks + 1) // 2):
            bent[neighbour[y[peaks + 1] + excess[peaks] > top - 50]] = True
        return bent

    x, logs = _refined(curve, grid, too_coarse)
    y = np.exp(logs - logs.max())
    masses = np.diff(x) * (y[:-1] + y[1:]) / 2
    unbounded = (x[1:] > 1e14) & (upper == np.inf) | (x[1:] < -1e14) & (lower == -np.inf)
    if masses[unbounded].sum() > 1e-5 * masses.sum():
        raise ValueError(
            "the density doesn't fall off in its tails. A function must give the *log* density, "
            "and one that holds only in an interval needs that as `support`"
        )
    cumulative = np.concatenate([[0.0], masses.cumsum()])

    def quantile(levels: np.ndarray) -> np.ndarray:
        wanted = levels * cumulative[-1]
        cell = (np.searchsorted(cumulative, wanted) - 1).clip(0, len(masses) - 1)
        # The density is a straight line across the cell, so its integral is a quadratic.
        share = ((wanted - cumulative[cell]) / masses[cell]).clip(1e-16, 1)
        left = y[cell] / (y[cell] + y[cell + 1])
        across = share / (left + np.sqrt(left**2 * (1 - share) + (1 - left) ** 2 * share))
        return x[cell] + across * (x[cell + 1] - x[cell])

    return quantile


def _invert_distribution(
    distribution: Distribution, lower: float, upper: float, levels: np.ndarray
) -> np.ndarray:
    own, curve = distribution.support, log_density_function(distribution, ())
    lower = lower if own.lower is None else max(lower, float(as_node(own.lower).eval()))
    upper = upper if own.upper is None else min(upper, float(as_node(own.upper).eval()))
    if lower > upper:
        raise ValueError("`support` lies outside the density's own support")
    if not distribution.is_discrete:
        return _interpolated(_inverse_of_density(curve, lower, upper), levels)
    # The table grows until it holds all of the distribution, of which the support is then kept.
    centre, reach = np.clip(0, np.ceil(lower), np.floor(upper)), 64
    while reach <= _MOST_CELLS:
        values = centre + np.arange(-reach, reach + 1)
        logs, inside = curve(values), (lower <= values) & (values <= upper)
        if np.exp(logs).sum() > 1 - 1e-9 or not (inside[0] or inside[-1]):
            if logs[inside].max(initial=-np.inf) == -np.inf:
                raise ValueError("the density has no mass within `support`")
            cumulative = np.exp(logs[inside] - logs[inside].max()).cumsum()
            return values[inside][np.searchsorted(cumulative, levels * cumulative[-1])].astype(int)
        reach *= 4
    raise ValueError(f"the density is spread over more than {_MOST_CELLS} values: give `support`")
