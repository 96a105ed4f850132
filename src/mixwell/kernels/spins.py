"""Sweeps of a Potts model, p(x) ∝ exp(Σ over edges of Jᵢⱼ [xᵢ = xⱼ] + Σ hᵢ(xᵢ)), on any graph."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from mixwell.kernels import random
from mixwell.kernels.records import record_of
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

SYSTEM = record_of("""
    sites states moves generator spins
    first neighbours runs run_count
    couplings bonds edge_stride field field_stride has_field thresholds threshold_stride
    queue parents shifts counts noise weights coins coins_left
    clusters adapting clusters_grown
""")
_system_at = record_at(SYSTEM)
# Unsigned, which spares tests of their sign.
_sites_at = record_at(np.uint32)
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
def _rounded_up(length: int) -> int:
    """So that a long run's vector loop leaves no scalar tail."""
    return length if length <= 8 else (length + BLOCK - 1) & -BLOCK


@routine
def _fill_noise(s: Any, length: int) -> Any:
    """Random signed 32-bit integers for a run."""
    key, noise = random.bits(s.generator), words(s.noise)
    for t in range((_rounded_up(length) + 1) >> 1):
        noise[t] = _scrambled(key + _U(t) * _GOLDEN)
    return int32s(s.noise)


@routine
def _tabulated_gibbs(s: Any) -> None:
    """For two states and one coupling: a site's chance depends on how many neighbours are up."""
    first, runs, counts = integers(s.first), integers(s.runs), octets(s.counts)
    stride = s.threshold_stride
    for run in range(s.run_count):
        start, length = runs[run], runs[run + 1] - runs[run]
        for t in range(0, length, 8):
            words(s.counts + t)[0] = 0
        for e in range(first[start], first[start + 1]):
            others = s.spins + int32s(s.neighbours)[e]
            for t in range(0, length, BLOCK):
                _add_block(s.counts + t, others + t)
        own, thresholds = octets(s.spins + start), int32s(s.thresholds + 4 * start * stride)
        noise = _fill_noise(s, length)
        if stride or first[start + 1] - first[start] > 4:
            for t in range(length):
                own[t] = noise[t] < thresholds[t * stride + counts[t]]
        else:
            # Choosing among registers is several times as fast as looking up.
            a, b, c, d, last = (
                thresholds[0],
                thresholds[1],
                thresholds[2],
                thresholds[3],
                thresholds[4],
            )
            for t in range(length):
                up, x = counts[t], noise[t]
                own[t] = (
                    ((up == 0) & (x < a))
                    | ((up == 1) & (x < b))
                    | ((up == 2) & (x < c))
                    | ((up == 3) & (x < d))
                    | ((up == 4) & (x < last))
                )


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
            noise, chance, left = _fill_noise(s, LONGEST_RUN), int32s(s.bonds)[0], LONGEST_RUN
            for t in range(LONGEST_RUN):
                coins[t] = noise[t] < chance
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
    neighbours, bonds, couplings = int32s(s.neighbours), int32s(s.bonds), doubles(s.couplings)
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
            joins = int(satisfied & (np.int32(_scrambled(key)) < bonds[e * stride]))
            spins[j] = other + MOST_STATES * joins
            queue[size] = j
            size += joins
        done += 1
    return size


@routine
def _join(parents: Any, i: np.uint32, j: np.uint32) -> None:
    """Make one cluster of those of two sites. No site comes before its parent."""
    a, b = parents[parents[i]], parents[parents[j]]
    while (parents[a] ^ a) | (parents[b] ^ b):
        parents[a], parents[b] = parents[parents[a]], parents[parents[b]]
        a, b = parents[a], parents[b]
    parents[a] = parents[b] = parents[i] = parents[j] = min(a, b)


