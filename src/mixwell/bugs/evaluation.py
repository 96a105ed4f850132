"""Expressions as array operations over all the iterations of their loops."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import count as counting

import numpy as np

import mixwell.math as mw
from mixwell.bugs import functions
from mixwell.bugs.arrays import Array, Origin, Relation, cells_at, squeezed
from mixwell.bugs.source import MOST_CELLS
from mixwell.bugs.syntax import Call, Expression, Loop, Number, Reference
from mixwell.bugs.values import ONCE, Rows, Value, alike, distinct, joined, numbers, pick
from mixwell.errors import first_position, number_text
from mixwell.graph import Node, Shape, constant
from mixwell.graph.shapes import BROADCAST

# Positions shaped (row, position), or an expression that depends on unknowns.
Index = np.ndarray | Value
_hidden_counters = (f"_{n}" for n in counting())


def check_size(where: Expression, size: float) -> None:
    if size > MOST_CELLS:
        raise where.place.error(f"this needs {size:,.0f} values, but the limit is {MOST_CELLS:,}")


class Evaluator:
    """Logical cells are computed on demand, and only in the rows that are read. So the order of
    statements doesn't matter, and an array that is only partly fixed can serve as an index."""

    def __init__(self) -> None:
        self._computed: dict[tuple[Relation, bytes], Value | None] = {}
        # Arrays that one statement reads in several places, and so are best computed whole.
        self.reread: set[str] = set()

    def array(self, reference: Expression) -> Array:
        """The array as far as its shape and its data go."""
        raise NotImplementedError

    def defined(self, reference: Expression) -> Array:
        """The array, with the origin of each cell."""
        raise NotImplementedError

    def value(self, expression: Expression, rows: Rows) -> Value:
        if isinstance(expression, Number):
            return Value(numbers(float(expression.name)))
        with expression.place.blamed():
            if isinstance(expression, Reference):
                return self._referenced(expression, rows)
            if expression.name == ":":
                return self._range(expression, rows)
            if expression.name in functions.ELEMENTWISE:
                return self._called(expression, rows)
            # A sum in an inner loop is often the same in many rows.
            used = [x for name, x in rows.counters.items() if name in expression.names]
            firsts, each = distinct(used, rows.count)
            if len(firsts) == rows.count:
                return self._of_arrays(expression, rows)
            value = self._of_arrays(expression, rows.take(firsts))
            return Value(value.arranged(()), value.rank) if len(firsts) == 1 else value.take(each)

    def _called(self, call: Expression, rows: Rows) -> Value:
        if call.name in ("length", "dim"):
            values = [Value(mw.zeros(s := self.shape_of(x, rows)), len(s)) for x in call.parts]
        else:
            values = [self.value(x, rows) for x in call.parts]
        return functions.apply(call.name, values)

    def _of_arrays(self, call: Expression, rows: Rows) -> Value:
        groups = list(alike(self.lengths_in(call.parts, rows), rows.count))
        if len(groups) == 1 or call.name not in functions.REDUCING:
            return self._called(call, rows)
        if (value := self._as_inner_loop(call, rows)) is not None:
            return value
        pieces = [self._called(call, rows.take(group)).spread(len(group)) for group in groups]
        return Value(joined(pieces, groups))

    def _as_inner_loop(self, call: Expression, rows: Rows) -> Value | None:
        """A sum or product over a range whose length varies, as one operation."""
        if (call.name, len(call.parts)) not in (("sum", 1), ("prod", 1), ("inprod", 2)):
            return None
        counter, spans, terms = next(_hidden_counters), [], []
        for x in call.parts:
            ranges = [i for i in x.parts if i and i.calls(":")]
            others = [i for i in x.parts if i not in ranges]
            if not isinstance(x, Reference) or len(ranges) != 1 or None in others:
                return None
            if any(self.lengths_in([i], rows) or self.value(i, rows).rank for i in others):
                return None
            spans.append(self.span(ranges[0], rows)[1])
            at = Call(x.place, "+", [ranges[0].parts[0], Reference(x.place, counter)])
            terms.append(Reference(x.place, x.name, [at if i in ranges else i for i in x.parts]))
        lengths = spans[0]
        if lengths.min() < 1 or (spans[-1] != lengths).any():
            return None
        check_size(call, rows.count * lengths.max())
        inner = rows.nest(counter, np.zeros(rows.count, int), lengths)
        term = Call(call.place, "*", terms) if len(terms) > 1 else terms[0]
        flat, places = self.value(term, inner).spread(inner.count), np.arange(lengths.max())
        starts = (lengths.cumsum() - lengths)[:, None]
        table = flat[starts + np.minimum(places, lengths[:, None] - 1)]
        neutral, reduction = (1, mw.prod) if call.name == "prod" else (0, mw.sum)
        return Value(reduction(mw.where(places < lengths[:, None], table, neutral), -1))

    # What must be known before sampling.

    def whole_numbers(self, expression: Expression, rows: Rows, value: Value) -> np.ndarray:
        """Shaped (row, position), where the first length is 1 if the rows agree."""
        if value.node.value is None:
            raise expression.place.error("this must be fixed, but depends on an unknown")
        if value.rank > 1:
            raise expression.place.error(f"expected a vector, got an array shaped {value.shape}")
        table = value.node.value.reshape(rows.count if value.varies else 1, -1)
        with np.errstate(invalid="ignore"):
            whole = np.rint(table)
            if (bad := ~((np.abs(table - whole) < 1.5e-8) & (np.abs(whole) < 2**53))).any():
                at = first_position(bad)
                raise expression.place.error(
                    f"expected a whole number, got {number_text(table[at])}{rows.describe(at[0])}"
                )
        return whole[:1].astype(int) if (whole == whole[0]).all() else whole.astype(int)

    def span(self, call: Expression, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The first number and the length of a range, in each row."""
        with call.place.blamed():
            ends = [self.whole_numbers(x, rows, self.value(x, rows).of_rank(0)) for x in call.parts]
        first, last = (np.broadcast_to(end[:, 0], rows.count) for end in ends)
        return first, np.maximum(last - first + 1, 0)

    def lengths_in(self, expressions: Sequence[Expression | None], rows: Rows) -> list[np.ndarray]:
        """Those of the ranges that decide the expressions' shapes."""
        parts = [x for e in expressions if e for x in e.walk(skipping=functions.REDUCING)]
        return [self.span(x, rows)[1] for x in parts if x.calls(":")]

    def _range(self, call: Expression, rows: Rows) -> Value:
        first, lengths = self.span(call, rows)
        if not lengths.all():
            raise call.place.error(f"the range is empty{rows.describe(int(lengths.argmin()))}")
        if (lengths != lengths[0]).any():
            raise call.place.error("the length of this range can't vary between iterations here")
        first = first[0] if (first == first[0]).all() else first[:, None]
        check_size(call, np.size(first) * float(lengths[0]))
        return Value(numbers(first + np.arange(lengths[0])), 1).squeezed()

    def iterations(self, loop: Loop, outer: Rows) -> Rows:
        over = loop.over
        if not outer.count:
            return outer
        if over.calls(":"):
            first, lengths = self.span(over, outer)
            check_size(over, lengths.sum(dtype=float))
            return outer.nest(loop.counter, first, lengths)
        parts = []
        for group in alike(spans := self.lengths_in([over], outer), outer.count):
            if all(lengths[group[0]] for lengths in spans):
                rows = outer.take(group)
                table = self.whole_numbers(over, rows, self.value(over, rows))
                check_size(over, rows.count * table.shape[1])
                parts.append((group, np.broadcast_to(table, (rows.count, table.shape[1]))))
        none = [np.zeros(0, int)]
        inner = outer.take(np.concatenate([g.repeat(t.shape[1]) for g, t in parts] + none))
        inner.counters[loop.counter] = np.concatenate([table.ravel() for _, table in parts] + none)
        return inner

    # Reading arrays.

    def indices(self, reference: Expression, rows: Rows, shape: Shape) -> list[Index]:
        """One for each axis. Fixed ones count from 0, and are known to lie inside."""
        name, parts = reference.name, reference.parts or [None] * len(shape)
        # R writes a vector of one element as a number.
        lengths = shape or (1,) * len(parts)
        if len(parts) != len(lengths):
            raise reference.place.error(
                f"{name} is shaped {shape}, so it takes {len(shape)} index(es), not {len(parts)}"
            )
        found: list[Index] = []
        for part, length in zip(parts, lengths, strict=True):
            if part is None:
                found.append(np.arange(length)[None])
            elif (value := self.value(part, rows)).node.value is None and not value.rank:
                found.append(value)
            else:
                index = self.whole_numbers(part, rows, value)
                if (outside := (index < 1) | (index > length)).any():
                    at = first_position(outside)
                    raise part.place.error(
                        f"the index {index[at]}{rows.describe(at[0])} is outside {name}, "
                        f"where it runs from 1 to {length}"
                    )
                found.append(index - 1)
        return found if shape else []

    def candidates(self, reference: Expression, rows: Rows) -> np.ndarray:
        """The cells that each row may read."""
        shape = self.array(reference).shape
        table = _table(reference, shape, self.indices(reference, rows, shape))
        return squeezed(np.broadcast_to(table, (rows.count, *table.shape[1:])))

    def reads(self, reference: Expression, rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Pairs of a row and a cell that it may read, however ragged."""
        for group in alike(self.lengths_in([reference], rows), rows.count):
            cells = self.candidates(reference, rows.take(group))
            yield group.repeat(cells[0].size), cells.ravel()

    def shape_of(self, expression: Expression, rows: Rows) -> Shape:
        """Without reading cells, which may be missing."""
        if not isinstance(expression, Reference) or expression.name in rows.counters:
            return self.value(expression, rows).shape
        indices = self.indices(expression, rows, self.array(expression).shape)
        return tuple(i.shape[1] for i in indices if isinstance(i, np.ndarray) and i.shape[1] > 1)

    def _referenced(self, reference: Expression, rows: Rows) -> Value:
        if reference.name in rows.counters:
            if reference.parts:
                raise reference.place.error(f"the loop's counter {reference.name} has no elements")
            counter = rows.counters[reference.name]
            return Value(constant(counter[0] if rows.count == 1 else counter, "int"))
        shape = self.array(reference).shape
        indices = self.indices(reference, rows, shape)
        if any(isinstance(index, Value) for index in indices):
            return self._chosen(reference, rows, shape, indices)
        cells = squeezed(_table(reference, shape, indices))
        node, rank = self.read(reference, cells if len(cells) > 1 else cells[0]), cells.ndim - 1
        if node.ndim > rank and node.op is BROADCAST and node.args[0].ndim <= rank:
            node = mw.broadcast_to(node.args[0], cells.shape[1:])
        return Value(node, rank)

    def _chosen(
        self, reference: Expression, rows: Rows, shape: Shape, indices: list[Index]
    ) -> Value:
        """Indexed by unknowns: a gather from the table of all that they may choose."""
        varying = [i for i in indices if isinstance(i, np.ndarray) and len(i) > 1]
        firsts, each = distinct([column for i in varying for column in i.T], rows.count)
        once = [i[firsts] if isinstance(i, np.ndarray) and len(i) > 1 else i for i in indices]
        choices = {axis + 1: i.node for axis, i in enumerate(indices) if isinstance(i, Value)}
        cells = np.moveaxis(_table(reference, shape, once), [*choices], range(1, len(choices) + 1))
        rest = [n for n in cells.shape[len(choices) + 1 :] if n != 1]
        cells = cells.reshape(*cells.shape[: len(choices) + 1], *rest)
        key = [choice - 1 for choice in choices.values()]
        if len(cells) == 1:
            return Value(self.read(reference, cells[0], holes=True)[tuple(key)], len(rest))
        return Value(self.read(reference, cells, holes=True)[(each, *key)], len(rest))

    def read(self, reference: Expression, cells: np.ndarray, holes: bool = False) -> Node:
        """The values of cells of an array, in the shape of `cells`. Allowed holes are NaN."""
        cells = np.asarray(cells)
        if not np.isnan(given := self.array(reference).data[cells]).any():
            return numbers(given)
        array = self.defined(reference)
        owners = array.owner[cells]
        if (empty := (owners < 0) & np.isnan(array.data[cells])).all() or (
            empty.any() and not holes
        ):
            raise reference.place.error(
                f"{array.label(cells[empty][0])} has no value: it is missing from the data, "
                "and no statement defines it"
            )
        if (owners == owners.flat[0]).all():
            return self._from_owner(array, int(owners.flat[0]), cells)
        wanted, each = np.unique(cells, return_inverse=True)
        groups = list(alike([array.owner[wanted]], len(wanted)))
        pieces = [self._from_owner(array, array.owner[wanted[g[0]]], wanted[g]) for g in groups]
        order = np.argsort(np.concatenate(groups))
        return pick(mw.concatenate(pieces), order[each].reshape(cells.shape))

    def _from_owner(self, array: Array, owner: int, cells: np.ndarray) -> Node:
        if owner < 0:
            return numbers(array.data[cells])
        origin: Origin = array.origins[owner]
        slots = np.asarray(array.slot[cells])
        if not isinstance(origin, Relation):
            return pick(origin, slots)
        size, count = math.prod(origin.shape), origin.rows.count
        rows, each = np.unique(slots // size, return_inverse=True)
        value = self.computed(origin, rows)
        if not value.varies:
            return pick(value.node, np.asarray(slots % size))
        if value.node.value is None and array.name in self.reread and count < 4 * len(rows):
            return pick(self.computed(origin, np.arange(count)).spread(count), slots)
        return pick(value.node, np.asarray(each.reshape(slots.shape) * size + slots % size))

    def computed(self, relation: Relation, rows: np.ndarray) -> Value:
        """Some rows of a relation whose cells are neither data nor unknowns."""
        key, statement = (relation, rows.tobytes()), relation.statement
        if key not in self._computed:
            self._computed[key] = None
            self._computed[key] = (relation.formula or self.right_side)(relation.take(rows))
        if (value := self._computed[key]) is None:
            raise statement.target.place.error(f"{relation.name} is defined in terms of itself")
        return value

    def right_side(self, relation: Relation) -> Value:
        return fitted(relation, self.value(relation.statement.value, relation.rows))

    def once(self, expression: Expression) -> np.ndarray:
        return self.whole_numbers(expression, ONCE, self.value(expression, ONCE))[0]


def _table(reference: Expression, shape: Shape, indices: Sequence[Index]) -> np.ndarray:
    """An index that is unknown stands for the whole of its axis."""
    fixed = [
        np.arange(n)[None] if isinstance(i, Value) else i
        for i, n in zip(indices, shape, strict=True)
    ]
    rows = max((len(i) for i in fixed), default=1)
    check_size(reference, rows * math.prod(i.shape[1] for i in fixed))
    return cells_at(shape, fixed)


def fitted(relation: Relation, value: Value) -> Value:
    if (value := value.squeezed()).shape == relation.shape:
        return value
    if value.rank:
        raise relation.statement.target.place.error(
            f"the left side is shaped {relation.shape}, but the right side {value.shape}"
        )
    ones = value.reshaped((1,) * len(relation.shape))
    return Value(mw.broadcast_to(ones.node, (*value.node.lengths, *relation.shape)), ones.rank)
