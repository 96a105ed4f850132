"""The terms of the log density that bear on an unknown, and their sum for each of its elements."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf

import numpy as np

import mixwell.math as mw
from mixwell.analysis.dependence import (
    Dependence,
    anonymous,
    gathered,
    independent_classes,
    numbered,
    summed_into,
)
from mixwell.distributions import Distribution
from mixwell.distributions.counts import Binomial, Categorical, Poisson, trials_log_mass
from mixwell.distributions.domains import Domain
from mixwell.graph import Node, Substitution, as_node, constant, placeholders
from mixwell.graph import elementwise as ew
from mixwell.graph.bounds import Range, bounds
from mixwell.graph.indexing import CHECKED_INDEX, GATHER
from mixwell.graph.linalg import CHOLESKY
from mixwell.graph.reductions import SUM
from mixwell.graph.shapes import BROADCAST, CONCATENATE, RESHAPE, SLICE, ranges
from mixwell.model import Factor, Joint, Unknown

ONE = constant(1.0)


@dataclass(frozen=True, eq=False)
class Term:
    """An array whose sum, times a scalar, is part of the log density; or tests that must all hold."""

    value: Node
    weight: Node = ONE
    is_test: bool = False

    def log(self) -> Node:
        value = mw.where(self.value, 0.0, -inf) if self.is_test else self.value
        return mw.weighted(self.weight, value)

    def map(self, rebuild: Callable[[Node], Node]) -> Term:
        return Term(rebuild(self.value), rebuild(self.weight), self.is_test)


def _counts_failures(node: Node) -> bool:
    """The form that `all` takes."""
    return node.op is SUM and node.args[0].op is ew.logical_not


def _part(whole: Term, arg: Node, factor: Node | None = None) -> Term:
    """An argument of the term, which counts once for each element that it is broadcast to."""
    weight = whole.weight if factor is None else whole.weight * factor
    return Term(arg, weight * copies if (copies := whole.value.size // arg.size) > 1 else weight)


def split(terms: Iterable[Term], depends: Callable[[Node], object]) -> list[Term]:
    """Take the sums and conjunctions apart that `depends` holds for, to show what each part reads."""
    pending = list(terms)[::-1]
    parts: list[Term] = []
    while pending:
        term = pending.pop()
        node, weight = term.value, term.weight
        op, args = node.op, node.args

        part = partial(_part, term)
        if not depends(node) or len(parts) > 100_000:
            parts.append(term)
        elif term.is_test:
            if op is ew.logical_and:
                pending += [replace(term, value=arg) for arg in args]
            elif op is BROADCAST:
                pending.append(replace(term, value=args[0]))
            elif op is ew.equal and args[1].equals(0) and _counts_failures(args[0]):
                pending.append(replace(term, value=args[0].args[0].args[0]))
            else:
                parts.append(term)
        elif op is ew.add or op is ew.subtract:
            pending += [part(args[1], None if op is ew.add else -ONE), part(args[0])]
        elif op in (SUM, BROADCAST, RESHAPE, ew.negative):
            pending.append(part(args[0], -ONE if op is ew.negative else None))
        elif op is ew.multiply and (fixed := [a for a in args if a.size == 1 and not depends(a)]):
            pending.append(part(args[args[0] is fixed[0]], fixed[0].reshape(())))
        elif op is ew.divide and args[1].size == 1 and not depends(args[1]):
            pending.append(part(args[0], 1.0 / args[1].reshape(())))
        elif op is CONCATENATE:
            pending += [Term(arg, weight) for arg in args if arg.size]
        elif op is ew.where and args[2].equals(-inf):
            pending += [Term(args[0], weight, is_test=True), part(args[1])]
        else:
            parts.append(term)
    return parts


def rows_of(node: Node, ndim: int, of_source: Callable[[Node], Node | None]) -> Node | None:
    """Follow whole vectors or matrices, which are the last `ndim` axes, back to where they come from.

    `of_source` gives a number for each member of a source. The result is the number of each of the
    node's members, or None if they aren't simply picked from such sources.
    """
    if node.ndim < ndim:
        return None
    if (found := of_source(node)) is not None:
        return found
    op, leading = node.op, node.ndim - ndim
    if op is CONCATENATE and node.attrs[0] < leading:
        parts = [rows_of(arg, ndim, of_source) for arg in node.args]
        return None if None in parts else mw.concatenate(parts, node.attrs[0])
    if op not in (GATHER, SLICE, RESHAPE, BROADCAST):
        return None
    source, event = node.args[0], node.shape[leading:]
    if (
        source.shape[source.ndim - ndim :] != event
        or (rows := rows_of(source, ndim, of_source)) is None
    ):
        return None
    if op is GATHER:
        return gathered(rows, node.args[1:]) if len(node.args) - 1 <= rows.ndim else None
    if op is SLICE:
        whole = ranges(node.attrs, source.shape)[leading:] == [range(n) for n in event]
        return SLICE(rows, attrs=node.attrs[:leading]) if whole else None
    return op(rows, *node.shape[:leading])


def _category_log_mass(distribution: Distribution, x: Node) -> Node:
    """Looks up one probability, where `p[z]` would first copy a whole row for each element."""
    p, chosen = distribution.p, mw.where(distribution.supports(x), x, 0)
    if p.op is GATHER and len(p.args) == p.args[0].ndim:
        p, rows = p.args[0], p.args[1:]
    else:
        rows = tuple(map(constant, np.indices(p.shape[:-1], sparse=True)))
    # The support has been tested, so the index needs no check of its own.
    key = [*rows, mw.astype(chosen, int)]
    picked = GATHER(p, *key)
    return GATHER(mw.log(p), *key) if p.size <= picked.size or p.op is mw.exp else mw.log(picked)


def _plain_log_mass(distribution: Distribution, x: Node) -> Node:
    """The textbook forms, which show conjugacy, where the families' own guard against huge counts."""
    if type(distribution) is Poisson:
        return mw.xlogy(x, distribution.mu) - distribution.mu - mw.gammaln(x + 1.0)
    n, p = distribution.n, distribution.p
    ways = mw.gammaln(n + 1.0) - mw.gammaln(x + 1.0) - mw.gammaln(n - x + 1.0)
    return trials_log_mass(x, n - x, p) + ways


