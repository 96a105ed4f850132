"""From a BUGS program and its data to a `Model`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.bugs.arrays import Relation
from mixwell.bugs.ordering import in_order
from mixwell.bugs.random_nodes import DataBlock, ModelBlock, Part
from mixwell.bugs.recurrences import Tangle
from mixwell.bugs.scope import as_numbers
from mixwell.bugs.source import BugsError, Source
from mixwell.bugs.stand_ins import _Anywhere, stand_in
from mixwell.bugs.syntax import Program, parse
from mixwell.distributions import Distribution
from mixwell.distributions.bounded import Flat, Uniform
from mixwell.distributions.restricted import Truncated, log_mass_between
from mixwell.errors import ModelError
from mixwell.graph import Node, constant, placeholders
from mixwell.model import Deterministic, Factor, Model, Unknown
from mixwell.model.variables import _observe

# A computed array with more elements than this is recorded only when it is asked for by name.
MOST_RECORDED = 1000


class BugsModel(Model):
    """A `Model` that also knows its arrays as the BUGS file wrote them."""

    predicts_afterwards = True

    def __init__(self) -> None:
        super().__init__()
        # For each array that statements define: which of its cells aren't holes.
        self.defined_cells: dict[str, np.ndarray] = {}
        # For each unknown: the array that it is part of, and its positions there.
        self.pieces: dict[str, tuple[str, np.ndarray]] = {}
        # Arrays with random cells that are no unknowns: fixed at 0, or left over from a total.
        self.constrained: set[str] = set()

    def initvals(self, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Initial values as JAGS takes them, with NA where there is none, for `pm.sample`."""
        point = {}
        for name, value in values.items():
            pieces = {key: cells for key, (array, cells) in self.pieces.items() if array == name}
            if name not in self.defined_cells:
                continue
            given, shape = as_numbers(name, value), self.defined_cells[name].shape
            if given.squeeze().shape != self.defined_cells[name].squeeze().shape:
                raise ModelError(f"{name} is shaped {shape}, but its initial value {given.shape}")
            spare = given.flatten()
            for key, cells in pieces.items():
                own, spare[cells] = spare[cells], np.nan
                if (known := np.sort(own[~np.isnan(own)])).size == own.size:
                    point[key] = own
                elif known.size and not self[key].attrs[0].about.event_shape:
                    point[key] = np.where(np.isnan(own), known[known.size // 2], own)
            if not np.isnan(spare).all() and name not in self.constrained:
                position = np.unravel_index(np.isfinite(spare).argmax(), shape)
                where = f"{name}{[int(i) + 1 for i in position] or ''}"
                warnings.warn(
                    f"{where} is observed or computed: its initial value is unused", stacklevel=2
                )
        return point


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
        base, lower, upper = self.distribution, self.lower, self.upper
        if lower is None and upper is None:
            return base, None
        if isinstance(base, Flat):
            if lower is not None and upper is not None:
                return Uniform(lower, upper), mw.log(upper - lower)
            ends = (-inf if lower is None else lower, inf if upper is None else upper)
            return _Anywhere(base.support, (), *ends), None
        prior = Truncated(base, lower, upper)
        return prior, log_mass_between(*prior._ends())


def _zero_unless(test: Node) -> Node:
    return mw.where(test, 0.0, -inf)


def _tightest(choose: Any, a: Node | None, b: Node | None) -> Node | None:
    return a if b is None else b if a is None else choose(a, b)


class _Builder:
    def __init__(self, block: ModelBlock) -> None:
        self.block, self.model = block, BugsModel()
        self.deviance = constant(0.0)

    def build(self) -> BugsModel:
        block, model = self.block, self.model
        block.relations_of(list(block.statements))
        for names in block.cyclic_names(lambda _: True):
            if relations := block.relations_of(names):
                Tangle(block, relations).levels()
        arrays = block.whole_arrays()
        self._add_unknowns({p.leaf: self._law(p) for p in block.parts if p.leaf is not None})
        for part in block.parts:
            if part.leaf is None:
                with _blamed(part.relation):
                    self._add_known(part)
        for relation in block.constraints:
            with _blamed(relation):
                self._add_constraint(relation)
        model.constrained = {
            p.relation.name for p in block.parts
            if p.kept is not None or not (p.is_observed or p.leaf is not None)
        }  # fmt: skip
        self._add_outputs(arrays)
        return model

    def _law(self, part: Part) -> _Law:
        block, relation = self.block, part.relation
        with _blamed(relation):
            law = _Law(part, block.law(relation, part.batch, part.kept))
            if block.is_censored(relation.statement, law.distribution) and not isinstance(
                law.distribution, Truncated
            ):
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
        model.add_unknown(Unknown(name, leaf, prior))
        model.pieces[name] = part.relation.name, part.relation.cells.reshape(leaf.shape)
        if mass is not None:
            model.add_factor(
                Factor(f"{name} lies within its bounds", None, mw.broadcast_to(mass, leaf.shape))
            )
        for upper in law.tested:
            model.add_factor(
                Factor(f"the upper bound of {name}", None, _zero_unless(leaf <= upper))
            )

    def _add_known(self, part: Part) -> None:
        """Cells that are data, or that an observed total determines."""
        block, model, relation = self.block, self.model, part.relation
        distribution = block.law(relation, part.batch, part.kept)
        shape = (*part.batch, *distribution.event_shape)
        value = block.read(relation.statement.target, relation.cells.reshape(shape))
        if part.is_observed:
            value = value if distribution.is_discrete else value.astype(float)
            _observe(model, part.name, distribution, value, None)
            self.deviance -= 2.0 * model.factors[-1].total()
        else:
            model.add_factor(Factor(part.name, distribution, value))
        if block.is_censored(relation.statement, distribution):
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

    def _add_outputs(self, arrays: dict[str, Node]) -> None:
        model, recorded = self.model, []
        for name, node in arrays.items():
            array = self.block.arrays[name]
            defined = (array.owner >= 0) | ~np.isnan(array.data)
            name += "_" * (name in ("chain", "draw"))
            model.defined_cells[name] = defined.reshape(array.shape)
            if name not in model:
                Deterministic(name, node if defined.all() else node.astype(float), model)
            is_random = any(relation.statement.is_random for relation in array.relations)
            if (
                name in model.outputs
                and placeholders([node])
                and (is_random or array.size <= MOST_RECORDED)
            ):
                recorded.append(name)
        if "deviance" not in model:
            Deterministic("deviance", self.deviance, model)
            model.defined_cells["deviance"] = np.array(True)
        model.default_var_names = recorded + [
            u.name for u in model.unknowns if u.name not in recorded
        ]


def _after_data_block(program: Program, data: Mapping[str, Any], rng: Any) -> Mapping[str, Any]:
    if not program.data:
        return data
    arrays = DataBlock(program.data, program.declarations, data, rng=rng).whole_arrays()
    return {**data, **{name: node.eval() for name, node in arrays.items()}}


def build(source: Source, data: Mapping[str, Any], rng: np.random.Generator) -> BugsModel:
    program = parse(source)
    try:
        known = _after_data_block(program, data, rng)
        block = ModelBlock(program.model, program.declarations, known)
        model = _Builder(block).build()
    except RecursionError:
        raise ModelError(f"{source.name}: its chain of logical statements is too long") from None
    unused = [name for name in data if name not in block.arrays]
    if unused and model.unknowns and not (model.observations or block.constraints or program.data):
        warnings.warn(
            f"{source.name} observes nothing, so its posterior is its prior. "
            f"It doesn't use the data's {', '.join(unused[:5])}",
            stacklevel=4,
        )
    return model
