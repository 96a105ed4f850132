"""Sweeps of a Potts model, p(x) ∝ exp(Σ over edges of Jᵢⱼ [xᵢ = xⱼ] + Σ hᵢ(xᵢ)), on any graph."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from mixwell.kernels import random
from mixwell.native import (
    EntryPoint,
    doubles,
    int32s,
    integers,
    intrinsic,
    octets,
    record_at,
    routine,
    words,
)

GIBBS, TABULATED_GIBBS, METROPOLIS, SWENDSEN_WANG, WOLFF = (1 << bit for bit in range(5))
# A spin is a byte, whose highest bit says that it has joined a cluster.
MOST_STATES = 128
# Longer runs would push the work arrays out of the fastest cache.
LONGEST_RUN = 1024
# Spins are read this many at a time, so their array needs as much slack at its end.
BLOCK = 64
_BYTES = ir.VectorType(ir.IntType(8), BLOCK)

_FIELDS = """
    sites states moves generator spins
    first neighbours runs run_count
    couplings bonds edge_stride field field_stride has_field thresholds threshold_stride
    queue counts noise weights coins coins_left
    clusters adapting clusters_grown
"""
SYSTEM = np.dtype([(name, np.int64) for name in _FIELDS.split()], align=True)
_system_at = record_at(SYSTEM)
_U = np.uint64
_GOLDEN = _U(0x9E3779B97F4A7C15)


@routine
def _scrambled(counter: np.uint64) -> np.uint64:
    """SplitMix64 (Steele et al. 2014). It has no state to wait for, so its loops run as vectors."""
    x = (counter ^ (counter >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> _U(27))) * _U(0x94D049BB133111EB)
    return x ^ (x >> _U(31))


def _block_at(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _BYTES.as_pointer()), align=1, typ=_BYTES)


@intrinsic(None, int, int)
def _add_block(builder: Any, target: Any, source: Any) -> None:
    """Add a block of bytes to another. LLVM's own vector loops leave long tails to scalar code."""
    total = builder.add(_block_at(builder, target), _block_at(builder, source))
    builder.store(total, builder.inttoptr(target, _BYTES.as_pointer()), align=1)


@intrinsic(int, int, int, int)
def _count_equal(builder: Any, first: Any, second: Any, length: Any) -> Any:
    """How many bytes of two blocks are equal, among the first `length`."""
    word = length.type
    equal = builder.icmp_unsigned("==", _block_at(builder, first), _block_at(builder, second))
    return builder.ctpop(
        builder.shl(builder.bitcast(equal, word), builder.sub(word(BLOCK), length))
    )


@EntryPoint
def find_runs(address: int) -> int:
    """Cut the sites into runs, and return how many. Within one, no site touches another, and each
    site's neighbours come straight after those of the site before.
    """
    s = _system_at(address)
    first, neighbours, runs, count = integers(s.first), int32s(s.neighbours), integers(s.runs), 0
    for i in range(s.sites):
        degree = first[i + 1] - first[i]
        start = runs[count - 1] if i else -LONGEST_RUN
        continues = i - start < LONGEST_RUN and degree == first[i] - first[i - 1]
        for e in range(first[i], first[i + 1] if continues else 0):
            j = neighbours[e]
            continues &= j == neighbours[e - degree] + 1 and not start <= j < i
        if not continues:
            runs[count] = i
            count += 1
    runs[count] = s.sites
    return count


@routine
def _tabulated_gibbs(s: Any) -> None:
    """For two states and one coupling: a site's chance depends on how many neighbours are up."""
    first, runs, counts, noise = (
        integers(s.first),
        integers(s.runs),
        octets(s.counts),
        words(s.noise),
    )
    stride = s.threshold_stride
    for run in range(s.run_count):
        start, length = runs[run], runs[run + 1] - runs[run]
        key = random.bits(s.generator)
        for t in range(0, length, 8):
            words(s.counts + t)[0] = 0
        for e in range(first[start], first[start + 1]):
            others = s.spins + int32s(s.neighbours)[e]
            for t in range(0, length, BLOCK):
                _add_block(s.counts + t, others + t)
        # Each word serves two sites. Rounding a long run up leaves no scalar tail.
        for t in range(4 if length <= 8 else ((length + 63) >> 6) << 5):
            noise[t] = _scrambled(key + _U(t) * _GOLDEN)
        own, thresholds = octets(s.spins + start), int32s(s.thresholds + 4 * start * stride)
        halves = int32s(s.noise)
        if stride:
            for t in range(length):
                own[t] = halves[t] < thresholds[t * stride + counts[t]]
        else:
            for t in range(length):
                own[t] = halves[t] < thresholds[counts[t]]


