"""Moves that need only each element's log density: enumeration and slice sampling.

The elements come in classes that are conditionally independent. One call of the move's function
gives every element's own log density, so all elements of a class advance together.
"""

import math
from typing import Any

from mixwell.kernels.random import below, categorical, categorical_from_logs, exponential, uniform
from mixwell.kernels.state import BAD_INDEX
from mixwell.kernels.sweep import compute, move_type, must_stop, parameters, sweep_at
from mixwell.native import EntryPoint, doubles, integers, record_at, routine

# Class c is `members[starts[c]]` up to `members[starts[c + 1]]`. The move's own arrays lie in the
# workspace from `spare` on, after those that its functions read.
CLASSES = "members starts class_count spare"
ENUMERATION = move_type(f"{CLASSES} count by_candidate exponentiate", "lowest")
SLICE = move_type(f"{CLASSES} prepare transformed discrete tunes", "width")
INVERSION = move_type()
_enumeration_at, _slice_at, _inversion_at = map(record_at, (ENUMERATION, SLICE, INVERSION))

# Elements whose weights are made at a time: few enough for those to stay in the nearest cache.
BATCH = 128
# The slice sampler's arrays, and the most steps by which it widens an interval.
SLICE_ARRAYS, _MOST_STEPS = 10, 32
_LEFT, _RIGHT, _SHRINKING = 0.0, 1.0, 2.0


@routine
def densities(k: Any, m: Any, x: int, old: int, members: int, count: int, output: int) -> None:
    """Each element's log density. `old` holds the last valid point, and then room for as much again.

    An index may be out of range at a value that is ruled out anyway, but at no other.
    """
    status = compute(k, m, m.function, output)
    if status == BAD_INDEX:
        for j in range(count):
            i = integers(members)[j]
            if not doubles(output)[i] > -math.inf:
                doubles(x)[i] = doubles(old)[i]
        status = compute(k, m, m.function, old + 8 * m.size)
    k.status = k.status or status


@routine
def fill_table(k: Any, m: Any, members: int, count: int, old: int, table: int, stride: int) -> None:
    """A row of the function's output for each value that the members can take, which they keep."""
    x = k.values + 8 * m.offset
    for value in range(m.count):
        row = table + 8 * value * stride
        if m.by_candidate:
            doubles(k.workspace)[0] = m.lowest + value
            k.status = k.status or compute(k, m, m.function, row)
        else:
            for j in range(count):
                doubles(x)[integers(members)[j]] = m.lowest + value
            densities(k, m, x, old, members, count, row)
        if must_stop(k):
            if m.by_candidate:
                for i in range(m.size):
                    doubles(x)[i] = m.lowest + value
            return


@EntryPoint
def enumerate_values(address: int, move: int) -> int:
    """Draw each element from its exact conditional, over `count` values from `lowest` on.

    A function that is `by_candidate` takes the value from the workspace, and sets no element.
    `exponentiate` turns `count` rows of `BATCH` log weights, which follow `column`, into weights.
    """
    k, m = sweep_at(address), _enumeration_at(move)
    x, size, old = doubles(k.values + 8 * m.offset), m.size, k.workspace + 8 * m.spare
    column = old + 16 * size
    logs = column + 8 * m.count
    table = logs + 16 * BATCH * m.count if m.exponentiate else logs
    for number in range(m.class_count):
        first, count = integers(m.starts)[number], integers(m.starts)[number + 1]
        members, count = m.members + 8 * first, count - first
        if not m.by_candidate:
            for j in range(count):
                doubles(old)[integers(members)[j]] = x[integers(members)[j]]
        fill_table(k, m, members, count, old, table, size)
        if k.status:
            return 0
        for start in range(0, count, BATCH):
            batch, length = integers(members + 8 * start), min(BATCH, count - start)
            weights = logs + 8 * BATCH * m.count
            if m.exponentiate:
                for value in range(m.count):
                    for j in range(length):
                        doubles(logs)[value * BATCH + j] = doubles(table)[value * size + batch[j]]
                compute(k, m, m.exponentiate, weights)
            for j in range(length):
                i, total = batch[j], 0.0
                if m.exponentiate:
                    for value in range(m.count):
                        doubles(column)[value] = doubles(weights)[value * BATCH + j]
                        total += doubles(column)[value]
                    chosen = categorical(k.generator, column, m.count, total) if total > 0 else -1
                else:
                    for value in range(m.count):
                        doubles(column)[value] = doubles(table)[value * size + i]
                    chosen = categorical_from_logs(k.generator, column, m.count)
                if chosen >= 0:
                    x[i] = m.lowest + chosen
                elif not m.by_candidate:
                    x[i] = doubles(old)[i]
    return 0


