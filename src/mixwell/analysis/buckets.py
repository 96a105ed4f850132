"""The exact sum over a small network of whole numbers, one element at a time (bucket elimination).

`Elimination` takes the combinations of a whole connected group, or of a layer of a chain. A pedigree
or a diagnostic network has far fewer in the neighbourhood of each element.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import Term
from mixwell.analysis.dependence import NOTHING, independent_classes, summed_into
from mixwell.analysis.elimination import Terms, cut, drawn_from, without_nan
from mixwell.analysis.tables import Tables, check_cost, check_memory
from mixwell.graph import Node, constant, placeholders

# Each element has code of its own, which takes milliseconds to compile.
MOST_ELEMENTS = 100
# Up to this many numbers in the tables that change, a gradient costs about as much as Gibbs loses.
_CHEAP = 1000

# The numbers of some elements.
Scope = tuple[int, ...]


class _Table(NamedTuple):
    """Log weights: for each combination of the scope's values, their position in the vector `logs`.

    Long vectors compile to faster loops than arrays with many short axes do.
    """

    scope: Scope
    logs: Node
    positions: np.ndarray

    def along(self, axes: Sequence[int], lengths: Sequence[int]) -> Node:
        """For each combination of more elements: the first along axis 0, and the rest along 1."""
        positions = self.positions.transpose([self.scope.index(x) for x in axes if x in self.scope])
        absent = tuple(i for i, x in enumerate(axes) if x not in self.scope)
        spread = np.expand_dims(positions, absent)
        return self.logs[np.broadcast_to(spread, lengths).reshape(lengths[0], -1)]


def _scopes(terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """The distinct sets of elements that are read, padded; and the number of each term's set."""
    reads = np.sort(terms.reads, -1)
    distinct, each = np.unique(reads.reshape(-1, reads.shape[-1]), axis=0, return_inverse=True)
    return distinct, each.reshape(reads.shape[:-1])


def _order(counts: list[int], varies: dict[Scope, bool]) -> tuple[list[int], int, int]:
    """The cheapest element goes first. Also the size of the tables that change, and of the others.

    `varies` says for each scope whether its table depends on other unknowns.
    """
    scopes = [(set(scope), changes) for scope, changes in varies.items()]

    def bucket(element: int) -> tuple[int, bool, set[int]]:
        own = [pair for pair in scopes if element in pair[0]]
        joined = {element}.union(*[scope for scope, _ in own])
        return math.prod(counts[x] for x in joined), any(changes for _, changes in own), joined

    left, order, sizes = {x: bucket(x) for x in range(len(counts))}, [], [0, 0]
    while left:
        order.append(element := min(left, key=lambda x: left[x][0] * (1 + 9 * left[x][1])))
        size, changes, joined = left.pop(element)
        sizes[changes] += size
        scopes = [pair for pair in scopes if element not in pair[0]]
        scopes.append((joined - {element}, changes))
        left.update({x: bucket(x) for x in joined - {element}})
    return order, sizes[True], sizes[False]


class Buckets:
    """Of a vector `leaf`, whose elements take `counts` values from `lowest` up."""

    # No element has weights of its own, as a layer does.
    unary, uses_running_sums = None, False

    def __init__(
        self, leaf: Node, lowest: np.ndarray, counts: np.ndarray, density: Sequence[Term]
    ) -> None:
        self._leaf, self._lowest, self._counts = leaf, lowest, counts
        terms, rest = cut(density, leaf)
        varies: dict[Scope, bool] = {}
        for term in terms:
            changes = placeholders([term.values]) != [leaf]
            for scope in (tuple(x[x != NOTHING].tolist()) for x in _scopes(term)[0]):
                varies[scope] = changes or varies.get(scope, False)
        order, changing, fixed = _order(counts.tolist(), varies)
        check_cost(changing, 1)
        check_memory(fixed, 10)
        tables = [table for term in terms for table in self._tables(term)]
        # Gibbs is left only what is dear, has no impossible combinations to wall it in, and has too
        # many combinations for `Elimination` to list.
        has_walls = any(x.logs.value is not None and np.isinf(x.logs.value).any() for x in tables)
        if changing > _CHEAP and not has_walls:
            check_cost(math.prod(counts.tolist()), 1)
        self.size, self.noise_size = changing + fixed, leaf.size
        # The part that doesn't depend on the leaf.
        self.rest = reduce(mw.add, rest, constant(0.0))
        # For each element, in the order of drawing: its log weights, given those drawn before it.
        self._conditionals: list[tuple[int, list[int], Node]] = []
        # Constants come first, and so are added up at once.
        tables.sort(key=lambda table: table.logs.value is None)
        for element in order:
            own = [table for table in tables if element in table.scope]
            others = sorted({x for table in own for x in table.scope} - {element})
            lengths = counts[[element, *others]].tolist()
            parts = [table.along([element, *others], lengths) for table in own]
            logs = reduce(mw.add, parts, mw.zeros((lengths[0], math.prod(lengths[1:]))))
            positions = np.arange(logs.shape[1]).reshape(lengths[1:])
            tables = [table for table in tables if element not in table.scope]
            tables.append(_Table(tuple(others), mw.logsumexp(logs, 0), positions))
            self._conditionals.insert(0, (element, others, logs))
        self._total = reduce(mw.add, [table.logs[int(table.positions)] for table in tables])

    def _tables(self, terms: Terms) -> Iterator[_Table]:
        """Elements that no term reads together share an axis of the cases."""
        scopes, each = _scopes(terms)
        axis = np.zeros(self._leaf.size, int)
        for number, members in enumerate(independent_classes(self._leaf.size, [scopes])):
            axis[members] = number
        read, lengths = scopes[scopes != NOTHING], np.ones(axis.max() + 1, int)
        np.maximum.at(lengths, axis[read], self._counts[read])
        check_memory(math.prod(lengths.tolist()), self._leaf.size)
        digits = np.indices(lengths.tolist()).reshape(len(lengths), -1)[axis]
        cases = self._lowest[:, None] + np.minimum(digits, self._counts[:, None] - 1)
        table = Tables({self._leaf: cases.astype(float)})(terms.values)
        totals = summed_into(table, constant(each), len(scopes), terms.values.shape)
        logs = without_nan(totals).ravel()
        for padded, positions in zip(
            scopes, np.arange(logs.size).reshape(-1, *lengths), strict=True
        ):
            scope = sorted(padded[padded != NOTHING].tolist(), key=axis.__getitem__)
            own = {int(axis[x]): slice(self._counts[x]) for x in scope}
            yield _Table(
                tuple(scope), logs, positions[tuple(own.get(a, 0) for a in range(len(lengths)))]
            )

    def describe(self) -> str:
        return f"one element at a time, in tables of {self.size} values"

    def log_totals(self) -> Node:
        return self._total

    def draw(self, uniforms: Node) -> Node:
        """The leaf, from one uniform variate for each element."""
        state: dict[int, Node] = {}
        for element, others, logs in self._conditionals:
            column = constant(0)
            for other in others:
                column = column * int(self._counts[other]) + state[other]
            state[element] = drawn_from(logs.T[column], uniforms[element])
        return mw.stack([state[x] for x in range(len(state))]) + constant(self._lowest, "int")
