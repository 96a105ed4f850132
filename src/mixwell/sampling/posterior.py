"""A trace's draws as values of a model's variables, and a model's data as groups of a trace."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixwell.errors import ModelError
from mixwell.graph import Node, Shape, placeholders
from mixwell.model import Joint, Model, name_of
from mixwell.results.storage import storable_labels
from mixwell.results.trace import SAMPLE_DIMS, group, groups_of, is_labelled, posterior_of
from mixwell.sampling.predictive import simulate

_ABSENT = -1


def _as_saved(labels: pd.Index) -> pd.Index:
    """A trace from a file must match the same model as it did before it was saved."""
    return pd.Index(storable_labels(labels.to_numpy()))


def _positions(fitted: pd.Index, labels: np.ndarray) -> np.ndarray | None:
    """Where each of a model's labels is among a trace's, or None if they pair by position."""
    fitted, wanted = _as_saved(fitted), _as_saved(pd.Index(labels, tupleize_cols=False))
    if fitted.equals(wanted) or not fitted.is_unique:
        return None
    found = fitted.get_indexer(wanted)
    complete = (found != _ABSENT).all()
    # The labels 0, 1, … are what a dimension has when it was given none, so they may mean nothing.
    if wanted.equals(pd.RangeIndex(len(wanted))):
        return found if complete and len(wanted) == len(fitted) else None
    if fitted.equals(pd.RangeIndex(len(fitted))) and not complete:
        return np.full(len(wanted), _ABSENT)
    return found


@dataclass
class Draws:
    """A trace's variables by name, each with its chains pooled on axis 0."""

    dataset: xr.Dataset
    groups: Mapping[str, xr.Dataset]
    # How a model lays its variables out: their dimensions, and for those whose labels differ from
    # the trace's, the position there of each.
    dims: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    positions: Mapping[Any, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, trace: Any, model: Model | None = None) -> "Draws":
        """From a trace, a part of one, a point such as `find_MAP` gives, or a list of points.

        Given a `model`, the axes and elements are matched to its own by their labels.
        """
        if isinstance(trace, Mapping) and not is_labelled(trace):
            trace = [trace]
        if isinstance(trace, Sequence) and trace and all(isinstance(p, Mapping) for p in trace):
            arrays = {name_of(x): np.array([[point[x] for point in trace]]) for x in trace[0]}
            trace = group(arrays, {}, {})
        draws = cls(posterior_of(trace), groups_of(trace))
        if not draws.count:
            raise ValueError("the trace has no draws")
        return draws if model is None else draws._matched_to(model)

    def _matched_to(self, model: Model) -> "Draws":
        indexes = self.dataset.indexes
        found = {
            dim: _positions(indexes[dim], x) for dim, x in model.coords.items() if dim in indexes
        }
        positions = {dim: x for dim, x in found.items() if x is not None}
        draws, parts = replace(self, dims=model.dims, positions=positions), {}
        for unknown in model.unknowns:
            if unknown.within and unknown.name not in draws:
                whole, elements = unknown.within
                if draws.supply(whole, model[whole].lengths):
                    parts[unknown.name] = draws[whole].reshape(draws.count, -1)[:, elements]
        if parts:
            draws.dataset = draws.dataset.assign(draws.as_group(parts, model))
        return draws

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dataset.sizes[dim] for dim in SAMPLE_DIMS)

    @cached_property
    def count(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def _fitted_sizes(self) -> dict[str, int]:
        return json.loads(self.dataset.attrs.get("unknowns", "{}"))

    def __contains__(self, name: object) -> bool:
        return name in self.dataset.data_vars

    def _variable(self, name: str) -> xr.Variable:
        variable, dims = self.dataset.variables[name], tuple(self.dims.get(name, ()))
        if dims != variable.dims[2:] and set(dims) == set(variable.dims[2:]):
            return variable.transpose(*SAMPLE_DIMS, *dims)
        return variable

    def shape_of(self, name: str) -> Shape:
        sizes = list(self._variable(name).sizes.items())[2:]
        return tuple(len(self.positions[dim]) if dim in self.positions else n for dim, n in sizes)

    def lacking(self, name: str) -> np.ndarray:
        """Which of a variable's elements have labels that the trace lacks. Their values mean nothing."""
        mask = np.zeros(self.shape_of(name), bool)
        for axis, dim in enumerate(self._variable(name).dims[2:]):
            if dim in self.positions:
                np.moveaxis(mask, axis, 0)[self.positions[dim] == _ABSENT] = True
        return mask

    def supply(self, name: str, shape: Shape) -> bool:
        """Whether there are draws of every element of a variable."""
        return name in self and self.shape_of(name) == shape and not self.lacking(name).any()

    def was_cut(self, name: str) -> bool:
        """Whether the fit had this unknown, and all or some of it was left out of the trace."""
        kept = math.prod(self.dataset.variables[name].shape[2:]) if name in self else 0
        return kept < self._fitted_sizes.get(name, 0)

    def __getitem__(self, name: str) -> np.ndarray:
        variable = self._variable(name)
        values = variable.values
        for axis, dim in enumerate(variable.dims):
            if dim in self.positions:
                values = values.take(self.positions[dim], axis)
        return values.reshape(self.count, *values.shape[2:])

    def changed_data(self, model: Model) -> list[str]:
        """The names of the data that differ from those of the fit, as far as the trace has them."""
        return [
            name
            for title, arrays in _data_of(model).items()
            for fitted in [self.groups.get(title, xr.Dataset()).variables]
            for name, now in arrays.items()
            if name in fitted
            and not np.array_equal(fitted[name].values.ravel(), now.ravel(), equal_nan=True)
        ]

    def evaluate(
        self, outputs: dict[str, Node], progressbar: bool = False
    ) -> dict[str, np.ndarray]:
        """Expressions of a frozen model at each draw."""
        values = {}
        for leaf in placeholders(list(outputs.values())):
            name = name_of(leaf)
            if name not in self:
                raise ModelError(f"the trace has no draws of {name!r}, which are needed")
            if self.shape_of(name) != leaf.shape:
                raise ModelError(
                    f"{name!r} is shaped {leaf.shape} now, but {self.shape_of(name)} in the trace"
                )
            if self.lacking(name).any():
                raise ModelError(f"{name!r} has labels now that the trace has no draws for")
            values[leaf] = self[name]
        seed = np.random.SeedSequence(0)
        return simulate(Joint([], [], outputs), values, self.count, seed, progressbar)

    def as_group(self, arrays: Mapping[str, np.ndarray], model: Model) -> xr.Dataset:
        """Results for these draws, under the same chains and draws."""
        shape, labels = self.shape, {dim: self.dataset[dim].values for dim in SAMPLE_DIMS}
        shaped = {name: x.reshape(*shape, *x.shape[1:]) for name, x in arrays.items()}
        return group(shaped, model.dims, model.coords | labels)


def _data_of(model: Model) -> dict[str, dict[str, np.ndarray]]:
    observed = {name_of(leaf): model.observations[leaf] for leaf in model.current_observed()}
    return {
        "observed_data": {name: x.eval() for name, x in observed.items() if not placeholders([x])},
        "constant_data": {name_of(node): node.eval() for node in model.data_vars},
    }


def data_groups(model: Model) -> dict[str, xr.Dataset]:
    """The groups `observed_data` and `constant_data`, for a model that has such data."""
    return {
        title: group(arrays, model.dims, model.coords, sampled=False)
        for title, arrays in _data_of(model).items()
        if arrays
    }
