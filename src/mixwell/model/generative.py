"""A model read forwards, as a recipe for making data: observed variables are drawn like the rest."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import Distribution
from mixwell.distributions.transforms import Transform
from mixwell.errors import ModelError, blaming
from mixwell.graph import Node, Shape, Substitution, as_node, placeholder
from mixwell.graph.interpret import frozen
from mixwell.graph.node import PLACEHOLDER, Tag, declared_shape, length
from mixwell.model.inputs import refuse_missing
from mixwell.model.joint import Joint, Unknown


@dataclass(eq=False)
class Variable(Tag):
    """The tag of a random variable's leaf: with its distribution, all that is needed to draw it."""

    constraint: Transform | None = None
    # For an observed variable: the shape that its parameters had when it was made, and the shape
    # to use along the axes where they don't vary.
    parameter_shape: Shape | None = None
    spread_over: tuple[Any, ...] = ()
    # For the observed or the missing elements of an array: those elements of the whole.
    part: Node | None = None


def _recipe(leaf: Node) -> Variable:
    """A distribution that was used as an expression has a plainer tag."""
    tag = leaf.attrs[0]
    return tag if isinstance(tag, Variable) else Variable(tag.name, tag.kind, about=tag.about)


def lengths_now(shape: tuple[Any, ...]) -> Shape:
    return declared_shape([as_node(n) for n in shape])


def _drawn_shape(tag: Variable, distribution: Distribution, spread_over: Shape) -> Shape:
    """Predictions follow the predictors' lengths, even while the observed data keeps its own."""
    if distribution.declared_shape is not None:
        return distribution.shape
    assert tag.parameter_shape is not None
    shape = list(spread_over)
    for axis, n in enumerate(natural := distribution.natural_shape):
        if n != 1 or tag.parameter_shape[axis] != 1:
            shape[axis - len(natural)] = n
    return tuple(shape)


def _sources(node: Node) -> list[Node]:
    if node.op is not PLACEHOLDER:
        return [] if node.value is not None else list(node.args)
    tag = _recipe(node)
    if tag.part is not None:
        return [*node.args, tag.part]
    if tag.about is None:
        raise ModelError(f"{node.name!r} has no distribution to draw from")
    spread = [n for n in tag.spread_over if isinstance(n, Node)]
    return [*node.args, *tag.about.nodes(), *spread]


def lineage(
    outputs: Collection[Node], given: Collection[Node] = (), shapes: bool = False
) -> list[Node]:
    """The outputs and all that goes into them, through distributions too, each after its sources.

    What is `given` is listed but not followed. Nor, without `shapes`, is what only lends a length.
    """
    graph: dict[Node, list[Node]] = {}
    pending = list(outputs)[::-1]
    while pending:
        if (node := pending.pop()) not in graph:
            stops = node in given or (node.op is length and not shapes)
            graph[node] = [] if stops else _sources(node)
            pending += graph[node]
    return list(TopologicalSorter(graph).static_order())


def generative(
    outputs: Mapping[str, Node],
    given: Mapping[Node, Node] | None = None,
    partly_given: Mapping[Node, tuple[np.ndarray, Node]] | None = None,
) -> Joint:
    """The outputs with today's data, and as `unknowns` the variables to draw in order to get them.

    `given` replaces variables or deterministics, whose own ancestors are then not needed.
    `partly_given` has a mask of a variable's elements to draw, and what replaces the others.
    """
    given, partly_given = given or {}, partly_given or {}
    rebuild = Substitution(given, visit=frozen)
    needed, unknowns = set(lineage(outputs.values(), given)), []
    complete: set[Node] = set()
    for leaf in lineage(outputs.values(), given, shapes=True):
        if leaf.op is not PLACEHOLDER or leaf in given:
            continue
        tag = _recipe(leaf)
        with blaming(tag.name):
            if tag.part is not None:
                rebuild.rebuilt[leaf] = rebuild(tag.part)
                continue
            distribution = tag.about.map(rebuild)
            if tag.parameter_shape is not None:
                spread = declared_shape([rebuild(as_node(n)) for n in tag.spread_over])
                shape = _drawn_shape(tag, distribution, spread)
                rebuild.rebuilt[leaf] = placeholder(tag.name, shape, tag.kind)
            if leaf in needed and (drawn := rebuild(leaf)).size:
                distribution.validate()
                distribution.check_fits(drawn.shape, "it is shaped")
                refuse_missing(distribution.nodes(), complete)
                constraint = tag.constraint and tag.constraint.map(rebuild)
                unknowns.append(Unknown(tag.name, drawn, distribution, constraint))
                if leaf in partly_given:
                    mask, others = partly_given[leaf]
                    rebuild.rebuilt[leaf] = mw.where(mask, drawn, others)
    frozen_outputs = {}
    for name, node in outputs.items():
        with blaming(name):
            frozen_outputs[name] = rebuild(node)
    return Joint(unknowns, [], frozen_outputs)
