"""Random variates from a generator whose whole state is four words: xoshiro256++."""

import math

import numpy as np

from mixwell.native import routine, words

_U = np.uint64


def new_state(seed: np.random.SeedSequence) -> np.ndarray:
    return seed.generate_state(4, np.uint64)


@routine
def bits(generator: int) -> np.uint64:
    """64 random bits (Blackman and Vigna 2021)."""
    state = words(generator)
    a, b, c, d = state[0], state[1], state[2], state[3]
    mixed = a + d
    c ^= a
    d ^= b
    state[0], state[1] = a ^ d, b ^ c
    state[2], state[3] = c ^ (b << _U(17)), (d << _U(45)) | (d >> _U(19))
    return ((mixed << _U(23)) | (mixed >> _U(41))) + a


@routine
def uniform(generator: int) -> float:
    """In (0, 1), so that its logarithm is finite."""
    return (np.int64(bits(generator) >> _U(12)) + 0.5) * 2.0**-52


def _ziggurat(edge: float = 3.6541528853610088, layers: int = 256) -> np.ndarray:
    """The widths of layers of equal area under exp(-x²/2). The first includes the tail."""
    height = math.exp(-0.5 * edge**2)
    area = edge * height + math.sqrt(math.pi / 2) * math.erfc(edge / math.sqrt(2))
    widths = [area / height, edge]
    while len(widths) < layers:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _ziggurat()
_HEIGHTS = np.exp(-0.5 * _WIDTHS**2)


@routine
def normal(generator: int) -> float:
    """By the ziggurat method (Marsaglia and Tsang 2000)."""
    while True:
        drawn = bits(generator)
        layer = drawn & _U(255)
        x = (np.int64(drawn) >> 11) * 2.0**-52 * _WIDTHS[layer]
        if abs(x) < _WIDTHS[layer + _U(1)]:
            return x
        if layer == 0:
            while True:
                beyond = -math.log(uniform(generator)) / _WIDTHS[1]
                if beyond * beyond < -2 * math.log(uniform(generator)):
                    return math.copysign(_WIDTHS[1] + beyond, x)
        low, high = _HEIGHTS[layer], _HEIGHTS[layer + _U(1)]
        if low + uniform(generator) * (high - low) < math.exp(-0.5 * x * x):
            return x
