"""The statements of a block, expanded into relations as their arrays are first needed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mixwell.bugs import recurrences
from mixwell.bugs.arrays import Array, Relation, as_numbers, cells_at, squeezed
from mixwell.bugs.distributions import OBSERVABLE, SIZED_BY, distribution_of, family_of
from mixwell.bugs.evaluation import Evaluator, check_size
from mixwell.bugs.ordering import in_order
from mixwell.bugs.source import MOST_CELLS
from mixwell.bugs.syntax import Expression, Loop, Reference, Statement
from mixwell.bugs.values import ONCE, Rows, alike
from mixwell.errors import suggestion
from mixwell.graph import Shape


class Scope(Evaluator):
    """A subclass says what becomes of random statements."""

    may_scan = True

    def __init__(
        self,
        statements: Sequence[Statement],
        declarations: Sequence[Expression],
        data: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self.data, self.declarations = data, {x.name: x for x in declarations if x.parts}
        self.statements: dict[str, list[Statement]] = {}
        for statement in statements:
            self.statements.setdefault(statement.target.name, []).append(statement)
            mentions = Counter(x.name for x in statement.value.walk() if isinstance(x, Reference))
            self.reread |= {name for name, times in mentions.items() if times > 1}
        self.arrays: dict[str, Array] = {}
        self._rows: dict[tuple[Loop, ...], Rows] = {(): ONCE}
        self._shaping: set[str] = set()
        self._expanded: set[str] = set()
        self._unresolved = {
            name: group for group in self.cyclic_names(self.is_computed) for name in group
        }

    def is_computed(self, statement: Statement) -> bool:
        return not statement.is_random

    def add_random(self, array: Array, relation: Relation) -> None:
        raise NotImplementedError

    def cyclic_names(self, counts: Any) -> list[list[str]]:
        """The groups of arrays that depend on each other, through the statements that count."""
        needs = {
            name: {read for s in statements if counts(s) for x in s.inputs() for read in x.names}
            for name, statements in self.statements.items()
        }
        return [names for names, cyclic in in_order(needs) if cyclic]

    def array(self, reference: Expression) -> Array:
        if (name := reference.name) not in self.arrays:
            if name in self._shaping:
                raise reference.place.error(
                    f"the shape of {name} depends on {name} itself: declare it with `var`"
                )
            self._shaping.add(name)
            with reference.place.blamed():
                self.arrays[name] = self._new_array(reference)
        return self.arrays[name]

    def _new_array(self, reference: Expression) -> Array:
        name, shape = reference.name, None
        if declaration := self.declarations.get(name):
            if None in declaration.parts:
                raise declaration.place.error("a declaration needs the length of every axis")
            shape = tuple(int(self.once(length)[0]) for length in declaration.parts)
            if min(shape) < 1:
                raise declaration.place.error(f"{name} can't be shaped {shape}")
        if name in self.data:
            values = as_numbers(name, self.data[name])
            if shape and [n for n in shape if n != 1] != [n for n in values.shape if n != 1]:
                raise reference.place.error(
                    f"{name} is declared with the shape {shape}, but its data has {values.shape}"
                )
            return Array(name, shape or values.shape, values.flatten())
        if name not in self.statements:
            hint = suggestion(name, {**self.data, **self.statements})
            raise reference.place.error(f"{name} is neither data nor defined by the model. {hint}")
        shape = shape or self._inferred_shape(name)
        check_size(reference, math.prod(shape))
        return Array(name, shape, np.full(math.prod(shape), np.nan))

    def _rows_of(self, loops: tuple[Loop, ...]) -> Rows:
        if loops not in self._rows:
            self._rows[loops] = self.iterations(loops[-1], self._rows_of(loops[:-1]))
        return self._rows[loops]

    def _groups(self, statement: Statement) -> Iterator[Rows]:
        """The statement's iterations, with those together whose ranges are equally long."""
        if (rows := self._rows_of(statement.loops)).count:
            value = statement.value
            sides = [statement.target, *(value.parts if statement.is_random else [value])]
            yield from map(rows.take, alike(self.lengths_in(sides, rows), rows.count))

    def _right_shape(self, statement: Statement, rows: Rows) -> Shape:
        value, rows = statement.value, rows.take(np.zeros(1, int))
        if not statement.is_random:
            return self.shape_of(value, rows)
        if value.name in OBSERVABLE:
            return (
                self.shape_of(value.parts[0], rows) if value.name == "dsum" and value.parts else ()
            )
        with value.place.blamed():
            if not family_of(value.name, len(value.parts)).rank:
                return ()
            if value.name in SIZED_BY:
                return self.shape_of(value.parts[SIZED_BY[value.name]], rows)
            return distribution_of(
                value.name, [self.value(x, rows) for x in value.parts]
            ).event_shape

    def _inferred_shape(self, name: str) -> Shape:
        """From the indices on the left; and from the right side, along axes that have none."""
        lengths: list[int] = []
        open_ended = []
        for statement in self.statements[name]:
            target = statement.target
            for rows in self._groups(statement):
                if lengths and target.parts and len(lengths) != len(target.parts):
                    raise target.place.error(f"{name} has {len(lengths)} index(es) elsewhere")
                lengths = lengths or [0] * len(target.parts)
                for axis, part in enumerate(target.parts):
                    if part:
                        last = self.whole_numbers(part, rows, self.value(part, rows)).max()
                        lengths[axis] = max(lengths[axis], int(last), 1)
                if None in target.parts or not target.parts:
                    open_ended.append((statement, rows))
        for statement, rows in open_ended:
            parts = statement.target.parts
            if not parts and not lengths:
                return self._right_shape(statement, rows)
            if not all(lengths):
                axes = [a for a, x in enumerate(parts) if x is None or self.shape_of(x, rows)]
                for axis, n in zip(axes, self._right_shape(statement, rows), strict=False):
                    lengths[axis] = lengths[axis] or n
        return tuple(n or 1 for n in lengths)

    def _relation(self, statement: Statement, rows: Rows, array: Array) -> Relation:
        target, indices = statement.target, []
        for part, index in enumerate(self.indices(target, rows, array.shape)):
            if not isinstance(index, np.ndarray):
                raise target.parts[part].place.error("an index on the left can't be unknown")
            indices.append(index)
        if rows.count * math.prod(index.shape[1] for index in indices) > MOST_CELLS:
            raise target.place.error(f"cells of {array.name} are defined more than once")
        cells = squeezed(cells_at(array.shape, indices))
        cells = np.broadcast_to(cells, (rows.count, *cells.shape[1:]))
        # In the order of the array, whatever that of the loops.
        order = np.argsort(cells.reshape(rows.count, -1)[:, 0], kind="stable")
        return Relation(statement, rows, cells).take(order)

    def expanded(self, reference: Expression) -> Array:
        """The array with its relations, whose recurrences may have no values yet."""
        array = self.array(reference)
        if array.name in self._expanded:
            return array
        self._expanded.add(array.name)
        defined_by = np.full(array.size, -1)
        for statement in self.statements.get(array.name, ()):
            for rows in self._groups(statement):
                relation = self._relation(statement, rows, array)
                _claim(array, relation, defined_by)
                if self.is_computed(statement):
                    array.assign(relation.cells, relation)
        for relation in array.relations:
            if not self.is_computed(relation.statement):
                with relation.statement.value.place.blamed():
                    self.add_random(array, relation)
        return array

    def relations_of(self, names: Sequence[str]) -> list[Relation]:
        arrays = [self.expanded(self.statements[name][0].target) for name in names]
        return [relation for array in arrays for relation in array.relations]

    def defined(self, reference: Expression) -> Array:
        array = self.expanded(reference)
        if names := self._unresolved.get(array.name):
            for name in names:
                del self._unresolved[name]
            computed = [r for r in self.relations_of(names) if self.is_computed(r.statement)]
            if computed:
                recurrences.resolve(self, computed, self.may_scan)
        return array

    def whole_arrays(self) -> dict[str, Any]:
        """Every array that the block defines, with NaN in its holes."""
        found = {}
        for name, (statement, *_) in self.statements.items():
            if (array := self.defined(statement.target)).relations:
                cells = np.arange(array.size).reshape(array.shape)
                found[name] = self.read(statement.target, cells, holes=True)
        return found


def _claim(array: Array, relation: Relation, defined_by: np.ndarray) -> None:
    """Record that the relation defines its cells, which nothing else may."""
    statement, cells = relation.statement, relation.cells.ravel()
    place, ordered = statement.target.place, np.sort(cells)
    if (taken := defined_by[cells] >= 0).any():
        cell = cells[taken.argmax()]
        line = array.relations[defined_by[cell]].statement.target.place.line
        raise place.error(f"{array.label(cell)} is already defined, on line {line}")
    if (twice := ordered[1:] == ordered[:-1]).any():
        label = array.label(ordered[twice.argmax()])
        raise place.error(f"{label} is defined again in each iteration of a loop")
    if not statement.is_random and (given := ~np.isnan(array.data[cells])).any():
        label = array.label(cells[given.argmax()])
        raise place.error(f"{label} is computed here, so it can't be given as data too")
    defined_by[cells] = len(array.relations)
    array.relations.append(relation)
