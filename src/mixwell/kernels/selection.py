"""Variable selection under Zellner's g-prior, by weighted tempered Gibbs sampling.

Each step flips one predictor, preferring those that the others leave in doubt, and the states are
weighted to make up for that (Zanella and Roberts 2019, arXiv 1805.00541). So it passes between
nearly collinear predictors, where plain additions and deletions stall.

`rows` holds B [G | Xᵀy | I] for the active predictors' rows of the Gram matrix G, where BᵀB is the
inverse of their own part of it. The effect of every possible flip follows from sums down its
columns: the `squares`, and the `products` with the column of y.
"""

import math
from typing import Any

import numpy as np

from mixwell.kernels.random import categorical
from mixwell.native import (
    LANES,
    EntryPoint,
    add_scaled,
    doubles,
    integers,
    load,
    padded,
    record_at,
    routine,
    splat,
    store,
    total,
)

# A predictor with less of its variance unexplained than this is collinear with the active ones.
COLLINEAR = 1e-10
_REBUILT_EVERY = 200
_INTEGERS = (
    "size stride most count power gram prior_odds generator rows active places "
    "squares products buffer chances rates totals"
)
RECORD = np.dtype(
    [(name, np.float64) for name in ("g", "exploration")]
    + [(name, np.int64) for name in _INTEGERS.split()]
)
_record_of = record_at(RECORD)


def row_stride(size: int, most: int) -> int:
    return padded(size + 1 + most)


@routine
def _tally(k: Any, row: int, sign: float) -> None:
    of_y = splat(doubles(row)[k.size])
    for i in range(0, k.size + 2 + k.count, LANES):
        signed = splat(sign) * load(row, i)
        store(k.squares, i, load(k.squares, i) + signed * load(row, i))
        store(k.products, i, load(k.products, i) + signed * of_y)


@routine
def _add(k: Any, j: int) -> None:
    row, used, y = k.rows + 8 * k.count * k.stride, k.size + 2 + k.count, k.size
    x, gram = doubles(row), doubles(k.gram + 8 * j * (y + 1))
    for column in range(y + 1):
        x[column] = gram[column]
    for column in range(y + 1, k.stride):
        x[column] = column == used - 1
    for i in range(k.count):
        above = k.rows + 8 * i * k.stride
        add_scaled(row, row, -doubles(above)[j], above, used)
    scale = 1.0 / math.sqrt(x[j])
    for column in range(used):
        x[column] *= scale
    _tally(k, row, 1.0)
    integers(k.active)[k.count], integers(k.places)[j], k.count = j, k.count + 1, k.count + 1


@routine
def _remove(k: Any, j: int) -> None:
    """A reflection gathers all that the predictor explains into the last row, which is dropped."""
    places, count, used = integers(k.places), k.count, k.size + 1 + k.count
    own, last = k.size + places[j], k.rows + 8 * (k.count - 1) * k.stride
    for column in range(k.stride):
        doubles(k.buffer)[column] = 0.0
    for i in range(count):
        row = k.rows + 8 * i * k.stride
        add_scaled(k.buffer, k.buffer, doubles(row)[own], row, used)
    length = math.sqrt(doubles(k.buffer)[own])
    for column in range(used):
        doubles(k.buffer)[column] /= length
    k.count -= 1
    _tally(k, k.buffer, -1.0)
    corner = doubles(last)[own]
    add_scaled(k.buffer, k.buffer, math.copysign(1.0, corner), last, used)
    # The last predictor's column of the identity takes the place of this one's.
    for i in range(count - 1):
        row = k.rows + 8 * i * k.stride
        add_scaled(row, row, -doubles(row)[own] / (length + abs(corner)), k.buffer, used)
        doubles(row)[own], doubles(row)[used - 1] = doubles(row)[used - 1], 0.0
    for sums in (doubles(k.squares), doubles(k.products)):
        sums[own], sums[used - 1] = sums[used - 1], 0.0
    moved = integers(k.active)[places[j] - 1] = integers(k.active)[count - 1]
    places[moved], places[j] = places[j], 0


