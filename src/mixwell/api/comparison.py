"""The pointwise log likelihood, and the comparison of models by their predictions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import mixwell.math as mw
from mixwell.errors import ModelError, suggestion, suggests_keywords
from mixwell.model import Model, current_model
from mixwell.model.model import open_model
from mixwell.results import Trace, ess
from mixwell.results.trace import SAMPLE_DIMS, as_columns
from mixwell.sampling.posterior import Draws

__all__ = ["compare", "compute_log_likelihood", "loo"]


@suggests_keywords
def compute_log_likelihood(
    idata: Any,
    *,
    var_names: str | Sequence[str] | None = None,
    extend_inferencedata: bool = True,
    model: Model | None = None,
    progressbar: bool = True,
) -> Any:
    """The log density of each observation at each draw.

    It becomes the trace's group `log_likelihood`, and the trace is returned. With
    `extend_inferencedata=False`, the group alone is returned.
    """
    model, draws = current_model(model), Draws.of(idata)
    factors = [f for f in model.freeze().factors if f.distribution and f.value.value is not None]
    known = [factor.name for factor in factors]
    names = [var_names] if isinstance(var_names, str) else known if var_names is None else var_names
    outputs = {}
    for name in names:
        if name not in known:
            raise ModelError(f"{name!r} is not an observed variable. {suggestion(name, known)}")
        parts = []
        for factor in (factor for factor in factors if factor.name == name):
            terms = factor.elementwise()
            for test in factor.conditions():
                terms = mw.where(test, terms, -math.inf)
            parts.append(terms)
        outputs[name] = parts[0] if len(parts) == 1 else mw.concatenate([x.ravel() for x in parts])
    if not outputs:
        raise ModelError("the model has no observed variable, and so no likelihood")
    dataset = draws.as_group(draws.evaluate(outputs, progressbar), model)
    if not extend_inferencedata:
        return dataset
    if not getattr(idata, "children", None):
        raise TypeError("only a whole Trace can be extended: pass extend_inferencedata=False")
    idata["log_likelihood"] = type(idata)(dataset)
    return idata


def _log_likelihood(trace: Any, var_name: str | None, model: Model | None) -> xr.DataArray:
    if "log_likelihood" in getattr(trace, "children", {}):
        terms = trace["log_likelihood"].to_dataset()
    elif model is None:
        raise ValueError(
            "the trace has no log likelihood: call pm.compute_log_likelihood(trace, model=model) "
            "first"
        )
    else:
        terms = compute_log_likelihood(trace, model=model, extend_inferencedata=False)
    names = [str(name) for name in terms.data_vars]
    if var_name is not None and var_name not in names:
        raise ValueError(
            f"there is no log likelihood of {var_name!r}. {suggestion(var_name, names)}"
        )
    if var_name is not None or len(names) == 1:
        chosen = terms[var_name or names[0]]
        return chosen if chosen.ndim > 2 else chosen.expand_dims("observation", -1)
    columns = [as_columns(terms[name].transpose(*SAMPLE_DIMS, ...).values) for name in names]
    return xr.DataArray(np.concatenate(columns, 2), dims=(*SAMPLE_DIMS, "observation"), name="all")


@suggests_keywords
def loo(
    trace: Any, pointwise: bool = True, var_name: str | None = None, *, model: Model | None = None
) -> Any:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2017).

    Returns ArviZ's result: `.elpd`, the expected log predictive density, with its `.se`, the
    effective number of parameters `.p`, and `.elpd_i` and `.pareto_k` for each observation.
    Without `var_name`, the observations are those of all observed variables. A trace that has no
    `log_likelihood` needs `model`, or the model's `with` block.
    """
    import arviz_stats

    terms = _log_likelihood(trace, var_name, model or open_model())
    # The efficiency of the chains sets how much of the weights' tail is smoothed.
    sizes = np.concatenate([np.ravel(x) for x in ess(trace, method="mean").values()])
    sizes = sizes[np.isfinite(sizes)]
    draws = terms.sizes["chain"] * terms.sizes["draw"]
    efficiency = sizes.mean() / draws if sizes.size and terms.sizes["chain"] > 1 else 1.0
    tree = Trace.of_groups({"log_likelihood": terms.to_dataset()})
    return arviz_stats.loo(tree, pointwise=pointwise, reff=efficiency)


@suggests_keywords
def compare(
    compare_dict: Mapping[str, Any], method: str = "stacking", var_name: str | None = None
) -> pd.DataFrame:
    """Rank models of the same data by `loo`, best first, with weights for averaging them.

    Each value is a trace with its log likelihood, or a result of `loo`. `method` is "stacking",
    "BB-pseudo-BMA" or "pseudo-BMA".
    """
    import arviz_stats

    if not isinstance(compare_dict, Mapping) or not compare_dict:
        raise TypeError('compare takes traces by name, as in {"linear": trace, "cubic": other}')
    results = {}
    for name, item in compare_dict.items():
        if isinstance(item, xr.DataTree) and "log_likelihood" not in item.children:
            raise ValueError(
                f"the trace {name!r} has no log likelihood: "
                "call pm.compute_log_likelihood(trace, model=model) first"
            )
        results[name] = loo(item, var_name=var_name) if isinstance(item, xr.DataTree) else item
    return arviz_stats.compare(results, method=method)
