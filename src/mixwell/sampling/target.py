"""Compiles the functions through which a kernel sees a model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import mixwell.math as mw
from mixwell.backends import Function, Port
from mixwell.graph import Node, Substitution, constant, gradient, placeholder, placeholders
from mixwell.model import Factor, Joint, Unknown
from mixwell.model.joint import guarded


class Layout:
    """A chain's `values`: every unknown in its own units, then the inverse temperature."""

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        self.beta = placeholder("beta")
        self.slots = Port.packed([*[unknown.node for unknown in joint.unknowns], self.beta])
        self.offsets = dict(self.slots)
        self.size = Port.size(self.slots)

    def span(self, node: Node) -> slice:
        return slice(self.offsets[node], self.offsets[node] + node.size)

    def recorder(self, outputs: Sequence[Node]) -> Function | None:
        """The function that writes a row of the trace, unless `values` starts with that row."""
        row = Port.packed(outputs)
        if row == self.slots[: len(row)]:
            return None
        return Function(Port(writes=row), Port(reads=self.slots))


class Block:
    """Some unknowns, as a function of free coordinates, with all others held at their values."""

    def __init__(self, layout: Layout, unknowns: Sequence[Unknown]) -> None:
        self.layout, self.unknowns = layout, unknowns
        rebuild = self._rebuild = Substitution()
        # What rewrites have done to the block, for `pm.explain`.
        self.notes: list[str] = []
        self.free: list[Node] = []
        self.values: list[Node] = []
        self._priors: list[Factor] = []
        self._log_jacobian = constant(0.0)
        for unknown in unknowns:
            placed = unknown.map(rebuild)
            transform, confined = placed.full_transform()
            free = placeholder(
                unknown.name, transform.free_shape(unknown.node.shape), unknown.node.kind
            )
            value, log_jacobian = transform.constrain(free)
            rebuild.rebuilt[unknown.node] = value
            self.free.append(free)
            self.values.append(value)
            self._priors.append(replace(placed.prior_factor(), value=value, confined=confined))
            self._log_jacobian = self._log_jacobian + log_jacobian
        self.slots = Port.packed(self.free)
        self.size = Port.size(self.slots)

    def _factors(self) -> list[Factor]:
        """Those that the block's variables bear on."""
        joint, own = self.layout.joint, {unknown.node for unknown in self.unknowns}
        others = [u.prior_factor() for u in joint.unknowns if u.node not in own] + joint.factors
        if len(own) < len(joint.unknowns):
            others = [f for f in others if not own.isdisjoint(placeholders(f.nodes()))]
        return self._priors + [factor.map(self._rebuild) for factor in others]

    def target(
        self, with_gradient: bool, tempered: bool = False, jacobian: bool = True
    ) -> Function:
        """Writes the log density, reference + β × remainder, and its two parts, then the gradient."""
        totals = [self._log_jacobian if jacobian else constant(0.0), constant(0.0)]
        conditions: list[list[Node]] = [[], []]
        for factor in self._factors():
            part = 0 if factor.is_prior else 1
            totals[part] = totals[part] + factor.total()
            conditions[part] += factor.conditions()

        def blend(reference: Node, remainder: Node) -> Node:
            return reference + (mw.weighted(self.layout.beta, remainder) if tempered else remainder)

        parts = list(map(guarded, totals, conditions))
        slopes = gradient(blend(*totals), self.free) if with_gradient else []
        return Function(
            Port(reads=self.slots),
            Port(reads=self.layout.slots),
            Port(writes=Port.packed([blend(*parts), *parts])),
            Port(writes=Port.packed(slopes)),
        )

    @cached_property
    def leave(self) -> Function:
        """Writes the block's values from its position."""
        offsets = [self.layout.offsets[unknown.node] for unknown in self.unknowns]
        values = Port(self.layout.slots, list(zip(self.values, offsets, strict=True)))
        return Function(Port(reads=self.slots), values)

    def enter(self) -> Function:
        """Writes the position from the values.

        A value that has rounded to the edge of its support has no position, and keeps its old one.
        """
        found = [u.full_transform()[0].unconstrain(u.node) for u in self.unknowns]
        kept = [mw.where(mw.isfinite(x), x, old) for x, old in zip(found, self.free, strict=True)]
        return Function(Port(self.slots, Port.packed(kept)), Port(reads=self.layout.slots))

    def depends_on_others(self) -> bool:
        """Whether the same position can mean other values once other variables have moved."""
        return not set(placeholders(self.values)) <= set(self.free)
