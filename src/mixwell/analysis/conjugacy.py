"""Gamma, beta, Dirichlet and Wishart conditionals, found by checking every term that bears on an unknown."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import mixwell.math as mw
from mixwell.analysis.blanket import Blankets, Term, rows_of, split
from mixwell.analysis.dependence import NOTHING, depending_on, numbered, padded_axes, summed_into
from mixwell.analysis.powers import LOG, LOG_COMPLEMENT, Basis, Form, Powers, basis_at
from mixwell.distributions import FAMILIES
from mixwell.distributions.domains import covariance, simplex
from mixwell.graph import Node, Shape, Substitution, as_node, constant, placeholders
from mixwell.graph import elementwise as ew
from mixwell.graph.linalg import SOLVE
from mixwell.graph.shapes import BROADCAST
from mixwell.model import Factor, Unknown


@dataclass(frozen=True, eq=False)
class Share:
    """What one term adds to the statistics: over `shape`, each of `amounts` goes to a `row`.

    An amount may have further axes, and the row may be `NOTHING`.
    """

    shape: Shape
    row: Node
    amounts: Sequence[Node]


@dataclass(eq=False)
class Conjugate:
    """A conditional whose statistics, for each of `rows`, are sums of shares.

    `remainder` gives what is left of `factors` without the parts that involve the unknowns.
    """

    unknowns: list[Unknown]
    rows: int
    shares: list[Share]
    factors: list[Factor]
    remainder: Callable[[], list[Term]]

    @property
    def name(self) -> str:
        return type(self).__name__.removesuffix("Conditional").lower()

    def summed(self, shares: Iterable[Share]) -> list[Node]:
        first = self.shares[0]
        totals = [mw.zeros((self.rows, *x.shape[len(first.shape) :])) for x in first.amounts]
        for share in shares:
            totals = [
                total + summed_into(amount, share.row, self.rows, share.shape)
                for total, amount in zip(totals, share.amounts, strict=True)
            ]
        return totals

    @cached_property
    def totals(self) -> list[Node]:
        return self.summed(self.shares)

    def log_normaliser(self) -> list[Node]:
        """Arrays that sum to the logarithm of the integral over the unknowns of their own parts."""
        raise NotImplementedError

    def means(self) -> list[Node]:
        """Of each unknown's elements, in any shape."""
        raise NotImplementedError

    def marginal(self) -> list[Term]:
        """What stands for `factors` once the unknowns are integrated out."""
        return self.remainder() + [Term(part) for part in self.log_normaliser()]


@dataclass(eq=False)
class GammaConditional(Conjugate):
    """x to the power `exponent` has a gamma distribution. The statistics are its shape and rate."""

    exponent: float = 1.0

    @property
    def name(self) -> str:
        return {1: "gamma", -1: "inverse gamma"}.get(self.exponent, "generalised gamma")  # type: ignore[call-overload]

    def log_normaliser(self) -> list[Node]:
        shape, rate = self.totals
        return [mw.gammaln(shape) - shape * mw.log(rate)]

    def means(self) -> list[Node]:
        (shape, rate), order = self.totals, 1 / self.exponent
        moment = mw.exp(mw.gammaln(shape + order) - mw.gammaln(shape) - order * mw.log(rate))
        return [shape / rate if order == 1 else mw.where(shape + order > 0, moment, math.inf)]


@dataclass(eq=False)
class DirichletConditional(Conjugate):
    """The statistic is each cell's concentration. `width` cells in a row make one vector."""

    width: int = 2

    def log_normaliser(self) -> list[Node]:
        cells = self.totals[0].reshape(-1, self.width)
        return [mw.gammaln(cells), -mw.gammaln(mw.sum(cells, -1))]

    def means(self) -> list[Node]:
        cells = self.totals[0].reshape(-1, self.width)
        return [cells / mw.sum(cells, -1, keepdims=True)]


class BetaConditional(DirichletConditional):
    """Each element is the first of two cells."""

    def means(self) -> list[Node]:
        return [super().means()[0][:, 0]]


