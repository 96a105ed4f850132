"""The result of sampling, in ArviZ's layout."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from mixwell.errors import suggestion

SAMPLE_DIMS = ("chain", "draw")


class Trace(xr.DataTree):
    """A tree with the groups `posterior`, `sample_stats`, `observed_data` and `constant_data`.

    `trace["x"]` is a NumPy array of the draws, with the chains pooled on axis 0.
    `trace.posterior["x"]` is a labelled array with `chain` and `draw` dimensions.
    """

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        # xarray builds child nodes with this class too, and they must keep its own meaning.
        if isinstance(key, str) and self.is_root and "posterior" in self.children:
            posterior = self.children["posterior"].variables
            if (
                key not in self.children
                and key not in self.variables
                and "/" not in key
                and key != "."
            ):
                if key not in posterior:
                    raise KeyError(
                        f"the trace has no {key!r}. {suggestion(key, [*map(str, posterior), *self.children])}"
                    )
                values = posterior[key].values
                pooled = posterior[key].dims[:2] == SAMPLE_DIMS
                return (
                    values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
                    if pooled
                    else values
                )
        return super().__getitem__(key)


def group(
    arrays: Mapping[str, np.ndarray],
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, Any],
    sampled: bool = True,
    attrs: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """A group of a trace. `sampled` arrays start with the chain and draw axes."""
    leading = SAMPLE_DIMS if sampled else ()
    variables, labels = {}, {}
    for name, array in arrays.items():
        own = dims.get(name) or [f"{name}_dim_{i}" for i in range(array.ndim - len(leading))]
        variables[name] = xr.Variable((*leading, *own), array, fastpath=True)
        for dim, length in zip(variables[name].dims, array.shape, strict=True):
            if dim not in labels:
                fits = dim in coords and len(coords[str(dim)]) == length
                labels[dim] = np.asarray(coords[str(dim)]) if fits else np.arange(length)
    return xr.Dataset(variables, labels, dict(attrs or {}))


def posterior_of(trace: Any, var_names: str | Sequence[str] | None = None) -> xr.Dataset:
    """The draws of a trace, or of one of its groups. A name after `~` is left out."""
    if isinstance(trace, xr.DataTree):
        trace = trace.children.get("posterior", trace).to_dataset()
    elif isinstance(trace, xr.DataArray):
        trace = trace.to_dataset(name=trace.name or "x")
    if not isinstance(trace, xr.Dataset) or not set(SAMPLE_DIMS) <= set(trace.dims):
        raise TypeError(f"expected a Trace with draws in it, got {type(trace).__name__}")
    if var_names is not None:
        names = (
            [var_names]
            if isinstance(var_names, str)
            else [getattr(n, "name", n) for n in var_names]
        )
        known = [str(name) for name in trace.data_vars]
        for name in names:
            if name not in known and name.removeprefix("~") not in known:
                raise ValueError(f"the trace has no variable {name!r}. {suggestion(name, known)}")
        wanted = [name for name in names if name in known] or known
        trace = trace[[name for name in wanted if f"~{name}" not in names]]
    return trace.transpose(*SAMPLE_DIMS, ...)


def scalar_labels(variable: xr.DataArray) -> list[str]:
    """A name for each element, such as `theta[2]` or `beta[height]`, in C order."""
    axes = [variable[dim].values.tolist() for dim in variable.dims[2:]]
    if not axes:
        return [str(variable.name)]
    return [
        f"{variable.name}[{', '.join(map(str, labels))}]" for labels in itertools.product(*axes)
    ]


def as_columns(draws: np.ndarray) -> np.ndarray:
    """Draws shaped (chain, draw, …) as floats shaped (chain, draw, column)."""
    return np.asarray(draws, np.float64).reshape(*draws.shape[:2], math.prod(draws.shape[2:]))
