"""Whether ordinary chains lie in different modes, and so call for tempering."""

from typing import Any

import numpy as np

from mixwell.results import series
from mixwell.results.labels import label_switching
from mixwell.sampling.ondisk import DiskRows, variable
from mixwell.sampling.plan import Plan
from mixwell.sampling.runner import Run

# Chains are stranded if R-hat is above the first, although a typical one has the second ESS alone.
_APART, _MIXED = 1.2, 12
_STRETCHES, _SHORTEST = 10, 50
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


def variables_in(rows: np.ndarray, plan: Plan) -> dict[str, np.ndarray]:
    """What a run has recorded, by name, from rows shaped (chain, draw, column)."""
    return {
        name: variable(rows, offset, node.shape, node.dtype)
        for name, (node, offset) in zip(plan.outputs, plan.row, strict=True)
    }


def _are_apart(rows: np.ndarray) -> bool:
    """Whether each chain mixes well by itself, and yet they lie in different places."""
    if len(rows) < 2 or rows.shape[1] < _SHORTEST:
        return False
    apart = 1 + rows.mean(1).var(0, ddof=1) / rows.var(1).mean(0) > _APART**2
    apart &= np.ptp(rows[:, -1], axis=0) > 0
    if not apart.any():
        return False
    columns = rows[:, :, np.flatnonzero(apart)[:_MOST_COLUMNS]]
    alone = [np.nan_to_num(series.mixing(chain[None]).ess, nan=np.inf).min() for chain in columns]
    return bool(np.sort(alone)[(len(alone) - 1) // 2] >= _MIXED)


def _seldom_hop(rows: np.ndarray) -> bool:
    """Whether chains change mode too rarely to weigh the modes. Their stretches then lie apart."""
    length = rows.shape[1] // _STRETCHES
    if length < _SHORTEST or not rows.size:
        return False
    stretches = rows[:, : _STRETCHES * length].reshape(len(rows) * _STRETCHES, length, -1)
    means, spreads = stretches.mean(1), stretches.std(1)
    spreads[~(spreads > 0)] = np.inf
    floors, ceilings = means - 3 * spreads, means + 3 * spreads
    gaps = np.nan_to_num((floors.max(0) - ceilings.min(0)) / spreads.min(0), nan=0.0)
    column = gaps.argmax()
    pair = [floors[:, column].argmax(), ceilings[:, column].argmin()]
    return bool(gaps[column] > 0) and _are_apart(stretches[pair])


def are_stranded(run: Run) -> bool:
    """Whether chains mix well within different modes that aren't mere relabellings."""
    rows = latest(run.rows, _MOST_DRAWS)
    with np.errstate(all="ignore"):
        if not (_are_apart(rows) or _seldom_hop(rows)):
            return False
    return label_switching(variables_in(rows, run.plan)) is None
