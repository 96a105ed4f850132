"""Data that can be replaced after the model is built."""

from collections.abc import Mapping
from typing import Any

from mixwell.errors import blaming, suggests_keywords
from mixwell.graph import Node, Operators
from mixwell.graph.node import data, replace_data
from mixwell.model.dimensions import Dims, as_dims, in_order
from mixwell.model.inputs import new_contents
from mixwell.model.model import Model, current_model


@suggests_keywords
def Data(  # noqa: N802
    name: str,
    value: Any,
    *,
    dims: Dims = None,
    coords: Mapping[str, Any] | None = None,
    mutable: bool = True,
    model: Model | None = None,
) -> Node:
    """Data that `set_data` can replace later, with other lengths too.

    Variables declared afterwards along one of its `dims` change length with it. All data is
    replaceable, whatever `mutable` says.
    """
    model = current_model(model)
    model.check_name(name)
    with blaming(name), model:
        dims = as_dims(dims)
        node = data(name, in_order(value, dims))
        model.add_coords(coords or {})
    model.add_name(name, node, dims)
    for dim in filter(None, dims or ()):
        model.make_resizable(dim)
    return node


def shared(value: Any, name: str | None = None) -> Node:
    """Data outside any model, which `.set_value(...)` replaces: PyTensor's `shared`."""
    return data(name or "shared", value)


Operators.functions["set_value"] = lambda leaf, x: replace_data(leaf, new_contents(leaf, x))


@suggests_keywords
def set_data(
    new_data: Mapping[Any, Any],
    model: Model | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
) -> None:
    """Give `Data` variables the contents that `new_data` has under their names.

    If one is refused, none is replaced. `coords` gives dimensions new labels; one whose length
    changes without them counts from 0.
    """
    current_model(model).replace_data(new_data, coords or {})
