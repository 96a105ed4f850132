"""ESS, R-hat, Monte Carlo errors, autocorrelation and intervals, as ArviZ defines them.

Each public function takes a `Trace`, and gives a dataset, or an array shaped (chain, draw, …), and
gives a number or an array. A vector is one chain.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from mixwell.errors import suggestion, suggests_keywords
from mixwell.graph.arrays import float_array
from mixwell.results import series
from mixwell.results.trace import as_columns, posterior_of

Names = str | Sequence[str] | None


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
    def in_blocks(cls, draws: np.ndarray, statistic: Callable[["Columns"], Any]) -> np.ndarray:
        """A statistic with columns on its last axis, computed on blocks that fit in the cache."""
        if not draws.shape[0] * draws.shape[1]:
            raise ValueError("there are no draws")
        step = max(1, 2**16 // (draws.shape[0] * draws.shape[1]))
        with np.errstate(all="ignore"):
            blocks = [
                statistic(cls(draws[:, :, i : i + step]))
                for i in range(0, max(draws.shape[2], 1), step)
            ]
        return np.concatenate(blocks, -1)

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
        return np.where(np.isnan(least), self.ess_bulk, least) if np.isnan(least).any() else least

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


def _as_draws(x: Any) -> np.ndarray:
    draws = float_array(x)[0]
    if not draws.ndim:
        raise ValueError("expected a Trace, or draws shaped (chain, draw, …), got a single number")
    return np.require(draws[None] if draws.ndim == 1 else draws, requirements="A")


def _each(x: Any, var_names: Names, statistic: Callable[[Columns], Any], **extra: Any) -> Any:
    """Apply a statistic. `extra` names and labels one more axis of its result, which goes last."""

    def of_array(draws: np.ndarray) -> Any:
        result = Columns.in_blocks(as_columns(draws), statistic)
        return result.T.reshape(draws.shape[2:] + result.shape[:-1])[()]

    if not isinstance(x, xr.DataTree | xr.Dataset | xr.DataArray):
        return of_array(_as_draws(x))
    posterior = posterior_of(x, var_names)
    variables = {name: ((*v.dims[2:], *extra), of_array(v.values)) for name, v in posterior.items()}
    result = xr.Dataset(variables, posterior.drop_dims(["chain", "draw"]).coords).assign_coords(
        extra
    )
    return result[next(iter(variables))] if isinstance(x, xr.DataArray) else result


def _by_method(x: Any, var_names: Names, kind: str, method: str, methods: Sequence[str]) -> Any:
    if method not in methods:
        raise ValueError(f"{kind} has no method {method!r}. {suggestion(method, methods)}")
    return _each(x, var_names, lambda columns: getattr(columns, f"{kind}_{method}"))


@suggests_keywords
def ess(x: Any, var_names: Names = None, *, method: str = "bulk") -> Any:
    """The effective sample size, for the `bulk`, `tail`, `mean` or `sd`. NaN for constant draws."""
    return _by_method(x, var_names, "ess", method, ["bulk", "tail", "mean", "sd"])


@suggests_keywords
def rhat(x: Any, var_names: Names = None, *, method: str = "rank") -> Any:
    """How far split chains disagree; above 1.01 they haven't converged. `split` skips the ranking."""
    return _by_method(x, var_names, "rhat", method, ["rank", "split"])


@suggests_keywords
def mcse(x: Any, var_names: Names = None, *, method: str = "mean") -> Any:
    """The Monte Carlo standard error of the `mean` or of the `sd`."""
    return _by_method(x, var_names, "mcse", method, ["mean", "sd"])


@suggests_keywords
def hdi(x: Any, hdi_prob: float = 0.95, var_names: Names = None) -> Any:
    """The ends of the shortest interval with that probability, along a last axis."""
    return _each(x, var_names, lambda columns: columns.hdi(hdi_prob), ci_bound=["lower", "upper"])


@suggests_keywords
def autocorr(x: Any, var_names: Names = None) -> Any:
    """Each chain's autocorrelation, with the lag in place of the draw."""

    def of_array(draws: np.ndarray) -> np.ndarray:
        covariance = series.autocovariance(np.asarray(draws, np.float64))
        with np.errstate(invalid="ignore"):
            return covariance / covariance[:, :1]

    if not isinstance(x, xr.DataTree | xr.Dataset | xr.DataArray):
        return of_array(_as_draws(x)).reshape(np.shape(x))
    posterior = posterior_of(x, var_names)
    result = posterior.copy(data={name: of_array(v.values) for name, v in posterior.items()})
    result = result.rename(draw="lag").assign_coords(lag=np.arange(posterior.sizes["draw"]))
    return next(iter(result.values())) if isinstance(x, xr.DataArray) else result
