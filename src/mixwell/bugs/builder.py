"""From the parts of a model block to the unknowns, factors and outputs of a `Model`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.bugs.arrays import Array, Relation
from mixwell.bugs.families import Event
from mixwell.bugs.forwards import Prior
from mixwell.bugs.laws import truncated
from mixwell.bugs.model import BugsModel, name_in_trace, random_leaf
from mixwell.bugs.ordering import in_order
from mixwell.bugs.random_nodes import ModelBlock, Part
from mixwell.bugs.recurrences import Tangle
from mixwell.bugs.source import BugsError
from mixwell.bugs.stand_ins import stand_in
from mixwell.bugs.values import joined, numbers
from mixwell.distributions import Distribution
from mixwell.distributions.bounded import Uniform
from mixwell.distributions.restricted import Truncated
from mixwell.errors import ModelError, blaming
from mixwell.graph import Node, constant, placeholders
from mixwell.model import Deterministic, Factor, Unknown


@contextmanager
def _blamed(relation: Relation) -> Iterator[None]:
    """Errors speak of the loops' counters, and not of positions that count from 0."""

    def counters(match: re.Match[str]) -> str:
        rows = relation.rows
        numbers = [int(n) for n in re.findall(r"\d+", match[0])]
        by_row = len(numbers) == 1 and numbers[0] < rows.count and not relation.shape
        return rows.describe(numbers[0]) if by_row else ""

    try:
        yield
    except BugsError:
        raise
    except (ModelError, TypeError) as error:
        message = re.sub(r" at position (\d+|\([\d, ]+\))", counters, str(error))
        raise relation.statement.value.place.error(message) from error


@dataclass(eq=False)
class _Law:
    """What the model says of an unknown: a distribution, and bounds that it is known to lie in."""

    part: Part
    distribution: Distribution
    lower: Node | None = None
    upper: Node | None = None
    # Upper bounds that are tested, because other unknowns are bounded below by this one.
    tested: list[Node] = field(default_factory=list)

    def needs(self) -> list[Node]:
        bounds = [x for x in (self.lower, self.upper) if x is not None]
        return placeholders([*self.distribution.nodes(), *bounds])

    def as_prior(self) -> tuple[Distribution, Node | None]:
        """The distribution within the bounds, and the log probability of lying there."""
        if self.lower is None and self.upper is None:
            return self.distribution, None
        prior = truncated(self.distribution, self.lower, self.upper)
        if isinstance(prior, Uniform):
            return prior, mw.log(prior.upper - prior.lower)
        return prior, prior.log_mass() if isinstance(prior, Truncated) else None


def _zero_unless(test: Node) -> Node:
    return mw.where(test, 0.0, -inf)


def _tightest(choose: Any, a: Node | None, b: Node | None) -> Node | None:
    return a if b is None else b if a is None else choose(a, b)


