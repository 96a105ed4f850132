"""Relations that read each other's cells: cycles are refused, and logical recurrences become scans."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import mixwell.math as mw
from mixwell.bugs import functions
from mixwell.bugs.arrays import Relation
from mixwell.bugs.evaluation import Evaluator, fitted
from mixwell.bugs.ordering import depths, in_order
from mixwell.bugs.syntax import Expression, Reference
from mixwell.bugs.values import Rows, Value, alike, pick
from mixwell.graph import Node, constant, placeholder, placeholders
from mixwell.graph.scan import loop

# A recurrence with this few steps is written out. So is a longer one that reads discrete unknowns:
# a scan would hide which of them are independent, and they would all move one at a time.
_FEW_STEPS, _FEW_DISCRETE_STEPS = 4, 64
# How many values a scan may handle for each one that is wanted.
_MOST_WASTE = 50
# What the idle lanes of a scan read: a number that most functions accept.
_HARMLESS = 0.5


class Tangle:
    """The rows of some relations, numbered end to end, and which of them read which."""

    def __init__(self, evaluator: Evaluator, relations: Sequence[Relation]) -> None:
        self.evaluator, self.relations = evaluator, relations
        counts = [relation.rows.count for relation in relations]
        self.firsts, self.count = np.cumsum([0, *counts]), sum(counts)
        self.relation_of = np.arange(len(relations)).repeat(counts)
        # For each cell of each array: its row here or else -1, and its position within that row.
        self.row_of: dict[str, np.ndarray] = {}
        self.offset_of: dict[str, np.ndarray] = {}
        for relation, first in zip(relations, self.firsts, strict=False):
            if (name := relation.name) not in self.row_of:
                size = evaluator.array(relation.statement.target).size
                self.row_of[name], self.offset_of[name] = np.full(size, -1), np.zeros(size, int)
            cells = relation.cells.reshape(relation.rows.count, -1)
            self.row_of[name][cells] = first + np.arange(len(cells))[:, None]
            self.offset_of[name][cells] = np.arange(cells.shape[1])
        edges = [np.zeros((2, 0), int)]
        for relation, first in zip(relations, self.firsts, strict=False):
            for reference in self._references(relation):
                for rows, cells in evaluator.reads(reference, relation.rows):
                    sources = self.row_of[reference.name][cells]
                    # Data needs nothing: an observed multinomial may be summed for its own total.
                    is_edge = (sources >= 0) & np.isnan(evaluator.array(reference).data[cells])
                    edges.append(np.stack([sources, first + rows])[:, is_edge])
        self.sources, self.readers = np.concatenate(edges, 1)

    def _references(self, relation: Relation) -> list[Expression]:
        """Censoring bounds are left out: WinBUGS orders variables by bounding each by the others."""
        statement = relation.statement
        truncated = statement.bounds is not None and statement.bounds.name == "T"
        return [
            part
            for expression in (statement.inputs() if truncated else [statement.value])
            for part in expression.walk(skipping=("length", "dim"))
            if isinstance(part, Reference)
            and part.name in self.row_of
            and part.name not in relation.rows.counters
        ]

    def levels(self) -> np.ndarray:
        """How long a chain of rows leads to each."""
        levels = depths(self.count, self.sources, self.readers, np.ones_like(self.sources))
        if (levels < 0).any():
            stuck = levels[self.sources] < 0
            before = dict(
                zip(self.readers[stuck].tolist(), self.sources[stuck].tolist(), strict=True)
            )
            row, seen = int(levels.argmin()), set()
            while row not in seen:
                seen.add(row)
                row = before[row]
            relation = self.relations[number := self.relation_of[row]]
            target, cell = (
                relation.statement.target,
                relation.cells[row - self.firsts[number]].flat[0],
            )
            label = self.evaluator.array(target).label(cell)
            raise target.place.error(f"{label} is defined in terms of itself, in a directed cycle")
        return levels

    def cycles(self) -> list[list[Relation]]:
        """The groups of relations that read themselves, each after those that it reads."""
        needs: dict[int, list[int]] = {number: [] for number in range(len(self.relations))}
        pairs = self.relation_of[self.readers] * len(needs) + self.relation_of[self.sources]
        for pair in np.unique(pairs).tolist():
            needs[pair // len(needs)].append(pair % len(needs))
        return [[self.relations[i] for i in group] for group, cyclic in in_order(needs) if cyclic]


class _IrregularError(Exception):
    """The steps differ too much to share one body."""


class _Scan:
    """Each step computes every relation in turn, at as many rows as are ready: its lanes.

    The carry holds the results of the latest few steps, and tables say which of them a row reads.
    """

    def __init__(self, tangle: Tangle, levels: np.ndarray) -> None:
        self.tangle, self.evaluator = tangle, tangle.evaluator
        sources, readers = tangle.sources, tangle.readers
        self.order = np.argsort(np.minimum.reduceat(levels, tangle.firsts[:-1]), kind="stable")
        turn = np.argsort(self.order)[tangle.relation_of]
        self.step = depths(tangle.count, sources, readers, 1 * (turn[sources] >= turn[readers]))
        self.steps = int(self.step.max()) + 1
        self.lag = int((self.step[readers] - self.step[sources]).max())
        # Where each row's result starts among those of its step; and the row in each lane.
        self.position, self.width = np.zeros(tangle.count, int), 0
        self.lanes: list[np.ndarray] = []
        wanted = sum(relation.cells.size for relation in tangle.relations)
        for number in self.order:
            own, size = tangle.relation_of == number, math.prod(tangle.relations[number].shape)
            step = self.step[own]
            rows, counts = np.argsort(step, kind="stable"), np.bincount(step, minlength=self.steps)
            starts = counts.cumsum() - counts
            self.position[own] = self.width + size * (np.argsort(rows) - starts[step])
            self.width += size * int(counts.max())
            if (
                self.steps <= _FEW_STEPS
                or self.steps * self.width * self.lag > _MOST_WASTE * wanted
            ):
                raise _IrregularError
            lane = np.arange(counts.max()).clip(max=counts[:, None] - 1)
            self.lanes.append(rows[starts[:, None] + lane])
        self.carry = placeholder("the latest steps", (self.lag * self.width,))
        self.results: list[Node] = []
        self.elements: dict[Node, Node] = {}

    def run(self) -> None:
        tangle = self.tangle
        for number, lanes in zip(self.order, self.lanes, strict=True):
            relation = tangle.relations[number]
            value = self._value(relation.statement.value, relation.rows.take(lanes.ravel()))
            self.results.append(fitted(relation, value).spread(lanes.shape[1]).ravel())
        latest = mw.concatenate(self.results).astype(float)
        update = mw.concatenate([latest, self.carry[: -self.width]])
        start = constant(np.full(self.carry.size, _HARMLESS))
        elements = self.elements or {placeholder("step"): constant(np.zeros(self.steps))}
        (stacked,) = loop({self.carry: start}, elements, [update], [latest])[1]
        if not (unknowns := placeholders([stacked])):
            stacked = constant(stacked.eval())
        elif self.steps <= _FEW_DISCRETE_STEPS and any(x.kind != "float" for x in unknowns):
            raise _IrregularError
        for number, relation in enumerate(tangle.relations):
            own = tangle.relation_of == number
            firsts = self.step[own] * self.width + self.position[own]
            node = pick(stacked, firsts[:, None] + np.arange(math.prod(relation.shape)))
            self.evaluator.array(relation.statement.target).assign(relation.cells, node)

    def _element(self, sequence: Node) -> Node:
        """One step's share of an array that has a row for each lane of each step."""
        sequence = sequence.reshape((self.steps, -1, *sequence.lengths[1:]))
        element = placeholder("one step", sequence.lengths[1:], sequence.kind)
        self.elements[element] = sequence
        return element

    def _value(self, expression: Expression, rows: Rows) -> Value:
        own = self.tangle.row_of.keys() - rows.counters.keys()
        if own.isdisjoint(expression.names) or expression.calls("length", "dim"):
            value = self.evaluator.value(expression, rows)
            return Value(self._element(value.node), value.rank) if value.varies else value
        if any(np.ptp(lengths) for lengths in self.evaluator.lengths_in(expression.parts, rows)):
            raise _IrregularError
        if not isinstance(expression, Reference):
            with expression.place.blamed():
                values = [self._value(part, rows) for part in expression.parts]
                return functions.apply(expression.name, values)
        if any(part and not own.isdisjoint(part.names) for part in expression.parts):
            raise _IrregularError
        cells = self.evaluator.candidates(expression, rows)
        if cells.shape[1:] != self.evaluator.shape_of(expression, rows):
            raise _IrregularError
        return Value(self._looked_up(expression, cells), cells.ndim - 1)

    def _looked_up(self, reference: Expression, cells: np.ndarray) -> Node:
        source = self.tangle.row_of[reference.name][cells]
        step = np.arange(self.steps).repeat(len(cells) // self.steps)
        age = step.reshape(-1, *[1] * (cells.ndim - 1)) - self.step[source]
        position = self.position[source] + self.tangle.offset_of[reference.name][cells]
        position += self.width * np.where(age, age - 1, self.lag)
        pool = mw.concatenate([self.carry, *self.results])
        # Only the lanes of a step in which the relation is idle can ask for what isn't there.
        inside = (source >= 0) & (age >= 0) & (age <= self.lag) & (position < pool.size)
        position = np.where(inside, position, -1)
        table = position.reshape(self.steps, -1, *cells.shape[1:])
        if ((table == (usual := table.max(0))) | (table < 0)).all():
            found = pick(pool, usual.clip(0))
        else:
            found = pool[self._element(constant(position.clip(0), "int"))]
        if not (outside := source < 0).any():
            return found
        given = self.evaluator.read(reference, cells[outside])
        spread = given[(outside.cumsum().reshape(outside.shape) - 1).clip(0)]
        return mw.where(self._element(constant(outside)), self._element(spread), found)


def resolve(evaluator: Evaluator, relations: Sequence[Relation], may_scan: bool) -> None:
    """Give values to the cells of those relations that form recurrences."""
    for group in Tangle(evaluator, relations).cycles():
        tangle = Tangle(evaluator, group)
        levels = tangle.levels()
        try:
            if not may_scan:
                raise _IrregularError
            _Scan(tangle, levels).run()
        except _IrregularError:
            for rows in alike([levels, tangle.relation_of], tangle.count):
                number = tangle.relation_of[rows[0]]
                part = group[number].take(rows - tangle.firsts[number])
                node = evaluator.right_side(part).spread(len(rows))
                evaluator.array(part.statement.target).assign(part.cells, node)
