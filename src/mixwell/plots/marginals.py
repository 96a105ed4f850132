"""Plots of one variable at a time."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from mixwell.errors import suggests_keywords
from mixwell.plots.common import (
    Coords,
    Size,
    as_text,
    divergences_of,
    draw_distribution,
    first_few,
    grid,
    short,
)
from mixwell.results import autocorr, hdi
from mixwell.results.diagnostics import Names
from mixwell.results.trace import posterior_of, scalars_of

_CHAIN_STYLES = ("-", "--", ":", "-.")
_MOST_LINES = 20


@suggests_keywords
def plot_trace(
    trace: Any,
    var_names: Names = None,
    *,
    coords: Coords = None,
    compact: bool = True,
    combined: bool = False,
    figsize: Size = None,
) -> np.ndarray:
    """For each variable, its distribution in each chain and its path. Returns the axes.

    Ticks under a path mark divergent draws. Without `compact`, each element has a row of its own.
    With `combined`, the chains share one distribution.
    """
    posterior = posterior_of(trace, var_names, coords)
    if compact:
        rows = [(str(x.name), scalars_of(x.to_dataset())) for x in posterior.values() if x.size]
    else:
        rows = [(scalar[0], [scalar]) for scalar in scalars_of(posterior)]
    variables = first_few(rows, "variables", 12)
    _, axes = plt.subplots(
        len(variables),
        2,
        figsize=figsize or (11, 0.4 + 1.9 * len(variables)),
        squeeze=False,
        layout="constrained",
    )
    numbers, diverged = posterior["draw"].values, divergences_of(trace, coords)
    for (left, right), (name, scalars) in zip(axes, variables, strict=True):
        several = len(scalars) > 1
        for column, (label, chains) in enumerate(scalars[:_MOST_LINES]):
            for chain, draws in enumerate(chains):
                colour = f"C{(column if several else chain) % 10}"
                right.plot(numbers, draws, color=colour, linewidth=0.5, alpha=0.6)
                if chain == 0 or not combined:
                    draw_distribution(
                        left,
                        chains.ravel() if combined else draws,
                        color=colour,
                        linestyle=_CHAIN_STYLES[chain % 4] if several else "-",
                        linewidth=1,
                        label=short(label) if chain == 0 else None,
                    )
        if 1 < len(scalars) <= 6:
            left.legend(fontsize="x-small", frameon=False)
        if diverged is not None and (ticks := numbers[diverged.any(0)]).size:
            right.plot(
                ticks, np.full(len(ticks), 0.04), "k|", transform=right.get_xaxis_transform()
            )
        shown = f" (first {_MOST_LINES} of {len(scalars)})" if len(scalars) > _MOST_LINES else ""
        for panel in (left, right):
            panel.set_title(as_text(name) + shown)
    axes[-1, 1].set_xlabel("draw")
    return axes


@suggests_keywords
def plot_posterior(
    trace: Any,
    var_names: Names = None,
    *,
    hdi_prob: float = 0.95,
    ref_val: float | None = None,
    kind: str = "kde",
    round_to: int | None = None,
    coords: Coords = None,
    figsize: Size = None,
    ax: Any = None,
) -> np.ndarray:
    """For each scalar, its distribution with its mean and highest density interval. Returns the axes.

    With `ref_val`, it also shows the probability on each side of that value. `kind` is "kde" or
    "hist", and `round_to` the number of significant digits.
    """
    if kind not in ("kde", "hist"):
        raise ValueError(f"kind must be 'kde' or 'hist', got {kind!r}")
    shown = first_few(scalars_of(posterior_of(trace, var_names, coords)), "scalars")
    axes = grid(len(shown), figsize, ax)
    for panel, (label, chains) in zip(axes, shown, strict=True):
        draws = chains.ravel()
        if kind == "hist" and draws.dtype.kind == "f":
            panel.hist(draws[np.isfinite(draws)], 40, density=True, alpha=0.7)
            panel.set_yticks([])
        else:
            draw_distribution(panel, draws)
        low, high = hdi(draws, hdi_prob)
        # Enough digits to tell the ends apart, however far from zero they are.
        size = max(abs(low), abs(high)) / (high - low) if high > low else 1
        digits = round_to or 3 + max(0, int(np.log10(size)))
        panel.plot([low, high], [0, 0], color="k", linewidth=4, solid_capstyle="butt")
        panel.set_title(short(label))
        caption = f"mean {draws.mean():.{digits}g}, {hdi_prob:.0%} HDI [{low:.{digits}g}, {high:.{digits}g}]"
        if ref_val is not None:
            panel.axvline(ref_val, color="C1")
            caption += (
                f"\n{(draws < ref_val).mean():.1%} < {ref_val:g} < {(draws > ref_val).mean():.1%}"
            )
        panel.set_xlabel(caption)
        panel.spines[["left", "top", "right"]].set_visible(False)
    return axes


@suggests_keywords
def plot_autocorr(
    trace: Any,
    var_names: Names = None,
    *,
    max_lag: int = 100,
    combined: bool = False,
    coords: Coords = None,
    figsize: Size = None,
    ax: Any = None,
) -> np.ndarray:
    """For each scalar, each chain's autocorrelation, or with `combined` their mean. Returns the axes.

    Independent draws would stay inside the grey band at 95% of the lags.
    """
    shown = first_few(scalars_of(posterior_of(trace, var_names, coords)), "scalars")
    axes = grid(len(shown), figsize, ax)
    for panel, (label, chains) in zip(axes, shown, strict=True):
        lines = autocorr(chains)[:, : max_lag + 1]
        band = 1.96 / np.sqrt(chains.size if combined else chains.shape[1])
        panel.axhspan(-band, band, color="0.88", linewidth=0)
        for chain, line in enumerate([lines.mean(0)] if combined else lines):
            panel.plot(line, linewidth=1, marker=".", markersize=2, label=f"chain {chain}")
        lowest = np.nan_to_num(lines).min()
        panel.set(title=short(label), xlabel="lag", ylim=(min(-0.25, lowest - 0.05), 1.05))
        if panel.get_subplotspec() is None or panel.get_subplotspec().is_first_col():
            panel.set_ylabel("autocorrelation")
    if 1 < len(axes[0].lines) <= 8:
        axes[0].legend(fontsize="x-small", frameon=False)
    return axes
