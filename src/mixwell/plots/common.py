"""What the plots share."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

from mixwell.results.trace import SAMPLE_DIMS, groups_of, posterior_of, scalars_of, variables_of

# More panels than this can't be read on one figure.
MOST_PANELS = 24
# Fitting the margins to the labels takes longer than drawing, so more panels than this get fixed ones.
_MOST_FITTED = 6

Coords = Mapping[str, Any] | None
Size = tuple[float, float] | None


def as_text(label: object) -> str:
    """Keeps matplotlib from reading a user's dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def _say_if_cut(count: int, most: int, what: str) -> None:
    if count > most:
        warnings.warn(
            f"Showing {most} of {count} {what}: choose with `var_names` or `coords`.",
            stacklevel=5,
        )


def first_few(items: Sequence[Any], what: str, most: int = MOST_PANELS) -> Sequence[Any]:
    _say_if_cut(len(items), most, what)
    return items[:most]


def scalar_count(posterior: xr.Dataset) -> int:
    return sum(math.prod(variable.shape[2:]) for variable in variables_of(posterior).values())


def first_scalars(posterior: xr.Dataset, most: int = MOST_PANELS) -> list[tuple[str, np.ndarray]]:
    """Labels and draws. If some must go, each variable gets a share, so a long one hides no other."""
    _say_if_cut(scalar_count(posterior), most, "scalars")
    sizes = {name: math.prod(x.shape[2:]) for name, x in variables_of(posterior).items()}
    turns = sorted((turn, i) for i, n in enumerate(sizes.values()) for turn in range(min(n, most)))
    shares = Counter(i for _, i in turns[:most])
    return [
        scalar
        for i, name in enumerate(sizes)
        if shares[i]
        for scalar in scalars_of(posterior[[name]], shares[i])
    ]


def short(label: str, most: int = 36) -> str:
    """A label that leaves room for the plot. Its end stays, since that is where an index is."""
    return as_text(
        label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"
    )


def percent(probability: float) -> str:
    return f"{100 * probability:g}%"


def divergences_of(trace: Any, group: str | None, posterior: xr.Dataset) -> np.ndarray:
    """Which draws of the trace's `posterior` diverged, shaped (chain, draw), as far as it says."""
    statistics = groups_of(trace).get("sample_stats", xr.Dataset())
    labels = {dim: posterior[dim].values for dim in SAMPLE_DIMS}
    if "diverging" not in statistics or group not in (None, "posterior"):
        return np.zeros([len(values) for values in labels.values()], bool)
    diverging = posterior_of(statistics, "diverging")["diverging"]
    return diverging.reindex(labels, fill_value=False).values.astype(bool)


def grid(count: int, figsize: Size, given: Any = None, columns: int | None = None) -> np.ndarray:
    """That many axes, on a new figure unless they are given. The last is pyplot's current axes."""
    if not count:
        raise ValueError("there is nothing to plot: the variables have no elements")
    if given is not None:
        if np.size(given) < count:
            raise ValueError(f"`ax` has {np.size(given)} axes, but the plot needs {count}")
        return np.ravel(given)[:count]
    columns = columns or (2 if count == 4 else min(count, 3 if count <= 9 else 4))
    rows = -(-count // columns)
    size = figsize or (4 * columns, 2.8 * rows)
    if count <= _MOST_FITTED:
        figure = plt.figure(figsize=size, layout="constrained")
    else:
        across, down = (0.2 / columns, 1 - 0.04 / columns), (0.25 / rows, 1 - 0.18 / rows)
        figure = plt.figure(figsize=size)
        figure.subplots_adjust(across[0], down[0], across[1], down[1], wspace=0.2, hspace=0.6)
    return np.array([figure.add_subplot(rows, columns, i + 1) for i in range(count)])


def density(draws: np.ndarray, points: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """A binned kernel estimate, reflected at the ends so that it stays right at a boundary."""
    low, first, third, high = np.quantile(draws, [0, 0.25, 0.75, 1])
    if (spread := third - first) > 0:
        # A few draws far out in a heavy tail would otherwise leave the bulk in one bin.
        low, high = max(low, first - 12 * spread), min(high, third + 12 * spread)
    # Draws that differ by rounding alone still need bins that can be told apart.
    high = max(high, low + 4 * points * np.spacing(abs(low) or 1.0))
    counts, edges = np.histogram(draws, points, (low, high))
    width = edges[1] - edges[0]
    bandwidth = 0.9 * min(draws.std(), spread / 1.34 or np.inf) * draws.size**-0.2
    kernel = np.exp(-0.5 * (np.arange(1 - points, points) / max(bandwidth / width, 0.5)) ** 2)
    smooth = np.convolve(np.pad(counts, points - 1, "symmetric"), kernel / kernel.sum(), "valid")
    return edges[:-1] + width / 2, smooth / (draws.size * width)


def draw_distribution(axes: Any, draws: np.ndarray, **style: Any) -> None:
    """A density, or the share of each value where the draws are whole numbers."""
    draws = draws[np.isfinite(draws)].astype(float)
    if not draws.size:
        return
    if np.ptp(draws) <= 1e-14 * abs(draws[0]):
        draws[:] = draws[0]
    if np.ptp(draws) == 0 or (np.ptp(draws) <= 100 and (draws == draws.round()).all()):
        values, counts = np.unique(draws, return_counts=True)
        axes.plot(
            values, counts / draws.size, marker="o", markersize=3, drawstyle="steps-mid", **style
        )
        axes.locator_params(axis="x", integer=True)
    else:
        axes.plot(*density(draws), **style)
    axes.set_yticks([])
