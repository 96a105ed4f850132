"""The one node type of the expression graph, and the only way to make one."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph.arrays import Kind, float_array
from mixwell.graph.operators import Operators

Shape = tuple[int, ...]
Rule = Callable[..., "Node | None"]

OPS: dict[str, Op] = {}


@dataclass(eq=False)
class Op:
    """One row of the table of operations.

    `shape(args, attrs)` gives the result's shape, or raises. `value(node, *arrays)` computes it
    with NumPy: every array is float64 and has one more axis at its end, for a batch of
    evaluations, which has length 1 where the value is shared. `pullback(node, adjoint, wanted)`
    gives the adjoint of each argument that is `wanted`; without one the result is a step function.
    `rules` are tried in turn as `rule(*args, *attrs)` when a node is made.
    """

    name: str
    shape: Callable[[Sequence[Node], Any], Shape]
    value: Callable[..., Any]
    pullback: Callable[[Node, Any, Sequence[bool]], Sequence[Node | None]] | None = None
    kind: Kind | Callable[[Sequence[Node], Any], Kind] = "float"
    # The number of arguments of an operation that acts on each element, and 0 for any other.
    elementwise: int = 0
    # The pullback can give exact zeros to elements whose own derivatives aren't finite.
    discards: bool = False
    # False where the node says more than its value would.
    folds: bool = True
    rules: list[Rule] = field(default_factory=list)

    def __post_init__(self) -> None:
        OPS[self.name] = self

    def kind_of(self, args: Sequence[Node], attrs: Any) -> Kind:
        return self.kind if isinstance(self.kind, str) else self.kind(args, attrs)

    def __call__(self, *args: Any, attrs: tuple[Any, ...] = ()) -> Node:
        return apply(self, tuple([a if type(a) is Node else as_node(a) for a in args]), attrs)

    def __repr__(self) -> str:
        return self.name


def rewrite(*ops: Op) -> Callable[[Rule], Rule]:
    """Make a function one of the `rules` of these operations."""

    def register(rule: Rule) -> Rule:
        for op in ops:
            op.rules.append(rule)
        return rule

    return register


class Node(Operators):
    """An immutable array expression. Equal expressions are the same object.

    Whatever its `kind`, a node is computed in float64, which holds integers up to 2**53 exactly.
    `value` is set where the node depends on constants alone. A node is `resizable` if it depends
    on data that can be replaced; `lengths` is then its shape for today's data, and `shape` holds
    expressions.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "attrs",
        "kind",
        "lengths",
        "op",
        "origin",
        "resizable",
        "value",
    )
    # What `x[key]` was made from, for `set_subtensor`.
    origin: tuple[Node, Any]

    def __init__(
        self, op: Op, args: tuple[Node, ...], attrs: tuple[Any, ...], lengths: Shape, kind: Kind
    ) -> None:
        self.op = op
        self.args = args
        self.attrs = attrs
        self.lengths = lengths
        self.kind = kind
        self.value: np.ndarray | None = None
        self.resizable = False

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.resizable:
            return tuple(length(self, attrs=(axis,)) for axis in range(self.ndim))
        return self.lengths

    @property
    def ndim(self) -> int:
        return len(self.lengths)

    @property
    def size(self) -> Any:
        return math.prod(self.shape if self.resizable else self.lengths)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.kind)

    @property
    def name(self) -> str | None:
        return self.attrs[0].name if self.op in (PLACEHOLDER, DATA, label) else None

    def equals(self, number: float) -> bool:
        """Whether this is the scalar constant `number`."""
        return self.value is not None and not self.lengths and self.value.item() == number

    def __deepcopy__(self, _: Any) -> Node:
        if self.resizable:
            raise TypeError(
                "a copy would share its pm.Data with the original: build the model again"
            )
        return self

    def __repr__(self) -> str:
        if self.value is not None and not self.lengths:
            return repr(self.value.astype(self.dtype).item())
        return self.name or f"<{self.op.name} shaped {self.lengths}>"


@dataclass(eq=False)
class Tag:
    """The identity of a leaf: two leaves with one name are still two leaves."""

    name: str
    kind: Kind = "float"
    contents: Node | None = None
    # Whatever a higher layer keeps with the leaf, such as a variable's distribution.
    about: Any = None


_interned: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_up_to_date: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()
_interning = threading.RLock()


def apply(op: Op, args: tuple[Node, ...], attrs: tuple[Any, ...] = ()) -> Node:
    """The node for `op(*args)`, folded or rewritten where that is possible."""
    key = (op, attrs, *map(id, args))
    if (known := _interned.get(key)) is not None:
        return known
    resizable = any([arg.resizable for arg in args])
    if resizable:
        _refresh_lengths(args)
    kind = op.kind_of(args, attrs)
    try:
        node = Node(op, args, attrs, op.shape(args, attrs), kind)
    except ModelError as error:
        if names := names_in(args):
            error.args = (f"{error}, in an expression of {names}",)
        raise
    node.resizable = resizable
    # Rules may rely on lengths, so those of a resizable node wait until its data is frozen.
    if not resizable:
        if 0 in node.lengths:
            return constant(np.zeros(node.lengths), kind)
        for rule in op.rules:
            if (rewritten := rule(*args, *attrs)) is not None and rewritten.kind == kind:
                return rewritten
        if op is not PLACEHOLDER and all([arg.value is not None for arg in args]):
            with np.errstate(all="ignore"):
                folded = op.value(node, *[arg.value[..., None] for arg in args])  # type: ignore[index]
            if op.folds:
                return _constant(np.asarray(folded[..., 0], np.float64), kind, owned=True)
            node.value = folded[..., 0]
    with _interning:
        return _interned.setdefault(key, node)


