"""Plots that set variables beside each other."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

from mixwell.errors import suggests_keywords
from mixwell.model import Names, names_of
from mixwell.plots.common import (
    Coords,
    Size,
    as_text,
    divergences_of,
    draw_distribution,
    first_scalars,
    percent,
    short,
)
from mixwell.results.columns import Columns, as_columns
from mixwell.results.trace import posterior_of

_MOST_PAIRED, _MOST_POINTS = 8, 4000
# Beyond this many rows a forest goes on in a further column, and beyond the second it is cut.
_ROWS_IN_COLUMN, _MOST_ROWS = 80, 400


@suggests_keywords
def plot_pair(
    trace: Any,
    var_names: Names = None,
    *,
    kind: str = "scatter",
    marginals: bool = True,
    divergences: bool = True,
    group: str | None = None,
    coords: Coords = None,
    figsize: Size = None,
) -> np.ndarray:
    """Each scalar against each other one, with divergent draws in red. Returns the square of axes.

    `kind` is "scatter" or "hexbin". With `marginals`, the diagonal has each one's distribution.
    """
    if kind not in ("scatter", "hexbin"):
        raise ValueError(f"kind must be 'scatter' or 'hexbin', got {kind!r}")
    posterior = posterior_of(trace, var_names, coords, group)
    shown = first_scalars(posterior, _MOST_PAIRED)
    if len(shown) < 2:
        raise ValueError("plot_pair needs at least two scalars")
    skipped = 0 if marginals else 1
    side = len(shown) - skipped
    figure = plt.figure(figsize=figsize or (2 + 1.5 * side,) * 2, layout="constrained")
    axes = np.full((side, side), None)
    diverged = divergences_of(trace, group, posterior) & divergences
    stride = -(-shown[0][1].size // _MOST_POINTS)
    for row, column in np.transpose(np.tril_indices(side)).tolist():
        (x_label, x), (y_label, y) = shown[column], shown[row + skipped]
        above = axes[column, column]
        panel = axes[row, column] = figure.add_subplot(
            side, side, row * side + column + 1, sharex=above
        )
        if marginals and row == column:
            draw_distribution(panel, x.ravel())
        else:
            if kind == "hexbin":
                panel.hexbin(
                    x.ravel(), y.ravel(), gridsize=25, mincnt=1, cmap="Blues", linewidths=0
                )
            else:
                panel.plot(x.ravel()[::stride], y.ravel()[::stride], ".", markersize=2, alpha=0.25)
            if diverged.any():
                panel.plot(
                    x[diverged], y[diverged], ".", color="C3", markersize=4, label="divergent"
                )
                if not figure.legends:
                    figure.legend(loc="upper right", frameon=False)
        panel.set(xlabel=short(x_label, 20), ylabel=short(y_label, 20))
        panel.tick_params(labelsize="small")
        panel.label_outer()
    return axes


def _draw_intervals(
    panel: Any, lines: Sequence[tuple[float, np.ndarray]], hdi_prob: float, colour: str
) -> None:
    """Each set of draws at its height."""
    heights, sets = [y for y, _ in lines], np.stack([draws.ravel() for _, draws in lines], 1)
    low, high, first, median, third = Columns.in_blocks(
        as_columns(sets[None]), lambda c: [*c.hdi(hdi_prob), *map(c.quantile, (0.25, 0.5, 0.75))]
    )
    panel.hlines(heights, low, high, colour, linewidth=1)
    panel.hlines(heights, first, third, colour, linewidth=3)
    panel.plot(median, heights, "o", markersize=3.5, markerfacecolor="white", color=colour)


def _forest_rows(
    groups: Sequence[xr.Dataset], var_names: Names, coords: Coords
) -> dict[str, dict[int, np.ndarray]]:
    """For each label, its draws in each trace that has it."""
    names = names_of(var_names)
    rows: dict[str, dict[int, np.ndarray]] = {}
    for number, group in enumerate(groups):
        # A name that only other traces have is no mistake.
        own = [name for name in names if name in group or not any(name in g for g in groups)]
        if own or not names:
            for label, chains in first_scalars(posterior_of(group, own, coords), _MOST_ROWS):
                rows.setdefault(label, {})[number] = chains
    return rows


@suggests_keywords
def plot_forest(
    trace: Any,
    var_names: Names = None,
    *,
    hdi_prob: float = 0.95,
    combined: bool = True,
    model_names: Sequence[str] | None = None,
    ess: bool = False,
    r_hat: bool = False,
    group: str | None = None,
    coords: Coords = None,
    figsize: Size = None,
    ax: Any = None,
) -> np.ndarray:
    """A row for each scalar: its median, middle half and highest density interval. Returns the axes.

    `trace` may be a list of traces, under `model_names`. Without `combined`, each chain has its
    own line. `ess` and `r_hat` print those diagnostics beside the rows.
    """
    traces = list(trace) if isinstance(trace, list | tuple) else [trace]
    titles = model_names or [f"model {number}" for number in range(len(traces))]
    if len(titles) != len(traces):
        raise ValueError(f"there are {len(traces)} traces, but {len(titles)} model_names")
    groups = [posterior_of(x, title=group) for x in traces]
    rows = list(_forest_rows(groups, var_names, coords).items())
    if not rows:
        raise ValueError("there is nothing to plot: the variables have no elements")
    columns = 1 if ax is not None else -(-len(rows) // _ROWS_IN_COLUMN)
    height = -(-len(rows) // columns)
    lines = sum(1 if combined else len(chains) for chains in rows[0][1].values())
    size = (
        3.5 + (3.2 + ess + r_hat) * columns,
        1.2 + height * (0.09 + 0.06 * lines + 0.1 * (height < 30)),
    )
    if ax is None:
        ax = plt.subplots(1, columns, figsize=figsize or size, sharex=True, layout="constrained")[1]
    axes = np.ravel(ax)[:columns]
    for number, panel in enumerate(axes):
        part = rows[number * height : (number + 1) * height]
        by_model = defaultdict(list)
        for y, (_, models) in enumerate(part):
            sets = [(m, c) for m, x in models.items() for c in ([x] if combined else x)]
            offsets = np.linspace(-0.45, 0.45, len(sets) + 2)[1:-1]
            for offset, (m, draws) in zip(offsets, sets, strict=True):
                by_model[m].append((y + offset, draws))
        for m, placed in by_model.items():
            _draw_intervals(panel, placed, hdi_prob, f"C{m % 10}")
        panel.set_yticks(range(len(part)), [short(label) for label, _ in part], fontsize="small")
        panel.set(
            ylim=(height - 0.4, -0.6), xlabel=f"median, middle 50% and {percent(hdi_prob)} HDI"
        )
        panel.grid(axis="x", color="0.9")
        if ess or r_hat:
            notes = [_diagnostics(list(models.values()), ess, r_hat) for _, models in part]
            panel.secondary_yaxis("right").set_yticks(range(len(part)), notes, fontsize="small")
    if len(traces) > 1:
        keys = [plt.Line2D([], [], color=f"C{m % 10}") for m in range(len(traces))]
        axes[0].legend(
            keys,
            map(as_text, titles),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=4,
            frameon=False,
        )
    return axes


def _diagnostics(models: Sequence[np.ndarray], ess: bool, r_hat: bool) -> str:
    """The worst among the models."""
    sizes, rhats = np.concatenate(
        [Columns.in_blocks(as_columns(x), lambda c: [c.ess_bulk, c.rhat_rank]) for x in models], 1
    )
    return ", ".join([f"ESS {sizes.min():.0f}"] * ess + [f"R-hat {rhats.max():.2f}"] * r_hat)
