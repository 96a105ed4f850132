"""Recurrences: a loop over the first axis of some arrays, as one node."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph.elementwise import astype, broadcast_shapes
from mixwell.graph.interpret import Program, Substitution
from mixwell.graph.node import (
    PLACEHOLDER,
    Kind,
    Node,
    Op,
    Shape,
    ancestors,
    as_node,
    placeholder,
    rewrite,
)
from mixwell.graph.shapes import broadcast_to


@dataclass(eq=False)
class Body:
    """One step of a loop, as a graph of its own.

    Its inputs are placeholders: the carries, one element of each sequence, and the values that
    stay fixed. It gives the next carries, and outputs that the loop stacks.
    """

    carries: list[Node]
    elements: list[Node]
    fixed: list[Node]
    updates: list[Node]
    outputs: list[Node]

    @property
    def inputs(self) -> list[Node]:
        return self.carries + self.elements + self.fixed

    @cached_property
    def program(self) -> Program:
        return Program(self.updates + self.outputs, self.inputs)

    def split(self, items: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """Things that match `inputs`, in its three groups."""
        first, second = len(self.carries), len(self.carries) + len(self.elements)
        return list(items[:first]), list(items[first:second]), list(items[second:])

    def input_shapes(self, args: Sequence[Node]) -> list[Shape]:
        starts, sequences, fixed = self.split(args)
        return (
            [x.lengths for x in starts]
            + [x.lengths[1:] for x in sequences]
            + [x.lengths for x in fixed]
        )

    def fitted(self, args: Sequence[Node]) -> "Body":
        """This step with placeholders shaped for `args`, whose data may have been replaced."""
        shapes = self.input_shapes(args)
        if shapes == [leaf.lengths for leaf in self.inputs]:
            return self
        inputs = [_like(leaf, shape) for leaf, shape in zip(self.inputs, shapes, strict=True)]
        rebuild = Substitution(dict(zip(self.inputs, inputs, strict=True)))
        carries, elements, fixed = self.split(inputs)
        updates = [_fit(rebuild(new), old) for new, old in zip(self.updates, carries, strict=True)]
        return Body(carries, elements, fixed, updates, [rebuild(x) for x in self.outputs])


def _like(node: Node, shape: Shape) -> Node:
    return placeholder(node.name or "a value inside scan", shape, node.kind)


def _fit(update: Node, carry: Node) -> Node:
    if broadcast_shapes(update.lengths, carry.lengths) != carry.lengths:
        raise ModelError(
            f"scan's step turns a carry shaped {carry.lengths} into one shaped {update.lengths}: "
            "give `init` the shape that the step returns"
        )
    return broadcast_to(update, carry.shape)


def step_count(node: Node) -> int:
    return node.args[len(node.attrs[0].carries)].lengths[0]


def _check_sequences(args: Sequence[Node], attrs: tuple[Body, bool]) -> Shape:
    shapes = [x.lengths for x in attrs[0].split(args)[1]]
    if not shapes or not all(shape and shape[0] == shapes[0][0] for shape in shapes):
        raise ModelError(f"scan needs sequences of one length, got shapes {shapes}")
    return ()


def result_shapes(node: Node) -> list[Shape]:
    """Those of the last carries, of the carries as each step received them, and of the outputs."""
    body, steps = node.attrs[0].fitted(node.args), step_count(node)
    stacks = [(steps, *x.lengths) for x in body.carries + body.outputs]
    return [x.lengths for x in body.carries] + stacks


def _unpacked(node: Node, packed: np.ndarray) -> list[np.ndarray]:
    shapes = result_shapes(node)
    parts = np.split(packed, np.cumsum([*map(math.prod, shapes)])[:-1])
    return [x.reshape(*shape, packed.shape[-1]) for x, shape in zip(parts, shapes, strict=True)]


def step_through(node: Node, *arrays: np.ndarray) -> np.ndarray:
    """A loop's results, flattened and joined."""
    body, backwards = node.attrs[0].fitted(node.args), node.attrs[1]
    carries, sequences, fixed = body.split(arrays)
    batch, count = max(array.shape[-1] for array in arrays), len(carries)
    packed = np.empty((sum(map(math.prod, result_shapes(node))), batch))
    parts = _unpacked(node, packed)
    for t in range(step_count(node))[:: -1 if backwards else 1]:
        results = body.program(*carries, *[x[t] for x in sequences], *fixed)
        for stack, value in zip(parts[count:], carries + results[count:], strict=True):
            stack[t] = value
        carries = results[:count]
    for last, value in zip(parts, carries, strict=False):
        last[...] = value
    return packed


