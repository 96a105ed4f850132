"""How far draws are from the effective sample size that `until_ess` asks for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixwell.results import series
from mixwell.results.checks import RHAT_LIMIT
from mixwell.results.columns import Columns
from mixwell.sampling.collect import can_move, places_of_draws
from mixwell.sampling.ondisk import column_blocks
from mixwell.sampling.runner import Run

# Ranking is slow, so this many columns that look worst get the first chance to say "not yet".
_FIRST_RANKED = 8


def _shortfall(wanted: float, ess: Any, rhat: Any) -> Any:
    """About how many times the draws are needed. R-hat − 1 falls as 1 / draws."""
    with np.errstate(divide="ignore"):
        return np.fmax(np.divide(wanted, ess), (rhat - 1) / (RHAT_LIMIT - 1))


@dataclass(frozen=True)
class Precision:
    """The least bulk or tail ESS and the greatest R-hat, and the scalar that is furthest off."""

    wanted: float
    ess: float
    rhat: float
    slowest: str

    @property
    def shortfall(self) -> float:
        return _shortfall(self.wanted, self.ess, self.rhat)

    @property
    def is_enough(self) -> bool:
        return self.ess >= self.wanted and self.rhat < RHAT_LIMIT


def ranked_precision(
    rows: Any, wanted: float, label: Callable[[int], str], columns: np.ndarray | None = None
) -> Precision:
    """Of some columns, or of all. Those that are constant don't count."""
    columns = np.arange(rows.shape[2]) if columns is None else columns
    if not columns.size:
        return Precision(wanted, math.inf, 1.0, "")
    parts = [
        Columns.in_blocks(block, lambda c: [np.fmin(c.ess_bulk, c.ess_tail), c.rhat_rank])
        for block in column_blocks(rows, columns)
    ]
    ess, rhat = np.concatenate(parts, 1)
    ess, rhat = np.nan_to_num(ess, nan=np.inf), np.nan_to_num(rhat, nan=1.0, posinf=np.inf)
    worst = columns[_shortfall(wanted, ess, rhat).argmax()]
    return Precision(wanted, ess.min(), rhat.max(), label(int(worst)))


def precision_of(run: Run, wanted: float, label: Callable[[int], str]) -> Precision:
    """A constant column is taken to be so by construction, unless a whole unknown is constant."""
    rows, outputs = run.rows, run.plan.outputs
    unknowns = {unknown.name for unknown in run.plan.joint.unknowns if can_move(unknown)}
    blocks = [(series.mixing(b).ess, (b != b[:1, :1]).any((0, 1))) for b in column_blocks(rows)]
    plain, moves = (np.concatenate(part) for part in zip(*blocks, strict=True))
    columns = np.flatnonzero(moves)
    for name, (at, _, _) in places_of_draws(outputs).items():
        node = outputs[name]
        suspect = node.size and node.value is None and (name in unknowns or not columns.size)
        if suspect and not moves[at : at + node.size].any():
            return Precision(wanted, 0.0, math.inf, label(at))
    first = np.sort(columns[np.argsort(plain[columns])[:_FIRST_RANKED]])
    found = ranked_precision(rows, wanted, label, first)
    if found.is_enough and len(columns) > len(first):
        return ranked_precision(rows, wanted, label, columns)
    return found
