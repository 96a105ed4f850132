"""The result of sampling, in ArviZ's layout."""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from mixwell.errors import suggestion

SAMPLE_DIMS = ("chain", "draw")
# Where `trace["x"]` looks, in turn.
_DRAW_GROUPS = ("posterior", "predictions", "posterior_predictive", "prior", "prior_predictive")


class Trace(xr.DataTree):
    """A tree with the groups `posterior`, `sample_stats`, `observed_data` and `constant_data`.

    `trace["x"]` is a NumPy array of the draws, with the chains pooled on axis 0.
    `trace.posterior["x"]` is a labelled array with `chain` and `draw` dimensions.
    """

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        # xarray builds child nodes with this class too, and they must keep its own meaning.
        if not isinstance(key, str) or not self.is_root or "/" in key or key == ".":
            return super().__getitem__(key)
        children = self.children
        groups = [children[title].variables for title in _DRAW_GROUPS if title in children]
        if not groups or key in children or key in self.variables:
            return super().__getitem__(key)
        for variables in groups:
            if key in variables:
                values = variables[key].values
                if variables[key].dims[:2] != SAMPLE_DIMS:
                    return values
                return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        known = [str(name) for variables in groups for name in variables]
        raise KeyError(f"the trace has no {key!r}. {suggestion(key, [*known, *children])}")

    @classmethod
    def of_groups(cls, groups: Mapping[str, xr.Dataset]) -> "Trace":
        # The constructor would copy each child.
        tree = cls()
        tree.children = {title: cls(dataset) for title, dataset in groups.items()}
        return tree

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file that `pm.load` and ArviZ open. An existing file is replaced atomically."""
        # storage imports this module.
        from mixwell.results.storage import save

        save(self, path)

    def extend(self, other: xr.DataTree, join: str = "left") -> None:
        """Add the groups of another trace. With `join="right"`, they replace any of the same name."""
        if join not in ("left", "right"):
            raise ValueError(f"join must be 'left' or 'right', got {join!r}")
        for title, child in other.children.items():
            if join == "right" or title not in self.children:
                self[title] = Trace(child.to_dataset())


_Axis = tuple[PandasIndex, xr.Variable]


def _axis(dim: str, labels: np.ndarray) -> _Axis:
    index = PandasIndex(pd.Index(labels, tupleize_cols=False), dim, labels.dtype)
    return index, index.create_variables()[dim]


@lru_cache(maxsize=32)
def _counted(dim: str, length: int) -> _Axis:
    return _axis(dim, np.arange(length))


def group(
    arrays: Mapping[str, np.ndarray],
    dims: Mapping[str, Sequence[str | None]],
    coords: Mapping[str, Any],
    sampled: bool = True,
    attrs: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """A group of a trace. `sampled` arrays start with the chain and draw axes.

    After `set_data`, arrays may disagree about a dimension's length. The later ones get their own.
    """
    leading = SAMPLE_DIMS if sampled else ()
    variables: dict[str, xr.Variable] = {}
    labels: dict[str, _Axis] = {}
    for name, array in arrays.items():
        wanted, own = [*leading, *dims.get(name, ()), *[None] * array.ndim], []
        for axis, (dim, length) in enumerate(zip(wanted, array.shape, strict=False)):
            if dim is None or (dim in labels and labels[dim][1].size != length):
                dim = f"{name}_dim_{axis - len(leading)}"
            if dim not in labels:
                fits = dim in coords and len(coords[dim]) == length
                labels[dim] = _axis(dim, np.asarray(coords[dim])) if fits else _counted(dim, length)
            own.append(dim)
        variables[name] = xr.Variable(own, array, fastpath=True)
    # Given as indexes, the labels aren't probed for other array types, which would import dask.
    indexes = {dim: index for dim, (index, _) in labels.items()}
    axes = xr.Coordinates({dim: variable for dim, (_, variable) in labels.items()}, indexes)
    return xr.Dataset(variables, axes, dict(attrs or {}))


def draws_group(trace: Any) -> xr.Dataset:
    """A trace's posterior, or else its first group of draws. A group stands for itself."""
    if isinstance(trace, xr.DataTree):
        drawn = [trace.children[title] for title in _DRAW_GROUPS if title in trace.children]
        return (drawn or [trace])[0].to_dataset()
    if isinstance(trace, xr.DataArray):
        return trace.to_dataset(name=trace.name or "x")
    if not isinstance(trace, xr.Dataset):
        raise TypeError(f"expected a Trace with draws in it, got {type(trace).__name__}")
    return trace


def posterior_of(
    trace: Any,
    var_names: str | Sequence[str] | None = None,
    coords: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """The draws of a trace, or of one of its groups. A name after `~` is left out."""
    trace = draws_group(trace)
    if not set(SAMPLE_DIMS) <= set(trace.dims):
        raise TypeError(f"expected draws along `chain` and `draw`, got only {tuple(trace.dims)}")
    for dim, labels in (coords or {}).items():
        if dim not in trace.dims:
            hint = suggestion(dim, map(str, trace.dims))
            raise ValueError(f"the trace has no dimension {dim!r}. {hint}")
        single = np.ndim(labels) == 0 and not isinstance(labels, slice)
        trace = trace.sel({dim: [labels] if single else labels})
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
    axes = [variable.get_index(dim).astype(str).tolist() for dim in variable.dims[2:]]
    if not axes:
        return [str(variable.name)]
    return [
        f"{variable.name}[{', '.join(map(str, labels))}]" for labels in itertools.product(*axes)
    ]


def as_columns(draws: np.ndarray) -> np.ndarray:
    """Draws shaped (chain, draw, …) as floats shaped (chain, draw, column)."""
    return np.asarray(draws, np.float64).reshape(*draws.shape[:2], math.prod(draws.shape[2:]))


def scalars_of(posterior: xr.Dataset) -> list[tuple[str, np.ndarray]]:
    """Each element's label, and its draws shaped (chain, draw)."""
    return [
        (label, values[(slice(None), slice(None), *position)])
        for variable in posterior.values()
        for values in [variable.values]
        for label, position in zip(
            scalar_labels(variable), np.ndindex(values.shape[2:]), strict=True
        )
    ]
