"""Whether ordinary chains lie in different modes, and so call for tempering."""

from typing import Any

import numpy as np

from mixwell.results import series
from mixwell.results.checks import ESS_PER_CHAIN
from mixwell.results.labels import label_switching
from mixwell.sampling.collect import arrays_in, places_of_draws
from mixwell.sampling.ondisk import DiskRows
from mixwell.sampling.runner import Run

# Chains are stranded if R-hat is above the first, although a typical one has the second ESS alone.
_APART, _MIXED = 1.2, 12
_SHORTEST, _FEWEST_VALUES = 50, 10
# With more unknowns, chains that hop at all are likely to do better than tempering would.
_SMALL = 50
# The draws and columns that are looked at to tell.
_MOST_DRAWS, _MOST_COLUMNS = 5000, 200
_MOST_READ = 2**22
NOTICE = (
    "The chains mixed well within different modes, whose weights they couldn't tell. "
    "Sampling went on with parallel tempering, and the trace holds its draws. "
    "Pass step=pm.ParallelTempering() to start with it."
)


def latest(rows: Any, most: float = np.inf) -> np.ndarray:
    """The last draws of each chain. Of those on disk, no more are read than is safe."""
    chains, length, width = rows.shape
    if isinstance(rows, DiskRows):
        most = min(most, _MOST_READ // max(chains * width, 1))
    draws = slice(int(max(0, length - most)), None)
    return rows.read(draws=draws) if isinstance(rows, DiskRows) else rows[:, draws]


def _disagree(rows: np.ndarray) -> np.ndarray:
    rhats = np.sqrt(1 + rows.mean(1).var(0, ddof=1) / rows.var(1).mean(0))
    return (rhats > _APART) & (np.ptp(rows[:, -1], axis=0) > 0)


def _are_apart(rows: np.ndarray) -> bool:
    """Whether each chain mixes well by itself, and yet they lie in different places."""
    columns = rows[:, :, np.flatnonzero(_disagree(rows))[:_MOST_COLUMNS]]
    if not columns.size:
        return False
    # Among many heavy-tailed columns, some have a chain's mean far out by chance, but not its ranks.
    if not (apart := _disagree(series.rank_normalised(np.ascontiguousarray(columns)))).any():
        return False
    columns = columns[:, :, apart]
    alone = [np.nan_to_num(series.mixing(chain[None]).ess, nan=np.inf).min() for chain in columns]
    return bool(np.sort(alone)[(len(alone) - 1) // 2] >= _MIXED)


def _is_split(draws: np.ndarray) -> bool:
    """Whether one column's draws, shaped (chain, draw), have a nearly empty gap that a chain jumps."""
    ordered, edge, few = np.sort(draws, axis=None), draws.size // 50, 1 + draws.size // 100
    inner = ordered[edge:-edge]
    low = edge + (inner[few:] - inner[:-few]).argmax()
    below, above = ordered[: low + 1], ordered[low + few :]
    sides = (draws >= above[0]).astype(int) - (draws <= below[-1])
    return bool(
        above[0] - below[-1] > below.std() + above.std()
        and (np.abs(np.diff(sides)) == 2).any()
        and min(len(np.unique(below)), len(np.unique(above))) >= _FEWEST_VALUES
    )


def _seldom_hop(rows: np.ndarray) -> bool:
    """Whether chains do change mode, but too rarely to weigh the modes."""
    slow = np.flatnonzero(series.mixing(rows).ess < ESS_PER_CHAIN * len(rows))
    return any(_is_split(rows[:, :, column]) for column in slow[:_MOST_COLUMNS])


def are_stranded(run: Run) -> bool:
    """Whether chains mix well within different modes that aren't mere relabellings."""
    rows = latest(run.rows, _MOST_DRAWS)
    if len(rows) < 2 or rows.shape[1] < _SHORTEST or not rows.size:
        return False
    with np.errstate(all="ignore"):
        if not (_are_apart(rows) or (run.plan.layout.size <= _SMALL and _seldom_hop(rows))):
            return False
    return label_switching(arrays_in(rows, places_of_draws(run.plan.outputs))) is None
