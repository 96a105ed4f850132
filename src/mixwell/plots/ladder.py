"""The temperatures of a tempered run, and how easily it passed between them."""

from typing import Any

import numpy as np

from mixwell.errors import suggests_keywords
from mixwell.plots.common import Size, grid
from mixwell.results.trace import groups_of


@suggests_keywords
def plot_ladder(trace: Any, *, figsize: Size = None, ax: Any = None) -> np.ndarray:
    """Each chain's inverse temperatures, and the swaps accepted or the particles left effective.

    The trace comes from `ParallelTempering`, `sample_smc` or `sample_ais`. A dip on the right marks
    a temperature at which the posterior changes abruptly.
    """
    if "ladder" not in (groups := groups_of(trace)):
        raise ValueError(
            "the trace has no ladder: it comes from pm.ParallelTempering, pm.sample_smc or pm.sample_ais"
        )
    ladder = groups["ladder"]
    swaps = "swap_rejection" in ladder.data_vars
    ease = 1 - ladder["swap_rejection"].values if swaps else ladder["effective_share"].values
    left, right = axes = grid(2, figsize or (9, 3.4), ax)
    for chain, betas in enumerate(ladder["beta"].values):
        trips = f": {ladder['round_trips'].values[chain]} round trips" if swaps else ""
        rungs = np.arange(1, len(betas))
        left.semilogy(rungs, betas[1:], marker="o", markersize=3, label=f"chain {chain}{trips}")
        right.plot(rungs, ease[chain], marker="o", markersize=3)
    left.set(xlabel="rung (0 is the reference, at β = 0)", ylabel="inverse temperature β")
    right.set(
        xlabel="rung",
        ylabel="swaps accepted with the rung below" if swaps else "effective share of particles",
        ylim=(0, 1.03),
    )
    if ladder.sizes["chain"] <= 8:
        left.legend(frameon=False, fontsize="small")
    for panel in axes:
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    return axes
