"""A model as inference sees it: unknown arrays, and factors over expressions of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import Distribution, transforms
from mixwell.distributions.transforms import Transform
from mixwell.errors import ModelError, blaming, suggestion
from mixwell.graph import Node, Shape, as_node, constant
from mixwell.graph import elementwise as ew
from mixwell.graph.arrays import float_array
from mixwell.graph.node import current_lengths
from mixwell.model.names import name_of

Rebuild = Callable[[Node], Node]


@dataclass(frozen=True, eq=False)
class Unknown:
    """An array to infer. `prior` is its own distribution; further factors may bear on it too."""

    name: str
    node: Node
    prior: Distribution
    # What the user asked for, over and above the transform that the support calls for.
    transform: Transform | None = None
    uses_default_transform: bool = True
    initval: Any = None
    # Set for a kernel that moves the value itself. Constraints are then tested instead.
    in_own_units: bool = False
    # For a part of a larger output: that output's name, and the flat position there of each element.
    within: tuple[str, np.ndarray] | None = None
    # True if its elements depend on each other: its density is then a factor, and `prior` is level.
    is_tied: bool = False

    @property
    def is_discrete(self) -> bool:
        return self.node.kind != "float"

    def full_transform(self) -> tuple[Transform, bool]:
        """The map from free coordinates, and whether it keeps the value within the support."""
        support = self.prior.support
        if support.obstacle:
            # It refuses. No other transform would reach the point masses either.
            return support.transform, False
        if self.in_own_units:
            return transforms.identity, False
        default = support.transform if self.uses_default_transform else transforms.identity
        if self.transform is None:
            return default, self.uses_default_transform and not self.is_discrete
        if self.transform is transforms.ordered and isinstance(default, transforms.Interval):
            # Bounds that are shared along the axis preserve order, unless there is only an upper one.
            limits = [as_node(b) for b in (default.lower, default.upper) if b is not None]
            finite = default.lower is not None and mw.isinf(default.lower).equals(0)
            if finite and all(b.lengths[-1:] in ((), (1,)) for b in limits):
                return transforms.Chain([default, self.transform]), True
        return self.transform, False

    def map(self, rebuild: Rebuild) -> Unknown:
        transform = self.transform and self.transform.map(rebuild)
        return replace(
            self, node=rebuild(self.node), prior=self.prior.map(rebuild), transform=transform
        )

    def prior_factor(self) -> Factor:
        return Factor(self.name, self.prior, self.node, is_prior=True, constraint=self.transform)

    def checked_value(self, value: Any) -> np.ndarray:
        return _shaped(self.name, value, self.node.lengths)


def _shaped(name: str, value: Any, shape: Shape) -> np.ndarray:
    """A user's value for a variable, stretched to its shape."""
    with blaming(name):
        array = float_array(value)[0]
        try:
            return array if array.shape == shape else np.broadcast_to(array, shape)
        except ValueError:
            raise ModelError(f"it is shaped {shape}, but its value {array.shape}") from None


