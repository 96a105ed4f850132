"""Monotone functions of a distribution, such as `pm.math.exp(pm.Normal.dist()) + 1`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions.base import Anonymous, Distribution, nested
from mixwell.distributions.domains import Domain, between, one_distribution, real
from mixwell.errors import ModelError
from mixwell.graph import Node, Op, as_node, placeholders
from mixwell.graph.bounds import bounds


@dataclass(frozen=True)
class _Step:
    """y as a function of x and of another argument c: the inverse, log |dx/dy|, and the direction."""

    inverse: Callable[[Node, Node], Node]
    log_slope: Callable[[Node, Node], Any] = lambda y, c: 0.0
    rises: Callable[[Node], Any] = lambda c: True
    needs_positive: bool = False


_SHIFT = _Step(lambda y, c: y - c)
_SCALE = _Step(lambda y, c: y / c, lambda y, c: -mw.log(abs(c)), lambda c: c > 0)
# By the operation, and by which of its arguments x is.
_STEPS: dict[tuple[Op, int], _Step] = {
    (mw.add, 0): _SHIFT,
    (mw.add, 1): _SHIFT,
    (mw.subtract, 0): _Step(lambda y, c: y + c),
    (mw.subtract, 1): _Step(lambda y, c: c - y, rises=lambda c: False),
    (mw.negative, 0): _Step(lambda y, c: -y, rises=lambda c: False),
    (mw.multiply, 0): _SCALE,
    (mw.multiply, 1): _SCALE,
    (mw.divide, 0): _Step(lambda y, c: y * c, lambda y, c: mw.log(abs(c)), lambda c: c > 0),
    (mw.divide, 1): _Step(
        lambda y, c: c / y,
        lambda y, c: mw.log(abs(c)) - 2.0 * mw.log(abs(y)),
        lambda c: c < 0,
        True,
    ),
    (mw.exp, 0): _Step(lambda y, c: mw.log(y), lambda y, c: -mw.log(y)),
    (mw.log, 0): _Step(lambda y, c: mw.exp(y), lambda y, c: y, needs_positive=True),
    (mw.sqrt, 0): _Step(
        lambda y, c: mw.square(y), lambda y, c: mw.log(2.0 * y), needs_positive=True
    ),
    (mw.sigmoid, 0): _Step(lambda y, c: mw.logit(y), lambda y, c: -mw.log(y) - mw.log1p(-y)),
}


def _is_positive(node: Node) -> bool:
    """Whether the expression's form and its variables' supports prove it."""
    known = {}
    for leaf in placeholders([node]):
        prior = leaf.attrs[0].about
        if isinstance(prior, Distribution) and prior.support.lower is not None:
            known[leaf] = (bounds(as_node(prior.support.lower))[0], inf)
    return bounds(node, known)[0] >= 0


class _Mapped(Distribution):
    """One operation on a draw from `base`, whose other argument, if it has one, is `other`."""

    params = {"base": one_distribution, "other": real}

    def __init__(self, base: Distribution, op: Op, position: int, others: list[Node]) -> None:
        super().__init__(base=nested(base, "base"), other=others[0] if others else 0)
        self.op, self.position, self.is_binary = op, position, bool(others)
        self.step, lower = _STEPS[op, position], base.support.lower
        self.has_positive_other = _is_positive(self.other)
        if base.event_shape or base.has_atoms:
            raise ModelError(f"{op.name} of {type(base).__name__} has no known density")
        if base.is_discrete and (
            op not in (mw.add, mw.subtract, mw.negative) or self.other.kind == "float"
        ):
            raise ModelError("a discrete distribution can only be shifted by integers, or negated")
        if self.step.needs_positive and (
            lower is None or not mw.all(as_node(lower) >= 0).equals(1)
        ):
            raise ModelError(f"{op.name} needs a distribution of positive numbers")

    def _forward(self, x: Any, other: Any) -> Node:
        arguments = [other] * self.is_binary
        arguments.insert(self.position, x)
        return self.op(*arguments)

    @property
    def support(self) -> Domain:
        own, rises = self.base.support, as_node(self.step.rises(self.other))
        # Whether an end is infinite must not depend on a variable, for which only a sign stands in.
        sign = mw.sign(self.other) if self.other.value is not None else as_node(1.0)
        limits = [self._forward(end, sign) for end in own.ends]
        first, last = (
            limit if abs(limit).equals(inf) else self._forward(end, self.other)
            for end, limit in zip(own.ends, limits, strict=True)
        )
        if rises.value is None and any(abs(limit).equals(inf) for limit in limits):
            if not self.has_positive_other:
                return real
            rises = as_node(self.step.rises(as_node(1.0)))
        return between(mw.where(rises, first, last), mw.where(rises, last, first), own.integer)

    def log_density(self, x: Node) -> Node:
        inner = self.base.log_density_anywhere(self.step.inverse(x, self.other))
        return mw.where(inner > -inf, inner + self.step.log_slope(x, self.other), -inf)

    def log_tails(self, x: Node) -> tuple[Node, Node]:
        inner, rises = self.step.inverse(x, self.other), self.step.rises(self.other)
        below, above = self.base.log_tails_anywhere(inner)
        before, after = self.base.log_tails_before(inner)
        return mw.where(rises, below, after), mw.where(rises, above, before)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return self._forward(self.base.draw(rng, size), self.other).eval()


def as_distribution(value: Any) -> Any:
    """The distribution of an expression that is a monotone function of one `.dist(...)`."""
    if not isinstance(value, Node):
        return value
    if value.name and isinstance(value.attrs[0], Anonymous):
        return value.attrs[0].about

    def is_random(node: Node) -> bool:
        return any(isinstance(leaf.attrs[0], Anonymous) for leaf in placeholders([node]))

    random = [i for i, arg in enumerate(value.args) if is_random(arg)]
    if len(random) != 1 or (value.op, random[0]) not in _STEPS:
        raise ModelError(
            f"the density of {value!r} is unknown: only +, -, *, /, exp, log, sqrt and sigmoid "
            "of a single .dist(...) can be inverted"
        )
    others = list(value.args)
    return _Mapped(as_distribution(others.pop(random[0])), value.op, random[0], others)
