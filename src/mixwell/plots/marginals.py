"""Plots of one variable at a time."""

from typing import Any

import numpy as np

from mixwell.errors import suggests_keywords
from mixwell.model import Names
from mixwell.plots.common import (
    Coords,
    Size,
    as_text,
    divergences_of,
    draw_distribution,
    first_few,
    first_scalars,
    grid,
    percent,
    scalar_count,
    short,
)
from mixwell.results import series
from mixwell.results.diagnostics import hdi
from mixwell.results.trace import posterior_of, scalars_of, variables_of

_CHAIN_STYLES = ("-", "--", ":", "-.")
_MOST_ROWS, _MOST_LINES, _MOST_STROKES = 12, 20, 1000
_BINS = 40


def _path(numbers: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A long chain as the extremes of short stretches, which is all that its pixels would show."""
    if len(draws) <= 2 * _MOST_STROKES:
        return numbers, draws
    starts = np.arange(_MOST_STROKES) * len(draws) // _MOST_STROKES
    ends = [extreme.reduceat(draws, starts) for extreme in (np.fmin, np.fmax)]
    return numbers[starts].repeat(2), np.stack(ends, 1).ravel()


@suggests_keywords
def plot_trace(
    trace: Any,
    var_names: Names = None,
    *,
    group: str | None = None,
    coords: Coords = None,
    compact: bool = True,
    combined: bool = False,
    figsize: Size = None,
) -> np.ndarray:
    """For each variable, its distribution in each chain and its path. Returns the axes.

    Ticks under a path mark divergent draws. Without `compact`, each element has a row of its own.
    With `combined`, the chains share one distribution.
    """
    posterior = posterior_of(trace, var_names, coords, group)
    if compact:
        names = [name for name, x in variables_of(posterior).items() if x.size]
        parts = {name: posterior[[name]] for name in first_few(names, "variables", _MOST_ROWS)}
        rows = [(name, scalars_of(x, _MOST_LINES), scalar_count(x)) for name, x in parts.items()]
    else:
        rows = [(scalar[0], [scalar], 1) for scalar in first_scalars(posterior, _MOST_ROWS)]
    size = figsize or (11, 0.4 + 1.9 * len(rows))
    axes = grid(2 * len(rows), size, columns=2).reshape(-1, 2)
    numbers, diverged = posterior["draw"].values, divergences_of(trace, group, posterior)
    for (left, right), (name, scalars, count) in zip(axes, rows, strict=True):
        several = len(scalars) > 1
        for column, (label, chains) in enumerate(scalars):
            for chain, draws in enumerate(chains):
                colour = f"C{(column if several else chain) % 10}"
                right.plot(*_path(numbers, draws), color=colour, linewidth=0.5, alpha=0.6)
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
        if (ticks := numbers[diverged.any(0)]).size:
            right.plot(
                ticks, np.full(len(ticks), 0.04), "k|", transform=right.get_xaxis_transform()
            )
        shown = f" (first {_MOST_LINES} of {count})" if count > _MOST_LINES else ""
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
    group: str | None = None,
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
    shown = first_scalars(posterior_of(trace, var_names, coords, group))
    axes = grid(len(shown), figsize, ax)
    for panel, (label, chains) in zip(axes, shown, strict=True):
        draws = chains.ravel()
        finite = draws[np.isfinite(draws)]
        if kind == "hist" and draws.dtype.kind == "f" and len(np.unique(finite)) > _BINS:
            panel.hist(finite, _BINS, density=True, alpha=0.7)
            panel.set_yticks([])
        else:
            draw_distribution(panel, draws)
        low, high = hdi(draws, hdi_prob)
        # Enough digits to tell the ends apart, however far from zero they are.
        size = max(abs(low), abs(high)) / (high - low) if 0 < high - low < np.inf else 1
        digits = round_to or 3 + max(0, int(np.log10(size)))
        panel.plot([low, high], [0, 0], color="k", linewidth=4, solid_capstyle="butt")
        panel.set_title(short(label))
        mean, start, end = (f"{x:.{digits}g}" for x in (draws.mean(), low, high))
        caption = f"mean {mean}, {percent(hdi_prob)} HDI [{start}, {end}]"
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
    group: str | None = None,
    coords: Coords = None,
    figsize: Size = None,
    ax: Any = None,
) -> np.ndarray:
    """For each scalar, each chain's autocorrelation, or with `combined` their mean. Returns the axes.

    Independent draws would stay inside the grey band at 95% of the lags.
    """
    shown = first_scalars(posterior_of(trace, var_names, coords, group))
    axes = grid(len(shown), figsize, ax)
    for panel, (label, chains) in zip(axes, shown, strict=True):
        lines = series.autocorrelation(chains)[:, : max_lag + 1]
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
