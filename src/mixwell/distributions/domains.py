"""The sets that parameters and values live in. Checks, guards and transforms all follow from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import transforms
from mixwell.errors import ModelError, at_position, first_position, number_text
from mixwell.graph import Node, as_node, constant
from mixwell.graph.bounds import bounds


@dataclass(frozen=True, eq=False)
class Domain:
    """The numbers between two bounds, which may be expressions. `ndim` axes make one member."""

    description: str
    lower: Any = None
    upper: Any = None
    # Whether the bounds themselves are left out.
    open: bool = False
    integer: bool = False
    ndim: int = 0
    allows_infinity: bool = False
    holds_distributions: bool = False
    # The map onto the set, where that is more than its bounds imply.
    own_transform: transforms.Transform | None = None
    # Why no sampler can move through the set, if none can.
    obstacle: str = ""

    @property
    def ends(self) -> tuple[Any, Any]:
        """The bounds, which are infinite where there is none."""
        return -inf if self.lower is None else self.lower, inf if self.upper is None else self.upper

    def contains(self, x: Node) -> Node:
        """A test of each element, less the parts that the form of `x` already proves.

        A proof may end on an open bound, as exp(u) does when it underflows: the density is then
        not finite, or is its own limit.
        """
        inside, (low, high) = constant(True), bounds(x)
        proves = x.value is None
        if self.lower is not None and not (proves and low >= bounds(as_node(self.lower))[1]):
            inside = inside & (x > self.lower if self.open else x >= self.lower)
        if self.upper is not None and not (proves and high <= bounds(as_node(self.upper))[0]):
            inside = inside & (x < self.upper if self.open else x <= self.upper)
        if self.integer and x.kind == "float":
            inside = inside & mw.eq(x, mw.floor(x))
        return inside

    def check(self, x: Node, what: str) -> None:
        """Raise if a constant is certainly outside."""
        if x.ndim < self.ndim:
            raise ModelError(f"{what} must be {self.description}, but it is shaped {x.lengths}")
        if x.value is None:
            return
        bad = np.isnan(x.value) if self.allows_infinity else ~np.isfinite(x.value)
        if not bad.any() and (inside := self.fixed().contains(x).value) is not None:
            bad = np.broadcast_to(inside == 0, np.broadcast_shapes(inside.shape, x.lengths))
        if bad.any():
            position = first_position(bad)
            found = np.broadcast_to(x.value, bad.shape)[position]
            got = "a missing value (NaN)" if np.isnan(found) else number_text(found)
            raise ModelError(
                f"{what} must be {self.description}, but has {got}{at_position(position)}"
            )

    def fixed(self) -> Domain:
        """This domain without the bounds that depend on variables."""
        lower, upper = (
            None if isinstance(b, Node) and b.value is None else b for b in (self.lower, self.upper)
        )
        if lower is self.lower and upper is self.upper:
            return self
        return replace(self, lower=lower, upper=upper)

    @property
    def transform(self) -> transforms.Transform:
        if self.obstacle:
            return transforms.Refusal(self.obstacle)
        if self.own_transform:
            return self.own_transform
        if self.integer or (self.lower is None and self.upper is None):
            return transforms.identity
        return transforms.Interval(self.lower, self.upper)


class _Simplex(Domain):
    def contains(self, x: Node) -> Node:
        if (
            x.op is mw.exp
            and x.args[0].op is mw.subtract
            and x is mw.softmax(x.args[0].args[0], -1)
        ):
            return constant(True)
        return transforms.simplex.reaches(x)


class _Trials(Domain):
    def contains(self, x: Node) -> Node:
        """A variable may be continuous, as models of an unknown number of trials often make it."""
        return (nonnegative if x.value is None else count).contains(x)


class _Range(Domain):
    def contains(self, x: Node) -> Node:
        return self.transform.reaches(x)


class _Covariance(Domain):
    def contains(self, x: Node) -> Node:
        """A variable that isn't positive definite has NaN in its factor, and is rejected for that."""
        scale = mw.sqrt(abs(mw.diagonal(x)))
        symmetric = abs(x - x.mT) <= 1e-6 * scale[..., None] * scale[..., None, :]
        return symmetric if x.value is None else symmetric & mw.isfinite(mw.cholesky(x))


@dataclass(frozen=True, eq=False)
class _Counts(Domain):
    total: Any = None

    def contains(self, x: Node) -> Node:
        inside = super().contains(x)
        if self.total is None:
            return inside
        return inside & mw.eq(mw.sum(x, -1), self.total)[..., None]

    def fixed(self) -> Domain:
        return self if self.total.value is not None else replace(self, total=None)


def counts_summing_to(total: Node) -> Domain:
    what, transform = "a vector of counts that sum to n", transforms.Remainder(total)
    return _Counts(what, 0, integer=True, ndim=1, own_transform=transform, total=total)


def range_of(transform: transforms.Transform, description: str, ndim: int) -> Domain:
    """All that a transform reaches."""
    return _Range(description, ndim=ndim, own_transform=transform)


def between(lower: Any, upper: Any, integer: bool = False) -> Domain:
    """From `lower` to `upper`, both included."""
    low, high = (
        number_text(b.value) if b.value is not None and not b.ndim else f"its {side} bound"
        for b, side in ((as_node(lower), "lower"), (as_node(upper), "upper"))
    )
    kind = "a whole number " if integer else ""
    lower, upper = (None if abs(as_node(b)).equals(inf) else b for b in (lower, upper))
    return Domain(f"{kind}between {low} and {high}", lower, upper, integer=integer)


# For parameters that are distributions: one for each element, or several along the last axis.
one_distribution = Domain("a distribution", holds_distributions=True)
distribution_vector = Domain("a vector of distributions", ndim=1, holds_distributions=True)

real = Domain("a finite number")
extended_real = Domain("a number", -inf, inf, allows_infinity=True)
positive = Domain("positive", 0.0, open=True)
nonnegative = Domain("zero or positive", 0.0)
unit_interval = Domain("between 0 and 1", 0.0, 1.0)
open_unit_interval = Domain("strictly between 0 and 1", 0.0, 1.0, open=True)
integer = Domain("a whole number", integer=True)
count = Domain("a whole number, zero or more", 0, integer=True)
trials = _Trials(count.description, 0, integer=True)
binary = Domain("0 or 1", 0, 1, integer=True)
real_vector = Domain("a vector of finite numbers", ndim=1)
positive_vector = Domain("a vector of positive numbers", 0.0, open=True, ndim=1)
real_matrix = Domain("a matrix of finite numbers", ndim=2)
stochastic_matrix = _Simplex("a matrix whose rows are probabilities that sum to 1", ndim=2)
simplex = _Simplex(
    "a vector of non-negative numbers that sum to 1", ndim=1, own_transform=transforms.simplex
)
covariance = _Covariance(
    "a symmetric, positive definite matrix", ndim=2, own_transform=transforms.positive_definite
)