@routine
def _bond(s: Any, start: int, length: int, e: int) -> None:
    """Try edge `e` of a run's first site, and the same edge of each of its others."""
    other, degree = int32s(s.neighbours)[e], integers(s.first)[start + 1] - integers(s.first)[start]
    own, others, bonded = octets(s.spins + start), octets(s.spins + other), octets(s.counts)
    noise, couplings, bonds = _fill_noise(s, length), doubles(s.couplings), int32s(s.bonds)
    if s.edge_stride:
        for t in range(length):
            edge = e + t * degree
            bonded[t] = (own[t] ^ (couplings[edge] < 0) == others[t]) & (noise[t] < bonds[edge])
    else:
        repels, chance = np.uint8(couplings[0] < 0), bonds[0]
        for t in range(_rounded_up(length)):
            bonded[t] = (own[t] ^ repels == others[t]) & (noise[t] < chance)
    # Listing them first spares a branch that couldn't be predicted.
    listed, count, parents = _sites_at(s.noise), _U(0), _sites_at(s.parents)
    for t in range(length):
        listed[count] = t
        count += bonded[t]
    for n in range(count):
        _join(parents, _U(start) + listed[n], _U(other) + listed[n])


@routine
def _field_after(s: Any, site: int, state: int, shift: int) -> float:
    return doubles(s.field)[site * s.field_stride + _shifted(s, state, shift)]


@routine
def _draw_shifts_by_field(s: Any, shifts: Any) -> None:
    """For the first site of each cluster. The queue leads from there through its other sites."""
    parents, following, weights = _sites_at(s.parents), int32s(s.queue), doubles(s.weights)
    for i in range(s.sites):
        root = parents[i] = parents[parents[i]]
        following[i] = -1
        following[i], following[root] = following[root], i if root != i else -1
    for root in range(s.sites):
        if parents[root] == root:
            for shift in range(s.states):
                weights[shift], i = 0.0, root
                while i >= 0:
                    weights[shift] += _field_after(s, i, octets(s.spins)[i], shift)
                    i = following[i]
            shifts[root] = random.categorical_from_logs(s.generator, s.weights, s.states)


@routine
def _swendsen_wang(s: Any) -> None:
    """Clusters are found by union–find, which is over twice as fast as growing each."""
    first, runs, parents = integers(s.first), integers(s.runs), _sites_at(s.parents)
    spins, shifts, sites, states = octets(s.spins), octets(s.shifts), s.sites, s.states
    for i in range(sites):
        parents[i] = i
    for run in range(s.run_count):
        for e in range(first[runs[run]], first[runs[run] + 1]):
            if int32s(s.neighbours)[e] > runs[run]:
                _bond(s, runs[run], runs[run + 1] - runs[run], e)
    if s.has_field:
        _draw_shifts_by_field(s, shifts)
    else:
        key = random.bits(s.generator)
        for i in range(sites):
            shifts[i] = (_scrambled(key + _U(i) * _GOLDEN) >> _U(8)) * _U(states) >> _U(56)
    for i in range(sites):
        shifts[i] = shifts[parents[i]]
    for i in range(sites):
        spins[i] = min(np.uint8(spins[i] + shifts[i]), np.uint8(spins[i] + shifts[i] - states))


@routine
def _wolff(s: Any) -> None:
    """Stopping when enough sites have been visited favours large clusters, so only warm-up does."""
    spins, queue, states = octets(s.spins), int32s(s.queue), s.states
    visited, left = 0, s.clusters + _coin(s)
    while visited < s.sites if s.adapting else left > 0:
        size = _grow(s, random.below(s.generator, s.sites))
        shift = 1 + random.below(s.generator, s.states - 1)
        odds = 0.0
        for n in range(size if s.has_field else 0):
            i, state = queue[n], spins[queue[n]] - MOST_STATES
            odds += _field_after(s, i, state, shift) - _field_after(s, i, state, 0)
        if odds < 0 and random.uniform(s.generator) >= math.exp(odds):
            shift = 0
        for n in range(size):
            state = spins[queue[n]] - MOST_STATES + shift
            spins[queue[n]] = state - (states if state >= states else 0)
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
