"""Label switching: a density that stays the same when k components are renumbered has k! copies
of each mode. Chains visit few of them, and no fitted density covers them all.

Its integral is k! times that over the points whose components are in order. Any draws, once sorted,
are draws from there, whichever copies they came from.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

import mixwell.math as mw
from mixwell.graph import Node, constant
from mixwell.model import Factor, Joint, Unknown
from mixwell.model.joint import guarded
from mixwell.results.labels import Relabelling
from mixwell.sampling.predictive import simulate

# Draws of each unknown, on axis 0.
Values = Mapping[Node, np.ndarray]
# Which of an unknown's axes run over the components; or None if its values are their numbers.
Role = tuple[int, ...] | None

_MOST_COMPONENTS, _MOST_GUESSES, _MOST_KEYS, _CHECKED = 30, 64, 20, 40
# Two copies are apart if the log density falls by this much between them.
_VALLEY = 3.0


def _renumbered(values: Values, roles: Mapping[Node, Role], orders: np.ndarray) -> Values:
    def apply(x: np.ndarray, role: Role) -> np.ndarray:
        relabelling = Relabelling(orders, {"x": role or ()}, ["x"] * (role is None))
        return relabelling.applied("x", x[None])[0]

    return {node: apply(x, roles.get(node, ())) for node, x in values.items()}


@dataclass(frozen=True)
class Symmetry:
    """Components are ordered by one element of the unknown `key`."""

    roles: Mapping[Node, Role]
    key: Node
    # The position in the flattened `key` of that element of each component.
    elements: list[int]

    def orders(self, values: Values) -> np.ndarray:
        keys = values[self.key]
        return keys.reshape(len(keys), -1)[:, self.elements].argsort(1)

    def sorted(self, values: Values) -> Values:
        return _renumbered(values, self.roles, self.orders(values))

    def shuffled(self, values: Values, rng: np.random.Generator) -> Values:
        return _renumbered(values, self.roles, rng.permuted(self.orders(values), axis=1))

    def factor(self) -> Factor:
        """k! where the components are in order and 0 elsewhere, which keeps the integral."""
        keys, copies = mw.ravel(self.key)[self.elements], math.lgamma(len(self.elements) + 1)
        return Factor("order", None, guarded(constant(copies), [keys[:-1] <= keys[1:]]))


def _roles(unknown: Unknown, draws: np.ndarray, count: int) -> list[Role]:
    """The likeliest first."""
    axes = [axis for axis, length in enumerate(unknown.node.shape) if length == count]
    subsets = [c for n in range(1, len(axes) + 1) for c in itertools.combinations(axes, n)]
    labels = unknown.is_discrete and draws.size and draws.min() >= 0 and draws.max() < count
    return [*[None] * bool(labels), *subsets, ()]


def _guesses(joint: Joint, values: Values, count: int) -> Iterator[dict[Node, Role]]:
    """Every unknown in its likeliest role; then with one exception; then with two, and so on."""
    options = {u.node: _roles(u, values[u.node], count) for u in joint.unknowns}
    options = {node: roles for node, roles in options.items() if len(roles) > 1}
    likeliest = {node: roles[0] for node, roles in options.items()}
    for exceptions in range(len(options) + 1):
        for nodes in itertools.combinations(options, exceptions):
            for roles in itertools.product(*[options[node][1:] for node in nodes]):
                yield likeliest | dict(zip(nodes, roles, strict=True))


def _candidates(roles: Mapping[Node, Role]) -> Iterator[Symmetry]:
    for node, role in roles.items():
        if node.kind == "float" and role and len(role) == 1:
            places = np.moveaxis(np.arange(node.size).reshape(node.shape), role[0], -1)
            for elements in places.reshape(-1, places.shape[-1])[:_MOST_KEYS].tolist():
                yield Symmetry(roles, node, elements)


def _spread(symmetry: Symmetry, values: Values) -> float:
    """Of the sorted draws, by a measure that the heavy tails of an empty component don't upset."""
    draws = symmetry.sorted(values)
    spreads = [np.abs(x - np.median(x, 0)).mean(0) for x in draws.values()]
    return sum(np.log(spread + 1e-300).sum() for spread in spreads)


def _log_density(joint: Joint, values: Values) -> np.ndarray:
    total, count = {"total": joint.log_density()}, len(next(iter(values.values())))
    return simulate(Joint([], [], total), dict(values), count, np.random.SeedSequence(0))["total"]


def _some(draws: Values, count: int, rng: np.random.Generator) -> Values:
    rows = rng.integers(len(next(iter(draws.values()))), size=count)
    return {node: x[rows] for node, x in draws.items()}


def symmetries(joint: Joint, draws: Values, rng: np.random.Generator) -> Iterator[list[Symmetry]]:
    """The renumberings that keep the density at draws of the posterior, each with all its keys."""

    def keeps_density(before: np.ndarray, values: Values) -> bool:
        # A user's function may fail where the priors are zero.
        allowed = np.isfinite(_log_density(replace(joint, factors=[]), values)).all()
        return bool(allowed) and np.allclose(_log_density(joint, values), before, 1e-11, 1e-7)

    lengths = {n for u in joint.unknowns if not u.is_discrete for n in u.node.shape}
    for count in sorted(n for n in lengths if 2 <= n <= _MOST_COMPONENTS):
        one, several = _some(draws, 1, rng), _some(draws, _CHECKED, rng)
        at_one, turned = _log_density(joint, one), np.roll(np.arange(count), 1)[None]
        for roles in itertools.islice(_guesses(joint, draws, count), _MOST_GUESSES):
            if (
                (found := list(_candidates(roles)))
                and keeps_density(at_one, _renumbered(one, roles, turned))
                and keeps_density(_log_density(joint, several), found[0].shuffled(several, rng))
            ):
                yield found


def find_symmetry(joint: Joint, draws: Values, rng: np.random.Generator) -> Symmetry | None:
    """One that leads from a mode to another, with the key that tells the components apart best."""
    for found in symmetries(joint, draws, rng):
        points = _some(draws, _CHECKED, rng)
        copies = found[0].shuffled(points, rng)
        halfway = {n: (x + copies[n]) / 2 if n.kind == "float" else x for n, x in points.items()}
        if (_log_density(joint, halfway) > _log_density(joint, points) - _VALLEY).mean() < 0.9:
            judged = _some(draws, 10 * _CHECKED, rng)
            return min(found, key=lambda symmetry: _spread(symmetry, judged))
    return None
