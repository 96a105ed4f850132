"""Automatic centring of hierarchical effects (after Gorinova, Moore and Hoffman 2020).

An effect x with location m and scale s is sampled through w, where

    x - m = (w - c m) (s / s₀)^(1 - c).

With centredness c = 1, w is x itself, which suits an effect that the data pins down. With c = 0 it
is the standardised effect, which suits one that the prior dominates. Each element has its own c.
It and s₀ are inputs of the compiled code, which warm-up sets. An effect that the user has written
as s × z, with z standardised, is moved the other way by the same formula.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import mixwell.math as mw
from mixwell.distributions.normal import Normal
from mixwell.graph import (
    Node,
    Substitution,
    ancestors,
    as_node,
    constant,
    gradient,
    placeholder,
    placeholders,
)
from mixwell.graph import elementwise as ew
from mixwell.graph.bounds import bounds
from mixwell.graph.indexing import GATHER
from mixwell.model import Factor, Joint, Unknown

# The location and the scale of each family that has them.
_PARAMETERS = {
    "Normal": ("mu", "sigma"),
    "LogNormal": ("mu", "sigma"),
    "StudentT": ("mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
}
# A model with more effects than this is written scalar by scalar, and would compile slowly.
_MOST_EFFECTS = 64


@dataclass(frozen=True, eq=False)
class Recentrable(Unknown):
    """An unknown whose kernel can choose its centring."""


class Effect:
    """One unknown array and its settings. Settings of zero leave it as it was written."""

    def __init__(self, unknown: Unknown, outer_scale: Node | None = None) -> None:
        self.unknown, self.written_centred = unknown, outer_scale is None
        self.logarithmic = type(unknown.prior).__name__ == "LogNormal"
        self._location_name, scale_name = _PARAMETERS[type(unknown.prior).__name__]
        self.location: Node = getattr(unknown.prior, self._location_name)
        self.own_scale: Node = getattr(unknown.prior, scale_name)
        self.scale = self.own_scale if outer_scale is None else outer_scale
        self.free = placeholder(unknown.name, unknown.node.shape)
        # 1 - c if it was written centred, and otherwise -c.
        self.power = placeholder("power", unknown.node.shape)
        self.log_reference = placeholder("log reference scale", self.scale.shape)

        self.log_stretch = self.power * (mw.log(self.scale) - self.log_reference)
        self._shift = (1.0 - self.power) * self.location
        self.deviation = (self.free - self._shift) * mw.exp(self.log_stretch)

    @property
    def value(self) -> Node:
        value = self.location + self.deviation
        return mw.exp(value) if self.logarithmic else value

    def position(self) -> Node:
        """w, from the values of the unknowns."""
        value = mw.log(self.unknown.node) if self.logarithmic else self.unknown.node
        return (value - self.location) * mw.exp(-self.log_stretch) + self._shift

    def prior(self, deviation: Node) -> Factor:
        """The density of the deviation, so that a tiny one isn't lost beside the location."""
        centred = Normal(0.0, self.own_scale) if self.logarithmic else copy.copy(self.unknown.prior)
        setattr(centred, self._location_name, constant(0.0))
        return Factor(self.unknown.name, centred, deviation, is_prior=True, confined=True)

    def probes(self) -> list[Node]:
        """What `choose` needs at each draw."""
        leaf = placeholder("deviation", self.free.shape)
        (score,) = gradient(self.prior(leaf).total(), [leaf])
        score = Substitution({leaf: self.deviation})(score)
        return [
            mw.log(self.scale),
            self.own_scale * mw.exp(-self.log_stretch),
            self.own_scale * score,
        ]

    def choose(
        self, slopes: np.ndarray, log_scale: np.ndarray, unit: np.ndarray, score: np.ndarray
    ) -> np.ndarray:
        """The `power` that suits the draws, which are on the last axis.

        If the data gives an element a precision of q, its conditional spread doesn't change with s
        at c = q s² / (1 + q s²). By Stein's identity, q s² is the mean product of the gradient and
        the data's share of it, both with respect to the standardised effect.
        """
        whole = slopes * unit
        relative = np.exp(2 * (log_scale - log_scale.mean(-1, keepdims=True))).mean(-1)
        information = np.maximum((whole * (whole - score)).mean(-1), 0) / relative
        return self.written_centred - information / (1 + information)


def _outer_scales(joint: Joint, standardised: Sequence[Node]) -> dict[Node, Node]:
    """For each of these that is only ever multiplied by one positive scale, that scale."""
    users: dict[Node, list[Node]] = defaultdict(list)
    expressions = [x for f in joint.factors for x in f.nodes()]
    expressions += [x for u in joint.unknowns for x in u.prior.nodes()]
    for node in ancestors(expressions):
        for arg in node.args:
            users[arg].append(node)
    positive = {
        u.node: (0.0, np.inf)
        for u in joint.unknowns
        if u.prior.support.lower is not None
        and not u.is_discrete
        and bounds(as_node(u.prior.support.lower))[0] >= 0
    }
    scales = {}
    for leaf in standardised:
        used = leaf
        # An index may come first, as in `s * z[group]`.
        if len(users[leaf]) == 1 and users[leaf][0].op is GATHER:
            used = users[leaf][0]
        if len(users[used]) == 1 and (product := users[used][0]).op is ew.multiply:
            scale = product.args[product.args[0] is used]
            fits = (
                (scale.size == 1
                and scale.ndim <= leaf.ndim)
                or (used is leaf and product.shape == leaf.shape)
            )
            # A scale for each element is a sparsity prior, whose non-centred form is the better one.
            if (
                fits
                and scale.size < leaf.size
                and scale.op is not ew.absolute
                and bounds(scale, positive)[0] >= 0
            ):
                scales[leaf] = scale
    return scales


def find_effects(joint: Joint, block: Sequence[Unknown]) -> list[Effect]:
    """The effects among a kernel's unknowns whose scale that kernel moves too."""
    if "centring" in joint.disabled or len(block) < 2:
        return []
    eligible = [
        u
        for u in block
        if isinstance(u, Recentrable)
        and type(u.prior).__name__ in _PARAMETERS
        and u.transform is None
        and u.uses_default_transform
    ]
    hierarchical = [
        u
        for u in eligible
        if getattr(u.prior, _PARAMETERS[type(u.prior).__name__][1]).value is None
    ]
    if len(hierarchical) > _MOST_EFFECTS:
        return []
    effects = [Effect(u) for u in hierarchical]
    standardised = {
        u.node: u
        for u in eligible
        if u.node.size > 1
        and type(u.prior).__name__ != "LogNormal"
        and all(x.value is not None for x in u.prior.nodes())
    }
    if standardised:
        scales = _outer_scales(joint, list(standardised))
        plain = {
            u.node
            for u in joint.unknowns
            if u.node not in scales and not placeholders(u.prior.nodes())
        }
        effects += [
            Effect(standardised[z], s)
            for z, s in scales.items()
            if plain.issuperset(placeholders([s]))
        ]
    own = {u.node for u in block}
    return [effect for effect in effects if not own.isdisjoint(placeholders([effect.scale]))]
