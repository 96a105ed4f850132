"""ESS, R-hat, Monte Carlo errors, autocorrelation and intervals.

Of a trace each gives a dataset, of which `var_names` chooses the variables. Of an array it gives a
number or an array.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from mixwell.errors import suggestion, suggests_keywords
from mixwell.graph.arrays import float_array
from mixwell.model import Names
from mixwell.results import series
from mixwell.results.columns import Columns, as_columns
from mixwell.results.trace import (
    column_slabs,
    is_labelled,
    posterior_of,
    variables_of,
)

# An array with this many rows, and fewer columns, holds pooled draws rather than chains.
_TOO_MANY_CHAINS = 200


def as_draws(x: Any) -> np.ndarray:
    """A user's array as floats shaped (chain, draw, …). A vector is one chain."""
    draws = float_array(x)[0]
    if not draws.ndim:
        raise ValueError("expected a Trace, or draws shaped (chain, draw, …), got a single number")
    if draws.ndim > 1 and len(draws) >= _TOO_MANY_CHAINS and len(draws) > draws.shape[1]:
        raise ValueError(
            f"an array shaped {draws.shape} would be {len(draws)} chains of {draws.shape[1]} draws. "
            'In place of trace["x"], which pools the chains, pass trace.posterior["x"]; or make '
            "pooled draws one chain with x[None]. For so many chains, pass a DataArray"
        )
    return np.require(draws[None] if draws.ndim == 1 else draws, requirements="A")


def _each(x: Any, var_names: Names, statistic: Callable[[Columns], Any], **extra: Any) -> Any:
    """Apply a statistic. `extra` names and labels one more axis of its result, which goes last."""

    def shaped(result: np.ndarray, like: Any) -> Any:
        return result.T.reshape(like.shape[2:] + result.shape[:-1])[()]

    if not is_labelled(x):
        draws = as_draws(x)
        return shaped(Columns.in_blocks(as_columns(draws), statistic), draws)
    posterior = posterior_of(x, var_names)
    variables = variables_of(posterior)
    ends = np.cumsum([math.prod(variable.shape[2:]) for variable in variables.values()], dtype=int)
    results = [Columns.in_blocks(slab, statistic) for slab in column_slabs(posterior)]
    parts = np.split(np.concatenate(results, -1), ends, -1)
    arrays = {
        name: ((*variable.dims[2:], *extra), shaped(part, variable))
        for (name, variable), part in zip(variables.items(), parts, strict=False)
    }
    result = xr.Dataset(arrays, posterior.drop_dims(["chain", "draw"]).coords).assign_coords(extra)
    return result[next(iter(arrays))] if isinstance(x, xr.DataArray) else result


def _by_method(x: Any, var_names: Names, kind: str, method: str, methods: Sequence[str]) -> Any:
    if method not in methods:
        raise ValueError(f"{kind} has no method {method!r}. {suggestion(method, methods)}")
    return _each(x, var_names, operator.attrgetter(f"{kind}_{method}"))


@suggests_keywords
def ess(x: Any, var_names: Names = None, *, method: str = "bulk") -> Any:
    """The effective sample size of `x`, a trace or an array shaped (chain, draw, …).

    `method` is "bulk", "tail", "mean" or "sd". Constant draws have none: NaN.
    """
    return _by_method(x, var_names, "ess", method, ["bulk", "tail", "mean", "sd"])


@suggests_keywords
def rhat(x: Any, var_names: Names = None, *, method: str = "rank") -> Any:
    """How far the halves of the chains disagree in `x`, a trace or an array shaped (chain, draw, …).

    Above 1.01 they haven't converged. `method` is "rank", or "split" to skip the ranking.
    """
    return _by_method(x, var_names, "rhat", method, ["rank", "split"])


@suggests_keywords
def mcse(x: Any, var_names: Names = None, *, method: str = "mean") -> Any:
    """The Monte Carlo standard error for `x`, a trace or an array shaped (chain, draw, …).

    `method` says of what: the "mean" or the "sd".
    """
    return _by_method(x, var_names, "mcse", method, ["mean", "sd"])


@suggests_keywords
def hdi(
    x: Any, hdi_prob: float = 0.95, var_names: Names = None, *, prob: float | None = None
) -> Any:
    """The shortest interval that holds `hdi_prob` of `x`, a trace or an array shaped (chain, draw, …).

    Its two ends lie along a last axis. `prob` is ArviZ's name for `hdi_prob`.
    """
    return _each(
        x, var_names, lambda columns: columns.hdi(prob or hdi_prob), ci_bound=["lower", "upper"]
    )


@suggests_keywords
def autocorr(x: Any, var_names: Names = None) -> Any:
    """Each chain's autocorrelation in `x`, a trace or an array shaped (chain, draw, …).

    The lag takes the place of the draw.
    """
    if not is_labelled(x):
        return series.autocorrelation(as_draws(x)).reshape(np.shape(x))
    posterior = posterior_of(x, var_names)
    arrays = {name: series.autocorrelation(v.values) for name, v in variables_of(posterior).items()}
    result = posterior.copy(data=arrays).rename(draw="lag")
    result = result.assign_coords(lag=np.arange(posterior.sizes["draw"]))
    return result[next(iter(arrays))] if isinstance(x, xr.DataArray) else result
