"""Chooses the moves of a Gibbs sweep."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from mixwell.analysis.blanket import Blankets, Sites, Term
from mixwell.analysis.collapsing import (
    Conditional,
    as_labels,
    collapsed_groups,
    conditional_of,
    marginal_terms,
)
from mixwell.analysis.elimination import Elimination
from mixwell.analysis.gaussian import Gaussian
from mixwell.analysis.linear import NotLinearError
from mixwell.analysis.summation import Limits, Summation, finite_limits
from mixwell.analysis.tables import IntractableError
from mixwell.distributions import FAMILIES
from mixwell.errors import ModelError
from mixwell.graph import Node
from mixwell.model import Unknown
from mixwell.sampling.steps.labels import labels_move
from mixwell.sampling.steps.moves import (
    Move,
    conjugate_move,
    enumeration_move,
    gaussian_moves,
    slice_move,
    summation_move,
)
from mixwell.sampling.target import Layout

# The multiplications that one sweep may spend on factorising: for one variable, and for several.
_ONE_BLOCK_BUDGET, _MERGED_BUDGET = 5e8, 2e7
# Of more variables than this, either all form one block or none is joined to another.
_MOST_TRIED_IN_PAIRS = 40
# Up to this many values of a scalar are tried one by one, which compiles faster than a table.
FEW_VALUES = 16


def finite_values(blankets: Blankets, unknown: Unknown) -> range | None:
    """All that an element can be, if trying each beats a slice, which takes about 8 evaluations."""
    (low, high), size = blankets.ranges[unknown.node], unknown.node.size
    if not (unknown.is_discrete and math.isfinite(high - low)):
        return None
    values = range(math.ceil(low), math.floor(high) + 1)
    unordered = type(unknown.prior) in (FAMILIES["Categorical"], FAMILIES["DiscreteMarkovChain"])
    return values if high - low < (math.inf if unordered else max(64, 4096 // size)) else None


def _affordable(conditional: Gaussian, budget: float) -> bool:
    if (envelope := conditional.envelope) is None:
        return True
    return not conditional.limits and envelope.cost <= budget + 200 * conditional.size


@dataclass
class Scheme:
    """Makes moves for the unknowns of one step.

    With `exact` off, all of them are slices. With `jointly` off, elements are drawn one by one.
    `augment` allows latent numbers for probits and logits. `width` and `tunes` are the slices'.
    """

    layout: Layout
    blankets: Blankets
    exact: bool = True
    jointly: bool = True
    augment: bool = False
    width: float = 1.0
    tunes: bool = True

    @cached_property
    def _limits(self) -> dict[Node, Limits]:
        return finite_limits(self.layout.joint.unknowns)

    def _by_density(self, unknown: Unknown, terms: Sequence[Term]) -> Move:
        if self.exact and unknown.node in self._limits:
            sites, values = Sites(unknown.node, terms), finite_values(self.blankets, unknown)
            if move := self._at_once(sites, terms, values):
                return move
            if values:
                return enumeration_move(self.layout, unknown, sites, values)
        return slice_move(self.layout, self.blankets, unknown, terms, self.width, self.tunes)

    def _at_once(self, sites: Sites, terms: Sequence[Term], values: range | None) -> Move | None:
        """A whole chain of states; or a scalar from one table, rather than a value at a time."""
        leaf = sites.leaf
        many_values = leaf.size == 1 and (not values or len(values) > FEW_VALUES)
        if many_values or (self.jointly and values and len(sites.classes) == 2):
            with suppress(IntractableError):
                method = partial(Elimination, most_cases=0)
                summation = Summation({leaf: self._limits[leaf]}, terms, method)
                if values or summation.method.uses_running_sums:
                    return summation_move(self.layout, summation)
        return None

    def _alone(self, unknown: Unknown) -> Move:
        return self._by_density(unknown, self.blankets.terms(self.blankets.factors([unknown])))

    def _normal(self, conditional: Gaussian, budget: float) -> list[Move] | None:
        """The moves, if the budget covers a joint draw."""
        with suppress(NotLinearError):
            if _affordable(conditional, budget):
                return gaussian_moves(self.layout, conditional, conditional.envelope)
        return None

    def _drawn(self, conditional: Conditional) -> list[Move]:
        if not isinstance(conditional, Gaussian):
            return [conjugate_move(self.layout, conditional)]
        if self.jointly and (moves := self._normal(conditional, _ONE_BLOCK_BUDGET)):
            return moves
        with suppress(NotLinearError):
            return gaussian_moves(self.layout, conditional, None)
        return [self._alone(unknown) for unknown in conditional.unknowns]

    def _joined(self, unknowns: Sequence[Unknown], budget: float) -> Gaussian | None:
        with suppress(NotLinearError):
            conditional = Gaussian(self.blankets, unknowns, self.augment)
            return conditional if _affordable(conditional, budget) else None
        return None

    def _merged(self, singles: Sequence[Gaussian]) -> Sequence[Gaussian]:
        """Join as many normal conditionals as stay normal together: a product of two doesn't."""
        unknowns = [unknown for single in singles for unknown in single.unknowns]
        if len(singles) > 1 and (whole := self._joined(unknowns, _MERGED_BUDGET)):
            return [whole]
        if not 2 < len(singles) <= _MOST_TRIED_IN_PAIRS:
            return singles
        groups: list[Gaussian] = []
        for single in singles:
            for number, group in enumerate(groups):
                if larger := self._joined([*group.unknowns, *single.unknowns], _MERGED_BUDGET):
                    groups[number] = larger
                    break
            else:
                groups.append(single)
        return groups

    def block(self, unknowns: Sequence[Unknown]) -> list[Move]:
        """A joint draw that the user has asked for."""
        conditional = self._joined(unknowns, math.inf)
        if conditional and (moves := self._normal(conditional, math.inf)):
            return moves
        if all(unknown.node in self._limits for unknown in unknowns):
            with suppress(IntractableError):
                limits = {unknown.node: self._limits[unknown.node] for unknown in unknowns}
                terms = self.blankets.terms(self.blankets.factors(unknowns))
                return [summation_move(self.layout, Summation(limits, terms))]
        if len(unknowns) == 1 or not self.augment:
            return self.sweep(unknowns, merge=False)
        raise ModelError(
            f"{', '.join(repr(u.name) for u in unknowns)} can't be drawn as a block: that needs normal "
            "or flat priors without bounds, and children whose means are linear in all of them together; "
            "or else finite variables with few enough combinations"
        )

    def sweep(self, unknowns: Sequence[Unknown], merge: bool) -> list[Move]:
        """Labels come first, and then the normal draws, which need no good start."""
        first: list[Move] = []
        last: list[Move] = []
        normals = []
        for unknown in unknowns:
            exact = self.exact and not unknown.is_discrete
            conditional = conditional_of(self.blankets, unknown, self.augment) if exact else None
            if merge and isinstance(conditional, Gaussian) and not conditional.limits:
                normals.append(conditional)
            elif conditional:
                last += self._drawn(conditional)
            else:
                (first if unknown.is_discrete else last).append(self._alone(unknown))
        return first + [move for n in self._merged(normals) for move in self._drawn(n)] + last

    def collapsing(
        self, collapsed: Sequence[Unknown], others: Sequence[Unknown]
    ) -> tuple[list[Move], list[Unknown]]:
        """Moves that ignore the collapsed unknowns and then redraw them; and the others that are left.

        Nothing in between conditions on their old values, so together the moves keep the joint posterior.
        """
        blankets, moves, left = self.blankets, [], []
        groups = collapsed_groups(blankets, collapsed)
        priors = {blankets.priors[unknown.node] for unknown in collapsed}
        for unknown in others:
            own = set(blankets.factors([unknown]))
            near = [group for group in groups if own.intersection(group.factors)]
            # A parent gains from the integral. Another neighbour would only lose its exact draw.
            if not near or (own.isdisjoint(priors) and conditional_of(blankets, unknown)):
                left.append(unknown)
                continue
            values = finite_values(blankets, unknown) if unknown.node.size > 1 else None
            if values and (labels := as_labels(blankets, unknown, near)):
                move = labels_move(self.layout, unknown, labels, values)
            else:
                move = self._by_density(unknown, marginal_terms(blankets, unknown, near))
            move.how += (
                f", with {', '.join(u.name for g in near for u in g.unknowns)} integrated out"
            )
            moves.append(move)
        for group in groups:
            if isinstance(group, Gaussian):
                moves += self.block(group.unknowns)
            else:
                moves.append(conjugate_move(self.layout, group))
                moves += [move for mean in group.unknowns[1:] for move in self.block([mean])]
        return moves, left
