"""Evaluate or rebuild a graph, one node at a time."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.errors import ModelError
from mixwell.graph.arrays import float_array
from mixwell.graph.node import (
    DATA,
    PLACEHOLDER,
    Node,
    ancestors,
    apply,
    current_lengths,
    label,
    length,
)


class Program:
    """Evaluates fixed outputs with NumPy. Arrays carry the trailing batch axis that `Op` describes."""

    def __init__(self, outputs: Sequence[Node], inputs: Sequence[Node]) -> None:
        self.outputs, self.inputs = outputs, inputs
        given = set(inputs)

        def is_leaf(node: Node) -> bool:
            return node in given or node.value is not None or node.op is length

        self.steps = [
            (node, () if is_leaf(node) else node.args)
            for node in ancestors(outputs, stop=is_leaf)
            if node not in given
        ]
        self.uses = Counter([arg for _, args in self.steps for arg in args] + list(outputs))

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        values: dict[Node, Any] = dict(zip(self.inputs, arrays, strict=True))
        uses = dict(self.uses)
        with np.errstate(all="ignore"):
            for node, args in self.steps:
                if node.value is not None:
                    values[node] = node.value[..., None]
                    continue
                if node.resizable:
                    current_lengths(node)
                values[node] = node.op.value(node, *[values[arg] for arg in args])
                for arg in args:
                    uses[arg] -= 1
                    if not uses[arg]:
                        del values[arg]
        return [values[node] for node in self.outputs]


def evaluate_batch(
    outputs: Sequence[Node], inputs: Mapping[Node, np.ndarray], count: int
) -> list[np.ndarray]:
    """The outputs at `count` points. Inputs and results are float64, with the points on axis 0."""
    arrays = [np.moveaxis(array, 0, -1) for array in inputs.values()]
    return [
        np.broadcast_to(np.moveaxis(result, -1, 0), (count, *result.shape[:-1]))
        for result in Program(outputs, list(inputs))(*arrays)
    ]


def evaluate(outputs: Sequence[Node], inputs: Mapping[Node, Any]) -> list[np.ndarray]:
    """The outputs at one point, each in its own dtype."""
    arrays = [float_array(value)[0] for value in inputs.values()]
    for node, array in zip(inputs, arrays, strict=True):
        if array.shape != current_lengths(node):
            raise ModelError(f"{node!r} is shaped {node.lengths}, but its value {array.shape}")
    results = Program(outputs, list(inputs))(*[array[..., None] for array in arrays])
    return [
        result[..., 0].astype(node.dtype) for node, result in zip(outputs, results, strict=True)
    ]


class Substitution:
    """Rebuilds expressions with some nodes replaced, sharing the work between calls.

    Rebuilding folds and rewrites again. `visit` may replace each node once it has been rebuilt.
    """

    def __init__(
        self,
        replacements: Mapping[Node, Node] | None = None,
        visit: Callable[[Node], Node] | None = None,
    ) -> None:
        self.rebuilt = dict(replacements or {})
        self.visit = visit

    def __call__(self, output: Node) -> Node:
        rebuilt = self.rebuilt
        if output not in rebuilt:
            for node in ancestors([output], stop=rebuilt.__contains__):
                if node not in rebuilt:
                    args = tuple([rebuilt[arg] for arg in node.args])
                    new = node if args == node.args else apply(node.op, args, node.attrs)
                    rebuilt[node] = self.visit(new) if self.visit else new
        return rebuilt[output]


def frozen(node: Node) -> Node:
    """A `visit` that turns data into constants and drops labels, so that every length is known."""
    if node.op is DATA:
        return node.attrs[0].contents
    return node.args[0] if node.op is label else node


def placeholders(outputs: Sequence[Node]) -> list[Node]:
    """The leaves without a value that the outputs depend on."""
    order = ancestors(outputs, stop=lambda node: node.op is PLACEHOLDER or node.op is length)
    return [node for node in order if node.op is PLACEHOLDER]


class Batch:
    """Many evaluations at once, for a caller that learns the inputs one after another.

    `values` holds what is known so far, each array with the trailing batch axis of `Op`.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.values: dict[Node, np.ndarray] = {}

    def __call__(self, output: Node) -> np.ndarray:
        values = self.values
        with np.errstate(all="ignore"):
            for node in ancestors([output], stop=lambda n: n in values or n.value is not None):
                if node.value is not None:
                    values[node] = node.value[..., None]
                elif node not in values:
                    values[node] = node.op.value(node, *[values[arg] for arg in node.args])
        return values[output]
