"""Named dimensions: their labels, and their lengths, which data can change."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.errors import ModelError, suggestion
from mixwell.graph import Node, Shape, constant
from mixwell.graph.node import data, replace_data

Dims = str | Sequence[str | None] | None
DimNames = tuple[str | None, ...]


def as_dims(dims: Dims) -> DimNames | None:
    if dims is None:
        return None
    names = (dims,) if isinstance(dims, str) or not np.iterable(dims) else tuple(dims)
    if not all(name is None or isinstance(name, str) for name in names):
        raise TypeError(f"dims are names of dimensions, got {dims!r}; for lengths, use `shape`")
    named = [name for name in names if name]
    if len(set(named)) < len(named):
        raise ModelError(f"dims {names} repeat a name: give each axis a dimension of its own")
    return names


def in_order(values: Any, dims: DimNames | None) -> Any:
    """Data with its axes in the order of `dims`, if it is an xarray that names them so."""
    if dims and hasattr(type(values), "dims") and set(values.dims) == set(dims):
        return values.transpose(*dims)
    return values


def as_labels(dim: str, values: Any) -> np.ndarray:
    if isinstance(values, str) or not np.iterable(values) or getattr(values, "ndim", 1) != 1:
        raise TypeError(f"the coords of {dim!r} must be a sequence of labels, got {values!r}")
    if hasattr(values, "__array__"):
        return np.array(values)
    import pandas as pd

    return pd.Index(list(values), tupleize_cols=False).to_numpy()


class Dimensions:
    """The part of a model that knows its dimensions.

    `coords` has each one's labels, and `dims` each variable's dimensions. The length of a
    dimension that a `pm.Data` uses is an expression, so that variables along it follow the data.
    """

    named_vars: dict[str, Node]

    def __init__(self) -> None:
        self.coords: dict[str, Any] = {}
        self.dims: dict[str, DimNames] = {}
        self._resizable: dict[str, Node] = {}

    @property
    def dim_lengths(self) -> dict[str, Any]:
        return {dim: self.length_of(dim) for dim in self.coords}

    def length_of(self, dim: str) -> Any:
        return self._resizable.get(dim, len(self.coords[dim]))

    def add_coord(self, name: str, values: Any = None, *, length: int | None = None) -> None:
        """Add a dimension with these labels, or one of this length with the labels 0, 1, …"""
        if not isinstance(name, str):
            raise TypeError(f"a dimension's name is a string, got {name!r}")
        if name in ("chain", "draw") or name in self.named_vars:
            raise ModelError(f"{name!r} can't name a dimension: the name is taken")
        if values is None and length is None:
            raise TypeError(f"the dimension {name!r} needs its labels or a `length`")
        labels = as_labels(name, np.arange(length or 0) if values is None else values)
        if name in self.coords and not np.array_equal(labels, self.coords[name]):
            raise ModelError(f"the dimension {name!r} has other labels already: see set_dim")
        self.coords[name] = labels

    def add_coords(self, coords: Mapping[str, Any]) -> None:
        for name, values in coords.items():
            self.add_coord(name, values)

    def make_resizable(self, dim: str) -> None:
        if dim not in self._resizable:
            self._resizable[dim] = data(dim, len(self.coords[dim]))

    def _relabelled(self, dim: str, length: int | None, values: Any) -> np.ndarray:
        """The labels that a dimension would have after a change, if the change is allowed."""
        self._require(dim)
        if values is None:
            return self.coords[dim] if length == len(self.coords[dim]) else np.arange(length or 0)
        labels = as_labels(dim, values)
        if length is not None and len(labels) != length:
            raise ModelError(f"the dimension {dim!r} has length {length}, but {len(labels)} labels")
        return labels

    def labels_for(
        self, shapes: Mapping[str, Shape], coords: Mapping[str, Any]
    ) -> dict[str, np.ndarray]:
        """The labels of the dimensions that change, were variables to take these shapes."""
        lengths: dict[str, tuple[int, str]] = {}
        for name, shape in shapes.items():
            for dim, n in zip(self.dims.get(name, ()), shape, strict=False):
                if dim and lengths.setdefault(dim, (n, name))[0] != n:
                    raise ModelError(
                        f"{name!r} has length {n} along {dim!r}, "
                        f"but {lengths[dim][1]!r} has length {lengths[dim][0]}"
                    )
        return {
            dim: self._relabelled(dim, lengths[dim][0] if dim in lengths else None, coords.get(dim))
            for dim in [*lengths, *coords]
        }

    def set_dim(self, name: str, new_length: int, coord_values: Any = None) -> None:
        """Change a dimension's length and labels. Without labels, a new length counts from 0."""
        self.coords[name] = self._relabelled(name, new_length, coord_values)
        if name in self._resizable:
            replace_data(self._resizable[name], constant(new_length))

    def _require(self, dim: str) -> None:
        if dim not in self.coords:
            raise ModelError(f"the model has no coords {dim!r}. {suggestion(dim, self.coords)}")

    def shape_of(self, dims: Sequence[str | None], implied: Sequence[Any] = ()) -> tuple[Any, ...]:
        """The lengths of dimensions. Those of new or nameless ones come from the `implied` shape."""
        shape = []
        for axis, dim in enumerate(dims, -len(dims)):
            if dim in self.coords:
                shape.append(self.length_of(dim))
            elif -axis <= len(implied):
                shape.append(implied[axis])
            else:
                self._require(dim)  # type: ignore[arg-type]
        return tuple(shape)

    def attach_dims(self, name: str, shape: Shape, dims: DimNames) -> None:
        """Record a variable's dimensions. One that is new takes its length from the variable."""
        known = [len(self.coords[dim]) if dim in self.coords else None for dim in dims]
        if len(dims) != len(shape) or any(
            wanted not in (None, n) for wanted, n in zip(known, shape, strict=True)
        ):
            lengths = f", whose lengths are {tuple(known)}" if any(known) else ""
            raise ModelError(f"its shape {shape} doesn't match its dims {dims}{lengths}")
        if name in dims:
            raise ModelError("a variable can't have the name of one of its dimensions")
        for dim, n in zip(dims, shape, strict=True):
            if dim and dim not in self.coords:
                self.add_coord(dim, length=n)
        self.dims[name] = dims
