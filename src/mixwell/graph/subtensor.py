"""PyTensor's way to change part of an array: `set_subtensor(x[key], values)`."""

import copy
from typing import Any

from mixwell.graph.indexing import add_at, index, set_at
from mixwell.graph.node import Node
from mixwell.graph.shapes import BROADCAST


def remembered_index(x: Node, key: Any) -> Node:
    """`x[key]`, with a note of `x` and `key`, of which folding and rewriting leave no trace."""
    part = index(x, key)
    if part.value is not None and (part.value.size == 1 or part.op is BROADCAST):
        # Every element of an array of zeros is the same node, but each needs its own note.
        part = copy.copy(part)
    part.origin = x, key
    return part


def _origin(part: Any) -> tuple[Node, Any]:
    if not hasattr(part, "origin"):
        raise TypeError(
            f"expected an indexed expression such as x[1:], got {part!r}; "
            "for a NumPy array, use pm.math.set_at(array, key, values)"
        )
    return part.origin


def set_subtensor(part: Node, values: Any) -> Node:
    """The array that `part` was taken from, with that part replaced."""
    return set_at(*_origin(part), values)


def inc_subtensor(part: Node, values: Any) -> Node:
    """The array that `part` was taken from, with `values` added to that part."""
    return add_at(*_origin(part), values)
