"""Sums discrete unknowns out of a model, and leaves the means to draw them back."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mixwell.analysis.blanket import Term
from mixwell.analysis.buckets import MOST_ELEMENTS, Buckets
from mixwell.analysis.elimination import Elimination
from mixwell.analysis.tables import IntractableError
from mixwell.distributions import Distribution
from mixwell.distributions.domains import Domain, one_distribution
from mixwell.errors import IndexRangeError
from mixwell.graph import Node, Substitution, as_node, constant, placeholder, placeholders
from mixwell.graph.bounds import Range, bounds
from mixwell.model import Factor, Joint, Unknown

# Each discrete element that is left behind takes several evaluations of a sum that it bears on.
_MOST_LEFT_BEHIND = 50
# Up to this many combinations of a layer's elements are simply listed.
_FEW_CASES = 200


@dataclass(frozen=True, eq=False)
class Marginal(Joint):
    """A joint whose outputs depend on `noise` too: arrays of independent uniforms on (0, 1)."""

    noise: tuple[Node, ...] = ()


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


def _finite_ranges(joint: Joint) -> dict[Node, tuple[np.ndarray, np.ndarray]]:
    """The least and greatest value of each element of each discrete unknown that has both."""
    known: dict[Node, Range] = {}
    ranges = {}
    for unknown in joint.unknowns:
        node, support = unknown.node, unknown.prior.support
        if (
            not (unknown.is_discrete and node.size)
            or support.lower is None
            or support.upper is None
        ):
            continue
        low, high = (
            np.broadcast_to(bounds(x, known)[side] if x.value is None else x.value, node.shape)
            for side, x in enumerate(map(as_node, (support.lower, support.upper)))
        )
        if (high - low < 2**31).all() and (low <= high).all():
            ranges[node], known[node] = (np.ceil(low), np.floor(high)), (low.min(), high.max())
    return ranges


def terms_as_written(factors: Sequence[Factor]) -> list[Term]:
    tests = dict.fromkeys(test for factor in factors for test in factor.conditions())
    return [Term(f.elementwise()) for f in factors] + [Term(x, is_test=True) for x in tests]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _eliminated(
    leaf: Node, lowest: np.ndarray, counts: np.ndarray, density: Sequence[Term]
) -> Elimination | Buckets:
    """Layers suit what repeats, and buckets a small network that has no such pattern."""
    if 1 < leaf.size <= MOST_ELEMENTS:
        with suppress(IntractableError):
            return Elimination(leaf, lowest, counts, density, _FEW_CASES)
        with suppress(IntractableError):
            return Buckets(leaf, lowest, counts, density)
    return Elimination(leaf, lowest, counts, density)


def _method(elimination: Elimination | Buckets) -> str:
    if isinstance(elimination, Buckets):
        return f"one element at a time, in tables of {elimination.size} values"
    layers = elimination.layers
    if elimination.chain:
        chains = layers.count - int(layers.joined.sum())
        return (
            f"by the forward algorithm, over {layers.count} steps with {layers.states} states"
            + (f" in {chains} chains" if chains > 1 else "")
        )
    if layers.count > 1:
        return f"over {layers.states} values for each of {layers.count} independent parts"
    return f"over {layers.states} values" + (
        ", by running sums" if elimination.uses_running_sums else ""
    )


class _Pass:
    def __init__(self, joint: Joint, keep_priors: bool) -> None:
        self.joint, self.keep_priors = joint, keep_priors
        self.ranges = _finite_ranges(joint)
        self._leaves: dict[Any, set[Node]] = {}

    def leaves(self, item: Unknown | Factor) -> set[Node]:
        """The unknowns in a factor, or in an unknown's prior."""
        if item not in self._leaves:
            factor = item.prior_factor() if isinstance(item, Unknown) else item
            self._leaves[item] = set(placeholders(factor.nodes()))
        return self._leaves[item]

    def groups(self) -> list[list[Unknown]]:
        """The finite unknowns, with those together that factors connect."""
        finite = [u for u in self.joint.unknowns if u.node in self.ranges]
        group = {u.node: {u.node} for u in finite}
        items: list[Unknown | Factor] = [*self.joint.unknowns, *self.joint.factors]
        for item in items:
            touched = sorted([group[x] for x in self.leaves(item) if x in group], key=len)
            for smaller in touched[:-1]:
                touched[-1] |= smaller
                group.update(dict.fromkeys(smaller, touched[-1]))
        found: dict[int, list[Unknown]] = {}
        for unknown in finite:
            found.setdefault(id(group[unknown.node]), []).append(unknown)
        return list(found.values())

    def reduce(self, group: list[Unknown]) -> None:
        """Sum out the whole group; or else one array and then the others, as far as that goes."""
        arrays = sorted([u for u in group if u.node.size > 1], key=lambda u: -u.node.size)
        reasons = []
        for chosen in [group, *([u] for u in arrays[: 4 * (len(group) > 1)])]:
            try:
                self._sum_out({unknown.node for unknown in chosen})
            except IntractableError as error:
                reasons.append(str(error))
            except IndexRangeError:
                reasons.append("an index is out of range at some of its values")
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
        highest = Substitution({node: constant(self.ranges[node][1], "int") for node in nodes})
        return replace(unknown, prior=_Absorbed(unknown.prior.map(highest)))

    def _sum_out(self, nodes: set[Node]) -> None:
        joint = self.joint
        gone = [u for u in joint.unknowns if u.node in nodes]
        children = [u for u in joint.unknowns if u.node not in nodes and self.leaves(u) & nodes]
        touching = [factor for factor in joint.factors if self.leaves(factor) & nodes]
        changed = {child: self._absorbed(child, nodes) for child in children}
        priors = [replace(u.prior_factor(), constraint=None, confined=True) for u in children]
        factors = [*[u.prior_factor() for u in gone], *priors, *touching]

        ends = np.cumsum([u.node.size for u in gone]).tolist()

        def parts(vector: Node) -> Substitution:
            return Substitution({
                u.node: vector[end - u.node.size : end].reshape(u.node.shape)
                for u, end in zip(gone, ends, strict=True)
            })  # fmt: skip

        names = _listed([u.name for u in gone])
        leaf = placeholder(names, (ends[-1],), "int")
        low, high = (np.concatenate([self.ranges[u.node][i].ravel() for u in gone]) for i in (0, 1))
        in_leaf = parts(leaf)
        density = [term.map(in_leaf) for term in terms_as_written(factors)]
        elimination = _eliminated(leaf, low, (high - low + 1).astype(int), density)
        totals = elimination.log_totals()
        left = [x.size for x in placeholders([totals]) if x.kind != "float"]
        if totals.size == 1 and sum(left) > _MOST_LEFT_BEHIND:
            raise IntractableError("many other discrete unknowns bear on the sum")

        noise = placeholder(f"the noise of {names}", (elimination.noise_size,))
        drawn, name = parts(elimination.draw(noise)), (touching or factors)[0].name
        sums = [Factor(name, None, x) for x in (totals, elimination.rest) if not x.equals(0)]
        note = f"marginalisation: {names} summed out {_method(elimination)}, and drawn back exactly"
        self.joint = replace(
            Marginal(**{field.name: getattr(joint, field.name) for field in fields(joint)}),
            unknowns=[changed.get(u, u) for u in joint.unknowns if u.node not in nodes],
            factors=[factor for factor in joint.factors if factor not in touching] + sums,
            outputs={key: drawn(node) for key, node in joint.outputs.items()},
            notes=(*joint.notes, note),
            noise=(*noise_of(joint), noise),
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