@EntryPoint
def invert(address: int, move: int) -> int:
    """The function makes the draw itself, from `size` uniform variates in the workspace."""
    k, m = sweep_at(address), _inversion_at(move)
    for i in range(m.size):
        doubles(k.workspace)[i] = uniform(k.generator)
    parameters(k, m, 0)
    return 0


@EntryPoint
def slice_sample(address: int, move: int) -> int:
    """Step out, then shrink (Neal 2003), with each element going through those stages at its own pace.

    A whole number x stands for a point drawn from [x, x + 1). A `transformed` variable's free
    coordinates are at the start of the workspace. The memory holds them too, after the widths.
    """
    k, m = sweep_at(address), _slice_at(move)
    size, generator, spare = m.size, k.generator, k.workspace + 8 * m.spare
    at = k.workspace if m.transformed else k.values + 8 * m.offset
    x, old, output, active = doubles(at), doubles(spare), spare + 16 * size, spare + 24 * size
    level, left = doubles(spare + 32 * size), doubles(spare + 40 * size)
    right, stage = doubles(spare + 48 * size), doubles(spare + 56 * size)
    # Steps that are left: to the left, and to the right. Shrinking keeps its trial point in the first.
    steps, later_steps = doubles(spare + 64 * size), doubles(spare + 72 * size)
    widths, logp = doubles(k.memory + 8 * m.memory), doubles(output)
    gain = max(0.02, 4.0 / (k.iteration + 4)) if k.adapting and m.tunes else 0.0
    if m.prepare:
        k.status = compute(k, m, m.prepare, k.workspace)
    for number in range(m.class_count):
        first, count = integers(m.starts)[number], integers(m.starts)[number + 1]
        count -= first
        k.status = k.status or compute(k, m, m.function, output)
        for j in range(count):
            i = integers(active)[j] = integers(m.members)[first + j]
            widths[i] = widths[i] or m.width
            old[i], stage[i] = x[i], _LEFT
            level[i] = logp[i] - exponential(generator) if logp[i] < math.inf else -math.inf
            origin = x[i] + uniform(generator) if m.discrete else x[i]
            left[i] = origin - widths[i] * uniform(generator)
            right[i] = left[i] + widths[i]
            steps[i] = below(generator, _MOST_STEPS)
            later_steps[i] = _MOST_STEPS - 1 - steps[i]
        while count:
            for j in range(count):
                i = integers(active)[j]
                if stage[i] == _SHRINKING:
                    point = steps[i] = left[i] + (right[i] - left[i]) * uniform(generator)
                else:
                    point = left[i] if stage[i] == _LEFT else right[i]
                x[i] = point // 1.0 if m.discrete else point
            densities(k, m, at, spare, active, count, output)
            if must_stop(k):
                return 0
            remaining = 0
            for j in range(count):
                i = integers(active)[j]
                inside = level[i] < logp[i] < math.inf
                if stage[i] == _SHRINKING:
                    # The last test ends the search where the interval has overflowed.
                    if inside or x[i] == old[i] or not right[i] - left[i] < math.inf:
                        x[i] = x[i] if inside else old[i]
                        widths[i] += gain * (min(3.0 * abs(x[i] - old[i]), 1e100) - widths[i])
                        least = 2.0 if m.discrete else 1e-100
                        widths[i] = max(widths[i], least, 1e-14 * abs(x[i]))
                        continue
                    if steps[i] < old[i]:
                        left[i] = steps[i]
                    else:
                        right[i] = steps[i]
                elif inside and steps[i] > 0:
                    steps[i] -= 1
                    if stage[i] == _LEFT:
                        left[i] -= widths[i]
                    else:
                        right[i] += widths[i]
                else:
                    stage[i], steps[i] = stage[i] + 1, later_steps[i]
                integers(active)[remaining] = i
                remaining += 1
            count = remaining
    if m.transformed:
        for i in range(size):
            widths[size + i] = x[i]
    return 0
