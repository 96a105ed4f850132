"""The pointwise log likelihood, and the comparison of models by their predictions."""

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixwell.analysis.pointwise import log_likelihoods, without_own_labels
from mixwell.api.pymc_keywords import with_pymc_keywords
from mixwell.errors import ModelError, suggestion, suggests_keywords
from mixwell.model import Model, Names, current_model, names_of
from mixwell.model.model import open_model
from mixwell.results.columns import Columns, as_columns
from mixwell.results.summary import Table
from mixwell.results.trace import (
    SAMPLE_DIMS,
    Trace,
    column_slabs,
    groups_of,
    is_labelled,
    posterior_of,
    variables_of,
)
from mixwell.results.weights import smooth
from mixwell.sampling.posterior import Draws

# The group of the log likelihoods that `without_own_labels` gives.
_SUMMED = "summed_log_likelihood"
_LEAST_DRAWS = 50
_BLOCK_NUMBERS = 2**17


@with_pymc_keywords
def compute_log_likelihood(
    idata: Any,
    *,
    var_names: Names = None,
    extend_inferencedata: bool = True,
    model: Model | None = None,
    progressbar: bool = True,
) -> Any:
    """The log density of each observation at each draw of the trace `idata`.

    var_names: the observed variables; by default all.
    extend_inferencedata: add the group `log_likelihood` to the trace, and return the trace. If
        False, return the group alone, as for data that the fit has not seen.

    Where each observation has a discrete unknown of its own, such as a mixture's label, the trace
    also gets `summed_log_likelihood`, with that summed out. `loo` prefers it.
    """
    if extend_inferencedata and not (isinstance(idata, xr.DataTree) and idata.children):
        raise TypeError("only a whole Trace can be extended: pass extend_inferencedata=False")
    model = current_model(model)
    draws, joint = Draws.of(idata, model), model.freeze()
    outputs = log_likelihoods(model, joint, None if var_names is None else names_of(var_names))
    dataset = draws.as_group(draws.evaluate(outputs, progressbar), model)
    if not extend_inferencedata:
        return dataset
    if changed := draws.changed_data(model):
        dataset.attrs["changed_data"] = changed[0]
    idata["log_likelihood"] = type(idata)(dataset)
    if summed := without_own_labels(joint, outputs):
        idata[_SUMMED] = type(idata)(draws.as_group(draws.evaluate(summed, progressbar), model))
    elif _SUMMED in idata.children:
        del idata[_SUMMED]
    return idata


def _log_likelihood(trace: Any, var_name: str | None, model: Model | None) -> xr.DataArray:
    """Shaped (chain, draw, …), with the observations of several variables along one axis."""
    groups = groups_of(trace)
    if "log_likelihood" not in groups:
        if model is None:
            raise ValueError(
                "the trace has no log likelihood: pass `model`, or call "
                "pm.compute_log_likelihood(trace, model=model) first"
            )
        copy = Trace.of_groups(groups or {"posterior": posterior_of(trace)})
        groups = groups_of(compute_log_likelihood(copy, var_names=var_name, model=model))
    if changed := groups["log_likelihood"].attrs.get("changed_data"):
        raise ModelError(
            f"the model's {changed!r} is not what the trace was fitted to, and only data of the fit "
            "can be left out: restore it with pm.set_data, and compute the log likelihood again"
        )
    terms = posterior_of(groups["log_likelihood"].assign(groups.get(_SUMMED, {})))
    names = list(variables_of(terms))
    if var_name is not None and var_name not in names:
        hint = suggestion(var_name, names)
        raise ValueError(f"there is no log likelihood of {var_name!r}. {hint}")
    if var_name is not None or len(names) == 1:
        chosen = terms[var_name or names[0]]
        return chosen if chosen.ndim > 2 else chosen.expand_dims("observation", -1)
    columns = np.concatenate(list(column_slabs(terms)), 2)
    return xr.DataArray(columns, dims=(*SAMPLE_DIMS, "observation"), name="all")


def _efficiency(trace: Any) -> float:
    """The mean ESS of a draw, which sets how much of the weights' tail is smoothed."""
    posterior = posterior_of(trace)
    chains, length = (posterior.sizes[dim] for dim in SAMPLE_DIMS)
    sizes = np.concatenate(
        [Columns.in_blocks(x, lambda c: c.ess_mean) for x in column_slabs(posterior)]
    )
    sizes = sizes[np.isfinite(sizes)]
    return sizes.mean() / (chains * length) if sizes.size and chains > 1 else 1.0


