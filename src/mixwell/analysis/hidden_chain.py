"""Summing over, and drawing, the states of a chain, as operations of the graph.

A chain of T steps has `unary` log weights shaped (states, T) and `pair` log weights shaped
(states², links), where links is T - 1, or 1 if all are alike. The step after an element of
`joined` that is 0 starts a new chain.
"""

import math
from typing import Any

import numpy as np

import mixwell.math as mw
from mixwell.backends import matrices
from mixwell.backends.ir import POINTER
from mixwell.backends.memory import Array, Memory
from mixwell.backends.nest import copy
from mixwell.errors import ModelError
from mixwell.graph import Node, Op
from mixwell.graph.shapes import PLACE, ranges
from mixwell.native import EntryPoint, doubles, integers, routine

# Weights are multiplied as they are, unless one that underflows might later have mattered. It
# couldn't if no move is less likely than the first of these. Where some moves are impossible instead,
# as from dead to alive, a state's weight must be exactly 0 or stay above the second.
_RARE, _FAINT = 1e-60, 1e-180
_OPERANDS = 6


@routine
def _operand(job: int, number: int) -> tuple[Any, int]:
    """Its elements, and the distance between its rows."""
    return doubles(integers(job)[3 + 2 * number]), integers(job)[4 + 2 * number]


@routine
def _count_moves(job: int, states: int) -> tuple[int, int]:
    """How many are rare or impossible, and how many are impossible."""
    (logs, log_row), (pair, row) = _operand(job, 1), _operand(job, 3)
    rare = impossible = 0
    for move in range(states * states):
        for link in range(integers(job)[2]):
            rare += not pair[move * row + link] > _RARE
            impossible += logs[move * log_row + link] == -math.inf
    return rare, impossible


@routine
def _plain_filter(job: int, states: int, work: Any) -> tuple[float, int]:
    """Write each step's weights given the past and then given its own too, up to a factor.

    Returns the log total, and the number of weights that are faint.
    """
    steps, by_link = integers(job)[1], int(integers(job)[2] > 1)
    (unary, row), (pair, pair_row), joined = _operand(job, 2), _operand(job, 3), _operand(job, 4)[0]
    (logs, log_row), log_total, total, faint = _operand(job, 0), 0.0, 1.0, 0
    for t in range(steps):
        at, scale = 2 * states * t, 1.0
        follows = t > 0 and joined[t - 1] != 0
        if not (follows and _RARE < total < 1 / _RARE):
            log_total, scale = log_total + math.log(total), 1 / total if follows else 1.0
        total = 0.0
        for j in range(states):
            before = 0.0 if follows else 1.0
            if follows:
                for i in range(states):
                    move = pair[(i * states + j) * pair_row + by_link * (t - 1)]
                    before += work[at - states + i] * move
            own = unary[j * row + t]
            weight = before * (own * scale)
            work[at + j], work[at + states + j] = before, weight
            total += weight
            faint += (
                (min(weight, own) < _FAINT) & (before > 0) & (logs[j * log_row + t] > -math.inf)
            )
    return log_total + math.log(total), faint


@routine
def _log_filter(job: int, states: int, work: Any) -> float:
    """The same in logarithms."""
    steps, by_link = integers(job)[1], int(integers(job)[2] > 1)
    (unary, row), (pair, pair_row), joined = _operand(job, 0), _operand(job, 1), _operand(job, 4)[0]
    log_total = 0.0
    for t in range(steps):
        at = 2 * states * t
        for j in range(states):
            before = 0.0
            if t > 0 and joined[t - 1]:
                before = -math.inf
                for i in range(states):
                    move = pair[(i * states + j) * pair_row + by_link * (t - 1)]
                    before = _log_sum(before, work[at - states + i] + move)
            work[at + j], work[at + states + j] = before, before + unary[j * row + t]
        if t == steps - 1 or not joined[t]:
            log_total += _log_sum_of(work, at + states, states)
    return log_total


@routine
def _filter(job: int, states: int, work: Any) -> tuple[float, bool]:
    """The log total, and whether the weights that are written are plain rather than logarithms."""
    rare, impossible = _count_moves(job, states)
    if rare == impossible:
        log_total, faint = _plain_filter(job, states, work)
        if not rare or (not faint and log_total > -math.inf):
            return log_total, True
    return _log_filter(job, states, work), False


