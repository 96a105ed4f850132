"""Jumps that users write, with their Jacobians found by differentiation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.distributions import Distribution, transforms
from mixwell.errors import ModelError, blaming, suggestion
from mixwell.graph import (
    Node,
    Substitution,
    as_node,
    constant,
    evaluate_batch,
    gradient,
    placeholder,
    placeholders,
)
from mixwell.jump.space import Crossing, Space
from mixwell.model import Unknown
from mixwell.model.plain import drawable, draws_of, log_density

Map = Callable[[dict[str, Node], Any], Any]


@dataclass(frozen=True)
class Jump:
    """A one-to-one map between the variables of two models, each padded with random numbers.

    `forward(point, u)` is given the variables of `source` by name, and `u`, a draw from the
    distribution `u`. It returns those of `target` by name; or the pair of those and `v`, if `v` is
    the distribution that the way back draws from. `backward(point, v)` is its inverse.

    Both are written with `pm.math`, as a model is. A variable that they leave out keeps the value
    of its namesake.
    """

    source: Any
    target: Any
    forward: Map
    backward: Map
    u: Any = None
    v: Any = None


def _leaf(distribution: Distribution | None) -> Node:
    if distribution is None:
        return placeholder("noise", (0,))
    return placeholder("noise", distribution.shape, "int" if distribution.is_discrete else "float")


def _chart(unknown: Unknown) -> transforms.Transform:
    """Coordinates for the density: its own, unless it has fewer dimensions, as a simplex does."""
    transform, shape = unknown.full_transform()[0], unknown.node.shape
    return transforms.identity if transform.free_shape(shape) == shape else transform


class Leg:
    """One direction of a `Jump`."""

    def __init__(
        self,
        start: Space,
        end: Space,
        function: Map,
        drawn: Distribution | None,
        left: Distribution | None,
    ) -> None:
        self.start, self.end, self._drawn, self.noise = start, end, drawn, _leaf(drawn)
        point = {unknown.name: unknown.node for unknown in start.joint.unknowns}
        result = function(dict(point), self.noise if drawn else None)
        new, remainder = (
            result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        )
        if not isinstance(new, Mapping) or (remainder is None) != (left is None):
            wanted = "a dictionary of values" + (
                " and the way back's random numbers" if left else ""
            )
            raise TypeError(f"it must return {wanted}, but returned {result!r}")
        unknowns = {unknown.name: unknown for unknown in end.joint.unknowns}
        for name in new.keys() - unknowns.keys():
            raise ModelError(
                f"the model that it goes to has no {name!r}. {suggestion(name, unknowns)}"
            )
        for name in unknowns.keys() - new.keys() - point.keys():
            raise ModelError(f"it gives no value for {name!r}")
        self.values = {
            u.node: _like(u.node, {**point, **new}[name], name) for name, u in unknowns.items()
        }
        self.remainder = _like(_leaf(left), np.zeros(0) if left is None else remainder, "noise")
        for leaf in set(placeholders([*self.values.values(), self.remainder])) - {
            *start.nodes,
            self.noise,
        }:
            raise ModelError(f"it uses the variable {leaf.name!r} itself: take it from `point`")

        log_ratio = end.log_density(self.values) - start.log_density({}) + self._log_jacobian()
        if drawn:
            log_ratio = log_ratio - log_density(drawn, self.noise)
        if left:
            log_ratio = log_ratio + log_density(left, self.remainder)
        self.cross = Crossing(start.nodes, [self.noise], list(self.values.values()), log_ratio)

    def _log_jacobian(self) -> Node:
        """Variables that are copied make a block of the identity, and are left out."""
        copied: set[Node] = set()
        changed = []
        for unknown in self.end.joint.unknowns:
            value = self.values[unknown.node]
            if value in self.start.nodes and value not in copied:
                copied.add(value)
            elif not unknown.is_discrete:
                changed.append((_chart(unknown), value))
        sources = [(_chart(u), u.node) for u in self.start.joint.unknowns if u.node not in copied]
        sources = [
            pair
            for pair in [*sources, (transforms.identity, self.noise)]
            if pair[1].kind == "float"
        ]
        changed += [(transforms.identity, self.remainder)] * (self.remainder.kind == "float")

        through, back, free, total = Substitution(), {}, [], constant(0.0)
        for chart, node in (pair for pair in sources if pair[1].size):
            free.append(placeholder("free", chart.free_shape(node.shape)))
            through.rebuilt[node], term = chart.constrain(free[-1])
            back[free[-1]], total = chart.unconstrain(node), total - term
        images = [chart.unconstrain(through(value)) for chart, value in changed]
        for (chart, _), image in zip(changed, images, strict=True):
            total = total + chart.constrain(image)[1]
        taken, given = (sum(x.size for x in side) for side in (free, images))
        if taken != given:
            raise ModelError(
                f"apart from the variables that it copies, it maps {taken} continuous numbers to "
                f"{given}. Pad the smaller side with `u` or `v`"
            )
        if taken:
            elements = [mw.ravel(image)[i] for image in images for i in range(image.size)]
            rows = [mw.concatenate([*map(mw.ravel, gradient(x, free))]) for x in elements]
            total = total + mw.logdet(mw.stack(rows))
        return Substitution(back)(total)

    def noises(self, rng: np.random.Generator, count: int = 512) -> np.ndarray:
        return draws_of(self._drawn, rng, count) if self._drawn else np.zeros((count, 0))

    def stream(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield from (noise.ravel() for noise in self.noises(rng))

    def check_undone_by(self, other: "Leg", rng: np.random.Generator, count: int = 200) -> None:
        """A map that isn't the other's inverse would give wrong probabilities without a sign."""
        given = {node: rng.choice(draws, count) for node, draws in self.start.pilot.items()}
        given[self.noise] = self.noises(rng, count)
        log = self.end.log_density(self.values)
        *images, logs = evaluate_batch([*self.values.values(), self.remainder, log], given, count)
        there = dict(zip([*self.values, other.noise], images, strict=True))
        returned = evaluate_batch([*other.values.values(), other.remainder], there, count)
        for (node, before), after in zip(given.items(), returned, strict=True):
            before, after = before[logs > -np.inf], after[logs > -np.inf]
            if before.size and not np.allclose(after, before, 1e-5, 1e-6 * np.abs(before).max()):
                what = "the random numbers" if node is self.noise else repr(node.name)
                raise ModelError(
                    f"forward and backward aren't inverses: a round trip changes {what} by up to "
                    f"{np.abs(after - before).max():.3g}"
                )


def _like(node: Node, value: Any, name: str) -> Node:
    value = as_node(value)
    if value.shape != node.shape:
        raise ModelError(f"{name!r} is shaped {node.shape}, but its new value {value.shape}")
    if node.kind != "float" and value.kind == "float":
        raise ModelError(f"{name!r} is discrete, but its new value is not")
    return value.astype(node.dtype)


def legs_of(jump: Jump, spaces: Mapping[Any, Space], rng: np.random.Generator) -> tuple[Leg, Leg]:
    """The way there and the way back, checked against each other at draws from both models."""
    source, target = spaces[jump.source], spaces[jump.target]
    with blaming(f"{jump.source} to {jump.target}"):
        u, v = (x if x is None else drawable(x, "jump's random numbers") for x in (jump.u, jump.v))
        there = Leg(source, target, jump.forward, u, v)
    with blaming(f"{jump.target} to {jump.source}"):
        back = Leg(target, source, jump.backward, v, u)
        there.check_undone_by(back, rng)
        back.check_undone_by(there, rng)
    return there, back
