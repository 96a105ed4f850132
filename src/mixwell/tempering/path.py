"""The densities from a reference to the posterior: log reference + β × remainder, compiled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.analysis.centring import Recentrable
from mixwell.analysis.marginalisation import marginalised, noise_of
from mixwell.backends import Function, Port
from mixwell.distributions.bounded import Flat
from mixwell.errors import ModelError, suggestion
from mixwell.graph import Node, Substitution, constant, evaluate_batch
from mixwell.graph.interpret import Batch
from mixwell.kernels import tempering
from mixwell.kernels.state import State
from mixwell.model import Factor, Joint, Unknown
from mixwell.model.joint import guarded
from mixwell.model.plain import lacks_gradient
from mixwell.native import padded
from mixwell.sampling.forward import draw_prior, holds, propose, subset
from mixwell.sampling.plan import Plan
from mixwell.sampling.recorder import DrawingRecorder
from mixwell.sampling.steps import NUTS, Metropolis, Step, Update
from mixwell.sampling.target import Block, Layout
from mixwell.tempering.mixture import Mixture
from mixwell.tempering.symmetry import Symmetry, Values, find_symmetry

# Many short paths suit particles better than a few long ones.
_TREE_DEPTH = 6


def summed_out(joint: Joint) -> Joint:
    """Without the discrete unknowns whose sum keeps the other priors, unless nothing would be left."""
    summed = marginalised(joint, keep_priors=True)
    return summed if any(u.node.size for u in summed.unknowns) else joint


class _Leaps(Step):
    """Its block is the whole model, so it also measures the two parts of the density."""

    entry = tempering.anneal
    statistics = {}

    def new_state(self, update: Update) -> State:
        size = update.block.size
        mixture = ["weights", "heights", "means", "colouring", "whitening", "views"]
        state = State(
            tempering.RECORD, size, buffer=size, proposal=size, **dict.fromkeys(mixture, 0)
        )
        state.continuous = sum(u.node.size for u in update.block.unknowns if not u.is_discrete)
        state.span = padded(state.continuous)
        state.beta_at = update.block.layout.offsets[update.block.layout.beta]
        return state


# By an effect's name, the settings of its centring.
Centring = Mapping[str, Sequence[np.ndarray]]


class Path:
    """From the prior, or from a `reference` over the continuous unknowns, to the posterior.

    Particles keep free coordinates, since values can round to the edge of their support. So the
    kernels are given a model whose unknowns are those coordinates, with the Jacobian as a factor.
    Particles pass between temperatures, so one `centring` serves them all. With a `symmetry`, they
    keep to the points whose components are in order.
    """

    def __init__(
        self,
        joint: Joint,
        centring: Centring,
        symmetry: Symmetry | None = None,
        reference: Mixture | None = None,
    ) -> None:
        self.joint, self.centring = joint, centring
        self.symmetry, self.reference = symmetry, reference
        factors = [replace(factor, is_prior=False) for factor in joint.factors]
        factors += [replace(symmetry.factor(), is_prior=True)] if symmetry else []
        block = Block(
            Layout(replace(joint, factors=factors)),
            [Recentrable(**vars(u)) if u.name in centring else u for u in joint.unknowns],
        )
        settle = Substitution({
            node: constant(np.reshape(setting, node.shape))
            for effect in block.effects
            for node, setting in zip(effect.settings, centring[effect.unknown.name], strict=True)
        })  # fmt: skip
        # Turns an expression of the model's unknowns into one of the coordinates.
        self.rebuild = lambda node: settle(block.rebuild(node))
        self.positions = dict(zip(block.free, map(settle, block.positions()), strict=True))
        self.discrete = [u.map(self.rebuild) for u in joint.unknowns if u.is_discrete]
        self._continuous = [
            Unknown(u.name, free, Flat.dist())
            for u, free in zip(joint.unknowns, block.free, strict=True)
            if not u.is_discrete
        ]
        jacobian = Factor("Jacobian", None, guarded(block.log_jacobian, block.conditions), True)
        whole = {unknown.node for unknown in self.discrete}
        factors = [
            replace(factor.map(settle), is_prior=factor.is_prior and reference is None)
            for factor in [jacobian, *block.factors()]
            if not (factor.is_prior and factor.value in whole)
        ]
        # The model whose unknowns are the coordinates.
        disabled = joint.disabled | {"centring", "marginalisation"}
        self.free = Joint(self._continuous + self.discrete, factors, {}, disabled=disabled)
        self.slots = Port.packed([u.node for u in self.free.unknowns])
        self.size = Port.size(self.slots)
        self.continuous = sum(u.node.size for u in self._continuous)
        self._plans: dict[bool, Plan] = {}
        if not self.size:
            raise ModelError("the model has no unknowns to sample")

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, (self.joint, self.centring, self.symmetry, self.reference)

    def starting_at(self, reference: Mixture | None) -> Path:
        return Path(self.joint, self.centring, self.symmetry, reference)

    def folded(self, draws: Values, rng: np.random.Generator) -> Path:
        """The path to one copy of each mode, if draws of the posterior show that there are several."""
        symmetry = find_symmetry(self.joint, draws, rng)
        if not symmetry or symmetry == self.symmetry:
            return self
        return Path(self.joint, self.centring, symmetry, self.reference)

    @cached_property
    def has_gradient(self) -> bool:
        return self.continuous > 0 and not lacks_gradient(self.joint)

    def plan(self, with_nuts: bool = False) -> Plan:
        """Leaps; then Metropolis if there are discrete unknowns; then NUTS, if it is wanted."""
        if with_nuts in self._plans:
            return self._plans[with_nuts]
        unknowns, factors = self.free.unknowns, self.free.factors
        if self.reference is not None:
            position = mw.concatenate([mw.ravel(u.node) for u in self._continuous])
            density = self.reference.expression(position)
            factors = [
                *factors,
                Factor("reference", None, density, is_prior=True),
                Factor("reference", None, -density),
            ]
        steps: list[Step] = [_Leaps([u.name for u in unknowns], {})]
        if self.size > self.continuous:
            steps.append(Metropolis([u.name for u in self.discrete], tune=False))
        if with_nuts:
            steps.append(NUTS([u.name for u in self._continuous], max_treedepth=_TREE_DEPTH))
        plan = Plan(replace(self.free, factors=factors), steps, tempered=True)
        return self._plans.setdefault(with_nuts, plan)

    def name_at(self, column: int) -> str:
        return next(str(node.name) for node, offset in self.slots if column < offset + node.size)

    def blank(self, count: int) -> np.ndarray:
        """Room for particles: the coordinates, the two parts of the density, and the tally."""
        return np.zeros((count, self.size + 3))

    def particles_at(self, values: Values) -> np.ndarray:
        """From each unknown's values, with the points on axis 0. They have yet to be measured."""
        count = len(next(iter(values.values())))
        values = self.symmetry.sorted(values) if self.symmetry else values
        positions = evaluate_batch([self.positions[node] for node, _ in self.slots], values, count)
        particles = self.blank(count)
        for (node, offset), position in zip(self.slots, positions, strict=True):
            particles[:, offset : offset + node.size] = position.reshape(count, node.size)
        return particles

    def values_at(self, particles: np.ndarray) -> Values:
        nodes, given = [u.node for u in self.joint.unknowns], self._coordinates(particles)
        values = evaluate_batch(list(map(self.rebuild, nodes)), given, len(particles))
        return dict(zip(nodes, values, strict=True))

    def particles_from(self, other: Path, particles: np.ndarray) -> np.ndarray:
        """The same points as those of another path of the same model. They have yet to be measured."""
        return self.particles_at(other.values_at(particles.reshape(-1, particles.shape[-1])))

    def _coordinates(self, particles: np.ndarray) -> dict[Node, np.ndarray]:
        return {
            node: particles[:, offset : offset + node.size].reshape(len(particles), *node.shape)
            for node, offset in self.slots
        }

    def outputs(self, names: Sequence[str] | None) -> dict[str, Node]:
        """What a trace is to record: those named, or everything."""
        outputs = self.joint.outputs
        for name in set(names or ()) - outputs.keys():
            raise ModelError(
                f"there is no variable {name!r} to record. {suggestion(name, outputs)}"
            )
        return {name: node for name, node in outputs.items() if names is None or name in names}

    def recorder(self, outputs: Sequence[Node]) -> Function | DrawingRecorder:
        """Writes expressions of the model's unknowns from a walker's `values`."""
        rebuilt = [self.rebuild(node) for node in outputs]
        if noise := noise_of(self.joint):
            return DrawingRecorder(self.plan().layout, rebuilt, noise)
        return Function(Port(writes=Port.packed(rebuilt)), Port(reads=self.slots))

    def evaluate(
        self, expressions: Sequence[Node], particles: np.ndarray, seed: np.random.SeedSequence
    ) -> list[np.ndarray]:
        """Outputs of the model at each particle. Unknowns that were summed out are drawn."""
        rng, count = np.random.default_rng(seed), len(particles)
        inputs = {node: rng.random((count, *node.shape)) for node in noise_of(self.joint)}
        rebuilt = [self.rebuild(node) for node in expressions]
        return evaluate_batch(rebuilt, inputs | self._coordinates(particles), count)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Exact draws from the reference, yet to be measured. Discrete unknowns keep their prior."""
        if self.reference is None:
            return self.particles_at(draw_prior(self.joint, count, rng).values)
        particles = self.blank(count)
        particles[:, : self.continuous] = self.reference.draw(rng, count)
        if self.discrete:
            batch, rows = Batch(count), np.arange(count)
            batch.values = {
                node: np.moveaxis(x, 0, -1) for node, x in self._coordinates(particles).items()
                if node.kind == "float"
            }  # fmt: skip
            for unknown, (node, offset) in zip(
                self.discrete, self.slots[len(self._continuous) :], strict=True
            ):
                # Where a prior's parameters are invalid, the particle is measured as impossible.
                valid = holds(unknown.prior.conditions(), batch)
                batch, rows = subset(batch, valid), rows[valid]
                drawn = batch.values[node] = propose(unknown, batch, rng)
                particles[rows, offset : offset + node.size] = drawn.reshape(node.size, -1).T
        return particles