def _log_density(factor: Factor, textbook: bool) -> Node:
    distribution, x = factor.distribution, factor.value
    if distribution and (textbook or type(distribution) is Categorical):
        form = _plain_log_mass if textbook else _category_log_mass
        return mw.broadcast_to(form(distribution, x), x.shape)
    return factor.elementwise()


def support_ranges(unknowns: Iterable[Unknown]) -> dict[Node, Range]:
    """For each unknown, an interval that holds all its elements, whatever its parents are."""
    known: dict[Node, Range] = {}
    for unknown in unknowns:
        support = unknown.prior.support
        known[unknown.node] = (
            -inf if support.lower is None else bounds(as_node(support.lower), known)[0],
            inf if support.upper is None else bounds(as_node(support.upper), known)[1],
        )
    return known


def connected(unknowns: Sequence[Unknown], links: Iterable[Iterable[Node]]) -> list[list[Unknown]]:
    """The unknowns in groups, with those together that are in one of the links."""
    group = {unknown.node: {unknown.node} for unknown in unknowns}
    for link in links:
        touched = sorted([group[leaf] for leaf in link if leaf in group], key=len)
        for smaller in touched[:-1]:
            touched[-1] |= smaller
            group.update(dict.fromkeys(smaller, touched[-1]))
    found: dict[int, list[Unknown]] = defaultdict(list)
    for unknown in unknowns:
        found[id(group[unknown.node])].append(unknown)
    return list(found.values())


