"""Normal conditionals: of unknowns that enter the log density only through squares of linear expressions.

Probit and logit factors count as normal too, given one latent number for each of their rows
(Albert and Chib 1993; Polson, Scott and Windle 2013).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import Blankets, Term, split
from mixwell.analysis.conjugacy import Conjugate, Share
from mixwell.analysis.dependence import (
    NOTHING,
    compact,
    depending_on,
    padded_axes,
    summed_into,
    unpacked,
)
from mixwell.analysis.envelope import Envelope, narrow_envelope
from mixwell.analysis.linear import Linear, NotLinearError, Slopes, check_size, scalar_and_array
from mixwell.distributions import FAMILIES, Distribution
from mixwell.distributions.domains import Domain
from mixwell.graph import Node, Shape, Substitution, as_node, constant, placeholder
from mixwell.graph import elementwise as ew
from mixwell.graph.gradient import pull_back
from mixwell.graph.indexing import GATHER
from mixwell.graph.linalg import SOLVE
from mixwell.graph.shapes import BROADCAST
from mixwell.model import Factor, Unknown

# A latent number costs time for each trial, so with more than this many a row slicing is faster.
MOST_TRIALS = 50


@dataclass(frozen=True, eq=False)
class Latent:
    """One number for each row of a probit or logit factor, which is drawn afresh before each use."""

    is_probit: bool
    node: Node
    predictor: Node
    successes: Node
    trials: Node


@dataclass(frozen=True, eq=False)
class Quadratic:
    """-½ rᵀ W r for each row r of `residual`, plus `pull` × r if there is one.

    W is the last two axes of `precision` where `is_joint`, and otherwise each element is a row.
    """

    residual: Node
    precision: Node
    is_joint: bool = False
    pull: Node | None = None

    def force(self) -> Node:
        """The derivative with respect to the residual."""
        r, W = self.residual, self.precision
        if self.is_joint:
            return -(r @ W if W.ndim == 2 else mw.sum(W * r[..., None, :], -1))
        return -mw.weighted(W, r) if self.pull is None else self.pull - W * r


def _probit_predictor(p: Node) -> Node | None:
    """The x of Φ(x), written with erfc or erf."""
    if p.op is ew.multiply and any(arg.equals(0.5) for arg in p.args):
        doubled = p.args[p.args[0].equals(0.5)]
        if doubled.op is ew.erfc:
            return -math.sqrt(2) * doubled.args[0]
        if doubled.op is ew.add and any(arg.equals(1) for arg in doubled.args):
            centred = doubled.args[doubled.args[0].equals(1)]
            return math.sqrt(2) * centred.args[0] if centred.op is ew.erf else None
    return None


def _latent(factor: Factor, distribution: Distribution) -> Latent | None:
    p, shape = distribution.p, factor.value.shape
    predictor = p.args[0] if p.op is ew.sigmoid else _probit_predictor(p)
    trials = as_node(vars(distribution).get("n", 1))
    if predictor is None or trials.value is None or trials.value.mean() > MOST_TRIALS:
        return None
    node, predictor = placeholder("latent", shape), mw.broadcast_to(predictor, shape)
    return Latent(p.op is not ew.sigmoid, node, predictor, factor.value, trials)


class Gaussian:
    """The normal conditional of some unknowns together, whose elements are numbered in one sequence.

    Raises `NotLinearError` if they have none. `limits` truncate it, where a lone unknown's prior is bounded.
    """

    def __init__(
        self, blankets: Blankets, unknowns: Sequence[Unknown], augment: bool = False
    ) -> None:
        self.blankets, self.unknowns, self._augment = blankets, unknowns, augment
        self.leaves = [unknown.node for unknown in unknowns]
        self._depends, linear = depending_on(self.leaves), Linear(self.leaves)
        self.size, self.factors = linear.size, blankets.factors(unknowns)
        self.latents: list[Latent] = []
        self.limits = [limit for unknown in unknowns for limit in self._limits(unknown)]
        self.quadratics = [q for factor in self.factors for q in self._quadratics(factor)]
        self.slopes = [linear(quadratic.residual) for quadratic in self.quadratics]

    def _require_free(self, *nodes: Node) -> None:
        if any(map(self._depends, nodes)):
            raise NotLinearError

    def _limits(self, unknown: Unknown) -> list[Node]:
        support = unknown.prior.support
        interval = type(support) is Domain and not (support.own_transform or support.obstacle)
        if unknown.is_discrete or unknown.transform or not interval:
            raise NotLinearError
        if support.lower is None and support.upper is None:
            return []
        if len(self.unknowns) > 1:
            raise NotLinearError
        return [
            mw.broadcast_to(default if bound is None else bound, unknown.node.shape)
            for bound, default in ((support.lower, -math.inf), (support.upper, math.inf))
        ]

    def _quadratics(self, factor: Factor) -> Iterator[Quadratic]:
        distribution, value, weight = (
            factor.distribution,
            factor.value,
            self.blankets.weight(factor),
        )
        family = type(distribution)
        if distribution and family is FAMILIES["MvNormal"] and not factor.constraint:
            matrix = getattr(distribution, distribution.form)
            self._require_free(matrix)
            if distribution.form == "chol":
                matrix = mw.tril(matrix) @ mw.tril(matrix).mT
            precision = matrix if distribution.form == "tau" else _inverse(matrix)
            yield Quadratic(value - distribution.mu, weight * precision, is_joint=True)
        elif distribution and family in (FAMILIES["Bernoulli"], FAMILIES["Binomial"]):
            if not (self._augment and (latent := _latent(factor, distribution))):
                raise NotLinearError
            self._require_free(value)
            self.latents.append(latent)
            if latent.is_probit:
                yield Quadratic(latent.predictor, mw.astype(latent.trials, float), pull=latent.node)
            else:
                yield Quadratic(latent.predictor, latent.node, pull=value - 0.5 * latent.trials)
        else:
            for term in split(self.blankets.terms([factor], self.leaves), self._depends):
                if term.is_test:
                    self._require_free(term.value)
                for residual, multiple in self._squares(term.value, term.weight):
                    yield Quadratic(mw.broadcast_to(residual, term.value.shape), -2.0 * multiple)

    def _squares(self, node: Node, multiple: Node) -> Iterator[tuple[Node, Node]]:
        """Pairs of r and c such that `multiple` times the node is Σ c r², but for what is free."""
        op, args = node.op, node.args
        if not self._depends(node):
            return
        if op is ew.square:
            yield args[0], multiple
        elif op in (ew.add, ew.subtract, ew.negative, BROADCAST):
            for number, arg in enumerate(args):
                negated = op is ew.negative or (op is ew.subtract and number == 1)
                yield from self._squares(arg, -multiple if negated else multiple)
        elif op is ew.where:
            self._require_free(args[0])
            yield from self._squares(args[1], mw.where(args[0], multiple, 0.0))
            yield from self._squares(args[2], mw.where(args[0], 0.0, multiple))
        elif op in (ew.multiply, ew.weighted, ew.divide):
            inner, factor = args if op is ew.divide or self._depends(args[0]) else args[::-1]
            self._require_free(factor)
            yield from self._squares(
                inner, multiple / factor if op is ew.divide else multiple * factor
            )
        else:
            raise NotLinearError

    @cached_property
    def gradient(self) -> Node:
        """Of the log density, flat, at the unknowns' current values."""
        seeds = [(q.residual, q.force()) for q in self.quadratics]
        return mw.concatenate([slope.ravel() for slope in pull_back(seeds, self.leaves)])

    def _pairs(self) -> Iterator[tuple[Quadratic, Slopes, Slopes]]:
        for quadratic, parts in zip(self.quadratics, self.slopes, strict=True):
            for a, b in combinations_with_replacement(parts, 2):
                yield quadratic, a, b

    @staticmethod
    def _crossed(quadratic: Quadratic, a: Node, b: Node) -> tuple[Node, Node]:
        """Two tables laid out against each other: four last axes, two for each one's row and width."""
        first, second = (
            x.shape if quadratic.is_joint else (*x.shape[:-1], 1, x.shape[-1]) for x in (a, b)
        )
        return a.reshape((*first, 1, 1)), b.reshape((*second[:-2], 1, 1, *second[-2:]))

    @cached_property
    def edges(self) -> np.ndarray:
        """The pairs of different elements between which the precision can be other than 0."""
        codes = [np.zeros(0, int)]
        for quadratic, a, b in self._pairs():
            if a.reads.is_fixed and b.reads.is_fixed:
                i, j = (
                    x.value for x in self._crossed(quadratic, a.reads.elements, b.reads.elements)
                )
            elif a is b and a.reads.width == 1 and not quadratic.is_joint:
                continue
            else:
                i, j = a.reads.possible[:, None], b.reads.possible
            check_size(np.broadcast(i, j).size)  # type: ignore[arg-type]
            low, high = np.minimum(i, j), np.maximum(i, j)  # type: ignore[arg-type]
            codes.append((high * self.size + low)[(low != NOTHING) & (low != high)].astype(int))
        return np.stack(np.divmod(np.unique(np.concatenate(codes)), self.size), -1)

    @cached_property
    def envelope(self) -> Envelope | None:
        """How to store the precision, unless it is diagonal."""
        return narrow_envelope(self.size, self.edges) if len(self.edges) else None

    def _products(
        self, quadratic: Quadratic, a: Slopes, b: Slopes, places: Shape
    ) -> tuple[Node, Node]:
        """A scalar and an array: aᵀ W b, summed over the axes on which `places` has length 1."""
        shape, (scalar, weights) = quadratic.residual.shape, scalar_and_array(quadratic.precision)
        scalar = scalar * a.scale * b.scale
        if (
            not quadratic.is_joint
            and math.prod(places[:-4]) == 1
            and min(a.reads.width, b.reads.width) > 1
        ):
            left, right = (
                mw.broadcast_to(x, (*shape, x.shape[-1])).reshape(-1, x.shape[-1])
                for x in (a.values * weights[..., None], b.values)
            )
            return scalar, (left.T @ right).reshape(places)
        if quadratic.is_joint:
            rows, n, weights = shape[:-1], shape[-1], padded_axes(weights, max(weights.ndim, 2))
            weights = weights[..., None, :, None]
        else:
            rows, n, weights = shape, 1, weights.reshape((*weights.shape, 1, 1, 1, 1))
        left, right = self._crossed(quadratic, a.values, b.values)
        whole = (*rows, n, a.reads.width, n, b.reads.width)
        check_size(math.prod(whole))
        products = mw.broadcast_to(weights * (left * right), whole)
        return scalar, mw.sum(
            products, [i for i, n in enumerate(places) if n != whole[i]], keepdims=True
        )

    @staticmethod
    def _by_label(
        quadratic: Quadratic, part: Slopes, place: Callable[[Node, Node], Node], count: int
    ) -> Node:
        """The entries from rows that each read the one element that a label picks.

        Keeping the rows' own shape lets this share the gradient's loop, and store nothing by row.
        """
        i, slope = (x.reshape(x.shape[:-1]) for x in (part.reads.elements, part.values))
        shape, (scalar, weights) = quadratic.residual.shape, scalar_and_array(quadratic.precision)
        places = mw.where(i >= 0, place(mw.maximum(i, 0), mw.maximum(i, 0)), NOTHING)
        values = padded_axes(weights * mw.square(slope), len(shape))
        return scalar * mw.square(part.scale) * summed_into(values, places, count, shape)

    def precision(self, place: Callable[[Node, Node], Node], count: int) -> Node:
        """`count` entries, of which `place(i, j)` says where those at (i, j) and (j, i) go, if anywhere."""
        total = mw.zeros(count)
        by_scale: dict[Node, list[tuple[Node, np.ndarray]]] = defaultdict(list)
        for quadratic, a, b in self._pairs():
            if a is b and a.reads.width == 1 and not (a.reads.is_fixed or quadratic.is_joint):
                total += self._by_label(quadratic, a, place, count)
                continue
            i, j = self._crossed(quadratic, a.reads.elements, b.reads.elements)
            places = mw.where(
                mw.minimum(i, j) >= 0, place(mw.maximum(i, 0), mw.maximum(j, 0)), NOTHING
            )
            if places.value is not None and places.value.max() == NOTHING:
                continue
            scalar, values = self._products(quadratic, a, b, places.shape)
            # One entry stands for both (i, j) and (j, i), and only a part with itself has both.
            if a is not b or places.shape[-4:] != (1, 1, 1, 1):
                values = values * compact(
                    mw.where(mw.eq(i, j), 2.0, 1.0) * (0.5 if a is b else 1.0)
                )
            if places.value is None:
                total += scalar * summed_into(values, places, count)
            else:
                used, among = np.unique(places.value.astype(int), return_inverse=True)
                sums = summed_into(values, constant(among.reshape(places.shape)), used.size)
                by_scale[scalar].append((sums, used))
        parts = [
            (s * values, used) for s, found in by_scale.items() for values, used in _added(found)
        ]
        if not parts:
            return total
        values, places = zip(*parts, strict=True)
        return total + summed_into(mw.concatenate(values), constant(np.concatenate(places)), count)

    def diagonal(self) -> Node:
        return self.precision(lambda i, j: mw.where(mw.eq(i, j), i, NOTHING), self.size)

    @cached_property
    def _solved(self) -> tuple[Node, Node]:
        """The step from the current values to the mean, and the logarithms of the precision's root."""
        if not len(self.edges):
            return self.gradient / self.diagonal(), 0.5 * mw.log(self.diagonal())
        n = self.size
        check_size(10 * n * n)
        lower = self.precision(lambda i, j: mw.maximum(i, j) * n + mw.minimum(i, j), n * n)
        root = mw.cholesky(lower.reshape(n, n))
        half = mw.solve_triangular(root, self.gradient, lower=True)
        return mw.solve_triangular(root, half, lower=True, trans=1), mw.log(mw.diagonal(root))

    def means(self) -> list[Node]:
        return [leaf + step for leaf, step in unpacked(self._solved[0], self.leaves).items()]

    def terms_at(self, centres: Sequence[Node]) -> list[Term]:
        placed = Substitution(dict(zip(self.leaves, centres, strict=True)))
        return [term.map(placed) for term in self.blankets.terms(self.factors)]

    def marginal(self) -> list[Term]:
        """What stands for `factors` once the unknowns are integrated out."""
        return [*self.terms_at(self.means()), Term(-self._solved[1])]

    def as_shares(self, centres: Sequence[Node]) -> NormalConditional | None:
        """The same conditional as sums over rows, if each row reads a single element."""
        pairs = list(zip(self.quadratics, self.slopes, strict=True))
        if any(q.is_joint or len(parts) != 1 or parts[0].reads.width > 1 for q, parts in pairs):
            return None
        placed, shares = Substitution(dict(zip(self.leaves, centres, strict=True))), []
        for quadratic, (part,) in pairs:
            slope, shape = part.scale * part.values[..., 0], quadratic.residual.shape
            amounts = [quadratic.precision * mw.square(slope), placed(quadratic.force()) * slope]
            shares.append(
                Share(
                    shape,
                    part.reads.elements[..., 0],
                    [padded_axes(x, len(shape)) for x in amounts],
                )
            )
        return NormalConditional(
            [*self.unknowns], self.size, shares, self.factors, lambda: self.terms_at(centres)
        )


class NormalConditional(Conjugate):
    """The statistics are each element's precision, and its gradient at a fixed centre."""


def _inverse(matrix: Node) -> Node:
    """Undoes an inverse, and inverts the few matrices of `cov[z]` rather than their many copies."""
    if matrix.op is SOLVE and matrix is mw.inv(matrix.args[0]):
        return matrix.args[0]
    if matrix.op is GATHER and len(matrix.args) < matrix.args[0].ndim:
        return GATHER(_inverse(matrix.args[0]), *matrix.args[1:])
    return mw.inv(matrix)


def _added(parts: list[tuple[Node, np.ndarray]]) -> list[tuple[Node, np.ndarray]]:
    """The fixed ones among some arrays, each with its places, as one."""
    fixed = [(values.value, places) for values, places in parts if values.value is not None]
    if len(fixed) < 2:
        return parts
    values, places = map(np.concatenate, zip(*fixed, strict=True))
    used, among = np.unique(places, return_inverse=True)
    return [(constant(np.bincount(among, values)), used), *[p for p in parts if p[0].value is None]]
