"""PyTensor's way to change part of an array: `set_subtensor(x[key], values)`."""

from typing import Any

from mixwell.graph.indexing import add_at, index, set_at
from mixwell.graph.node import Node, Tag, as_node, label
from mixwell.graph.shapes import BROADCAST, CONCATENATE

_NAMELESS = (Tag(""),)


class _Part(Node):
    """Equal to another node, and replaced by it when it is used, but with an origin of its own."""

    __slots__ = ("_plain",)

    def __init__(self, plain: Node) -> None:
        # A copy of a variable would be another variable.
        form = (label, (plain,), _NAMELESS) if plain.name else (plain.op, plain.args, plain.attrs)
        super().__init__(*form, plain.lengths, plain.kind)
        self._plain, self.value = plain, plain.value

    def as_expression(self) -> Node:
        return self._plain


def remembered_index(x: Any, key: Any) -> Node:
    """`x[key]`, with a note of `x` and `key`, of which folding and rewriting leave no trace."""
    x = as_node(x)
    part = index(x, key)
    # Different elements of these can be one node, as those of an array of zeros are.
    if not part.resizable and (x.value is not None or x.op in (BROADCAST, CONCATENATE)):
        part = _Part(part)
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
