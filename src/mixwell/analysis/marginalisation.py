"""Sums discrete unknowns out of a model, and leaves the means to draw them back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mixwell.analysis.blanket import Term, connected
from mixwell.analysis.summation import Summation, finite_limits
from mixwell.analysis.tables import IntractableError
from mixwell.distributions import Distribution
from mixwell.distributions.domains import Domain, one_distribution
from mixwell.graph import Node, Substitution, as_node, constant, placeholders
from mixwell.model import Factor, Joint, Unknown

# Each discrete element that is left behind takes several evaluations of a sum that it bears on.
_MOST_LEFT_BEHIND = 50


@dataclass(frozen=True, eq=False)
class Marginal(Joint):
    """A joint whose outputs depend on `noise` too: arrays of independent uniforms on (0, 1)."""

    noise: tuple[Node, ...] = ()


@dataclass(frozen=True, eq=False)
class Sum(Factor):
    """Stands for unknowns that are summed out. `options` has the log weight of each part's states."""

    options: Node | None = None


def noise_of(joint: Joint) -> tuple[Node, ...]:
    """The further inputs that a joint's outputs need, each to be filled with fresh uniforms."""
    return joint.noise if isinstance(joint, Marginal) else ()


class _Absorbed(Distribution):
    """Stands for a prior that has gone into a sum: flat, on the support of one that is `like` it."""

    params = {"like": one_distribution}
    proper = False

    def __init__(self, like: Distribution) -> None:
        super().__init__(like=like)

    @property
    def support(self) -> Domain:
        return self.like.support

    @property
    def event_shape(self) -> tuple[Any, ...]:
        return self.like.event_shape

    def conditions(self) -> list[Node]:
        return []

    def log_density(self, x: Node) -> Node:
        return constant(0.0)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        """Good for a starting point only."""
        return self.like.draw(rng, size)


def terms_as_written(factors: Sequence[Factor]) -> list[Term]:
    tests = dict.fromkeys(test for factor in factors for test in factor.conditions())
    return [Term(f.elementwise()) for f in factors] + [Term(x, is_test=True) for x in tests]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


class _Pass:
    def __init__(self, joint: Joint, keep_priors: bool) -> None:
        self.joint, self.keep_priors = joint, keep_priors
        self.limits = finite_limits(joint.unknowns)
        self._leaves: dict[Any, set[Node]] = {}

    def leaves(self, item: Unknown | Factor) -> set[Node]:
        """The unknowns in a factor, or in an unknown's prior."""
        if item not in self._leaves:
            factor = item.prior_factor() if isinstance(item, Unknown) else item
            self._leaves[item] = set(placeholders(factor.nodes()))
        return self._leaves[item]

    def groups(self) -> list[list[Unknown]]:
        """The finite unknowns, with those together that factors connect."""
        items: list[Unknown | Factor] = [*self.joint.unknowns, *self.joint.factors]
        finite = [u for u in self.joint.unknowns if u.node in self.limits]
        return connected(finite, map(self.leaves, items))

    def reduce(self, group: list[Unknown]) -> None:
        """Sum out the whole group; or else one array and then the others, as far as that goes."""
        arrays = sorted([u for u in group if u.node.size > 1], key=lambda u: -u.node.size)
        reasons = []
        for chosen in [group, *([u] for u in arrays[: 4 * (len(group) > 1)])]:
            try:
                self._sum_out({unknown.node for unknown in chosen})
            except IntractableError as error:
                reasons.append(str(error))
            else:
                if others := [unknown for unknown in group if unknown not in chosen]:
                    self.reduce(others)
                return
        note = f"marginalisation leaves {_listed([u.name for u in group])}: {reasons[0]}"
        self.joint = replace(self.joint, notes=(*self.joint.notes, note))

    def _absorbed(self, unknown: Unknown, nodes: set[Node]) -> Unknown:
        """An unknown that stays, though its prior depends on some that go."""
        if self.keep_priors:
            raise IntractableError(f"the prior of {unknown.name} depends on it")
        support = unknown.prior.support
        limits = [as_node(x) for x in (support.lower, support.upper) if x is not None]
        if unknown.transform:
            unknown.transform.map(lambda node: limits.append(node) or node)  # type: ignore[func-returns-value]
        if not nodes.isdisjoint(placeholders(limits)):
            raise IntractableError(f"the support of {unknown.name} depends on it")
        highest = Substitution({node: constant(self.limits[node][1], "int") for node in nodes})
        return replace(unknown, prior=_Absorbed(unknown.prior.map(highest)))

    def _sum_out(self, nodes: set[Node]) -> None:
        joint = self.joint
        gone = [u for u in joint.unknowns if u.node in nodes]
        children = [u for u in joint.unknowns if u.node not in nodes and self.leaves(u) & nodes]
        touching = [factor for factor in joint.factors if self.leaves(factor) & nodes]
        changed = {child: self._absorbed(child, nodes) for child in children}
        priors = [replace(u.prior_factor(), constraint=None, confined=True) for u in children]
        factors = [*[u.prior_factor() for u in gone], *priors, *touching]

        summation = Summation(
            {u.node: self.limits[u.node] for u in gone}, terms_as_written(factors)
        )
        method, names = summation.method, _listed([u.name for u in gone])
        totals = method.log_totals()
        left = [x.size for x in placeholders([totals]) if x.kind != "float"]
        if totals.size == 1 and sum(left) > _MOST_LEFT_BEHIND:
            raise IntractableError("many other discrete unknowns bear on the sum")

        drawn, name = Substitution(summation.drawn()), (touching or factors)[0].name
        sums = [Sum(name, None, totals, options=method.unary), Factor(name, None, method.rest)]
        sums = [factor for factor in sums if not factor.value.equals(0)]
        note = f"marginalisation: {names} summed out {method.describe()}, and drawn back exactly"
        self.joint = replace(
            Marginal(**{field.name: getattr(joint, field.name) for field in fields(joint)}),
            unknowns=[changed.get(u, u) for u in joint.unknowns if u.node not in nodes],
            factors=[factor for factor in joint.factors if factor not in touching] + sums,
            outputs={key: drawn(node) for key, node in joint.outputs.items()},
            notes=(*joint.notes, note),
            noise=(*noise_of(joint), summation.noise),
        )


def marginalised(joint: Joint, keep_priors: bool = False) -> Joint:
    """The joint without the discrete unknowns that can be summed out at a fair cost.

    Its density is the sum of the original's over them, so the normalising constant is the same.
    Its outputs are all still there, and draw them from their exact conditional given `noise_of`.

    Where the prior of another unknown depends on one that goes, that prior joins the sum and leaves
    a flat one behind. With `keep_priors` such unknowns stay, and so every prior stays as it was.
    """
    if "marginalisation" in joint.disabled or not any(u.is_discrete for u in joint.unknowns):
        return joint
    work = _Pass(joint, keep_priors)
    for group in work.groups():
        work.reduce(group)
    return work.joint