def _leaving_out(terms: xr.DataArray, efficiency: float) -> tuple[xr.DataArray, xr.DataArray]:
    """For each observation, the log weights that take it out of the posterior, and their Pareto k."""
    columns = as_columns(terms.values)
    columns = columns.reshape(-1, columns.shape[2])
    if len(columns) < _LEAST_DRAWS:
        raise ValueError(f"loo needs at least {_LEAST_DRAWS} draws, and has {len(columns)}")
    if not np.isfinite(columns).all():
        raise ValueError(
            f"the log likelihood of {terms.name!r} isn't finite at every draw: "
            "is the trace from this model and data?"
        )
    logs, shapes = np.empty(columns.shape[::-1]), np.empty(columns.shape[1])
    step = max(8, _BLOCK_NUMBERS // len(columns))
    for block in (slice(start, start + step) for start in range(0, len(logs), step)):
        shapes[block] = smooth(np.negative(columns[:, block].T, logs[block]), efficiency)
    one_draw = terms.isel(chain=0, draw=0, drop=True)
    return (
        terms.copy(data=logs.T.reshape(terms.shape)),
        one_draw.copy(data=shapes.reshape(one_draw.shape)),
    )


@suggests_keywords
def loo(
    trace: Any, pointwise: bool = True, var_name: str | None = None, *, model: Model | None = None
) -> Any:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2017).

    pointwise: keep `.elpd_i` and `.pareto_k`, which have a value for each observation.
    var_name: one observed variable; by default the observations of all are pooled.
    model: needed, or else its `with` block, if the trace has no `log_likelihood`.

    Returns ArviZ's result: `.elpd`, the expected log predictive density, with its `.se`, and the
    effective number of parameters `.p`.
    """
    import arviz_stats

    terms, efficiency = _log_likelihood(trace, var_name, model or open_model()), _efficiency(trace)
    log_weights, shapes = _leaving_out(terms, efficiency)
    tree = Trace.of_groups({"log_likelihood": terms.to_dataset()})
    return arviz_stats.loo(
        tree, pointwise=pointwise, reff=efficiency, log_weights=log_weights, pareto_k=shapes
    )


def _warn_of_other_data(traces: Mapping[str, Mapping[str, xr.Dataset]]) -> None:
    data = {}
    for title, groups in traces.items():
        observed, names = groups.get("observed_data", xr.Dataset()), groups["log_likelihood"]
        if all(name in observed for name in names):
            data[title] = np.concatenate([observed.variables[x].values.ravel() for x in names])
    for (first, a), (second, b) in itertools.pairwise(data.items()):
        if not np.array_equal(a, b):
            warnings.warn(
                f"{first!r} and {second!r} have other data, or the same in another order. "
                "Models compare only on the same observations, in the same units.",
                stacklevel=4,
            )


@suggests_keywords
def compare(
    compare_dict: Mapping[str, Any], method: str = "stacking", var_name: str | None = None
) -> pd.DataFrame:
    """Rank models of the same data by `loo`, best first, with weights for averaging them.

    compare_dict: by name, each model's trace with its log likelihood, or its result of `loo`.
    method: for the weights: "stacking", "BB-pseudo-BMA" or "pseudo-BMA".
    var_name: the one observed variable to compare by.
    """
    import arviz_stats

    if not isinstance(compare_dict, Mapping) or not compare_dict:
        raise TypeError('compare takes traces by name, as in {"linear": trace, "cubic": other}')
    traces = {name: groups_of(item) for name, item in compare_dict.items() if is_labelled(item)}
    order: dict[Any, int] = {}
    for name, groups in traces.items():
        if "log_likelihood" not in groups:
            raise ValueError(
                f"the trace {name!r} has no log likelihood: "
                "call pm.compute_log_likelihood(trace, model=model) first"
            )
        # Observations pair by position, and models may declare their variables in any order.
        terms = groups["log_likelihood"]
        groups["log_likelihood"] = terms[
            sorted(terms, key=lambda x: order.setdefault(x, len(order)))
        ]
    if var_name is None:
        _warn_of_other_data(traces)
    results = {name: loo(trace, var_name=var_name) for name, trace in traces.items()}
    return Table(arviz_stats.compare({**compare_dict, **results}, method=method))