def _fixed_at(bound: object, number: float) -> bool:
    value = None if bound is None else as_node(bound).value
    return value is not None and bool((value == number).all())


def _share(term: Term, row: Node, *amounts: Node | float) -> Share:
    shape = term.value.shape
    weighted = [mw.weighted(term.weight, amount) for amount in amounts]
    return Share(shape, row, [padded_axes(amount, len(shape)) for amount in weighted])


class Expansion:
    """The terms that bear on a positive unknown, each with its form if it has one."""

    def __init__(self, blankets: Blankets, leaf: Node, terms: Iterable[Term]) -> None:
        self.leaf, depends = leaf, depending_on([leaf])
        self.powers = Powers(leaf, blankets.bounds)
        self.free: list[Term] = []
        self.tests: list[Term] = []
        self.formless: list[Term] = []
        self.forms: list[tuple[Term, Form]] = []
        for term in split(terms, depends):
            if not depends(term.value):
                self.free.append(term)
            elif term.is_test:
                self.tests.append(term)
            elif form := self.powers(term.value):
                self.forms.append((term, form))
            else:
                self.formless.append(term)

    def remainder(self) -> list[Term]:
        inside = Substitution({self.leaf: mw.full(self.leaf.shape, 0.5)})
        left = [
            Term(
                mw.where(form.element >= 0, form.coefficients.get(0.0, 0.0), inside(term.value)),
                term.weight,
            )
            for term, form in self.forms
        ]
        return self.free + left + [test.map(inside) for test in self.tests]

    def summary(self, at_most_one: bool) -> tuple[dict[Basis, Node], list[Term]]:
        """For each element the coefficients of the long terms that have a form; and all other terms."""
        size = self.leaf.size
        totals: dict[Basis, Node] = {}
        others = self.formless + [
            t for t in self.tests if not self.powers.always_holds(t.value, at_most_one)
        ]
        for term, form in self.forms:
            if term.value.size <= 2 * size:
                others.append(term)
                continue
            for basis in filter(None, form.coefficients):
                amount = mw.weighted(term.weight, form.coefficients[basis])
                totals[basis] = totals.get(basis, 0.0) + summed_into(
                    amount, form.element, size, term.value.shape
                )
        return totals, others


def summarised(leaf: Node, coefficients: dict[Basis, Node]) -> list[Term]:
    return [
        Term(mw.weighted(c, basis_at(basis, leaf.ravel()))) for basis, c in coefficients.items()
    ]


def power_conditional(blankets: Blankets, unknown: Unknown) -> Conjugate | None:
    """A gamma, beta or Dirichlet conditional, if that is what the unknown has."""
    leaf, support = unknown.node, unknown.prior.support
    on_simplex, on_unit = support is simplex, _fixed_at(support.upper, 1)
    on_half_line = support.upper is None or _fixed_at(support.upper, math.inf)
    from_zero = _fixed_at(support.lower, 0) and not support.ndim and (on_unit or on_half_line)
    if unknown.is_discrete or unknown.transform or not (on_simplex or from_zero):
        return None
    factors = blankets.factors([unknown])
    found = Expansion(blankets, leaf, blankets.terms(factors, [leaf], plain=True))
    if found.formless or not all(found.powers.always_holds(t.value, on_unit) for t in found.tests):
        return None
    others = {basis for _, form in found.forms for basis in form.coefficients} - {0.0, LOG}

    if from_zero and on_half_line:
        if len(others) != 1 or isinstance(exponent := others.pop(), str):
            return None
        # The change of variable to the power adds 1 to the coefficient of log x.
        shares = [
            Share((leaf.size,), numbered((leaf.size,)), [constant([1 / exponent]), constant([0.0])])
        ]
        for term, form in found.forms:
            log, power = (form.coefficients.get(basis, constant(0.0)) for basis in (LOG, exponent))
            shares.append(_share(term, form.element, log / exponent, -power))
        return GammaConditional([unknown], leaf.size, shares, factors, found.remainder, exponent)

    if not others <= ({LOG_COMPLEMENT} if on_unit else set()):
        return None
    cells = leaf.size * (2 if on_unit else 1)
    shares = [Share((cells,), numbered((cells,)), [constant([1.0])])]
    for term, form in found.forms:
        for side, basis in enumerate((LOG, LOG_COMPLEMENT)):
            if basis in form.coefficients:
                cell = mw.maximum(2 * form.element + side, NOTHING) if on_unit else form.element
                shares.append(_share(term, cell, form.coefficients[basis]))
    family = BetaConditional if on_unit else DirichletConditional
    return family(
        [unknown], cells, shares, factors, found.remainder, 2 if on_unit else leaf.shape[-1]
    )


