"""Collapsed Gibbs: each label in turn is taken out of the statistics, redrawn, and put back.

A value's weight is how much the integral over the collapsed unknowns grows when the label's entries
are added to the rows that this value sends them to.
"""

import math
from typing import Any

from mixwell.kernels.random import categorical
from mixwell.kernels.records import record_of
from mixwell.kernels.sites import CLASSES, fill_table
from mixwell.kernels.state import BAD_INDEX
from mixwell.kernels.sweep import compute, move_type, must_stop, sweep_at
from mixwell.kernels.triangles import cholesky
from mixwell.native import EntryPoint, doubles, integers, record_at, routine

DIRICHLET, GAMMA, NORMAL, WISHART, NORMAL_WISHART = range(5)


# `rows` of `width` statistics. A Dirichlet vector has `side` rows, a Wishart matrix that side.
# `crowded` says that a label may have several entries. The rest are offsets in the workspace: of
# the part that labels leave alone; the labels' part; the entries in each row; and each row's log
# integral, or each Dirichlet vector's total.
TALLY = record_of("family rows width side crowded base sums members cached")
# Value v sends it to row `row + v × step`, unless `row_at` is 0 or more: then the function's output
# for v has the row there. Its amounts are there at `amounts_at`, or else at the address `amounts`.
ENTRY = record_of("tally row step row_at amounts amounts_at")
# Label i has the entries from `entry_starts[i + 1]` to the next; those before follow no label.
RECORD = move_type(
    f"{CLASSES} count by_candidate prepare stride has_density "
    "tallies tally_count entries entry_starts temporary",
    "lowest",
)
_move_at, _tally_at, _entry_at = record_at(RECORD), record_at(TALLY), record_at(ENTRY)
_TALLY_BYTES, _ENTRY_BYTES = TALLY.itemsize, ENTRY.itemsize


@routine
def _log_integral(k: Any, m: Any, t: Any, row: int, extra: int) -> float:
    """Of a row's statistics, with the amounts at the address `extra` added unless that is 0."""
    w, s, n = doubles(k.workspace), doubles(k.workspace + 8 * m.temporary), t.side
    for j in range(t.width):
        s[j] = w[t.base + row * t.width + j] + w[t.sums + row * t.width + j]
        s[j] += doubles(extra)[j] if extra else 0.0
    if t.family == GAMMA:
        return math.lgamma(s[0]) - s[0] * math.log(s[1])
    if t.family == NORMAL:
        return 0.5 * (s[1] * s[1] / s[0] - math.log(s[0]))
    matrix = doubles(k.workspace + 8 * (m.temporary + 2 + n))
    shrink = 1 / s[1] if t.family == NORMAL_WISHART else 0.0
    total = 0.5 * n * math.log(shrink) if shrink else 0.0
    for i in range(n):
        for j in range(i + 1):
            matrix[i * n + j] = 0.5 * (matrix[i * n + j] - s[2 + i] * s[2 + j] * shrink)
        total += math.lgamma(0.5 * (s[0] - i))
    return total - s[0] * cholesky(matrix, matrix, n, -math.inf)


@routine
def _located(m: Any, e: Any, table: int, value: int) -> tuple[int, int]:
    """The entry's row, and the address of its amounts, if its label has this value."""
    output = table + 8 * value * m.stride
    row = int(doubles(output)[e.row_at]) if e.row_at >= 0 else e.row + value * e.step
    return row, e.amounts or output + 8 * e.amounts_at


@routine
def _vector_of(t: Any, row: int) -> int:
    return int((row + 0.5) * (1.0 / t.side))


@routine
def _apply(k: Any, m: Any, number: int, table: int, value: int, sign: float, refresh: bool) -> None:
    e, w = _entry_at(m.entries + _ENTRY_BYTES * number), doubles(k.workspace)
    t = _tally_at(e.tally)
    row, amounts = _located(m, e, table, value)
    if row < 0:
        return
    w[t.members + row] += sign
    for j in range(t.width):
        # An empty row is exactly empty, whatever rounding has left in it.
        at = t.sums + row * t.width + j
        w[at] = w[at] + sign * doubles(amounts)[j] if w[t.members + row] else 0.0
    if t.family == DIRICHLET:
        w[t.cached + _vector_of(t, row)] += sign * doubles(amounts)[0]
    elif refresh:
        w[t.cached + row] = _log_integral(k, m, t, row, 0)


@routine
def _gain(k: Any, m: Any, e: Any, table: int, value: int) -> float:
    t, w = _tally_at(e.tally), doubles(k.workspace)
    row, amounts = _located(m, e, table, value)
    if row < 0:
        return 0.0
    if t.family != DIRICHLET:
        return _log_integral(k, m, t, row, amounts) - w[t.cached + row]
    cell, total, added = (
        w[t.base + row] + w[t.sums + row],
        w[t.cached + _vector_of(t, row)],
        doubles(amounts)[0],
    )
    if added == 0 or added == 1:
        return math.log(cell / total) if added else 0.0
    return (
        math.lgamma(cell + added)
        - math.lgamma(cell)
        - math.lgamma(total + added)
        + math.lgamma(total)
    )