@dataclass(frozen=True, eq=False)
class Factor:
    """The density of `value`, any expression, under `distribution`; without one, exp(`value`).

    Priors make up the reference that tempering starts from, and all else the remainder.
    """

    name: str
    distribution: Distribution | None
    value: Node
    is_prior: bool = False
    # The value must lie in this transform's range.
    constraint: Transform | None = None
    # True where the value is known to satisfy the support and the constraint.
    confined: bool = False

    def map(self, rebuild: Rebuild) -> Factor:
        return replace(
            self,
            distribution=self.distribution and self.distribution.map(rebuild),
            value=rebuild(self.value),
            constraint=self.constraint and self.constraint.map(rebuild),
        )

    def nodes(self) -> list[Node]:
        found: list[Node] = []
        self.map(lambda node: found.append(node) or node)  # type: ignore[func-returns-value]
        return found

    def validate(self) -> None:
        if self.distribution is None:
            if self.value.value is not None and np.isnan(self.value.value).any():
                raise ModelError("the potential is NaN")
            return
        self.distribution.validate()
        shape = current_lengths(self.value)
        declared = self.distribution.declared_shape
        if declared is not None and current_lengths(mw.zeros(declared)) != shape:
            raise ModelError(
                f"its declared shape is {current_lengths(mw.zeros(declared))}, "
                f"but its data's shape is {shape}"
            )
        self.distribution.check_fits(shape, "the data has shape")
        self.distribution.support.check(self.value, "the data")

    def elementwise(self) -> Node:
        """The log density of each independent element, taking `conditions` for granted."""
        if self.distribution is None:
            return self.value
        shape = self.value.shape[: self.value.ndim - len(self.distribution.event_shape)]
        return mw.broadcast_to(self.distribution.log_density(self.value), shape)

    def conditions(self) -> list[Node]:
        """Tests that must all hold, or else the density is zero."""
        if self.distribution is None:
            return []
        tests = self.distribution.conditions()
        if not self.confined:
            tests.append(self.distribution.supports(self.value))
            if self.constraint:
                tests.append(self.constraint.reaches(self.value))
        return [test for test in tests if test.value is None or not test.value.all()]

    def total(self) -> Node:
        """The sum of `elementwise`, with what doesn't vary by element kept out of the loop."""
        terms = self.elementwise()
        if self.distribution is None:
            return mw.sum(terms)
        total, varying, pending = constant(0.0), constant(0.0), [(terms, 1.0)]
        while pending:
            term, sign = pending.pop()
            if term.value is not None or term.size < terms.size:
                total = total + sign * mw.sum(mw.broadcast_to(term, terms.shape))
            elif term.op is ew.add or term.op is ew.subtract:
                pending += [
                    (term.args[0], sign),
                    (term.args[1], sign if term.op is ew.add else -sign),
                ]
            else:
                varying = varying + sign * term
        return total + mw.sum(varying)


def guarded(total: Node, conditions: Sequence[Node]) -> Node:
    """`total`, or -inf where a condition fails.

    Gradients are taken of the bare total, so that they needn't wait for the tests.
    """
    failures = sum((mw.sum(~test) for test in dict.fromkeys(conditions)), constant(0))
    return mw.where(failures > 0, -inf, total)


@dataclass(frozen=True, eq=False)
class Joint:
    """A snapshot of a model in which data are constants, and every length is known.

    `unknowns` come in an order in which each prior depends on earlier ones only. `factors` are
    those other than the priors. `outputs` is what a trace can record, by name.
    """

    unknowns: list[Unknown]
    factors: list[Factor]
    outputs: dict[str, Node]
    observed: dict[str, Node] = field(default_factory=dict)
    # The rewrites that the user has switched off, and what those applied so far have done.
    disabled: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    def all_factors(self) -> list[Factor]:
        return [unknown.prior_factor() for unknown in self.unknowns] + self.factors

    def total(self) -> Node:
        """`log_density` with the conditions taken for granted, which is what gradients are taken of."""
        return sum((factor.total() for factor in self.all_factors()), constant(0.0))

    def log_density(self) -> Node:
        """In the variables' own units, with every constant; -inf outside the support."""
        return guarded(self.total(), [test for f in self.all_factors() for test in f.conditions()])

    def checked_point(self, point: Mapping[Any, Any]) -> dict[str, np.ndarray]:
        """Values of unknowns, given by name, by variable, or within a larger output.

        The values of other outputs are dropped.
        """
        given, checked = {name_of(key): value for key, value in point.items()}, {}
        for unknown in self.unknowns:
            name, (whole, positions) = unknown.name, unknown.within or ("", None)
            if name in given:
                checked[name] = unknown.checked_value(given[name])
            elif whole in given and whole in self.outputs:
                own = _shaped(whole, given[whole], self.outputs[whole].shape).ravel()[positions]
                if not np.isnan(own).any():
                    checked[name] = own
        for name in given:
            if name not in checked and name not in self.outputs:
                hint = suggestion(name, [unknown.name for unknown in self.unknowns])
                raise ModelError(f"the model has no unknown {name!r}. {hint}")
        return checked
