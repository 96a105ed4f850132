"""Draws from any distribution that has a distribution function."""

import numpy as np

from mixwell.distributions.base import Distribution
from mixwell.graph import constant, placeholder
from mixwell.graph.interpret import Program

_MAGNITUDE = np.int64(2**63 - 1)


def with_constants(numeric: Distribution) -> Distribution:
    """A distribution whose parameters are arrays, as `draw` sees it, turned back into expressions."""
    return numeric.map_parameters(lambda array, _: constant(array))


def _ordered_bits(bits: np.ndarray) -> np.ndarray:
    """Maps the bits of doubles to integers in the same order, and back."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)


def draw_by_inversion(
    rng: np.random.Generator, distribution: Distribution, count: int
) -> np.ndarray:
    """The least value whose distribution function reaches a uniform variate.

    Bisects the doubles themselves, so 64 steps find it at any scale.
    """
    x = placeholder("x", (count,))
    log_cdf = Program([distribution.log_tails_anywhere(x)[0]], [x])
    level = -rng.standard_exponential(count)
    low, high = (_ordered_bits(np.full(count, end).view(np.int64)) for end in (-np.inf, np.inf))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = log_cdf(_ordered_bits(middle).view(np.float64)[:, None])[0][:, 0] >= level
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return _ordered_bits(high).view(np.float64) + 0.0