@routine
def _log_odds(s: Any, site: int, new: int, old: int) -> float:
    """Of one state of a site against another, given its neighbours."""
    spins, first, field = octets(s.spins), integers(s.first), doubles(s.field)
    odds = field[site * s.field_stride + new] - field[site * s.field_stride + old]
    for e in range(first[site], first[site + 1]):
        other = spins[int32s(s.neighbours)[e]]
        odds += doubles(s.couplings)[e * s.edge_stride] * (int(other == new) - int(other == old))
    return odds


@routine
def _gibbs(s: Any) -> None:
    spins, first, weights = octets(s.spins), integers(s.first), doubles(s.weights)
    for i in range(s.sites):
        for state in range(s.states):
            weights[state] = doubles(s.field)[i * s.field_stride + state]
        for e in range(first[i], first[i + 1]):
            weights[spins[int32s(s.neighbours)[e]]] += doubles(s.couplings)[e * s.edge_stride]
        spins[i] = random.categorical_from_logs(s.generator, s.weights, s.states)


@routine
def _shifted(s: Any, state: int, shift: int) -> int:
    return state + shift - (s.states if state + shift >= s.states else 0)


@routine
def _coin(s: Any) -> int:
    """Added to a number of flips. Where all are accepted, a fixed number would preserve parity."""
    return random.below(s.generator, 2)


@routine
def _metropolis(s: Any) -> None:
    """Sites are picked at random, since a fixed order has cycles that it never leaves."""
    spins = octets(s.spins)
    for _ in range(s.sites + _coin(s)):
        i = random.below(s.generator, s.sites)
        new = _shifted(s, spins[i], 1 + random.below(s.generator, s.states - 1))
        odds = _log_odds(s, i, new, spins[i])
        if odds >= 0 or random.uniform(s.generator) < math.exp(odds):
            spins[i] = new


@routine
def _grow_on_lattice(s: Any, seed: int) -> int:
    """As `_grow`. All edges have one chance to bond, so their coins are tossed ahead, as vectors."""
    spins, queue, first = octets(s.spins), int32s(s.queue), integers(s.first)
    neighbours, coins, left = int32s(s.neighbours), octets(s.coins), s.coins_left
    toggle, done, size = MOST_STATES + int(doubles(s.couplings)[0] < 0), 0, 1
    queue[0] = seed
    spins[seed] |= MOST_STATES
    while done < size:
        if left < 2 * BLOCK:
            key, chance, left = random.bits(s.generator), words(s.bonds)[0], LONGEST_RUN
            for t in range(LONGEST_RUN):
                coins[t] = _scrambled(key + _U(t) * _GOLDEN) < chance
        i = queue[done]
        wanted, e, end = spins[i] ^ toggle, first[i], first[i + 1]
        while e < end:
            j, left = neighbours[e], left - 1
            other = spins[j]
            joins = int(other == wanted) & coins[left]
            spins[j], queue[size] = other + MOST_STATES * joins, j
            size, e = size + joins, e + 1
        done += 1
    s.coins_left = left
    return size


@routine
def _grow(s: Any, seed: int) -> int:
    """Mark the cluster of a site, list it in the queue, and return its size.

    An edge can bond where it is satisfied. No branch depends on that, as none could be predicted.
    """
    if s.coins:
        return _grow_on_lattice(s, seed)
    spins, queue, first = octets(s.spins), int32s(s.queue), integers(s.first)
    neighbours, bonds, couplings = int32s(s.neighbours), words(s.bonds), doubles(s.couplings)
    key, stride, done, size = random.bits(s.generator), s.edge_stride, 0, 1
    queue[0] = seed
    spins[seed] |= MOST_STATES
    while done < size:
        i = queue[done]
        own = spins[i] - MOST_STATES
        for e in range(first[i], first[i + 1]):
            j = neighbours[e]
            other = spins[j]
            key += _GOLDEN
            satisfied = other == own ^ int(couplings[e * stride] < 0)
            joins = int(satisfied & (_scrambled(key) < bonds[e * stride]))
            spins[j] = other + MOST_STATES * joins
            queue[size] = j
            size += joins
        done += 1
    return size


