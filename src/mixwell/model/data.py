"""Data that can be replaced after the model is built."""

from collections.abc import Mapping
from typing import Any

from mixwell.errors import ModelError, blaming, suggestion, suggests_keywords
from mixwell.graph import Node, Operators, constant
from mixwell.graph.node import DATA, data, replace_data
from mixwell.model.dimensions import Dims, as_dims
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
        node, dims = data(name, value), as_dims(dims)
        model.add_coords(coords or {})
    model.add_name(name, node, dims)
    for dim in filter(None, dims or ()):
        model.make_resizable(dim)
    return node


def shared(value: Any, name: str | None = None) -> Node:
    """Data outside any model, which `.set_value(...)` replaces: PyTensor's `shared`."""
    return data(name or "shared", value)


def _new_contents(leaf: Node, value: Any) -> Node:
    if leaf.op is not DATA:
        raise TypeError(f"{leaf!r} is not a pm.Data or pm.shared variable, so it can't be set")
    with blaming(str(leaf.name)):
        old, new = leaf.attrs[0].contents, constant(value)
        if new.ndim != old.ndim:
            raise ModelError(f"it was shaped {old.lengths}, and can't become {new.lengths}")
    return new


Operators.functions["set_value"] = lambda leaf, x: replace_data(leaf, _new_contents(leaf, x))


@suggests_keywords
def set_data(
    new_data: Mapping[Any, Any],
    model: Model | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
) -> None:
    """Replace the contents of `Data` variables, by name. If one is refused, none is replaced.

    `coords` gives dimensions new labels. One whose length changes without them counts from 0.
    """
    model, coords = current_model(model), coords or {}
    leaves = {str(node.name): node for node in model.data_vars}
    contents: dict[Node, Node] = {}
    lengths: dict[str, tuple[int, str]] = {}
    for key, value in new_data.items():
        name = str(key.name if isinstance(key, Node) else key)
        if name not in leaves:
            hint = suggestion(name, leaves)
            raise ModelError(f"the model has no pm.Data named {name!r}. {hint}")
        with model:
            new = contents[leaves[name]] = _new_contents(leaves[name], value)
        for dim, n in zip(model.dims.get(name, ()), new.lengths, strict=False):
            if dim and lengths.setdefault(dim, (n, name))[0] != n:
                raise ModelError(
                    f"{name!r} has length {n} along {dim!r}, "
                    f"but {lengths[dim][1]!r} has length {lengths[dim][0]}"
                )
    labels = {
        dim: model.relabelled(dim, lengths[dim][0] if dim in lengths else None, coords.get(dim))
        for dim in [*lengths, *coords]
    }
    for leaf, new in contents.items():
        replace_data(leaf, new)
    for dim, values in labels.items():
        model.set_dim(dim, len(values), values)
