"""The log likelihood of each observation, as expressions of a model's unknowns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import inf

import numpy as np

import mixwell.math as mw
from mixwell.analysis.dependence import NOTHING, Dependence
from mixwell.errors import ModelError, blaming, suggestion
from mixwell.graph import Node, Substitution, as_node, constant, placeholders
from mixwell.graph.bounds import bounds
from mixwell.model import Factor, Joint, Model, Unknown
from mixwell.model.inputs import today

_MOST_VALUES = 100


def _terms(factor: Factor) -> Node:
    terms = factor.elementwise()
    for test in factor.conditions():
        terms = mw.where(test, terms, -inf)
    return terms


def _terms_of_known_elements(factor: Factor, data: np.ndarray) -> Node:
    """For each vector of the data that has some known elements, their marginal density."""
    assert factor.distribution is not None
    batch, vectors = data.shape[:-1], data.reshape(-1, data.shape[-1])
    patterns, pattern_of = np.unique(~np.isnan(vectors), axis=0, return_inverse=True)
    parts, rows = [], []
    for number, pattern in enumerate(patterns):
        if (kept := np.flatnonzero(pattern)).size:
            alike = pattern_of == number
            law = factor.distribution.marginal(kept).at(batch, alike.reshape(batch))
            parts.append(_terms(Factor(factor.name, law, constant(vectors[alike][:, kept]))))
            rows.append(np.flatnonzero(alike))
    return mw.concatenate(parts)[np.argsort(np.concatenate(rows))] if parts else mw.zeros(0)


def log_likelihoods(model: Model, joint: Joint, names: Sequence[str] | None) -> dict[str, Node]:
    """For these observed variables of a frozen model, or for all."""
    factors: dict[str, list[Factor]] = defaultdict(list)
    for factor in joint.factors:
        if factor.distribution and factor.value.value is not None:
            factors[factor.name].append(factor)
        elif factor.distribution and factor.name in model.gaps:
            factors[f"{factor.name}_observed"].append(factor)
    if not factors:
        raise ModelError("the model has no observed variable, and so no likelihood")
    outputs = {}
    for name in factors if names is None else names:
        if name not in factors:
            raise ModelError(f"{name!r} is not an observed variable. {suggestion(name, factors)}")
        with blaming(name):
            parts = [
                _terms(factor)
                if factor.value.value is not None
                else _terms_of_known_elements(factor, today(model.gaps[factor.name][0]))
                for factor in factors[name]
            ]
        outputs[name] = parts[0] if len(parts) == 1 else mw.concatenate([x.ravel() for x in parts])
        if name in model.likelihood_order:
            outputs[name] = outputs[name].ravel()[model.likelihood_order[name]]
    return outputs


def _summed_over(label: Unknown, terms: Node) -> Node | None:
    """The terms with the label summed out, if no two of them read one of its elements."""
    support, reads = label.prior.support, Dependence(label.node)(terms)
    if support.lower is None or support.upper is None or label.prior.event_shape:
        return None
    low, high = bounds(as_node(support.lower))[0], bounds(as_node(support.upper))[1]
    if not high - low < _MOST_VALUES or not reads or not reads.is_fixed or reads.width > 1:
        return None
    elements = np.broadcast_to(reads.elements.eval()[..., 0], terms.shape).astype(int)
    if np.bincount(elements[elements != NOTHING], minlength=1).max() > 1:
        return None
    cases = []
    for value in range(int(low), int(high) + 1):
        at = constant(np.full(label.node.shape, value))
        # A term that reads no element may take the probabilities of any, since they add up to 1.
        weight = label.prior.logp(at).ravel()[elements.clip(0)]
        cases.append(Substitution({label.node: at})(terms) + weight)
    return mw.logsumexp(mw.stack(cases, -1), -1)


def without_own_labels(joint: Joint, likelihoods: Mapping[str, Node]) -> dict[str, Node]:
    """Those of the log likelihoods from which discrete unknowns of single observations can go.

    Given its own label an observation looks better predicted than it is. Leaving it out by
    importance sampling can't mend that, or show it, where the draws of the label never vary.
    """
    uses = Counter(leaf for factor in joint.all_factors() for leaf in placeholders(factor.nodes()))
    # One use is its own prior.
    labels = {u.node: u for u in joint.unknowns if u.is_discrete and uses[u.node] == 2}
    found: dict[str, Node] = {}
    for name, terms in likelihoods.items():
        for leaf in placeholders([terms]):
            if leaf in labels and (summed := _summed_over(labels[leaf], terms)) is not None:
                terms = found[name] = summed
    return found
