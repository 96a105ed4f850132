"""The exact sum over an array of whole numbers, and an exact draw of it, as expressions.

The log density is cut into terms that each read few elements. The elements are then put in layers,
so that a term reads one layer or two consecutive ones, and a layer's elements together make one
state. Layers that no term joins are independent; the others form a chain.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import inf
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.analysis.blanket import Term, split
from mixwell.analysis.dependence import NOTHING, Dependence, summed_into
from mixwell.analysis.hidden_chain import HiddenChain
from mixwell.analysis.tables import (
    IntractableError,
    Tables,
    check_cost,
    check_memory,
    keeps_rows,
)
from mixwell.analysis.thresholds import running_totals
from mixwell.graph import Node, constant
from mixwell.graph.reductions import SUM

# No term may read more elements than this, since their combinations are too many.
_WIDEST_TERM = 17
# Up to this many states of a group are enumerated together rather than as a chain.
_FEW_STATES = 16


@dataclass
class Terms:
    """Log densities to add up. `reads` broadcasts to their shape plus an axis of element numbers."""

    values: Node
    reads: np.ndarray


def cut(whole: Sequence[Term], leaf: Node) -> tuple[list[Terms], list[Node]]:
    """Terms that each read few elements, and the totals of those that read none."""
    dependence = Dependence(leaf)

    def worth_cutting(node: Node) -> bool:
        if (reads := dependence(node)) is None:
            return False
        if node.op is SUM and (inner := dependence(node.args[0])):
            return node.size == 1 or inner.width < reads.width
        # A single term in a single unknown may yet be a sum over many rows.
        return reads.width > 1 or node.size == leaf.size == 1 or node.kind == "bool"

    terms, rest = [], []
    for part in split(whole, worth_cutting):
        if not (values := part.log()).size:
            continue
        if (reads := dependence(values)) is None:
            rest.append(mw.sum(values))
        elif reads.width > _WIDEST_TERM or reads.elements.value is None:
            raise IntractableError("too many of its elements bear on one term")
        else:
            terms.append(Terms(values, reads.elements.value.astype(int)))
    return terms, rest


class _Layers:
    """Each element's `layer`, and its `slot` there. `joined` says if the next layer follows on."""

    def __init__(self, counts: np.ndarray, terms: Sequence[Terms]) -> None:
        self.layer, self.joined = np.arange(counts.size), np.zeros(counts.size - 1, bool)
        if shared := [
            t.reads.reshape(-1, t.reads.shape[-1]) for t in terms if t.reads.shape[-1] > 1
        ]:
            self._search(counts, shared)
        self.count = len(self.joined) + 1
        self.slot, sizes = _slots(self.layer, counts)
        check_cost(np.exp(min(np.log(sizes).sum(), 100)), self.count)
        self.states = int(sizes.prod())
        # The value of each slot in each state, and which states each layer can take.
        self.digits = np.array(np.unravel_index(np.arange(self.states), sizes))
        self.limits = np.ones((self.count, len(sizes)), int)
        self.limits[self.layer, self.slot] = counts

    def _search(self, counts: np.ndarray, shared: list[np.ndarray]) -> None:
        """Breadth first, from one end of each connected group."""
        from scipy.sparse import coo_array, csgraph

        ends = np.concatenate(
            [
                reads[:, np.transpose(np.triu_indices(reads.shape[1], 1))].reshape(-1, 2)
                for reads in shared
            ]
        )
        ends = ends[(ends != NOTHING).all(1)].astype(np.int32)
        graph = coo_array((np.ones(len(ends)), tuple(ends.T)), (counts.size,) * 2).tocsr()
        group = csgraph.connected_components(graph, directed=False)[1]
        lasts, depth = np.bincount(group).cumsum() - 1, np.arange(counts.size)
        for _ in range(2):
            roots = np.lexsort((depth, group))[lasts]
            depth = csgraph.dijkstra(graph, False, roots, unweighted=True, min_only=True).astype(
                int
            )
        lengths = depth[np.lexsort((depth, group))[lasts]] + 1
        self.layer = (lengths.cumsum() - lengths)[group] + depth
        self.joined = np.diff(np.arange(lengths.size).repeat(lengths)) == 0
        together, chained = (np.log(_slots(x, counts)[1]).sum() for x in (group, self.layer))
        if together <= max(2 * chained, np.log(_FEW_STATES)) + 1e-9:
            self.layer, self.joined = group, np.zeros(lengths.size - 1, bool)


