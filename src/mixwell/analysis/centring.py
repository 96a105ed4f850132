"""Finds the hierarchical effects of a model, whichever way the user has written them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.analysis.effects import (
    LOCATION_AND_SCALE,
    Bounded,
    CorrelatedRows,
    CorrelatedVector,
    Effect,
    Walk,
)
from mixwell.distributions.bounded import Beta
from mixwell.distributions.gamma import Gamma
from mixwell.distributions.multivariate import MvNormal, ZeroSumNormal
from mixwell.distributions.normal import LogNormal, Normal
from mixwell.distributions.restricted import Truncated
from mixwell.distributions.series import GaussianRandomWalk
from mixwell.graph import Node, ancestors, as_node, constant, placeholders
from mixwell.graph import elementwise as ew
from mixwell.graph.bounds import bounds
from mixwell.graph.indexing import GATHER
from mixwell.graph.linalg import CHOLESKY, MATVEC
from mixwell.model import Joint, Unknown

# A model with more effects than this is written scalar by scalar, and would compile slowly.
_MOST_EFFECTS = 64
# Fitting a correlated effect holds a few matrices of this order for each draw of a window.
_LARGEST_CORRELATED = 200
# Correlated rows are written out column by column.
_MOST_COLUMNS = 5


@dataclass(frozen=True, eq=False)
class Recentrable(Unknown):
    """An unknown whose kernel can choose its centring."""


def _location_and_scale(unknown: Unknown) -> list[Node]:
    return [
        getattr(unknown.prior, name) for name in LOCATION_AND_SCALE.get(type(unknown.prior), ())
    ]


def _roughly_located(prior: Any) -> tuple[Node, Node] | None:
    """About the mean and the standard deviation of the logarithm or logit of a bounded variable."""
    if isinstance(prior, Gamma):
        return mw.log(prior.alpha / prior.beta), 1.0 / mw.sqrt(prior.alpha)
    if isinstance(prior, Beta):
        return mw.log(prior.alpha / prior.beta), mw.sqrt(1.0 / prior.alpha + 1.0 / prior.beta)
    if not (isinstance(prior, Truncated) and type(prior.base) is Normal):
        return None
    mu, sigma, location, scale = prior.base.mu, prior.base.sigma, constant(0.0), constant(0.0)
    ends = [(1.0, prior.lower), (-1.0, prior.upper)]
    for sign, bound in [(sign, bound) for sign, bound in ends if not abs(bound).equals(inf)]:
        if bound.value is not None and np.isinf(bound.value).any():
            return None
        # A typical distance from the bound: that of the mean if it is well inside, sigma if the mean
        # is on the bound, and that of an exponential tail if it is far outside.
        inside = sign * (mu - bound)
        reach = mw.sqrt(mw.square(inside) + 4.0 * mw.square(sigma))
        distance = mw.where(
            inside > 0, 0.5 * (reach + inside), 2.0 * mw.square(sigma) / (reach - inside)
        )
        # With only an upper bound, the free coordinate too grows with the distance from it.
        location = location + (1.0 if scale.equals(0) else -1.0) * mw.log(distance)
        scale = scale + sigma / mw.sqrt(mw.square(distance) + mw.square(sigma))
    return location, scale


def _written_centred(unknown: Unknown) -> Effect | None:
    """An effect whose own prior has a variable for its scale."""
    prior, shape, family = unknown.prior, unknown.node.shape, type(unknown.prior)
    if all(node.value is not None for node in prior.nodes()):
        return None
    kind: type[Effect] = Effect
    if parameters := _location_and_scale(unknown):
        location, scale = parameters
    elif unknown.node.size > 1 and (rough := _roughly_located(prior)):
        kind, (location, scale) = Bounded, rough
    elif family is ZeroSumNormal:
        location, scale = constant(0.0), mw.expand_dims(prior.sigma, tuple(prior.axes))
    elif (
        family is GaussianRandomWalk
        and len(shape) == 1 < shape[0]
        and type(prior.init_dist) is Normal
    ):
        kind, first, step = Walk, prior.init_dist, prior.innovation_dist
        location, scale = (
            mw.concatenate([a[None], mw.full(shape[0] - 1, b)])
            for a, b in ((first.mu, step.mu), (first.sigma, step.sigma))
        )
    elif family is MvNormal and prior.form != "tau":
        location, scale = (
            prior.mu,
            mw.cholesky(prior.cov) if prior.form == "cov" else mw.tril(prior.chol),
        )
        longest = {1: _LARGEST_CORRELATED, 2: _MOST_COLUMNS}.get(len(shape), 0)
        if scale.ndim > 2 or not 1 < shape[-1] <= longest:
            return None
        kind = CorrelatedVector if len(shape) == 1 else CorrelatedRows
    else:
        return None
    return kind(unknown, location, scale) if scale.value is None else None


def _is_standard(unknown: Unknown) -> bool:
    parameters = _location_and_scale(unknown)
    if unknown.node.size < 2 or not parameters or type(unknown.prior) is LogNormal:
        return False
    return (
        parameters[0].equals(0)
        and parameters[1].equals(1)
        and not placeholders(unknown.prior.nodes())
    )


def _written_scaled(joint: Joint, standard: Sequence[Unknown]) -> list[Effect]:
    """The effects among standard unknowns that are only ever multiplied by positive scales."""
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in ancestors([x for factor in joint.all_factors() for x in factor.nodes()]):
        for arg in node.args:
            users[arg].append(node)
    lower_bounds = {u.node: u.prior.support.lower for u in joint.unknowns}
    positive = {
        x: (0.0, inf)
        for x, b in lower_bounds.items()
        if b is not None and bounds(as_node(b))[0] >= 0
    }
    effects: list[Effect] = []
    zero = constant(0.0)
    for unknown in standard:
        used = leaf = unknown.node
        # An index may come first, as in `s * z[group]`.
        if len(users[leaf]) == 1 and users[leaf][0].op is GATHER:
            used = users[leaf][0]
        if len(users[used]) != 1:
            continue
        product = users[used][0]
        if product.op is MATVEC and product.attrs == (1,) and product.args[0].op is CHOLESKY:
            normal = type(unknown.prior) is Normal
            if normal and used is leaf and leaf.size <= _LARGEST_CORRELATED:
                effects.append(CorrelatedVector(unknown, zero, product.args[0], False))
            continue
        scale, indexed = constant(1.0), used is not leaf
        while len(users[used]) == 1 and (product := users[used][0]).op is ew.multiply:
            factor = product.args[product.args[0] is used]
            fits = factor.size == 1 if indexed else product.shape == leaf.shape
            if not fits or factor.ndim > leaf.ndim or bounds(factor, positive)[0] < 0:
                break
            scale, used = scale * factor, product
        if scale.value is None:
            effects.append(Effect(unknown, zero, scale, False))
    # The scale is worked out first, so it must rest on unknowns that need no others.
    scaled = {effect.unknown.node for effect in effects}
    roots = {
        u.node
        for u in joint.unknowns
        if u.node not in scaled and placeholders(u.prior_factor().nodes()) == [u.node]
    }
    return [effect for effect in effects if roots.issuperset(placeholders([effect.scale]))]


def find_effects(joint: Joint, block: Sequence[Unknown]) -> list[Effect]:
    """The effects among a kernel's unknowns whose scale that kernel moves too."""
    eligible = [
        u
        for u in block
        if isinstance(u, Recentrable) and not u.transform and u.uses_default_transform
    ]
    if "centring" in joint.disabled or len(block) < 2 or len(eligible) > 8 * _MOST_EFFECTS:
        return []
    effects = [effect for unknown in eligible if (effect := _written_centred(unknown))]
    if standard := [unknown for unknown in eligible if _is_standard(unknown)]:
        effects += _written_scaled(joint, standard)
    own = {u.node for u in block}
    effects = [effect for effect in effects if not own.isdisjoint(placeholders([effect.scale]))]
    return effects if len(effects) <= _MOST_EFFECTS else []