@routine
def _rebuild(k: Any) -> None:
    """Updates gather rounding errors, which this clears."""
    count, k.count = k.count, 0
    for column in range(k.stride):
        doubles(k.squares)[column] = doubles(k.products)[column] = 0.0
    for i in range(count):
        _add(k, integers(k.active)[i])


@routine
def _raise_to(array: int, size: int, power: int) -> None:
    for i in range(0, size, LANES):
        result, square, left = splat(1.0), load(array, i), power
        while left > 1:
            if left & 1:
                result *= square
            square, left = square * square, left >> 1
        store(array, i, result * square)


@routine
def _survey(k: Any) -> tuple[float, float]:
    """Each predictor's conditional chance of inclusion, and its rate of flipping.

    Returns the sum of the rates and the factor that they are scaled by, lest they overflow. A Bayes
    factor is a whole power of a square root, so the many inactive predictors need no logarithms.
    """
    squares, products, rates = doubles(k.squares), doubles(k.products), doubles(k.rates)
    y, chances, prior, size = k.size, doubles(k.chances), doubles(k.prior_odds), k.size
    with_y, g, exploration = doubles(k.gram + 8 * y * (y + 1)), k.g, k.exploration
    residual, least = max(1.0 - squares[y], 0.0), COLLINEAR if k.count < k.most else math.inf
    now = 1 + g * residual
    for j in range(size):
        free = 1.0 - squares[j]
        left = max(residual * free - (with_y[j] - products[j]) ** 2, 0.0)
        root = math.sqrt(now * free / (free + g * left))
        rates[j] = root if free > least else 0.0
    for i in range(k.count):
        rates[integers(k.active)[i]] = 0.0
    top = 1.0
    for j in range(size):
        top = rates[j] if rates[j] > top else top
    # The floor keeps the powers clear of the slow numbers near underflow.
    scale, floor, shrink = math.exp(-k.power * math.log(top)), 1e-250 ** (1 / k.power), 1 / top
    for j in range(size):
        chances[j], rates[j] = rates[j] > 0, max(rates[j] * shrink, floor)
    _raise_to(k.rates, size, k.power)
    for j in range(size):
        odds, allowed = rates[j] * prior[j], chances[j]
        rates[j] = allowed * (odds + exploration * (scale + odds))
        chances[j] = allowed * odds / (scale + odds)
    for i in range(k.count):
        j, without = integers(k.active)[i], products[y + 1 + i] ** 2 / squares[y + 1 + i]
        against = (now / (now + g * without)) ** (0.5 * k.power) / prior[j]
        chances[j], rates[j] = 1 / (1 + against), scale * (1 + exploration * (1 + against))
    sums = splat(0.0)
    for j in range(0, size, LANES):
        sums += load(k.rates, j)
    return total(sums), scale


@EntryPoint
def advance(address: int, count: int, weights: int, flips: int) -> int:
    """Make `count` steps. Each adds to `totals`, and records its weight and its flip."""
    k = _record_of(address)
    for step in range(count):
        if step % _REBUILT_EVERY == 0:
            _rebuild(k)
        whole, scale = _survey(k)
        doubles(weights)[step] = scale / whole
        add_scaled(k.totals, k.totals, scale / whole, k.chances, k.size)
        integers(flips)[step] = j = categorical(k.generator, k.rates, k.size, whole)
        if integers(k.places)[j]:
            _remove(k, j)
        elif doubles(k.rates)[j] > 0:
            _add(k, j)
    return 0


@EntryPoint
def include(address: int, j: int) -> int:
    """Add a predictor to a chain's start, if it can be added."""
    k = _record_of(address)
    if not integers(k.places)[j] and 1.0 - doubles(k.squares)[j] > COLLINEAR and k.count < k.most:
        _add(k, j)
    return 0
