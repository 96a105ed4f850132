"""Simulated data against the real data."""

from typing import Any

import numpy as np

from mixwell.errors import suggests_keywords
from mixwell.model import Names
from mixwell.plots.common import Size, density, first_few, grid, short
from mixwell.results.trace import groups_of, posterior_of
from mixwell.sampling.seeds import RandomSeed, seed_sequence

_MOST_BARS, _MOST_POOLED = 60, 500_000

Line = tuple[np.ndarray, np.ndarray]


def _range(observed: np.ndarray, pooled: np.ndarray) -> tuple[float, float]:
    """It holds the data and most simulations, but not the far tails that a vague prior has."""
    values = pooled if pooled.size else observed
    low, first, third, high = np.quantile(values, [0.002, 0.25, 0.75, 0.998])
    reach = 3 * max(third - first, np.ptp(observed), 1.0)
    return min(max(low, first - reach), observed.min()), max(
        min(high, third + reach), observed.max()
    )


def _curve(kind: str, observed: np.ndarray, pooled: np.ndarray) -> tuple[Any, str, str]:
    """The function from a data set to its line, how to join the points, and what they measure."""
    low, high = _range(observed, pooled)
    if kind == "cumulative":
        at = np.linspace(low - 0.02 * (high - low), high, 400)
        return (
            lambda x: (at, np.searchsorted(np.sort(x), at, "right") / x.size),
            "steps-post",
            "cumulative share",
        )
    if not (pooled == np.round(pooled)).all():
        return density, "default", "density"
    width = np.ceil((high - low + 1) / _MOST_BARS)
    edges = np.arange(np.floor(low) - 0.5, high + width, width)

    def shares(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heights = np.histogram(x, edges)[0] / x.size
        return edges, np.append(heights, heights[-1])

    return shares, "steps-post", "share"


def _draw_lines(panel: Any, observed: Line, simulated: list[Line], joins: str, label: str) -> None:
    for number, line in enumerate(simulated):
        panel.plot(
            *line, "C0", alpha=0.25, lw=0.8, drawstyle=joins, label=None if number else label
        )
    if simulated:
        # The pooled simulations would get a sharper density than any one data set does.
        at = np.unique([x for x, _ in simulated])
        at = at[:: 1 + len(at) // 500]
        mean = np.mean([np.interp(at, *line, left=0, right=0) for line in simulated], 0)
        panel.plot(at, mean, "--", color="C1", drawstyle=joins, label="their mean", zorder=3)
        # A few spikes would flatten all the others.
        usual = np.quantile([y.max() for _, y in simulated], 0.9)
        panel.set_ylim(top=1.1 * max(usual, observed[1].max()))
    panel.plot(*observed, color="k", linewidth=2, drawstyle=joins, label="observed")


@suggests_keywords
def plot_ppc(
    trace: Any,
    var_names: Names = None,
    *,
    group: str | None = None,
    kind: str = "kde",
    num_pp_samples: int = 50,
    random_seed: RandomSeed = 0,
    figsize: Size = None,
    ax: Any = None,
) -> np.ndarray:
    """The distribution of the data, over those of some simulated data sets. Returns the axes.

    group: "posterior" or "prior"; by default the first of these that the trace has simulations of.
    kind: "kde" or "cumulative".
    num_pp_samples: how many of the simulated data sets to show.
    """
    if kind not in ("kde", "cumulative"):
        raise ValueError(f"kind must be 'kde' or 'cumulative', got {kind!r}")
    groups = groups_of(trace)
    only_prior = "prior_predictive" in groups and "posterior_predictive" not in groups
    group = (group or ("prior" if only_prior else "posterior")).removesuffix("_predictive")
    if group not in ("posterior", "prior"):
        raise ValueError(f"group must be 'posterior' or 'prior', got {group!r}")
    if not {f"{group}_predictive", "observed_data"} <= set(groups):
        raise ValueError(
            f"plot_ppc needs a trace with the groups that pm.sample_{group}_predictive gives"
        )
    simulated, data = (
        posterior_of(groups[f"{group}_predictive"], var_names),
        groups["observed_data"],
    )
    names = first_few(
        [str(name) for name in simulated if name in data and data[name].size], "variables"
    )
    if not names:
        raise ValueError(f"none of {list(simulated)} has observed data; {list(data)} do")
    rng = np.random.default_rng(seed_sequence(random_seed))
    axes = grid(len(names), figsize or ((7, 4) if len(names) == 1 else None), ax)
    for panel, name in zip(axes, names, strict=True):
        observed, sets = data[name].values.ravel().astype(float), simulated[name].values
        sets = sets.reshape(sets.shape[0] * sets.shape[1], -1)
        order = rng.permutation(len(sets))
        pooled = sets[order[: 1 + _MOST_POOLED // sets.shape[1]]].astype(float).ravel()
        pooled = pooled[np.isfinite(pooled)]
        curve, joins, measure = _curve(kind, observed, pooled)
        if observed.size == 1:
            panel.plot(*curve(pooled), "C0", drawstyle=joins, label=f"{group} predictive")
            panel.axvline(observed[0], color="k", linewidth=2, label="observed")
        else:
            some = sets[order[:num_pp_samples]].astype(float)
            lines = [curve(one) for one in some if np.isfinite(one).all()]
            _draw_lines(panel, curve(observed), lines, joins, f"{group} predictive")
        panel.set(xlabel=short(name), ylabel=measure)
        panel.set_ylim(bottom=0)
        panel.locator_params(axis="x", integer=measure == "share")
    for key in axes[0].legend(fontsize="small", frameon=False).get_lines():
        key.set_alpha(1)
    return axes
