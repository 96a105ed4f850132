"""Automatic centring of hierarchical effects.

Let an effect be x = m + s e, with location m, scale s and a standardised e. If the data acted on x
like a normal likelihood of precision q, whose slope at x₀ is h, then given m and s

    e = t² s (h + q (x₀ - m)) + t w,   where t = (1 + q s²)^-½,

for a standard normal w. The sampler moves w. That is the non-centred form where q s² is small and
the centred form where it is large, so one map suits the mouth of a funnel and its neck alike
(after Kleppe 2019, on dynamic rescaling). Each element has its own q, h and x₀: inputs of the
compiled code, which warm-up fits. Any values give the same posterior. An effect that the user has
written as s × z is treated the same way.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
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


class Settings(NamedTuple):
    """Expressions or arrays. With `fitted` and all else zero, the effect is as it was written."""

    fitted: Any
    precision: Any
    slope: Any
    anchor: Any


class Effect:
    """One unknown array, as a function of its free coordinate w and its settings."""

    def __init__(self, unknown: Unknown, outer_scale: Node | None = None) -> None:
        self.unknown, self.written_centred = unknown, outer_scale is None
        self._logarithmic = type(unknown.prior).__name__ == "LogNormal"
        self._parameters = _PARAMETERS[type(unknown.prior).__name__]
        self.location, self._own_scale = (getattr(unknown.prior, name) for name in self._parameters)
        self.scale = self._own_scale if outer_scale is None else self._own_scale * outer_scale
        shape = unknown.node.shape
        self.free = placeholder(unknown.name, shape)
        self.settings = Settings(
            placeholder("fitted"), *[placeholder("setting", shape) for _ in range(3)]
        )
        centre, self.spread = self.conditional(self.location, self.scale, self.settings)
        self.standardised = centre + self.spread * self.free

    def conditional(self, location: Any, scale: Any, settings: Settings) -> tuple[Any, Any]:
        """The mean and sd of e that the settings stand for."""
        # No prior precision and a unit one from the data make w the same as x.
        as_written = 1.0 - settings.fitted if self.written_centred else 0.0
        precision = settings.precision + as_written
        variance = 1.0 / (precision * np.square(scale) + (1.0 - as_written))
        pull = settings.slope + precision * (settings.anchor - location)
        return variance * scale * pull, np.sqrt(variance)

    @property
    def value(self) -> Node:
        value = self.location + self._own_scale * self.standardised
        return mw.exp(value) if self._logarithmic else value

    def position(self) -> Node:
        """w, from the values of the unknowns."""
        value = mw.log(self.unknown.node) if self._logarithmic else self.unknown.node
        centre, spread = self.conditional(self.location, self.scale, self.settings)
        return ((value - self.location) / self._own_scale - centre) / spread

    def prior(self, standardised: Node) -> Factor:
        """The density of e, which holds only where the family's parameters are valid."""
        standard = Normal() if self._logarithmic else copy.copy(self.unknown.prior)
        vars(standard).update(zip(self._parameters, (constant(0.0), constant(1.0)), strict=True))
        return Factor(self.unknown.name, standard, standardised, is_prior=True, confined=True)

    def probes(self) -> list[Node]:
        """What `refit` needs at each draw, after the gradient."""
        leaf = placeholder("standardised", self.free.shape)
        (score,) = gradient(self.prior(leaf).total(), [leaf])
        score = Substitution({leaf: self.standardised})(score)
        return [self.location, self.scale, self.standardised, self.spread, score]

    def refit(self, slopes: np.ndarray, *probes: np.ndarray) -> tuple[Settings, np.ndarray]:
        """The settings that suit some draws, and w under them. The draws are on the last axis."""
        location, scale, standardised, spread, score = probes
        x = location + scale * standardised
        from_data = (slopes / spread - score) / scale
        # The ratio of spreads is exact for a normal likelihood, whatever the draws.
        precision = from_data.std(-1, keepdims=True) / x.std(-1, keepdims=True)
        anchor, slope = x.mean(-1, keepdims=True), from_data.mean(-1, keepdims=True)
        settings = Settings(np.ones(1), precision, slope, anchor)
        centre, spread = self.conditional(location, scale, settings)
        return settings, (standardised - centre) / spread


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
            fits = (scale.size == 1 and scale.ndim <= leaf.ndim) or (
                used is leaf and product.shape == leaf.shape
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


def _is_standard(unknown: Unknown) -> bool:
    location, scale = (
        getattr(unknown.prior, name) for name in _PARAMETERS[type(unknown.prior).__name__]
    )
    return location.equals(0) and scale.equals(1)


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
        and _is_standard(u)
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
