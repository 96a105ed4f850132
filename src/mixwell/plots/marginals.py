"""Plots of one variable at a time."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from mixwell.plots.common import as_text, draw_distribution, first_few, grid
from mixwell.results import hdi
from mixwell.results.diagnostics import Names
from mixwell.results.trace import posterior_of, scalar_labels

_CHAIN_STYLES = ("-", "--", ":", "-.")
_MOST_LINES = 20


def plot_trace(
    trace: Any, var_names: Names = None, *, figsize: tuple[float, float] | None = None
) -> np.ndarray:
    """For each variable, its distribution in each chain and its path. Returns the axes.

    Ticks under a path mark divergent draws.
    """
    variables = first_few(list(posterior_of(trace, var_names).values()), "variables", 12)
    _, axes = plt.subplots(
        len(variables),
        2,
        figsize=figsize or (11, 0.4 + 1.9 * len(variables)),
        squeeze=False,
        layout="constrained",
    )
    statistics = getattr(trace, "children", {}).get("sample_stats", {})
    diverged: Any = (
        np.nonzero(statistics["diverging"].values)[1] if "diverging" in statistics else []
    )
    for (left, right), variable in zip(axes, variables, strict=True):
        labels = scalar_labels(variable)
        columns = variable.values.reshape(*variable.shape[:2], len(labels))
        for column, label in enumerate(labels[:_MOST_LINES]):
            for chain, draws in enumerate(columns[:, :, column]):
                colour = f"C{(chain if len(labels) == 1 else column) % 10}"
                style = _CHAIN_STYLES[chain % 4] if len(labels) > 1 else "-"
                named = as_text(label) if chain == 0 else None
                draw_distribution(
                    left, draws, color=colour, linestyle=style, linewidth=1, label=named
                )
                right.plot(draws, color=colour, linewidth=0.5, alpha=0.6)
        if 1 < len(labels) <= 6:
            left.legend(fontsize="x-small", frameon=False)
        if len(diverged):
            right.plot(
                diverged, np.full(len(diverged), 0.04), "k|", transform=right.get_xaxis_transform()
            )
        shown = f" (first {_MOST_LINES} of {len(labels)})" if len(labels) > _MOST_LINES else ""
        for panel in (left, right):
            panel.set_title(as_text(variable.name) + shown)
    axes[-1, 1].set_xlabel("draw")
    return axes


def plot_posterior(
    trace: Any,
    var_names: Names = None,
    *,
    hdi_prob: float = 0.95,
    ref_val: float | None = None,
    figsize: tuple[float, float] | None = None,
) -> np.ndarray:
    """For each scalar, its distribution with its mean and highest density interval. Returns the axes.

    With `ref_val`, it also shows the probability on each side of that value.
    """
    scalars = [
        pair
        for variable in posterior_of(trace, var_names).values()
        for pair in zip(
            scalar_labels(variable),
            variable.values.reshape(variable.shape[0] * variable.shape[1], -1).T,
            strict=True,
        )
    ]
    axes = grid(len(shown := first_few(scalars, "scalars")), figsize)
    for panel, (label, draws) in zip(axes, shown, strict=False):
        draw_distribution(panel, draws)
        low, high = hdi(draws, hdi_prob)
        # Enough digits to tell the ends apart, however far from zero they are.
        size = max(abs(low), abs(high)) / (high - low) if high > low else 1
        digits = 3 + max(0, int(np.log10(size)))
        panel.plot([low, high], [0, 0], color="k", linewidth=4, solid_capstyle="butt")
        panel.set_title(as_text(label))
        caption = f"mean {draws.mean():.{digits}g}, {hdi_prob:.0%} HDI [{low:.{digits}g}, {high:.{digits}g}]"
        if ref_val is not None:
            panel.axvline(ref_val, color="C1")
            caption += (
                f"\n{(draws < ref_val).mean():.1%} < {ref_val:g} < {(draws > ref_val).mean():.1%}"
            )
        panel.set_xlabel(caption)
        panel.spines[["left", "top", "right"]].set_visible(False)
    return axes