def _result_kind(args: Sequence[Node], attrs: tuple[int]) -> Kind:
    body = args[0].attrs[0].fitted(args[0].args)
    return (body.carries * 2 + body.outputs)[attrs[0]].kind


# The loop itself, whose attributes are its body and whether it runs backwards. It is no array:
# RESULT picks one of those in `result_shapes`. Its pullback is in gradient.py, since it
# differentiates the body, and backends/evaluation.py has long ones run as machine code.
SCAN = Op("scan", _check_sequences, step_through, folds=False)
RESULT = Op(
    "result",
    lambda args, attrs: result_shapes(args[0])[attrs[0]],
    lambda node, packed: _unpacked(node.args[0], packed)[node.attrs[0]],
    kind=_result_kind,
)


@rewrite(SCAN)
def fit_body(*args_and_attrs: Any) -> Node | None:
    *args, body, backwards = args_and_attrs
    fitted = body.fitted(args)
    return None if fitted is body else SCAN(*args, attrs=(fitted, backwards))


@rewrite(RESULT)
def no_steps(loop: Node, number: int) -> Node | None:
    return None if step_count(loop) else loop.args[number]


def loop(
    carries: dict[Node, Node],
    elements: dict[Node, Node],
    updates: Sequence[Node],
    outputs: Sequence[Node],
    backwards: bool = False,
) -> tuple[list[Node], list[Node]]:
    """The last carries and the stacked outputs of a loop.

    `carries` and `elements` map the step's placeholders to their first values and their
    sequences. What the step computes without them is computed once, outside.
    """
    inside = {*carries, *elements}
    results = [*updates, *outputs]
    outside: dict[Node, None] = {}
    for node in ancestors(results, stop=lambda n: n.op is PLACEHOLDER):
        if node.op is not PLACEHOLDER and any(arg in inside for arg in node.args):
            inside.add(node)
            outside.update((arg, None) for arg in node.args if arg not in inside)
    outside.update((node, None) for node in results if node not in inside)
    fixed = {node: _like(node, node.lengths) for node in outside if node.value is None}
    own = {leaf: _like(leaf, leaf.lengths) for leaf in [*carries, *elements]}
    rebuild = Substitution(own | fixed)
    own_carries = [own[leaf] for leaf in carries]
    body = Body(
        own_carries,
        [own[leaf] for leaf in elements],
        list(fixed.values()),
        [_fit(rebuild(new), old) for new, old in zip(updates, own_carries, strict=True)],
        [rebuild(node) for node in outputs],
    )
    node = SCAN(*carries.values(), *elements.values(), *fixed, attrs=(body, backwards))
    count = len(carries)
    return (
        [RESULT(node, attrs=(i,)) for i in range(count)],
        [RESULT(node, attrs=(2 * count + i,)) for i in range(len(outputs))],
    )


def scan(step: Callable[[Any, Any], Any], init: Any, xs: Any) -> Any:
    """Every value of `carry = step(carry, x)` for each x along the first axis of `xs`, stacked.

    `init` and `xs` may be tuples; the step then receives tuples, and a tuple of stacks is
    returned. The step is called once, on expressions, and may use any variable of the model.
    """
    starts = [as_node(x) for x in (init if isinstance(init, tuple) else [init])]
    sequences = [as_node(x) for x in (xs if isinstance(xs, tuple) else [xs])]
    if not all(x.ndim for x in sequences):
        raise ModelError("scan runs along the first axis of `xs`, which can't be a scalar")
    carries = [placeholder("scan's carry", x.shape, "float") for x in starts]
    elements = [placeholder("scan's x", x.shape[1:], x.kind) for x in sequences]
    new = step(
        tuple(carries) if isinstance(init, tuple) else carries[0],
        tuple(elements) if isinstance(xs, tuple) else elements[0],
    )
    updates = list(new) if isinstance(init, tuple) and isinstance(new, tuple | list) else [new]
    if len(updates) != len(carries) or new is None:
        raise ModelError(f"scan's step must return {len(carries)} value(s), as `init` has")
    updates = [_fit(astype(x, float), old) for x, old in zip(updates, carries, strict=True)]
    stacks = loop(
        dict(zip(carries, starts, strict=True)),
        dict(zip(elements, sequences, strict=True)),
        updates,
        updates,
    )[1]
    return tuple(stacks) if isinstance(init, tuple) else stacks[0]
