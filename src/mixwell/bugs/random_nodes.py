"""The random statements of a model, divided into unknowns, observations and constraints."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.bugs import functions
from mixwell.bugs.arrays import Array, Relation
from mixwell.bugs.distributions import DIRICHLET, OBSERVABLE, SIZED_BY, OnSimplex, family_of
from mixwell.bugs.evaluation import fitted
from mixwell.bugs.laws import Laws, check_observable
from mixwell.bugs.syntax import Expression, Reference, Statement
from mixwell.bugs.values import Value, alike, numbers
from mixwell.errors import ModelError
from mixwell.graph import Node, Shape
from mixwell.graph.node import PLACEHOLDER
from mixwell.model.generative import Variable


@dataclass(eq=False)
class Part:
    """Rows of a random statement that are treated alike."""

    relation: Relation
    name: str
    # The shape in which the rows are arranged.
    batch: Shape
    # Set for an unknown. Otherwise the cells are data, or follow from an observed total.
    leaf: Node | None = None
    is_observed: bool = False
    # Which elements of a vector are free, if the others are fixed at 0.
    kept: np.ndarray | None = None
    # An observed dinterval or dround, row for row, which confines these.
    confined_by: Relation | None = None


class ModelBlock(Laws):
    def __init__(self, *block: Any) -> None:
        super().__init__(*block)
        self.parts: list[Part] = []
        self.observables = [
            s for group in self.statements.values() for s in group
            if s.is_random and s.value.name in OBSERVABLE
        ]  # fmt: skip
        for statement in self.observables:
            check_observable(statement.value)
        # The observed rows of functions, and the cells of those that other parts have absorbed.
        self.constraints: list[Relation] = []
        self.absorbed: set[tuple[str, int]] = set()
        self._names: set[str] = set()

    def add_random(self, array: Array, relation: Relation) -> None:
        call = relation.statement.value
        if call.name not in OBSERVABLE:
            family_of(call.name, len(call.parts))
        for kept, piece in self._without_zeros(array, relation):
            given = ~np.isnan(array.data[piece.cells].reshape(piece.rows.count, -1))
            observed = given.all(1)
            if (partly := given.any(1) & ~observed).any():
                label = array.label_of_all(piece.cells[partly.argmax()])
                raise relation.statement.target.place.error(
                    f"{label} is partly observed: give all of a multivariate node, or none of it"
                )
            seen, unseen = (
                piece.take(np.flatnonzero(observed)),
                piece.take(np.flatnonzero(~observed)),
            )
            if call.name in OBSERVABLE:
                self.constraints += [seen] if seen.rows.count else []
                if unseen.rows.count:
                    array.assign(unseen.cells, replace(unseen, formula=self.observable))
                continue
            if seen.rows.count:
                batch = (seen.rows.count,) if array.size > seen.cells[0].size else ()
                self.parts.append(Part(seen, array.name, batch, is_observed=True, kept=kept))
            if unseen.rows.count:
                for free, confined_by in self._confined(
                    array, self._less_remainders(array, unseen)
                ):
                    self._add_unknown(array, free, piece, kept, confined_by)

    def _name(self, array: Array, part: Relation, role: str, whole: Relation) -> str:
        name = array.label_of_all(part.cells)
        if name != array.name and part.rows.count < whole.rows.count:
            name = f"{array.label_of_all(whole.cells)}_{role}"
        while name in self._names or name in ("chain", "draw"):
            name += "_"
        self._names.add(name)
        return name

    def _add_unknown(
        self, array: Array, free: Relation, whole: Relation, kept: Any, confined_by: Relation | None
    ) -> None:
        call, shape = free.statement.value, free.shape
        family = family_of(call.name, len(call.parts))
        batch: Shape = (free.rows.count,) if free.rows.count > 1 else ()
        lead = array.shape[: len(array.shape) - len(shape)]
        in_order = np.array_equal(free.cells.ravel(), np.arange(array.size))
        if in_order and (*lead, *shape) == array.shape:
            batch = lead
        role = "unobserved"
        if confined_by and confined_by.statement.value.name == "dinterval":
            role = f"in_interval_{self.arrays[confined_by.name].data[confined_by.cells[0]]:g}"
        name = self._name(array, free, role, whole)
        if name == array.name and (not in_order or (*batch, *shape) != array.shape):
            name = f"{name}_rows"
        tag = Variable(
            OnSimplex(name) if call.name in DIRICHLET else name,
            "int" if family.is_discrete else "float",
        )
        leaf = PLACEHOLDER(*batch, *(shape or (1,) * family.rank), attrs=(tag,))
        array.assign(free.cells, leaf)
        self.parts.append(Part(free, name, batch, leaf, kept=kept, confined_by=confined_by))

    def _without_zeros(self, array: Array, relation: Relation) -> Iterator[tuple[Any, Relation]]:
        """A Dirichlet shape of 0, and an area with no neighbours, fix an element at 0."""
        call, rows = relation.statement.value, relation.rows
        sizes = [call.parts[SIZED_BY[call.name]]] if call.name in SIZED_BY else []
        fixed = sizes and self.is_fixed(sizes[0]) and self.value(sizes[0], rows).spread(rows.count)
        free: Any = fixed.value != 0 if isinstance(fixed, Node) else np.ones(1, bool)
        if free.all() or free.shape != relation.cells.shape:
            yield None, relation
            return
        if (wrong := np.nan_to_num(array.data[relation.cells[~free]]) != 0).any():
            label = array.label(relation.cells[~free][wrong.argmax()])
            raise ModelError(f"{call.name} fixes {label} at 0, but the data says otherwise")
        array.data[relation.cells[~free]] = 0.0
        for group in alike(list(free.T), rows.count):
            kept = free[group[0]]
            cells = relation.cells[group][:, kept]
            if kept.sum() > 1:
                yield kept, Relation(relation.statement, rows.take(group), cells)
            elif kept.any():
                array.data[cells] = 1.0
            else:
                raise ModelError(f"{call.name} needs some elements that aren't 0")

    def _observed_rows(self, statement: Statement) -> list[Relation]:
        self.expanded(statement.target)
        return [relation for relation in self.constraints if relation.statement is statement]

    def _matches(
        self, array: Array, relation: Relation, constraint: Relation, cells: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the relation whose cells the constraint names once, and its rows that do."""
        position = np.full(array.size, -1)
        position[cells] = np.arange(cells.size)
        position[np.bincount(cells, minlength=array.size) > 1] = -1
        own = np.flatnonzero(position[relation.cells] >= 0)
        theirs = position[relation.cells[own]]
        self.absorbed.update(
            (constraint.name, c) for c in constraint.cells.ravel()[theirs].tolist()
        )
        return own, theirs

    def _is_plain(self, argument: Expression, array: Array) -> bool:
        return (
            isinstance(argument, Reference)
            and argument.name == array.name
            and all(self.is_fixed(index) for index in argument.parts if index)
        )

    def _confined(self, array: Array, relation: Relation) -> Iterator[tuple[Relation, Any]]:
        """A value that was seen to lie in an interval moves inside it, and so meets no walls."""
        for statement in self.observables:
            call = statement.value
            if call.name not in ("dinterval", "dround") or not self._is_plain(call.parts[0], array):
                continue
            for constraint in [] if relation.shape else self._observed_rows(statement):
                if (cells := self.candidates(call.parts[0], constraint.rows)).ndim > 1:
                    continue
                own, theirs = self._matches(array, relation, constraint, cells)
                seen = self.arrays[constraint.name].data[constraint.cells[theirs]]
                for group in alike([seen] * (call.name == "dinterval"), len(own)):
                    yield relation.take(own[group]), constraint.take(theirs[group])
                relation = relation.without(own)
        if relation.rows.count:
            yield relation, None

    def _less_remainders(self, array: Array, relation: Relation) -> Relation:
        """Under an observed total, the last random term is whatever the others leave."""
        for statement in [] if relation.shape else self.observables:
            last = self._last_random_term(statement.value)
            if last is None or not self._is_plain(last, array):
                continue
            for constraint in self._observed_rows(statement):
                terms = self.candidates(last, constraint.rows).reshape(constraint.cells.size, -1)
                own, _ = self._matches(array, relation, constraint, terms[:, -1])
                if len(own):
                    formula = partial(self._remainder, constraint, last, terms)
                    left = replace(relation.take(own), formula=formula)
                    array.assign(left.cells, left)
                    name = self._name(array, left, "rest", relation)
                    self.parts.append(Part(left, name, (len(own),)))
                    relation = relation.without(own)
        return relation

    def _last_random_term(self, call: Expression) -> Expression | None:
        for term in reversed(call.parts) if call.calls("dsum", "sum") else ():
            is_random = any(s.is_random for s in self.statements.get(term.name, ()))
            if is_random and not self.is_fixed(term):
                return term
        return None

    def _remainder(
        self, constraint: Relation, last: Expression, terms: np.ndarray, wanted: Relation
    ) -> Value:
        """`terms` has the cells of `last` for each total. Those at the ends of the rows are left."""
        call, rows = constraint.statement.value, constraint.rows
        others = [self.value(x, rows) for x in call.parts if x is not last]
        others = [functions.total(x) if call.name == "sum" else x for x in others]
        nodes = [fitted(constraint, x).spread(rows.count).ravel() for x in others]
        if terms.shape[1] > 1:
            nodes.append(mw.sum(self.read(last, terms[:, :-1]), -1))
        total = numbers(self.arrays[constraint.name].data[constraint.cells.ravel()])
        order = np.argsort(terms[:, -1])
        chosen = order[np.searchsorted(terms[order, -1], wanted.cells)]
        return Value(reduce(mw.subtract, nodes, total)).take(chosen)

    def interval(self, part: Part, is_discrete: bool) -> list[Node | None]:
        """The bounds, both included, that an observed dinterval or dround puts on an unknown."""
        constraint = part.confined_by
        assert constraint is not None
        call, seen = constraint.statement.value, self.arrays[constraint.name].data[constraint.cells]
        given = self.value(call.parts[1], constraint.rows)
        if call.name == "dround":
            half = 0.5 * 10.0 ** -given.of_rank(0).arranged(part.batch)
            low, high = seen.reshape(part.batch) - half, seen.reshape(part.batch) + half
            return [low, mw.ceil(high) - 1 if is_discrete else high]
        cuts, below = given.of_rank(1).arranged(part.batch), seen[0]
        if below not in range(cuts.lengths[-1] + 1):
            raise call.place.error(
                f"{constraint.name} counts cutpoints, from 0 to {cuts.lengths[-1]}, but has {below:g}"
            )
        lower = cuts[..., int(below) - 1] if below else None
        upper = cuts[..., int(below)] if below < cuts.lengths[-1] else None
        return [mw.floor(lower) + 1 if is_discrete and lower is not None else lower, upper]