@routine
def _field_after(s: Any, size: int, shift: int) -> float:
    """The field's part of the log density of the cluster, if its states were shifted."""
    total = 0.0
    for n in range(size if s.has_field else 0):
        i = int32s(s.queue)[n]
        state = _shifted(s, octets(s.spins)[i] - MOST_STATES, shift)
        total += doubles(s.field)[i * s.field_stride + state]
    return total


@routine
def _shift_cluster(s: Any, size: int, shift: int, mark: int) -> None:
    spins, queue, states = octets(s.spins), int32s(s.queue), s.states
    for n in range(size):
        state = spins[queue[n]] - MOST_STATES + shift
        spins[queue[n]] = state - (states if state >= states else 0) + mark


@routine
def _swendsen_wang(s: Any) -> None:
    spins = octets(s.spins)
    for i in range(s.sites):
        if spins[i] < MOST_STATES:
            size = _grow(s, i)
            if s.has_field:
                for shift in range(s.states):
                    doubles(s.weights)[shift] = _field_after(s, size, shift)
                shift = random.categorical_from_logs(s.generator, s.weights, s.states)
            else:
                shift = random.below(s.generator, s.states)
            if shift:
                _shift_cluster(s, size, shift, MOST_STATES)
    for i in range(s.sites):
        spins[i] &= MOST_STATES - 1


@routine
def _wolff(s: Any) -> None:
    """Stopping when enough sites have been visited favours large clusters, so only warm-up does."""
    visited, left = 0, s.clusters + _coin(s)
    while visited < s.sites if s.adapting else left > 0:
        size = _grow(s, random.below(s.generator, s.sites))
        shift = 1 + random.below(s.generator, s.states - 1)
        odds = _field_after(s, size, shift) - _field_after(s, size, 0)
        accepted = odds >= 0 or random.uniform(s.generator) < math.exp(odds)
        _shift_cluster(s, size, shift if accepted else 0, 0)
        visited, left = visited + size, left - 1
        s.clusters_grown += 1


@routine
def _measure(s: Any, row: int) -> None:
    """Write the number of edges whose ends agree, the sum of their couplings, and how many sites
    are in each state.
    """
    first, runs, agreeing, weighted = integers(s.first), integers(s.runs), 0, 0.0
    for run in range(s.run_count):
        start, length = runs[run], runs[run + 1] - runs[run]
        own = octets(s.spins + start)
        for e in range(first[start], first[start + 1]):
            j = int32s(s.neighbours)[e]
            if j > start:
                others = octets(s.spins + j)
                for t in range(0, length, BLOCK):
                    agreeing += _count_equal(
                        s.spins + start + t, s.spins + j + t, min(length - t, BLOCK)
                    )
                if s.edge_stride:
                    degree = first[start + 1] - first[start]
                    for t in range(length):
                        weighted += doubles(s.couplings)[e + t * degree] * (own[t] == others[t])
    out, spins, rest = doubles(row), octets(s.spins), s.sites
    if not s.edge_stride:
        weighted = agreeing * doubles(s.couplings)[0]
    out[0], out[1] = agreeing, weighted
    for state in range(1, s.states):
        count = np.int32(0)
        for i in range(s.sites):
            count = np.int32(count + (spins[i] == np.uint8(state)))
        out[2 + state], rest = count, rest - count
    out[2] = rest


@EntryPoint
def sweep(address: int, count: int, thin: int, rows: int, kept: int) -> int:
    """Make `count` draws. Measurements go to `rows` and spins to `kept`, unless those are 0."""
    s = _system_at(address)
    for draw in range(count):
        for _ in range(thin):
            if s.moves & SWENDSEN_WANG:
                _swendsen_wang(s)
            if s.moves & WOLFF:
                _wolff(s)
            if s.moves & METROPOLIS:
                _metropolis(s)
            if s.moves & TABULATED_GIBBS:
                _tabulated_gibbs(s)
            if s.moves & GIBBS:
                _gibbs(s)
        if rows:
            _measure(s, rows + 8 * draw * (2 + s.states))
        if kept:
            spins, target = octets(s.spins), octets(kept + draw * s.sites)
            for i in range(s.sites):
                target[i] = spins[i]
    return count
