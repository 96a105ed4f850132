"""Pictures of the direct methods: an envelope, importance weights, a cooling run, a finite chain."""

from typing import Any

import numpy as np

from mixwell.direct.importance import ImportanceResult
from mixwell.direct.markov import MarkovChain
from mixwell.direct.rejection import RejectionResult
from mixwell.errors import suggests_keywords
from mixwell.plots.common import Size, grid


def _require(result: Any, holds: bool, maker: str) -> None:
    if not holds:
        raise TypeError(f"expected the result of pm.{maker}, got {type(result).__name__}")


@suggests_keywords
def plot_rejection(result: RejectionResult, *, figsize: Size = None, ax: Any = None) -> Any:
    """The target under its envelope, with the first proposals at their heights, kept or rejected.

    Of points with several coordinates, the first two are shown.
    """
    _require(result, isinstance(result, RejectionResult), "rejection_sample")
    (axes,), source, (points, levels, kept) = (
        grid(1, figsize or (7, 4), ax),
        result.proposal,
        result.trials,
    )
    columns = points.reshape(len(points), -1)
    if columns.shape[1] > 1:
        x, heights = columns[:, 0], columns[:, 1]
        axes.set(xlabel="x[0]", ylabel="x[1]")
    else:
        x, (low, high) = columns[:, 0], np.quantile(columns, [0.01, 0.99])
        line = np.linspace(min(low, result.draws.min()), max(high, result.draws.max()), 600)
        line = np.unique(line.round()) if source.distribution.is_discrete else line
        # A k that is out of range is divided out.
        log_k = result.log_k if abs(result.log_k) < 600 else 0.0
        on_line = line.reshape(-1, *source.shape)
        envelope = source.log_proposal(on_line) + log_k
        target = envelope + source.log_ratio(on_line) - result.log_k
        heights = levels * np.exp(source.log_proposal(points) + log_k)
        axes.plot(line, np.exp(envelope), "--", color="0.2", label=f"{result.k:.4g} × proposal")
        axes.plot(line, np.exp(target), color="C0", label="target")
        axes.set(xlabel="x", ylabel="density", xlim=line[[0, -1]])
    axes.scatter(x[~kept], heights[~kept], 6, "C1", marker="x", linewidths=0.6, label="rejected")
    axes.scatter(x[kept], heights[kept], 6, "C0", label="kept")
    axes.set_title(f"Rejection sampling: {result.acceptance_rate:.1%} kept")
    axes.legend()
    return axes


@suggests_keywords
def plot_importance(
    result: ImportanceResult, *, figsize: Size = None, ax: Any = None
) -> np.ndarray:
    """The draws' first coordinate before and after weighting, and how the weight is shared."""
    _require(result, isinstance(result, ImportanceResult), "importance_sample")
    axes, x = grid(2, figsize, ax), result.draws.reshape(len(result.draws), -1)[:, 0]
    ends = [
        np.quantile(x, [0.005, 0.995], method="inverted_cdf", weights=w)
        for w in (None, result.weights)
    ]
    bins = np.histogram_bin_edges(ends, 60)
    axes[0].hist(x, bins, density=True, color="0.75", label="proposal")
    axes[0].hist(
        x, bins, density=True, weights=result.weights, histtype="step", lw=1.5, label="weighted"
    )
    axes[0].set(xlabel="x" if result.draws.ndim == 1 else "x[0]", ylabel="density")
    axes[0].legend()
    shares = np.append(0, np.sort(result.weights)[::-1].cumsum())
    axes[1].plot(np.linspace(0, 1, len(shares)), shares)
    axes[1].plot([0, 1], [0, 1], ":", color="0.5")
    axes[1].set(xlabel="share of the draws, heaviest first", ylabel="share of the weight")
    axes[1].set_title(f"ESS {result.ess:.0f}, Pareto k {result.pareto_k:.2f}")
    return axes


@suggests_keywords
def plot_anneal(result: Any, *, figsize: Size = None, ax: Any = None) -> np.ndarray:
    """The cooling run: the value and the best so far, the temperature, and the acceptance rate."""
    _require(result, isinstance(result, dict) and "history" in result, "anneal")
    axes, history = grid(3, figsize, ax), result.history
    axes[0].plot(history["step"], history["value"], color="0.6", lw=1, label="present")
    axes[0].plot(history["step"], history["best"], label="best")
    axes[0].legend()
    axes[1].plot(history["step"], history["temperature"])
    axes[1].set_yscale("log" if history["temperature"].all() else "linear")
    axes[2].plot(history["step"], history["acceptance_rate"])
    axes[2].set_ylim(0, 1)
    for panel, label in zip(axes, ("f", "temperature", "acceptance rate"), strict=True):
        panel.set(xlabel="step", ylabel=label)
    return axes


@suggests_keywords
def plot_markov_chain(
    chain: MarkovChain, start: Any = 0, steps: int = 100, *, figsize: Size = None, ax: Any = None
) -> np.ndarray:
    """The law at a few times after `start`, and its total variation from the stationary law."""
    _require(chain, isinstance(chain, MarkovChain), "MarkovChain")
    stationary, law, distances = chain.stationary, chain.distribution(start, 0), []
    axes, shown = grid(2, figsize, ax), {steps // 30, steps // 10, steps // 3, steps}
    for t in range(steps + 1):
        if t in shown:
            axes[0].plot(law, drawstyle="steps-mid", label=f"t = {t}")
        distances.append(chain.distance(law))
        law = chain.distribution(law, 1)
    axes[0].plot(stationary, "--", color="0.2", drawstyle="steps-mid", label="stationary")
    axes[0].set(xlabel="state", ylabel="probability")
    axes[0].locator_params(axis="x", integer=True)
    axes[0].legend()
    axes[1].plot(distances)
    axes[1].set(xlabel="step", ylabel="total variation", ylim=(0, 1))
    return axes