@dataclass(eq=False)
class WishartConditional(Conjugate):
    """The conditional of precisions, with the means that they scale integrated out if there are two unknowns.

    The statistics are the degrees of freedom, and the sums of the weights w, of w d and of w d dᵀ
    over the deviations d from `centre`. A single number is a matrix of `side` 1, which is the
    unknown to the power `exponent`.
    """

    side: int = 1
    exponent: float = 1.0
    centre: Node | None = None

    @property
    def name(self) -> str:
        return "Wishart" if self.centre is None else "normal–Wishart"

    @cached_property
    def inverse_scale(self) -> Node:
        _, weight, first, second = self.totals
        if self.centre is None:
            return second
        return second - first[:, :, None] * (first / weight[:, None])[:, None, :]

    def log_normaliser(self) -> list[Node]:
        (freedom, weight, *_), n = self.totals, self.side
        log_root = mw.sum(mw.log(mw.diagonal(mw.cholesky(0.5 * self.inverse_scale))), -1)
        gammas = mw.sum(mw.gammaln(0.5 * (freedom[:, None] - mw.arange(n))), -1)
        return [
            gammas - freedom * log_root - (0.0 if self.centre is None else 0.5 * n * mw.log(weight))
        ]

    def means(self) -> list[Node]:
        return [self.totals[0][:, None, None] * mw.inv(self.inverse_scale)]

    def drawn(self, bartlett: Node) -> Node:
        """The precisions, from lower triangles of chi and normal variates."""
        root = mw.solve_triangular(mw.cholesky(self.inverse_scale), bartlett, lower=True, trans=1)
        precision = root @ root.mT
        return (0.5 * (precision + precision.mT)) ** (1 / self.exponent)


def _member_rows(node: Node, leaf: Node, ndim: int) -> Node | None:
    rows = rows_of(node, ndim, lambda x: numbered(x.shape[: x.ndim - ndim]) if x is leaf else None)
    return rows.args[0] if rows is not None and rows.op is BROADCAST else rows


def _scaled_precision(
    distribution: object, leaf: Node, powers: Powers
) -> tuple[Node, Node, float] | None:
    """The row, c and k, where a normal distribution's precision is c times that row to the power k."""
    if type(distribution) is FAMILIES["Normal"]:
        form = powers(distribution.sigma)
        if form is None or (monomial := form.monomial) is None:
            return None
        return form.element, monomial[1] ** -2.0, -2 * monomial[0]
    if type(distribution) is not FAMILIES["MvNormal"] or distribution.form == "chol":
        return None
    matrix, scale, inverted = (
        getattr(distribution, distribution.form),
        constant(1.0),
        distribution.form == "cov",
    )
    while True:
        op, args = matrix.op, matrix.args
        plain = [a for a in args if a.shape[-2:] in ((), (1, 1)) and leaf not in placeholders([a])]
        if plain and (op is ew.multiply or (op is ew.divide and plain == [args[1]])):
            factor = plain[0].reshape(plain[0].shape[:-2])
            scale = scale * factor if (op is ew.multiply) != inverted else scale / factor
            matrix = args[args[0] is plain[0]]
        elif op is SOLVE and matrix is mw.inv(args[0]):
            matrix, inverted = args[0], not inverted
        else:
            row = None if inverted else _member_rows(matrix, leaf, 2)
            return None if row is None else (row, scale, 1.0)


