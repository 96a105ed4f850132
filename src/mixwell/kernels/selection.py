"""Variable selection under Zellner's g-prior, by weighted tempered Gibbs sampling.

Each step flips one predictor, preferring those that the others leave in doubt, and the states are
weighted to make up for that (Zanella and Roberts 2019, arXiv 1805.00541). So it passes between
nearly collinear predictors, where plain additions and deletions stall.

`rows` holds L⁻¹ [G | Xᵀy | I], where L Lᵀ is the active predictors' part of the Gram matrix G.
The effect of every possible flip follows from sums down its columns.
"""

import math
from typing import Any

import numpy as np

from mixwell.kernels.random import categorical
from mixwell.native import EntryPoint, add_scaled, doubles, integers, padded, record_at, routine

# A predictor with less of its variance unexplained than this is collinear with the active ones.
COLLINEAR = 1e-10
_INTEGERS = (
    "size stride most count gram log_odds generator rows active places "
    "squares products chances rates totals"
)
RECORD = np.dtype(
    [(name, np.float64) for name in ("g", "exponent", "exploration")]
    + [(name, np.int64) for name in _INTEGERS.split()]
)
_record_of = record_at(RECORD)


def row_stride(size: int, most: int) -> int:
    return padded(size + 1 + most)


@routine
def _fill_row(k: Any, i: int) -> None:
    row, j, used = k.rows + 8 * i * k.stride, integers(k.active)[i], k.size + 2 + i
    for column in range(k.stride):
        doubles(row)[column] = (
            doubles(k.gram)[j * (k.size + 1) + column] if column <= k.size else 0.0
        )
    doubles(row)[used - 1] = 1.0
    for earlier in range(i):
        above = k.rows + 8 * earlier * k.stride
        add_scaled(row, row, -doubles(above)[j], above, used)
    scale = 1.0 / math.sqrt(doubles(row)[j])
    for column in range(used):
        doubles(row)[column] *= scale
    integers(k.places)[j] = i + 1


@routine
def _flip(k: Any, j: int) -> None:
    active, place = integers(k.active), integers(k.places)[j]
    if place:
        integers(k.places)[j], k.count = 0, k.count - 1
        for i in range(place - 1, k.count):
            active[i] = active[i + 1]
            _fill_row(k, i)
    else:
        active[k.count], k.count = j, k.count + 1
        _fill_row(k, k.count - 1)


@routine
def _survey(k: Any) -> tuple[float, float]:
    """Each predictor's conditional chance of inclusion, and its rate of flipping.

    Rates are scaled down by their greatest, whose log is returned after their sum.
    """
    squares, products, rates = doubles(k.squares), doubles(k.products), doubles(k.rates)
    y, chances = k.size, doubles(k.chances)
    for column in range(y + 1 + k.count):
        squares[column] = products[column] = 0.0
    for i in range(k.count):
        row = doubles(k.rows + 8 * i * k.stride)
        of_y = row[y]
        for column in range(y + 2 + i):
            squares[column] += row[column] * row[column]
            products[column] += row[column] * of_y
    residual, top = max(1.0 - squares[y], 0.0), -math.inf
    for j in range(k.size):
        place = integers(k.places)[j]
        if place:
            inside, outside = residual, residual + products[y + place] ** 2 / squares[y + place]
        elif 1.0 - squares[j] > COLLINEAR and k.count < k.most:
            explained = (doubles(k.gram)[j * (y + 1) + y] - products[j]) ** 2 / (1.0 - squares[j])
            inside, outside = max(residual - explained, 0.0), residual
        else:
            chances[j], rates[j] = 0.0, -math.inf
            continue
        odds = doubles(k.log_odds)[j] + k.exponent * math.log(
            (1 + k.g * outside) / (1 + k.g * inside)
        )
        small = math.exp(-abs(odds))
        chances[j] = (1.0 if odds > 0 else small) / (1.0 + small)
        # Less the log of the chance of its present value.
        rates[j] = math.log((chances[j] + k.exploration) * (1 + small)) + max(
            -odds if place else odds, 0.0
        )
        top = max(top, rates[j])
    total = 0.0
    for j in range(k.size):
        rates[j] = math.exp(rates[j] - top)
        total += rates[j]
    return total, top


@EntryPoint
def advance(address: int, count: int, weights: int, flips: int) -> int:
    """Make `count` steps. Each adds to `totals`, and records its weight and its flip."""
    k = _record_of(address)
    for step in range(count):
        total, top = _survey(k)
        weight = doubles(weights)[step] = math.exp(-top) / total
        for j in range(k.size):
            doubles(k.totals)[j] += weight * doubles(k.chances)[j]
        integers(flips)[step] = j = categorical(k.generator, k.rates, k.size, total)
        _flip(k, j)
    return 0


@EntryPoint
def include(address: int, j: int) -> int:
    """Add a predictor to a chain's start, if it can be added."""
    k = _record_of(address)
    _survey(k)
    if not integers(k.places)[j] and doubles(k.chances)[j] > 0:
        _flip(k, j)
    return 0
