"""Integrates conjugate unknowns out of the conditionals of their neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import Blankets, Sites, Term, connected
from mixwell.analysis.conjugacy import Conjugate, Share, power_conditional, wishart_conditional
from mixwell.analysis.dependence import Dependence
from mixwell.analysis.gaussian import Gaussian
from mixwell.analysis.linear import NotLinearError
from mixwell.errors import ModelError
from mixwell.graph import Node, placeholder, placeholders
from mixwell.model import Unknown

Conditional = Conjugate | Gaussian


def conditional_of(
    blankets: Blankets, unknown: Unknown, augment: bool = False
) -> Conditional | None:
    """The unknown's full conditional, if it is of a family that can be drawn from."""
    if found := power_conditional(blankets, unknown) or wishart_conditional(blankets, unknown):
        return found
    with suppress(NotLinearError):
        return Gaussian(blankets, [unknown], augment)
    return None


def _integrable(blankets: Blankets, group: list[Unknown]) -> Conditional:
    found = None
    with suppress(NotLinearError):
        if len(group) == 1:
            found = conditional_of(blankets, group[0])
        elif len(group) == 2:
            found = wishart_conditional(blankets, *group) or wishart_conditional(
                blankets, *group[::-1]
            )
        found = found or Gaussian(blankets, group)
        if isinstance(found, Conjugate) or (not found.limits and found.marginal()):
            return found
    names = " and ".join(repr(unknown.name) for unknown in group)
    raise ModelError(
        f"{names} can't be collapsed{' together' * (len(group) > 1)}: that needs a Dirichlet, beta, "
        "gamma, Wishart, normal or normal–Wishart conditional, which every child must preserve"
    )


def collapsed_groups(blankets: Blankets, unknowns: Sequence[Unknown]) -> list[Conditional]:
    """Unknowns that share a factor are integrated out together."""
    links = [placeholders(factor.nodes()) for factor in blankets.factors(unknowns)]
    return [_integrable(blankets, group) for group in connected(unknowns, links)]


def _other_terms(blankets: Blankets, unknown: Unknown, groups: Sequence[Conditional]) -> list[Term]:
    absorbed = {factor for group in groups for factor in group.factors}
    return blankets.terms([f for f in blankets.factors([unknown]) if f not in absorbed])


def marginal_terms(
    blankets: Blankets, unknown: Unknown, groups: Sequence[Conditional]
) -> list[Term]:
    return _other_terms(blankets, unknown, groups) + [
        t for group in groups for t in group.marginal()
    ]


def flat_amounts(share: Share) -> Node:
    """All of a share's amounts, in a row for each element of its shape."""
    count = int(np.prod(share.shape))
    spread = [mw.broadcast_to(x, share.shape + x.shape[len(share.shape) :]) for x in share.amounts]
    return mw.concatenate([x.reshape(count, -1) for x in spread], 1)


@dataclass
class Tally:
    """Statistics in parts: one that labels leave alone, and shares with each element's label."""

    conditional: Conjugate
    base: Node
    shares: list[tuple[Share, np.ndarray]]


@dataclass
class Labels:
    """Labels that are independent but for the statistics that they add to.

    Normal statistics are taken about `centres`: placeholders, with the values to give them.
    """

    sites: Sites
    tallies: list[Tally]
    centres: dict[Node, Node]


def _tally(conditional: Conjugate, reads: Dependence) -> Tally | None:
    fixed, varying = [], []
    for share in conditional.shares:
        whole = mw.broadcast_to(share.row, share.shape)
        for amount in share.amounts:
            whole += mw.sum(amount, range(len(share.shape), amount.ndim))
        if (read := reads(whole)) is None:
            fixed.append(share)
        elif read.width == 1 and read.elements.value is not None:
            varying.append(
                (share, np.broadcast_to(read.elements.value[..., 0], share.shape).ravel())
            )
        else:
            return None
    totals = Share((conditional.rows,), mw.arange(conditional.rows), conditional.summed(fixed))
    return Tally(conditional, flat_amounts(totals), varying)


def as_labels(blankets: Blankets, unknown: Unknown, groups: Sequence[Conditional]) -> Labels | None:
    """The form in which changing one label costs the same however many there are, if there is one."""
    terms, reads = _other_terms(blankets, unknown, groups), Dependence(unknown.node)
    tallies: list[Tally] = []
    centres: dict[Node, Node] = {}
    for group in groups:
        conditional: Conditional | None = group
        if isinstance(group, Gaussian):
            leaves = [placeholder("centre", leaf.shape) for leaf in group.leaves]
            centres |= dict(zip(leaves, group.means(), strict=True))
            conditional = group.as_shares(leaves)
        if not isinstance(conditional, Conjugate) or not (tally := _tally(conditional, reads)):
            return None
        tallies.append(tally)
        terms += conditional.remainder()
    sites = Sites(unknown.node, terms)
    return Labels(sites, tallies, centres) if len(sites.classes) == 1 else None
