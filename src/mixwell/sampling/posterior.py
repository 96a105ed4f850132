"""A trace's draws as values of a model's variables, and a model's data as groups of a trace."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from mixwell.errors import ModelError
from mixwell.graph import Node, placeholders
from mixwell.model import Joint, Model
from mixwell.results.trace import SAMPLE_DIMS, draws_group, group
from mixwell.sampling.predictive import simulate


@dataclass
class Draws:
    """Draws by name, pooled on axis 0 on request. `labels` has those of the axes that were pooled."""

    dataset: xr.Dataset
    labels: dict[str, np.ndarray]

    @classmethod
    def of(cls, trace: Any) -> "Draws":
        """From a trace, one of its groups, a point such as `find_MAP` gives, or a list of points."""
        if isinstance(trace, Mapping) and not isinstance(trace, xr.DataTree | xr.Dataset):
            trace = [trace]
        if isinstance(trace, Sequence) and trace and all(isinstance(p, Mapping) for p in trace):
            arrays = {name: np.array([[point[name] for point in trace]]) for name in trace[0]}
            trace = group(arrays, {}, {})
        dataset = draws_group(trace)
        pooled = [dim for dim in (*SAMPLE_DIMS, "sample") if dim in dataset.dims]
        if not pooled:
            raise TypeError("the trace has no `chain` or `draw` dimension")
        if pooled == list(SAMPLE_DIMS):
            return cls(dataset, {dim: dataset[dim].values for dim in SAMPLE_DIMS})
        # One chain was selected, or ArviZ's `extract` has pooled the chains.
        dataset = dataset.drop_vars([*SAMPLE_DIMS, "sample"], errors="ignore")
        return cls.of(
            dataset.rename_dims({pooled[0]: "draw"} if pooled != ["draw"] else {}).expand_dims(
                "chain"
            )
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels.values()))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def __contains__(self, name: object) -> bool:
        return name in self.dataset.data_vars

    def shape_of(self, name: str) -> tuple[int, ...]:
        return tuple(
            n for dim, n in self.dataset.variables[name].sizes.items() if dim not in self.labels
        )

    def __getitem__(self, name: str) -> np.ndarray:
        variable = self.dataset.variables[name]
        sizes = dict(zip(self.labels, self.shape, strict=True)) | dict(variable.sizes)
        return variable.set_dims(sizes).values.reshape(self.count, *self.shape_of(name))

    def evaluate(
        self, outputs: dict[str, Node], progressbar: bool = False
    ) -> dict[str, np.ndarray]:
        """Expressions of a frozen model at each draw."""
        values = {}
        for leaf in placeholders(list(outputs.values())):
            name = str(leaf.name)
            if name not in self:
                raise ModelError(f"the trace has no draws of {name!r}, which are needed")
            if self.shape_of(name) != leaf.shape:
                raise ModelError(
                    f"{name!r} is shaped {leaf.shape} now, but {self.shape_of(name)} in the trace"
                )
            values[leaf] = self[name]
        seed = np.random.SeedSequence(0)
        return simulate(Joint([], [], outputs), values, self.count, seed, progressbar)

    def as_group(self, arrays: Mapping[str, np.ndarray], model: Model) -> xr.Dataset:
        """Results for these draws, under the same chains and draws."""
        shaped = {name: x.reshape(*self.shape, *x.shape[1:]) for name, x in arrays.items()}
        return group(shaped, model.dims, model.coords | self.labels)


def data_groups(model: Model) -> dict[str, xr.Dataset]:
    """The groups `observed_data` and `constant_data`, for a model that has such data."""

    def values(nodes: Mapping[Any, Node]) -> dict[str, np.ndarray]:
        return {name: node.eval() for name, node in nodes.items() if not placeholders([node])}

    groups = {
        "observed_data": values(
            {leaf.name: model.observations[leaf] for leaf in model.current_observed()}
        ),
        "constant_data": values({node.name: node for node in model.data_vars}),
    }
    return {
        title: group(arrays, model.dims, model.coords, sampled=False)
        for title, arrays in groups.items()
        if arrays
    }
