"""The result of sampling, in ArviZ's layout."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from mixwell.errors import suggestion
from mixwell.model import Names, names_of
from mixwell.results.columns import as_columns

SAMPLE_DIMS = ("chain", "draw")
# Where `trace["x"]` looks, in turn.
_DRAW_GROUPS = ("posterior", "predictions", "posterior_predictive", "prior", "prior_predictive")
_SLAB_NUMBERS = 2**22


class Trace(xr.DataTree):
    """A tree with the groups `posterior`, `sample_stats`, `observed_data` and `constant_data`.

    `trace["x"]` is a NumPy array of the draws, with the chains pooled on axis 0.
    `trace.posterior["x"]` is a labelled array with `chain` and `draw` dimensions.
    """

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            return self.to_dataset()[key]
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


def groups_of(trace: Any) -> dict[str, xr.Dataset]:
    """The groups of a trace, or of the `InferenceData` of ArviZ 0.x. Anything else has none."""
    if isinstance(trace, xr.DataTree):
        return {title: child.to_dataset() for title, child in trace.children.items()}
    if isinstance(trace, Mapping) and all(isinstance(x, xr.Dataset) for x in trace.values()):
        return dict(trace)
    return {}


def is_labelled(x: Any) -> bool:
    """Whether it is a trace or a part of one, rather than plain numbers."""
    return isinstance(x, xr.DataTree | xr.Dataset | xr.DataArray) or bool(groups_of(x))


def draws_group(trace: Any) -> xr.Dataset:
    """A trace's posterior, or else its first group of draws. A group stands for itself."""
    groups = groups_of(trace)
    for title in _DRAW_GROUPS:
        if title in groups:
            return groups[title]
    if isinstance(trace, xr.DataTree):
        return trace.to_dataset()
    if isinstance(trace, xr.DataArray):
        return trace.to_dataset(name=trace.name or "x")
    if not isinstance(trace, xr.Dataset):
        raise TypeError(f"expected a Trace with draws in it, got {type(trace).__name__}")
    return trace


def _by_chain_and_draw(dataset: xr.Dataset) -> xr.Dataset:
    """Brings back an axis that a selection has removed, and leaves out what isn't drawn."""
    if "sample" in dataset.dims and "draw" not in dataset.dims:
        # ArviZ's `extract` has pooled the chains.
        unlabelled = dataset.drop_vars([*SAMPLE_DIMS, "sample"], errors="ignore")
        dataset = unlabelled.rename_dims(sample="draw")
    if not any(dim in dataset.dims or dim in dataset.coords for dim in SAMPLE_DIMS):
        raise TypeError(f"expected draws along `chain` and `draw`, got only {tuple(dataset.dims)}")
    if lacking := [dim for dim in SAMPLE_DIMS if dim not in dataset.dims]:
        dataset = dataset.expand_dims(lacking)
    dims = {name: dataset.variables[name].dims for name in dataset.data_vars}
    if all(own[:2] == SAMPLE_DIMS for own in dims.values()):
        return dataset
    fixed = [name for name, own in dims.items() if not set(SAMPLE_DIMS) <= set(own)]
    return dataset.drop_vars(fixed).transpose(*SAMPLE_DIMS, ...)


def posterior_of(
    trace: Any,
    var_names: Names = None,
    coords: Mapping[str, Any] | None = None,
    title: str | None = None,
) -> xr.Dataset:
    """The draws of a trace or of a part of one, shaped (chain, draw, …).

    A name after `~` is left out. `title` chooses a group other than the posterior.
    """
    if title is not None:
        if title not in (groups := groups_of(trace)):
            raise ValueError(f"the trace has no group {title!r}. {suggestion(title, groups)}")
        trace = groups[title]
    posterior = _by_chain_and_draw(draws_group(trace))
    for dim, labels in (coords or {}).items():
        if dim not in posterior.dims:
            hint = suggestion(dim, map(str, posterior.dims))
            raise ValueError(f"the trace has no dimension {dim!r}. {hint}")
        single = np.ndim(labels) == 0 and not isinstance(labels, slice)
        try:
            posterior = posterior.sel({dim: [labels] if single else labels})
        except KeyError:
            hint = suggestion(str(labels), map(str, posterior.get_index(dim)))
            raise ValueError(f"{dim!r} lacks a label among {labels!r}. {hint}") from None
    if var_names is None:
        return posterior
    names, known = dict.fromkeys(names_of(var_names)), dict.fromkeys(map(str, posterior.data_vars))
    for name in names:
        if name not in known and name.removeprefix("~") not in known:
            raise ValueError(f"the trace has no variable {name!r}. {suggestion(name, known)}")
    wanted = [name for name in names if name in known] or known
    return posterior[[name for name in wanted if f"~{name}" not in names]]


def variables_of(posterior: xr.Dataset) -> dict[str, xr.Variable]:
    """Without their labels, since attaching those takes a pass over the whole dataset for each."""
    return {str(name): posterior.variables[name] for name in posterior.data_vars}


def scalar_labels(posterior: xr.Dataset) -> Iterator[str]:
    """A name for each element of each variable, such as `theta[2]` or `beta[height]`, in C order."""
    for name, variable in variables_of(posterior).items():
        axes = [
            map(str, posterior.variables[dim].to_index().astype(str))
            if dim in posterior.coords
            else map(str, range(variable.sizes[dim]))
            for dim in variable.dims[2:]
        ]
        for labels in itertools.product(*axes):
            yield f"{name}[{', '.join(labels)}]" if labels else name


def _slabs(variable: xr.Variable) -> Iterator[np.ndarray]:
    """A variable's elements in C order, some at a time, since it may be on disk and very large."""
    if variable.ndim == 2 or variable.size <= _SLAB_NUMBERS:
        yield variable.values
    elif step := _SLAB_NUMBERS * variable.shape[2] // variable.size:
        for start in range(0, variable.shape[2], step):
            yield variable[:, :, start : start + step].values
    else:
        for position in range(variable.shape[2]):
            yield from _slabs(variable[:, :, position])


def column_slabs(posterior: xr.Dataset) -> Iterator[np.ndarray]:
    """All the scalars in order, in arrays shaped (chain, draw, column) that fit in memory."""
    waiting, numbers = [np.empty((posterior.sizes["chain"], posterior.sizes["draw"], 0))], 0
    for variable in variables_of(posterior).values():
        for slab in _slabs(variable):
            if numbers and numbers + slab.size > _SLAB_NUMBERS:
                yield np.concatenate(waiting, 2)
                waiting, numbers = [], 0
            waiting.append(as_columns(slab))
            numbers += slab.size
    yield np.concatenate(waiting, 2)


def scalars_of(posterior: xr.Dataset, most: int | None = None) -> list[tuple[str, np.ndarray]]:
    """The label of each element, or of the first few, and its draws shaped (chain, draw)."""
    draws = (
        slab[(..., *position)]
        for variable in variables_of(posterior).values()
        for slab in _slabs(variable)
        for position in np.ndindex(slab.shape[2:])
    )
    return list(itertools.islice(zip(scalar_labels(posterior), draws, strict=True), most))
