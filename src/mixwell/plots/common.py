"""What the plots share."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from mixwell.results.trace import SAMPLE_DIMS, posterior_of

# More panels than this can't be read on one figure.
MOST_PANELS = 24

Coords = Mapping[str, Any] | None
Size = tuple[float, float] | None


def as_text(label: object) -> str:
    """Keeps matplotlib from reading a user's dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def first_few(items: Sequence[Any], what: str, most: int = MOST_PANELS) -> Sequence[Any]:
    if len(items) > most:
        warnings.warn(
            f"Showing the first {most} of {len(items)} {what}: choose with `var_names` or `coords`.",
            stacklevel=4,
        )
    return items[:most]


def short(label: str, most: int = 36) -> str:
    """A label that leaves room for the plot. Its end stays, since that is where an index is."""
    return as_text(
        label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"
    )


def divergences_of(trace: Any, coords: Coords) -> np.ndarray | None:
    """Which draws diverged, shaped (chain, draw), if the trace says."""
    statistics = getattr(trace, "children", {}).get("sample_stats", {})
    if "diverging" not in statistics:
        return None
    chosen = {dim: labels for dim, labels in (coords or {}).items() if dim in SAMPLE_DIMS}
    return posterior_of(statistics, "diverging", chosen)["diverging"].values.astype(bool)


def grid(count: int, figsize: Size, given: Any = None) -> np.ndarray:
    """That many axes, on a new figure unless they are given. The last is pyplot's current axes."""
    if not count:
        raise ValueError("there is nothing to plot: the variables have no elements")
    if given is not None:
        if np.size(given) < count:
            raise ValueError(f"`ax` has {np.size(given)} axes, but the plot needs {count}")
        return np.ravel(given)[:count]
    columns = min(count, 3 if count <= 9 else 4)
    rows = -(-count // columns)
    figure = plt.figure(figsize=figsize or (4 * columns, 2.8 * rows), layout="constrained")
    return np.array([figure.add_subplot(rows, columns, i + 1) for i in range(count)])


def density(draws: np.ndarray, points: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """A binned kernel estimate, reflected at the ends so that it stays right at a boundary."""
    low, first, third, high = np.quantile(draws, [0, 0.25, 0.75, 1])
    if (spread := third - first) > 0:
        # A few draws far out in a heavy tail would otherwise leave the bulk in one bin.
        low, high = max(low, first - 12 * spread), min(high, third + 12 * spread)
    counts, edges = np.histogram(draws, points, (low, high))
    width = edges[1] - edges[0]
    bandwidth = 0.9 * min(draws.std(), spread / 1.34 or np.inf) * draws.size**-0.2
    kernel = np.exp(-0.5 * (np.arange(1 - points, points) / max(bandwidth / width, 0.5)) ** 2)
    smooth = np.convolve(np.pad(counts, points - 1, "symmetric"), kernel / kernel.sum(), "valid")
    return edges[:-1] + width / 2, smooth / (draws.size * width)


def draw_distribution(axes: Any, draws: np.ndarray, **style: Any) -> None:
    """A density, or the share of each value where the draws are whole numbers."""
    draws = draws[np.isfinite(draws)]
    if not draws.size:
        return
    values, counts = np.unique(draws, return_counts=True)
    if len(values) == 1 or (draws.dtype.kind != "f" and len(values) <= 100):
        axes.plot(
            values, counts / draws.size, marker="o", markersize=3, drawstyle="steps-mid", **style
        )
        axes.locator_params(axis="x", integer=True)
    else:
        axes.plot(*density(draws.astype(float)), **style)
    axes.set_yticks([])
