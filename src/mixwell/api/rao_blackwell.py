"""`pm.rao_blackwell`."""

from contextlib import suppress
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import Blankets, Sites, simplifying
from mixwell.analysis.collapsing import conditional_of
from mixwell.analysis.elimination import without_nan
from mixwell.analysis.gaussian import Gaussian
from mixwell.analysis.summation import Summation
from mixwell.analysis.tables import IntractableError
from mixwell.errors import ModelError, suggestion, suggests_keywords
from mixwell.graph import Node
from mixwell.model import Model, Unknown, current_model
from mixwell.results.trace import Trace
from mixwell.sampling.posterior import Draws
from mixwell.sampling.steps.base import Variables, names_of
from mixwell.sampling.steps.scheme import FEW_VALUES, finite_values

__all__ = ["rao_blackwell"]

# An array with more elements than this has each conditioned on the others too, which needs no factorising.
_MOST_JOINTLY = 200


def _probabilities(blankets: Blankets, unknown: Unknown, values: range) -> Node:
    """Of each value, along a new last axis."""
    leaf = unknown.node
    terms = blankets.terms(blankets.factors([unknown]))
    if leaf.size == 1 and len(values) > FEW_VALUES:
        with suppress(IntractableError):
            limits = np.array([values[0]]), np.array([values[-1]])
            logs = Summation({leaf: limits}, terms).method.unary
            return mw.softmax(logs, -1).reshape(*leaf.shape, -1)
    sites = Sites(leaf, terms)
    logs = mw.zeros((leaf.size, len(values)))
    for members in sites.classes:
        moved = np.isin(np.arange(leaf.size), members)
        tried = [mw.where(moved.reshape(leaf.shape), value, leaf) for value in values]
        densities = mw.stack([simplifying({leaf: x})(sites.density) for x in tried], -1)
        logs = mw.where(moved[:, None], densities, logs)
    return mw.softmax(without_nan(logs), -1).reshape(*leaf.shape, -1)


def _expectations(blankets: Blankets, unknown: Unknown) -> dict[str, Node]:
    leaf, name = unknown.node, unknown.name
    if values := finite_values(blankets, unknown):
        p = _probabilities(blankets, unknown, values)
        return {name: mw.sum(p * np.array(values), -1), f"{name}_probabilities": p}
    conditional = conditional_of(blankets, unknown)
    if isinstance(conditional, Gaussian):
        if conditional.limits:
            return {}
        if leaf.size > _MOST_JOINTLY:
            return {
                name: leaf + (conditional.gradient / conditional.diagonal()).reshape(leaf.shape)
            }
    return {name: conditional.means()[0].reshape(leaf.shape)} if conditional else {}


@suggests_keywords
def rao_blackwell(
    trace: Any,
    var_names: Variables = None,
    *,
    model: Model | None = None,
    progressbar: bool = False,
) -> Trace:
    """Each variable's mean given all the others, at every draw of a trace from any sampler.

    Their average estimates the posterior mean, usually with less Monte Carlo error than that of
    the draws. Their spread is not the posterior's.

    var_names: by default, every continuous variable with a conjugate conditional. A finite variable
        `z` also gets `z_probabilities`, with its values from the lowest on along a last axis.
    """
    model = current_model(model)
    draws = Draws.of(trace, model)
    joint, names = model.freeze(), names_of(var_names)
    blankets, unknowns = Blankets(joint), {u.name: u for u in joint.unknowns if u.node.size}
    outputs: dict[str, Node] = {}
    for name in [n for n, u in unknowns.items() if not u.is_discrete] if names is None else names:
        if name not in unknowns:
            raise ModelError(f"the model has no unknown {name!r}. {suggestion(name, unknowns)}")
        outputs |= _expectations(blankets, unknowns[name])
        if names is not None and name not in outputs:
            raise ModelError(
                f"{name!r} has no conditional mean in closed form: it is neither conjugate nor finite"
            )
    if not outputs:
        raise ModelError(
            "no variable has a conjugate conditional; name any finite ones in `var_names`"
        )
    return Trace.of_groups(
        {"posterior": draws.as_group(draws.evaluate(outputs, progressbar), model)}
    )
