"""Statistics of draws shaped (chain, draw, column), as ArviZ defines them."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.results import series

_FORMATS = {
    "mcse_mean": ".2g",
    "mcse_sd": ".2g",
    "ess_bulk": ".0f",
    "ess_tail": ".0f",
    "r_hat": ".3f",
}


def as_columns(draws: np.ndarray) -> np.ndarray:
    """Draws shaped (chain, draw, …) as floats shaped (chain, draw, column)."""
    return np.asarray(draws, np.float64).reshape(*draws.shape[:2], math.prod(draws.shape[2:]))


class Columns:
    """The statistics of draws shaped (chain, draw, column), which share their sorting."""

    def __init__(self, draws: np.ndarray) -> None:
        # Each column is made contiguous, for sorting.
        self._pooled = np.ascontiguousarray(np.moveaxis(draws, 2, 0)).reshape(draws.shape[2], -1)
        self.draws = self._like_draws(self._pooled, draws.shape)

    @staticmethod
    def _like_draws(pooled: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return np.moveaxis(pooled.reshape(shape[2], *shape[:2]), 0, 2)

    @classmethod
    def blocks(cls, draws: np.ndarray) -> Iterator["Columns"]:
        """Some columns at a time, so that they fit in the cache."""
        if not draws.shape[0] * draws.shape[1]:
            raise ValueError("there are no draws")
        step = max(1, 2**16 // (draws.shape[0] * draws.shape[1]))
        return (cls(draws[:, :, i : i + step]) for i in range(0, max(draws.shape[2], 1), step))

    @classmethod
    def in_blocks(cls, draws: np.ndarray, statistic: Callable[["Columns"], Any]) -> np.ndarray:
        """A statistic that has the columns on its last axis."""
        with np.errstate(all="ignore"):
            return np.concatenate([statistic(block) for block in cls.blocks(draws)], -1)

    @cached_property
    def sorted(self) -> np.ndarray:
        return np.sort(self._pooled, 1)

    def quantile(self, probability: float) -> np.ndarray:
        position = probability * (self.sorted.shape[1] - 1)
        below, above = self.sorted[:, int(position)], self.sorted[:, int(np.ceil(position))]
        return below + (above - below) * (position % 1)

    @cached_property
    def mean(self) -> np.ndarray:
        return self._pooled.mean(1)

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.square(self._pooled - self.mean[:, None])

    @cached_property
    def sd(self) -> np.ndarray:
        return np.sqrt(self._squares.sum(1) / (self._pooled.shape[1] - 1))

    @cached_property
    def _bulk(self) -> series.Mixing:
        return series.mixing(series.rank_normalised(self.draws))

    @property
    def ess_bulk(self) -> np.ndarray:
        return self._bulk.ess

    @property
    def ess_mean(self) -> np.ndarray:
        return series.mixing(self.draws).ess

    @property
    def ess_tail(self) -> np.ndarray:
        """A tail that is a single value, as a discrete variable's may be, says nothing."""
        tails = (
            series.mixing((self.draws <= self.quantile(p)).astype(float, order="K")).ess
            for p in (0.05, 0.95)
        )
        least = np.fmin(*tails)
        silent = np.isnan(least) | np.isnan(self.sorted[:, -1])
        return np.where(silent, self.ess_bulk, least) if silent.any() else least

    @cached_property
    def ess_sd(self) -> np.ndarray:
        return series.mixing(self._like_draws(self._squares, self.draws.shape)).ess

    @property
    def rhat_rank(self) -> np.ndarray:
        folded = series.mixing(series.rank_normalised(np.abs(self.draws - self.quantile(0.5))))
        return np.fmax(self._bulk.rhat, folded.rhat)

    @property
    def rhat_split(self) -> np.ndarray:
        return series.mixing(self.draws).rhat

    @property
    def mcse_mean(self) -> np.ndarray:
        return self.sd / np.sqrt(self.ess_mean)

    @property
    def mcse_sd(self) -> np.ndarray:
        return np.sqrt(self._squares.var(1) / self.ess_sd / self._squares.mean(1) / 4)

    def hdi(self, probability: float) -> np.ndarray:
        """The ends of the shortest interval that holds that share of the draws."""
        if not 0 < probability < 1:
            raise ValueError(f"hdi_prob must be between 0 and 1, got {probability}")
        values, span = self.sorted, int(probability * self.sorted.shape[1])
        start = (values[:, span:] - values[:, : values.shape[1] - span]).argmin(1)
        ends = np.take_along_axis(values, np.stack([start, start + span], 1), 1).T
        return np.where(np.isnan(values[:, -1]), np.nan, ends)

    def summary(self, hdi_prob: float, kind: str = "all") -> dict[str, np.ndarray]:
        """By heading, the "stats" of a summary, its "diagnostics", or "all"."""
        found: dict[str, np.ndarray] = {}
        if kind != "diagnostics":
            low, high = (f"hdi_{round(50 * (1 + s * hdi_prob), 6):g}%" for s in (-1, 1))
            ends = self.hdi(hdi_prob)
            found |= {"mean": self.mean, "sd": self.sd, low: ends[0], high: ends[1]}
        if kind != "stats":
            found |= {
                "mcse_mean": self.mcse_mean,
                "mcse_sd": self.mcse_sd,
                "ess_bulk": self.ess_bulk,
                "ess_tail": self.ess_tail,
                "r_hat": self.rhat_rank,
            }
        return found


def summarise(
    slabs: Iterable[np.ndarray], hdi_prob: float, kind: str = "all"
) -> dict[str, np.ndarray]:
    """`Columns.summary` of all the columns of some arrays of draws."""
    with np.errstate(all="ignore"):
        parts = [block.summary(hdi_prob, kind) for x in slabs for block in Columns.blocks(x)]
    return {heading: np.concatenate([part[heading] for part in parts]) for heading in parts[0]}


def rounded(value: Any, sd: float, column: str) -> str:
    """A cell of a summary, to the place of the standard deviation's third digit, whatever the scale."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "-"
    if column in _FORMATS:
        return format(value, _FORMATS[column])
    if not 0 < sd < math.inf:
        return f"{value:.6g}"
    return to_place(value, math.floor(math.log10(sd)) - 2)


def to_place(value: float, place: int) -> str:
    """With the digits down to that of 10**place, and an exponent only at an extreme scale."""
    if not math.isfinite(value) or (place >= -8 and abs(value) < 1e10):
        return f"{value:.{max(-place, 0)}f}"
    leading = math.floor(math.log10(abs(value))) if value else place
    return f"{value:.{min(max(leading - place, 1), 15)}e}"