def _slots(layer: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each element's place in its layer, by its number of values, and the most in each place."""
    order = np.lexsort((-counts, layer))
    slot = np.empty_like(order)
    slot[order] = np.arange(order.size) - np.searchsorted(layer[order], layer[order])
    sizes = np.ones(slot.max() + 1, int)
    np.maximum.at(sizes, slot, counts)
    return slot, sizes


def without_nan(table: Node) -> Node:
    """A sampler rejects a point whose density is NaN, so the sum leaves such a point out."""
    return mw.where(table > -inf, table, -inf)


def drawn_from(logs: Node, uniforms: Node) -> Node:
    """Positions along the last axis, in proportion to the weights whose logarithms are there."""
    running = mw.cumsum(mw.exp(logs - mw.max(logs, -1, keepdims=True)), -1)
    return mw.sum(running[..., :-1] < (uniforms * running[..., -1])[..., None], -1)


class Elimination:
    """Of a vector `leaf`, whose elements take `counts` values from `lowest` up.

    It gives up where several elements together have more than `most_cases` for a layer or a link.
    """

    def __init__(
        self,
        leaf: Node,
        lowest: np.ndarray,
        counts: np.ndarray,
        density: Sequence[Term],
        most_cases: float = inf,
    ) -> None:
        self._leaf, self._lowest, self._counts = leaf, lowest, counts
        terms, rest = cut(density, leaf)
        # The part that doesn't depend on the leaf.
        self.rest = reduce(mw.add, rest, constant(0.0))
        self.layers = layers = _Layers(counts, terms)
        if len(layers.digits) > 1 and layers.states ** (1 + layers.joined.any()) > most_cases:
            raise IntractableError("there are too many combinations")
        self.noise_size, self.uses_running_sums = layers.count, False
        singles, pairs = [], []
        for term in terms:
            layer = layers.layer[term.reads]
            first = np.where(term.reads == NOTHING, layers.count, layer).min(-1) % layers.count
            spans = np.where(term.reads == NOTHING, 0, layer).max(-1) > first
            if not spans.all():
                singles.append((term.values, np.where(spans, NOTHING, first)))
            if spans.any():
                pairs.append((term.values, np.where(spans, first, NOTHING)))
        # The log weight of each layer's states, from the terms that read no other layer.
        self.unary = without_nan(self._unary_table(singles))
        self.chain = None
        if pairs:
            pair = without_nan(self._pair_table(pairs))
            self.chain = HiddenChain(self.unary.T, pair.T, layers.joined)

    def _tables(self, state: np.ndarray) -> Tables:
        """`state` has the state of each element's layer in each case."""
        check_memory(state.shape[-1], self._leaf.size)
        digits = self.layers.digits[self.layers.slot[:, None], state]
        values = self._lowest[:, None] + np.minimum(digits, self._counts[:, None] - 1)
        return Tables({self._leaf: values.astype(float)})

    def _unary_table(self, singles: list[tuple[Node, np.ndarray]]) -> Node:
        """Shaped (layers, states)."""
        layers, parts = self.layers, []
        tables, total = self._tables(np.arange(layers.states)), constant(0.0)
        for values, targets in singles:
            if (
                self._leaf.size == 1
                and layers.states > 2
                and (running := running_totals(values, self._leaf, self._lowest[0], layers.states))
                is not None
            ):
                total, self.uses_running_sums = total + running, True
            else:
                parts.append((tables(values), values.shape, targets))
        if (layers.limits != layers.limits[0]).any():
            possible = (layers.digits < layers.limits[..., None]).all(1)
            total = total + np.where(possible, 0.0, -inf)
        return mw.broadcast_to(
            total + _gathered(parts, layers.count), (layers.count, layers.states)
        )

    def _pair_table(self, pairs: list[tuple[Node, np.ndarray]]) -> Node:
        """Shaped (links, states²), with one row if all links are alike.

        Even and odd layers take the two states of each case, one way round or the other.
        """
        layers = self.layers
        check_memory(layers.states**2, self._leaf.size)
        both, odd = (
            np.array(np.divmod(np.arange(layers.states**2), layers.states)),
            layers.layer % 2,
        )
        tables = self._tables(both[odd]), self._tables(both[1 - odd])
        parts = [(_from_first(x, links % 2 == 1, tables), x.shape, links) for x, links in pairs]
        links, shared = layers.count - 1, constant(0.0)
        for table, shape, targets in parts:
            uses = np.bincount(np.broadcast_to(targets, shape).ravel() + 1, minlength=links + 1)
            uses = uses[1:][layers.joined]
            if table.size > layers.states**2 or uses.min() < uses.max():
                check_cost(layers.states**2, links)
                return mw.broadcast_to(_gathered(parts, links), (links, layers.states**2))
            shared = shared + uses[0] * table.reshape((1, -1))
        return shared

    def describe(self) -> str:
        layers = self.layers
        if self.chain:
            chains = layers.count - int(layers.joined.sum())
            steps = (
                f"by the forward algorithm, over {layers.count} steps with {layers.states} states"
            )
            return steps + f" in {chains} chains" * (chains > 1)
        if layers.count > 1:
            return f"over {layers.states} values for each of {layers.count} independent parts"
        return f"over {layers.states} values" + ", by running sums" * self.uses_running_sums

    def log_totals(self) -> Node:
        """Terms that add up to the logarithm of the sum."""
        return self.chain.log_total() if self.chain else mw.logsumexp(self.unary, -1)

    def draw(self, uniforms: Node) -> Node:
        """The leaf, from one uniform variate for each layer."""
        layers = self.layers
        state = self.chain.draw(uniforms) if self.chain else drawn_from(self.unary, uniforms)
        if not np.array_equal(layers.layer, np.arange(self._leaf.size)):
            state = state[layers.layer]
        if len(layers.digits) > 1:
            state = constant(layers.digits)[layers.slot, state]
        return state + constant(self._lowest, "int")


def _from_first(values: Node, odd: np.ndarray, tables: tuple[Tables, Tables]) -> Node:
    """The table in which each term's first layer takes the first state, whether it is `odd` or not."""
    if odd.all() or not odd.any():
        return tables[bool(odd.any())](values)
    varying = tables[0].varying(values)
    constants = [node for node in varying if tables[0].numbers(node) is not None]
    if not keeps_rows(values, varying, constants):
        return mw.where(odd[..., None], tables[1](values), tables[0](values))
    # Choosing among the constants instead shows where all links are alike.
    tables[1].varying(values)
    chosen: dict[Node, Any] = {
        node: np.where(
            odd.reshape(*odd.shape, *[1] * (node.ndim + 1 - odd.ndim)),
            np.asarray(tables[1].numbers(node)),
            np.asarray(tables[0].numbers(node)),
        )
        for node in constants
    }
    return Tables(chosen)(values)


def _gathered(parts: Sequence[tuple[Node, tuple[int, ...], np.ndarray]], size: int) -> Node:
    """The sum of tables, each with its terms' shape and the row that each of those goes to."""
    total, scalars, rows = constant(0.0), [], []
    for table, shape, targets in parts:
        if table.equals(0) or (table.value is not None and not table.value.any()):
            continue
        if np.prod(shape) == 1 and size > 1:
            scalars.append(table.reshape((1, -1)))
            rows.append(targets.item())
        else:
            total = total + summed_into(table, constant(targets), size, shape)
    if scalars:
        total = total + summed_into(mw.concatenate(scalars), constant(rows), size, (len(rows),))
    return total