@routine
def _log_sum(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high - 40 else high


@routine
def _log_sum_of(work: Any, first: int, count: int) -> float:
    total = -math.inf
    for i in range(first, first + count):
        total = _log_sum(total, work[i])
    return total


@routine
def _last_chance(work: Any, at: int, states: int, state: int, plain: bool) -> float:
    """Of a state at the end of a chain."""
    if not plain:
        return math.exp(work[at + state] - _log_sum_of(work, at, states))
    total = 0.0
    for i in range(states):
        total += work[at + i]
    return work[at + state] / total


@routine
def _chance_before(weight: float, move: float, total: float, plain: bool) -> float:
    """Of a state given the next one, from its weight, that of the move, and the sum over states."""
    if plain:
        return weight * move * (1 / total if total > 0 else 0.0)
    return math.exp(weight + move - total) if weight + move > total - 700 else 0.0


@EntryPoint
def _marginals(job: int, result: int, scratch: int) -> int:
    """Write the log total, then its derivatives: the chance of each state and of each move."""
    states, steps, links = integers(job)[0], integers(job)[1], integers(job)[2]
    out, work = doubles(result), doubles(scratch)
    out[0], plain = _filter(job, states, work)
    (pair, pair_row), joined = _operand(job, 3 if plain else 1), _operand(job, 4)[0]
    moves = 1 + states * steps
    for i in range(states * states * links):
        out[moves + i] = 0.0
    for t in range(steps - 1, -1, -1):
        at, link = (2 * t + 1) * states, t if links > 1 else 0
        if t == steps - 1 or not joined[t]:
            for i in range(states):
                out[1 + i * steps + t] = _last_chance(work, at, states, i, plain)
            continue
        for i in range(states):
            total = 0.0
            for j in range(states):
                move = pair[(i * states + j) * pair_row + link]
                both = _chance_before(work[at + i], move, work[at + states + j], plain)
                both *= out[2 + j * steps + t]
                out[moves + (i * states + j) * links + link] += both
                total += both
            out[1 + i * steps + t] = total
    return 0


@EntryPoint
def _draw(job: int, result: int, scratch: int) -> int:
    """Filter forwards, then sample backwards."""
    states, steps, links = integers(job)[0], integers(job)[1], integers(job)[2]
    out, work = doubles(result), doubles(scratch)
    plain = _filter(job, states, work)[1]
    (pair, pair_row), joined = _operand(job, 3 if plain else 1), _operand(job, 4)[0]
    following = 0
    for t in range(steps - 1, -1, -1):
        at, left, chosen = (2 * t + 1) * states, _operand(job, 5)[0][t], 0
        for i in range(states):
            if t == steps - 1 or not joined[t]:
                chance = _last_chance(work, at, states, i, plain)
            else:
                move = pair[(i * states + following) * pair_row + (t if links > 1 else 0)]
                chance = _chance_before(work[at + i], move, work[at + states + following], plain)
            chosen = i if (left > 0) & (chance > 0) else chosen
            left -= chance
        out[t] = following = chosen
    return 0


def _define(name: str, entry: EntryPoint, size: Any, **options: Any) -> Op:
    """An operation on matrices whose result is one row, made by a compiled routine."""

    def lengths(node: Node) -> list[int]:
        return [*node.args[0].lengths, node.args[1].lengths[1]]

    def value(node: Node, *arrays: np.ndarray) -> np.ndarray:
        count = max(array.shape[-1] for array in arrays)
        result, scratch = np.empty((count, node.size)), np.empty(2 * node.args[0].size)
        for number in range(count):
            operands = [np.ascontiguousarray(x[..., number % x.shape[-1]]) for x in arrays]
            places = [word for x in operands for word in (x.ctypes.data, x.shape[1])]
            entry(np.array(lengths(node) + places), result[number], scratch)
        return result.T[None]

    def emit(memory: Memory, node: Node, result: Array, *operands: Array) -> None:
        builder, job = memory.builder, memory.reserve(3 + 2 * _OPERANDS)
        words = [*map(memory.integer, lengths(node))]
        for array in operands:
            if array.shape[1] > 1 and array.strides[1] != 1:
                array = copy(memory, array, memory.allocate(array.shape, inner=1))
            words += [memory.start(array), memory.integer(array.strides[0])]
        for position, word in enumerate(words):
            builder.store(word, builder.address(job, position))
        arguments = [job, memory.start(result), memory.reserve(2 * node.args[0].size)]
        routine = memory.integer(entry.address).cast("inttoptr", POINTER)
        builder.effect(builder.call_text(routine, "void", arguments))

    op = Op(name, lambda args, _: (1, size(*args)), value, **options)
    matrices.ROUTINES[op] = emit
    return op


def _total_pullback(node: Node, g: Node, _: Any) -> list[Node | None]:
    """Of the first element, the log total. The others are used only by its gradient."""
    if g.value is not None:
        of_total = not g.value[0, 1:].any()
    else:
        of_total = g.op is PLACE and all(ranges(at, g.shape)[1] == range(1) for at in g.attrs[1])
    if not of_total:
        raise ModelError(
            "a hidden chain that is summed out has no second derivatives: "
            'pass disable="marginalisation"'
        )
    unary, pair = node.args[:2]
    chances = node[0, 1 : 1 + unary.size].reshape(unary.shape)
    return [g[0, 0] * chances, g[0, 0] * node[0, 1 + unary.size :].reshape(pair.shape)]


_MARGINALS = _define(
    "chain_marginals",
    _marginals,
    lambda unary, pair, *_: 1 + unary.size + pair.size,
    pullback=_total_pullback,
    discards=True,
)
_DRAW = _define("chain_draw", _draw, lambda unary, *_: unary.lengths[1], kind="int")


class HiddenChain:
    def __init__(self, unary: Node, pair: Node, joined: np.ndarray) -> None:
        shifts = [mw.stop_gradient(mw.max(table, 0)) for table in (unary, pair)]
        shifts = [mw.where(mw.isfinite(shift), shift, 0.0) for shift in shifts]
        logs = [unary - shifts[0], pair - shifts[1]]
        self._shift = mw.sum(shifts[0]) + mw.sum(mw.where(joined, shifts[1], 0.0))
        self._operands = [*logs, *map(mw.exp, logs), joined[None].astype(float)]

    def log_total(self) -> Node:
        return _MARGINALS(*self._operands)[0, 0] + self._shift

    def draw(self, uniforms: Node) -> Node:
        return _DRAW(*self._operands, uniforms[None])[0]