def names_in(nodes: Iterable[Node]) -> str:
    """The nearest few named variables that the nodes are made from, for a message."""
    names = [repr(node.name) for node in ancestors(nodes, stop=lambda n: bool(n.name)) if node.name]
    return ", ".join(names[:4])


def _refresh_lengths(nodes: Sequence[Node]) -> None:
    """Infer again the lengths that a replacement of data has outdated."""
    for node in ancestors(nodes, stop=lambda n: not n.resizable or id(n) in _up_to_date):
        if node.resizable and id(node) not in _up_to_date:
            node.lengths = node.op.shape(node.args, node.attrs)
            node.kind = node.op.kind_of(node.args, node.attrs)
            _up_to_date[id(node)] = node


def current_lengths(node: Node) -> Shape:
    """The node's shape for today's data."""
    _refresh_lengths([node])
    return node.lengths


def ancestors(outputs: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """The outputs and all that they depend on, each after its arguments.

    Where `stop(node)` holds, the node is listed but its arguments are not followed.
    """
    order: list[Node] = []
    seen: set[int] = set()
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif id(node) not in seen:
            seen.add(id(node))
            if node.args and not (stop and stop(node)):
                stack.append((node, True))
                stack.extend([(arg, False) for arg in reversed(node.args)])
            else:
                order.append(node)
    return order


def _no_value(node: Node, *_: np.ndarray) -> np.ndarray:
    raise ModelError(
        f"{node.name!r} has no value here: give it one, as in .eval({{variable: 1.0}})"
    )


def as_lengths(lengths: Sequence[Any]) -> Shape:
    """Today's values of the numbers or scalar expressions that give a shape."""
    shape = [x.value if x.value is not None else x.eval() for x in map(as_node, lengths)]
    if any(n.ndim or not float(n).is_integer() for n in shape):
        raise ModelError(f"a shape is made of whole numbers, got {[n.tolist() for n in shape]}")
    return tuple(map(int, shape))


def declared_shape(lengths: Sequence[Any]) -> Shape:
    shape = as_lengths(lengths)
    if any(n < 0 for n in shape):
        raise ModelError(f"a shape can't hold a negative length, got {shape}")
    return shape


def first_shape(args: Sequence[Node], _: Any) -> Shape:
    return args[0].lengths


def first_kind(args: Sequence[Node], _: Any) -> Kind:
    return args[0].kind


CONSTANT = Op("constant", first_shape, lambda node: node.value[..., None])
PLACEHOLDER = Op(
    "placeholder",
    lambda args, _: declared_shape(args),
    _no_value,
    kind=lambda _, attrs: attrs[0].kind,
)
DATA = Op(
    "data",
    lambda _, attrs: attrs[0].contents.lengths,
    lambda node: node.attrs[0].contents.value[..., None],
    kind=lambda _, attrs: attrs[0].contents.kind,
)
label = Op("label", first_shape, lambda _, x: x, lambda _, g, __: [g], first_kind, folds=False)
length = Op(
    "length",
    lambda *_: (),
    lambda node, *_: np.array([float(current_lengths(node.args[0])[node.attrs[0]])]),
    kind="int",
)


@rewrite(length)
def known_length(x: Node, axis: int) -> Node:
    return constant(x.lengths[axis])


def _constant(value: np.ndarray, kind: Kind, owned: bool) -> Node:
    # Large arrays are looked up by a sample of their elements, and then compared in full.
    sampled = value.size > 64
    sample = value.flat[:: value.size // 32] if sampled else value
    key = (kind, value.shape, sample.tobytes())
    with _interning:
        known = _interned.get(key)
        if known is not None and (not sampled or np.array_equal(known.value, value)):  # type: ignore[arg-type]
            return known
        node = Node(CONSTANT, (), (), value.shape, kind)
        node.value = value if owned else value.copy()
        node.value.flags.writeable = False
        _interned[key] = node
    return node


def constant(value: Any, kind: Kind | None = None) -> Node:
    """A node that holds a private copy of `value`."""
    array, natural_kind = float_array(value)
    converted = isinstance(value, np.ndarray) and natural_kind != "float"
    return _constant(array, kind or natural_kind, owned=converted)


@lru_cache(maxsize=1024, typed=True)
def _number(value: float, sign: float) -> Node:
    """The sign keeps 0.0 and -0.0 apart."""
    return _constant(np.array(value, float), "int" if type(value) is int else "float", owned=True)


def as_node(value: Any) -> Node:
    """`value` as an expression. A list or an object array may hold expressions."""
    if type(value) is Node:
        return value
    if type(value) is float or (type(value) is int and abs(value) < 2**63):
        return _number(value, math.copysign(1, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple) and _holds_nodes(value):
        return Operators.functions["stack"](value)
    # What stands for an expression: a comparison, an indexed part, or a distribution.
    return value.as_expression() if hasattr(type(value), "as_expression") else constant(value)


def _holds_nodes(items: Sequence[Any]) -> bool:
    return any(
        isinstance(item, Operators) or (isinstance(item, list | tuple) and _holds_nodes(item))
        for item in items
    )


def placeholder(name: str, shape: Sequence[Any] = (), kind: Kind = "float") -> Node:
    """A new leaf whose value is given later. Its lengths may be expressions of data."""
    return PLACEHOLDER(*shape, attrs=(Tag(name, kind),))


def data(name: str, value: Any) -> Node:
    """A new leaf whose contents `replace_data` can change."""
    contents = constant(value)
    node = Node(DATA, (), (Tag(name, contents=contents),), contents.lengths, contents.kind)
    node.resizable = True
    return node


def replace_data(leaf: Node, contents: Node) -> None:
    """Give a `data` leaf a new constant, of any lengths but the same number of axes."""
    leaf.attrs[0].contents = contents
    _up_to_date.clear()