class Blankets:
    """A joint's factors, by the unknowns that they bear on. `beta` tempers those that aren't priors."""

    def __init__(self, joint: Joint, beta: Node = ONE) -> None:
        self.beta, self.unknowns = beta, {unknown.node: unknown for unknown in joint.unknowns}
        self.priors = {unknown.node: unknown.prior_factor() for unknown in joint.unknowns}
        self.ranges = support_ranges(joint.unknowns)
        self._terms: dict[tuple[Factor, bool, bool], list[Term]] = {}
        self._bearing: dict[Node, list[Factor]] = defaultdict(list)
        for factor in [*self.priors.values(), *joint.factors]:
            for leaf in placeholders(factor.nodes()) if factor.value.size else ():
                self._bearing[leaf].append(factor)

    def bounds(self, value: object) -> Range:
        return bounds(as_node(value), self.ranges)

    def factors(self, unknowns: Iterable[Unknown]) -> list[Factor]:
        return list(dict.fromkeys(f for unknown in unknowns for f in self._bearing[unknown.node]))

    def weight(self, factor: Factor) -> Node:
        return ONE if factor.is_prior else self.beta

    def tests(self, factor: Factor) -> list[Term]:
        """The factor's conditions, less those that an unknown's own support already ensures."""
        if factor.distribution is None:
            return []
        distribution = copy.copy(factor.distribution)
        vars(distribution)["params"] = {
            name: domain
            for name, domain in distribution.params.items()
            if not self._lies_in(vars(distribution).get(name), domain)
        }
        conditions = replace(factor, distribution=distribution).conditions()
        return [Term(test, self.weight(factor), is_test=True) for test in conditions]

    def _lies_in(self, parameter: object, domain: Domain) -> bool:
        def inside(source: Node) -> Node | None:
            if source.value is not None:
                holds = source.ndim >= domain.ndim and domain.contains(source).value.all()  # type: ignore[union-attr]
            else:
                support = self.unknowns[source].prior.support if source in self.unknowns else None
                # A subclass stands for one kind of set, such as the simplex.
                holds = type(support) is type(domain) is not Domain and source.ndim >= domain.ndim
            return numbered(source.shape[: source.ndim - domain.ndim]) if holds else None

        varies = isinstance(parameter, Node) and parameter.value is None and domain.ndim
        return bool(varies) and rows_of(parameter, domain.ndim, inside) is not None  # type: ignore[arg-type]

    def terms(
        self, factors: Iterable[Factor], confined: Sequence[Node] = (), plain: bool = False
    ) -> list[Term]:
        """The unknowns in `confined` are known to satisfy their own supports."""
        terms, own = [], {self.priors[leaf] for leaf in confined}
        for factor in factors:
            textbook = plain and type(factor.distribution) in (Poisson, Binomial)
            if (key := (factor, factor in own, textbook)) not in self._terms:
                tested = replace(factor, confined=True) if factor in own else factor
                density = Term(_log_density(factor, textbook), self.weight(factor))
                self._terms[key] = [density, *self.tests(tested)]
            terms += self._terms[key]
        return terms


def _hoisted(node: Node) -> Node:
    """Look up or factorise once, rather than for each copy."""
    op, args = node.op, node.args
    if op is CHECKED_INDEX and args[0].op is BROADCAST:
        small = anonymous(CHECKED_INDEX(args[0].args[0], args[1], attrs=node.attrs))
        return mw.broadcast_to(small, node.shape)
    if op is GATHER and any(index.op is BROADCAST for index in args[1:]):
        indices = [index.args[0] if index.op is BROADCAST else index for index in args[1:]]
        return mw.broadcast_to(GATHER(args[0], *indices), node.shape)
    if op is CHOLESKY and args[0].op in (GATHER, BROADCAST):
        source = args[0].args[0]
        whole = args[0].op is BROADCAST or len(args[0].args) < source.ndim
        if whole and source.size < node.size and source.shape[-2:] == node.shape[-2:]:
            return args[0].op(CHOLESKY(source), *args[0].args[1:])
    return anonymous(node)


def simplifying(replacements: dict[Node, Node] | None = None) -> Substitution:
    """A substitution that also spares work which indexing by a label would repeat."""
    return Substitution(replacements, _hoisted)


class Sites:
    """The elements of one array, each with the sum of the terms that read it.

    Elements of one class share no term, so a change in one shows in its own `density` alone.
    """

    def __init__(self, leaf: Node, terms: Iterable[Term]) -> None:
        self.leaf, self.reads = leaf, Dependence(leaf)
        self.terms = [term for term in split(terms, self.reads) if self.reads(term.value)]

    @cached_property
    def classes(self) -> list[np.ndarray]:
        tables = {self.reads(term.value).elements for term in self.terms}  # type: ignore[union-attr]
        groups = [t.value.reshape(-1, t.shape[-1]) for t in tables if t.value is not None]
        return independent_classes(self.leaf.size, groups)

    @cached_property
    def density(self) -> Node:
        """Flat. Terms that are laid out alike are added before they are dealt out to the elements."""
        alike: dict[tuple[Node, tuple[int, ...]], Node] = defaultdict(lambda: constant(0.0))
        for term in self.terms:
            alike[self.reads(term.value).elements, term.value.shape] += term.log()  # type: ignore[union-attr]
        total = mw.zeros(self.leaf.size)
        for (elements, shape), logs in alike.items():
            level = [axis for axis, n in enumerate(shape) if elements.shape[axis] != n]
            pooled = mw.sum(mw.broadcast_to(logs, shape), level, keepdims=True)
            if elements.shape[-1] == 1:
                total += summed_into(pooled, elements.reshape(pooled.shape), self.leaf.size)
            else:
                total += summed_into(pooled[..., None], elements, self.leaf.size)
        return total