class Builder:
    """Fills its `model`."""

    def __init__(self, block: ModelBlock) -> None:
        self.block = block
        block.relations_of(list(block.statements))
        for names in block.cyclic_names(lambda _: True):
            if relations := block.relations_of(names):
                # This refuses a directed cycle.
                Tangle(block, relations).levels()
        self.values = block.whole_arrays()
        self.model, self.deviance = BugsModel(), constant(0.0)
        # For each array: the distributions of its parts, censoring aside, and their likelihoods.
        self.laws: dict[str, dict[Part, Distribution]] = {name: {} for name in self.values}
        self.likelihoods: dict[str, dict[Part, Factor]] = {name: {} for name in self.values}
        self._add_densities()
        self._add_outputs()

    def _add_densities(self) -> None:
        block = self.block
        self._add_unknowns({p.leaf: self._law(p) for p in block.parts if p.leaf is not None})
        for part in block.parts:
            if part.leaf is None:
                with _blamed(part.relation):
                    self._add_known(part)
        for relation in block.constraints:
            with _blamed(relation):
                self._add_constraint(relation)

    def _add_outputs(self) -> None:
        block, model = self.block, self.model
        model.constrained = {
            part.relation.name
            for part in block.parts
            if part.kept is not None or not (part.is_observed or part.leaf is not None)
        }
        for name, value in self.values.items():
            if self.likelihoods[name]:
                self._add_likelihood(block.arrays[name])
            model.add_array(block.arrays[name], value)
        if "deviance" not in model:
            Deterministic("deviance", self.deviance, model)
            model.defined_cells["deviance"] = np.array(True)
        model.without_data = Prior(block, self.values)

    def _law(self, part: Part) -> _Law:
        block, relation = self.block, part.relation
        with _blamed(relation):
            law = _Law(part, block.law(relation, part.batch, part.kept))
            self.laws[relation.name][part] = law.distribution
            if block.is_censored(relation.statement):
                law.lower, law.upper = block.limits(relation, part.batch)
            if part.confined_by:
                lower, upper = block.interval(part, law.distribution.is_discrete)
                law.lower = _tightest(mw.maximum, law.lower, lower)
                law.upper = _tightest(mw.minimum, law.upper, upper)
        return law

    def _add_unknowns(self, laws: dict[Node, _Law]) -> None:
        def groups() -> list[tuple[list[Node], bool]]:
            return in_order({leaf: law.needs() for leaf, law in laws.items()})

        for leaves, cyclic in (order := groups()):
            for law in [laws[leaf] for leaf in leaves if cyclic]:
                if law.upper is not None and not set(leaves).isdisjoint(placeholders([law.upper])):
                    law.tested, law.upper = [law.upper], None
        for leaves, cyclic in groups() if any(law.tested for law in laws.values()) else order:
            tied: dict[Node, Distribution] | None = {} if cyclic else None
            for leaf in leaves:
                with _blamed(laws[leaf].part.relation):
                    self._add_unknown(leaf, laws[leaf], tied)

    def _add_unknown(self, leaf: Node, law: _Law, tied: dict[Node, Distribution] | None) -> None:
        """`tied` collects the distributions of a group of unknowns that depend on each other."""
        model, part, name = self.model, law.part, law.part.name
        prior, mass = law.as_prior()
        prior.validate()
        if tied is not None:
            model.add_factor(Factor(name, prior, leaf))
            tied[leaf], prior = prior, stand_in(prior, leaf, tied)
        whole, cells = name_in_trace(part.relation.name), part.relation.cells.reshape(leaf.shape)
        within = None if name == whole else (whole, cells)
        model.add_unknown(Unknown(name, leaf, prior, within=within, is_tied=tied is not None))
        if mass is not None:
            if self._is_observation(part):
                event = Factor(name, Event(log_p=mass), mw.ones(leaf.shape))
                self.likelihoods[part.relation.name][part] = event
            else:
                mass = mw.broadcast_to(mass, leaf.shape)
                model.add_factor(Factor(f"{name} lies within its bounds", None, mass))
        for upper in law.tested:
            model.add_factor(
                Factor(f"the upper bound of {name}", None, _zero_unless(leaf <= upper))
            )

    def _is_observation(self, part: Part) -> bool:
        """Whether its bounds were seen. WinBUGS also writes I(,) to constrain a prior."""
        bounds = part.relation.statement.bounds
        is_constraint = bounds and bounds.name == "I" and part.relation.name not in self.block.data
        return bool(part.confined_by or not is_constraint)

    def _add_known(self, part: Part) -> None:
        """Cells that are data, or that an observed total determines."""
        block, model, relation = self.block, self.model, part.relation
        distribution = block.law(relation, part.batch, part.kept)
        shape = (*part.batch, *distribution.event_shape)
        value = block.read(relation.statement.target, relation.cells.reshape(shape))
        self.laws[relation.name][part] = distribution
        if part.is_observed:
            value = value if distribution.is_discrete else value.astype(float)
            factor = self.likelihoods[relation.name][part] = Factor(part.name, distribution, value)
            with blaming(part.name):
                factor.validate()
            self.deviance -= 2.0 * factor.total()
        else:
            model.add_factor(Factor(part.name, distribution, value))
        if block.is_censored(relation.statement):
            lower, upper = block.limits(relation, part.batch)
            tests = [
                a <= b
                for a, b in ((lower, value), (value, upper))
                if a is not None and b is not None
            ]
            for test in tests:
                self._require(
                    f"the bounds of {part.name}", test, "the data lies outside its bounds"
                )

    def _require(self, name: str, test: Node, failure: str) -> None:
        if test.value is None:
            self.model.add_factor(Factor(name, None, _zero_unless(test)))
        elif not test.value.all():
            raise ModelError(f"{failure} at position {test.value.argmin()}")

    def _add_constraint(self, relation: Relation) -> None:
        block, call = self.block, relation.statement.value
        firsts = relation.cells.reshape(relation.rows.count, -1)[:, 0].tolist()
        left = [
            row for row, cell in enumerate(firsts) if (relation.name, cell) not in block.absorbed
        ]
        if not left:
            return
        relation = relation.take(np.array(left))
        value, seen = (
            block.observable(relation).node,
            block.arrays[relation.name].data[relation.cells],
        )
        if call.name in ("dsum", "sum") and any(x.kind == "float" for x in placeholders([value])):
            raise ModelError(
                f"the last unknown term of an observed {call.name} must be a single random node "
                "that no other total names"
            )
        with _blamed(relation):
            agrees = abs(value - seen) <= 1e-9 * np.abs(seen)
            self._require(relation.name, agrees, f"{relation.name} contradicts its {call.name}")

    def _add_likelihood(self, array: Array) -> None:
        """The factors of an array share a name, under which their terms come in the array's order."""
        model, name, data = self.model, name_in_trace(array.name), array.observed()
        factors = self.likelihoods[array.name]
        if any(part.is_observed for part in factors):
            law = next(iter(self.laws[array.name].values()))
            model.add_data(name, data, self.values[array.name], self._replica(array), law)
        if name in model.gaps and all(part.is_observed for part in factors):
            name = f"{name}_observed"
        model.factors += [replace(factor, name=name) for factor in factors.values()]
        cells = [part.relation.cells.reshape(part.relation.rows.count, -1) for part in factors]
        order = np.argsort(np.concatenate([own[:, 0] for own in cells]))
        is_whole = order.size == array.size
        model.likelihood_order[name] = order.reshape(array.shape) if is_whole else order

    def _replica(self, array: Array) -> Node:
        """The array with every random cell drawn again, uncensored, given its parents' values."""
        pieces, groups = [], []
        for part, law in self.laws[array.name].items():
            if law.proper:
                shape = (*part.batch, *law.event_shape)
                pieces.append(random_leaf(name_in_trace(array.name), law, shape).ravel())
                groups.append(part.relation.cells.ravel())
        others = np.ones(array.size, bool)
        others[np.concatenate([np.zeros(0, int), *groups])] = False
        if (computed := np.flatnonzero(others & (array.owner >= 0))).size:
            pieces.append(self.block.read(array.relations[0].statement.target, computed))
            groups.append(computed)
        if (given := np.flatnonzero(others & (array.owner < 0))).size:
            pieces.append(numbers(array.data[given]))
            groups.append(given)
        return joined(pieces, groups).reshape(array.shape)
