"""Immutable, interned array expressions, with their values and derivatives."""

from mixwell.graph import elementwise, indexing, linalg, reductions, rewrites, shapes
from mixwell.graph.gradient import gradient
from mixwell.graph.interpret import Substitution, evaluate, evaluate_batch, placeholders
from mixwell.graph.node import Node, Op, Shape, ancestors, as_node, constant, placeholder
from mixwell.graph.operators import Operators

__all__ = [
    "Node",
    "Op",
    "Shape",
    "Substitution",
    "ancestors",
    "as_node",
    "constant",
    "evaluate",
    "evaluate_batch",
    "gradient",
    "placeholder",
    "placeholders",
    "rewrites",
]

for _module in (elementwise, shapes, indexing, reductions, linalg):
    Operators.functions.update(
        (name, function) for name, function in vars(_module).items() if callable(function)
    )
Operators.functions.update(
    evaluate=evaluate,
    placeholders=placeholders,
    # NumPy's and SciPy's other names for these, as they arrive in `__array_ufunc__`.
    expit=elementwise.sigmoid,
    psi=elementwise.digamma,
    fabs=elementwise.absolute,
    bitwise_and=elementwise.logical_and,
    bitwise_or=elementwise.logical_or,
    invert=elementwise.logical_not,
    amax=reductions.max,
    amin=reductions.min,
)
