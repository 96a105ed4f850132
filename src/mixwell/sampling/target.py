"""Compiles the functions through which a kernel sees a model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import mixwell.math as mw
from mixwell.analysis.centring import find_effects
from mixwell.analysis.reduction import reduction
from mixwell.backends import Function, Port
from mixwell.graph import Node, Substitution, constant, gradient, placeholder, placeholders
from mixwell.graph.interpret import Program
from mixwell.model import Factor, Joint, Unknown
from mixwell.model.joint import guarded
from mixwell.sampling.passes import SharedPass
from mixwell.sampling.sharding import sharded

# The log density, its reference part and its remainder.
DENSITY_PARTS = 3
_CALLS_IN_A_FIT = 30_000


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
    """Some unknowns, as a function of free coordinates, with all others held at their values.

    Its functions take the position, the values, the kernel's `density` array and a gradient.
    `density` also holds the `settings` of the effects whose centring the kernel chooses.
    """

    def __init__(self, layout: Layout, unknowns: Sequence[Unknown]) -> None:
        self.layout, self.unknowns = layout, unknowns
        self.effects = find_effects(layout.joint, unknowns)
        # What rewrites have done to the block, for `pm.explain`.
        self.notes = [
            f"centring: chosen in warm-up for each element of {effect.unknown.name}"
            for effect in self.effects
        ]
        self.passes: list[SharedPass] = []
        self.rebuild = Substitution()
        self._priors: list[Factor] = []
        self.conditions: list[Node] = []
        self.log_jacobian = constant(0.0)
        self._effects = {effect.unknown.node: effect for effect in self.effects}
        # A scale may have been declared after the standardised effect that it multiplies.
        scales = set(placeholders([e.scale for e in self.effects if not e.written_centred]))
        free = {
            u.node: self._place(u) for u in sorted(unknowns, key=lambda u: u.node not in scales)
        }
        self.free = [free[unknown.node] for unknown in unknowns]
        self.values = [self.rebuild(unknown.node) for unknown in unknowns]
        self.slots = Port.packed(self.free)
        self.size = Port.size(self.slots)
        settings = [x for effect in self.effects for x in effect.settings]
        self.settings = Port.packed(settings, start=DENSITY_PARTS)

    def _place(self, unknown: Unknown) -> Node:
        """Express an unknown through a new free coordinate, and return that."""
        rebuild, node = self.rebuild, unknown.node
        if effect := self._effects.get(node):
            free, value = effect.free, rebuild(effect.value)
            log_jacobian = rebuild(effect.log_jacobian)
            prior = effect.prior(effect.standardised).map(rebuild)
            self.conditions += unknown.prior.map(rebuild).conditions()
        else:
            placed = unknown.map(rebuild)
            transform, confined = placed.full_transform()
            free = placeholder(unknown.name, transform.free_shape(node.shape), node.kind)
            value, log_jacobian = transform.constrain(free)
            prior = replace(placed.prior_factor(), value=value, confined=confined)
        rebuild.rebuilt[node] = value
        self._priors.append(prior)
        self.log_jacobian = self.log_jacobian + log_jacobian
        return free

    def factors(self) -> list[Factor]:
        """Those that the block's variables bear on."""
        joint, own = self.layout.joint, {unknown.node for unknown in self.unknowns}
        others = [u.prior_factor() for u in joint.unknowns if u.node not in own] + joint.factors
        if len(own) < len(joint.unknowns):
            others = [f for f in others if not own.isdisjoint(placeholders(f.nodes()))]
        return self._priors + [factor.map(self.rebuild) for factor in others]

    def _cheapest(self, factor: Factor, may_shard: bool) -> tuple[Node, list[Node]]:
        """A factor's total and conditions, after the rewrites that suit it."""
        disabled = self.layout.joint.disabled
        if "reduction" not in disabled and (cheaper := reduction(factor)):
            total, conditions = cheaper.total, cheaper.conditions
            self.notes.append(f"reduction of {factor.name}: {cheaper.note}")
        else:
            total, conditions = factor.total(), factor.conditions()
        may_shard = may_shard and not factor.is_prior and "sharding" not in disabled
        if may_shard and (found := sharded(total, conditions)):
            total, conditions = found.total, found.conditions
            self.passes.append(found.shared)
            self.notes.append(f"sharding of {factor.name}: {found.note}")
        return total, conditions

    def target(
        self, with_gradient: bool, tempered: bool = False, jacobian: bool = True
    ) -> Function:
        """Writes the log density, reference + β × remainder, and its two parts, then the gradient."""
        totals = [self.log_jacobian if jacobian else constant(0.0), constant(0.0)]
        conditions: list[list[Node]] = [[*self.conditions], []]
        for factor in self.factors():
            part = 0 if factor.is_prior else 1
            total, tests = self._cheapest(factor, may_shard=with_gradient)
            totals[part] = totals[part] + total
            conditions[part] += tests

        def blend(reference: Node, remainder: Node) -> Node:
            return reference + (mw.weighted(self.layout.beta, remainder) if tempered else remainder)

        parts = list(map(guarded, totals, conditions))
        slopes = gradient(blend(*totals), self.free) if with_gradient else []
        return Function(
            Port(reads=self.slots),
            Port(reads=self.layout.slots),
            Port(self.settings, Port.packed([blend(*parts), *parts])),
            Port(writes=Port.packed(slopes)),
            expected_calls=_CALLS_IN_A_FIT,
        )

    @cached_property
    def leave(self) -> Function:
        """Writes the block's values from its position."""
        offsets = [self.layout.offsets[unknown.node] for unknown in self.unknowns]
        values = Port(self.layout.slots, list(zip(self.values, offsets, strict=True)))
        return Function(Port(reads=self.slots), values, Port(reads=self.settings))

    @cached_property
    def probes(self) -> Program:
        """What the effects need to know of each draw, from its position, settings, values and slopes."""
        inputs = [node for node, _ in (*self.slots, *self.settings, *self.layout.slots)]
        inputs += [effect.slopes for effect in self.effects]
        return Program(
            [self.rebuild(x) for effect in self.effects for x in effect.probes()], inputs
        )

    def positions(self) -> list[Node]:
        """Each free coordinate, from the values and the settings."""
        return [
            self._effects[u.node].position()
            if u.node in self._effects
            else u.full_transform()[0].unconstrain(u.node)
            for u in self.unknowns
        ]

    def enter(self) -> Function:
        """Writes the position from the values.

        A value that has rounded to the edge of its support has no position, and keeps its old one.
        """
        pairs = zip(self.positions(), self.free, strict=True)
        kept = [mw.where(mw.isfinite(new), new, old) for new, old in pairs]
        return Function(
            Port(self.slots, Port.packed(kept)),
            Port(reads=self.layout.slots),
            Port(reads=self.settings),
        )

    def depends_on_others(self) -> bool:
        """Whether the same position can mean other values once other variables have moved."""
        return not set(placeholders(self.values)) <= {*self.free, *dict(self.settings)}