def wishart_conditional(
    blankets: Blankets, precision: Unknown, mean: Unknown | None = None
) -> WishartConditional | None:
    """Of a Wishart precision; or, with `mean`, of a normal–Wishart or normal–gamma pair."""
    leaf, prior, family = precision.node, precision.prior, type(precision.prior)
    unknowns = [precision] if mean is None else [precision, mean]
    own = {unknown.node for unknown in unknowns}
    if any(unknown.transform for unknown in unknowns):
        return None
    if family is FAMILIES["Wishart"] and prior.support is covariance:
        n, shape, exponent, event = leaf.shape[-1], leaf.shape[:-2], 1.0, 1
        freedom, spread = prior.nu, mw.inv(prior.V)
        log_constant = prior.log_density(mw.eye(n)) + 0.5 * mw.trace(spread)
    elif mean and family in (FAMILIES["Gamma"], FAMILIES["InverseGamma"]):
        n, shape, exponent, event = 1, leaf.shape, 1.0 if family is FAMILIES["Gamma"] else -1.0, 0
        freedom, spread = 2.0 * prior.alpha, 2.0 * prior.beta[..., None, None]
        log_constant = prior.alpha * mw.log(prior.beta) - mw.gammaln(prior.alpha)
    else:
        return None
    if not own.isdisjoint(placeholders(prior.nodes())):
        return None
    if mean and (mean.node.size != math.prod(shape) * n or mean.node.shape[: len(shape)] != shape):
        return None

    def share(over: Shape, row: Node, *amounts: Node) -> Share:
        padded = [padded_axes(x, len(over) + k) for x, k in zip(amounts, (0, 0, 1, 2), strict=True)]
        return Share(over, row, padded)

    factors, powers = blankets.factors(unknowns), Powers(leaf, blankets.bounds)
    shares = [share(shape, numbered(shape), freedom, constant(0.0), mw.zeros(n), spread)]
    remainder = [Term(mw.broadcast_to(log_constant, shape))]
    # Sums of squares about a point near the data keep their digits.
    data = [
        f.value.value.reshape(-1, n)
        for f in factors
        if f.value.value is not None and not f.value.size % n
    ]
    centre = constant(data[0].mean(0) if data else [0.0] * n)
    for factor in factors:
        if factor is blankets.priors[leaf]:
            remainder += [t for t in blankets.tests(factor) if leaf not in placeholders([t.value])]
            continue
        distribution, weight = factor.distribution, blankets.weight(factor)
        found = _scaled_precision(distribution, leaf, powers)
        if found is None or found[2] != exponent or len(distribution.event_shape) != event:  # type: ignore[union-attr]
            return None
        row, scale, _ = found
        value, location = factor.value, distribution.mu  # type: ignore[union-attr]
        over, counted = value.shape[: value.ndim - event], weight
        if mean:
            if factor is blankets.priors[mean.node]:
                # Integrating the mean out uses up the degree of freedom that its prior adds.
                value, location, counted = location, value, constant(0.0)
            rows = _member_rows(location, mean.node, event)
            if rows is None or mw.broadcast_to(rows, over) is not mw.broadcast_to(row, over):
                return None
        deviation = (value if event else value[..., None]) - (centre if mean else location)
        if not own.isdisjoint(placeholders([deviation, scale, row])):
            return None
        w = mw.weighted(weight, scale)
        first = w[..., None] * deviation
        shares.append(
            share(over, row, counted, w, first, first[..., None] * deviation[..., None, :])
        )
        remainder += [
            Term(mw.broadcast_to(0.5 * n * (mw.log(scale) - math.log(2 * math.pi)), over), weight),
            Term(scale > 0, weight, is_test=True),
        ]
    return WishartConditional(
        unknowns,
        math.prod(shape),
        shares,
        factors,
        lambda: remainder,
        n,
        exponent,
        centre if mean else None,
    )