@routine
def _count_afresh(k: Any, m: Any, table: int) -> None:
    w, starts = doubles(k.workspace), integers(m.entry_starts)
    for number in range(m.tally_count):
        t = _tally_at(m.tallies + _TALLY_BYTES * number)
        for at in range(t.sums, t.cached + t.rows):
            w[at] = 0.0
        for row in range(t.rows if t.family == DIRICHLET else 0):
            w[t.cached + _vector_of(t, row)] += w[t.base + row]
    for i in range(-1, m.size):
        value = int(doubles(k.values)[m.offset + i] - m.lowest) if i >= 0 else 0
        for number in range(starts[i + 1], starts[i + 2]):
            _apply(k, m, number, table, value, 1.0, False)
    for number in range(m.tally_count):
        t = _tally_at(m.tallies + _TALLY_BYTES * number)
        for row in range(0 if t.family == DIRICHLET else t.rows):
            w[t.cached + row] = _log_integral(k, m, t, row, 0)


@routine
def _weigh(k: Any, m: Any, label: int, table: int, weights: Any, logs: Any) -> float:
    """Each value's weight, for a label that has been taken out. Returns their total."""
    first, last = integers(m.entry_starts)[label + 1], integers(m.entry_starts)[label + 2]
    w, count, crowded, uses_logs = doubles(k.workspace), m.count, False, m.has_density != 0
    for value in range(count):
        weights[value] = 1.0
        logs[value] = doubles(table)[value * m.stride + label] if m.has_density else 0.0
    for number in range(first, last):
        e = _entry_at(m.entries + _ENTRY_BYTES * number)
        t = _tally_at(e.tally)
        if t.crowded:
            crowded = uses_logs = True
        elif t.family == DIRICHLET and e.row_at < 0 and e.amounts and doubles(e.amounts)[0] == 1:
            # One more count needs no logarithm. This is all that a topic model does.
            base, sums, step = t.base + e.row, t.sums + e.row, e.step
            total = t.cached + _vector_of(t, e.row)
            stride = t.cached + _vector_of(t, e.row + step) - total
            for value in range(count):
                cell = w[base + value * step] + w[sums + value * step]
                weights[value] *= cell / w[total + value * stride]
        else:
            uses_logs = True
            for value in range(count):
                logs[value] += _gain(k, m, e, table, value)
    for value in range(count if crowded else 0):
        # Entries that may meet in one row are added one after another, and then taken out again.
        for sign in (1.0, -1.0):
            for number in range(first, last):
                e = _entry_at(m.entries + _ENTRY_BYTES * number)
                if _tally_at(e.tally).crowded and logs[value] > -math.inf:
                    logs[value] += max(_gain(k, m, e, table, value), -1e300) if sign > 0 else 0.0
                    _apply(k, m, number, table, value, sign, True)
    largest, total_weight = -math.inf, 0.0
    for value in range(count if uses_logs else 0):
        largest = logs[value] if logs[value] > largest else largest
    for value in range(count):
        if uses_logs:
            weights[value] *= (
                math.exp(logs[value] - largest) if logs[value] > largest - 700 else 0.0
            )
        total_weight += weights[value]
    return total_weight


@EntryPoint
def redraw_labels(address: int, move: int) -> int:
    """`prepare` writes what the labels leave alone, and the function what each value would bring."""
    k, m = sweep_at(address), _move_at(move)
    x, starts, old = (
        doubles(k.values + 8 * m.offset),
        integers(m.entry_starts),
        k.workspace + 8 * m.spare,
    )
    weights = old + 8 * (m.size + m.stride)
    logs, table = weights + 8 * m.count, weights + 16 * m.count
    k.status = k.status or compute(k, m, m.prepare, k.workspace)
    if m.function:
        for i in range(m.size):
            doubles(old)[i] = x[i]
        fill_table(k, m, m.members, m.size, old, table, m.stride)
        for i in range(0 if k.status else m.size):
            x[i] = doubles(old)[i]
    for i in range(m.size):
        if not 0 <= x[i] - m.lowest < m.count:
            k.status = k.status or BAD_INDEX
    if k.status:
        return 0
    _count_afresh(k, m, table)
    for i in range(m.size):
        if i % 1024 == 0 and must_stop(k):
            break
        value = int(x[i] - m.lowest)
        for number in range(starts[i + 1], starts[i + 2]):
            _apply(k, m, number, table, value, -1.0, True)
        total = _weigh(k, m, i, table, doubles(weights), doubles(logs))
        if 0 < total < math.inf:
            value = categorical(k.generator, weights, m.count, total)
        x[i] = m.lowest + value
        for number in range(starts[i + 1], starts[i + 2]):
            _apply(k, m, number, table, value, 1.0, True)
    return 0
